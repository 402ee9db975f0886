"""Dividing rows that come without splits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from detectors.data.selection import shuffle_key
from detectors.records import Record, text_digest


def divide(records: Sequence[Record], shares: Mapping[str, float], seed: int) -> dict[str, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record.fields.get("topic_id") or text_digest(record.text)].append(record)
    out: dict[str, list[Record]] = {split: [] for split in shares}
    for key in sorted(groups, key=lambda key: shuffle_key(str(key), seed)):
        out[min((s for s in shares if shares[s]), key=lambda s: len(out[s]) / shares[s])] += groups[key]
    return out
