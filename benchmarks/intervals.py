"""The default interval head against the published decoder, and against itself with one idea removed.

python -m benchmarks.intervals DATA RUN [RUN ...] --output DIR [KEY=VALUE ...]

A RUN is names from `SETTINGS` and overrides, joined by commas: `default,seed=1` or `published,third,phases.0.lr=1e-3`.
One that has finished is only reported.
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.speed.table import cells, heading
from detectors.data.config import DataConfig
from detectors.data.dataset import load_dataset
from detectors.files import write_json
from detectors.metrics.spans import interval_metrics
from detectors.predictions import Prediction

HEAD = "heads.intervals"
SIZES = "width attention_heads feedforward encoder_layers decoder_layers".split()
SETTINGS = {
    "default": [],
    "third": ["data.max_rows.train=2650"],
    # The published decoder, losses and schedule, on our cache and batches.
    "published": [
        f"head@{HEAD}=published_intervals",
        *(f"phases.0.{value}" for value in ("epochs=24", "patience=null", "average=0", "eps=1e-8")),
        *(f"phases.0.{value}" for value in ("weight_decay=1e-4", "final_lr_share=0.5", "lr=2e-4")),
    ],
    "our-size": [f"{HEAD}.{size}=${{preset.decoder.{size}}}" for size in SIZES] + [f"{HEAD}.num_queries=20"],
    "no-decoder": [f"head@{HEAD}=tagger"],
    "no-tagger": [
        f"{HEAD}.{value}" for value in ("tagger_weight=0", "focal_weight=2", "l1_weight=10", "giou_weight=1")
    ],
    "no-pooling": [f"{HEAD}.mixing=attention"],
    "no-sole-author": [f"{HEAD}.sole_author=false"],
    "no-damping": [f"{HEAD}.token_scale=1"],
    "no-average": ["phases.0.average=0"],
}
SLICES = {
    "all": lambda fields: True,
    "English": lambda fields: fields["lang"] == "eng",
    "Russian": lambda fields: fields["lang"] == "ru",
    "not spliced": lambda fields: not str(fields.get("source")).endswith("-spliced"),
}
METRICS = ["map50", "map50_95", "mixed_map50_95", "pooled_ap50_95"]


def train(run, folder, common):
    if not (folder / "metrics.json").exists():
        own = [override for word in run.split(",") for override in SETTINGS.get(word, [word])]
        command = [sys.executable, "-m", "detectors", "train", *common, *own, f"output={folder}", "resume=true"]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            print(f"{run} failed: {done.stderr[-2000:]}", file=sys.stderr, flush=True)


def curve(folder):
    lines = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    return [{"epochs": [line["epoch"]], "score": line["valid/score"]} for line in lines if "epoch" in line]


def report(run, folder, records, slices):
    metrics, points = json.loads((folder / "metrics.json").read_text()), curve(folder)
    write_json(folder / "curve.json", {"points": points, "complete": True, "settings": run})
    best = max(points, key=lambda point: point["score"])
    rows = map(json.loads, (folder / "predictions.jsonl").read_text().splitlines())
    predictions = {
        row["id"]: Prediction(**row | {"ai_char_intervals": list(map(tuple, row["ai_char_intervals"]))}) for row in rows
    }
    measured = {}
    for name in slices:
        chosen = [record for record in records if record.id in predictions and SLICES[name](record.fields)]
        measured[name] = interval_metrics(chosen, [predictions[record.id] for record in chosen])
    if held_out := metrics["run"].get("held_out"):
        measured["held out"] = held_out["intervals"]
    for name, values in measured.items():
        figures = [f"{values[metric]:.3f}" for metric in METRICS]
        print(cells([run, f"{best['score']:.3f} at {best['epochs'][0]}", name, *figures]))


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.intervals", description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("words", nargs="+", metavar="RUN | KEY=VALUE", help=", ".join(SETTINGS))
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; fill the cache with one run first")
    parser.add_argument("--slices", action="store_true", help="also by language, and without spliced sources")
    arguments = parser.parse_intermixed_args()
    runs = {word: arguments.output / word for word in arguments.words if word.split(",")[0] in SETTINGS}
    common = ["task=detect", "lang=bi", "encoder=minilm-multi", f"data.path={arguments.data}"]
    common += [word for word in arguments.words if word not in runs]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(lambda run: train(run, runs[run], common), runs))
    records = load_dataset(DataConfig(path=arguments.data), [], ["test"]).splits["test"]
    print(heading(["run", "best valid mAP@0.5:0.95, epoch", "test texts", *METRICS]))
    finished = {run: folder for run, folder in runs.items() if (folder / "metrics.json").exists()}
    for run, folder in finished.items():
        report(run, folder, records, SLICES if arguments.slices else ["all"])
    return len(finished) < len(runs)


if __name__ == "__main__":
    sys.exit(main())
