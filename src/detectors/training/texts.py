"""A run's tokenised texts and their windows: worked out once, then fetched from the cache one at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import xxhash

from detectors.batch import Window
from detectors.data.dataset import fingerprint
from detectors.inference.detector import in_chunks
from detectors.records import Record
from detectors.text.windows import Tokenized, Windower
from detectors.training.feature_store import window_key
from detectors.training.lazy import Item, Lazy, joined
from detectors.training.progress import progress_bar
from detectors.training.shelves import Shelves, digest, logic

_LOGIC = ("text/*.py", "training/texts.py")
_CHUNK_CHARACTERS = 2_000_000
_BOOK_TOKENS = 50_000
_EXAMPLE = np.dtype(
    [("dataset", "i4"), ("length", "i4"), ("key", "V16"), ("text", "i4"), ("tokens", "i4", 2), ("zone", "i4", 2)]
)


class Texts(Lazy[Tokenized]):
    """Each of `tables` is a text's count of words, then its ids, starts and ends."""

    def __init__(self, records: Sequence[Record], tables: Sequence[bytes], identity: str) -> None:
        self.records, self.tables, self.identity = records, tables, identity
        books: dict[int, Tokenized] = {}  # fetching one anew for each of its windows would take quadratic time

        def build(number: int) -> Tokenized:
            if number in books:
                return books[number]
            table = np.frombuffer(tables[number], np.int32)
            ids, starts, ends = table[1:].reshape(3, -1)
            text = Tokenized(records[number], ids, starts, ends, int(table[0]))
            return books.setdefault(number, text) if len(ids) > _BOOK_TOKENS else text

        super().__init__(range(len(records)), build)

    @cached_property
    def lengths(self) -> list[int]:
        """In tokens."""
        return [(len(table) - 4) // 12 for table in self.tables]

    def select(self, numbers: Sequence[int]) -> "Texts":
        records, tables = [self.records[n] for n in numbers], [self.tables[n] for n in numbers]
        return Texts(records, tables, digest((self.identity, list(numbers))))

    @classmethod
    def join(cls, parts: Sequence["Texts"]) -> "Texts":
        records, tables = joined([part.records for part in parts]), joined([part.tables for part in parts])
        return cls(records, tables, digest([part.identity for part in parts]))


class Examples(Lazy[Item]):
    """Windows or whole texts, with what is needed to plan batches without building any of them."""

    def __init__(self, table: np.ndarray, build: Callable[[int], Item]) -> None:
        super().__init__(range(len(table)), build)
        self.lengths: np.ndarray = table["length"]
        self.datasets: np.ndarray = table["dataset"]
        """Each one's position among the run's datasets."""
        self.keys: np.ndarray = table["key"]
        """Each window's `window_key`."""
        self.texts: np.ndarray = table["text"]
        """The number of each one's text."""


class Library:
    """Where a run gets its texts and windows."""

    def __init__(self, windower: Windower, datasets: Iterable[str], shelves: Shelves) -> None:
        self._windower, self._shelves = windower, shelves
        self._datasets = {name: number for number, name in enumerate(datasets)}

    def tokenize(self, splits: Mapping[str, Sequence[Record]], content: str | None = None) -> dict[str, Texts]:
        """`content` is the `fingerprint` of `splits`, if it is known already."""
        inputs = content or fingerprint(splits), self._windower.identity, logic(*_LOGIC)
        encoder = cache(self._windower.in_bulk)

        def tables(name: str, records: Sequence[Record]) -> Iterator[bytes]:
            with progress_bar(f"tokenising {name}", len(records), "row", True) as bar:
                for chunk in in_chunks(records, lambda record: len(record.text), _CHUNK_CHARACTERS):
                    for text in self._windower.tokenize(chunk, encoder()):
                        yield np.concatenate([[text.words], text.ids, text.starts, text.ends], dtype=np.int32).tobytes()
                    bar.update(len(chunk))

        texts = {}
        for name, records in splits.items():
            identity = digest((name, inputs))
            texts[name] = Texts(
                records, self._shelves.get("tokens", identity, partial(tables, name, records)), identity
            )
        return texts

    def ids_fingerprint(self, texts: Texts) -> str:
        def hashed() -> list[bytes]:
            state = xxhash.xxh3_128()
            for table in texts.tables:
                state.update(table[4 : 4 + (len(table) - 4) // 3])
            return [state.digest()]

        return self._shelves.get("ids", texts.identity, hashed)[0].hex()

    def windows(self, texts: Texts, wanted: Callable[[Window], bool], choice: object) -> Examples[Window]:
        """The `wanted` windows. `choice` stands for all that `wanted` depends on; if None, nothing is stored."""
        windower = self._windower

        def describe(number: int, text: Tokenized) -> Iterator[tuple[Any, ...]]:
            for first, last, zone in windower.stretches(text):
                if wanted(window := windower.window(text, first, last, zone)):
                    yield self._dataset_of(text), len(window), window_key(window), number, (first, last), zone

        def build(number: int) -> Window:
            *_, text, tokens, zone = table[number].item()
            (first, last), (start, end) = tokens.tolist(), zone.tolist()
            return windower.window(texts[text], first, last, (start, end))

        shape = windower.opening, windower.closing, windower.size, windower.shared
        table = self._table("windows", texts, describe, None if choice is None else (choice, shape))
        return Examples(table, build)

    def whole(self, texts: Texts) -> Examples[Tokenized]:
        def describe(number: int, text: Tokenized) -> Iterator[tuple[Any, ...]]:
            yield self._dataset_of(text), len(text.ids), b"", number, (0, len(text.ids)), (0, len(text.record.text))

        return Examples(self._table("lengths", texts, describe, ()), texts.__getitem__)

    def _table(
        self, kind: str, texts: Texts, describe: Callable[[int, Tokenized], Iterable[Any]], settings: object
    ) -> np.ndarray:
        def rows() -> Iterator[Any]:
            with progress_bar(f"listing {kind}", len(texts), "row", True) as bar:
                for number, text in enumerate(texts):
                    yield from describe(number, text)
                    bar.update()

        inputs = None if settings is None else (texts.identity, settings, self._datasets, logic("**/*.py"))
        (table,) = self._shelves.get(kind, inputs, lambda: [np.fromiter(rows(), _EXAMPLE).tobytes()])
        return np.frombuffer(table, _EXAMPLE)

    def _dataset_of(self, text: Tokenized) -> int:
        return self._datasets.get(str(text.record.fields.get("dataset")), 0)
