"""Who wrote an interval, by what is stored with its offsets. Intervals also mark people's parts, and named entities."""

from typing import Any

from detectors.data.labels import AmbiguousLabel, Labels
from detectors.data.names import AUTHORS, fold, spell
from detectors.data.polarity import NO_MODEL, REMEDY, author_named, with_nested
from detectors.data.problems import RowError, brief

_LABEL_KEYS = ("label", "labels")
_KIND_KEYS = ("author", "writer", "by", "role", "type", "kind", "class", "category", "tag", "entity", "entity_group")
_MODEL_KEYS = ("model", "generator")
_OTHER_KEYS = ("start", "end", "text", "id", "note", "comment", "annotator")
_VAGUE_COLUMNS = ("spans", "intervals")


def with_author(item: Any, column: str, labels: Labels) -> Any:
    """An interval whose author, if it gives one under any key, is under `label`."""
    if isinstance(item, list | tuple) and len(item) == 3:
        _refuse_entity(item[2], labels)
    if not isinstance(item, dict):
        return item
    if keys := [key for key in _LABEL_KEYS if key in item]:
        _refuse_entity(item[keys[0]], labels)
        _refuse_contradiction(item, keys[0], labels)
        return item
    cells = {fold(str(key)): value for key, value in with_nested(item).items()}
    notes = {key: value for key, value in cells.items() if key not in _OTHER_KEYS and spell(value) is not None}
    authors = {author for key, value in notes.items() if (author := _author(key, value, labels))}
    if len(authors) > 1:
        raise RowError(f"{brief(item)} names both a person and a machine; say which wrote it under `label`")
    if authors:
        return item | {"label": authors.pop()}
    if any(key in notes and fold(str(notes[key])) not in NO_MODEL for key in _MODEL_KEYS):
        return item
    if fold(column) in _VAGUE_COLUMNS:
        for key in (*_MODEL_KEYS, "author", "writer"):  # people's parts are often those with no model
            if key in cells:
                raise _unknown(key, cells[key])
    for key, value in notes.items():
        # A column such as `ai_spans` has said what its intervals are.
        if key in _KIND_KEYS or (fold(column) in _VAGUE_COLUMNS and isinstance(value, str | bool | list)):
            raise _unknown(key, value)
    return item


def _author(key: str, value: Any, labels: Labels) -> str | None:
    _refuse_entity(value, labels)
    if labels.is_mapped(value) or (key in _KIND_KEYS and isinstance(value, str) and not labels.is_assumed(value)):
        label = labels.read(value, key)
        if label in AUTHORS:
            return "human" if label == "human" else "ai"
    return author_named(key, value)


def _refuse_contradiction(item: dict[str, Any], key: str, labels: Labels) -> None:
    """A 1 may stand for a person, too."""
    if labels.is_assumed(item[key]) and labels.read(item[key], key) == "ai":
        for other in ("author", "writer", *_MODEL_KEYS):
            if author_named(other, item.get(other)) == "human":
                raise AmbiguousLabel(f"{brief(item)} is labelled as a machine's, but names a person. {REMEDY}")


def _refuse_entity(value: Any, labels: Labels) -> None:
    """`PERSON` is a spelling of `human` for a text, and an entity's type for an interval."""
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(value, str) and fold(value) == "person" and not labels.is_mapped(value):
        raise _unknown("label", value)


def _unknown(key: str, value: Any) -> RowError:
    return RowError(
        f"the {key} {brief(value)} is neither human nor ai; map it as in data.labels.NAME=ai, or set "
        "data.columns.ai_char_intervals=null if these intervals are not about authorship"
    )
