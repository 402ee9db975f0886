"""Matrix products, attention and dropout on a CPU.

MKL, which torch multiplies fp32 with, does not use AVX-512 on AMD's processors. oneDNN, also part of torch, does.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEAST_PRODUCTS = 4_000_000  # below this, making a kernel costs more than it saves
_LONG_TOKENS = 224  # from here on, a call for each attention head beats torch's one call through MKL
_PIECE_SCORES = 1 << 19
_USUAL_ROWS = 2048


def is_cpu_fp32(inputs: Tensor, weight: Tensor) -> bool:
    """Whether a product of these is computed here and now in fp32, and not traced for an export."""
    plain = inputs.is_cpu and inputs.dtype == weight.dtype == torch.float32
    return plain and not torch.is_autocast_enabled("cpu") and not torch.compiler.is_compiling()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer's output, with no gradient."""
    if inputs.dtype != torch.float32 or not _gains(inputs, weight):
        return functional.linear(inputs, weight, bias)
    return _onednn(inputs, weight, bias)


def packed(weight: Tensor) -> Tensor:
    """A linear layer's weight for `packed_linear`. oneDNN would otherwise rearrange it at every call."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS) if onednn_is_faster() else weight


def packed_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Tensor:
    if weight.is_mkldnn:
        return _onednn(inputs, weight, bias, gelu)
    output = functional.linear(inputs, weight, bias)
    return functional.gelu(output) if gelu else output


def weight_gradient(left: Tensor, right: Tensor) -> Tensor:
    """(M, N) from (..., M) and (..., N): a weight's gradient."""
    left, right = (values.contiguous().view(-1, values.shape[-1]) for values in (left, right))
    if left.dtype != torch.float32:
        return left.t() @ right
    # The first operand is copied to be transposed, so that is the narrower one.
    if left.shape[1] <= right.shape[1]:
        return linear(left.t(), right.t())
    return linear(right.t(), left.t()).t().contiguous()


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    """Attention over (B, H, T, d). `mask` is (B, 1, 1, T), false at the padding on the right, or (B, 1, Q, T)."""
    rows, heads, length, width = query.shape
    if query.is_cpu and query.dtype == torch.bfloat16:
        return _attend_in_pieces(query, key, value, mask, dropout)
    scoring = not dropout and not torch.is_grad_enabled() and is_cpu_fp32(query, key)
    over_itself = scoring and query.shape == value.shape and (mask is None or mask.shape[2] == 1)
    if not (over_itself and length >= _LONG_TOKENS and onednn_is_faster()):
        return functional.scaled_dot_product_attention(query, key, value, mask, dropout)
    attended = query.new_zeros(rows, length, heads, width).transpose(1, 2)
    for row, size in enumerate([length] * rows if mask is None else mask.flatten(1).sum(1).tolist()):
        queries, keys, values = (
            part.contiguous()
            for part in (query[row, :, :size] * width**-0.5, key[row, :, :size], value[row, :, :size].mT)
        )
        for head in range(heads):
            attended[row, head, :size] = _onednn(_onednn(queries[head], keys[head]).softmax(-1), values[head])
    return attended


def _attend_in_pieces(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    """A few heads at a time, so that their scores stay in the processor's cache.

    In bf16, torch's fused kernel is slower than in fp32, and its backward pass takes longer than the rest of a step.
    """
    rows, heads, length, width = query.shape
    attention_bias = query.new_zeros(rows, heads, 1 if mask is None else mask.shape[2], key.shape[2])
    if mask is not None:
        attention_bias.masked_fill_(~mask, -torch.inf)
    together = max(1, _PIECE_SCORES // (length * key.shape[2]))
    pieces = zip(*(part.flatten(0, 1).split(together) for part in (query, key, value, attention_bias)), strict=True)
    attended = [
        functional.dropout(attention_bias.baddbmm(query, key.mT, alpha=width**-0.5).softmax(-1), dropout).bmm(value)
        for query, key, value, attention_bias in pieces
    ]
    return torch.cat(attended).unflatten(0, (rows, heads))


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not (is_cpu_fp32(input, self.weight) and _gains(input, self.weight)):
            return super().forward(input)
        return (_Product.apply if torch.is_grad_enabled() else linear)(input, self.weight, self.bias)


class FastDropout(nn.Dropout):
    """Four draws from each random number, where torch spends one on each."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and input.is_cpu and input.is_floating_point()):
            return super().forward(input)
        draws = torch.empty((input.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: input.numel()].view(input.shape).ge_(min(round(self.p * 2**16), 2**16 - 1) - 2**15)
        return input * kept.to(input.dtype).div_(1 - self.p)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs if context.needs_input_grad[1] else None, weight)
        return linear(inputs, weight, bias).detach()  # autograd forbids changing a view made here in place

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        of_inputs, of_weight, of_bias = context.needs_input_grad
        gradient = gradient.contiguous()
        return (
            linear(gradient, weight.t()) if of_inputs else None,
            weight_gradient(gradient, inputs) if of_weight else None,
            gradient.view(-1, len(weight)).sum(0) if of_bias else None,
        )


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    activation, approximation = ("gelu", "none") if gelu else ("none", "")
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, activation, [], approximation)


def _gains(inputs: Tensor, weight: Tensor) -> bool:
    return inputs.numel() * weight.shape[0] >= _LEAST_PRODUCTS and onednn_is_faster()


@cache
def onednn_is_faster() -> bool:
    cpu = torch.cpu.get_capabilities()
    libraries = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return libraries and "AMD" in cpu.get("cpu_name", "") and bool(cpu.get("avx512_f"))
