"""Starting from the export that `init_from` names."""

import logging

import numpy as np

from detectors.errors import InputError
from detectors.training.build import Setup

log = logging.getLogger(__name__)


def load_start(setup: Setup) -> None:
    """Take over the tuned encoder weights of `init_from`, and each head that has the same name."""
    if setup.parent is None:
        return
    model, stored = setup.model, setup.parent.manifest.heads
    shared = [name for name in model.heads if name in stored]
    for name in shared:
        for key in ("kind", *model.heads[name].structure):
            settings = (heads[name].get(key) for heads in (stored, setup.config.heads))
            before, now = (list(value) if isinstance(value, dict) else value for value in settings)
            if before != now:
                raise InputError(
                    f"Head '{name}' has the {key} {before} in init_from and {now} here. Rename it or match them."
                )
    for name in setup.config.keep_heads:
        _train_or_freeze(name, setup)
    model.load_trained(setup.parent.weights(), shared)
    log.info("Starting from %s, with its heads: %s", setup.parent.folder, ", ".join(shared) or "none")


def _train_or_freeze(name: str, setup: Setup) -> None:
    """A kept head trains where the data have its labels. Without them, it stays right only on the same features."""
    config, model, rng = setup.config, setup.model, np.random.default_rng(0)
    head, others = model.heads[name], ",".join(other for other in config.keep_heads if other != name)
    drop = f"drop it with 'keep_heads=[{others}]'."
    if any(head.target(window, rng) is not None for window in setup.training_windows):
        try:
            head.fit_config(name, head.config, setup.dataset.splits, model.encoder.source.is_causal)
        except InputError as error:
            raise InputError(f"Head '{name}' of init_from cannot train on these data. {error} Or {drop}") from None
    elif name == config.main or not all(phase.frozen for phase in config.phases):
        raise InputError(
            f"No training row has a label for head '{name}' of init_from. A head without labels is kept only if it "
            f"is not the main one and the encoder does not change. Add its labels, use phases=frozen, or {drop}"
        )
    else:
        head.requires_grad_(False)  # or weight decay would move it
        log.info("No training row has a label for head '%s', so its weights stay as they are.", name)
