"""A text with its machine-written parts marked, for a terminal."""

from collections.abc import Sequence

import regex
from rich.text import Text

from detectors.records import Span

# A text may hold escape sequences, which a terminal would obey.
_UNPRINTABLE = regex.compile(r"(?![\n\t])[\p{Cc}\p{Cs}]")


def marked(text: str, spans: Sequence[Span]) -> Text:
    """Coloured, and bracketed so that the marks outlive a pipe."""
    text = _UNPRINTABLE.sub(lambda control: " " if control[0].isspace() else "\ufffd", text)
    result, position = Text(), 0
    for start, end in spans:
        result.append(text[position:start]).append(f"⟦{text[start:end]}⟧", style="black on yellow")
        position = end
    return result.append(text[position:])
