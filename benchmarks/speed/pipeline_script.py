"""What a user of transformers would write to score a file: `python pipeline_script.py MODEL IN OUT BATCH_SIZE`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import transformers


def scores(classify: Any, texts: Sequence[str], batch_size: int) -> list[float]:
    """The probability of the machine's class. Texts are sorted by length, so that batches hold little padding."""
    order = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
    rows = classify([texts[index] for index in order], batch_size=batch_size, truncation=True, top_k=None)
    machine = classify.model.config.id2label[len(rows[0]) - 1]
    found = {
        index: one["score"] for index, row in zip(order, rows, strict=True) for one in row if one["label"] == machine
    }
    return [found[index] for index in range(len(texts))]


if __name__ == "__main__":
    model, source, target, size = sys.argv[1:]
    with Path(source).open(encoding="utf-8") as file:
        texts = [json.loads(line)["text"] for line in file]
    scored = scores(transformers.pipeline("text-classification", model), texts, int(size))
    Path(target).write_text("".join(json.dumps({"score": score}) + "\n" for score in scored), encoding="utf-8")
