"""Loss, speed and memory over the steps since they were last reported."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import psutil
import torch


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
