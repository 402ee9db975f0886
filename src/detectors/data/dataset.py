"""The rows that a run trains and is measured on."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import xxhash

from detectors.data.config import DataConfig
from detectors.data.leaks import leaked_rows
from detectors.data.names import SPLITS, language, split_named
from detectors.data.problems import refusal
from detectors.data.selection import Filters, Splits, sample
from detectors.data.source import Source, read_source
from detectors.errors import InputError
from detectors.records import Record

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    splits: Splits
    fingerprint: str
    """Changes with the content and order of the rows kept, and with nothing else."""
    provenance: dict[str, Any]
    left_out: list[dict[str, str]]
    """`id`, `origin` and `reason` of each row that was removed without being asked for by a filter."""
    weights: dict[str, float]


def load_dataset(config: DataConfig, languages: Sequence[str] = (), splits: Sequence[str] = SPLITS) -> Dataset:
    """Read, check and filter the rows. `test` may be absent from the result if `train` is asked for too."""
    wanted = [_split(name) for name in splits]
    configs = config.sources()
    sources = {name: read_source(source, config, wanted) for name, source in configs.items()}
    if refused := [row for name, source in sources.items() if not configs[name].skips_invalid for row in source.bad]:
        raise refusal(refused)
    left_out = [
        {"id": row.id, "origin": row.origin, "reason": row.message} for source in sources.values() for row in source.bad
    ]
    rows = combine(sources)
    place = ", ".join(str(source.path) for source in configs.values())
    # Leaks are sought before filtering, since the model may later be tested on the rows that are filtered out.
    leaks = leaked_rows(rows, config.leaks == "topic") if "train" in wanted and config.leaks != "keep" else {}
    filters = Filters(config, rows)
    with_language = {row.fields.get("dataset") for split in rows.values() for row in split if row.fields.get("lang")}

    kept = {}
    for name, split in zip(splits, wanted, strict=True):
        if split == "test" and split not in rows and "train" in wanted:
            continue
        records = rows.get(split, [])
        _require_rows(records, f"{place} has no usable {split} rows. It has: {_counts(rows) or 'none'}.")
        if languages:
            found = Counter(str(record.fields.get("lang")) for record in records)
            records = _in_languages(records, {language(name) for name in languages}, with_language, left_out)
            _require_rows(
                records,
                f"No {split} row of {place} is in {' or '.join(languages)}. It has: {dict(found)}. Set lang=all.",
            )
        records = filters.apply(split, records)
        _require_rows(records, f"data.keep, data.drop and data.hold_out leave no {split} rows of {place}.")
        if split == "train":
            left_out += [_entry(record, leaks[record.id]) for record in records if record.id in leaks]
            records = [record for record in records if record.id not in leaks]
            _require_rows(
                records,
                f"Every training row of {place} shares its text or topic with valid or test. "
                "If the topics are only broad subjects, set data.leaks=text.",
            )
        kept[name] = sample(records, config.max_rows.get(split), config.split_seed)

    if left_out:
        log.warning("Rows left out: %d. The first, %s: %s", len(left_out), left_out[0]["origin"], left_out[0]["reason"])
    origins = {name: source.provenance for name, source in sources.items()}
    provenance = {"datasets": origins} if len(origins) > 1 else dict(*origins.values())
    provenance |= {"rows": _counts(kept), "left_out": len(left_out)}
    return Dataset(kept, _fingerprint(kept), provenance, left_out, {name: one.weight for name, one in configs.items()})


def combine(sources: dict[str, Source]) -> Splits:
    """The datasets' rows together. If there are several, a row's id and fields name its dataset."""
    rows: Splits = {}
    for name, source in sources.items():
        for split, records in source.splits.items():
            if len(sources) > 1:
                records = [
                    replace(row, id=f"{name}/{row.id}", fields={**row.fields, "dataset": name}) for row in records
                ]
            rows.setdefault(split, []).extend(records)
    return rows


def _split(name: str) -> str:
    if not (split := split_named(name)):
        raise InputError(f"split={name} is not one of: {', '.join(SPLITS)}.")
    return split


def _in_languages(
    records: list[Record], languages: set[str], with_language: set[Any], left_out: list[dict[str, str]]
) -> list[Record]:
    kept = []
    for record in records:
        if record.fields.get("lang") in languages or record.fields.get("dataset") not in with_language:
            kept.append(record)
        elif not record.fields.get("lang"):
            left_out.append(_entry(record, "it has no language; lang=all keeps it"))
    return kept


def _entry(record: Record, reason: str) -> dict[str, str]:
    return {"id": record.id, "origin": record.origin, "reason": reason}


def _require_rows(records: list[Record], message: str) -> None:
    if not records:
        raise InputError(message)


def _counts(splits: Splits) -> dict[str, int]:
    return {split: len(records) for split, records in splits.items()}


def _fingerprint(splits: Splits) -> str:
    digest = xxhash.xxh3_128()
    encode = json.JSONEncoder(sort_keys=True, default=str).encode
    for split, records in sorted(splits.items()):
        for record in records:
            digest.update(encode([split, record.id, len(record.text), record.spans, record.fields]).encode())
            digest.update(record.text.encode(errors="surrogatepass"))
    return digest.hexdigest()
