"""The library leaves its host process as it found it. The command line tunes its own."""

import json
import os
import platform
import subprocess
import sys

import pytest

TUNED = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY", "DISABLE_SAFETENSORS_CONVERSION")
PROGRAM = """
import ctypes, json, logging, os, sys
import peft, sklearn.metrics, torch, transformers  # what these do on import is not ours to answer for

transformers.AutoModel.from_pretrained(sys.argv[2])
calls = []
sys.addaudithook(lambda event, details: event == "ctypes.dlsym" and calls.append(details[1]))

def state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    cuda = torch.backends.cuda
    return {
        **os.environ,
        **{f"logger {one.name}": one.level for one in loggers if getattr(one, "level", 0)},
        "mallopt": "mallopt" in calls,
        "attention": [cuda.cudnn_sdp_enabled(), cuda.flash_sdp_enabled(), cuda.math_sdp_enabled()],
        "torch": [torch.get_num_threads(), cuda.matmul.allow_tf32, torch.is_grad_enabled()],
        "random state": hash(tuple(torch.get_rng_state().tolist())),
    }

def report(before):
    now = state()
    print(json.dumps(sorted(key for key in before | now if before.get(key) != now.get(key))))

before = state()
from detectors import Detector
import detectors.cli.main, detectors.training.fit
Detector.load(sys.argv[1]).predict("the river and the stone")
report(before)
detectors.cli.main.main(["predict", sys.argv[1], "the river and the stone", "--output", sys.argv[3]])
report(before)
"""


@pytest.fixture(scope="module")
def changes(train, encoders, tmp_path_factory):
    """The names of what has changed in a new process: after using the library, and then after a command."""
    run = train("phases=lora", "max_steps=1", task="joint")
    command = [sys.executable, "-c", PROGRAM, run, encoders("bert"), tmp_path_factory.mktemp("scored") / "out.jsonl"]
    variables = {name: value for name, value in os.environ.items() if name not in TUNED}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_importing_loading_and_scoring_change_nothing(changes):
    assert changes[0] == []


def test_the_command_line_tunes_its_process(changes):
    assert {*TUNED, "logger bitsandbytes.backends.cpu"} <= set(changes[1])
    assert ("mallopt" in changes[1]) == (platform.libc_ver()[0] == "glibc")
