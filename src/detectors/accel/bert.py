"""BERT's family: no padding when a CPU only scores, and a last layer that can finish the first token alone."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation

from detectors.accel.kernels import attend, packed, packed_linear
from detectors.accel.packing import is_plain, is_small, merged_weight

_FAMILIES = ("bert", "roberta", "xlm-roberta", "camembert")


def is_bert(model: Any) -> bool:
    config: Any = getattr(model, "config", None)
    plain = getattr(config, "model_type", None) in _FAMILIES and not config.is_decoder
    return plain and not config.chunk_size_feed_forward and config._attn_implementation == "sdpa"


class FastBert:
    def __init__(self, backbone: Any) -> None:
        self._backbone, layers = backbone, backbone.encoder.layer
        self._copies: dict[torch.dtype, tuple[list[_UnpaddedLayer], _FirstTokenAttention]] = {}
        for layer in layers:
            if not isinstance(layer.attention, _Attention):
                layer.attention = _Attention(layer.attention, layer is layers[-1]).train(layer.training)
        gelu = all(type(layer.intermediate.intermediate_act_fn) is GELUActivation for layer in layers)
        plain = all(is_plain(layer.output.dense) for layer in layers)
        self.unpads = gelu and plain and backbone.device.type == "cpu" and is_small(backbone)

    def __getstate__(self) -> dict[str, Any]:
        """Packed weights cannot be copied or pickled, and are made anew when needed."""
        return vars(self) | {"_copies": {}}

    def __call__(self, ids: Tensor, mask: Tensor, padded: bool, dtype: torch.dtype, first_only: bool) -> Tensor:
        """The last hidden state, (B, T, D), or (B, 1, D) with `first_only`."""
        if self.unpads and not (torch.is_grad_enabled() or self._backbone.training):
            return self._unpadded(ids, mask, dtype, first_only)
        self._copies = {}  # the weights are about to change
        # One row of the mask stands for all, where transformers would make T of them.
        rows = mask[:, None, None] if padded else None
        return self._backbone(input_ids=ids, attention_mask=rows, first_only=first_only).last_hidden_state

    @torch.autocast("cpu", enabled=False)
    def _unpadded(self, ids: Tensor, mask: Tensor, dtype: torch.dtype, first_only: bool) -> Tensor:
        if dtype not in self._copies:
            layers = self._backbone.encoder.layer
            copies = [_UnpaddedLayer(layer, dtype) for layer in layers]
            self._copies = {dtype: (copies, _FirstTokenAttention(layers[-1].attention.self))}
        lengths, states = mask.sum(1).tolist(), self._backbone.embeddings(input_ids=ids)[mask]
        (*lower, last), attend_first = self._copies[dtype]
        for layer in lower:
            states = layer(states, lengths)
        if first_only:
            firsts = torch.stack([window[0] for window in states.split(lengths)])
            return last.after_attention(firsts, attend_first(firsts, states.float().split(lengths)))[:, None]
        return nn.utils.rnn.pad_sequence(list(last(states, lengths).split(lengths)), batch_first=True)


class _Attention(nn.Module):
    def __init__(self, attention: Any, is_last: bool) -> None:
        super().__init__()
        self.self, self.output = attention.self, attention.output  # under the names that the weights have
        self.is_last = is_last

    def forward(self, states: Tensor, mask: Tensor | None, first_only: bool = False, **_: Any) -> tuple[Tensor, None]:
        inner, query_states = self.self, states[:, :1] if first_only and self.is_last else states
        query, key, value = (
            part.unflatten(-1, (inner.num_attention_heads, -1)).transpose(1, 2)
            for part in (inner.query(query_states), inner.key(states), inner.value(states))
        )
        attended = attend(query, key, value, mask, inner.dropout.p if self.training else 0.0)
        return self.output(attended.transpose(1, 2).flatten(2), query_states), None


class _UnpaddedLayer:
    """A layer over all tokens of a batch in one matrix, with copies of its weights in `dtype`."""

    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        inner, outer = layer.attention.self, layer.attention.output
        self.heads, self.norms = inner.num_attention_heads, (outer.LayerNorm, layer.output.LayerNorm)
        self.qkv = _PackedLinear([inner.query, inner.key, inner.value], dtype)
        self.output, self.down = _PackedLinear([outer.dense], dtype), _PackedLinear([layer.output.dense], dtype)
        self.up = _PackedLinear([layer.intermediate.dense], dtype, gelu=True)

    def __call__(self, states: Tensor, lengths: list[int]) -> Tensor:
        windows = self.qkv(states).unflatten(1, (3, 1, self.heads, -1)).permute(1, 2, 3, 0, 4).split(lengths, 3)
        attended = [attend(query, key, value, None, 0.0)[0].transpose(0, 1) for query, key, value in windows]
        return self.after_attention(states, torch.cat(attended).flatten(1))

    def after_attention(self, states: Tensor, attended: Tensor) -> Tensor:
        states = self.norms[0](states.add_(self.output(attended)))
        return self.norms[1](states.add_(self.down(self.up(states))))


class _FirstTokenAttention:
    """With one query a window, keys and values need not be made: their weights are applied on the query's side."""

    def __init__(self, inner: Any) -> None:
        self.query, self.value_bias = _PackedLinear([inner.query], torch.float32), inner.value.bias.float()
        self.keys, self.values = (
            merged_weight(layer).float().unflatten(0, (inner.num_attention_heads, -1))
            for layer in (inner.key, inner.value)
        )

    def __call__(self, firsts: Tensor, windows: Sequence[Tensor]) -> Tensor:
        heads, width, _ = self.keys.shape
        queries = self.query(firsts).unflatten(1, (heads, width)).transpose(0, 1) * width**-0.5
        absorbed = (queries @ self.keys).unbind(1)  # the keys' bias adds the same to all of a query's scores
        means = [(query @ window.t()).softmax(-1) @ window for query, window in zip(absorbed, windows, strict=True)]
        return (torch.stack(means, 1) @ self.values.mT).transpose(0, 1).flatten(1) + self.value_bias


class _PackedLinear:
    """Linear layers of one input, side by side."""

    def __init__(self, layers: Sequence[Any], dtype: torch.dtype, gelu: bool = False) -> None:
        self.weight = packed(torch.cat([merged_weight(layer) for layer in layers]).to(dtype))
        self.bias, self.gelu = torch.cat([layer.bias for layer in layers]).to(dtype), gelu

    def __call__(self, inputs: Tensor) -> Tensor:
        return packed_linear(inputs.to(self.bias.dtype), self.weight, self.bias, self.gelu)
