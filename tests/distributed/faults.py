"""Things that a forked training process does to itself first. Each takes its rank last."""

import itertools
import json
import os
import pkgutil
import resource
import signal
import time


def _before_call(target, number, action):
    """Run `action` before call `number`, from 1, of the function `module:Class.name`."""
    owner, _, name = target.replace(":", ".").rpartition(".")
    owner, calls = pkgutil.resolve_name(owner), itertools.count(1)
    original = getattr(owner, name)

    def wrapped(*arguments, **options):
        if next(calls) == number:
            action()
        return original(*arguments, **options)

    setattr(owner, name, wrapped)


def signal_at(target, number, kind, victim, rank):
    if rank == victim:
        _before_call(target, number, lambda: os.kill(os.getpid(), kind))


def raise_at(target, number, error, victim, rank):
    def fail():
        raise error

    if rank == victim:
        _before_call(target, number, fail)


def raise_in_backward(error, victim, rank):
    """Halfway through the second backward pass, when some of the gradients are in."""
    from detectors.model import Model

    original, calls, hooks = Model.forward, itertools.count(1), []

    def fail(_):
        hooks[0].remove()
        raise error

    def forward(model, batch, counts):
        if next(calls) == 2:
            trainable = [weight for weight in model.parameters() if weight.requires_grad]
            hooks.append(trainable[len(trainable) // 2].register_hook(fail))
        return original(model, batch, counts)

    if rank == victim:
        Model.forward = forward


def sleep_at(targets, seconds, rank):
    """`targets` maps each function to the rank that is slow in it."""
    for target, victim in targets.items():
        if rank == victim:
            _before_call(target, 1, lambda: time.sleep(seconds))


def kill_after(cpu_seconds, victim, rank):
    """Counted from the run's first write, and by the CPU, so that a busy machine does not move the moment."""
    if rank == victim:
        signal.signal(signal.SIGPROF, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        _before_call(
            "detectors.training.run:require_visible", 1, lambda: signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        )


def note_cpu_seconds(path, rank):
    """From the run's first write to its last validation."""
    if rank == 0:
        began = []
        _before_call("detectors.training.run:require_visible", 1, lambda: began.append(time.process_time()))
        _before_call(
            "detectors.training.run:_conclude", 1, lambda: path.write_text(str(time.process_time() - began[0]))
        )


def fill_disk_at(target, number, rank):
    """From then on no file grows past 30 kB."""
    _before_call(target, number, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)))


def note_steps(folder, rank):
    """Write down what this process is given in each step."""
    from detectors.training.feed import Feed

    original = Feed.step

    def step(feed, number, rows):
        made = original(feed, number, rows)
        labels = [window.record.fields["label"] for batch in made.batches for window in batch.windows]
        labelled = {
            name: sum(target is not None for batch in made.batches for target in batch.targets[name])
            for name in feed.heads
        }
        with (folder / f"steps-{feed.size}-{rank}.jsonl").open("a") as file:
            print(json.dumps({"rows": len(rows), "labels": labels, "labelled": labelled}), file=file)
        return made

    Feed.step = step


def note_shards(folder, rank):
    """Write down how many numbers this process holds of each phase's model."""
    from detectors.training.optimizer import Optimizer

    original = Optimizer.__init__

    def init(optimizer, model, phase):
        original(optimizer, model, phase)
        local = sum(getattr(weight, "to_local", weight.detach)().numel() for weight in model.parameters())
        whole = sum(weight.numel() for weight in model.parameters())
        (folder / f"share-{phase.train}-{rank}").write_text(str(local / whole))

    Optimizer.__init__ = init


def keep_wandb_in(folder, rank):
    os.environ.update({f"WANDB_{kind}_DIR": str(folder / "wandb") for kind in ("CACHE", "CONFIG", "DATA")})
    os.environ["WANDB_ERROR_REPORTING"] = "false"
