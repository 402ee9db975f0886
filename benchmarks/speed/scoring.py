"""Scoring with an export as `Detector.load` loads it, beside transformers' pipeline and GigaCheck's loop.

Both baselines stop at the end of one window, so every side is given texts that were cut there.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sklearn.metrics import roc_auc_score

from benchmarks.speed import pipeline_script
from benchmarks.speed.harness import Bench, Row
from benchmarks.speed.timing import Work, python, race
from detectors import Detector
from detectors.batch import Features
from detectors.configuration import compose_config
from detectors.exports.forms import convert
from detectors.exports.merging import merged
from detectors.files import write_jsonl
from detectors.inference.export import Export
from detectors.model import build_heads
from detectors.records import Record

TEXTS = {"short": 96, "long": 32, "all": 64}
COMMAND_FACTOR = 20  # a command first spends seconds on imports, so its file is larger, and is scored once


def run(bench: Bench) -> Iterator[Row]:
    if not bench.exports:
        raise ValueError("The scoring paths need --classify-export, --detect-export or both.")
    transformers.logging.set_verbosity_error()
    if export := bench.exports.get("classify"):
        yield from classifier(bench, export)
    if export := bench.exports.get("detect"):
        yield from intervals(bench, export)


def classifier(bench: Bench, export: Path) -> Iterator[Row]:
    stock = bench.folder() / "pipeline"
    convert(Export.open(export), "transformers", stock)
    detector, classify = Detector.load(export, "cpu"), transformers.pipeline("text-classification", str(stock))
    for length in bench.lengths:
        yield from _batches(bench, export, stock, detector, classify, length)
    texts = _texts(bench, detector, "classify", "short", 40)[0]
    sides = {
        "ours": lambda: [detector.predict(text) for text in texts],
        "theirs": lambda: [classify(text, truncation=True) for text in texts],
    }
    ours, theirs = bench.race({name: _work(detector, texts, side) for name, side in sides.items()}).values()
    note = f"{len(texts)} calls; {1000 * getattr(ours, bench.clock) / len(texts):.1f} ms each"
    yield Row("one text, model loaded", "short", ours, theirs, "pipeline", target=2, note=note)


def _batches(bench: Bench, export: Path, stock: Path, detector: Detector, classify: Any, length: str) -> Iterator[Row]:
    many, labels = _texts(bench, detector, "classify", length, TEXTS[length] * COMMAND_FACTOR)
    texts = many[: bench.sized(TEXTS[length], 8)]
    size = bench.fastest([1, 4, 16, 32], lambda size: len(pipeline_script.scores(classify, texts[:32], size)))
    against, scores = f"pipeline, sorted by length, batch {size}", {}
    sides = {
        "ours": lambda: scores.update(ours=[row.score for row in detector.predict(texts)]),
        "theirs": lambda: scores.update(theirs=pipeline_script.scores(classify, texts, size)),
    }
    costs = bench.race({name: _work(detector, texts, side) for name, side in sides.items()}, warm_up=False)
    yield Row("batch scoring, Python", length, *costs.values(), against, 2, **_agreement(labels, **scores))

    source = bench.folder() / "texts.jsonl"
    write_jsonl(source, ({"text": text} for text in many))
    outputs: dict[str, Path] = {}

    def output(name: str) -> Path:
        outputs[name] = bench.folder() / "scored.jsonl"
        return outputs[name]

    sides = {
        "ours": lambda: python("-m", "detectors", "predict", export, source, "--output", output("ours")),
        "theirs": lambda: python(pipeline_script.__file__, stock, source, output("theirs"), size),
    }
    costs = race({name: _work(detector, many, side) for name, side in sides.items()}, 1, warm_up=False)
    written = {
        name: [json.loads(line)["score"] for line in path.read_bytes().splitlines()] for name, path in outputs.items()
    }
    yield Row("batch scoring, command", length, *costs.values(), against, 2, **_agreement(labels, **written))


def intervals(bench: Bench, export: Path) -> Iterator[Row]:
    """The baseline is the same encoder in stock transformers under the published decoder, with random weights."""
    detector = Detector.load(export, "cpu")
    backbone, source = merged(detector.model.encoder), detector.model.encoder.source
    published = compose_config("train", ["experiment=gigacheck_detect", *bench.encoder[:1]])["heads"]
    head = build_heads(published, source.width)["intervals"].eval()

    @torch.inference_mode()
    def one_text(text: str) -> list[list[float]]:
        tokens = source.tokenizer(text, truncation=True, max_length=source.config.window, return_tensors="pt")
        states = backbone(input_ids=tokens["input_ids"], attention_mask=tokens["attention_mask"]).last_hidden_state
        ends, scores, *_ = head(Features(tokens["attention_mask"].bool(), states))
        return (ends[scores > 0.8] * len(text)).tolist()

    for length in bench.lengths:
        texts = _texts(bench, detector, "detect", length, TEXTS[length])[0]
        sides = {
            "ours": lambda texts=texts: detector.predict(texts),
            "theirs": lambda texts=texts: [one_text(text) for text in texts],
        }
        costs = bench.race({name: _work(detector, texts, side) for name, side in sides.items()})
        against = "one text at a time, published decoder"
        yield Row("batch scoring, intervals", length, *costs.values(), against, 3, note=f"{len(texts)} texts")


def _texts(bench: Bench, detector: Detector, task: str, length: str, count: int) -> tuple[list[str], list[bool]]:
    """Test texts, and whether each holds machine writing. Where there are too few, they come round again."""
    rows = bench.rows(task, "test", length)
    rows = [rows[index % len(rows)] for index in range(bench.sized(count, 8))]
    texts = []
    for row in rows:
        text = row["text"]
        while len(_windows(detector, [text])) > 1:  # a cut word may fall into more tokens than it had
            text = text[: min(detector.first_window_end(text), len(text) - 1)]
        texts.append(text)
    return texts, [row["label"] != "human" for row in rows]


def _windows(detector: Detector, texts: Sequence[str]) -> list[Any]:
    windower = detector.model.encoder.source.windower
    return [window for text in windower.tokenize([Record("", text) for text in texts]) for window in windower.cut(text)]


def _work(detector: Detector, texts: Sequence[str], side: Callable[[], object]) -> Work:
    tokens = sum(map(len, _windows(detector, texts)))

    def work() -> int:
        side()
        return tokens

    return work


def _agreement(labels: Sequence[bool], ours: Sequence[float], theirs: Sequence[float]) -> dict[str, Any]:
    labels = labels[: len(ours)]
    if len(set(labels)) < 2:
        return {"note": "one class, so no AUROC", "valid": bool(np.allclose(ours, theirs, atol=1e-4))}
    first, second = roc_auc_score(labels, ours), roc_auc_score(labels, theirs)
    return {
        "note": f"{len(ours):,} texts; AUROC {first:.4f} and {second:.4f}",
        "valid": bool(abs(first - second) <= 0.002),
    }
