"""Rows that are not independent of each other."""

from collections.abc import Hashable, Sequence

import numpy as np

from detectors.data.names import spell
from detectors.data.similarity import near_duplicates
from detectors.records import Record
from detectors.text.identity import identity


def clusters_of(records: Sequence[Record]) -> np.ndarray:
    """A number from 0 for each row, shared wherever a topic, a copy or a near-duplicate links rows, even in a chain."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not records:
        return np.empty(0, np.int32)
    links = [(first, second) for first, second, _ in near_duplicates([record.text for record in records])]
    earliest: dict[Hashable, int] = {}
    for index, record in enumerate(records):
        links.append((earliest.setdefault(identity(record.text), index), index))
        if topic := spell(record.fields.get("topic_id")):
            links.append((earliest.setdefault(topic, index), index))
    graph = coo_array((np.ones(len(links), bool), tuple(np.array(links).T)), shape=(len(records), len(records)))
    return connected_components(graph, directed=False)[1]
