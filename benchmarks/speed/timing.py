"""Timing pieces of work in turn, so that a busy machine slows them alike."""

import ctypes
import gc
import resource
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil

Work = Callable[[], int]
"""Does something, and returns how many real tokens it handled: padding never counts. 0 where tokens mean nothing."""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    """Seconds of this process and of the commands that it ran."""
    tokens: float = 0
    memory: float = 0
    """Peak bytes: a command's resident size, or what the work added to this process; on a GPU, all that is held."""
    extrapolated: bool = False

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.wall + other.wall,
            self.cpu + other.cpu,
            self.tokens + other.tokens,
            max(self.memory, other.memory),
            self.extrapolated or other.extrapolated,
        )

    def less(self, overhead: "Cost") -> "Cost":
        return replace(self, wall=max(self.wall - overhead.wall, 1e-6), cpu=max(self.cpu - overhead.cpu, 1e-6))

    def times(self, factor: float) -> "Cost":
        """The cost of `factor` times as much work, marked as extrapolated."""
        if factor == 1:
            return self
        scaled = {key: getattr(self, key) * factor for key in ("wall", "cpu", "tokens")}
        return replace(self, **scaled, extrapolated=True)

    def over(self, tokens: float) -> "Cost":
        """The cost of so many tokens at this rate."""
        return self.times(tokens / self.tokens)


def measure(work: Work) -> Cost:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    on_gpu = cuda is not None and cuda.is_initialized()
    gc.collect(1)
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # else glibc serves one side from memory that the other has freed
    if on_gpu:
        cuda.synchronize()
        cuda.reset_peak_memory_stats()
    watcher = _Watcher()
    if on_gpu:
        watcher.done.set()  # its samples would hold up the launching of kernels
    watcher.start()
    wall, cpu = time.perf_counter(), _cpu_seconds()
    try:
        tokens = work()
        if on_gpu:
            cuda.synchronize()
        wall = time.perf_counter() - wall
    finally:
        watcher.done.set()
        watcher.join()
    memory = cuda.max_memory_allocated() if on_gpu else watcher.commands or watcher.added
    return Cost(wall, max(_cpu_seconds() - cpu - watcher.cpu, 1e-6), tokens, memory)


def race(sides: Mapping[str, Work], rounds: int, warm_up: bool = True) -> dict[str, Cost]:
    """Each side's median round, with its highest peak of memory. The order reverses from round to round."""
    for work in sides.values() if warm_up else ():
        work()
    costs: dict[str, list[Cost]] = {name: [] for name in sides}
    for number in range(rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            costs[name].append(measure(sides[name]))
    return {
        name: Cost(
            *(statistics.median(getattr(cost, key) for cost in own) for key in ("wall", "cpu", "tokens")),
            memory=max(cost.memory for cost in own),
        )
        for name, own in costs.items()
    }


def python(*arguments: object, status: int = 0) -> int:
    """Run a fresh interpreter, which must end with `status`. As `Work`, it handles no tokens."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise RuntimeError(
            f"python {' '.join(map(str, arguments))} ended with {done.returncode}:\n{done.stderr[-2000:]}"
        )
    return 0


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class _Watcher(threading.Thread):
    """Samples resident memory. The kernel's own peak cannot be used, as a command inherits its parent's."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.done, self.process = threading.Event(), psutil.Process()
        self.before, self.known = self.process.memory_info().rss, {child.pid for child in self.process.children(True)}
        self.added, self.commands, self.cpu = 0, 0, 0.0

    def run(self) -> None:
        while not self.done.wait(0.02):
            with suppress(psutil.Error):
                own = self.process.memory_info().rss
                self.added = max(self.added, own - self.before)
                new = [child.memory_info().rss for child in self.process.children(True) if child.pid not in self.known]
                # Until it starts its own program, a child shows this process's size.
                self.commands = max(self.commands, sum(size for size in new if size != own))
        self.cpu = time.thread_time()
