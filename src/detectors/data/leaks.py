"""Training rows that would give away `valid` or `test`."""

from collections.abc import Mapping, Sequence

from detectors.records import Record, text_digest


def leaked_rows(splits: Mapping[str, Sequence[Record]], by_topic: bool) -> dict[str, str]:
    """The id of each training row that shares a text or topic with another split, and the reason."""
    texts: dict[int, tuple[str, Record]] = {}
    topics: dict[str, tuple[str, Record]] = {}
    for split in ("valid", "test"):
        for record in splits.get(split, ()):
            texts.setdefault(text_digest(record.text), (split, record))
            if by_topic and (topic := record.fields.get("topic_id")):
                topics.setdefault(topic, (split, record))
    reasons = {}
    for record in splits.get("train", ()):
        same_text = texts.get(text_digest(record.text))
        if match := same_text or topics.get(record.fields.get("topic_id", "")):
            split, other = match
            reasons[record.id] = f"its {'text' if same_text else 'topic'} is in {split}: id {other.id} ({other.origin})"
    return reasons
