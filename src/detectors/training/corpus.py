"""A run's tokenised texts and their windows: worked out once, then fetched from Arrow tables one at a time."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash
from pyarrow import compute

from detectors.batch import Window
from detectors.data.cache import DatasetCache, code_version, digest
from detectors.data.cached_dataset import Records
from detectors.heads.base import Head
from detectors.progress import progress_bar
from detectors.text.batching import in_chunks
from detectors.text.encoding import Encode
from detectors.text.windows import Tokenized, Windower

_CHUNK_CHARACTERS = 2_000_000
_BULK_ROWS = 2000  # fewer do not repay the probing of the tokenizer
_BOOK_TOKENS = 50_000
_TOKENS = pa.schema(
    [
        *((name, pa.list_(pa.int32())) for name in ("ids", "starts", "ends")),
        ("words", pa.int32()),
        ("dataset", pa.string()),
    ]
)
_WINDOWS = pa.schema([("key", pa.binary(16)), ("place", pa.list_(pa.int32(), 6))])


class TokenizedCorpus(Sequence[Tokenized]):
    def __init__(self, table: pa.Table, windower: Windower, identity: str) -> None:
        self.table, self.windower, self.identity = table, windower, identity
        self.records, self._columns = Records(table), table.select(_TOKENS.names[:4]).columns
        self.lengths: np.ndarray = compute.list_value_length(table["ids"]).to_numpy()
        self._books: dict[int, Tokenized] = {}  # fetching one anew for each of its windows would take quadratic time

    @classmethod
    def of(
        cls, splits: Mapping[str, Records], content: object, windower: Windower, cache: DatasetCache
    ) -> dict[str, Self]:
        """One for each split. `content` changes whenever their records do."""
        corpora, encode = {}, None
        for name, records in splits.items():
            identity = digest((name, content, windower.identity, code_version()))
            with cache.entry(f"tokens-{name}", identity) as entry:
                if entry.table is None:
                    encode = encode or (windower.in_bulk() if len(records) >= _BULK_ROWS else None)
                    entry.table = _tokenize(name, records, windower, encode)
            corpora[name] = cls(entry.table.append_column("record", records.table["record"]), windower, identity)
        return corpora

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        table = pa.concat_tables([part.table for part in parts])
        return cls(table, parts[0].windower, digest([part.identity for part in parts]))

    def select(self, numbers: Sequence[int]) -> Self:
        table = pa.concat_tables([self.table.slice(0, 0), *(self.table.slice(number, 1) for number in numbers)])
        return type(self)(table, self.windower, digest((self.identity, list(numbers))))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, number: Any) -> Any:
        if number in self._books:
            return self._books[number]
        *tokens, words = (column[number] for column in self._columns)
        ids, starts, ends = (cell.values.to_numpy() for cell in tokens)
        text = Tokenized(self.records[number], ids, starts, ends, words.as_py())
        return self._books.setdefault(number, text) if len(ids) > _BOOK_TOKENS else text

    @cached_property
    def datasets(self) -> np.ndarray:
        """The name of each text's dataset."""
        return self.table["dataset"].to_numpy()

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the tokenizer and with attacked copies, which the data's own fingerprint knows nothing of."""
        state = xxhash.xxh3_128()
        for chunk in self.table["ids"].chunks:
            state.update(chunk.flatten().to_numpy())
        return state.hexdigest()

    def windows(self, cache: DatasetCache, heads: Collection[Head] = ()) -> "Windows":
        """With `heads`, only those that have a target for one of them."""
        windower, rng, columns = self.windower, np.random.default_rng(0), ([], [])  # type: ignore[var-annotated]
        shape = windower.opening, windower.closing, windower.size, windower.shared
        inputs = self.identity, shape, [head.config for head in heads]
        # There is no knowing what a user's own head depends on.
        known = all(head.is_built_in() for head in heads)
        with cache.entry("training-windows" if heads else "windows", inputs if known else None) as entry:
            if entry.table is None:
                with progress_bar("listing windows", len(self), "row", True) as bar:
                    for number, text in enumerate(self):
                        for first, last, zone in windower.ranges(text):
                            window = windower.window(text, first, last, zone)
                            if not heads or any(head.target(window, rng) is not None for head in heads):
                                columns[0].append(window.key)
                                columns[1].append((len(window), number, first, last, *zone))
                        bar.update()
                entry.table = pa.table(list(columns), _WINDOWS)
        return Windows(self, entry.table)


class Windows(Sequence[Window]):
    """With what is needed to plan batches without building any of them."""

    def __init__(self, corpus: TokenizedCorpus, table: pa.Table) -> None:
        self._corpus, self._places = corpus, table["place"].combine_chunks().flatten().to_numpy().reshape(-1, 6)
        self.keys: np.ndarray = np.array(table["key"].to_pylist(), "V16")
        self.lengths: np.ndarray = self._places[:, 0]
        self.texts: np.ndarray = self._places[:, 1]
        """The number of each one's text."""
        self.datasets: np.ndarray = corpus.datasets[self.texts]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: Any) -> Any:
        _, text, first, last, start, end = self._places[number].tolist()
        return self._corpus.windower.window(self._corpus[text], first, last, (start, end))


def _tokenize(name: str, records: Records, windower: Windower, encode: Encode | None) -> pa.Table:
    batches = []
    with progress_bar(f"tokenising {name}", len(records), "row", bool(records)) as bar:
        for chunk in in_chunks(records, lambda record: len(record.text), _CHUNK_CHARACTERS):
            texts = windower.tokenize(chunk, encode)
            columns = [[getattr(text, column) for text in texts] for column in _TOKENS.names[:4]]
            batches.append(pa.record_batch([*columns, [str(one.fields.get("dataset")) for one in chunk]], _TOKENS))
            bar.update(len(chunk))
    return pa.Table.from_batches(batches, _TOKENS)
