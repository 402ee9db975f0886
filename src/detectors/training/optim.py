"""A phase's optimiser, with its schedule and its moving average of the weights.

torch's `AveragedModel` would copy a frozen 7B encoder, and its schedulers need a count of steps, which varies by epoch.
Its sharded state is keyed by name, and stored checkpoints by position.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from detectors.model import Model
from detectors.training.phase import Phase


class Optimizer:
    def __init__(self, model: Model, phase: Phase) -> None:
        self._phase = phase
        trainable = [(name, parameter) for name, parameter in model.named_parameters() if parameter.requires_grad]
        self._parameters = [parameter for _, parameter in trainable]
        groups: dict[tuple[str, bool], list[Tensor]] = {}
        for name, parameter in trainable:
            part = "encoder" if name.startswith("encoder.") else "heads"
            groups.setdefault((part, parameter.dim() > 1), []).append(parameter)
        settings = [
            {"params": parameters, "part": part, "weight_decay": phase.weight_decay if decays else 0.0}
            for (part, decays), parameters in groups.items()
        ]
        self._inner: torch.optim.Optimizer
        if phase.optimizer == "adamw_8bit":
            import bitsandbytes  # slow to import

            self._inner = bitsandbytes.optim.AdamW8bit(settings, eps=phase.eps)
        else:
            self._inner = torch.optim.AdamW(settings, eps=phase.eps, fused=True)
        self._average = [parameter.detach().clone() for parameter in self._parameters] if phase.average else []

    def clip(self) -> Tensor:
        """Clip the gradients, and return their norm from before."""
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._phase.clip or torch.inf, foreach=True)
        return norm.full_tensor() if isinstance(norm, DTensor) else norm

    @torch.no_grad()
    def step(self, step: int, done: float) -> dict[str, float]:
        """Take the phase's step number `step`, when `done` of it is over. Returns the rates used."""
        share, rates = self._phase.rate_share(step, done), {}
        for group in self._inner.param_groups:
            group["lr"] = rates[group["part"]] = self._phase.rates[group["part"]] * share
        self._inner.step()
        self._inner.zero_grad()
        if self._average:
            # The decay starts low, or the random first weights would linger.
            decay = min(self._phase.average, (1 + step) / (10 + step))
            get_ema_multi_avg_fn(decay)(self._average, self._parameters, None)
        return rates

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the model the averaged weights, if the phase keeps them."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def state(self, keep: bool) -> dict[str, Any]:
        """All that is needed to go on, besides the weights. Call it under `averaged`, on every process.

        Shards are joined for the process that says `keep`, so a checkpoint is the same however it was trained.
        """

        def joined(value: Any) -> Any:
            if not isinstance(value, DTensor):
                return value
            whole = value.full_tensor()
            return whole.cpu() if keep else None

        inner = self._inner.state_dict()
        moments = {
            index: {key: joined(value) for key, value in values.items()}
            for index, values in sorted(inner["state"].items())
        }
        return {"optimizer": inner | {"state": moments}, "live": list(map(joined, self._average))}

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        """The model must have held the averaged weights when this optimiser was made."""
        grouped = [parameter for group in self._inner.param_groups for parameter in group["params"]]
        for index, values in state["optimizer"]["state"].items():
            values |= {key: _cut_like(grouped[index], value) for key, value in values.items() if key != "step"}
        self._inner.load_state_dict(state["optimizer"])
        for parameter, live in zip(self._parameters if self._average else [], state["live"], strict=True):
            parameter.copy_(_cut_like(parameter, live))

    @torch.no_grad()
    def _swap(self) -> None:
        for parameter, average in zip(self._parameters, self._average, strict=False):
            held = parameter.clone()
            parameter.copy_(average)
            average.copy_(held)


def _cut_like(parameter: Tensor, whole: Tensor) -> Tensor:
    if not isinstance(parameter, DTensor):
        return whole
    return distribute_tensor(whole, parameter.device_mesh, parameter.placements, src_data_rank=None)
