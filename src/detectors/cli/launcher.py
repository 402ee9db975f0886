"""The settings of accelerate's launcher that training cannot honour. Ignoring one would train something else."""

import os

from detectors.errors import InputError

_PLAIN = "Launch with --multi_gpu, or with --use_fsdp to shard a fully unfrozen encoder."
_OFF = ("false",)
_SHARDED = ("full_shard", "1", "true", "none")
# The variable that the launcher sets: the setting's name in its config, the values that are honoured, and a remedy.
_SETTINGS = {
    "ACCELERATE_USE_DEEPSPEED": ("distributed_type: DEEPSPEED", _OFF, _PLAIN),
    "ACCELERATE_USE_MEGATRON_LM": ("distributed_type: MEGATRON_LM", _OFF, _PLAIN),
    "ACCELERATE_USE_PARALLELISM_CONFIG": ("parallelism_config", _OFF, _PLAIN),
    "ACCELERATE_MIXED_PRECISION": (
        "mixed_precision: {}",
        ("no", "bf16"),
        "Pass --mixed_precision no; precision= chooses.",
    ),
    "ACCELERATE_DYNAMO_BACKEND": ("dynamo_backend: {}", ("no",), "Pass --dynamo_backend no."),
    "ACCELERATE_GRADIENT_ACCUMULATION_STEPS": (
        "gradient_accumulation_steps: {}",
        ("1", "auto"),
        "Leave it out: a phase's batch_tokens is the whole batch, and micro_tokens= divides it.",
    ),
    "FSDP_OFFLOAD_PARAMS": ("fsdp_offload_params", _OFF, "Turn it off."),
    "FSDP_ACTIVATION_CHECKPOINTING": (
        "fsdp_activation_checkpointing",
        _OFF,
        "Use encoder.gradient_checkpointing=true.",
    ),
    "FSDP_ACTIVATION_CHECKPOINTING_OFFLOAD": ("fsdp_activation_checkpointing_offload", _OFF, "Turn it off."),
    "FSDP_IGNORED_MODULES": ("fsdp_ignored_modules", ("none",), "Leave it out."),
    "FSDP_SHARDING_STRATEGY": ("fsdp_sharding_strategy: {}", _SHARDED, "Use FULL_SHARD."),
    "FSDP_RESHARD_AFTER_FORWARD": ("fsdp_reshard_after_forward: {}", _SHARDED, "Set it to true."),
}


def require_honoured_settings() -> None:
    """Call it before joining the other processes, as some of these settings change how they join."""
    for variable, (name, honoured, remedy) in _SETTINGS.items():
        if (value := os.environ.get(variable)) and value.lower() not in honoured:
            raise InputError(
                f"The launcher asks for {name.format(value)}, which training does not support. {remedy} "
                "A bare `accelerate launch` takes its settings from the file that `accelerate config` saved."
            )
