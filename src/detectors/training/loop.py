"""The training loop of one phase."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from detectors.errors import InputError, StoppedError
from detectors.training.cache import Cache
from detectors.training.checkpoints import Checkpoints, Progress
from detectors.training.feed import Feed, Step
from detectors.training.meter import Meter
from detectors.training.optimizer import Optimizer
from detectors.training.progress import progress_bar
from detectors.training.replicas import replicated
from detectors.training.setup import Setup
from detectors.training.team import Team
from detectors.training.tracking import Tracker
from detectors.training.validation import calibrate_and_measure, find_together, monitored

log = logging.getLogger(__name__)


@dataclass
class PhaseLoop:
    setup: Setup
    team: Team
    progress: Progress
    cache: Cache | None
    checkpoints: Checkpoints
    tracker: Tracker | None
    on_epoch: Callable[[Progress, float], None]
    """Told each validation score, on every process. It may raise to end the run."""
    stop: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.config, self.model = self.setup.config, self.setup.detector.model
        self.phase = self.config.phases[self.progress.phase]
        self.feed = Feed(
            self.phase,
            (self.config.seed, self.progress.phase),
            self.setup.training_texts if self.phase.crop else self.setup.training_windows,
            self.setup.dataset.weights,
            self.model.heads,
            self.model.encoder.source.windower,
            self.cache.training.read if self.cache else None,
            self.config.micro_tokens,
            self.team.rank,
            self.team.size,
        )
        self.epoch_steps = len(self.feed.plan(0))
        needed = self.phase.epochs_for(self.epoch_steps, self.config.epochs)
        if needed > self.phase.epochs:
            log.info("There is little data, so the phase takes %d epochs; epochs= caps that.", needed)
            self.phase = replace(self.phase, epochs=needed)
        self.meter = Meter(list(self.model.heads), self.team.device)

    def run(self) -> None:
        progress, phase = self.progress, self.phase
        total = min(phase.epochs * self.epoch_steps, phase.max_steps or np.inf)
        label = f"phase {progress.phase + 1}/{len(self.config.phases)} ({phase.train})"
        with (
            replicated(self.model, self.team, phase) as self.replicas,
            progress_bar(label, int(total), "step", self.team.speaks, progress.phase_step) as bar,
            _noting_sigterm(self.stop),
        ):
            self.optimizer, self.saved_at = Optimizer(self.replicas.trained, phase), time.monotonic()
            if progress.phase_step:
                self.team.together(lambda: self.optimizer.restore(self.checkpoints.optimizer_state(progress.name)))
            while not progress.finished:
                self._train_epoch(bar.update)
                with self._as_exported():
                    score = self._validate()
                    self._save()
                bar.set_postfix(best=f"{progress.best_score:.4f}", refresh=False)
                self.on_epoch(progress, score)

    def _train_epoch(self, advance: Callable[[], object]) -> None:
        progress, phase, every = self.progress, self.phase, self.config.checkpoint.steps
        plan = self.feed.plan(progress.epoch)
        end = min(len(plan), progress.position + (phase.max_steps or np.inf) - progress.phase_step)
        self.replicas.trained.train()
        self.meter.restart()
        steps = self.feed.steps(plan[progress.position : int(end)], progress.step)
        while step := self.team.together(lambda: next(steps, None)):
            due = self._accumulate(step)
            by_epochs = (progress.epoch + progress.position / len(plan)) / phase.epochs
            done = max(by_epochs, progress.phase_step / (phase.max_steps or np.inf))
            rates = self.optimizer.step(progress.phase_step, done)
            progress.step += 1
            progress.phase_step += 1
            progress.position += 1
            advance()
            if progress.step % self.config.tracking.every == 0 or progress.position == end:
                self._track({"phase": progress.phase, "lr": rates, **self.meter.report()})
            if due or (every and progress.step % every == 0):
                with self._as_exported():
                    self._save()

    def _accumulate(self, step: Step) -> bool:
        """Leave the step's gradients in the model. Returns whether any process wants a checkpoint."""
        team = self.team
        # Seeding dropout at each step leaves no generator state to save.
        seed = np.random.SeedSequence([self.config.seed, self.progress.step, team.rank]).generate_state(1)
        torch.manual_seed(int(seed[0]))
        counts = team.sum(torch.tensor(step.counts, dtype=torch.float32, device=team.device))
        losses = torch.zeros_like(counts)
        failures: list[Exception] = []
        with self.replicas.passes(failures), _quick_fp32():
            for batch in step.batches:
                total, shares = self.replicas.trained(batch, counts)
                (total * team.size).backward()  # DDP averages over the processes, and these shares must add
                losses += shares
        norm = self.optimizer.clip()
        overdue = time.monotonic() - self.saved_at > 60 * self.config.checkpoint.minutes
        signals = losses.new_tensor([bool(failures), overdue or self.stop.is_set()])
        *summed, norms, failed, due = team.sum(torch.cat([losses, norm[None], signals])).tolist()
        if failed:
            team.agree(failures[0] if failures else None)
        if not np.isfinite([*summed, norms]).all():
            own = [window.record.id for batch in step.batches for window in batch.windows]
            suspects = team.gather(own if np.isfinite(summed).all() or not losses.isfinite().all() else [])
            message = (
                f"The loss or its gradient is not finite at step {self.progress.step + 1}, on the rows "
                f"{', '.join([row for rows in suspects for row in rows][:20])}. No checkpoint holds that step. "
                f"Lower the rates of phases.{self.progress.phase}."
            )
            team.agree(InputError(message))
        self.meter.add(summed, step.tokens)
        return bool(due)

    @contextmanager
    def _as_exported(self) -> Iterator[None]:
        with self.optimizer.averaged(), self.replicas.whole():
            yield

    def _validate(self) -> float:
        progress, phase, detector, texts = self.progress, self.phase, self.setup.detector, self.setup.texts["valid"]
        findings = find_together(detector, self.team, texts, self.cache.scoring.read if self.cache else None)
        metrics = self.team.on_main(lambda: calibrate_and_measure(detector, texts, findings))
        score = self.team.together(lambda: monitored(detector, metrics, self.config.monitor))
        progress.epoch, progress.position = progress.epoch + 1, 0
        progress.stale_epochs += 1
        if progress.best_score is None or score > progress.best_score:
            progress.best, progress.best_score, progress.stale_epochs = progress.name, score, 0
        progress.finished = (
            progress.epoch >= phase.epochs
            or progress.phase_step == phase.max_steps
            or progress.stale_epochs == phase.patience
        )
        best = "" if progress.stale_epochs else " (best)"
        names = " and ".join(self.config.monitor)
        log.info("Phase %d, epoch %d: valid %s %.4f%s", progress.phase + 1, progress.epoch, names, score, best)
        self._track({"epoch": progress.epoch, "valid": {"score": score, **metrics}})
        return score

    def _track(self, values: dict[str, Any]) -> None:
        self.team.together(lambda: self.tracker.log(self.progress.step, values) if self.tracker else None)

    def _save(self) -> None:
        """Write a checkpoint, and then stop if any process has been asked to."""
        progress, team = self.progress, self.team
        state = {} if progress.finished else self.optimizer.state(keep=team.is_main)
        team.on_main(lambda: self.checkpoints.save(progress, self.setup.detector, state))
        self.saved_at = time.monotonic()
        if any(team.gather(self.stop.is_set())):
            team.agree(StoppedError(f"Stopped at step {progress.step}. Go on with the same command and resume=true."))


@contextmanager
def _quick_fp32() -> Iterator[None]:
    """Let a GPU's tensor cores multiply the heads' fp32 matrices. Scoring keeps every bit."""
    matmul = torch.backends.cuda.matmul
    before, matmul.allow_tf32 = matmul.allow_tf32, True
    try:
        yield
    finally:
        matmul.allow_tf32 = before


@contextmanager
def _noting_sigterm(stop: threading.Event) -> Iterator[None]:
    """Turn a scheduler's SIGTERM into a checkpoint at the end of the step."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
