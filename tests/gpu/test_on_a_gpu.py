"""Training and scoring on CUDA, with tiny models. A GPU's sums vary in their last digits, so none of this is exact."""

import os
import pickle
import signal
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
import torch
from distributed.processes import distance, facts, fork, weights

from detectors import Detector
from detectors.cli.main import main
from detectors.records import Record
from detectors.training.loop import PhaseLoop
from detectors.training.optim import Optimizer
from detectors.training.parallel import Replicated, Sharded
from detectors.training.phase import Phase

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

GPU = "cuda"
FEW_STEPS = ["max_steps=8", "data.max_rows.train=60"]
SAME = 3e-4
"""Between weights, in fp32. One step moves a head's weights by up to 1e-3."""


@pytest.fixture(scope="module")
def texts(corpus, read_json):
    rows = (row for task in ("classify", "detect") for row in read_json(corpus / task / "test.jsonl"))
    return {row["id"]: row["text"] for row in rows}


def evidence(run, texts, device, precision):
    """Scores before calibration, which would magnify the rounding noise of a barely trained model."""
    detector = Detector.load(run / "export", device=device, precision=precision)
    assert {weight.device.type for weight in detector.model.parameters()} == {device}
    return np.concatenate([found.evidence for found in detector.score([Record(*pair) for pair in texts.items()])])


@pytest.mark.parametrize(
    ("task", "encoder", "extra"),
    [
        ("detect", "mistral", []),
        ("detect", "mistral", ["experiment=gigacheck_detect", "phases.0.crop.min_tokens=10"]),
        ("classify", "bert", []),
        ("classify", "llama", ["phases=top", "heads.authorship.pooling=attention"]),
        ("joint", "mistral", []),
        ("pan_binary", "deberta", ["lang=all", "loss_weights=learned"]),
    ],
)
def test_a_task_trains_and_its_export_scores_alike_on_a_cpu(train, texts, task, encoder, extra):
    run = train(*FEW_STEPS, "precision=bf16", *extra, task=task, encoder=encoder)
    assert f"1 x {GPU}" in (run / "train.log").read_text()
    on_cpu = evidence(run, texts, "cpu", "fp32")
    assert np.ptp(on_cpu) > 2e-3
    assert evidence(run, texts, GPU, "fp32") == pytest.approx(on_cpu, abs=1e-3, rel=1e-3)
    assert evidence(run, texts, GPU, "bf16") == pytest.approx(on_cpu, abs=0.1, rel=0.05)


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_default_run_learns_and_its_export_gives_what_it_measured(request, read_json, texts, task):
    run = request.getfixturevalue(f"{task}_run")
    assert read_json(run / "metrics.json")["verdict"]["auroc"] > 0.9
    rows = read_json(run / "predictions.jsonl")
    for device in (GPU, "cpu"):
        found = Detector.load(run / "export", device=device).predict(texts[row["id"]] for row in rows)
        pairs = list(zip(found, rows, strict=True))
        assert np.mean([abs(one.score - row["score"]) for one, row in pairs]) < 0.03
        assert np.mean([one["ai_char_intervals"] == row["ai_char_intervals"] for one, row in pairs]) > 0.8


def test_a_stopped_run_resumes_to_the_same_weights(train, settings, tmp_path, monkeypatch):
    given = [*FEW_STEPS, "precision=fp32", "phases=two_phase", "phases.1.average=0.9", "dropout=0.1"]
    whole = train(*given, task="classify")
    original, taken = Optimizer.step, []

    def step(*arguments):
        taken.append(1)
        if len(taken) == facts(whole)["steps"] - 4:
            os.kill(os.getpid(), signal.SIGTERM)
        return original(*arguments)

    monkeypatch.setattr(Optimizer, "step", step)
    command = ["train", *settings(*given, f"output={tmp_path}", "resume=true", task="classify")]
    assert [main(command), main(command)] == [143, 0]
    assert facts(tmp_path)["resumed_from_step"] == facts(whole)["steps"] - 3
    assert distance(whole, tmp_path) < SAME


@pytest.mark.parametrize("pooling", ["mean", "attention"])
def test_no_place_for_features_changes_the_result(train, tmp_path, pooling):
    given = [*FEW_STEPS, "precision=fp32", "phases=frozen", f"heads.authorship.pooling={pooling}", "dropout=0"]
    given += [f"cache.dir={tmp_path}"]
    uncached = train(*given, "cache.features=encode", task="classify", encoder="mistral")
    for place in ("gpu", "host", "disk"):
        cached = train(*given, f"cache.features={place}", task="classify", encoder="mistral")
        assert facts(cached)["features"] == place
        assert distance(cached, uncached) < SAME


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 0.01), ("bf16", 0.2)])
def test_gradient_checkpointing_changes_nothing_in_lora(train, precision, bound):
    def adapters(checkpointing):
        given = [*FEW_STEPS, f"precision={precision}", f"encoder.gradient_checkpointing={checkpointing}"]
        trained = weights(train(*given, task="classify", encoder="mistral"))
        return [weight for name, weight in trained.items() if name.startswith("last/") and "lora_B" in name]

    on, off = adapters("true"), adapters("false")
    assert on
    assert all(weight.any() for weight in on)  # they start at zero
    on, off = (torch.cat([weight.flatten() for weight in side]) for side in (on, off))
    assert (on - off).norm() < bound * off.norm()


def test_deberta_stored_in_fp16_stays_finite_in_bf16(train, texts):
    run = train("precision=bf16", "phases=full", "preset.tuned.full_lr=1e-3", task="classify", encoder="deberta")
    assert all(weight.isfinite().all() for weight in weights(run).values())
    assert np.isfinite(evidence(run, texts, GPU, "bf16")).all()


def test_fsdp_over_one_gpu_gives_the_plain_result(train, monkeypatch):
    given = [*FEW_STEPS, "precision=fp32", "phases=full", "phases.0.average=0.9", "dropout=0"]
    plain = train(*given, task="classify", encoder="mistral")
    original, fills = Sharded.unwrap, []
    monkeypatch.setattr(Sharded, "unwrap", lambda self: fills.append(1) or original(self))
    monkeypatch.setattr(Phase, "pieces", lambda self, shards: 2)  # one process would not shard by itself
    backend = torch.distributed.get_default_backend_for_device(GPU)
    torch.distributed.init_process_group(backend, store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        sharded = train(*given, task="classify", encoder="mistral")
    finally:
        torch.distributed.destroy_process_group()
    assert fills
    assert distance(plain, sharded) < SAME


def test_ddp_over_a_one_rank_nccl_group_gives_the_plain_result(train, monkeypatch):
    given = [*FEW_STEPS, "precision=fp32", "dropout=0", "micro_tokens=128"]
    plain = train(*given, encoder="mistral")

    def wrap(loop):
        context = replace(loop.context, assigned_device=torch.device(GPU, 0))
        return Replicated(loop.model, context, loop.sample_batch())

    monkeypatch.setattr(PhaseLoop, "_wrap", wrap)
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        torch.distributed.group.WORLD.set_timeout(timedelta(days=7))
        assert distance(plain, train(*given, encoder="mistral")) < SAME
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize(("task", "extra"), [("detect", ["cache.features=gpu"]), ("joint", [])])
def test_two_processes_on_one_card_give_the_result_of_one(train, settings, tmp_path, task, extra):
    given = [*FEW_STEPS, "precision=fp32", "dropout=0", "sanity_check=true", *extra]
    fork(2, settings(*given, f"output={tmp_path}", task=task, encoder="mistral"), share_a_card).succeeded()
    assert f"2 x {GPU}" in (tmp_path / "train.log").read_text()
    assert distance(train(*given, task=task, encoder="mistral"), tmp_path) < SAME


def share_a_card(rank):
    """NCCL refuses two processes on one card, so they join over gloo, and accelerate finds the group made."""
    del os.environ["ACCELERATE_USE_CPU"]
    torch.distributed.init_process_group("gloo")


def test_a_detector_on_a_gpu_can_be_pickled(train):
    detector = Detector.load(train(*FEW_STEPS, task="classify", encoder="mistral") / "export", device=GPU)
    assert pickle.loads(pickle.dumps(detector)).predict("the river") == detector.predict("the river")


def test_lora_trains_on_4_bit_weights(train, texts):
    pytest.importorskip("bitsandbytes")
    run = train(*FEW_STEPS, "encoder=mistral-4bit", "phases.0.optimizer=adamw_8bit", task="classify", encoder="mistral")
    assert any(weight.any() for name, weight in weights(run).items() if "lora_B" in name)
    found = evidence(run, texts, GPU, "auto")
    assert np.isfinite(found).all()
    assert np.ptp(found) > 0
