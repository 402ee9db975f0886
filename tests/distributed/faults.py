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
    """Halfway through the first step's backward pass, after the two that set up DDP, with some gradients in."""
    from detectors.model import Model

    original, calls, hooks = Model.forward, itertools.count(1), []

    def fail(_):
        hooks[0].remove()
        raise error

    def forward(model, batch, counts):
        if next(calls) == 3:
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
            "detectors.training.fit:require_visible", 1, lambda: signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        )


def note_cpu_seconds(path, rank):
    """From the run's first write to its last validation."""
    if rank == 0:
        began = []
        _before_call("detectors.training.fit:require_visible", 1, lambda: began.append(time.process_time()))
        _before_call("detectors.training.fit:finalize", 1, lambda: path.write_text(str(time.process_time() - began[0])))


def fill_disk_at(target, number, rank):
    """From then on no file grows past 30 kB."""
    _before_call(target, number, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)))


def note_steps(folder, rank):
    """Write down what this process is given in each step."""
    from detectors.training.loader import BatchLoader

    original = BatchLoader.step

    def step(loader, number, rows):
        made = original(loader, number, rows)
        labels = [window.record.fields["label"] for batch in made.batches for window in batch.windows]
        labelled = {
            name: sum(target is not None for batch in made.batches for target in batch.targets[name])
            for name in loader.model.heads
        }
        with (folder / f"steps-{loader.context.world_size}-{rank}.jsonl").open("a") as file:
            print(json.dumps({"rows": len(rows), "labels": labels, "labelled": labelled}), file=file)
        return made

    BatchLoader.step = step


def note_shards(folder, rank):
    """Write down how many numbers this process holds of each phase's model."""
    from detectors.training.optim import Optimizer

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


def drift_at(number, victim, rank):
    """One process's weights move by a last digit in the optimiser's step `number`."""
    import torch

    from detectors.training.optim import Optimizer

    original, calls = Optimizer.step, itertools.count(1)

    def step(optimizer, *arguments):
        rates = original(optimizer, *arguments)
        if next(calls) == number:
            weight = optimizer._parameters[0].data.view(-1)
            weight[0] = torch.nextafter(weight[0], weight[0] + 1)
        return rates

    if rank == victim:
        Optimizer.step = step


def see_a_gpu(free, rank):
    """Features are placed as on a GPU with so many `free` bytes, whose memory is the CPU's."""
    from detectors.training.features import cache as feature_cache
    from detectors.training.features import placement

    placement.free_gpu_bytes = lambda device: free
    feature_cache.candidates = lambda config, on_gpu: placement.candidates(config, True)


def note_collectives(folder, rank):
    """Write down each step's calls of DDP's forward pass, and what it pickles."""
    import torch
    from torch.nn.parallel import DistributedDataParallel

    from detectors.training.loop import PhaseLoop

    events, forward, train_step = [], DistributedDataParallel.forward, PhaseLoop.train_step
    gather = torch.distributed.all_gather_object

    def noted_forward(ddp, batch, counts):
        assert ddp.device_ids == [0]
        assert type(ddp.module).__name__ == "Model"
        events.append("sync" if ddp.require_backward_grad_sync else "no_sync")
        return forward(ddp, batch, counts)

    def noted_step(*arguments):
        with (folder / f"events-{rank}.jsonl").open("a") as file:
            print(json.dumps(events), file=file)
        events.clear()
        return train_step(*arguments)

    torch.distributed.all_gather_object = lambda *given: events.append("pickle") or gather(*given)
    DistributedDataParallel.forward, PhaseLoop.train_step = noted_forward, noted_step


def in_turn(actions, rank):
    for action in actions:
        action(rank)


def set_variables(variables, rank):
    os.environ.update(variables)
