"""Running the tokenizer: over whole texts or, where that gives the same tokens, once for each distinct word.

With the tokenizer's own batching alone, reading a corpus cold takes over a quarter longer.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain, count, pairwise, repeat

import numpy as np
from tokenizers import Tokenizer

from detectors.text.plain import plain_spaces

Encode = Callable[[list[str]], tuple[np.ndarray, np.ndarray]]
"""From texts to the id, start and end of all their tokens, (3, T), and each text's number of tokens."""

_REMEMBERED = 1_500_000  # words and their tokens, which take some 60 MB
_PROBE = "It's 1 234 of the 5.6% (a «test») — isn’t it?\nДа, это № 7 … и всё - ok . A  b \n c\u00a0 d 中 文 </s> e "
_HOLDS_A_SPACE = re.compile("[^ ▁Ġ][ ▁Ġ]")  # SentencePiece writes it as ▁, byte-level BPE as Ġ


def encode_whole(backend: Tokenizer, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    encodings = backend.encode_batch(texts, add_special_tokens=False)
    counts = np.fromiter(map(len, encodings), np.int64, len(texts))
    table = np.empty((3, counts.sum()), dtype=np.int32)
    table[0] = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
    offsets = chain.from_iterable(chain.from_iterable(encoding.offsets for encoding in encodings))
    table[1:] = np.fromiter(offsets, np.int32).reshape(-1, 2).T
    return table, counts


def fastest_encoder(backend: Tokenizer) -> Encode:
    """Word by word, unless this tokenizer reads a word differently for what stands across a space from it."""
    opening = backend.encode("a", add_special_tokens=False).ids
    wide = [number for token, number in backend.get_vocab().items() if _HOLDS_A_SPACE.search(token)]
    suspects = backend.decode_batch([[*opening, number] for number in wide], skip_special_tokens=False)
    suspects += [token.content for token in backend.get_added_tokens_decoder().values()]
    probes = [_PROBE, *(f"{text}b {text} c {text[1:]} d" for text in suspects)]
    whole, by_word = partial(encode_whole, backend), _Words(backend)
    return by_word if np.array_equal(whole(probes)[0][0], by_word(probes)[0][0]) else whole


class _Words:
    """Remembers the tokens of each word, with the space before it. Most words of a corpus are repeats."""

    _table: np.ndarray
    """The tokens of all the words, (3, T)."""
    _edges: np.ndarray
    """Where each word's tokens begin in `_table`, and where the last one's end."""

    def __init__(self, backend: Tokenizer) -> None:
        self._backend = backend
        self._forget()

    def __call__(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        joined, edges = "".join(texts), np.cumsum([0, *map(len, texts)])
        spaces = plain_spaces(joined)
        inner = spaces[~np.isin(spaces, [edges, edges - 1])]  # the neighbours of these are in their own text
        cuts = np.sort(np.concatenate([edges, inner]))
        numbers = self._numbers_of([joined[start:end] for start, end in pairwise(cuts.tolist())])
        firsts = self._edges[numbers]
        counts = self._edges[numbers + 1] - firsts
        before = np.append(0, counts.cumsum())
        table = self._table.take(np.arange(before[-1]) + (firsts - before[:-1]).repeat(counts), axis=1)
        first_words = cuts.searchsorted(edges)
        table[1:] += (cuts[:-1] - edges[:-1].repeat(np.diff(first_words))).repeat(counts)
        return table, np.diff(before[first_words])

    def _numbers_of(self, words: list[str]) -> np.ndarray:
        if self._edges[-1] + len(self._numbers) > _REMEMBERED:
            self._forget()
        numbers = np.fromiter(map(self._numbers.get, words, repeat(-1)), np.int64, len(words))
        unknown = [words[index] for index in (numbers < 0).nonzero()[0].tolist()]
        new = dict(zip(dict.fromkeys(unknown), count(len(self._numbers))))
        table, counts = encode_whole(self._backend, list(new))
        self._numbers |= new
        self._table = np.concatenate([self._table, table], axis=1)
        self._edges = np.append(self._edges, self._edges[-1] + counts.cumsum())
        numbers[numbers < 0] = [new[word] for word in unknown]
        return numbers

    def _forget(self) -> None:
        self._numbers: dict[str, int] = {}
        self._table = np.empty((3, 0), dtype=np.int32)
        self._edges = np.zeros(1, dtype=np.int64)
