"""Whether an encoder fits a device."""

import psutil
import torch

from detectors.encoder.config import EncoderConfig
from detectors.errors import InputError

_QUANTIZED_BYTES = {"4bit": 0.57, "8bit": 1.0}  # a parameter, with its share of the scales


def frozen_bytes(name: str, encoder: EncoderConfig, dtype: torch.dtype) -> float:
    """What one parameter of the weight `name` takes. Embeddings are never quantised."""
    return _QUANTIZED_BYTES[encoder.quantization] if encoder.quantization and "embed" not in name else dtype.itemsize


def device_memory(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total


def require_room(needed: float, encoder: EncoderConfig, device: torch.device, remedy: str) -> None:
    held = device_memory(device)
    if needed > 0.9 * held:
        quantized_fits = device.type == "cuda" and held > 8e9 and not encoder.quantization
        raise InputError(
            f"{encoder.name} needs {needed / 1e9:.0f} GB, and {'the GPU' if device.type == 'cuda' else 'this machine'} "
            f"has {held / 1e9:.0f} GB. {remedy}"
            f"A preset that fits is encoder={'mistral-4bit' if quantized_fits else 'minilm-multi'}."
        )
