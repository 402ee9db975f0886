"""AUROC and the true-positive rate at a false-positive budget, under many row weightings at once."""

import numpy as np

from detectors.metrics.undefined import plain, ratio

FALSE_POSITIVE_BUDGET = 0.01


class Ranking:
    """Sorts once, so that each bootstrap resample costs one linear pass."""

    def __init__(self, positive: np.ndarray, scores: np.ndarray) -> None:
        positive = np.asarray(positive, dtype=bool)
        order = np.argsort(-scores, kind="stable")
        self._positives, self._negatives = order[positive[order]], order[~positive[order]]
        negatives, own = -scores[self._negatives], -scores[self._positives]
        self._above = np.searchsorted(negatives, own, side="left")
        self._above_or_tied = np.searchsorted(negatives, own, side="right")

    def measure(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Both metrics for each row of `weights` [resamples, rows], which counts how often each text is drawn.

        A tie is half right in AUROC. The rate is the highest that a real threshold reaches within the budget:
        nothing is interpolated, and no threshold splits a tie.
        """
        positives = weights.take(self._positives, axis=1)
        passed = np.zeros((len(weights), len(self._negatives) + 1), dtype=np.int32)
        np.cumsum(weights.take(self._negatives, axis=1), axis=1, dtype=np.int32, out=passed[:, 1:])
        negatives = passed[:, -1].astype(float)
        false_alarms = passed.take(self._above_or_tied, axis=1)
        twice_outranked = false_alarms + passed.take(self._above, axis=1)
        twice_wrong_pairs = np.einsum("rn,rn->r", positives, twice_outranked, dtype=np.int64)
        allowed = np.floor(negatives * FALSE_POSITIVE_BUDGET + 1e-9).astype(np.int32)
        caught = (positives * (false_alarms <= allowed[:, None])).sum(axis=1)
        total = positives.sum(axis=1)
        return {
            "auroc": 1 - ratio(twice_wrong_pairs, 2 * total * negatives),
            "tpr_at_1_fpr": ratio(caught, total * (negatives > 0)),
        }


def ranking_metrics(positive: np.ndarray, scores: np.ndarray) -> dict[str, float | None]:
    """`auroc`, and `tpr_at_1_fpr`, whose threshold is fitted on these very rows."""
    measured = Ranking(positive, np.asarray(scores, dtype=float)).measure(np.ones((1, len(scores)), dtype=np.int32))
    return {name: plain(values) for name, values in measured.items()}
