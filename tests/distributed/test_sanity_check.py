"""What would fail after the long encoding pass fails before it, and trying it changes nothing."""

import signal
from functools import partial

import pytest
from distributed import faults
from distributed.processes import distance, facts, fork

from detectors.encoder.module import Encoder

FEW = ["max_steps=3", "data.max_rows={train:40,valid:12,test:6}", "sanity_check=true"]


@pytest.mark.parametrize(
    ("target", "victim"),
    [
        ("detectors.heads.intervals:Intervals.loss", 1),
        ("detectors.training.validation:score", 1),
        ("detectors.training.optim:Optimizer.state", 0),
        ("detectors.training.checkpoint:Checkpoints.save", 0),
        ("detectors.training.finalize:write_export", 0),
    ],
)
def test_a_fault_in_any_stage_shows_before_the_data_are_encoded(settings, tmp_path, target, victim):
    given = settings(*FEW, f"output={tmp_path}/run", f"cache.dir={tmp_path}/cache")
    outcome = fork(2, given, partial(faults.raise_at, target, 1, RuntimeError("a fault"), victim))
    assert all(outcome.codes)
    assert "a fault" in outcome.outputs[0]
    assert not list(tmp_path.rglob("states.bin"))
    assert not list(tmp_path.glob("run/.partial*"))


@pytest.mark.parametrize(("task", "phases"), [("detect", "frozen"), ("joint", "two_phase"), ("classify", "lora")])
def test_it_leaves_no_trace_in_the_result(train, tmp_path, read_json, task, phases):
    given = ["max_steps=3", f"phases={phases}", "dropout=0.1", f"cache.dir={tmp_path}"]
    checked, plain = (train(*given, f"sanity_check={on}", task=task) for on in ("true", "false"))
    assert "on a few rows" in (checked / "train.log").read_text()
    assert distance(checked, plain) == 0
    assert (checked / "predictions.jsonl").read_text() == (plain / "predictions.jsonl").read_text()
    assert len(read_json(checked / "log.jsonl")) == len(read_json(plain / "log.jsonl"))
    assert {path.name for path in checked.rglob("*")} == {path.name for path in plain.rglob("*")}


def test_it_leaves_the_weights_of_init_from_as_they_were(train, classify_run):
    given = ["max_steps=2", f"init_from={classify_run}/export", "phases=lora"]
    assert distance(*(train(*given, f"sanity_check={on}", task="classify") for on in ("true", "false"))) == 0


def test_a_request_to_stop_during_it_ends_a_parallel_sweep(settings, tmp_path):
    given = settings(*FEW, "seed=1,2", "sweep.parallel=true", f"output={tmp_path}/run", f"cache.dir={tmp_path}/cache")
    stop = partial(faults.signal_at, "detectors.training.optim:Optimizer.step", 1, signal.SIGTERM, 1)
    assert fork(2, ["-m", *given], stop).codes == [143, 143]
    assert not list(tmp_path.rglob("states.bin"))


def test_a_warm_cache_still_needs_no_encoder(train, monkeypatch):
    train(*FEW)
    monkeypatch.setattr(Encoder, "loaded", lambda *_: pytest.fail("the encoder was loaded"))
    assert facts(train(*FEW, "seed=1"))["encoded_tokens"] == 0
