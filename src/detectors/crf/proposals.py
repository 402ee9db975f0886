"""The intervals most worth proposing under a CRF's posterior."""

import torch
from torch import Tensor
from torch.nn import functional

from detectors.crf.model import IMPOSSIBLE, Posterior
from detectors.detr.geometry import fit_quality, giou_of_ends

_BOUNDARIES = 32
_RUNS = 128
_NEGLIGIBLE = 1e-5


@torch.no_grad()
def propose(posterior: Posterior, count: int) -> tuple[Tensor, Tensor]:
    """Token ranges (B, count, 2), best first, and the `fit_quality` that each can expect, (B, count).

    Each proposal claims the likely runs that it fits, so that the next one covers what is left.
    A proposal with nothing left to claim is the range [0, 1) with a score of 0.
    """
    runs, mass = _likely_runs(posterior)
    starts, ends = (part.contiguous() for part in runs.float().unbind(-1))
    quality = fit_quality(giou_of_ends(starts[:, :, None], ends[:, :, None], starts[:, None], ends[:, None]))
    # Of runs that fit the rest equally well, the likelier one wins.
    quality = quality.lerp(torch.eye(_RUNS, device=runs.device), 0.01)
    mass = mass[:, None]
    unused = (mass > 0).float()
    chosen, scores = [], []
    for _ in range(count):
        score, best = (mass.bmm(quality) * unused).max(2, keepdim=True)
        mass = mass.addcmul(mass, quality.gather(1, best.expand(-1, 1, _RUNS)), value=-1)
        unused = unused.scatter(2, best, 0.0)
        chosen.append(best)
        scores.append(score)
    ranges, expected = runs.gather(1, torch.cat(chosen, 1).expand(-1, -1, 2)), torch.cat(scores, 1)[..., 0]
    worthwhile = expected > _NEGLIGIBLE * expected[:, :1]
    return torch.where(worthwhile[..., None], ranges, torch.arange(2, device=runs.device)), expected * worthwhile


@torch.no_grad()
def snap_to_boundaries(positions: Tensor, posterior: Posterior) -> Tensor:
    """Move fractional token ranges (B, Q, 2) to the likeliest start and end nearby."""
    boundaries = torch.stack([posterior.starts, posterior.ends], dim=1)[:, None]
    distance = (positions[..., None] - torch.arange(boundaries.shape[-1], device=boundaries.device)).abs()
    return (boundaries - distance).argmax(-1)


def _likely_runs(posterior: Posterior) -> tuple[Tensor, Tensor]:
    """The likeliest runs between the likeliest boundaries, (B, runs, 2), and their exact probabilities."""

    def likeliest(boundaries: Tensor, parts: Tensor) -> tuple[Tensor, Tensor]:
        positions = functional.pad(boundaries, (0, _BOUNDARIES), value=IMPOSSIBLE).topk(_BOUNDARIES).indices
        return positions, functional.pad(parts, (0, _BOUNDARIES), value=IMPOSSIBLE).gather(1, positions)

    starts, opening = likeliest(posterior.starts, posterior.opening)
    ends, closing = likeliest(posterior.ends, posterior.closing)
    table = torch.where(starts[:, :, None] < ends[:, None], opening[:, :, None] + closing[:, None], IMPOSSIBLE)
    whole = (starts == 1)[:, :, None] & (ends == posterior.last[:, None])[:, None]
    table = torch.stack([table, torch.where(whole, posterior.whole[:, None, None], IMPOSSIBLE)]).logsumexp(0)
    log_mass, cells = table.flatten(1).topk(_RUNS)
    runs = torch.stack([starts.gather(1, cells // _BOUNDARIES), ends.gather(1, cells % _BOUNDARIES)], dim=-1)
    return runs, log_mass.exp()
