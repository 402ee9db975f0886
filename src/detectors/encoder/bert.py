"""Quicker attention for BERT's family, whose last layer need compute only the first token if heads read no other."""

from typing import Any

from torch import Tensor, nn

from detectors.kernels import attend

_FAMILIES = ("bert", "roberta", "xlm-roberta", "camembert")


def is_bert(body: Any) -> bool:
    config = body.config
    plain = config.model_type in _FAMILIES and not config.is_decoder and not config.chunk_size_feed_forward
    return plain and config._attn_implementation == "sdpa"


def replace_attention(body: Any) -> None:
    """From now on `body` takes a mask of shape (B, 1, 1, T), and gives (B, 1, D) when told `first_only=True`."""
    for layer in body.encoder.layer:
        layer.attention = _Attention(layer.attention, layer is body.encoder.layer[-1]).train(layer.training)


class _Attention(nn.Module):
    def __init__(self, attention: Any, is_last: bool) -> None:
        super().__init__()
        self.self, self.output = attention.self, attention.output  # under the names that the weights have
        self.is_last = is_last

    def forward(self, states: Tensor, mask: Tensor | None, first_only: bool = False, **_: Any) -> tuple[Tensor, None]:
        inner, asking = self.self, states[:, :1] if first_only and self.is_last else states
        query, key, value = (
            part.unflatten(-1, (inner.num_attention_heads, -1)).transpose(1, 2)
            for part in (inner.query(asking), inner.key(states), inner.value(states))
        )
        mixed = attend(query, key, value, mask, inner.dropout.p if self.training else 0.0)
        return self.output(mixed.transpose(1, 2).flatten(2), asking), None
