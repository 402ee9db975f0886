"""Keeping a GPU on matrix products, without the wait for a compiler."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Others, such as Gemma's, differ in their formula.
_PLAIN_NORMS = ("LlamaRMSNorm", "MistralRMSNorm", "MixtralRMSNorm", "Phi3RMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")


def suit_gpu(body: nn.Module) -> None:
    # cuDNN's attention makes a plan for each new shape, and nearly every batch of texts has one. This is set for the
    # process, so that gradient checkpointing's second pass takes the same kernel as the first.
    torch.backends.cuda.enable_cudnn_sdp(False)
    for module in body.modules():
        kind: type = type(module)
        if kind.__name__ in _PLAIN_NORMS:
            module.__class__ = _fused(kind)


@functools.cache
def _fused(norm: type) -> type:
    """One kernel, where transformers' norm goes through memory six times, mostly in fp32."""

    def forward(self: Any, states: Tensor) -> Tensor:
        with torch.autocast(states.device.type, enabled=False):
            return functional.rms_norm(states, self.weight.shape, self.weight.to(states.dtype), self.variance_epsilon)

    return type(f"Fused{norm.__name__}", (norm,), {"forward": forward})
