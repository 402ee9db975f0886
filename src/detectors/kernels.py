"""Making torch quick on a CPU, in the same fp32.

MKL, which torch multiplies with, does not use AVX-512 on AMD's processors. oneDNN, also part of torch, does.
"""

import ctypes
import os
import platform
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

# oneDNN keeps a kernel for each of the last 1,024 shapes, GELU's among them. Nearly every batch of texts has a new
# shape, and the kept kernels cut the heap's free space into gigabytes of pieces too small for a tensor.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "24")
os.environ.setdefault("LRU_CACHE_CAPACITY", "24")

_LEAST_PRODUCTS = 4_000_000  # below this, making a kernel costs more than it saves
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def speed_up(model: nn.Module) -> None:
    """Switch the model's plain linear layers to oneDNN, where that gains. Their weights and names stay as they are."""
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.weight.is_cpu:
            _keep_freed_memory()
            if _onednn_is_faster():
                layer.__class__ = FastLinear


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        if (
            torch.compiler.is_compiling()
            or torch.is_autocast_enabled("cpu")
            or not input.is_cpu
            or not input.dtype == weight.dtype == torch.float32
            or input.numel() * self.out_features < _LEAST_PRODUCTS
        ):
            return super().forward(input)
        return (_Product.apply if torch.is_grad_enabled() else _times)(input, weight, self.bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs if context.needs_input_grad[1] else None, weight)
        return _times(inputs, weight, bias).detach()  # autograd forbids changing a view made here in place

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        of_inputs, of_weight, of_bias = context.needs_input_grad
        gradient = gradient.contiguous()
        rows = gradient.view(-1, len(weight))
        return (
            _times(gradient, weight.t()) if of_inputs else None,
            _summed_products(rows, inputs.reshape(len(rows), -1)) if of_weight else None,
            rows.sum(0) if of_bias else None,
        )


def _times(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


def _summed_products(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`. The first operand is copied to be transposed, so that is the narrower one."""
    if left.shape[1] <= right.shape[1]:
        return _times(left.t(), right.contiguous().t())
    return _times(right.t(), left.t()).t().contiguous()


@cache
def _onednn_is_faster() -> bool:
    cpu = torch.cpu.get_capabilities()
    libraries = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return libraries and "AMD" in cpu.get("cpu_name", "") and bool(cpu.get("avx512_f"))


@cache
def _keep_freed_memory() -> None:
    """Else glibc returns each batch's tensors to the system, and the next batch faults them in page by page."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
