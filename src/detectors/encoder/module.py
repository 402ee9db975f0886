"""The encoder as a module. Its weights load when first needed, which a warm cache makes never."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from detectors.accel import speed_up
from detectors.batch import Features, Window, padding_mask
from detectors.encoder.memory import frozen_bytes
from detectors.encoder.rows import CHANGES, TOKENS, is_rows, plain_table, restore_rows
from detectors.encoder.source import Source
from detectors.encoder.tuning import add_adapter, is_adapter, named_weights, unfreeze
from detectors.errors import InputError
from detectors.precision import Precision

# Not cuDNN's attention, which makes a plan for each new shape: nearly every batch of texts has one.
_SDPA_BACKENDS = {"cuda": [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]}


class Encoder(nn.Module):
    def __init__(self, source: Source, device: torch.device, precision: Precision, accel: bool = True) -> None:
        """Without `accel`, every layer runs as transformers and peft wrote it."""
        super().__init__()
        self.source, self.device, self.precision, self.accel = source, device, precision, accel
        self.backbone: Any = None
        self.frozen = True
        self._tuned: set[str] = set()  # the weights that differ from the pretrained ones
        self._fast: Any = None  # a quicker way to call the backbone, if there is one

    def loaded(self) -> Any:
        if self.backbone is None:
            with torch.inference_mode(False), torch.random.fork_rng([]):
                self.backbone = self.source.load(self.device, self.precision.eval_dtype).eval()
            self._speed_up()
        return self.backbone

    def prepare_inference(self) -> None:
        """Load the weights, and make scoring quicker until the next `tune` or `load_tuned`."""
        self.loaded()
        self._speed_up(for_inference=True)

    def pads(self) -> bool:
        """Whether, in scoring, a batch costs as much as if all its windows were the longest."""
        self.loaded()
        return not (self._fast and self._fast.unpads)

    def weight_bytes(self) -> float:
        """What the pretrained weights take, whether or not they are loaded."""
        config, dtype = self.source.config, self.precision.eval_dtype
        weights = self.source.skeleton().named_parameters()
        return sum(weight.numel() * frozen_bytes(name, config, dtype) for name, weight in weights)

    def token_bytes(self) -> int:
        """What a token of a batch takes in a pass without gradients, at 30 numbers for each channel."""
        return 30 * self.source.width * self.precision.eval_dtype.itemsize

    def release(self) -> None:
        """Free the weights, if they can be loaded again."""
        if not self._tuned:
            self.backbone = self._fast = None

    def forward(
        self, windows: Sequence[Window], dtype: torch.dtype | None = None, first_only: bool = False
    ) -> Features:
        """The states of the layer that is read, computed in `dtype`.

        With `first_only`, the features may hold no more than `pool("first")` needs.
        """
        dtype = dtype or self.precision.eval_dtype
        mask = padding_mask(windows)
        ids = torch.full(mask.shape, getattr(self.source.architecture, "pad_token_id", None) or 0).clamp(min=0)
        ids[mask] = torch.from_numpy(np.concatenate([window.ids for window in windows])).long()
        backbone, learning = self.loaded(), torch.is_grad_enabled() and not self.frozen
        # Padding is on the right, where a causal model never looks. With no mask, attention takes its quickest kernel.
        padded = not self.source.is_causal and not mask.all()
        ids, mask = ids.to(self.device), mask.to(self.device)
        # On a CPU, fused attention's backward pass in bf16 takes longer than all the rest of a step.
        plain = learning and dtype == torch.bfloat16 and self.device.type == "cpu"
        with (
            torch.set_grad_enabled(learning),
            torch.autocast(self.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16),
            _attention_kernels(self.device, plain and not self.source.config.gradient_checkpointing),
        ):
            if self._fast:
                states = self._fast(ids, mask, padded, dtype, first_only)
            else:
                states = backbone(input_ids=ids, attention_mask=mask.long() if padded else None).last_hidden_state
        return Features(mask, states.to(dtype))

    def train(self, mode: bool = True) -> "Encoder":
        """A frozen encoder has no dropout, so that it is a function of the text."""
        return super().train(mode and not self.frozen)

    def tune(self, part: str, layers: int = 0, tokens: np.ndarray | None = None) -> None:
        """Choose what trains from now on: one of `PARTS`.

        With `tokens`, no other token's embedding learns.
        """
        self.frozen = part == "heads"
        if self.frozen and self.backbone is None:
            return
        rows = None if tokens is None else torch.from_numpy(tokens.astype(np.int64))
        self._tuned |= unfreeze(self.loaded(), part, layers, self.source.config.lora, rows)
        if self.source.config.gradient_checkpointing and not self.frozen:
            contexts = partial(_checkpoint_contexts, self.device)
            self.backbone.activation_checkpointing_enable({"use_reentrant": False, "context_fn": contexts})
            self.backbone.disable_input_require_grads()  # it would send gradients through every frozen layer
        self._speed_up()
        self.train(self.training)

    def tuned_weights(self) -> dict[str, Tensor]:
        weights = named_weights(self.backbone) if self._tuned else {}
        tuned: dict[str, Tensor] = {name: weights[name] for name in sorted(self._tuned)}
        for name in filter(is_rows, self._tuned):
            tuned[name.removesuffix(CHANGES) + TOKENS] = plain_table(self.backbone).row_tokens
        return tuned

    def load_tuned(self, state: Mapping[str, Tensor]) -> None:
        if not state:
            return
        if any(map(is_adapter, state)):
            add_adapter(self.loaded(), self.source.config.lora)
        state = dict(state)
        for name in [name for name in state if name.endswith(TOKENS)]:
            changes = state.get(name.removesuffix(TOKENS) + CHANGES)
            restore_rows(plain_table(self.loaded()), state.pop(name), changes, name)
        weights = named_weights(self.loaded())
        for name, value in state.items():
            if name not in weights or weights[name].shape != value.shape:
                raise InputError(f"The stored weight '{name}' does not fit the encoder {self.source.config.name}.")
            weights[name].data = weights[name].data.float().copy_(value)
        self._tuned |= state.keys()
        self._speed_up()
        self.train(self.training)

    def identity(self) -> str:
        """Changes whenever the features of given tokens would, number format apart."""
        config = self.source.config
        digest = xxhash.xxh3_128(f"{self.source.identity} {config.layer} {config.quantization}".encode())
        digest.update(b"" if self.accel else b"stock kernels")  # they round otherwise
        for name, weight in self.tuned_weights().items():
            digest.update(f"{name} {config.lora.alpha}".encode())
            digest.update(weight.detach().cpu().numpy().tobytes())
        return digest.hexdigest()

    def _speed_up(self, for_inference: bool = False) -> None:
        if self.accel:
            self._fast = speed_up(self.backbone, for_inference)


def _attention_kernels(device: torch.device, plain: bool = False) -> AbstractContextManager[Any]:
    backends = [SDPBackend.MATH] if plain else _SDPA_BACKENDS.get(device.type)
    return sdpa_kernel(backends) if backends else nullcontext()


def _checkpoint_contexts(device: torch.device) -> tuple[AbstractContextManager[Any], ...]:
    """Checkpointing's second pass runs outside `forward`, and must take the same kernels as its first."""
    return _attention_kernels(device), _attention_kernels(device)
