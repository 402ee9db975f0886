"""Where heads read only the first token, the last layer of a BERT need compute no other."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

_FAMILIES = ("bert", "roberta", "xlm-roberta", "camembert")


def is_bert(body: Any) -> bool:
    config = body.config
    plain = config.model_type in _FAMILIES and not config.is_decoder and not config.chunk_size_feed_forward
    return plain and config._attn_implementation == "sdpa"


def allow_first_only(body: Any) -> None:
    """From now on `body(..., first_only=True)` gives (B, 1, D)."""
    last = body.encoder.layer[-1]
    last.attention = _LastAttention(last.attention).train(last.training)


class _LastAttention(nn.Module):
    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.self, self.output = attention.self, attention.output  # under the names that the weights have

    def forward(self, states: Tensor, mask: Tensor | None, first_only: bool = False, **options: Any) -> tuple[Any, ...]:
        inner = self.self
        if not first_only:
            return self.output(inner(states, attention_mask=mask, **options)[0], states), None
        first = states[:, :1]
        query, key, value = (
            part.unflatten(-1, (inner.num_attention_heads, -1)).transpose(1, 2)
            for part in (inner.query(first), inner.key(states), inner.value(states))
        )
        visible, rate = None if mask is None else mask[:, :, :1], inner.dropout.p if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(query, key, value, visible, rate)
        return self.output(mixed.transpose(1, 2).flatten(2), first), None
