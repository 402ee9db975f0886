"""What is done to every text, whoever wrote it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from detectors.corpus.cleaning import strip_markdown, tidy_space
from detectors.corpus.config import FilterConfig
from detectors.corpus.language import identify
from detectors.corpus.sentences import count_words, sentence_spans

_FINISHED = re.compile(r"[.!?…。！？][\"'”’»)\]]*\Z")
_BLOCK = re.compile(r"```|\| ?:?-{3}")
_WORD = re.compile(r"\w+")
_MIN_LANGUAGE_PROBABILITY = 0.5
_NGRAM = 4
"""The length in words of the n-grams that count as repeated or copied."""


class Rejected(Exception):
    """A text that cannot go into the corpus. The message is the reason under which it is counted."""


@dataclass
class FilterCounts:
    """Counts by reason and by route, which is `human` for a source text."""

    removed: Counter[tuple[str, str]] = field(default_factory=Counter)
    changed: Counter[tuple[str, str]] = field(default_factory=Counter)


class Filters:
    def __init__(self, config: FilterConfig, counts: FilterCounts) -> None:
        self.config, self.counts = config, counts
        self._refusals = [re.compile(pattern, re.IGNORECASE) for pattern in config.refusals.values() if pattern]
        self._preambles = [re.compile(pattern, re.IGNORECASE) for pattern in config.preambles.values() if pattern]

    def clean(self, text: str, route: str) -> str:
        """`text` without Markdown marks, a chat preamble or extra whitespace."""
        plain = strip_markdown(text)
        if plain != text:
            self.counts.changed["Markdown marks deleted", route] += 1
        plain = tidy_space(plain)
        for preamble in self._preambles:
            if found := preamble.match(plain):
                self.counts.changed["chat preamble deleted", route] += 1
                plain = plain[found.end() :].lstrip()
        return plain

    def check(self, text: str, lang: str) -> None:
        """Raise `Rejected` for a cleaned text, or one author's piece of it, that fails a filter."""
        if not text:
            raise Rejected("empty")
        if any(refusal.search(text) for refusal in self._refusals):
            raise Rejected("refusal")
        if count_words(text) < self.config.min_words:
            raise Rejected("too few words")
        if _BLOCK.search(text):
            raise Rejected("Markdown table or code")
        if not _FINISHED.search(text):
            raise Rejected("unfinished")
        ngrams = _ngrams(_words(text))
        if ngrams and 1 - len(set(ngrams)) / len(ngrams) > self.config.max_repeated:
            raise Rejected("repetition")
        if self.config.language:
            found, probability = identify(text)
            if found != lang and probability > _MIN_LANGUAGE_PROBABILITY:
                raise Rejected("other language")

    def check_not_copied(self, machine: str, human: str, lang: str) -> None:
        """Reject machine text that repeats `human`, closely or in a whole sentence: its label would be wrong."""
        words, human_words = _words(machine), _words(human)
        known = set(_ngrams(human_words))
        copied = {
            start + step for start, ngram in enumerate(_ngrams(words)) if ngram in known for step in range(_NGRAM)
        }
        haystack = f" {' '.join(human_words)} "
        sentences = (_words(machine[start:end]) for start, end in sentence_spans(machine, lang))
        if len(copied) > self.config.max_copied * len(words) or any(
            len(sentence) > _NGRAM and f" {' '.join(sentence)} " in haystack for sentence in sentences
        ):
            raise Rejected("copies or rewrites the human text")


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _ngrams(words: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + _NGRAM]) for start in range(len(words) - _NGRAM + 1)]
