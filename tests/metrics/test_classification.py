import json
import warnings

import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from detectors.metrics.classification import class_metrics
from detectors.metrics.pan import pan_metrics
from detectors.metrics.ranking import Ranking, ranking_metrics
from detectors.metrics.verdicts import verdict_metrics
from detectors.predictions import Prediction


@pytest.mark.parametrize("decimals", [0, 1, 8])
@pytest.mark.parametrize("rows", [30, 200, 1000])
def test_ranking_agrees_with_scikit_learn_under_ties_and_weights(rows, decimals):
    random = np.random.default_rng(rows)
    positive = np.arange(rows) % 2 == 0
    scores = random.normal(positive * 2.0).round(decimals)
    weights = np.vstack([np.ones(rows, dtype=int), random.poisson(1, (4, rows))]).astype(np.int32)
    measured = Ranking(positive, scores).measure(weights)
    for index, counts in enumerate(weights):
        drawn = positive.repeat(counts), scores.repeat(counts)
        false_rate, true_rate, _ = reference.roc_curve(*drawn, drop_intermediate=False)
        assert measured["auroc"][index] == pytest.approx(reference.roc_auc_score(*drawn))
        assert measured["tpr_at_1_fpr"][index] == pytest.approx(true_rate[false_rate <= 0.01].max())


@pytest.mark.parametrize("positive", [[], [True, True], [False, False]])
def test_one_class_has_no_ranking(positive):
    scores = np.linspace(0, 1, len(positive))
    assert ranking_metrics(np.array(positive), scores) == {"auroc": None, "tpr_at_1_fpr": None}


@pytest.mark.parametrize(
    ("truth", "scores", "expected"),
    [
        ([1, 1, 1, 0, 0], [0.9, 0.6, 0.4, 0.2, 0.7], [0.667, 0.788, 0.6, 0.667, 0.667, 0.678]),
        ([1, 1, 1, 0, 0, 0], [0.9, 0.5, 0.5, 0.5, 0.1, 0.8], [0.667, 0.765, 0.5, 0.4, 0.417, 0.55]),
    ],
)
def test_pan_reproduces_the_worked_examples(truth, scores, expected):
    assert [round(value, 3) for value in pan_metrics(np.array(truth), np.array(scores)).values()] == expected


def test_pan_collaboration_reproduces_the_worked_example():
    metrics = class_metrics(np.array([0, 0, 0, 1, 1, 2]), np.eye(3)[[0, 0, 1, 1, 2, 2]], ["a", "b", "c"])
    assert [round(metrics[name], 3) for name in ("macro_recall", "macro_f1", "accuracy")] == [0.722, 0.656, 0.667]


@pytest.mark.parametrize("seed", range(8))
def test_class_metrics_agree_with_scikit_learn_when_classes_are_absent(seed):
    random = np.random.default_rng(seed)
    truth, probabilities = random.integers(0, 4, 12), random.dirichlet([1, 1, 1, 1, 1, 0.01], 12)
    chosen = probabilities.argmax(axis=1)
    metrics = class_metrics(truth, probabilities, list("abcdef"), human=["a", "b"])
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "accuracy": reference.accuracy_score(truth, chosen),
            "mean_accuracy": reference.balanced_accuracy_score(truth, chosen),
            "macro_recall": reference.recall_score(truth, chosen, average="macro"),
            "macro_f1": reference.f1_score(truth, chosen, average="macro"),
            "f1_b": reference.f1_score(truth == 1, chosen == 1),
            "auroc": reference.roc_auc_score(truth > 1, probabilities[:, 2:].sum(axis=1)),
            "pan_brier": 1 - reference.brier_score_loss(truth > 1, probabilities[:, 2:].sum(axis=1)),
        }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert metrics["confusion"] == reference.confusion_matrix(truth, chosen, labels=range(6)).tolist()
    assert metrics["f1_f"] is None


def test_no_rows_define_nothing():
    metrics = class_metrics(np.array([]), np.array([]), ["human", "ai"], human=["human"])
    assert [name for name, value in metrics.items() if value is not None] == ["confusion"]
    assert set(verdict_metrics(np.array([]), []).values()) == {None, 0}


def test_verdict_rates_follow_the_labels_and_calibration_agrees_with_scikit_learn():
    machine = np.array([0, 0, 0, 0, 1, 1, 1], dtype=bool)
    scores = [0.01, 0.05, 0.65, 0.95, 0.62, 0.97, 1.0]
    labels = ["human", "human", "uncertain", "ai", "uncertain", "mixed", "ai"]
    metrics = verdict_metrics(machine, [Prediction("", *pair) for pair in zip(scores, labels, strict=True)])
    rates = [metrics[name] for name in ("false_positive_rate", "true_positive_rate", "uncertain")]
    assert rates == pytest.approx([1 / 4, 2 / 3, 2 / 7])
    observed, claimed = calibration_curve(machine, scores, n_bins=10)
    assert metrics["calibration_error"] == pytest.approx(np.average(abs(observed - claimed), weights=[2, 2, 3]))
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
