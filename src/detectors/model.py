"""One encoder and the heads that it feeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from detectors.accel import speed_up
from detectors.batch import Features, Reading, Window
from detectors.encoder.module import Encoder
from detectors.errors import InputError
from detectors.heads.base import Head, head_class, head_config

_ENCODER = "encoder."


@dataclass(frozen=True)
class Batch:
    windows: Sequence[Window]
    targets: Mapping[str, Sequence[Any]]
    """For each head, a target or None for each window."""
    features: Features | None = None
    """From the cache. Without them the encoder runs."""


def build_heads(configs: Mapping[str, Mapping[str, Any]], width: int) -> dict[str, Head]:
    return {name: head_class(name, own).build(name, head_config(name, own), width) for name, own in configs.items()}


class Model(nn.Module):
    def __init__(self, encoder: Encoder, heads: Mapping[str, Head], learn_weights: bool = False) -> None:
        super().__init__()
        self.encoder = encoder
        self.heads = dict(heads)
        # Prefixed, as a module may not be called `type` or `train`, and a head may.
        self.head_modules = nn.ModuleDict({f"head_{name}": head for name, head in heads.items()}).to(encoder.device)
        for head in heads.values():
            if encoder.accel and type(head).__module__.startswith("detectors."):  # a user's layers are left alone
                speed_up(head)
        self.log_variances = nn.Parameter(torch.zeros(len(heads), device=encoder.device)) if learn_weights else None

    @property
    def needs_tokens(self) -> bool:
        return any(head.needs_tokens for head in self.heads.values())

    def forward(self, batch: Batch, counts: Tensor) -> tuple[Tensor, Tensor]:
        """This batch's share of the step's total loss, and of each head's.

        `counts` holds each head's count over the whole step, on every process. The shares of a step's
        batches then add up to the same loss however its rows were divided.
        """
        bf16 = self.encoder.device.type == "cpu" and self.encoder.precision.train_dtype == torch.bfloat16
        features = replace(self._features(batch.windows, batch.features), allow_bf16=bf16)
        sums, seen = [], []
        for name, head in self.heads.items():
            rows = [row for row, target in enumerate(batch.targets[name]) if target is not None]
            targets = [batch.targets[name][row] for row in rows]
            sums.append(head.loss(features.rows(rows), targets) if rows else _zero_through(head, features))
            seen.append(sum(map(head.count, targets)))
        divisors = torch.where(counts > 0, counts, 1)
        losses = torch.stack(sums) / divisors
        balanced = losses
        if self.log_variances is not None:
            # Weighting by uncertainty: each head learns the scale of its own loss.
            balanced = losses * (-self.log_variances).exp() + self.log_variances * losses.new_tensor(seen) / divisors
        weights = losses.new_tensor([head.config.weight for head in self.heads.values()])
        return (balanced * weights).sum(), losses.detach()

    @torch.no_grad()
    def read(self, windows: Sequence[Window], cached: Features | None = None) -> list[dict[str, Reading]]:
        """Every head's reading of each window, from one pass of the encoder."""
        features = self._features(windows, cached)
        readings = [head.decode(head(features), windows) for head in self.heads.values()]
        return [dict(zip(self.heads, row, strict=True)) for row in zip(*readings, strict=True)]

    def trained_weights(self) -> dict[str, Tensor]:
        """All that differs from the pretrained encoder, sharing memory with the model."""
        weights = {_ENCODER + name: weight.detach() for name, weight in self.encoder.tuned_weights().items()}
        for name, head in self.heads.items():
            weights |= head.state_dict(prefix=f"heads.{name}.")
        if self.log_variances is not None:
            weights["log_variances"] = self.log_variances.detach()
        return weights

    def load_trained(self, weights: Mapping[str, Tensor], heads: Sequence[str] | None = None) -> None:
        """Load the encoder's tuned weights, and those of `heads` or else of every head."""
        self.encoder.load_tuned(under(_ENCODER, weights))
        for name in self.heads if heads is None else heads:
            try:
                self.heads[name].load_state_dict(under(f"heads.{name}.", weights))
            except RuntimeError as error:
                raise InputError(f"The stored weights do not fit head '{name}': {error}") from None
        if self.log_variances is not None and heads is None:
            self.log_variances.data.copy_(weights["log_variances"])

    def _features(self, windows: Sequence[Window], cached: Features | None) -> Features:
        if cached is not None:
            return cached.to(self.encoder.device)
        precision = self.encoder.precision
        dtype = (precision.cache_dtype if self.encoder.frozen else precision.train_dtype) if self.training else None
        return self.encoder(windows, dtype, first_only=all(head.first_token_only for head in self.heads.values()))


def under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)}


def _zero_through(head: Head, features: Features) -> Tensor:
    """A loss of zero that reaches every trainable parameter, since other processes wait for its gradient."""
    tensors = [*head.parameters(), *([] if features.tokens is None else [features.tokens])]
    return torch.stack([tensor.flatten()[:0].sum().float() for tensor in tensors]).sum()
