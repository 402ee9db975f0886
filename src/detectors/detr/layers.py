"""The post-norm transformer layers of the decoder and of the encoder before it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from detectors.detr.config import ContextConfig

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "gelu": nn.GELU}


class NormMlp(nn.Sequential):
    """Two blocks of LayerNorm, dropout and Linear, with an activation between them."""

    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float, activation: str) -> None:
        super().__init__(
            *(nn.LayerNorm(inputs), nn.Dropout(dropout), nn.Linear(inputs, hidden), ACTIVATIONS[activation]()),
            *(nn.LayerNorm(hidden), nn.Dropout(dropout), nn.Linear(hidden, outputs)),
        )


class Attention(nn.Module):
    """Attention over projected inputs, then the output projection, residual and norm."""

    def __init__(self, config: ContextConfig) -> None:
        super().__init__()
        self.heads = config.attention_heads
        self.attend: Callable[..., Tensor] = functional.scaled_dot_product_attention
        self.weight_dropout = config.attention_dropout
        self.output = nn.Linear(config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor, queries: list[Tensor], keys: list[Tensor], values: Tensor, visible: Tensor) -> Tensor:
        """Each attention head joins its channels of all `queries`, and of all `keys`. `visible` is (B, 1 or Q, T)."""
        query, key, value = (self._by_head(parts) for parts in (queries, keys, [values]))
        rate = self.weight_dropout if self.training else 0.0
        attended = self.attend(query, key, value, visible[:, None], rate)
        return self.norm(x + self.dropout(self.output(attended.transpose(1, 2).flatten(2))))

    def _by_head(self, parts: list[Tensor]) -> Tensor:
        split = [part.unflatten(-1, (self.heads, -1)) for part in parts]
        return (torch.cat(split, dim=-1) if len(split) > 1 else split[0]).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self, config: ContextConfig) -> None:
        super().__init__()
        self.expand = nn.Linear(config.width, config.feedforward)
        self.activation = ACTIVATIONS[config.activation]()
        self.contract = nn.Linear(config.feedforward, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.dropout(self.contract(self.dropout(self.activation(self.expand(x))))))


class EncoderLayer(nn.Module):
    def __init__(self, config: ContextConfig) -> None:
        super().__init__()
        self.query, self.key, self.value = _projections(3, config)
        self.attention = Attention(config)
        self.feedforward = FeedForward(config)

    def forward(self, x: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        """`x` and `positions` are (B, T, d), and `mask` (B, T)."""
        placed = x + positions
        return self.feedforward(
            self.attention(x, [self.query(placed)], [self.key(placed)], self.value(x), mask[:, None])
        )


class DecoderLayer(nn.Module):
    """Conditional attention: content is compared with content, and anchors with token positions."""

    def __init__(self, config: ContextConfig, first: bool) -> None:
        super().__init__()
        self.self_query, self.self_key, self.self_value = _projections(3, config)
        self.self_query_anchor, self.self_key_anchor = _projections(2, config)
        self.self_attention = Attention(config)
        self.cross_query, self.cross_key, self.cross_value = _projections(3, config)
        self.cross_query_sine, self.cross_key_position = _projections(2, config)
        # Before the first layer every query has the same content, so the anchor has to stand in for it.
        self.cross_query_anchor = nn.Linear(config.width, config.width) if first else None
        self.cross_attention = Attention(config)
        self.feedforward = FeedForward(config)

    def forward(
        self, x: Tensor, anchor: Tensor, sine: Tensor, visible: Tensor, memory: Tensor, positions: Tensor, mask: Tensor
    ) -> Tensor:
        """`x`, `anchor` and `sine` are (B, Q, d), `visible` (B, Q, Q), `memory` and `positions` (B, T, d)."""
        query = self.self_query(x) + self.self_query_anchor(anchor)
        key = self.self_key(x) + self.self_key_anchor(anchor)
        x = self.self_attention(x, [query], [key], self.self_value(x), visible)

        query, key, place = self.cross_query(x), self.cross_key(memory), self.cross_key_position(positions)
        if self.cross_query_anchor is not None:
            query, key = query + self.cross_query_anchor(anchor), key + place
        queries, keys = [query, self.cross_query_sine(sine)], [key, place]
        return self.feedforward(self.cross_attention(x, queries, keys, self.cross_value(memory), mask[:, None]))


def _projections(count: int, config: ContextConfig) -> list[nn.Linear]:
    return [nn.Linear(config.width, config.width) for _ in range(count)]
