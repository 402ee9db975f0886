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
    """Also score the window as a whole for having one author, which seams and tokens alone cannot express."""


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

    inside: Tensor
    start: Tensor
    end: Tensor
    taggable: Tensor
    """False at the first and last token, which are special, and at padding."""
    sole: Tensor
    """(B, 2): the scores of two more paths, copies of the all-human and the all-machine one, beyond their own."""

    @cached_property
    def steps(self) -> Tensor:
        """The score of each token's state given the one before, (B, T, from, to)."""
        inside = torch.where(self.taggable, self.inside, IMPOSSIBLE)
        return torch.stack([torch.zeros_like(inside), self.start + inside, self.end, inside], -1).unflatten(-1, (2, 2))

    def loss(self, tags: Tensor) -> Tensor:
        """The negative log-likelihood of each row's tags (B, T), (B)."""
        tags, steps = tags & self.taggable, self.steps
        forward, backward = self._messages
        total = forward[:, -1, 0]
        # The gradient of the total is each step's probability, so the scan needs no backward pass.
        taken = (forward[:, :-1, :, None] + steps.detach()[:, 1:] + backward[:, 1:, None]).flatten(2).softmax(-1)
        total = total + (taken * (steps - steps.detach())[:, 1:].flatten(2)).sum((1, 2))
        fits = torch.stack([~tags.any(1), (tags == self.taggable).all(1)], dim=1)
        given = torch.cat([self._score(tags)[:, None], torch.where(fits, self._sole_paths, IMPOSSIBLE)], dim=1)
        return torch.cat([total[:, None], self._sole_paths], dim=1).logsumexp(1) - given.logsumexp(1)

    @torch.no_grad()
    def posterior(self) -> Posterior:
        forward, backward = self._messages
        human, machine = self._sole_paths.unbind(1)
        total = _add(forward[:, -1, 0], _add(human, machine))[:, None]
        before = _delayed(forward)
        begun = self.steps[:, :, 0, 1] + backward[..., 1]
        cumulative = _delayed(torch.where(self.taggable, self.inside, 0.0).cumsum(1))
        closing = self.end + backward[..., 0] - total
        closable = _delayed(self.taggable.long()) > 0
        whole, last = machine[:, None] - total, self.taggable.sum(1, keepdim=True) + 1
        position = torch.arange(begun.shape[1], device=begun.device)
        ends = torch.where(closable, before[..., 1] + closing, IMPOSSIBLE)
        return Posterior(
            starts=_add(before[..., 0] + begun - total, torch.where(position == 1, whole, IMPOSSIBLE)),
            ends=_add(ends, torch.where(position == last, whole, IMPOSSIBLE)),
            opening=torch.where(self.taggable, before[..., 0] + self.start - cumulative, IMPOSSIBLE),
            closing=torch.where(closable, cumulative + closing, IMPOSSIBLE),
            whole=whole[:, 0],
            last=last[:, 0],
            evidence=_add(begun.logsumexp(1), machine) - _add(torch.zeros_like(human), human),
        )

    @cached_property
    def _messages(self) -> tuple[Tensor, Tensor]:
        """(B, T, state): the total of all up to a token in that state, and of all that follows it."""
        steps = self.steps.detach()
        forward, following = _products(torch.stack([steps, steps.flip(1).transpose(2, 3)]).movedim(2, -1))[:, :, 0]
        return forward.transpose(1, 2), _delayed(following.transpose(1, 2)).flip(1)

    @cached_property
    def _sole_paths(self) -> Tensor:
        machine = torch.where(self.taggable.any(1), self.sole[:, 1] + self._score(self.taggable), IMPOSSIBLE)
        return torch.stack([self.sole[:, 0], machine], dim=1)

    def _score(self, tags: Tensor) -> Tensor:
        states = tags.long()
        return self.steps.flatten(2).gather(2, (2 * _delayed(states) + states)[..., None]).sum((1, 2))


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
            self.get_parameter("seam.2.bias").fill_(-4.0)  # seams are rare

    def forward(self, memory: Tensor, mask: Tensor) -> Chain:
        """`memory` is (B, T, d) and `mask` (B, T)."""
        start, end = self.seam(torch.cat([_delayed(memory), memory], dim=-1)).float().unbind(-1)
        position = mask.cumsum(1)
        if self.sole is None:
            sole = torch.full_like(memory[:, 0, :2].float(), IMPOSSIBLE)
        else:
            sole = self.sole((memory * mask[..., None]).sum(1) / position[:, -1:]).float() - 2
        inside = self.config.token_scale * self.inside(memory)[..., 0].float()
        return Chain(inside, start, end, (position > 1) & (position < position[:, -1:]), sole)


def _delayed(values: Tensor) -> Tensor:
    """Each position holds the value of the one before it, and the first holds 0."""
    return torch.cat([torch.zeros_like(values[:, :1]), values[:, :-1]], dim=1)


def _add(first: Tensor, second: Tensor) -> Tensor:
    """`logaddexp`, which overflows when exported."""
    return torch.maximum(first, second) + (-(first - second).abs()).clamp(min=-80).exp().log1p()


def _products(steps: Tensor) -> Tensor:
    """Running log-space products of (..., 2, 2, T) matrices, in log T rounds instead of T."""
    steps = steps.contiguous()
    position = torch.arange(steps.shape[-1], device=steps.device)
    for reach in (2**doubling for doubling in range(_LONGEST_SCAN)):
        if not torch.compiler.is_exporting() and reach >= steps.shape[-1]:
            break
        earlier = steps.gather(-1, (position - reach).clamp(min=0).expand_as(steps))
        product = _add(earlier[..., :1, :] + steps[..., :1, :, :], earlier[..., 1:, :] + steps[..., 1:, :, :])
        steps = torch.where(position >= reach, product, steps)
    return steps
