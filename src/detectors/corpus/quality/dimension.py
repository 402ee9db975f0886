"""The persistent-homology dimension (PHD) of a cloud of points.

The minimum spanning tree of n points in d dimensions grows as n^(1 - 1/d), so d follows from that slope.
"""

import numpy as np
from numpy.typing import NDArray

MIN_SUBSET = 40
STEPS = 7
DRAWS = 7
REPEATS = 3
MIN_POINTS = MIN_SUBSET + STEPS


def persistent_homology_dimension(points: NDArray[np.floating], rng: np.random.Generator) -> float:
    """NaN for fewer than `MIN_POINTS` points, and where the trees do not grow as those of any dimension do."""
    count = len(points)
    if count < MIN_POINTS:
        return np.nan
    sizes = np.arange(MIN_SUBSET, count, (count - MIN_SUBSET) // STEPS)[::-1]
    members = rng.permuted(np.arange(count) < np.repeat(sizes, REPEATS * DRAWS)[:, None], axis=1)
    lengths = np.median(tree_lengths(points, members).reshape(len(sizes), REPEATS, DRAWS), axis=2)
    if not (lengths > 0).all():
        return np.nan
    slope = np.polyfit(np.log(sizes), np.log(lengths), 1)[0].mean()
    return float(1 / (1 - slope)) if slope < 1 else np.nan


def tree_lengths(points: NDArray[np.floating], members: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The spanning tree's length for each row of `members`, a mask over the points. Larger subsets come first.

    Prim's algorithm, for all subsets at once, on distances that are computed once.
    """
    centred = points.astype(np.float64) - points.mean(axis=0)
    products = centred @ centred.T
    squares = products.diagonal()
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0)).astype(np.float32)
    sizes = members.sum(axis=1)
    closed = np.where(members, np.float32(0), np.float32(np.inf))
    nearest = np.full_like(closed, np.inf)
    latest, lengths = members.argmax(axis=1), np.zeros(len(members))
    for reached in range(1, sizes[0]):
        growing = np.count_nonzero(sizes > reached)
        rows, latest, closed, nearest = np.arange(growing), latest[:growing], closed[:growing], nearest[:growing]
        closed[rows, latest] = nearest[rows, latest] = np.inf
        np.minimum(nearest, distances[latest] + closed, out=nearest)
        latest = nearest.argmin(axis=1)
        lengths[:growing] += nearest[rows, latest]
    return lengths
