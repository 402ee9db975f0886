"""RMSNorm on a GPU as one kernel, without the wait for a compiler."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Others, such as Gemma's, differ in their formula.
_PLAIN_NORMS = ("LlamaRMSNorm", "MistralRMSNorm", "MixtralRMSNorm", "Phi3RMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")


def fuse_norms(backbone: nn.Module) -> None:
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
