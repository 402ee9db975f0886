"""Choosing number formats from the hardware."""

import logging
from dataclasses import dataclass
from functools import cache

import torch

from detectors.settings import require_choice

log = logging.getLogger(__name__)

_FORMATS = {"fp32": torch.float32, "bf16": torch.bfloat16}


@cache
def default_device() -> torch.device:
    """A CUDA GPU or the CPU. No other accelerator has been tested."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    if found := torch.cuda.device_count():  # the driver counts them even if it is too old to run them
        log.warning(
            "This machine has %d GPUs that torch cannot use, so the CPU will do the work. Is the driver too old for "
            "CUDA %s? Update it, or install a build of torch for the version that `nvidia-smi` shows.",
            *(found, torch.version.cuda),
        )
    return torch.device("cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the device multiplies it natively. Emulated, it is a hundred times slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(features.get("amx_bf16") or features.get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


@dataclass(frozen=True)
class Precision:
    """The encoder's number formats. Trainable weights and losses are always fp32."""

    eval_dtype: torch.dtype
    """For frozen weights, and for scoring."""
    cache_dtype: torch.dtype
    """For a frozen encoder's pass over the training rows."""
    train_dtype: torch.dtype
    """For passes that gradients flow through."""

    @classmethod
    def choose(cls, setting: str, device: torch.device, exact_gradients: bool = False) -> "Precision":
        require_choice("precision", setting, ["auto", *_FORMATS])
        if setting != "auto":
            return cls(*[_FORMATS[setting]] * 3)
        fast = fast_dtype(device)
        # In fp32, a CPU's score for a text is the same in any batch and on any other CPU.
        eval_dtype = torch.float32 if device.type == "cpu" else fast
        return cls(eval_dtype, fast, eval_dtype if exact_gradients else fast)
