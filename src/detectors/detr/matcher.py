"""Assigning each true interval to one query, in every layer, at the least total cost."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from detectors.detr.config import DetrConfig
from detectors.detr.denoising import Targets
from detectors.detr.geometry import generalized_iou, to_ends
from detectors.detr.model import DetrOutput


@torch.no_grad()
def matching_costs(output: DetrOutput, targets: Targets, config: DetrConfig) -> Tensor:
    """(L, B, Q, N)"""
    predicted, true = output.intervals[:, :, :, None], targets.intervals[None, :, None]
    log_machine, log_background = output.logits.log_softmax(-1).unbind(-1)
    focal = -0.25 * log_background.exp() ** 2 * log_machine + 0.75 * log_machine.exp() ** 2 * log_background
    drift = (to_ends(output.intervals) - to_ends(output.anchors)).norm(dim=-1)
    return (
        config.match_l1 * (predicted - true).abs().sum(-1)
        - config.match_giou * generalized_iou(predicted, true)
        + (config.match_focal * focal + config.match_anchor * drift)[..., None]
    )


def match(costs: Tensor, counts: list[int]) -> Tensor:
    """The layer, row, query and target of each matched pair, (4, pairs)."""
    # One copy to the host serves every text and layer. A NaN goes on to the loss, where its rows are named.
    table = costs.nan_to_num(0.0, 0.0, 0.0).cpu().numpy()
    pairs = [
        (layer, row, query, target)
        for layer in range(len(table))
        for row, count in enumerate(counts)
        if count
        for query, target in zip(*linear_sum_assignment(table[layer, row, :, :count]), strict=True)
    ]
    return torch.from_numpy(np.array(pairs, dtype=np.int64).reshape(-1, 4).T).to(costs.device)
