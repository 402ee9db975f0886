"""The stated bound on false positives holds where human texts are not independent."""

import random
import string
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from detectors.data.clusters import clusters_of
from detectors.evaluation.attacks import attack_record
from detectors.evaluation.attacks.rules import RULES
from detectors.inference.calibration import VerdictConfig
from detectors.inference.calibration.fit import fit_calibration
from detectors.inference.calibration.state import text_logit
from detectors.inference.calibration.threshold import fit_threshold
from detectors.inference.recalibration import recalibrated
from detectors.inference.scoring import DocumentOutput
from detectors.records import Record

CONFIG = VerdictConfig(false_positive_rate=0.05)
_rng = random.Random(0)
WORDS = ["".join(_rng.choices(string.ascii_lowercase, k=_rng.randint(1, 7))) for _ in range(2000)]
# How many texts a topic has, and how many edited copies a text has.
LAYOUTS = {
    "independent": ([1], [0]),
    "copies": ([1], [9]),
    "topics": ([8], [0]),
    "uneven topics and copies": ([1, 1, 1, 2, 3, 20], [0, 0, 1, 4]),
}


def prose(rng):
    return " ".join(rng.choices(WORDS, k=80))


def corpus(layout, topics):
    """The records, and each one's true topic and original. Nothing but its words ties a copy to its original."""
    rng, (sizes, copies), rows = random.Random(0), LAYOUTS[layout], []
    for topic in range(topics):
        for _ in range(size := rng.choice(sizes)):
            record, original = Record("", prose(rng), fields={"topic_id": str(topic)} if size > 1 else {}), len(rows)
            attacked = [attack_record(record, RULES[name], 0).text for name in rng.sample([*RULES], rng.choice(copies))]
            rows += [(one, topic, original) for one in (record, *(Record("", text) for text in attacked))]
    records, *numbers = zip(*rows, strict=True)
    return records, *map(np.array, numbers)


def coverage(layout, topics, config=CONFIG, experiments=1000):
    """How often the bound holds, by clusters and by rows. A logit is N(0, 1), and its topic gives most of that."""
    records, topic, original = corpus(layout, topics)
    rng, held = np.random.default_rng(0), []
    ways = clusters_of(records), np.arange(len(records))
    for _ in range(experiments):
        by_topic, by_original, own = rng.normal(size=(3, len(records)))
        logits = 0.8**0.5 * by_topic[topic] + 0.19**0.5 * by_original[original] + 0.1 * own
        fitted = [fit_threshold(logits, clusters, config, -np.inf) for clusters in ways]
        held.append([norm.sf(one.evidence) <= one.false_positive_bound for one in fitted])
    return np.mean(held, axis=0)


@pytest.mark.parametrize("topics", [30, 120])
@pytest.mark.parametrize("layout", list(LAYOUTS)[1:])
def test_the_bound_holds_95_times_in_100_only_if_related_texts_are_one_trial(layout, topics):
    by_cluster, by_row = coverage(layout, topics, experiments=400)
    assert by_cluster >= 0.95
    assert by_row < 0.9


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_clusters_are_the_topics_and_no_wider(layout):
    records, topic, _ = corpus(layout, 100)
    assert clusters_of(records).tolist() == topic.tolist()


def test_neither_small_clusters_nor_a_large_one_can_hide_the_others_false_positives():
    clusters = np.concatenate([np.arange(1, 200), np.zeros(200, int)])
    for logits in (np.arange(399.0), -np.arange(399.0)):
        flagged = logits > fit_threshold(logits, clusters, CONFIG, -np.inf).evidence
        assert 0 < flagged.mean() <= 0.05
        assert np.mean([flagged[clusters == cluster].mean() for cluster in range(200)]) <= 0.05


def outputs(table):
    return [DocumentOutput("", 50, [], np.atleast_1d(windows), {}, None) for windows in table]


@pytest.mark.parametrize("shift", [-0.5, 2])
def test_a_refit_moves_no_score_and_holds_long_documents_to_the_rate(shift):
    rng, words = np.random.default_rng(0), random.Random(0)
    human, machine, long = (outputs(rng.normal(*law)) for law in ((0, 1, 2000), (3, 1, 2000), (0, 1, (1, 2000))))
    before = fit_calibration(VerdictConfig(), human, np.arange(2000), machine, long)
    after = before
    for _ in range(2):
        own = outputs(rng.normal(shift, 1, 1000))
        detector = SimpleNamespace(calibration=after, score=lambda *_, own=own: own)
        after = recalibrated(detector, [Record("", prose(words)) for _ in own], before.config, None)
    assert after.threshold_for() - before.threshold_for() == pytest.approx(shift, abs=0.4)
    for windows in (1, 3, 200):
        documents = rng.normal(shift, 1, (1000, windows))
        old, new = ([one.probability(text_logit(one, text)) for text in documents] for one in (before, after))
        assert old == new
        assert np.mean(np.array(new) > after.threshold) <= 0.01
