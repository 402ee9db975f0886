"""LoRA on a CPU as one product with the merged weight.

peft scales the adapter's output and adds it to the layer's, forward and backward. Each of those passes goes through
memory, and together they take a tenth of a small encoder's step.
"""

from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn

from detectors.accel.kernels import FastLinear, linear, weight_gradient


def fuse_adapter(layer: nn.Module) -> None:
    if type(layer) is lora.Linear and type(layer.base_layer) in (nn.Linear, FastLinear):
        layer.__class__ = FusedLora


class FusedLora(lora.Linear):
    def forward(self: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # Under autocast peft would widen the input to fp32, only for the product to narrow it again.
        self.cast_input_dtype_enabled = not torch.is_autocast_enabled(x.device.type)
        base, down, up = self.base_layer, self.lora_A["default"].weight, self.lora_B["default"].weight
        drops = self.training and isinstance(self.lora_dropout["default"], nn.Dropout)
        # Merging costs as much as this many rows of the plain way, whatever the input.
        few = x.numel() < 4 * len(down) * base.in_features
        plain = base.weight.is_cpu and base.weight.dtype == torch.float32 and not base.weight.requires_grad
        if drops or few or not plain or torch.compiler.is_compiling():
            return super().forward(x, *args, **kwargs)
        if torch.is_autocast_enabled("cpu"):
            x = x.to(torch.get_autocast_dtype("cpu"))
        return _Merged.apply(x, base.weight, base.bias, down, up * self.scaling["default"])


class _Merged(torch.autograd.Function):
    """Products are in the inputs' format."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor) -> Tensor:
        down, up = down.to(inputs.dtype), up.to(inputs.dtype)
        context.save_for_backward(inputs, weight, down, up)  # not the merged weight, a second copy of the model
        return linear(inputs, _merged(weight, down, up), None if bias is None else bias.to(inputs.dtype)).detach()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, down, up = context.saved_tensors
        gradient = gradient.contiguous()
        return (
            linear(gradient, _merged(weight, down, up).t()) if context.needs_input_grad[0] else None,
            None,
            None,
            weight_gradient(linear(gradient, up.t()), inputs),
            weight_gradient(gradient, linear(inputs, down)),
        )


def _merged(weight: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """Added before it is rounded, or a small update would be lost."""
    return (weight + up @ down).to(up.dtype)
