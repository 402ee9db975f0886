"""Keeping a GPU on matrix products, without the wait for a compiler."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Others, such as Gemma's, differ in their formula.
_PLAIN_NORMS = ("LlamaRMSNorm", "MistralRMSNorm", "MixtralRMSNorm", "Phi3RMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")


def patch_for_cuda(backbone: nn.Module) -> None:
    # cuDNN's attention makes a plan for each new shape, and nearly every batch of texts has one. This is set for the
    # process, so that gradient checkpointing's second pass takes the same kernel as the first.
    torch.backends.cuda.enable_cudnn_sdp(False)
    for name, module in list(backbone.named_modules()):
        if type(module).__name__ in _PLAIN_NORMS:
            backbone.set_submodule(name, FusedRMSNorm(module).train(module.training))


class FusedRMSNorm(nn.Module):
    """One kernel, where transformers' norm goes through memory six times, mostly in fp32."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight, self.variance_epsilon = norm.weight, norm.variance_epsilon

    def forward(self, states: Tensor) -> Tensor:
        with torch.autocast(states.device.type, enabled=False):
            return functional.rms_norm(states, self.weight.shape, self.weight.to(states.dtype), self.variance_epsilon)
