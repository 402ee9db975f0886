"""Drawing human texts evenly from languages, domains and lengths."""

import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

from detectors.corpus.rows import Row
from detectors.corpus.sentences import count_words


def bucket(text: str, edges: Sequence[int]) -> int:
    return bisect_right(edges, count_words(text))


def balanced_order(rows: Iterable[Row], edges: Sequence[int], seed: int) -> list[Row]:
    """The rows, one from each language, domain and bucket in turn, so that every prefix is as even as it can be."""
    cells = defaultdict(list)
    for row in rows:
        cells[row.lang, row.data_type, bucket(row.text, edges)].append(row)
    dice = random.Random(seed)
    piles = list(cells.values())
    for pile in piles:
        dice.shuffle(pile)
    dice.shuffle(piles)
    turns = sorted((turn, place) for place, pile in enumerate(piles) for turn in range(len(pile)))
    return [piles[place][turn] for turn, place in turns]
