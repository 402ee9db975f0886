"""Every task and experiment trains, and its export gives what training measured."""

import numpy as np
import pytest
import tiny
import torch
import yaml

from detectors import Detector
from detectors.cli.main import main
from detectors.training.build import prepare
from detectors.training.config import load_config
from detectors.training.optim import Optimizer
from detectors.training.phase import Phase
from detectors.training.validation import monitored


def assert_export_matches_run(run, texts, read_json):
    measured = read_json(run / "predictions.jsonl")
    for row, prediction in zip(measured, Detector.load(run / "export").predict(texts), strict=True):
        assert prediction.score == pytest.approx(row["score"], abs=1e-4)
        assert (prediction.label, prediction["ai_char_intervals"]) == (row["label"], row["ai_char_intervals"])


@pytest.mark.parametrize(
    ("task", "encoder", "extra"),
    [
        ("detect", "mistral", []),
        ("detect", "deberta", []),
        ("detect", "llama", ["phases=lora"]),
        ("detect", "mistral", ["experiment=gigacheck_detect", "epochs=1", "phases.0.crop.min_tokens=10"]),
        ("classify", "mistral", ["experiment=gigacheck_classify"]),
        ("classify", "mistral", ["encoder=mistral-4bit", "phases.0.optimizer=adamw_8bit"]),
        ("classify", "llama", ["encoder.quantization=8bit", "epochs=1"]),
        ("classify", "llama", ["phases=full"]),
        ("classify", "bert", ["phases=top", "encoder.layer=3", "heads.authorship.pooling=attention"]),
        ("pan_binary", "deberta", ["lang=all", "loss_weights=learned"]),
        ("pan_binary", "deberta", ["experiment=advacheck_task1", "heads.family.classes.gpt=[gpt-4]"]),
    ],
)
def test_export_gives_the_predictions_that_training_measured(train, corpus, read_json, task, encoder, extra):
    run = train(*extra, task=task, encoder=encoder)
    rows = read_json(corpus / ("detect" if task == "detect" else "classify") / "test.jsonl")
    by_id = {row["id"]: row["text"] for row in rows}
    assert_export_matches_run(run, [by_id[row["id"]] for row in read_json(run / "predictions.jsonl")], read_json)
    assert {"config.yaml", "metrics.json", "checkpoints", "export"} <= {path.name for path in run.iterdir()}


def test_detect_learns(detect_run, read_json):
    metrics = read_json(detect_run / "metrics.json")
    assert metrics["intervals"]["map50"] > metrics["intervals"]["all_ai_map50"] + 0.05
    assert metrics["verdict"]["auroc"] > 0.95


def test_classify_learns(corpus, encoders, tmp_path, read_json):
    """The shipped recipe, with nothing changed but the weights and the data."""
    places = [f"encoder.name={encoders('bert')}", f"data.path={corpus / 'classify'}", f"cache.dir={tmp_path}/cache"]
    assert main(["train", "task=classify", "encoder=minilm-multi", *places, f"output={tmp_path}/run"]) == 0
    assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["phases"][0]["train"] == "all"
    assert read_json(tmp_path / "run/metrics.json")["authorship"]["auroc"] > 0.95


def test_joint_gives_verdict_intervals_and_domain_in_one_pass(train):
    detector = Detector.load(train("+head@heads.domain=domain", task="joint") / "export")
    passes = []
    detector.model.encoder.register_forward_hook(lambda *_: passes.append(1))
    (prediction,) = detector.predict(["the river and the stone delve moreover robust tapestry of the landscape."])
    assert len(passes) == 1
    assert prediction.candidates
    assert set(prediction.heads["domain"]) == {"news", "story"}
    assert prediction.heads["authorship"]["human"] == pytest.approx(1 - prediction.score)


def test_repeated_and_trained_on_texts_do_not_tighten_the_bound(train, corpus, tmp_path, read_json):
    rows = {split: read_json(corpus / f"classify/{split}.jsonl") for split in ("train", "valid")}
    padding = [row | {"id": f"again-{row['id']}"} for row in rows["valid"] + rows["train"]]
    tiny.write_rows(tmp_path / "train.jsonl", rows["train"])
    tiny.write_rows(tmp_path / "valid.jsonl", rows["valid"] + padding)
    run = train(f"data.path={tmp_path}", "data.leaks=keep", "phases=frozen", "epochs=1", task="classify")
    assert Detector.load(run).calibration.overall.human_texts == sum(row["label"] == "human" for row in rows["valid"])


def test_a_preset_for_a_large_corpus_still_trains_on_a_small_one(train, read_json):
    run = train("preset.tuned.batch_tokens=65536", "preset.tuned.warmup_steps=100", "tracking.every=1", task="classify")
    rates = [row["lr/heads"] for row in read_json(run / "log.jsonl") if "lr/heads" in row]
    assert len(rates) > 4
    assert max(rates) > 0.7e-3


def test_little_data_gets_more_epochs_unless_they_are_given(settings, tmp_path, read_json):
    small = settings("data.max_rows={train:16,valid:8,test:8}", "phases.0.min_steps=12", task="classify")
    free = [override for override in small if not override.startswith("epochs=")]
    for name, overrides in (("free", free), ("given", small)):
        assert main(["train", *overrides, f"output={tmp_path / name}"]) == 0
    free_steps, given_steps = (
        read_json(tmp_path / name / "metrics.json")["run"]["steps"] for name in ("free", "given")
    )
    assert given_steps < 12 <= free_steps


def test_moments_of_a_whole_embedding_table_are_cut_to_the_rows_that_train(settings):
    model = prepare(load_config(settings(task="classify")), torch.device("cpu")).model
    model.encoder.tune("all")
    whole = Optimizer(model, Phase("all"))
    for weight in model.parameters():
        weight.grad = torch.randn_like(weight)
    table = model.encoder.backbone.get_input_embeddings()
    gradient = table.weight.grad.clone()
    whole.step(0, 0.5)
    stored = whole.state(keep=True)
    model.encoder.tune("all", tokens=np.array([3, 9]))
    rows = Optimizer(model, Phase("all"))
    rows.restore(stored)
    torch.testing.assert_close(rows._inner.state[table.row_changes]["exp_avg"], 0.1 * gradient[[3, 9]])


def test_a_metric_that_is_better_when_lower_is_negated():
    metrics = {"verdict": {"auroc": 0.9, "false_positive_rate": 0.1}}
    assert monitored(None, metrics, ["verdict.auroc", "verdict.false_positive_rate"]) == pytest.approx(0.4)
