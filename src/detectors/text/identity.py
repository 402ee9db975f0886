"""Which texts are the same: those that the encoder reads alike, whatever their case and spacing."""

from collections.abc import Iterable, Sequence

import numpy as np

from detectors.records import Record, text_digest
from detectors.text.cleaning import undisguised


def identity(text: str) -> int:
    return text_digest(undisguised(text))


def digests_of(records: Iterable[Record]) -> np.ndarray:
    return np.fromiter((identity(record.text) for record in records), np.uint64)


def is_among(records: Sequence[Record], digests: np.ndarray) -> np.ndarray:
    """Whether each text is listed. Exports of release 0.3.0 list their training texts with any disguise still on."""
    as_given = np.fromiter((text_digest(record.text) for record in records), np.uint64)
    return np.isin([digests_of(records), as_given], digests).any(axis=0)
