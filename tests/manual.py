"""The examples in the README and the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_OURS = re.compile(r"(?:^|\s)(?:detectors (?=\w)|(?=(?:train|evaluate)\.py\s))(.*)")


def blocks(text, language=""):
    return [body for kind, body in _BLOCK.findall(text) if kind == language]


def commands(text):
    """The arguments of each `detectors` command, however it is launched, in code blocks and in tables' first cells."""
    lines = [line for block in blocks(text) for line in block.replace("\\\n", " ").splitlines()]
    for line in [*lines, *re.findall(r"^\| `((?:python|accelerate) [^`]*)` \|", text, re.MULTILINE)]:
        if not line.startswith("#") and (found := _OURS.search(line)):
            command, *arguments = shlex.split(found[1], comments=True)
            yield [command.removesuffix(".py"), *arguments]
