"""Help and mistakes are answered before the slow imports."""

import subprocess
import sys

import pytest

from detectors.cli.main import COMMANDS

SCRIPT = """
import contextlib, sys
from detectors.cli.main import main
for line in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        assert main(line.split()) == 2, line
print(*sys.modules)
"""


@pytest.mark.parametrize(
    ("lines", "unneeded"),
    [
        ([f"{command} --help" for command in ("", *COMMANDS)], {"numpy", "hydra"}),
        (["train epoch=3", "train seed=abc", "evaluate splt=test", "data check missing.csv"], {"torch"}),
        (["train heads.intervals.num_querys=3", "train data.path=missing.csv"], {"transformers", "accelerate"}),
    ],
)
def test_what_is_not_imported(lines, unneeded):
    done = subprocess.run([sys.executable, "-c", SCRIPT, *lines], capture_output=True, text=True, check=True)
    modules = set(done.stdout.splitlines()[-1].split())
    assert "detectors.cli.train" in modules
    assert not unneeded & modules
