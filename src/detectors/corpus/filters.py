"""What is done to every text, whoever wrote it."""

import re
from collections.abc import Sequence

from detectors.corpus.cleaning import strip_markdown, tidy_space
from detectors.corpus.config import FilterConfig
from detectors.corpus.language import identify
from detectors.corpus.rows import Rejected, Tally
from detectors.corpus.sentences import count_words, sentence_spans

_FINISHED = re.compile(r"[.!?…。！？][\"'”’»)\]]*\Z")
_BLOCK = re.compile(r"```|\| ?:?-{3}")
_WORD = re.compile(r"\w+")
_SURE_OF_LANGUAGE = 0.5
_RUN = 4
"""Words in a row that count as repeated or copied."""


class Filters:
    def __init__(self, config: FilterConfig, tally: Tally) -> None:
        self.config, self.tally = config, tally
        self._refusals = [re.compile(pattern, re.IGNORECASE) for pattern in config.refusals.values() if pattern]
        self._preambles = [re.compile(pattern, re.IGNORECASE) for pattern in config.preambles.values() if pattern]

    def clean(self, text: str, origin: str) -> str:
        """`text` without Markdown marks, a chat preamble or extra whitespace."""
        plain = strip_markdown(text)
        if plain != text:
            self.tally.changed["Markdown marks deleted", origin] += 1
        plain = tidy_space(plain)
        for preamble in self._preambles:
            if found := preamble.match(plain):
                self.tally.changed["chat preamble deleted", origin] += 1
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
        runs = _runs(_words(text))
        if runs and 1 - len(set(runs)) / len(runs) > self.config.max_repeated:
            raise Rejected("repetition")
        if self.config.language:
            found, probability = identify(text)
            if found != lang and probability > _SURE_OF_LANGUAGE:
                raise Rejected("other language")

    def check_original(self, machine: str, human: str, lang: str) -> None:
        """Reject machine text that repeats `human`, closely or in a whole sentence: its label would be wrong."""
        words, human_words = _words(machine), _words(human)
        known = set(_runs(human_words))
        copied = {start + step for start, run in enumerate(_runs(words)) if run in known for step in range(_RUN)}
        haystack = f" {' '.join(human_words)} "
        sentences = (_words(machine[start:end]) for start, end in sentence_spans(machine, lang))
        if len(copied) > self.config.max_copied * len(words) or any(
            len(sentence) > _RUN and f" {' '.join(sentence)} " in haystack for sentence in sentences
        ):
            raise Rejected("copies or rewrites the human text")


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _runs(words: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + _RUN]) for start in range(len(words) - _RUN + 1)]
