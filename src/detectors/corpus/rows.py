"""The texts of a corpus while it is built, and the count of those that were lost."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from detectors.records import Span

_LLMTRACE_LANGUAGES = {"en": "eng"}


@dataclass(frozen=True, slots=True)
class Row:
    """`lang` is a two-letter code. `spans` are the machine-written intervals."""

    text: str
    lang: str
    topic_id: str
    data_type: str = "unknown"
    title: str | None = None
    spans: tuple[Span, ...] = ()
    model: str = "human"
    prompt_type: str | None = None
    prompt: str | None = None

    @property
    def label(self) -> str:
        if not self.spans:
            return "human"
        return "ai" if self.spans == ((0, len(self.text)),) else "mixed"

    def to_llmtrace(self, intervals: bool) -> dict[str, Any]:
        row: dict[str, Any] = {
            "text": self.text,
            "label": self.label,
            "lang": _LLMTRACE_LANGUAGES.get(self.lang, self.lang),
            "model": self.model,
            "data_type": self.data_type,
            "prompt_type": self.prompt_type,
            "prompt": self.prompt,
            "topic_id": self.topic_id,
        }
        if intervals:
            row["ai_char_intervals"] = [list(span) for span in self.spans]
        return row


def splice(human: str, replacements: Iterable[tuple[Span, str]]) -> tuple[str, tuple[Span, ...]]:
    """`human` with machine text in place of each interval, in order, and where that text now lies."""
    text, spans, position = "", [], 0
    for (start, end), machine in replacements:
        text += human[position:start]
        spans.append((len(text), len(text) + len(machine)))
        text, position = text + machine, end
    return text + human[position:], tuple(spans)


class Rejected(Exception):
    """A text that cannot go into the corpus. The message is the reason under which it is counted."""


@dataclass
class Tally:
    """Counts by reason and by origin, which is `human` or a route."""

    removed: Counter[tuple[str, str]] = field(default_factory=Counter)
    changed: Counter[tuple[str, str]] = field(default_factory=Counter)
