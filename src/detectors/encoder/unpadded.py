"""BERT's family on a CPU when nothing is learned: all tokens in one matrix, with no padding and few calls."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation

from detectors.encoder.packing import is_plain, merged_weight
from detectors.kernels import attend, packed, packed_times


class UnpaddedBert:
    """Holds copies of the layers' weights in `dtype`, so it is of no use once they change."""

    def __init__(self, body: Any, dtype: torch.dtype) -> None:
        self.dtype, self._embeddings = dtype, body.embeddings
        self._layers = [_Layer(layer, dtype) for layer in body.encoder.layer]
        self._first_token = _FirstTokenAttention(body.encoder.layer[-1].attention.self)

    @staticmethod
    def suits(body: Any) -> bool:
        layers = body.encoder.layer
        gelu = all(type(layer.intermediate.intermediate_act_fn) is GELUActivation for layer in layers)
        return gelu and all(is_plain(layer.output.dense) for layer in layers)

    def __call__(self, ids: Tensor, mask: Tensor, first_only: bool) -> Tensor:
        """(B, T, D), with zeros for padding, or (B, 1, D)."""
        lengths, states = mask.sum(1).tolist(), self._embeddings(input_ids=ids)[mask]
        for layer in self._layers[:-1]:
            states = layer.every_token(states, lengths)
        if first_only:
            firsts = torch.stack([window[0] for window in states.split(lengths)])
            attended = self._first_token(firsts, states.float().split(lengths))
            return self._layers[-1].after_attention(firsts, attended)[:, None]
        states = self._layers[-1].every_token(states, lengths)
        return nn.utils.rnn.pad_sequence(list(states.split(lengths)), batch_first=True)


class _Product:
    """Linear layers of one input, side by side."""

    def __init__(self, layers: Sequence[Any], dtype: torch.dtype, gelu: bool = False) -> None:
        self.weight = packed(torch.cat([merged_weight(layer) for layer in layers]).to(dtype))
        self.bias, self.gelu = torch.cat([layer.bias for layer in layers]).to(dtype), gelu

    def __call__(self, inputs: Tensor) -> Tensor:
        return packed_times(inputs.to(self.bias.dtype), self.weight, self.bias, self.gelu)


class _Layer:
    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        inner, outer = layer.attention.self, layer.attention.output
        self.heads, self.norms = inner.num_attention_heads, (outer.LayerNorm, layer.output.LayerNorm)
        self.project = _Product([inner.query, inner.key, inner.value], dtype)
        self.mix, self.contract = _Product([outer.dense], dtype), _Product([layer.output.dense], dtype)
        self.expand = _Product([layer.intermediate.dense], dtype, gelu=True)

    def every_token(self, states: Tensor, lengths: list[int]) -> Tensor:
        projected = self.project(states).unflatten(1, (3, 1, self.heads, -1)).permute(1, 2, 3, 0, 4)
        mixed = [
            attend(query, key, value, None, 0.0)[0].transpose(0, 1) for query, key, value in projected.split(lengths, 3)
        ]
        return self.after_attention(states, torch.cat(mixed).flatten(1))

    def after_attention(self, states: Tensor, attended: Tensor) -> Tensor:
        states = self.norms[0](states.add_(self.mix(attended)))
        return self.norms[1](states.add_(self.contract(self.expand(states))))


class _FirstTokenAttention:
    """With one query a window, keys and values need not be made: their weights are applied on the query's side."""

    def __init__(self, inner: Any) -> None:
        self.query, self.value_bias = _Product([inner.query], torch.float32), inner.value.bias.float()
        self.keys, self.values = (
            merged_weight(layer).float().unflatten(0, (inner.num_attention_heads, -1))
            for layer in (inner.key, inner.value)
        )

    def __call__(self, firsts: Tensor, windows: Sequence[Tensor]) -> Tensor:
        heads, width, _ = self.keys.shape
        queries = self.query(firsts).unflatten(1, (heads, width)).transpose(0, 1) * width**-0.5
        # The keys' bias adds the same to all of a query's scores.
        asking = (queries @ self.keys).unbind(1)
        means = [(own @ window.t()).softmax(-1) @ window for own, window in zip(asking, windows, strict=True)]
        return (torch.stack(means, 1) @ self.values.mT).transpose(0, 1).flatten(1) + self.value_bias
