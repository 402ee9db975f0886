"""The encoder as a module. Its weights load when first needed, which a warm cache makes never."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from detectors.batch import Features, Window, padding_mask
from detectors.encoder.bert import is_bert, replace_attention
from detectors.encoder.gpu import patch_for_cuda
from detectors.encoder.packing import is_small, pack, unpack
from detectors.encoder.rows import CHANGES, TOKENS, is_rows, plain_table, restore_rows
from detectors.encoder.source import Source
from detectors.encoder.tuning import add_adapter, is_adapter, named_weights, unfreeze
from detectors.encoder.unpadded import UnpaddedBert
from detectors.errors import InputError
from detectors.kernels import speed_up
from detectors.precision import Precision


class Encoder(nn.Module):
    def __init__(self, source: Source, device: torch.device, precision: Precision) -> None:
        super().__init__()
        self.source, self.device, self.precision = source, device, precision
        self.body: Any = None
        self.frozen = True
        self._tuned: set[str] = set()  # the weights that differ from the pretrained ones
        self._unpadded: UnpaddedBert | None = None
        self._may_unpad = False

    def __getstate__(self) -> dict[str, Any]:
        """Packed weights cannot be copied or pickled, and are made anew when needed."""
        return super().__getstate__() | {"_unpadded": None}

    def loaded(self) -> Any:
        if self.body is None:
            with torch.inference_mode(False), torch.random.fork_rng([]):
                self.body = self.source.load(self.device, self.precision.exact).eval()
            speed_up(self.body)
            if is_bert(self.body):
                replace_attention(self.body)
                self._may_unpad = self.device.type == "cpu" and is_small(self.body) and UnpaddedBert.suits(self.body)
            if self.device.type == "cuda":
                patch_for_cuda(self.body)
        return self.body

    def settle(self) -> None:
        """Load the weights, and make scoring quicker until they next change."""
        if self.pads():
            pack(self.body)

    def pads(self) -> bool:
        """Whether, in scoring, a batch costs as much as if all its windows were the longest."""
        self.loaded()
        return not self._may_unpad

    def unsettle(self) -> None:
        """Drop the copies of the weights that scoring made, as the weights are about to change."""
        unpack(self.loaded())
        self._unpadded = None

    def release(self) -> None:
        """Free the weights, if they can be loaded again."""
        if not self._tuned:
            self.body = self._unpadded = None

    def forward(
        self, windows: Sequence[Window], dtype: torch.dtype | None = None, first_only: bool = False
    ) -> Features:
        """The states of the layer that is read, computed in `dtype`.

        With `first_only`, the features may hold no more than `pool("first")` needs.
        """
        dtype = dtype or self.precision.exact
        mask = padding_mask(windows)
        ids = torch.full(mask.shape, getattr(self.source.architecture, "pad_token_id", None) or 0).clamp(min=0)
        ids[mask] = torch.from_numpy(np.concatenate([window.ids for window in windows])).long()
        body = self.loaded()
        learning = torch.is_grad_enabled() and not self.frozen
        if learning or self.training:
            self._unpadded = None
        elif self._may_unpad:
            with torch.no_grad():
                if self._unpadded is None or self._unpadded.dtype != dtype:
                    self._unpadded = UnpaddedBert(body, dtype)
                return Features(mask, self._unpadded(ids, mask, first_only).to(dtype))
        # Padding is on the right, where a causal model never looks. With no mask, attention takes its quickest kernel.
        masked = not self.source.is_causal and not mask.all()
        ids, mask = ids.to(self.device), mask.to(self.device)
        inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": mask.long() if masked else None}
        if is_bert(body):
            # One row of the mask stands for all, where transformers would make T of them.
            inputs |= {"attention_mask": mask[:, None, None] if masked else None, "first_only": first_only}
        # On a CPU, fused attention's backward pass in bf16 takes longer than all the rest of a step.
        plain = learning and dtype == torch.bfloat16 and self.device.type == "cpu"
        plain &= not self.source.config.gradient_checkpointing  # its second pass would run outside this choice
        with (
            torch.set_grad_enabled(learning),
            sdpa_kernel(SDPBackend.MATH) if plain else nullcontext(),
            torch.autocast(self.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16),
        ):
            states = body(**inputs).last_hidden_state
        return Features(mask, states.to(dtype))

    def train(self, mode: bool = True) -> "Encoder":
        """A frozen encoder has no dropout, so that it is a function of the text."""
        return super().train(mode and not self.frozen)

    def tune(self, part: str, layers: int = 0, tokens: np.ndarray | None = None) -> None:
        """Choose what trains from now on: one of `PARTS`.

        With `tokens`, no other token's embedding learns.
        """
        self.frozen = part == "heads"
        if self.frozen and self.body is None:
            return
        self.unsettle()
        rows = None if tokens is None else torch.from_numpy(tokens.astype(np.int64))
        self._tuned |= unfreeze(self.loaded(), part, layers, self.source.config.lora, rows)
        if self.source.config.gradient_checkpointing and not self.frozen:
            self.body.activation_checkpointing_enable({"use_reentrant": False})
            self.body.disable_input_require_grads()  # it would send gradients through every frozen layer
        self.train(self.training)

    def tuned_weights(self) -> dict[str, Tensor]:
        weights = named_weights(self.body) if self._tuned else {}
        tuned: dict[str, Tensor] = {name: weights[name] for name in sorted(self._tuned)}
        for name in filter(is_rows, self._tuned):
            tuned[name.removesuffix(CHANGES) + TOKENS] = plain_table(self.body).row_tokens
        return tuned

    def load_tuned(self, state: Mapping[str, Tensor]) -> None:
        if not state:
            return
        self.unsettle()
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
        self.train(self.training)

    def identity(self) -> str:
        """Changes whenever the features of given tokens would, number format apart."""
        config = self.source.config
        digest = xxhash.xxh3_128(f"{self.source.identity} {config.layer} {config.quantization}".encode())
        for name, weight in self.tuned_weights().items():
            digest.update(f"{name} {config.lora.alpha}".encode())
            digest.update(weight.detach().cpu().numpy().tobytes())
        return digest.hexdigest()
