"""The five measures of PAN's generative authorship verification task, and their mean."""

import numpy as np

from detectors.metrics.ranking import ranking_metrics
from detectors.metrics.undefined import mean, plain, ratio

ABSTAIN = 0.5


def pan_metrics(machine: np.ndarray, scores: np.ndarray) -> dict[str, float | None]:
    """A score of exactly 0.5 abstains. As at PAN, `pan_mean` counts an undefined measure as 0."""
    machine = np.asarray(machine, dtype=bool)
    rows = len(scores)
    flagged, cleared = scores > ABSTAIN, scores < ABSTAIN
    abstained = np.sum(scores == ABSTAIN)
    caught, accused, missed = np.sum(flagged & machine), np.sum(flagged & ~machine), np.sum(cleared & machine)
    correct = caught + np.sum(cleared & ~machine)
    measures = {
        "pan_roc_auc": ranking_metrics(machine, scores)["auroc"],
        "pan_brier": mean(1 - (scores - machine) ** 2),
        "pan_c_at_1": plain(ratio(correct * (rows + abstained), rows**2)),
        "pan_f1": plain(ratio(2 * caught, flagged.sum() + machine.sum())),
        "pan_f05u": plain(ratio(1.25 * caught, 1.25 * caught + 0.25 * (missed + abstained) + accused)),
    }
    return measures | {"pan_mean": mean([value or 0.0 for value in measures.values()]) if rows else None}
