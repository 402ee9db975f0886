"""Grouping windows by token count, so that little of a batch is padding."""

from collections.abc import Sequence

import numpy as np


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
