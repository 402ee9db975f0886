"""A run's dataset: read and checked once, then fetched from the cache a row at a time."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import xxhash

from detectors.data.config import DataConfig
from detectors.data.dataset import Dataset, load_dataset
from detectors.data.locate import Location, locate
from detectors.data.names import SPLITS
from detectors.errors import InputError
from detectors.records import Record
from detectors.text.identity import digests_of
from detectors.training.lazy import Lazy
from detectors.training.shelves import Shelves, logic

_LOGIC = ("data/*.py", "text/*.py", "training/rows.py")
# A date or a decimal from Parquet becomes the string by which heads and filters know it anyway.
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)
_DECODER = json.JSONDecoder()


def stored_dataset(config: DataConfig, languages: Sequence[str], shelves: Shelves) -> Dataset[Sequence[Record]]:
    locations = {name: locate(source, SPLITS) for name, source in config.sources().items()}
    contents = _contents(config, locations)

    def read() -> Iterator[bytes]:
        dataset = load_dataset(config, languages, SPLITS, locations)
        if changed := [path for path, now in _contents(config, locations).items() if now != contents[path]]:
            raise InputError(f"{changed[0]} changed while it was being read. Run again once it is written.")
        for records in dataset.splits.values():
            yield from map(_packed, records)
        sizes = {split: len(records) for split, records in dataset.splits.items()}
        yield json.dumps(vars(dataset) | {"splits": sizes}).encode()

    inputs = config, list(languages), locations, contents, logic(*_LOGIC)
    shelf = shelves.get("rows", inputs if all(contents.values()) else None, read)
    facts = json.loads(shelf[-1])
    ranges = (range(*ends) for ends in pairwise([0, *accumulate(facts["splits"].values())]))
    splits = {split: Lazy(next(ranges), lambda number: _unpacked(shelf[number])) for split in facts["splits"]}
    return Dataset(**facts | {"splits": splits})


def training_digests(dataset: Dataset[Sequence[Record]], shelves: Shelves) -> np.ndarray:
    def digests() -> list[bytes]:
        return [digests_of(dataset.splits["train"]).tobytes()]

    return np.frombuffer(shelves.get("seen", (dataset.fingerprint, logic(*_LOGIC)), digests)[0], np.uint64)


def _contents(config: DataConfig, locations: dict[str, Location]) -> dict[Path, str | None]:
    files = [path for location in locations.values() for paths in location.files.values() for path in paths]
    files += [Path(source.truth) for source in config.sources().values() if source.truth]
    return {path: _content(path) for path in files}


def _content(path: Path) -> str | None:
    """None for a pipe, which can be read only once, and for a file that the reader will report as unreadable."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _packed(record: Record) -> bytes:
    head = _ENCODER.encode([record.id, record.spans, record.fields, record.origin])
    return (head + record.text).encode(errors="surrogatepass")


def _unpacked(item: bytes) -> Record:
    content = item.decode(errors="surrogatepass")
    (name, spans, fields, origin), end = _DECODER.raw_decode(content)
    return Record(name, content[end:], None if spans is None else tuple(map(tuple, spans)), fields, origin)
