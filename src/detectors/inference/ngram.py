"""The n-gram model: logistic regression on hashed TF-IDF of token unigrams and bigrams. `ngram=false` turns it off.

It scores overlapping segments of texts that have several windows. A network's logits saturate, so among a document's
many windows some human one scores as high as any can. A sum over tokens has no ceiling, and tells the two apart.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits
from torch import Tensor

from detectors.batch import Window
from detectors.errors import InputError
from detectors.inference.calibration.length import Segments
from detectors.inference.calibration.platt import fit_platt
from detectors.records import Record, Span
from detectors.text.frequency import DocumentFrequency
from detectors.text.windows import Tokenized

# Stored weights and calibrations depend on these.
_SEGMENT, _STRIDE = 256, 64  # tokens; a segment is about 200 words
_VARIED = 300  # distinct features, which nearly every segment of prose has
_BITS = 18
_MIXER = np.uint64(0x9E3779B97F4A7C15)

_LEAST_TOKENS, _MOST_TOKENS = 50_000, 4_000_000  # of each kind of writing; of both
_SHORTEST_PIECE, _PIECES_OF_A_TEXT = 16, 50
_C, _PIECES_FOR_UNIT_C = 10, 3000  # the inverse of the penalty on the weights
_CHUNK = 1024


@dataclass(frozen=True)
class NgramScorer:
    idf: np.ndarray
    """The inverse document frequency of each hashed feature, or 0 if too few texts had it."""
    weights: np.ndarray
    """Of each feature, and last the intercept."""
    teacher: Self | None = None
    """Less regularised, and with the rare features too. It gives `doubt` its soft labels, and is never stored."""

    @classmethod
    def fit(
        cls, rows: int, text: Callable[[int], Tokenized], is_machine: Callable[[Record], bool | None]
    ) -> Self | None:
        """From a sample of the training rows, each fetched by its number. None if they are too few to learn from."""
        pieces: list[np.ndarray] = []
        labels = []
        tokens, frequency = np.zeros(2), DocumentFrequency(1 << _BITS)
        for index in np.random.default_rng(0).permutation(rows).tolist():
            one, first = text(index), len(pieces)
            for piece, machine in _pieces(one, is_machine):
                pieces.append(_features(piece))
                labels.append(machine)
                tokens[int(machine)] += len(piece)
            if own := pieces[first:]:
                frequency.add(one.ids, np.concatenate(own))
            if tokens.sum() > _MOST_TOKENS:
                break
        if tokens.min() < _LEAST_TOKENS or not frequency.common.any():
            return None
        counts = np.bincount(np.concatenate(pieces), minlength=1 << _BITS)
        idf = ((np.log((1 + len(pieces)) / (1 + counts)) + 1) * (counts > 1)).astype(np.float32)
        # An overfit to few texts is more confident on those than on others, which would reveal them.
        student = cls._regression(pieces, labels, idf * frequency.common, min(len(pieces) / _PIECES_FOR_UNIT_C, _C))
        slope, intercept = fit_platt(student._logits(pieces), np.array(labels))  # undoes the shrinkage
        weights = np.append(slope * student.weights[:-1], slope * student.weights[-1] + intercept).astype(np.float32)
        return cls(student.idf, weights, cls._regression(pieces, labels, idf, _C))

    @classmethod
    def _regression(cls, pieces: Sequence[np.ndarray], labels: Sequence[bool], idf: np.ndarray, c: float) -> Self:
        from sklearn.linear_model import LogisticRegression  # slow to import, and scoring does without it

        sizes = np.array([len(piece) for piece in pieces])
        model = LogisticRegression(C=c, tol=1e-6, max_iter=300)
        with threadpool_limits(1):  # the same weights whatever the launcher allows
            model.fit(_matrix(pieces, idf), labels, sizes / sizes.mean())
        return cls(idf, np.append(model.coef_, model.intercept_).astype(np.float32))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        shapes = {"rarity": (1 << _BITS,), "weights": ((1 << _BITS) + 1,)}
        if {name: tensor.shape for name, tensor in tensors.items()} != shapes:
            raise InputError("The export's n-gram model is missing or damaged.")
        ngram = cls(tensors["rarity"].numpy().copy(), tensors["weights"].numpy().copy())
        kept, weighed = ngram.idf > 0, ngram.weights[:-1] != 0
        if (kept != weighed).sum() >= max(kept.sum() / 100, 1) or not kept.any():
            raise InputError("The export's n-gram model is damaged: it is partly zeros.")
        return ngram

    def tensors(self) -> dict[str, Tensor]:
        return {"rarity": torch.from_numpy(self.idf), "weights": torch.from_numpy(self.weights)}

    def score(self, text: Tokenized, zones: Sequence[Span], evidence: np.ndarray) -> Segments | None:
        """`zones` and `evidence` are those of the text's windows. One window is left to the network alone."""
        last = len(text.ids) - _SEGMENT
        if len(zones) == 1 or last < 0:
            return None
        firsts = np.linspace(0, last, -(-last // _STRIDE) + 1).round().astype(int)
        chunks = np.split(firsts, range(_CHUNK, len(firsts), _CHUNK))
        logits = [self._segment_logits([text.ids[first:][:_SEGMENT] for first in chunk]) for chunk in chunks]
        cores = np.stack([text.starts[firsts + _SEGMENT // 4], text.ends[firsts + _SEGMENT * 3 // 4 - 1]], axis=1)
        cores[0, 0], cores[-1, 1] = 0, len(text.record.text)
        windows = np.searchsorted([start for start, _ in zones], text.starts[firsts + _SEGMENT // 2], "right") - 1
        return Segments(np.concatenate(logits), evidence[windows], cores, text.record.fields.get("lang"))

    def window_logit(self, window: Window) -> float:
        return float((self.teacher or self)._logits([_features(window.ids[1:-1])])[0]) if len(window) > 2 else 0.0

    def _logits(self, features: Sequence[np.ndarray]) -> np.ndarray:
        return _matrix(features, self.idf) @ self.weights[:-1] + self.weights[-1]

    def _segment_logits(self, segments: Sequence[np.ndarray]) -> np.ndarray:
        features = [_features(ids) for ids in segments]
        # A refrain or a form holds a sentence's worth of evidence, which unit length would make a whole segment's.
        variety = np.minimum(np.array([len(own) for own in features]) / _VARIED, 1)
        return self._logits(features) * np.sqrt(variety)


def _pieces(text: Tokenized, is_machine: Callable[[Record], bool | None]) -> Iterator[tuple[np.ndarray, bool]]:
    """The text's human and machine tokens apart, in pieces of about a segment."""
    record = text.record
    if record.spans is not None:
        tags = np.searchsorted(np.ravel(record.spans), text.starts, "right") % 2 == 1
    elif (label := is_machine(record)) is None or record.fields.get("label") == "mixed":
        return
    else:
        tags = np.full(len(text.ids), label)
    for machine in (False, True):
        ids = text.ids[tags == machine][: _PIECES_OF_A_TEXT * _SEGMENT]
        if len(ids) >= _SHORTEST_PIECE:
            yield from ((piece, machine) for piece in np.array_split(ids, max(1, round(len(ids) / _SEGMENT))))


def _features(ids: np.ndarray) -> np.ndarray:
    """The tokens and pairs that occur. Each counts once, so that repeating a word adds nothing."""
    single = (ids.astype(np.uint64) + 1) * _MIXER
    pairs = ((single[:-1] >> 29) ^ single[1:]) * _MIXER
    return np.unique((np.concatenate([single, pairs]) >> (64 - _BITS)).astype(np.int32))


def _matrix(pieces: Sequence[np.ndarray], idf: np.ndarray) -> csr_array:
    """A row of unit length for each piece's features."""
    columns, sizes = np.concatenate(pieces), [len(piece) for piece in pieces]
    bounds, values = np.cumsum([0, *sizes], dtype=np.int32), idf[columns]
    values /= np.sqrt(np.add.reduceat(values**2, bounds[:-1]).clip(min=1)).repeat(sizes)
    return csr_array((values, columns, bounds), shape=(len(pieces), len(idf)))
