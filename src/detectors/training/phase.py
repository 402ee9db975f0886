"""A phase of training: what trains, for how long, at what rates."""

import math
from dataclasses import dataclass

from detectors.encoder.config import PARTS
from detectors.errors import InputError
from detectors.settings import require_choice, require_range

_MOST_EPOCHS = 20  # that `min_steps` asks for


@dataclass
class Crop:
    """GigaCheck's random crops: each epoch sees one part of each text."""

    probability: float = 0.5
    """That a crop is shorter than the window."""
    mixed_probability: float = 0.2
    min_tokens: int = 100
    within_tokens: int = 10_000


@dataclass
class Phase:
    train: str = "heads"
    """`heads`, or with them the encoder's `lora` adapters, its `top` layers, or `all` of it."""
    layers: int = 0
    """How many, for `top`."""
    epochs: int = 1
    min_steps: int = 0
    """On little data, epochs are added to reach this."""
    max_steps: int | None = None
    patience: int | None = None
    """Stop after this many epochs without a better validation score."""
    batch_tokens: int = 8192
    """Over all processes."""
    batch_rows: int | None = None
    """If set, batches are this many rows drawn at random, whatever their length."""
    lr: float = 1e-3
    """Of the heads."""
    encoder_lr: float | None = None
    """Unset, the same as `lr`."""
    schedule: str = "cosine"
    warmup_steps: int = 0
    final_lr_share: float = 0.0
    optimizer: str = "adamw"
    eps: float = 1e-6
    """Above Adam's usual 1e-8, which turns the rounding noise of a zero gradient into full steps."""
    weight_decay: float = 0.01
    clip: float = 1.0
    average: float = 0.0
    """The decay of a moving average of the weights, which is what gets validated and exported. 0: none."""
    crop: Crop | None = None

    @property
    def frozen(self) -> bool:
        return self.train == "heads"

    @property
    def rates(self) -> dict[str, float]:
        return {"heads": self.lr, "encoder": self.lr if self.encoder_lr is None else self.encoder_lr}

    def pieces(self, shards: int) -> int:
        """How many pieces the model is in, where FSDP offers `shards`. Only a fully unfrozen encoder needs them."""
        return shards if self.train == "all" else 1

    def epochs_for(self, steps: int, cap: int | None) -> int:
        """Its epochs if each has so many steps, with those that `min_steps` adds."""
        return max(self.epochs, min(math.ceil(self.min_steps / steps), _MOST_EPOCHS, cap or _MOST_EPOCHS))

    def rate_share(self, step: int, done: float) -> float:
        """The share of the full rates at a step, counted from 0, when `done` of the phase is over."""
        falling = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[self.schedule]
        # Warm-up takes at most a tenth of the phase, or a small dataset would never see the full rates.
        warming = min(1.0, max((step + 1) / max(self.warmup_steps, 1), 10 * done))
        return warming * (self.final_lr_share + (1 - self.final_lr_share) * falling)

    def check(self, where: str, quantization: str | None) -> None:
        require_choice(f"{where}.train", self.train, PARTS)
        require_choice(f"{where}.schedule", self.schedule, ["cosine", "linear", "constant"])
        require_choice(f"{where}.optimizer", self.optimizer, ["adamw", "adamw_8bit"])
        for key in ("epochs", "max_steps", "patience", "batch_tokens", "batch_rows"):
            require_range(f"{where}.{key}", getattr(self, key), 1)
        for key in ("lr", "encoder_lr", "min_steps", "warmup_steps", "weight_decay", "eps", "final_lr_share", "clip"):
            require_range(f"{where}.{key}", getattr(self, key), 0)
        require_range(f"{where}.average", self.average, 0, 0.99999)
        if self.train == "top" and self.layers < 1:
            raise InputError(f"{where} trains nothing of the encoder: train=top with layers={self.layers}.")
        if not self.lr and (self.frozen or not self.rates["encoder"]):
            raise InputError(f"{where} trains nothing: its learning rate is 0.")
        if quantization and self.train in ("top", "all"):
            raise InputError(
                f"{where}.train={self.train} cannot change weights that encoder.quantization={quantization} has "
                "quantised. Use phases=lora, or an encoder that is not quantised."
            )
