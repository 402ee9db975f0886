"""Metrics of a classification head. Its decision is the most probable class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detectors.metrics.pan import pan_metrics
from detectors.metrics.ranking import ranking_metrics
from detectors.metrics.undefined import mean, plain, ratio


def class_metrics(
    truth: np.ndarray, probabilities: np.ndarray, classes: Sequence[str], human: Sequence[str] = ()
) -> dict[str, Any]:
    """Score `probabilities` [rows, classes] against the class indices in `truth`.

    `mean_accuracy` averages recall over the classes in the truth. `macro_recall` is PAN's: a class that is
    only ever predicted counts too, as 0. `confusion[true][predicted]` is in the order of `classes`.
    Naming the `human` classes adds the metrics of telling them from the rest.
    """
    count = len(classes)
    truth = np.asarray(truth, dtype=np.int64)
    probabilities = np.asarray(probabilities, dtype=float).reshape(len(truth), count)
    confusion = np.bincount(truth * count + probabilities.argmax(axis=1), minlength=count**2).reshape(count, count)
    right, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    recall, f1 = ratio(right, actual), ratio(2 * right, actual + predicted)
    metrics: dict[str, Any] = {
        "accuracy": plain(ratio(right.sum(), len(truth))),
        "mean_accuracy": mean(recall),
        "macro_recall": mean(np.nan_to_num(recall)[actual + predicted > 0]),
        "macro_f1": mean(f1),
        **{f"f1_{name}": plain(value) for name, value in zip(classes, f1, strict=True)},
        "confusion": confusion.tolist(),
    }
    if human:
        is_human = np.isin(classes, human)
        # Summing the others, as 1 - P(human) would round all scores under 1e-16 into one tie.
        machine, scores = ~is_human[truth], probabilities[:, ~is_human].sum(axis=1)
        metrics |= ranking_metrics(machine, scores) | pan_metrics(machine, scores)
    return metrics
