"""FSDP gives the result of one process, and checkpoints that any arrangement can resume."""

import signal
from functools import partial

import pytest
from distributed import faults
from distributed.processes import distance, facts, finish, fork, scores, start_launcher

from detectors import Detector

pytestmark = pytest.mark.slow

PHASES = ["phases=two_phase", "phases.1.average=0.9", "phases.1.encoder_lr=1e-3", "max_steps=10", "micro_tokens=128"]
STOP_IN_SECOND_PHASE = partial(faults.signal_at, "detectors.training.optim:Optimizer.step", 14, signal.SIGTERM, 0)


@pytest.mark.parametrize(("encoder", "size"), [("mistral", 2), ("deberta", 3)])
def test_sharded_training_agrees_with_one_process(settings, tmp_path, corpus, read_json, encoder, size):
    given = settings(*PHASES, "dropout=0", "precision=fp32", task="joint", encoder=encoder)
    plain, sharded, moved = (tmp_path / name for name in ("plain", "sharded", "moved"))
    fork(1, [*given, f"output={plain}"]).succeeded()
    fork(size, [*given, f"output={sharded}"], partial(faults.note_shards, tmp_path), fsdp=True).succeeded()
    assert facts(sharded)["world_size"] == size
    assert float((tmp_path / "share-all-0").read_text()) == pytest.approx(1 / size, abs=0.03)
    assert float((tmp_path / "share-heads-0").read_text()) == 1
    print(f"the weights differ by at most {distance(plain, sharded):.1e}")
    assert distance(plain, sharded) < 1e-5
    assert scores(sharded) == pytest.approx(scores(plain), abs=1e-4)

    texts = [row["text"] for row in read_json(corpus / "detect" / "test.jsonl")]
    loaded = [[one.score for one in Detector.load(run / "export").predict(texts)] for run in (plain, sharded)]
    assert loaded[1] == pytest.approx(loaded[0], abs=1e-4)

    assert fork(size, [*given, f"output={moved}"], STOP_IN_SECOND_PHASE, fsdp=True).codes == [143] * size
    fork(1, [*given, f"output={moved}", "resume=true"]).succeeded()
    assert facts(moved)["resumed_from_step"] > 10
    assert distance(plain, moved) < 1e-5


def test_the_shipped_launcher_config_resumes_exactly(settings, tmp_path):
    given = settings(*PHASES, "dropout=0.1", "precision=bf16", task="joint", encoder="mistral")
    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    fork(2, [*given, f"output={whole}"], fsdp=True).succeeded()
    assert fork(2, [*given, f"output={stopped}"], STOP_IN_SECOND_PHASE, fsdp=True).codes == [143, 143]
    outcome = finish(start_launcher("fsdp", [*given, f"output={stopped}", "resume=true"], "--num_processes", "2"))
    assert "Sharding the model over 2 processes" in outcome.succeeded().text
    assert facts(stopped)["world_size"] == 2
    assert 10 < facts(stopped)["resumed_from_step"] < 20
    assert distance(whole, stopped) == 0


def test_each_epoch_is_validated_with_its_own_weights(settings, tmp_path, read_json):
    given = settings(
        "phases=full", "phases.0.encoder_lr=1e-3", "dropout=0", "precision=fp32", task="classify", encoder="bert"
    )
    slopes = []
    for size in (1, 2):
        fork(size, [*given, f"output={tmp_path / str(size)}"], fsdp=size > 1).succeeded()
        last = max((tmp_path / str(size) / "checkpoints").glob("step-*"))
        slopes.append(read_json(last / "detector.json")["calibration"]["slope"])
    assert slopes[1] == pytest.approx(slopes[0], rel=1e-3)
