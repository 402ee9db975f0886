"""What `dry_run=true` prints."""

from detectors.encoder.memory import device_memory
from detectors.training.budget import phase_budgets
from detectors.training.cache import Cache
from detectors.training.setup import Setup

_NODE = 8


def describe_needs(setup: Setup, shards: int) -> str:
    config, model = setup.config, setup.detector.model
    head_parameters = sum(parameter.numel() for parameter in model.parameters())
    lines = [f"encoder: {config.encoder.name}, layer {config.encoder.layer}, windows of {config.encoder.window} tokens"]
    for split in setup.dataset.splits:
        windows = setup.windows(split)
        tokens = int(windows.lengths.sum())
        lines.append(f"{split}: {len(setup.texts[split]):,} rows, {len(windows):,} windows, {tokens:,} tokens")
    lines.append(f"left out: {len(setup.dataset.left_out):,} rows")
    in_use = len(setup.tokens_in_use) if any(phase.train == "all" for phase in config.phases) else None
    budgets = phase_budgets(config, model.encoder.source, model.encoder.precision, in_use)
    for index, (phase, budget) in enumerate(zip(config.phases, budgets, strict=True)):
        trainable = budget.trainable + head_parameters
        cached = 0
        if config.caches(phase):
            scored = setup.windows(*setup.scored_in(index))
            cached = Cache.of(model, config.cache).missing_bytes(setup.training_windows, scored)
        checkpoints = trainable * (16 if phase.average else 12) * (config.checkpoint.keep + 2)
        pieces, besides = phase.pieces(shards), budget.activations + 20 * head_parameters
        more = (
            f", or more to reach {phase.min_steps} steps" if phase.epochs_for(1, config.epochs) > phase.epochs else ""
        )
        lines += [
            f"phase {index} ({phase.train}, up to {phase.epochs} epochs{more}): {trainable:,} trainable parameters",
            f"  memory of each process: about {_gb(budget.held(pieces) + besides)} "
            f"({_gb(budget.weights)} encoder, {_gb(budget.activations)} activations); "
            f"this device has {_gb(device_memory(model.encoder.device))}",
            f"  disk: {_gb(cached)} of new cache, up to {_gb(checkpoints)} of checkpoints",
        ]
        if phase.pieces(_NODE) > pieces == 1:
            lines.insert(-1, f"  with FSDP on {_NODE} GPUs: about {_gb(budget.held(_NODE) + besides)} each")
    return "\n".join(lines)


def _gb(size: float) -> str:
    return f"{size / 1e9:.2f} GB"
