"""A text with its machine-written parts marked, for a terminal."""

from collections.abc import Sequence

from rich.text import Text

from detectors.cli.terminal import printable
from detectors.records import Span


def marked(text: str, spans: Sequence[Span]) -> Text:
    """Coloured, and bracketed so that the marks outlive a pipe."""
    text = printable(text, lines=True)
    result, position = Text(), 0
    for start, end in spans:
        result.append(text[position:start]).append(f"⟦{text[start:end]}⟧", style="black on yellow")
        position = end
    return result.append(text[position:])
