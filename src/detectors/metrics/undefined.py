"""Undefined values are NaN inside arrays and `None` in results."""

import math

import numpy as np
from numpy.typing import ArrayLike


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Element-wise division, NaN where there is nothing to divide by."""
    return np.asarray(numerator) / np.where(np.asarray(denominator) > 0, denominator, np.nan)


def plain(value: ArrayLike) -> float | None:
    """One number as JSON holds it."""
    number = float(np.asarray(value).item())
    return None if math.isnan(number) else number


def mean(values: ArrayLike) -> float | None:
    """The mean of the values that are defined."""
    array = np.asarray(values, dtype=float)
    return plain(ratio(np.nansum(array), np.count_nonzero(~np.isnan(array))))
