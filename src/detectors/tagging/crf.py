"""A chain whose tokens are human (0) or machine (1), with learned scores for where a run starts and ends."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

IMPOSSIBLE = -1e9
_LONGEST_SCAN = 17  # doublings, so 131,072 tokens


@dataclass(frozen=True)
class Chain:
    """Scores (B, T), against 0 for the all-human path. Position t's `start` and `end` lie just before token t."""

    inside: Tensor
    start: Tensor
    end: Tensor
    taggable: Tensor
    """False at the first and last token, which are special, and at padding."""

    def steps(self) -> Tensor:
        """The score of each token's state given the one before, (B, T, from, to)."""
        inside = torch.where(self.taggable, self.inside, IMPOSSIBLE)
        return torch.stack([torch.zeros_like(inside), self.start + inside, self.end, inside], -1).unflatten(-1, (2, 2))

    def loss(self, tags: Tensor) -> Tensor:
        """The negative log-likelihood of each row's tags (B, T), (B)."""
        steps, tags = self.steps(), (tags & self.taggable).long()
        path = steps.flatten(2).gather(2, (2 * _delayed(tags) + tags)[..., None])
        return _products(steps)[:, -1, 0, 0] - path.sum((1, 2))

    def posterior(self) -> "Posterior":
        steps = self.steps()
        forward = _products(steps)[:, :, 0]
        # (B, T, state): all that follows a token in that state. The last token is human, and nothing follows it.
        following = _products(steps.flip(1).transpose(2, 3))[:, :, 0]
        backward = _delayed(following).flip(1)
        total = forward[:, -1:, 0]
        before = _delayed(forward)
        begun = steps[:, :, 0, 1] + backward[..., 1]
        inside = _delayed(torch.where(self.taggable, self.inside, 0.0).cumsum(1))
        closing = self.end + backward[..., 0] - total
        closable = _delayed(self.taggable.long()) > 0
        return Posterior(
            starts=before[..., 0] + begun - total,
            ends=torch.where(closable, before[..., 1] + closing, IMPOSSIBLE),
            opening=torch.where(self.taggable, before[..., 0] + self.start - inside, IMPOSSIBLE),
            closing=torch.where(closable, inside + closing, IMPOSSIBLE),
            evidence=begun.logsumexp(1),
        )


@dataclass(frozen=True)
class Posterior:
    """Log-probabilities, (B, T)."""

    starts: Tensor
    ends: Tensor
    opening: Tensor
    closing: Tensor
    """`opening[i] + closing[j]` is that of tokens `[i, j)` being exactly one machine run."""
    evidence: Tensor
    """(B), the log-odds of there being any run."""


class Crf(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inside = nn.Linear(width, 1)
        self.seam = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 2))
        with torch.no_grad():
            for parameter in self.inside.parameters():
                parameter.zero_()
            self.get_parameter("seam.2.bias").fill_(-4.0)  # seams are rare

    def forward(self, memory: Tensor, mask: Tensor) -> Chain:
        """`memory` is (B, T, d) and `mask` (B, T)."""
        start, end = self.seam(torch.cat([_delayed(memory), memory], dim=-1)).unbind(-1)
        position = mask.cumsum(1)
        # One token says little, and a run adds up hundreds of them.
        return Chain(0.25 * self.inside(memory)[..., 0], start, end, (position > 1) & (position < position[:, -1:]))


def _delayed(values: Tensor) -> Tensor:
    """Each position holds the value of the one before it, and the first holds 0."""
    return torch.cat([torch.zeros_like(values[:, :1]), values[:, :-1]], dim=1)


def _products(steps: Tensor) -> Tensor:
    """Running log-space products of (B, T, 2, 2) matrices, in log T rounds instead of T."""
    position = torch.arange(steps.shape[1], device=steps.device)
    for reach in (2**doubling for doubling in range(_LONGEST_SCAN)):
        if not torch.compiler.is_exporting() and reach >= steps.shape[1]:
            break
        earlier = steps.index_select(1, (position - reach).clamp(min=0))
        via_human, via_machine = earlier[..., :1] + steps[..., :1, :], earlier[..., 1:] + steps[..., 1:, :]
        # Written out, as an exported `logaddexp` overflows.
        product = torch.maximum(via_human, via_machine) + (-(via_human - via_machine).abs()).exp().log1p()
        steps = torch.where((position >= reach)[:, None, None], product, steps)
    return steps
