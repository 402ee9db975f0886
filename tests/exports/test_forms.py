import re
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from detectors import Detector
from detectors.cli.main import main
from detectors.records import Record

TUNED = ("epochs=1", "preset.tuned.lr=1e-2", "preset.tuned.lora_lr=1e-2", "preset.tuned.full_lr=1e-3")
UNTIDY = ["  river\u00a0stone  soup \r\n\r\n mud\u200bdy cafe\u0301\n", "a </s> b [SEP] c", "one"]


def export(source, form, target, *options):
    assert main(["export", str(source), "--form", form, "--output", str(target), *map(str, options)]) == 0
    return target


def refusal(capsys, tmp_path, *arguments):
    capsys.readouterr()
    assert main(["export", *map(str, arguments), "--output", str(tmp_path / "refused")]) == 2
    assert not list(tmp_path.glob("*refused"))
    return capsys.readouterr().err


def card_example(folder, text):
    """Run the Python example of a form's model card on `text`."""
    code = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    for name in ("tokenizer.json", "model.onnx"):
        code = code.replace(f'"{name}"', repr(str(folder / name)))
    names = {}
    exec(code.replace('"THIS_FOLDER_OR_HUB_ID"', repr(str(folder))).replace('"some text"', repr(text)), names)
    return names


@pytest.fixture(scope="module")
def texts(corpus, read_json):
    return {
        row["id"]: row["text"] for task in ("detect", "classify") for row in read_json(corpus / task / "test.jsonl")
    }


@pytest.fixture
def shipped(tmp_path, texts, read_json):
    """Make each form, move it and delete the run. Gives the texts, the run's own predictions, and the folders."""

    def ship(run, *forms):
        rows = read_json(run / "predictions.jsonl")
        copy = shutil.copytree(run, tmp_path / "run")
        folders = [export(copy, form, tmp_path / f"new-{form}").rename(tmp_path / form) for form in forms]
        shutil.rmtree(copy)
        return [texts[row["id"].rpartition("/")[2].rpartition(":")[2]] for row in rows], rows, *folders

    return ship


def assert_reproduces(folder, texts, rows):
    for prediction, row in zip(Detector.load(folder).predict(texts), rows, strict=True):
        assert prediction.score == pytest.approx(row["score"], abs=1e-4)
        assert (prediction.label, prediction["ai_char_intervals"]) == (row["label"], row["ai_char_intervals"])
        for head, shares in prediction.heads.items():
            assert shares == pytest.approx(row["heads"][head], abs=1e-4)


def assert_pipeline_reproduces(folder, standalone, texts, rows):
    names, detector = card_example(folder, texts[0]), Detector.load(standalone)
    assert names["score"] == pytest.approx(rows[0]["score"], abs=1e-4)
    assert names["flagged"] == (rows[0]["label"] != "human")
    whole = {
        text: row["score"]
        for text, row in zip(texts, rows, strict=True)
        if detector.first_window_end(text) == len(text)
    }
    whole |= {text: row.score for text, row in zip(UNTIDY, detector.predict(UNTIDY), strict=True)}
    assert len(whole) > 20 and np.ptp(list(whole.values())) > 0.01
    offset = names["classify"].model.config.detector["offset"]
    for row, score in zip(names["classify"](list(whole), top_k=None, batch_size=8), whole.values(), strict=True):
        output = {one["label"]: one["score"] for one in row}
        found = output["ai"] if "ai" in output else 1 / (1 + np.exp(-output["evidence"] - offset))
        assert found == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize(
    ("encoder", "extra"),
    [
        ("bert", ("phases=lora", "encoder.lora.embeddings=true")),
        ("mistral", ()),
        ("llama", ("phases=full",)),
        pytest.param("llama", ("encoder.lora.embeddings=true",), marks=pytest.mark.slow),
        ("deberta", ("phases=top", "preset.tuned.top_layers=1")),
        pytest.param(
            "deberta", ("heads.authorship.architecture=mlp", "heads.authorship.hidden=[32]"), marks=pytest.mark.slow
        ),
        pytest.param("mistral", ("encoder.quantization=4bit",), marks=pytest.mark.slow),
    ],
)
def test_every_form_of_a_classifier_agrees_with_its_run(train, shipped, encoder, extra):
    run = train(*TUNED, *extra, task="classify", encoder=encoder)
    texts, rows, adapter, standalone, stock = shipped(run, "adapter", "standalone", "transformers")
    assert_reproduces(adapter, texts, rows)
    assert_reproduces(standalone, texts, rows)
    assert_pipeline_reproduces(stock, standalone, texts, rows)
    assert not (adapter / "encoder").exists()
    apart = [name for name in safetensors.torch.load_file(standalone / "weights.safetensors") if "encoder." in name]
    assert bool(apart) == ("encoder.quantization=4bit" in extra)
    files = [path for form in (adapter, standalone, stock) for path in form.rglob("*") if path.is_file()]
    assert {path.suffix or path.name for path in files} == {".json", ".safetensors", ".md", ".gitignore"}


@pytest.mark.slow
def test_an_8_bit_encoder_is_shipped_only_with_its_adapter_apart(train, shipped, tmp_path, capsys):
    run = train(*TUNED, "encoder.quantization=8bit", task="classify", encoder="mistral")
    texts, rows, standalone = shipped(run, "standalone")
    assert_reproduces(standalone, texts, rows)
    assert "rounds its activations" in refusal(capsys, tmp_path, run, "--form", "transformers")


def test_an_interval_detector_agrees_with_its_run(detect_run, shipped):
    texts, rows, *folders = shipped(detect_run, "adapter", "standalone")
    for folder in folders:
        assert_reproduces(folder, texts, rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "task", "extra"),
    [
        ("bert", "joint", ()),
        ("mistral", "detect", ("head@heads.intervals=published_intervals", "heads.intervals.width=32")),
        ("llama", "detect", ("head@heads.intervals=tagger",)),
        ("deberta", "classify", ()),
    ],
)
def test_the_onnx_form_agrees_at_any_batch_size_and_length(train, shipped, encoder, task, extra):
    pytest.importorskip("onnxruntime")
    run = train(*TUNED, *extra, task=task, encoder=encoder)
    texts, rows, standalone, folder = shipped(run, "standalone", "onnx")
    detector, names = Detector.load(standalone), card_example(folder, texts[0])
    assert names["score"][0] == pytest.approx(rows[0]["score"], abs=1e-4)
    windower = detector.model.encoder.source.windower
    names["tokenizer"].enable_padding()
    pairs = [(text, row) for text, row in zip(texts, rows, strict=True) if detector.first_window_end(text) == len(text)]
    for batch in (pairs[:1], pairs[1:]):
        encoded = names["tokenizer"].encode_batch([text for text, _ in batch])
        feed = {"input_ids": [one.ids for one in encoded], "attention_mask": [one.attention_mask for one in encoded]}
        keys = [output.name for output in names["session"].get_outputs()]
        found = dict(zip(keys, names["session"].run(None, {k: np.array(v) for k, v in feed.items()}), strict=True))
        assert found["score"] == pytest.approx([row["score"] for _, row in batch], abs=1e-4)
        if task == "classify":
            continue
        windows = [windower.cut(text)[0] for text in windower.tokenize([Record("", text) for text, _ in batch])]
        parts = tuple(torch.from_numpy(found[f"intervals.{part}"]) for part in ("ends", "scores", "evidence"))
        if hasattr(detector.model.heads["intervals"], "crf"):
            parts += (torch.zeros(len(batch), 1),)  # the graph gives no token's probability
        for reading, (_, row) in zip(detector.model.heads["intervals"].decode(parts, windows), batch, strict=True):
            expected = {(start, end): score for start, end, score in row["candidates"] if score > 1e-3}
            own = {(start, end): score for start, end, score in reading.candidates}
            assert {span: own.get(span) for span in expected} == pytest.approx(expected, abs=1e-4)


def test_a_checkpoint_is_calibrated_as_its_run_would(classify_run, tmp_path, read_json, texts, caplog):
    best = classify_run / "checkpoints" / read_json(classify_run / "metrics.json")["run"]["best_checkpoint"]
    assert Detector.load(best).calibration.false_positive_bound == 1 and "not calibrated" in caplog.text
    own, expected = Detector.load(export(best, "standalone", tmp_path / "out")), Detector.load(classify_run)
    assert own.calibration.threshold == pytest.approx(expected.calibration.threshold, abs=1e-4)
    assert own.calibration.false_positive_bound == expected.calibration.false_positive_bound < 1
    assert own.provenance["metrics"]["verdict"] == pytest.approx(expected.provenance["metrics"]["verdict"], abs=1e-4)
    assert own.seen.tolist() == expected.seen.tolist()
    rows = read_json(classify_run / "predictions.jsonl")
    assert_reproduces(tmp_path / "out", [texts[row["id"]] for row in rows], rows)


def test_a_checkpoint_holds_only_the_rows_in_use_and_takes_every_form(train, tmp_path, read_json, texts):
    run = train(*TUNED, "phases=full", task="classify")
    best = run / "checkpoints" / read_json(run / "metrics.json")["run"]["best_checkpoint"]
    stored = [name for name in safetensors.torch.load_file(best / "weights.safetensors") if "word_embeddings" in name]
    assert {name.rpartition(".")[2] for name in stored} == {"row_changes", "row_tokens"}
    rows = read_json(run / "predictions.jsonl")
    for folder in (run / "export", *(export(best, form, tmp_path / form) for form in ("adapter", "standalone"))):
        assert_reproduces(folder, [texts[row["id"]] for row in rows], rows)
    export(best, "transformers", tmp_path / "stock")  # which is refused unless it agrees


def test_a_checkpoint_is_not_calibrated_on_other_data(classify_run, corpus, tmp_path, capsys):
    checkpoint = next((classify_run / "checkpoints").iterdir())
    assert "are not those that" in refusal(capsys, tmp_path, checkpoint, "--data", corpus / "detect")
    assert "detectors calibrate" in refusal(capsys, tmp_path, checkpoint, "--data", tmp_path / "gone")


def test_heads_can_be_left_out_and_unsuited_ones_are_refused(train, detect_run, tmp_path, capsys):
    run = train("epochs=1", "+head@heads.domain=domain", "heads.authorship.pooling=mean", task="classify")
    (row,) = Detector.load(export(run, "standalone", tmp_path / "one", "--heads", "authorship")).predict("a river")
    assert list(row.heads) == ["authorship"]
    assert row.score == pytest.approx(Detector.load(run).predict("a river")[0].score, abs=1e-4)
    assert "leaves out the main head" in refusal(capsys, tmp_path, run, "--heads", "domain")
    assert "Train with heads.authorship.pooling=first" in refusal(capsys, tmp_path, run, "--form", "transformers")
    assert "'intervals' is of kind" in refusal(capsys, tmp_path, detect_run, "--form", "transformers")


def test_a_form_that_disagrees_is_not_written(classify_run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("detectors.exports.forms.merged", lambda encoder: encoder.source.load(encoder.device, "auto"))
    assert "differs from the detector" in refusal(capsys, tmp_path, classify_run)


def test_an_adapter_needs_the_very_base_that_it_was_trained_on(classify_run, encoders, tmp_path, capsys):
    moved = export(classify_run, "standalone", tmp_path / "moved")
    assert "--base" in refusal(capsys, tmp_path, moved, "--form", "adapter")
    assert "is not the encoder" in refusal(capsys, tmp_path, moved, "--form", "adapter", "--base", encoders("deberta"))
    adapter = export(moved, "adapter", tmp_path / "adapter", "--base", encoders("bert"))
    assert Detector.load(adapter).predict("soup")[0].score == pytest.approx(
        Detector.load(classify_run).predict("soup")[0].score, abs=1e-4
    )


def test_an_existing_folder_is_kept(classify_run, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert main(["export", str(classify_run), "--output", str(tmp_path)]) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
