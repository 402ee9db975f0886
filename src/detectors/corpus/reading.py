"""A user's files as the documents that a corpus starts from."""

import logging
from collections.abc import Iterator, Sequence

from tqdm.auto import tqdm

from detectors.corpus.cleaning import tidy_space
from detectors.corpus.config import CorpusConfig
from detectors.corpus.documents import Document
from detectors.corpus.filters import Filters, Rejected
from detectors.corpus.language import identify
from detectors.corpus.sentences import count_words, cut_near
from detectors.data.config import DataConfig
from detectors.data.dataset import skipped_rows
from detectors.data.names import HUMAN_LABELS, SPLITS, spell
from detectors.data.selection import Filters as Selection
from detectors.data.source import read_sources
from detectors.records import Record, text_digest

log = logging.getLogger(__name__)

_LONG_WORD = 20
"""Characters that a word and its markup may take on average. The rest of a book is not worth cleaning."""


def read_records(config: DataConfig) -> list[Record]:
    """The rows of every split."""
    sources = read_sources(config, SPLITS)
    for row in skipped_rows(sources, config):
        log.warning("Left out %s: %s", row.origin, row.message)
    records = [record for source in sources.values() for split in source.splits.values() for record in split]
    return Selection(config, {"test": records}).apply("test", records)


def language_of(record: Record) -> str:
    """The two-letter code of a row's language: the one it states, or else the one it reads as."""
    stated = record.fields.get("lang")
    return "en" if stated == "eng" else stated or identify(record.text[:5000])[0]


def as_document(record: Record, text: str) -> Document:
    return Document(
        text,
        language_of(record),
        topic_id=record.fields.get("topic_id") or f"{text_digest(text):016x}",
        data_type=record.fields.get("data_type") or "unknown",
        title=tidy_space(spell(record.fields.get("title")) or "") or None,
    )


def human_documents(records: Sequence[Record], config: CorpusConfig, filters: Filters) -> Iterator[Document]:
    """The human texts that pass the filters. A file without labels is taken to be all human."""
    labelled = any(record.fields.get("label") for record in records)
    for record in tqdm(records, desc="Filtering human texts", delay=2):
        author = record.fields.get("label") if labelled else (record.fields.get("model") or "human").casefold()
        try:
            if author not in HUMAN_LABELS:
                raise Rejected("not labelled human")
            text = filters.clean(record.text[: config.max_words * _LONG_WORD], "human")
            if count_words(text) > config.max_words:
                text = cut_near(text, config.max_words, language_of(record))
                filters.counts.changed["cut to max_words", "human"] += 1
            doc = as_document(record, text)
            filters.check(doc.text, doc.lang)
            if doc.lang not in config.prompts:
                raise Rejected(f"no prompts in its language, {doc.lang}")
        except Rejected as reason:
            filters.counts.removed[str(reason), "human"] += 1
        else:
            yield doc
