"""Checks on real encoders and real text."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
import tiny

from detectors import Detector

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def run(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, check=True)


@pytest.fixture
def short_rows(shared):

    def read(task):
        with gzip.open(shared / f"data/corpus/{task}/train.jsonl.gz", "rt") as file:
            return [row for row in map(json.loads, file) if 200 < len(row["text"]) < 600]

    return read


SMALL = "width=64 attention_heads=4 feedforward=128 encoder_layers=1 decoder_layers=2 num_queries=10".split()
PUBLISHED = ["head@heads.intervals=published_intervals", *(f"heads.intervals.{setting}" for setting in SMALL)]


@pytest.mark.parametrize("decoder", [[], PUBLISHED], ids=["default", "published"])
def test_the_decoder_overfits_32_texts(short_rows, tmp_path, read_json, decoder):
    rows = [row for row in short_rows("detect") if row["label"] == "mixed"][::12][:32]
    assert len(rows) == 32
    for split in ("train", "valid"):
        tiny.write_rows(tmp_path / f"data/{split}.jsonl", rows)
    where = [f"data.path={tmp_path / 'data'}", f"cache.dir={tmp_path / 'cache'}", f"output={tmp_path / 'run'}"]
    # Each epoch shows the texts 20 times.
    length = ["data.weight=20", "preset.frozen.epochs=12", "preset.frozen.batch_tokens=1024"]
    run("train.py", "encoder=minilm-multi", "data.leaks=keep", "dropout=0", "precision=fp32", *length, *where, *decoder)
    assert read_json(tmp_path / "run/metrics.json")["intervals"]["map50_95"] > 0.95


def test_a_4bit_smollm_learns_with_lora_and_its_export_predicts_the_same(tmp_path, corpus, read_json):
    where = [f"data.path={corpus / 'classify'}", f"output={tmp_path}", "data.max_rows.train=48"]
    recipe = [
        "encoder.layer=4",
        "encoder.quantization=4bit",
        "preset.tuned.batch_tokens=512",
        "preset.tuned.warmup_steps=2",
    ]
    run("train.py", "task=classify", "encoder=smollm", *recipe, *where)
    adapters = [
        Detector.load(checkpoint).model.encoder.tuned_weights() for checkpoint in sorted(tmp_path.glob("checkpoints/*"))
    ]
    assert len(adapters) == 2
    assert all(not weight.equal(adapters[1][name]) for name, weight in adapters[0].items())
    assert read_json(tmp_path / "metrics.json")["authorship"]["auroc"] > 0.95
    texts = [row["text"] for row in read_json(corpus / "classify/test.jsonl")]
    measured = [row["score"] for row in read_json(tmp_path / "predictions.jsonl")]
    assert [found.score for found in Detector.load(tmp_path).predict(texts)] == pytest.approx(measured, abs=1e-4)
