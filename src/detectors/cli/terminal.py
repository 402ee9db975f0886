"""Users' text on its way to a terminal, which would obey any escape sequence in it."""

import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


def printable(text: str, lines: bool = False) -> str:
    """Controls are replaced one for one, so offsets hold. Line breaks and tabs stay only with `lines`."""

    def replacement(control: re.Match[str]) -> str:
        if lines and control[0] in "\n\t":
            return control[0]
        return " " if control[0].isspace() else "\ufffd"

    return _CONTROLS.sub(replacement, text)
