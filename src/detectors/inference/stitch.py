"""Joining the intervals that overlapping windows found into one ranking for the text."""

from collections.abc import Sequence
from dataclasses import dataclass

from detectors.predictions import Candidate
from detectors.records import Span

_AGREEMENT = 0.25  # two windows see the same interval only if the lower score is this share of the higher


@dataclass(slots=True)
class _Chain:
    """An interval seen by consecutive windows. Its score is their mean, weighted by length."""

    start: int
    end: int
    weighted: float
    length: int
    latest: float


def stitch(zones: Sequence[Span], windows: Sequence[Sequence[Candidate]]) -> list[Candidate]:
    """Rank the candidates of a text's windows, best first, in linear time.

    A window counts only within its zone. Candidates that cross the seam between two zones are joined in pairs,
    so that an interval may span any number of windows.
    """
    chains: list[_Chain] = []
    crossing: list[_Chain] = []
    for (low, high), candidates in zip(zones, windows, strict=True):
        waiting, crossing = crossing, []
        for start, end, score in sorted(candidates, key=lambda candidate: -candidate[2]):
            length = min(end, high) - max(start, low)
            if length <= 0:
                continue
            agreeing = (chain for chain in waiting if _AGREEMENT * chain.latest <= score <= chain.latest / _AGREEMENT)
            chain = next(agreeing, None) if start < low else None
            if chain is None:
                chains.append(chain := _Chain(start, end, 0.0, 0, score))
            else:
                waiting = [other for other in waiting if other is not chain]
            chain.end, chain.latest = end, score
            chain.weighted += score * length
            chain.length += length
            if end > high:
                crossing.append(chain)
    ranked = [(chain.start, chain.end, chain.weighted / chain.length) for chain in chains]
    return sorted(ranked, key=lambda candidate: (-candidate[2], candidate[0]))
