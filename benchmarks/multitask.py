"""Advacheck's claim, tested: do auxiliary heads and a frozen first phase help, in domain and on an unseen source?

python benchmarks/multitask.py DATA --held-out SOURCE --output DIR [KEY=VALUE ...]
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np

from detectors.cli.process import tune_process
from detectors.data.dataset import load_dataset
from detectors.distributed import DistributedContext
from detectors.metrics.verdicts import verdict_metrics
from detectors.predictions import Prediction
from detectors.training.config import load_config
from detectors.training.fit import train

HEADS = {"one task": ["~heads.genre", "~heads.family"], "three tasks": []}
PHASES = {
    "one phase": ["phases=top"],
    "two phases": ["phases=two_phase", "phases.1.train=top", "phases.1.layers=${preset.tuned.top_layers}"],
}
COMMON = ["task=pan_binary", "lang=all", "encoder=minilm-multi", "data.max_rows.train=3000"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--held-out", required=True, help="a value of the column `source`")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_intermixed_args()
    common = [
        *COMMON,
        f"data.path={arguments.data}",
        f"data.hold_out.source={arguments.held_out}",
        *arguments.overrides,
    ]
    config, context = load_config(common), DistributedContext()
    records = load_dataset(config.data, config.languages).splits["test"]
    unseen = np.array([record.fields["source"] == arguments.held_out for record in records])
    machine = np.array([record.fields["label"] != "human" for record in records])

    print("| heads | phases | AUROC in domain | AUROC on the unseen source | its humans flagged | its machines found |")
    print("| --- | --- | --- | --- | --- | --- |")
    for heads, phases in itertools.product(HEADS, PHASES):
        figures = []
        for seed in range(3):
            output = arguments.output / f"{heads}-{phases}-{seed}".replace(" ", "_")
            train(
                load_config(
                    [*common, *HEADS[heads], *PHASES[phases], f"seed={seed}", f"output={output}", "resume=true"]
                ),
                context,
            )
            rows = [Prediction(**json.loads(line)) for line in (output / "predictions.jsonl").read_text().splitlines()]
            inside, outside = (
                verdict_metrics(machine[part], list(itertools.compress(rows, part))) for part in (~unseen, unseen)
            )
            figures.append([inside["auroc"], *map(outside.get, ("auroc", "false_positive_rate", "true_positive_rate"))])
        cells = [f"{np.mean(column):.3f} ± {np.std(column, ddof=1):.3f}" for column in zip(*figures, strict=True)]
        print(f"| {heads} | {phases} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tune_process()
    main()
