"""Train one side of a comparison for real, and keep its `valid` AUROC as it learns.

python -m benchmarks.curves NAME [KEY=VALUE ...] --data DIR --output CURVES/NAME.json

Epochs to a given score hardly depend on the hardware, so curves from a GPU serve `benchmarks.speed` on a CPU.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch
from sklearn.metrics import roc_auc_score

from benchmarks.baselines.base import Baseline
from benchmarks.baselines.classifiers import Advacheck, PublishedLora, TrainerLora
from benchmarks.speed.ours import CONTEXT, LORA
from detectors.cli.process import tune_process
from detectors.files import write_json
from detectors.training.build import Setup
from detectors.training.config import load_config
from detectors.training.fit import fit, set_up
from detectors.training.loop import PhaseLoop
from detectors.training.validation import calibrate_and_measure, monitored, score_together

_THREE_HEADS = ["task=pan_binary"]
SIDES: dict[str, tuple[list[str], type[Baseline] | None]] = {
    "classifier-ours": (["task=classify"], None),
    "lora-ours": (LORA, None),
    "lora-published": (LORA, PublishedLora),
    "lora-trainer": (LORA, TrainerLora),
    "multitask-ours": (_THREE_HEADS, None),
    "multitask-advacheck": (_THREE_HEADS, Advacheck),
}


class _OutOfTimeError(Exception):
    pass


class Curve:
    def __init__(self, output: Path, points: int, deadline: float, settings: str) -> None:
        self.output, self.per_epoch, self.deadline = output, points, deadline
        self.content = {"points": [], "complete": False, "settings": settings}
        self.epochs: list[float] = []

    def after_step(self, phase: int, epochs: float, score: Callable[[], float]) -> None:
        before = self.epochs[phase] if phase < len(self.epochs) else 0
        self.epochs = [*self.epochs[:phase], epochs]
        late = time.monotonic() > self.deadline
        if late or int(epochs * self.per_epoch) > int(before * self.per_epoch):
            self.content["points"].append({"epochs": self.epochs, "score": score()})
            print(self.output.stem, self.content["points"][-1], flush=True)
            write_json(self.output, self.content)
        if late:
            raise _OutOfTimeError


def follow_ours(setup: Setup, curve: Curve) -> None:
    """An ordinary run, scored between its steps too."""

    class Watched(PhaseLoop):
        def _train_epoch(self, advance: Callable[[], object]) -> None:
            progress, steps = self.progress, len(self.loader.batch_indices(self.progress.epoch))
            super()._train_epoch(
                lambda: curve.after_step(progress.phase, progress.epoch + progress.position / steps, self.score)
            )

        def score(self) -> float:
            texts, detector = setup.texts["valid"], setup.detector()
            with self.optimizer.averaged():
                metrics = calibrate_and_measure(detector, texts, score_together(detector, CONTEXT, texts, self.cache))
            self.model.train()
            return monitored(detector, metrics, setup.config.monitor)

    with (
        mock.patch("detectors.training.fit.PhaseLoop", Watched),
        mock.patch("detectors.training.finalize.write_export"),
    ):
        fit(setup, CONTEXT)


def follow_baseline(baseline: Baseline, curve: Curve) -> None:
    valid = sorted(baseline.examples("valid"), key=len)

    def score() -> float:
        logits = baseline.score(valid)
        baseline.train()
        return float(roc_auc_score([example.target.label for example in valid], logits[:, 1] - logits[:, 0]))

    baseline.learn(lambda phase, epochs: curve.after_step(phase, epochs, score))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.curves", description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=list(SIDES))
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as encoder.name=FOLDER or seed=1")
    parser.add_argument("--data", type=Path, required=True, help="a folder holding classify/")
    parser.add_argument("--output", type=Path, required=True, help="its name must start with NAME")
    parser.add_argument("--encoder", default="minilm-multi")
    parser.add_argument("--points", type=int, default=8, help="scores in each epoch")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long, with what there is")
    parser.add_argument("--lr", type=float, help="of a baseline's last phase, in place of its own")
    arguments = parser.parse_intermixed_args(argv)
    deadline, (task, kind) = time.monotonic() + arguments.seconds, SIDES[arguments.name]
    if arguments.lr and not kind:
        parser.error("--lr is for baselines; ours takes phases.0.lr=")
    given = [*task, "lang=all", f"encoder={arguments.encoder}", f"data.path={arguments.data / 'classify'}"]
    with tempfile.TemporaryDirectory() as folder, suppress(_OutOfTimeError):
        setup = set_up(
            load_config(
                [*given, f"output={folder}/run", f"cache.dir={folder}", "sanity_check=false", *arguments.overrides]
            ),
            CONTEXT,
        )
        torch.manual_seed(setup.config.seed)
        baseline = kind and kind(setup)
        if arguments.lr:
            baseline.phases = [*baseline.phases[:-1], replace(baseline.phases[-1], lr=arguments.lr)]
        phases = (baseline or setup.config).phases
        curve = Curve(
            arguments.output, arguments.points, deadline, f"{arguments.encoder}, seed {setup.config.seed}: {phases}"
        )
        if baseline:
            follow_baseline(baseline, curve)
        else:
            follow_ours(setup, curve)
        write_json(arguments.output, curve.content | {"complete": True})


if __name__ == "__main__":
    tune_process()
    main()
