"""Drawing human texts evenly from languages, domains and lengths."""

import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

from detectors.corpus.documents import Document
from detectors.corpus.sentences import count_words


def bucket(text: str, edges: Sequence[int]) -> int:
    return bisect_right(edges, count_words(text))


def stratified_order(docs: Iterable[Document], edges: Sequence[int], seed: int) -> list[Document]:
    """One document from each language, domain and bucket in turn, so that every prefix is as even as it can be."""
    by_stratum = defaultdict(list)
    for doc in docs:
        by_stratum[doc.lang, doc.data_type, bucket(doc.text, edges)].append(doc)
    rng = random.Random(seed)
    strata = list(by_stratum.values())
    for stratum in strata:
        rng.shuffle(stratum)
    rng.shuffle(strata)
    turns = sorted((turn, place) for place, stratum in enumerate(strata) for turn in range(len(stratum)))
    return [strata[place][turn] for turn, place in turns]
