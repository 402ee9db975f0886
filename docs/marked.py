"""Draw the README's picture from a finished demo: python docs/marked.py RUN"""

import re
import sys
from pathlib import Path

import yaml
from rich.console import CONSOLE_SVG_FORMAT, Console

from detectors.cli.demo import show_example
from detectors.data.config import DataConfig
from detectors.settings import strict
from detectors.training.config import RunConfig

run = Path(sys.argv[1])
data = strict(DataConfig, yaml.safe_load((run / "config.yaml").read_text(encoding="utf-8"))["data"])
console = Console(record=True, highlight=False, width=100)
show_example(RunConfig(data=data), run, console)
# rich's template would fetch its font from the web.
template = re.sub(r"@font-face \{\{.*?\}\}", "", CONSOLE_SVG_FORMAT, flags=re.DOTALL)
console.save_svg(str(Path(__file__).with_suffix(".svg")), title="experiment=demo", code_format=template)
