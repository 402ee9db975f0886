"""From one row of a file to the records that it holds."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from detectors.data import intervals, label_studio
from detectors.data.columns import Columns
from detectors.data.config import MAX_CHARACTERS, MAX_NESTING, SourceConfig
from detectors.data.intervals import Spans
from detectors.data.labels import AmbiguousLabel, Labels
from detectors.data.names import COLUMNS, INTERVAL_COLUMNS, language, spell
from detectors.data.problems import BadRow, RowError, brief
from detectors.errors import InputError
from detectors.records import Record, text_digest

_CATEGORIES = ("lang", "data_type", "model", "prompt_type", "topic_id", "source", "split")
_CONSUMED = ("text", "id", "sentence_labels", *INTERVAL_COLUMNS)


class RowReader:
    def __init__(self, config: SourceConfig, labelled: bool) -> None:
        self.columns = Columns(config)
        self._config = config
        self._labels = Labels(config)
        self._labelled = labelled

    def id_of(self, row: dict[str, Any]) -> str | None:
        column = self.columns.roles(tuple(row)).get("id")
        return spell(row[column]) if column else None

    def records(self, row: dict[str, Any], default_id: str, origin: str) -> Iterator[Record | BadRow]:
        roles = self.columns.roles(tuple(row))
        row_id = self.id_of(row) or default_id
        texts = self.columns.texts(row) if self._config.texts else {}
        for column in texts or [None]:
            record_id = f"{row_id}/{column}" if column else row_id
            try:
                if column:
                    yield self._one_of_several(row, roles, texts, column, record_id, origin)
                else:
                    yield self._record(row, roles, record_id, origin)
            except RowError as error:
                yield BadRow(record_id, origin, str(error))
            except AmbiguousLabel as error:
                raise InputError(f"{origin}: {error}") from None

    def _one_of_several(
        self, row: dict[str, Any], roles: dict[str, str], texts: dict[str, str], column: str, name: str, origin: str
    ) -> Record:
        fields = _fields({key: value for key, value in row.items() if key not in texts}, roles)
        text = _text(row[column], column)
        fields["label"] = self._labels.read(texts[column], column)
        # The texts of one row are versions of each other, so they must stay in one split.
        fields["topic_id"] = fields.get("topic_id") or f"{text_digest(str(row[next(iter(texts))])):016x}"
        if fields["label"] == "human":
            fields["model"] = "human"
        return Record(name, text, None, fields, origin)

    def _record(self, row: dict[str, Any], roles: dict[str, str], record_id: str, origin: str) -> Record:
        if "label" in roles and label_studio.is_regions(row[roles["label"]]):
            roles = {"ai_char_intervals" if role == "label" else role: name for role, name in roles.items()}
        parts = self.columns.parts(row) if self._config.parts else {}
        fields = _fields({name: row[name] for name in row if name not in parts} if parts else row, roles)
        sentences = self._sentences(row, roles, parts)
        if "text" in roles and not parts:
            text = _text(row[roles["text"]], roles["text"])
        elif sentences is not None:
            text = _text(" ".join(filter(None, (sentence.strip() for sentence, _ in sentences))), "text")
        else:
            raise RowError(self.columns.no_key(row))
        if not self._labelled:
            return Record(record_id, text, None, fields, origin)

        label = self._label(row, roles, fields)
        spans = None
        if parts:
            spans = intervals.from_sentences(sentences or [], text)
        elif role := next((role for role in INTERVAL_COLUMNS if role in roles), None):
            column = roles[role]
            try:
                spans, label = self._spans(role, row[column], text, label, sentences)
            except RowError as error:
                raise RowError(f"{column} is {brief(row[column])}: {error}.") from None
        if label is None and spans is not None:
            label = intervals.author_of(spans, text)
        if label is not None or "label" in fields:
            fields["label"] = label
        return Record(record_id, text, spans, fields, origin)

    def _label(self, row: dict[str, Any], roles: dict[str, str], fields: dict[str, Any]) -> str | None:
        if "label" not in roles:
            return None
        column = roles["label"]
        label = self._labels.read(row[column], column)
        # MAGE, which uses 1 for human, names the author in `src`.
        if label == "ai" and isinstance(author := fields.get("model") or fields.get("src"), str):
            self._labels.require_agreement(row[column], column, author)
        return label

    def _sentences(
        self, row: dict[str, Any], roles: dict[str, str], parts: dict[str, str]
    ) -> list[tuple[str, bool]] | None:
        if parts:
            return _pieces(row, parts)
        if "sentences" not in roles or ("text" in roles and not self._labelled):
            return None
        column = roles["sentences"]
        labels = row[roles["sentence_labels"]] if "sentence_labels" in roles else None
        try:
            return intervals.labelled_sentences(row[column], labels, partial(self._labels.read, column=column))
        except RowError as error:
            raise RowError(f"{column} is {brief(row[column])}: {error}.") from None

    def _spans(
        self, role: str, value: Any, text: str, label: str | None, sentences: list[tuple[str, bool]] | None
    ) -> tuple[Spans | None, str | None]:
        read_label = partial(self._labels.read, column=role)
        spans: Spans | None
        if not isinstance(value, list) and spell(value) is None:
            spans = None
        elif role == "annotations":
            spans, chosen = label_studio.from_annotations(value, text, read_label)
            label = chosen or label
            if spans is None:
                return None, label
        elif role == "sentences":
            spans = intervals.from_sentences(sentences or [], text)
        elif role == "boundary_char":
            spans = intervals.from_character_boundary(value, text)
        elif role == "boundary_word":
            spans = intervals.from_word_boundary(value, text)
        else:
            spans = label_studio.from_regions(value, text, read_label)
        return intervals.spans_under_label(spans, text, label), label


def _pieces(row: dict[str, Any], parts: dict[str, str]) -> list[tuple[str, bool]]:
    pieces = []
    for column, author in parts.items():
        for piece in row[column] if isinstance(row[column], list) else [row[column] or ""]:
            if not isinstance(piece, str):
                raise RowError(f"{column} holds {brief(piece)}, which is not text.")
            pieces.append((piece, author == "ai"))
    return pieces


def _text(value: Any, column: str) -> str:
    if not isinstance(value, str) and value is not None:
        raise RowError(f"{column} is {brief(value)}, not a string.")
    if not value or value.isspace():
        raise RowError(f"{column} is empty: {brief(value)}.")
    if len(value) > MAX_CHARACTERS:
        raise RowError(f"{column} has {len(value):,} characters; the limit is {MAX_CHARACTERS:,}.")
    return value


def _fields(row: dict[str, Any], roles: dict[str, str]) -> dict[str, Any]:
    fields = {}
    consumed = [roles[role] for role in _CONSUMED if role in roles]
    for name, value in row.items():
        if isinstance(value, list | dict):
            _require_shallow(value, name)
        if name not in consumed:
            # A column that has one of our names but was told not to play that part must not be taken for it.
            key = f"original_{name}" if name in COLUMNS and roles.get(name) != name else name
            fields[sys.intern(key)] = None if value == "" or value != value else value
    if "id" in roles and spell(row[roles["id"]]):
        fields["id"] = row[roles["id"]]  # A submission gives a number back as a number.
    for role in _CATEGORIES:
        if role in roles:
            category = spell(row[roles[role]])
            # Otherwise every row would hold its own copy of each category.
            fields[role] = category and sys.intern(language(category) if role == "lang" else category)
    return fields


def _require_shallow(value: Any, column: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        children = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        if not (level := [child for child in children if isinstance(child, list | dict)]):
            return
    raise RowError(f"{column} is nested more than {MAX_NESTING} levels deep.")
