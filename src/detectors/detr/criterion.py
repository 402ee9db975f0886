"""The decoder's loss."""

import torch
from torch import Tensor
from torch.nn import functional

from detectors.detr.config import DetrConfig
from detectors.detr.denoising import Targets
from detectors.detr.geometry import fit_quality, generalized_iou
from detectors.detr.matcher import match, matching_costs
from detectors.detr.model import DetrOutput


def detr_loss(output: DetrOutput, targets: Targets, config: DetrConfig) -> Tensor:
    """Summed over layers and rows. Dividing by the number of true intervals is left to the caller."""
    layer, row, query, target = match(matching_costs(output, targets, config), targets.counts)
    matched, true = output.intervals[layer, row, query], targets.intervals[row, target]
    loss = _distance(matched, true, config.l1_weight, config.giou_weight).sum()

    machine = torch.zeros_like(output.logits[..., 0])
    machine[layer, row, query] = 1
    loss = loss + config.focal_weight * _focal(output.logits, torch.stack([machine, 1 - machine], dim=-1)).sum()

    if config.quality_weight:
        quality = torch.zeros_like(machine)
        quality[layer, row, query] = fit_quality(generalized_iou(matched.detach(), true))
        logits = output.logits[..., 0] - output.logits[..., 1]
        entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="sum")
        loss = loss + config.quality_weight * entropy

    groups = config.denoising_groups
    copies, present = targets.intervals.repeat(1, groups, 1), targets.present.repeat(1, groups)
    denoising = _distance(output.denoised, copies, config.denoising_l1_weight, config.denoising_giou_weight)
    return loss + (denoising * present).sum() / max(groups, 1)


def _distance(predicted: Tensor, true: Tensor, l1_weight: float, giou_weight: float) -> Tensor:
    return l1_weight * (predicted - true).abs().mean(-1) + giou_weight * (1 - generalized_iou(predicted, true))


def _focal(logits: Tensor, labels: Tensor) -> Tensor:
    entropy = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return (0.25 + 0.5 * labels) * (logits.sigmoid() - labels) ** 2 * entropy
