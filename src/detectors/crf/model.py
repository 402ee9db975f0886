"""A chain whose tokens are human (0) or machine (1), with learned scores for where a run starts and ends."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

IMPOSSIBLE = -1e9
_LONGEST_SCAN = 17  # doublings, so 131,072 tokens


@dataclass
class CrfConfig:
    token_scale: float = 0.25
    """Of a token's score. One token says little, and a run adds up hundreds of them."""
    sole_author: bool = False
    """Also score the window as a whole for having one author, which boundaries and tokens alone cannot express."""


@dataclass(frozen=True)
class Posterior:
    """Log-probabilities, (B, T)."""

    starts: Tensor
    ends: Tensor
    opening: Tensor
    closing: Tensor
    """`opening[i] + closing[j]` is that of the chain making tokens `[i, j)` exactly one machine run."""
    whole: Tensor
    """(B), that of a sole machine author, whose one run is `[1, last)`."""
    last: Tensor
    """(B), the position of the closing token."""
    evidence: Tensor
    """(B), the log-odds of there being any run."""

    @property
    def machine(self) -> Tensor:
        """Each token's probability of being machine-written."""
        return (self.starts.exp() - self.ends.exp()).cumsum(1)


@dataclass(frozen=True)
class Chain:
    """Scores (B, T), against 0 for the all-human path. Position t's `start` and `end` lie just before token t."""

    emissions: Tensor
    start: Tensor
    end: Tensor
    taggable: Tensor
    """False at the first and last token, which are special, and at padding."""
    sole: Tensor
    """(B, 2): the scores of two more paths, copies of the all-human and the all-machine one, beyond their own."""

    @cached_property
    def potentials(self) -> Tensor:
        """The score of each token's state given the one before, (B, T, from, to)."""
        emissions = torch.where(self.taggable, self.emissions, IMPOSSIBLE)
        scores = [torch.zeros_like(emissions), self.start + emissions, self.end, emissions]
        return torch.stack(scores, -1).unflatten(-1, (2, 2))

    def loss(self, tags: Tensor) -> Tensor:
        """The negative log-likelihood of each row's tags (B, T), (B)."""
        tags, potentials = tags & self.taggable, self.potentials
        forward, backward = self.forward_backward
        total = forward[:, -1, 0]
        # The gradient of the total is each step's probability, so the scan needs no backward pass.
        taken = (forward[:, :-1, :, None] + potentials.detach()[:, 1:] + backward[:, 1:, None]).flatten(2).softmax(-1)
        total = total + (taken * (potentials - potentials.detach())[:, 1:].flatten(2)).sum((1, 2))
        fits = torch.stack([~tags.any(1), (tags == self.taggable).all(1)], dim=1)
        given = torch.cat([self._score(tags)[:, None], torch.where(fits, self._sole_paths, IMPOSSIBLE)], dim=1)
        return torch.cat([total[:, None], self._sole_paths], dim=1).logsumexp(1) - given.logsumexp(1)

    @torch.no_grad()
    def posterior(self) -> Posterior:
        forward, backward = self.forward_backward
        human, machine = self._sole_paths.unbind(1)
        total = _logaddexp(forward[:, -1, 0], _logaddexp(human, machine))[:, None]
        before = _shift_right(forward)
        begun = self.potentials[:, :, 0, 1] + backward[..., 1]
        cumulative = _shift_right(torch.where(self.taggable, self.emissions, 0.0).cumsum(1))
        closing = self.end + backward[..., 0] - total
        closable = _shift_right(self.taggable.long()) > 0
        whole, last = machine[:, None] - total, self.taggable.sum(1, keepdim=True) + 1
        position = torch.arange(begun.shape[1], device=begun.device)
        ends = torch.where(closable, before[..., 1] + closing, IMPOSSIBLE)
        return Posterior(
            starts=_logaddexp(before[..., 0] + begun - total, torch.where(position == 1, whole, IMPOSSIBLE)),
            ends=_logaddexp(ends, torch.where(position == last, whole, IMPOSSIBLE)),
            opening=torch.where(self.taggable, before[..., 0] + self.start - cumulative, IMPOSSIBLE),
            closing=torch.where(closable, cumulative + closing, IMPOSSIBLE),
            whole=whole[:, 0],
            last=last[:, 0],
            evidence=_logaddexp(begun.logsumexp(1), machine) - _logaddexp(torch.zeros_like(human), human),
        )

    @cached_property
    def forward_backward(self) -> tuple[Tensor, Tensor]:
        """(B, T, state): the total of all up to a token in that state, and of all that follows it."""
        potentials = self.potentials.detach()
        both_ways = torch.stack([potentials, potentials.flip(1).transpose(2, 3)])
        forward, following = _scan(both_ways.movedim(2, -1))[:, :, 0]
        return forward.transpose(1, 2), _shift_right(following.transpose(1, 2)).flip(1)

    @cached_property
    def _sole_paths(self) -> Tensor:
        machine = torch.where(self.taggable.any(1), self.sole[:, 1] + self._score(self.taggable), IMPOSSIBLE)
        return torch.stack([self.sole[:, 0], machine], dim=1)

    def _score(self, tags: Tensor) -> Tensor:
        states = tags.long()
        return self.potentials.flatten(2).gather(2, (2 * _shift_right(states) + states)[..., None]).sum((1, 2))


class Crf(nn.Module):
    def __init__(self, config: CrfConfig, width: int) -> None:
        super().__init__()
        self.config = config
        # Exports store these three names: the emissions, the start and end scores, and the sole author's.
        self.inside = nn.Linear(width, 1)
        self.seam = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 2))
        self.sole = (
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 2)) if config.sole_author else None
        )
        with torch.no_grad():
            for parameter in self.inside.parameters():
                parameter.zero_()
            self.get_parameter("seam.2.bias").fill_(-4.0)  # boundaries are rare

    def forward(self, memory: Tensor, mask: Tensor) -> Chain:
        """`memory` is (B, T, d) and `mask` (B, T)."""
        start, end = self.seam(torch.cat([_shift_right(memory), memory], dim=-1)).float().unbind(-1)
        position = mask.cumsum(1)
        if self.sole is None:
            sole = torch.full_like(memory[:, 0, :2].float(), IMPOSSIBLE)
        else:
            sole = self.sole((memory * mask[..., None]).sum(1) / position[:, -1:]).float() - 2
        emissions = self.config.token_scale * self.inside(memory)[..., 0].float()
        return Chain(emissions, start, end, (position > 1) & (position < position[:, -1:]), sole)


def _shift_right(values: Tensor) -> Tensor:
    """Each position holds the value of the one before it, and the first holds 0."""
    return torch.cat([torch.zeros_like(values[:, :1]), values[:, :-1]], dim=1)


def _logaddexp(first: Tensor, second: Tensor) -> Tensor:
    """`logaddexp`, which overflows when exported."""
    return torch.maximum(first, second) + (-(first - second).abs()).clamp(min=-80).exp().log1p()


def _scan(potentials: Tensor) -> Tensor:
    """Running log-space products of (..., 2, 2, T) matrices, in log T rounds instead of T."""
    potentials = potentials.contiguous()
    position = torch.arange(potentials.shape[-1], device=potentials.device)
    for reach in (2**doubling for doubling in range(_LONGEST_SCAN)):
        if not torch.compiler.is_exporting() and reach >= potentials.shape[-1]:
            break
        earlier = potentials.gather(-1, (position - reach).clamp(min=0).expand_as(potentials))
        via_human = earlier[..., :1, :] + potentials[..., :1, :, :]
        product = _logaddexp(via_human, earlier[..., 1:, :] + potentials[..., 1:, :, :])
        potentials = torch.where(position >= reach, product, potentials)
    return potentials
