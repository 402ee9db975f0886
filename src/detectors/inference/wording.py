"""A linear model of which tokens, and pairs of them, machines favour. It is slid along texts of several windows.

A network's odds level off, so among a document's many windows some human one scores as high as any can. A sum over
tokens has no ceiling, and tells a machine-written passage from such a chance.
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
from detectors.inference.calibration.length import Stretches
from detectors.inference.calibration.platt import fit_platt
from detectors.records import Record, Span
from detectors.text.frequency import DocumentFrequency
from detectors.text.windows import Tokenized

# Stored weights and calibrations depend on these.
_STRETCH, _STRIDE = 256, 64  # tokens; a stretch is about 200 words
_VARIED = 300  # distinct features, which nearly every stretch of prose has
_BITS = 18
_MIXER = np.uint64(0x9E3779B97F4A7C15)

_LEAST_TOKENS, _MOST_TOKENS = 50_000, 4_000_000  # of each kind of writing; of both
_SHORTEST_PIECE, _PIECES_OF_A_TEXT = 16, 50
_C, _PIECES_FOR_UNIT_C = 10, 3000  # the inverse of the penalty on the weights
_CHUNK = 1024


@dataclass(frozen=True)
class Wording:
    rarity: np.ndarray
    """The inverse document frequency of each hashed feature, or 0 if too few texts had it."""
    weights: np.ndarray
    """Of each feature, and last the intercept."""
    teacher: Self | None = None
    """A closer fit, with the rare features too, which weighs the labels in training. It is never stored."""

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
        holders = np.bincount(np.concatenate(pieces), minlength=1 << _BITS)
        rarity = ((np.log((1 + len(pieces)) / (1 + holders)) + 1) * (holders > 1)).astype(np.float32)
        # A close fit to few texts is surer of those than of others, which would give them away too.
        loose = cls._regression(pieces, labels, rarity * frequency.common, min(len(pieces) / _PIECES_FOR_UNIT_C, _C))
        slope, intercept = fit_platt(loose._logits(pieces), np.array(labels))  # undoes the shrinking of the odds
        weights = np.append(slope * loose.weights[:-1], slope * loose.weights[-1] + intercept).astype(np.float32)
        return cls(loose.rarity, weights, cls._regression(pieces, labels, rarity, _C))

    @classmethod
    def _regression(cls, pieces: Sequence[np.ndarray], labels: Sequence[bool], rarity: np.ndarray, c: float) -> Self:
        from sklearn.linear_model import LogisticRegression  # slow to import, and scoring does without it

        sizes = np.array([len(piece) for piece in pieces])
        model = LogisticRegression(C=c, tol=1e-6, max_iter=300)
        with threadpool_limits(1):  # the same weights whatever the launcher allows
            model.fit(_matrix(pieces, rarity), labels, sizes / sizes.mean())
        return cls(rarity, np.append(model.coef_, model.intercept_).astype(np.float32))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        shapes = {"rarity": (1 << _BITS,), "weights": ((1 << _BITS) + 1,)}
        if {name: tensor.shape for name, tensor in tensors.items()} != shapes:
            raise InputError("The export's model of wording is missing or damaged.")
        wording = cls(tensors["rarity"].numpy().copy(), tensors["weights"].numpy().copy())
        kept, weighed = wording.rarity > 0, wording.weights[:-1] != 0
        if (kept != weighed).sum() >= max(kept.sum() / 100, 1) or not kept.any():
            raise InputError("The export's model of wording is damaged: it is partly zeros.")
        return wording

    def tensors(self) -> dict[str, Tensor]:
        return {"rarity": torch.from_numpy(self.rarity), "weights": torch.from_numpy(self.weights)}

    def read(self, text: Tokenized, zones: Sequence[Span], evidence: np.ndarray) -> Stretches | None:
        """`zones` and `evidence` are those of the text's windows. One window is left to the network alone."""
        spare = len(text.ids) - _STRETCH
        if len(zones) == 1 or spare < 0:
            return None
        firsts = np.linspace(0, spare, -(-spare // _STRIDE) + 1).round().astype(int)
        chunks = np.split(firsts, range(_CHUNK, len(firsts), _CHUNK))
        odds = np.concatenate([self._odds([text.ids[first:][:_STRETCH] for first in chunk]) for chunk in chunks])
        cores = np.stack([text.starts[firsts + _STRETCH // 4], text.ends[firsts + _STRETCH * 3 // 4 - 1]], axis=1)
        cores[0, 0], cores[-1, 1] = 0, len(text.record.text)
        windows = np.searchsorted([start for start, _ in zones], text.starts[firsts + _STRETCH // 2], "right") - 1
        return Stretches(odds, evidence[windows], cores, text.record.fields.get("lang"))

    def of_window(self, window: Window) -> float:
        return float((self.teacher or self)._logits([_features(window.ids[1:-1])])[0]) if len(window) > 2 else 0.0

    def _logits(self, features: Sequence[np.ndarray]) -> np.ndarray:
        return _matrix(features, self.rarity) @ self.weights[:-1] + self.weights[-1]

    def _odds(self, stretches: Sequence[np.ndarray]) -> np.ndarray:
        features = [_features(ids) for ids in stretches]
        # A refrain or a form holds a sentence's worth of evidence, which unit length would make a whole stretch's.
        variety = np.minimum(np.array([len(own) for own in features]) / _VARIED, 1)
        return self._logits(features) * np.sqrt(variety)


def _pieces(text: Tokenized, is_machine: Callable[[Record], bool | None]) -> Iterator[tuple[np.ndarray, bool]]:
    """The text's human and machine tokens apart, in pieces of about a stretch."""
    record = text.record
    if record.spans is not None:
        tags = np.searchsorted(np.ravel(record.spans), text.starts, "right") % 2 == 1
    elif (label := is_machine(record)) is None or record.fields.get("label") == "mixed":
        return
    else:
        tags = np.full(len(text.ids), label)
    for machine in (False, True):
        ids = text.ids[tags == machine][: _PIECES_OF_A_TEXT * _STRETCH]
        if len(ids) >= _SHORTEST_PIECE:
            yield from ((piece, machine) for piece in np.array_split(ids, max(1, round(len(ids) / _STRETCH))))


def _features(ids: np.ndarray) -> np.ndarray:
    """The tokens and pairs that occur. Each counts once, so that repeating a word adds nothing."""
    single = (ids.astype(np.uint64) + 1) * _MIXER
    pairs = ((single[:-1] >> 29) ^ single[1:]) * _MIXER
    return np.unique((np.concatenate([single, pairs]) >> (64 - _BITS)).astype(np.int32))


def _matrix(pieces: Sequence[np.ndarray], rarity: np.ndarray) -> csr_array:
    """A row of unit length for each piece's features."""
    columns, sizes = np.concatenate(pieces), [len(piece) for piece in pieces]
    bounds, values = np.cumsum([0, *sizes], dtype=np.int32), rarity[columns]
    values /= np.sqrt(np.add.reduceat(values**2, bounds[:-1]).clip(min=1)).repeat(sizes)
    return csr_array((values, columns, bounds), shape=(len(pieces), len(rarity)))
