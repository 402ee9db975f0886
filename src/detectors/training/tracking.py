"""A run's curves: always in `log.jsonl` and `curves.svg`, and in Weights & Biases when asked. Never any text."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
import xxhash

from detectors.errors import InputError
from detectors.files import atomic, reading
from detectors.training.checkpoint import TrainState
from detectors.training.config import TrackingConfig

_PLOTTED = ("loss", "valid/score", "lr/", "tokens_per_second", "memory_gb")


class Meter:
    def __init__(self, heads: Sequence[str], device: torch.device) -> None:
        self._heads, self._device = heads, device
        self.restart()

    def restart(self) -> None:
        self._losses: list[Sequence[float]] = []
        self._tokens, self._since = 0, time.perf_counter()

    def add(self, losses: Sequence[float], tokens: int) -> None:
        self._losses.append(losses)
        self._tokens += tokens

    def report(self) -> dict[str, Any]:
        on_gpu = self._device.type == "cuda"
        memory = torch.cuda.max_memory_allocated(self._device) if on_gpu else psutil.Process().memory_info().rss
        report = {
            "loss": dict(zip(self._heads, np.mean(self._losses, axis=0).tolist(), strict=True)),
            "tokens_per_second": self._tokens / (time.perf_counter() - self._since),
            "memory_gb": memory / 1e9,
        }
        self.restart()
        return report


class Tracker:
    """Made on the first process only."""

    def __init__(self, output: Path, config: TrackingConfig, settings: dict[str, Any], start: TrainState) -> None:
        self._output, self._path = output, output / "log.jsonl"
        # What came after the checkpoint will be done again.
        kept = [row for row in self._rows() if (row["step"], "epoch" in row) <= (start.step, not start.position)]
        with atomic(self._path) as partial:
            partial.write_text("".join(json.dumps(row) + "\n" for row in kept), encoding="utf-8")
        self._wandb = _start_wandb(output, config, settings) if config.wandb else None

    def log(self, step: int, values: dict[str, Any]) -> None:
        row = {"step": step, **flat_numbers(values)}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        if self._wandb:
            self._wandb.log(row)

    def close(self, metrics: dict[str, Any] | None) -> None:
        """`metrics` is None if the run did not finish."""
        if self._wandb:
            self._wandb.summary.update(flat_numbers(metrics or {}))
            self._wandb.finish(exit_code=0 if metrics else 1)

    def plot(self) -> None:
        from matplotlib.figure import Figure  # slow to import

        curves: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for row in self._rows():
            for name in (name for name in row if name.startswith(_PLOTTED)):
                curves[name].append((row["step"], row[name]))
        figure = Figure(figsize=(7, 1.6 * len(curves)), layout="tight")
        for axes, (name, points) in zip(figure.subplots(len(curves), sharex=True), sorted(curves.items()), strict=True):
            axes.plot(*zip(*points, strict=True), marker="." if len(points) < 50 else None)
            axes.set_title(name, loc="left", fontsize=9)
        axes.set_xlabel("step")
        figure.savefig(self._output / "curves.svg")

    def _rows(self) -> list[dict[str, Any]]:
        with reading(self._path, "Delete it; only the curves so far are lost."):
            text = self._path.read_text(encoding="utf-8") if self._path.exists() else ""
            rows = map(json.loads, text.split("\n")[:-1])  # a kill may have cut the last line short
            return [row | {"step": int(row["step"])} for row in rows]


def flat_numbers(values: dict[str, Any], prefix: str = "") -> dict[str, float]:
    flat: dict[str, float] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flat_numbers(value, f"{prefix}{key}/")
        elif isinstance(value, int | float):
            flat[prefix + key] = value
    return flat


def _start_wandb(output: Path, config: TrackingConfig, settings: dict[str, Any]) -> Any:
    import wandb  # slow to import

    # The id follows from the folder's own config file, so a resumed run goes on in the same place.
    made = (output / "config.yaml").stat().st_mtime_ns
    try:
        run = wandb.init(
            id=xxhash.xxh3_64_hexdigest(f"{output.resolve()} {made}".encode()),
            resume="allow" if config.wandb == "online" else None,
            mode="online" if config.wandb == "online" else "offline",
            project=config.project,
            group=config.group,
            name=output.name,
            dir=output,
            config=settings,
            # The console may show users' rows, and a diff may hold their files.
            settings=wandb.Settings(console="off", save_code=False, disable_git=True, quiet=True),
        )
    except wandb.Error as error:
        raise InputError(
            f"Weights & Biases did not start: {error} Run `wandb login`, or tracking.wandb=offline."
        ) from None
    run.define_metric("*", step_metric="step")
    return run
