"""The shipped launcher configs, slow and failing processes, and tracking from several processes."""

import os
import re
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from distributed import faults
from distributed.processes import ROOT, distance, facts, finish, fork, free_port, start, start_launcher

from detectors.errors import InputError

pytestmark = pytest.mark.slow

SHORT = ["dropout=0", "precision=fp32", "max_steps=6"]


@pytest.fixture(scope="module")
def alone(train):
    return train(*SHORT)


def test_eight_processes_make_one_run_with_one_log(settings, alone, tmp_path):
    given = settings(*SHORT, f"output={tmp_path}/run", f"cache.dir={tmp_path}/cache")
    outcome = finish(start_launcher("8gpu", given)).succeeded()
    assert facts(tmp_path / "run")["world_size"] == 8
    assert distance(alone, tmp_path / "run") < 1e-5
    for once in ("Training in", "the data ready", "Export:", "| 0/6 "):
        assert outcome.text.count(once) == 1, outcome.text
    assert "Warning" not in outcome.text


def test_two_launchers_under_the_slurm_script_act_as_two_machines_with_their_own_caches(settings, alone, tmp_path):
    """`srun` and `scontrol` are stand-ins, and each "machine" runs the whole script."""
    for name, script in {
        "srun": '[ "$2" = --cpus-per-task=64 ] && shift 2 && exec "$@"',
        "scontrol": "echo 127.0.0.1; echo second",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_JOB_NODELIST": "n[0-1]", "SLURM_JOB_NUM_NODES": "2", "SLURM_GPUS_ON_NODE": "2"}
    job |= {"SLURM_CPUS_PER_TASK": "64"}
    job |= {"MAIN_PORT": str(free_port()), "PATH": f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", ROOT / "launch" / "train.slurm"]
    launchers = [
        start(
            [*command, *settings(*SHORT, f"output={tmp_path}/a run", f"cache.dir={tmp_path}/{node}")],
            **job,
            SLURM_NODEID=node,
        )
        for node in "01"
    ]
    finish(*launchers).succeeded()
    assert facts(tmp_path / "a run")["world_size"] == 4
    assert distance(alone, tmp_path / "a run") < 1e-5
    sizes = [sum(path.stat().st_size for path in (tmp_path / node).rglob("states.bin")) for node in "01"]
    assert sizes[0] == sizes[1] > 0


def test_the_single_gpu_config_starts_one_process(settings, tmp_path):
    finish(start_launcher("1gpu", settings("max_steps=1", f"output={tmp_path}"))).succeeded()
    assert facts(tmp_path)["world_size"] == 1


def test_sigterm_to_the_launcher_ends_with_a_checkpoint(settings, tmp_path):
    long = ["epochs=1000", "preset.frozen.epochs=1000", "phases.0.patience=null", "tracking.every=1"]
    launcher = start_launcher("8gpu", settings(*long, f"output={tmp_path}"), "--num_processes", "2")
    log = tmp_path / "log.jsonl"
    while launcher.poll() is None and not (log.exists() and log.stat().st_size):
        time.sleep(0.1)
    launcher.terminate()
    (step,) = re.findall(r"Stopped at step (\d+)", finish(launcher).text)
    assert "on 2 x cpu" in (tmp_path / "train.log").read_text()
    assert list(tmp_path.glob(f"checkpoints/step-{int(step):08d}*/optimizer.pt"))


def test_the_launcher_lets_one_message_for_bad_input_out(settings):
    outcome = finish(start_launcher("8gpu", settings("epoch=3"), "--num_processes", "2"))
    assert outcome.codes != [0]
    assert outcome.text.count("Unknown setting 'epoch'") == 1


def test_slow_preparation_outlasts_the_timeout_and_a_slow_gradient_does_not(settings, tmp_path):
    slow = {
        "detectors.training.build:cached_dataset": 1,
        "detectors.training.features.store:DiskStore.write": 1,
        "detectors.training.checkpoint:Checkpoints.save": 0,
        "detectors.training.finalize:write_export": 0,
    }
    given = settings(*SHORT, "timeout=4", f"cache.dir={tmp_path}/cache")
    fork(2, [*given, f"output={tmp_path}/patient"], partial(faults.sleep_at, slow, 8)).succeeded()
    assert facts(tmp_path / "patient")["world_size"] == 2
    stuck = partial(faults.sleep_at, {"detectors.model:Model.forward": 1}, 8)
    outcome = fork(2, [*given, f"output={tmp_path}/stuck"], stuck)
    assert all(outcome.codes)
    assert "Timed out" in outcome.outputs[0]


@pytest.mark.parametrize(
    ("target", "call", "error"),
    [
        ("detectors.training.build:cached_dataset", 1, InputError("row 7 is bad")),
        ("detectors.training.features.store:DiskStore.read", 3, InputError("a shard is damaged")),
        ("detectors.heads.intervals:Intervals.loss", 2, RuntimeError("out of memory")),
        ("detectors.heads.intervals:Intervals.decode", 1, ValueError("cannot decode")),
    ],
)
def test_a_failure_on_one_process_ends_all_with_its_message(settings, tmp_path, target, call, error):
    outcome = fork(2, settings(*SHORT, f"output={tmp_path}"), partial(faults.raise_at, target, call, error, 1))
    assert all(outcome.codes)
    expected = isinstance(error, InputError)
    assert f"error: process 1: {'' if expected else type(error).__name__ + ': '}{error}" in outcome.outputs[0]
    assert ("Traceback" in outcome.outputs[1]) != expected
    assert "Traceback" not in outcome.outputs[0]


@pytest.mark.parametrize("bad", ["epoch=3", "heads.intervals.num_queries=0", "monitor=[intervals.map]"])
def test_bad_input_gives_one_message(settings, tmp_path, bad):
    outcome = fork(3, settings(*SHORT, f"output={tmp_path}", bad))
    assert outcome.codes == [2, 2, 2]
    assert outcome.text.count("error: ") == 1
    assert "Traceback" not in outcome.text


def test_a_quantised_encoder_trains_adapters_on_two_processes(settings, tmp_path):
    given = settings("encoder=mistral-4bit", "max_steps=3", f"output={tmp_path}", task="classify", encoder="mistral")
    fork(2, given).succeeded()
    assert facts(tmp_path)["world_size"] == 2


def test_wandb_offline_records_one_run_for_each_trial_in_one_group_and_no_text(settings, tmp_path, corpus, read_json):
    from wandb.proto.wandb_internal_pb2 import Record

    given = settings(*SHORT, "tracking.wandb=offline", "seed=1,2", f"output={tmp_path}/heads")
    fork(2, ["-m", *given], partial(faults.keep_wandb_in, tmp_path)).succeeded()
    assert len(list(tmp_path.rglob("*.wandb"))) == 2
    for trial in "01":
        assert facts(tmp_path / "heads" / trial)["world_size"] == 2
        (path,) = (tmp_path / "heads" / trial).rglob("*.wandb")
        records = [Record.FromString(data) for data in wandb_records(path.read_bytes())]
        (run,) = [record.run for record in records if record.HasField("run")]
        assert run.run_group == "heads"
        assert {"seed", "heads", "encoder"} <= {item.key for item in run.config.update}
        logged = {"/".join(item.nested_key) or item.key for record in records for item in record.history.item}
        assert {"loss/intervals", "lr/heads", "tokens_per_second", "memory_gb", "valid/intervals/map50"} <= logged
        stored = b"".join(file.read_bytes() for file in path.parent.rglob("*") if file.is_file())
        assert not any(row["text"][:30].encode() in stored for row in read_json(corpus / "detect" / "valid.jsonl"))


def wandb_records(data):
    """The file is a LevelDB log: blocks of 32 KiB, holding fragments with a header of 7 bytes."""
    position, record = 7, b""
    while position + 7 <= len(data):
        if (left := -position % 32768) < 7:
            position += left
        size, kind = int.from_bytes(data[position + 4 : position + 6], "little"), data[position + 6]
        record += data[position + 7 : position + 7 + size]
        position += 7 + size
        if kind in (1, 4):
            yield record
            record = b""
