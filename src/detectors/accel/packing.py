"""Readying an encoder that will only score on a CPU: adapters merged, and weights laid out once for the product."""

from typing import Any

import torch
from torch import Tensor, nn

from detectors.accel.kernels import FastLinear, is_cpu_fp32, packed, packed_linear

_MOST_WEIGHTS = 250_000_000  # each may be held twice


@torch.no_grad()
def pack(module: Any) -> None:
    """The modules keep their own weights, for exports. Call `unpack` when those change."""
    if is_plain(module) and module.weight.is_cpu and module.weight.dtype == torch.float32:
        module.forward = _Packed(module, packed(merged_weight(module)), module.bias)
    else:
        for child in module.children():
            pack(child)


def unpack(backbone: nn.Module) -> None:
    for module in backbone.modules():
        if isinstance(module.forward, _Packed):
            del module.forward


def is_small(backbone: nn.Module) -> bool:
    return sum(layer.weight.numel() for layer in backbone.modules() if isinstance(layer, nn.Linear)) <= _MOST_WEIGHTS


def is_plain(layer: Any) -> bool:
    """Whether it is a linear layer that is not quantised, with an adapter or without."""
    return type(getattr(layer, "base_layer", layer)) in (nn.Linear, FastLinear)


def merged_weight(layer: Any) -> Tensor:
    return layer.weight + layer.get_delta_weight("default") if hasattr(layer, "base_layer") else layer.weight.detach()


class _Packed:
    def __init__(self, module: nn.Module, weight: Tensor | None, bias: Tensor | None) -> None:
        self.module, self.weight, self.bias = module, weight, bias

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.weight is None or torch.is_grad_enabled() or not is_cpu_fp32(inputs, self.weight):
            return type(self.module).forward(self.module, inputs)
        return packed_linear(inputs, self.weight, self.bias)

    def __getstate__(self) -> dict[str, Any]:
        """A packed weight cannot be copied or pickled, so a copy computes the plain way."""
        return vars(self) | {"weight": None}
