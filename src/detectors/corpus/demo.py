"""A small real corpus from prose that every Python installation has: the language reference."""

import re
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

from detectors.corpus.build import build_corpus, is_built
from detectors.corpus.config import corpus_config
from detectors.corpus.sentences import count_words, sentence_spans
from detectors.records import Record

PASSAGE_WORDS = (20, 70, 30, 100, 45)
"""The least length of each passage in turn. Where lengths vary, a small difference between authors tells little."""
_SENTENCE_WORDS = range(5, 46)
_PROSE = re.compile(r"[A-Z][^=|<>{}\[\]\\]*[.?]\)?")
_BOILERPLATE = ("Changed in version", "New in version", "Added in version", "Deprecated since", "See also")
# The reference puts quotes around code and has curly apostrophes, either of which would mark the human part.
_TYPOGRAPHY = str.maketrans("’‘", "''", '"“”')


def build_demo_corpus(folder: Path) -> None:
    """Write `detect/` and `classify/` in `folder`, unless that has been done."""
    if not is_built(folder):
        build_corpus(reference_passages(), corpus_config(["corpus=demo"]), folder)


def reference_passages() -> list[Record]:
    """Runs of sentences from one help topic. No sentence is in two passages, though the topics repeat each other."""
    seen: set[str] = set()
    passages: list[Record] = []
    for name, page in sorted(topics.items()):
        passage: list[str] = []
        for sentence in _prose(page):
            if sentence not in seen:
                seen.add(sentence)
                passage.append(sentence)
            text = " ".join(passage)
            if len(passage) > 1 and count_words(text) >= PASSAGE_WORDS[len(passages) % len(PASSAGE_WORDS)]:
                passages.append(Record(f"{name}-{len(passages)}", text, fields={"lang": "eng", "data_type": "factual"}))
                passage = []
    return passages


def _prose(page: str) -> Iterator[str]:
    for paragraph in page.split("\n\n"):
        text = " ".join(paragraph.translate(_TYPOGRAPHY).split())
        if text.startswith(_BOILERPLATE):
            continue
        for start, end in sentence_spans(text, "en"):
            if _PROSE.fullmatch(text, start, end) and count_words(text[start:end]) in _SENTENCE_WORDS:
                yield text[start:end]
