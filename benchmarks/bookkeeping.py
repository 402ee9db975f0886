"""The CPU time that each process spends on a training step outside the model: rows, targets and agreeing.

python -m benchmarks.bookkeeping data.path=DIR [KEY=VALUE ...]
"""

import multiprocessing
import sys
import tempfile
import time

import numpy as np
import torch

from detectors.distributed import DistributedContext
from detectors.training.build import Setup, prepare
from detectors.training.checkpoint import TrainState
from detectors.training.config import load_config
from detectors.training.loop import PhaseLoop
from detectors.training.optim import Optimizer
from detectors.training.parallel import Unwrapped

# So many epochs keep the batch from shrinking to suit a small corpus.
SETTINGS = (
    "task=detect encoder=minilm-multi phases.0.batch_tokens=65536 phases.0.epochs=1000 phases.0.average=0".split()
)
WORLD_SIZES = (1, 8)


def milliseconds_per_step(setup: Setup, rank: int, world_size: int, store: str) -> float:
    """An epoch of the real loop, around a model that does nothing."""
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=world_size)
    context = DistributedContext(rank, world_size, assigned_device=torch.device("cpu"))
    loop = PhaseLoop(setup, context, TrainState(), None, None, None, None)
    loop.parallel, loop.optimizer = Unwrapped(setup.model, context), Optimizer(setup.model, loop.phase)
    loop.parallel.forward = lambda batch, counts: (torch.zeros((), requires_grad=True), torch.zeros_like(counts))
    loop.saved_at, loop.first_step = np.inf, 0
    began = time.process_time()
    loop._train_epoch(lambda: None)
    return 1000 * (time.process_time() - began) / loop.progress.step


def main(overrides: list[str]) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        setup = prepare(load_config([*SETTINGS, f"cache.dir={folder}", *overrides]), torch.device("cpu"))
        print(f"{len(setup.training_windows):,} windows, {setup.training_windows.lengths.sum():,} tokens")
        Optimizer(setup.model, setup.config.phases[0])  # its slow imports are made once
        fork = multiprocessing.get_context("fork")
        for size in WORLD_SIZES:
            times = fork.Array("d", size)

            def work(rank: int, size: int = size, times: list[float] = times) -> None:
                times[rank] = milliseconds_per_step(setup, rank, size, f"{folder}/store-{size}")

            processes = [fork.Process(target=work, args=[rank]) for rank in range(size)]
            for process in processes:
                process.start()
            if any(process.join() or process.exitcode for process in processes):
                sys.exit("A process failed.")
            print(f"{size} processes: {np.mean(times):.1f} ms of CPU time a step on each, {max(times):.1f} at most")


if __name__ == "__main__":
    main(sys.argv[1:])
