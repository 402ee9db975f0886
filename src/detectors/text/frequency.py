"""What enough training texts share for an export to keep it. Anything rarer would tell which texts those were."""

import numpy as np
import xxhash

MIN_TEXTS = 10


class DocumentFrequency:
    """In how many texts each token or feature occurs. Texts with the same tokens count once."""

    def __init__(self, size: int) -> None:
        self._counts = np.zeros(size, np.int64)
        self._texts: set[int] = set()

    def add(self, ids: np.ndarray, features: np.ndarray) -> None:
        """Count the `features` of the text that has these token `ids`."""
        if (key := xxhash.xxh3_64_intdigest(ids.tobytes())) not in self._texts:
            self._texts.add(key)
            self._counts[features] += 1  # once for each, however often it is listed

    @property
    def common(self) -> np.ndarray:
        return self._counts >= MIN_TEXTS
