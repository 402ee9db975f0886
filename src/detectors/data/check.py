"""What `detectors data check` finds in a dataset."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from detectors.data.config import DataConfig
from detectors.data.leaks import Leak, find_conflicts, find_leaks
from detectors.data.names import SPLITS
from detectors.data.selection import Filters
from detectors.data.shortcuts import find_shortcuts
from detectors.data.source import combine, read_sources
from detectors.errors import InputError
from detectors.records import Record

FINDINGS = ("invalid", "conflicts", "leaks", "shortcuts")

_LENGTH_EDGES = (20, 100, 401, 1501)
_LENGTHS = ("under 20", "20-99", "100-400", "401-1500", "over 1500")


def _field(name: str) -> Callable[[Record], str]:
    return lambda record: record.fields.get(name) or "(none)"


_COUNTED_BY = {
    "label": _field("label"),
    "language": _field("lang"),
    "domain": _field("data_type"),
    "words": lambda record: _LENGTHS[bisect_right(_LENGTH_EDGES, len(record.text.split(maxsplit=_LENGTH_EDGES[-1])))],
}


def check_dataset(config: DataConfig) -> dict[str, Any]:
    """Counts, and a list under each name in `FINDINGS`, as plain JSON values."""
    sources = read_sources(config, SPLITS)
    invalid = [
        {"id": row.id, "origin": row.origin, "message": row.message}
        for source in sources.values()
        for row in source.bad
    ]
    # Rows without a split are checked as they are; a division of our own would have no leaks to find.
    splits = combine(sources, config, whole_as="all")
    if not invalid and not any(splits.values()):
        raise InputError(f"{config.path} has no rows.")
    filters = Filters(config, splits)
    splits = {split: filters.apply(split, records) for split, records in splits.items()}
    records = [record for rows in splits.values() for record in rows]
    return {
        "datasets": {name: source.provenance for name, source in sources.items()},
        "rows": {split: len(rows) for split, rows in splits.items()},
        "counts": {name: _counts(splits, key) for name, key in _COUNTED_BY.items()},
        "invalid": invalid,
        "conflicts": [[_mention(record) for record in pair] for pair in find_conflicts(records)],
        "leaks": [_leak(leak) for leak in find_leaks(splits)],
        "shortcuts": [
            asdict(shortcut) | {"message": str(shortcut)} for shortcut in find_shortcuts(records, len(sources) > 1)
        ],
    }


def _counts(splits: dict[str, list[Record]], key: Callable[[Record], str]) -> dict[str, dict[str, int]]:
    counts = {split: Counter(map(key, records)) for split, records in splits.items()}
    total = sum(counts.values(), Counter[str]())
    values = [length for length in _LENGTHS if length in total] or [value for value, _ in total.most_common()]
    return {value: {split: counts[split][value] for split in splits} for value in values}


def _mention(record: Record) -> dict[str, Any]:
    return {"id": record.id, "origin": record.origin, "label": record.fields.get("label")}


def _leak(leak: Leak) -> dict[str, Any]:
    rows = [_mention(leak.record) | {"split": leak.split}, _mention(leak.other) | {"split": leak.other_split}]
    return {"kind": leak.kind, "similarity": leak.similarity, "rows": rows}
