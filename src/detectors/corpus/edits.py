"""Machine texts that a person edited, with intervals from comparing the two versions."""

import re
from collections.abc import Iterator
from dataclasses import replace

from detectors.corpus.config import CorpusConfig
from detectors.corpus.documents import Document
from detectors.corpus.filters import Filters, Rejected
from detectors.corpus.reading import as_document, read_records
from detectors.corpus.redaction import public_name
from detectors.data.config import DataConfig
from detectors.data.problems import brief
from detectors.errors import InputError
from detectors.records import Span, text_digest

EDITED = "human_modification"
MIN_MATCH = 3
"""In words. Two versions share a shorter run by chance, even where the person rewrote everything."""
MAX_WORDS = 20_000
"""In words. The comparison is quadratic."""


def surviving_spans(original: str, edited: str) -> tuple[Span, ...]:
    """The intervals of `edited` whose words stand in `original`, whether in place or moved."""
    from rapidfuzz.distance import Indel  # The demo runs without the `corpus` extra.

    words = list(re.finditer(r"\S+", edited))
    before: list[object] = list(original.split())
    after: list[object] = [word[0] for word in words]
    kept = [False] * len(words)
    # One alignment cannot follow a passage that moved, so what it leaves is aligned again.
    while blocks := [block for block in Indel.opcodes(before, after).as_matching_blocks() if block.size >= MIN_MATCH]:
        for start_before, start_after, size in blocks:
            before[start_before : start_before + size] = [-2] * size
            after[start_after : start_after + size] = [-3] * size
            kept[start_after : start_after + size] = [True] * size
    spans: list[Span] = []
    for index, word in enumerate(words):
        if kept[index]:
            spans.append((spans.pop()[0] if index and kept[index - 1] else word.start(), word.end()))
    return tuple(spans)


def edited_documents(config: CorpusConfig, filters: Filters) -> Iterator[Document]:
    column = config.edits.original
    for record in read_records(DataConfig(config.edits.path, encoding=config.data.encoding, columns={"label": None})):
        original = record.fields.get(column)
        if not isinstance(original, str):
            raise InputError(
                f"{record.origin}: '{column}' is {brief(original)}, not the machine's version of the text. "
                "Name that column with edits.original=COLUMN."
            )
        if (words := max(len(original.split()), len(record.text.split()))) > MAX_WORDS:
            raise InputError(f"{record.origin}: a version has {words:,} words; the limit is {MAX_WORDS:,}.")
        original, edited = filters.clean(original, EDITED), filters.clean(record.text, EDITED)
        doc = replace(
            as_document(record, edited),
            topic_id=record.fields.get("topic_id") or f"{text_digest(original):016x}",
            spans=surviving_spans(original, edited),
            model=public_name(record.fields.get("model") or "unknown"),
            prompt_type=EDITED,
        )
        try:
            filters.check(doc.text, doc.lang)
            if doc.label != "mixed":
                raise Rejected("no words added" if doc.spans else "nothing left of the machine's version")
        except Rejected as reason:
            filters.counts.removed[str(reason), EDITED] += 1
        else:
            yield doc
