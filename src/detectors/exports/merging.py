"""An encoder as a plain transformers model, with its adapters folded in."""

from typing import Any, cast

import torch
from torch import nn

from detectors.encoder.module import Encoder
from detectors.encoder.rows import folded_tables
from detectors.encoder.tuning import is_adapter, named_weights


@torch.no_grad()
def merged(encoder: Encoder) -> Any:
    """The weights that the encoder computes with, in fp32. They share memory with its own where they are the same.

    An adapter that was trained over quantised weights has learned their rounding, so it is added to those weights,
    expanded. Added to the unrounded base it would make another model, and rounded again it would be lost.
    """
    from peft.tuners.lora import LoraLayer  # slow to import, and an untuned encoder is copied as it is
    from peft.utils.integrations import dequantize_module_weight

    backbone = encoder.loaded()
    plain = encoder.source.load(torch.device("cpu"), "auto", quantize=False)
    weights = {name: weight for name, weight in named_weights(backbone).items() if not is_adapter(name)}
    state = {name: weight.detach() for name, weight in weights.items()} | folded_tables(backbone)
    for name, module in backbone.named_modules():
        layer = module.get_base_layer() if isinstance(module, LoraLayer) else module
        if name.endswith(".base_layer") or (key := f"{name}.weight") not in state:
            continue
        if type(weights[key]) is not nn.Parameter:
            state[key] = dequantize_module_weight(layer)
        if isinstance(module, LoraLayer):
            state[key] = state[key].float() + cast(Any, module).get_delta_weight("default")
    for name, parameter in plain.named_parameters():
        parameter.data = state[name].float()
    plain.config.dtype = torch.float32
    return plain.float().eval()
