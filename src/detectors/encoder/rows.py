"""Training only the embedding rows of the tokens that many texts hold.

A multilingual table is most of a small encoder's weights, and a changed row tells that its token was trained on.
peft's trainable tokens copy the whole table in every pass, which for MiniLM takes ten times as long as this.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from detectors.errors import InputError

CHANGES, TOKENS = "row_changes", "row_tokens"


class TunedRows(nn.Embedding):
    """A frozen table, with `row_changes` (N, D) added to the rows of `row_tokens` (N), which are sorted."""

    row_changes: nn.Parameter
    row_tokens: Tensor

    def forward(self, input: Tensor) -> Tensor:
        places = torch.searchsorted(self.row_tokens, input.contiguous()).clamp(max=len(self.row_tokens) - 1)
        tuned = self.row_tokens[places] == input
        if self.padding_idx is not None:
            tuned &= input != self.padding_idx
        rows = super().forward(input)
        return (rows + functional.embedding(places, self.row_changes) * tuned[..., None]).to(rows.dtype)


def is_rows(name: str) -> bool:
    return name.endswith((CHANGES, TOKENS))


def plain_table(backbone: Any) -> Any:
    """The token embeddings, or None if the model scales them or shares them between modules."""
    holders = _holders(backbone)
    return holders[0] if len(holders) == 1 and type(holders[0]) in (nn.Embedding, TunedRows) else None


def _holders(backbone: Any) -> list[Any]:
    weight = backbone.get_input_embeddings().weight
    return [module for module in backbone.modules() if module._parameters.get("weight") is weight]


def freeze_other_rows(backbone: Any, tokens: Tensor) -> None:
    """Let only these tokens reach a table that trains as a whole, or its adapter."""
    for module in {backbone.get_input_embeddings(), *_holders(backbone)}:
        if not isinstance(module, TunedRows):
            learns = torch.zeros(len(module.weight), dtype=torch.bool).index_fill(0, tokens, True)
            module.register_forward_hook(partial(_detach_others, learns.to(module.weight.device)))


def _detach_others(learns: Tensor, _: nn.Module, inputs: tuple[Tensor, ...], rows: Tensor) -> Tensor:
    return torch.where(learns[inputs[0], None], rows, rows.detach()) if rows.requires_grad else rows


@torch.no_grad()
def open_rows(table: Any, tokens: Tensor) -> None:
    """Give these tokens a change of their own, of zero unless they have one."""
    tokens, had = tokens.to(table.weight.device, torch.long), isinstance(table, TunedRows)
    tokens = (torch.cat([table.row_tokens, tokens]) if had else tokens).unique()
    if had and len(tokens) == len(table.row_tokens):
        return
    changes = torch.zeros(len(tokens), table.embedding_dim, device=tokens.device)
    if had:
        changes[torch.searchsorted(tokens, table.row_tokens)] = table.row_changes
    _set_rows(table, tokens, changes)


def restore_rows(table: Any, tokens: Tensor, changes: Tensor | None, name: str) -> None:
    """Make room for stored changes. A parameter that fits them is kept, as an optimiser may hold it."""
    fits = table is not None and changes is not None and changes.shape == (*tokens.shape, table.embedding_dim)
    if not fits or not len(tokens) or not torch.equal(tokens, tokens.clamp(0, table.num_embeddings - 1).unique()):
        raise InputError(f"The stored weight '{name}' does not fit the encoder.")
    if not isinstance(table, TunedRows) or not torch.equal(table.row_tokens.cpu(), tokens.cpu()):
        _set_rows(table, tokens, torch.zeros(len(tokens), table.embedding_dim))


def _set_rows(table: Any, tokens: Tensor, changes: Tensor) -> None:
    trains = isinstance(table, TunedRows) and table.row_changes.requires_grad
    table.__class__ = TunedRows
    table.register_buffer(TOKENS, tokens.to(table.weight.device, copy=True))
    table.row_changes = nn.Parameter(changes.to(table.weight.device), trains)


@torch.no_grad()
def folded_tables(backbone: nn.Module) -> dict[str, Tensor]:
    """Each table that has tuned rows as one fp32 weight, under its pretrained name."""
    return {
        f"{name.removesuffix('.base_layer')}.weight": table.weight.float().index_add(
            0, table.row_tokens, table.row_changes
        )
        for name, table in backbone.named_modules()
        if isinstance(table, TunedRows)
    }
