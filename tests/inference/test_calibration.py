from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

from detectors.inference.calibration import Calibration, VerdictConfig
from detectors.inference.calibration.fit import fit_calibration
from detectors.inference.calibration.state import text_logit
from detectors.inference.calibration.threshold import fit_threshold
from detectors.inference.decision import decide
from detectors.inference.intervals import fit_interval_threshold, non_max_suppression
from detectors.inference.scoring import DocumentOutput
from detectors.records import Record


def output(*evidence, words=50):
    return DocumentOutput("0", words, [(0, 1)] * len(evidence), np.array(evidence), {}, None)


def fit(human, machine, long=()):
    human, machine = ([output(value) for value in values] for values in (human, machine))
    return fit_calibration(VerdictConfig(), human, np.arange(len(human)), machine, long)


@pytest.mark.parametrize(("rate", "needed"), [(0.01, 299), (0.001, 2995)])
def test_the_bound_says_what_the_data_support(rate, needed):
    config = VerdictConfig(false_positive_rate=rate)
    assert fit_threshold(np.arange(needed), np.arange(needed), config, -np.inf).false_positive_bound <= rate
    few = fit_threshold(np.arange(needed - 1), np.arange(needed - 1), config, -np.inf)
    assert few.false_positive_bound > rate
    assert few.evidence > needed - 2


def test_the_threshold_is_the_lowest_that_a_binomial_test_allows():
    human = np.arange(2000.0)
    flagged = (human > fit_threshold(human, np.arange(2000), VerdictConfig(), -np.inf).evidence).sum()
    assert binom.cdf(flagged, 2000, 0.01) <= 0.05 < binom.cdf(flagged + 1, 2000, 0.01)


def test_scores_are_probabilities():
    rng = np.random.default_rng(0)
    # Unit Gaussians two apart have the logit 2x; the model reports 5x + 3.
    calibration = fit(5 * rng.normal(-1, 1, 5000) + 3, 5 * rng.normal(1, 1, 5000) + 3)
    for x in (-1, 0, 0.5, 2):
        assert calibration.probability(5 * x + 3) == pytest.approx(expit(2 * x), abs=0.02)


def test_nobody_is_accused_below_even_odds():
    assert fit(np.linspace(-9, -8, 400), np.linspace(8, 9, 400)).threshold == pytest.approx(0.5)


@pytest.mark.parametrize("windows", [1, 10, 300])
@pytest.mark.parametrize("draw", ["normal", "laplace"])
def test_false_alarms_do_not_grow_with_length(windows, draw):
    sample = getattr(np.random.default_rng(0), draw)
    calibration = fit(sample(0, 1, 2000), sample(3, 1, 2000), [output(*sample(0, 1, 2000))])
    flagged = [
        text_logit(calibration, document) > calibration.threshold_for() for document in sample(0, 1, (3000, windows))
    ]
    assert np.mean(flagged) <= calibration.false_positive_bound


def test_a_long_machine_text_is_flagged_though_no_window_stands_out():
    rng = np.random.default_rng(0)
    calibration = fit(rng.normal(0, 1, 2000), rng.normal(3, 1, 2000))
    assert text_logit(calibration, np.full(5000, 3.0)) > calibration.threshold_for()


def test_rival_guesses_at_a_passage_do_not_widen_it():
    ranked = [(10, 20, 0.9), (5, 25, 0.8), (20, 30, 0.7), (0, 11, 0.6), (12, 14, 0.5), (0, 4, 0.4)]
    assert non_max_suppression(ranked) == [(0, 4, 0.4), (10, 20, 0.9), (20, 30, 0.7)]


def test_the_interval_threshold_lies_between_right_and_wrong_candidates():
    candidates = [(0, 10, 0.9), (20, 30, 0.31), (40, 50, 0.26)]
    marked = DocumentOutput("0", 50, [(0, 50)], np.zeros(1), {}, candidates)
    assert 0.26 < fit_interval_threshold([Record("0", "", ((0, 10), (20, 28), (48, 50)))], [marked]) <= 0.31


@pytest.mark.parametrize(
    ("text", "span", "whole"),
    [("one détour three", (6, 13), (4, 16)), ("one two, three", (4, 7), (4, 7)), ("一二三四五六", (2, 4), (2, 4))],
)
def test_an_interval_never_splits_a_word(text, span, whole):
    found = DocumentOutput("0", 50, [(0, len(text))], np.array([9.0]), {}, [(*span, 0.9)])
    prediction = decide(Record("0", text), found, Calibration(), SimpleNamespace(name="main", human_classes=()))
    assert prediction.ai_char_intervals == [whole]


def test_a_long_passage_is_found_though_single_human_windows_reach_the_ceiling_too():
    rng = np.random.default_rng(0)

    def human(*shape):
        return np.where(rng.random(shape) < 0.02, rng.uniform(0, 2.9, shape), rng.normal(-3, 0.1, shape))

    calibration = fit(human(1000), rng.uniform(2.8, 3, 1000), [output(*human(2000))])
    documents = human(300, 140)
    assert np.mean([text_logit(calibration, document) > calibration.threshold_for() for document in documents]) <= 0.01
    for first in (0, 60, 132):
        document = documents[0].copy()
        document[first : first + 8] = 2.95
        assert text_logit(calibration, document) > calibration.threshold_for()
        found = DocumentOutput("0", 50, [(2 * at, 2 * at + 2) for at in range(140)], document, {}, None)
        prediction = decide(Record("0", "a " * 140), found, calibration, SimpleNamespace(name="main", human_classes=()))
        assert prediction.ai_char_intervals == [(2 * first, 2 * first + 16)]
