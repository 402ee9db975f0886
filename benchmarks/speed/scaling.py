"""A whole training run on the corpus, and on ten copies of it. The encoder is tiny, so that the rest shows."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from benchmarks.speed.harness import Bench, Row
from benchmarks.speed.timing import measure, python
from detectors.training.config import load_config

SIZES = {
    "width": 16,
    "attention_heads": 1,
    "feedforward": 16,
    "encoder_layers": 0,
    "decoder_layers": 1,
    "num_queries": 10,
}


def run(bench: Bench) -> Iterator[Row]:
    given = ["task=detect", "lang=all", *bench.encoder, f"encoder.name={tiny_encoder(bench)}", "epochs=1"]
    given += [f"preset.decoder.{key}={value}" for key, value in SIZES.items()]
    splits = {split: bench.rows("detect", split) for split in ("train", "valid", "test")}
    splits = {split: rows[: bench.sized(len(rows), 16)] for split, rows in splits.items()}
    first = None
    for copies in (1, 10):
        data = bench.corpus(
            **{split: [numbered(row, copy) for copy in range(copies) for row in rows] for split, rows in splits.items()}
        )
        output = bench.folder()
        places = [f"data.path={data}", f"output={output}", f"cache.dir={bench.folder()}"]
        cost = measure(partial(train, [*given, *places], output))
        log = map(json.loads, (output / "log.jsonl").read_text().splitlines())
        held = [line["memory_gb"] for line in log if "memory_gb" in line]
        note = (
            f"{copies * len(splits['train']):,} rows; {held[0]:.2f} GB at the first steps, {held[-1]:.2f} at the last"
        )
        path = f"training on {copies}x the corpus"
        if first is None:
            first = cost
            yield Row(path, "all", cost, note=note)
        else:
            within = cost.memory <= copies * first.memory
            yield Row(path, "all", cost, first.times(copies), "ten runs on the corpus", 1, note=note, valid=within)


def train(overrides: list[str], output: Path) -> int:
    python("-m", "detectors", "train", *overrides)
    return json.loads((output / "metrics.json").read_text())["run"]["encoded_tokens"]


def numbered(row: dict[str, Any], copy: int) -> dict[str, Any]:
    """The row with a number before its text, so that it is no duplicate and its first window is new to the cache."""
    prefix = f"{copy}. "
    intervals = [[start and start + len(prefix), end + len(prefix)] for start, end in row["ai_char_intervals"]]
    names = {key: f"{row[key]}-{copy}" for key in ("id", "topic_id") if key in row}
    return row | names | {"text": prefix + row["text"], "ai_char_intervals": intervals}


def tiny_encoder(bench: Bench) -> Path:
    """One narrow layer with random weights, and the real tokenizer."""
    folder, tokenizer = (
        bench.folder(),
        transformers.AutoTokenizer.from_pretrained(load_config(bench.encoder).encoder.name),
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
