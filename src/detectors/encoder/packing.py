"""Readying an encoder that will only score on a CPU: adapters merged, and weights laid out once for the product."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation

from detectors.kernels import FastLinear, is_cpu_fp32, packed, packed_times

_MOST_WEIGHTS = 250_000_000  # each may be held twice


@torch.no_grad()
def pack(body: nn.Module) -> None:
    """The modules keep their own weights, for exports. Call `unpack` before those change."""
    if sum(layer.weight.numel() for layer in body.modules() if isinstance(layer, nn.Linear)) <= _MOST_WEIGHTS:
        _pack(body)


def unpack(body: nn.Module) -> None:
    for module in body.modules():
        if isinstance(module.forward, _Packed):
            del module.forward


def _pack(module: Any) -> None:
    children = dict(module.named_children())
    # The first half of a BERT's feed-forward block.
    gelu = children.keys() == {"dense", "intermediate_act_fn"} and type(module.intermediate_act_fn) is GELUActivation
    layer = module.dense if gelu else module
    base = getattr(layer, "base_layer", layer)
    if type(base) in (nn.Linear, FastLinear) and base.weight.is_cpu and base.weight.dtype == torch.float32:
        weight = base.weight.detach() if base is layer else base.weight + layer.get_delta_weight("default")
        module.forward = _Packed(module, packed(weight), base.bias, gelu)
    else:
        for child in children.values():
            _pack(child)


class _Packed:
    def __init__(self, module: nn.Module, weight: Tensor | None, bias: Tensor | None, gelu: bool) -> None:
        self.module, self.weight, self.bias, self.gelu = module, weight, bias, gelu

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.weight is None or torch.is_grad_enabled() or not is_cpu_fp32(inputs, self.weight):
            return type(self.module).forward(self.module, inputs)
        return packed_times(inputs, self.weight, self.bias, self.gelu)

    def __getstate__(self) -> dict[str, Any]:
        """A packed weight cannot be copied or pickled, so a copy computes the plain way."""
        return vars(self) | {"weight": None}
