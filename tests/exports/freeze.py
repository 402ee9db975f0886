"""Record an export and a checkpoint in today's format, for later releases to load.

Run once for each format version, and never again: PYTHONPATH=tests python tests/exports/freeze.py
"""

import contextlib
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

import tiny
import torch
import transformers

from detectors import Detector
from detectors.cli.main import main
from detectors.inference.export import FORMAT_VERSION

DECODER = "width=8 attention_heads=2 feedforward=8 encoder_layers=1 decoder_layers=2 num_queries=4".split()
SETTINGS = [
    *"task=joint encoder=minilm-multi encoder.name=base encoder.layer=1 encoder.lora.rank=2 data.path=data".split(),
    *"output=run epochs=12 checkpoint.keep=1 +head@heads.tags=tagger".split(),
    *(f"preset.tuned.{one}" for one in "epochs=12 batch_tokens=256 warmup_steps=2 lr=1e-2 lora_lr=1e-2".split()),
    *(f"preset.decoder.{setting}" for setting in DECODER),
]


def make_base(folder):
    tokenizer = tiny.make_tokenizer(causal=False)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    config = transformers.BertConfig(**sizes, vocab_size=len(tokenizer), max_position_embeddings=64)
    transformers.BertModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def train_and_record(work):
    make_base(work / "base")
    tiny.make_corpus(work / "data", sizes=(30, 12, 6))
    assert main(["train", *SETTINGS, f"cache.dir={work / 'cache'}"]) == 0
    best = json.loads(Path("run/metrics.json").read_text())["run"]["best_checkpoint"]
    rng = random.Random(1)
    texts = [tiny.make_row(rng, "", label, count)["text"] for label in ("human", "ai", "mixed") for count in (3, 12)]
    texts += ["too short", f"🙂 ri\u200bver\r\n{texts[2]}"]
    recorded = {
        name: [row.to_row(candidates=True) for row in Detector.load(name).predict(texts)]
        for name in ("run/export", f"run/checkpoints/{best}")
    }
    Path("recorded.json").write_text(json.dumps({"texts": texts, "predictions": recorded}) + "\n")
    return ["base", "data", "recorded.json", "run/config.yaml", "run/run.json", *recorded]


def freeze(target):
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(work := Path(name).resolve()):
        for part in map(Path, train_and_record(work)):
            for path in filter(Path.is_file, [part, *part.rglob("*")]):
                if path.suffix == ".pt":
                    continue
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target / path)
                if path.suffix in (".json", ".yaml"):  # relative paths let the folder move
                    (target / path).write_bytes(path.read_bytes().replace(f"{work}/".encode(), b""))


if __name__ == "__main__":
    freeze(
        Path(sys.argv[1]).resolve()
        if sys.argv[1:]
        else Path(__file__).resolve().parent / "frozen" / f"v{FORMAT_VERSION}"
    )
