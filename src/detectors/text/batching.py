"""Grouping windows by token count, so that little of a batch is padding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

Row = TypeVar("Row")

_CHUNK_TEXTS = 2048


def in_chunks(rows: Iterable[Row], size: Callable[[Row], int], limit: int) -> Iterator[list[Row]]:
    """Runs of rows, each ending once its sizes reach `limit`."""
    chunk, total = [], 0
    for row in rows:
        chunk.append(row)
        total += size(row)
        if total >= limit or len(chunk) >= _CHUNK_TEXTS:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def group_by_tokens(order: Sequence[int], lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Cut `order`, which runs from long to short, into batches of at most `budget` tokens with padding."""
    batches, start = [], 0
    while start < len(order):
        rows = max(1, budget // lengths[order[start]])
        batches.append(list(order[start : start + rows]))
        start += rows
    return batches


def scoring_batches(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Batches of indices, longest first, so that a lack of memory shows at once."""
    return group_by_tokens(np.argsort(-np.asarray(lengths), kind="stable").tolist(), lengths, budget)
