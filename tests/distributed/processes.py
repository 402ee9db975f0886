"""Real training processes: started by accelerate's launcher, or, far more cheaply, forked with the same variables."""

import atexit
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from scipy.special import logit

ROOT = Path(__file__).parents[2]
PATIENCE = 900
ON_THE_CPU = {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    "detectors.sweeps.run torch._dynamo peft matplotlib.figure matplotlib.backends.backend_svg pytest".split()
    + [f"transformers.models.{name}.modeling_{name}" for name in ("bert", "mistral", "llama", "deberta_v2")]
)


@dataclass
class Outcome:
    codes: list[int]
    outputs: list[str]

    @property
    def text(self):
        return "\n".join(self.outputs)

    def succeeded(self):
        assert not any(self.codes), self.text
        return self


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def fork(size, arguments, before=None, fsdp=False):
    """Run `detectors train` on `size` processes, each of which first calls `before(rank)`."""
    variables = ON_THE_CPU | {"ACCELERATE_USE_FSDP": str(fsdp)}
    if size > 1:
        variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": size}
        variables |= {"LOCAL_WORLD_SIZE": size}
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, str(rank)) for rank in range(size)]
        ranks = [{"RANK": rank, "LOCAL_RANK": rank} if size > 1 else {} for rank in range(size)]
        children = [
            _FORKS.Process(target=_train, args=(variables | rank, arguments, before, log))
            for rank, log in zip(ranks, logs, strict=True)
        ]
        try:
            for child in children:
                child.start()
            for child in children:
                child.join(PATIENCE)
                assert child.exitcode is not None, "a process hangs"
        finally:
            for child in children:
                if child.is_alive():
                    child.kill()
        return Outcome([child.exitcode for child in children], [log.read_text() for log in logs])


def _train(variables, arguments, before, log):
    import torch

    from detectors.cli.main import main

    os.environ.update({name: str(value) for name, value in variables.items()})
    torch.set_num_threads(1)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    _wrap_as_on_gpus()
    if before:
        before(variables.get("RANK", 0))
    atexit._clear()
    try:
        sys.exit(main(["train", *arguments]))
    finally:
        atexit._run_exitfuncs()  # a forked process would skip them


def _wrap_as_on_gpus():
    """On GPUs accelerate gives DDP `device_ids`, which takes its inputs down another branch."""
    from torch.nn.parallel import DistributedDataParallel

    original = DistributedDataParallel.__init__

    def init(wrapper, *arguments, **options):
        original(wrapper, *arguments, **options)
        wrapper.device_ids = wrapper.device_ids or [0]

    DistributedDataParallel.__init__ = init


def start_launcher(config, arguments, *options, port=None):
    address = ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port or free_port())]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", f"launch/{config}.yaml"]
    return start([*launcher, *address, *options, "train.py", *arguments])


def start(command, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | ON_THE_CPU | variables, **pipes)


def finish(*launchers):
    try:
        outputs = [launcher.communicate(timeout=PATIENCE)[0] for launcher in launchers]
    finally:
        for launcher in launchers:
            launcher.terminate()
    return Outcome([launcher.returncode for launcher in launchers], outputs)


def facts(run):
    return json.loads((run / "metrics.json").read_text())["run"]


def weights(run):
    """Those of the last checkpoint and of the export, its bundled encoder included."""
    last = max((run / "checkpoints").glob("step-*"))
    files = {"last": last / "weights.safetensors", "export": run / "export" / "weights.safetensors"}
    files |= {path.name: path for path in run.glob("export/encoder/*.safetensors")}
    return {
        f"{kind}/{name}": w for kind, path in files.items() for name, w in safetensors.torch.load_file(path).items()
    }


def distance(run, other):
    """The largest difference between any two corresponding weights."""
    ours, theirs = weights(run), weights(other)
    assert ours.keys() == theirs.keys()
    return max((ours[name].double() - theirs[name].double()).abs().max().item() for name in ours)


def scores(run):
    """What the run said of each test text. Rank metrics would not do, as rounding can reorder a tie."""
    rows = [json.loads(line) for line in (run / "predictions.jsonl").read_text().splitlines()]
    # Platt scaling is undone, as its slope magnifies the rounding of a barely trained model.
    scaling = json.loads((run / "export" / "detector.json").read_text())["calibration"]
    numbers = {row["id"]: (logit(row["score"]) - scaling["intercept"]) / scaling["slope"] for row in rows}
    for row in rows:
        for head, classes in row["heads"].items():
            numbers |= {(row["id"], head, name): probability for name, probability in classes.items()}
    return numbers
