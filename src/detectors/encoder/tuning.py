"""Which of a transformer's parameters train: adapters, its top layers, or all."""

from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from detectors.encoder.config import LoraConfig
from detectors.encoder.rows import freeze_other_rows, is_rows, open_rows, plain_table
from detectors.errors import InputError
from detectors.settings import suggest


def is_adapter(name: str) -> bool:
    return ".lora_" in name


def named_weights(backbone: nn.Module) -> dict[str, nn.Parameter]:
    """The parameters, under names that do not change when an adapter wraps their layer."""
    return {name.replace(".base_layer.", "."): parameter for name, parameter in backbone.named_parameters()}


def blocks(backbone: Any) -> tuple[str, nn.ModuleList]:
    """The stack of transformer layers, and its name."""
    for name, module in backbone.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == backbone.config.num_hidden_layers:
            return name, module
    raise InputError(f"{type(backbone).__name__} has no stack of separate layers. Train `heads` or `all` with it.")


def add_adapter(backbone: Any, config: LoraConfig) -> None:
    """Wrap the target layers with LoRA, unless they are wrapped already."""
    if any(map(is_adapter, named_weights(backbone))):
        return
    import peft  # slow to import, and most scoring does without it

    prefix, stack = blocks(backbone)
    linear = {
        name: layer for name, layer in stack.named_modules(prefix=prefix) if isinstance(layer, nn.Linear | Conv1D)
    }
    for target in config.targets:
        if not any(name.endswith(f".{target}") for name in linear):
            hint = suggest(target, {name.rpartition(".")[2] for name in linear})
            raise InputError(f"encoder.lora.targets: '{target}' matches no layer of {type(backbone).__name__}. {hint}")
    vocabulary = [name for name, layer in backbone.named_modules() if layer is backbone.get_input_embeddings()]
    settings = peft.LoraConfig(
        r=config.rank,
        lora_alpha=config.alpha,  # type: ignore[arg-type]
        lora_dropout=config.dropout,
        target_modules=[*(config.targets or linear), *(vocabulary if config.embeddings else [])],
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in linear.values()),
    )
    peft.inject_adapter_in_model(settings, backbone)


def unfreeze(backbone: Any, part: str, layers: int, lora: LoraConfig, tokens: Tensor | None = None) -> set[str]:
    """Make `part` trainable, in fp32, and freeze the rest. Returns the names that train.

    With `tokens`, no other token's embedding learns.
    """
    table = None if tokens is None or part != "all" else plain_table(backbone)
    if tokens is not None and table is not None:
        open_rows(table, tokens)
    if part == "lora":
        add_adapter(backbone, lora)
    if tokens is not None:
        freeze_other_rows(backbone, tokens)
    weights = named_weights(backbone)
    if part == "top":
        top = {id(parameter) for block in blocks(backbone)[1][-layers:] for parameter in block.parameters()}
        chosen = {name for name, parameter in weights.items() if id(parameter) in top}
    else:
        chosen = {name for name in weights if part == "all" or (part == "lora" and is_adapter(name))}
    if table is not None:
        chosen = {name for name in weights if is_rows(name) or (name in chosen and weights[name] is not table.weight)}
    for name, parameter in weights.items():
        if name in chosen or part == "all":  # FSDP wants one number format
            parameter.data = parameter.data.float()
        parameter.requires_grad_(name in chosen)
    return chosen
