"""Intervals in [0, 1]. The last axis holds (centre, width) unless a name says ends."""

import math

import torch
from torch import Tensor


def to_ends(intervals: Tensor) -> Tensor:
    centre, width = intervals.unbind(-1)
    return torch.stack([centre - width / 2, centre + width / 2], dim=-1)


def from_ends(ends: Tensor) -> Tensor:
    start, end = ends.unbind(-1)
    return torch.stack([(start + end) / 2, end - start], dim=-1)


def generalized_iou(first: Tensor, second: Tensor) -> Tensor:
    """Of broadcastable intervals."""
    return giou_of_ends(*to_ends(first).unbind(-1), *to_ends(second).unbind(-1))


def giou_of_ends(start_a: Tensor, end_a: Tensor, start_b: Tensor, end_b: Tensor) -> Tensor:
    """The signed overlap over the hull, which is what gIoU comes to on a line."""
    overlap = torch.minimum(end_a, end_b) - torch.maximum(start_a, start_b)
    hull = torch.maximum(end_a, end_b) - torch.minimum(start_a, start_b)
    return overlap / hull.clamp(min=1e-8)


def fit_quality(iou: Tensor) -> Tensor:
    """About the share of the IoU thresholds 0.5, 0.55, ..., 0.95 that an overlap passes."""
    return ((iou - 0.45) / 0.5).clamp(0, 1)


def logit(values: Tensor) -> Tensor:
    """The inverse of the sigmoid, finite at 0 and 1."""
    return torch.log(values.clamp(min=1e-3) / (1 - values).clamp(min=1e-3))


def sine(values: Tensor, channels: int, temperature: float = 10000.0) -> Tensor:
    """(...) to (..., channels), sines and cosines alternating."""
    periods = temperature ** (torch.arange(0, channels, 2, device=values.device) / channels)
    angles = 2 * math.pi * values[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)
