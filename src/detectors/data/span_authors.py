"""Who wrote an interval, by what is stored with its offsets. Intervals also mark people's parts, and named entities."""

from typing import Any

from detectors.data.labels import Labels
from detectors.data.names import AUTHORS, fold, spell
from detectors.data.polarity import author_named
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
        return item
    notes = {fold(str(key)): value for key, value in item.items() if spell(value) is not None}
    notes = {key: value for key, value in notes.items() if key not in _OTHER_KEYS}
    authors = {author for key, value in notes.items() if (author := _author(key, value, labels))}
    if len(authors) > 1:
        raise RowError(f"{brief(item)} names both a person and a machine; say which wrote it under `label`")
    if authors:
        return item | {"label": authors.pop()}
    if any(key in notes for key in _MODEL_KEYS):
        return item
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
