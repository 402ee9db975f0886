import json
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from detectors.batch import Window
from detectors.inference.intervals import fit_interval_threshold
from detectors.inference.scoring import DocumentOutput
from detectors.metrics.spans import first_machine_word, interval_metrics
from detectors.predictions import Prediction
from detectors.records import Record

LENGTH = 20
THRESHOLDS = [percent / 100 for percent in range(50, 100, 5)]


def row(truth, candidates=(), marked=(), text="x" * 100):
    return Record("", text, truth), Prediction("", 0.5, "uncertain", list(marked), {}, list(candidates))


def measure(*rows):
    return interval_metrics([record for record, _ in rows], [prediction for _, prediction in rows])


def test_the_worked_example():
    metrics = measure(
        row(((0, 40), (60, 100)), [(0, 37, 0.9), (40, 60, 0.8), (71, 100, 0.7)]),
        row(((0, 50),), [(0, 50, 0.3)], text="x" * 50),
        row((), [(0, 50, 0.99)], marked=[(0, 50)]),
        row(None, [(0, 50, 1.0)], marked=[(0, 50)]),
    )
    assert (metrics["map50"], metrics["map50_95"]) == pytest.approx((0.9167, 0.8083), abs=5e-5)
    assert metrics["mixed_map50"] == pytest.approx(5 / 6)
    assert metrics["pooled_ap50"] == pytest.approx(3 / 5)
    assert (metrics["all_ai_map50"], metrics["human_flagged"]) == (0.5, 1.0)


def test_what_the_rows_cannot_define_is_none():
    assert set(measure().values()) == set(measure(row(None)).values()) == {None}
    human = measure(row(()))
    assert {name for name, value in human.items() if value is not None} == {"human_flagged"}
    assert json.loads(json.dumps(human, allow_nan=False)) == human


def slow_hits(truth, candidates, threshold):
    unclaimed, hits = [set(range(*span)) for span in truth], []
    for start, end, score in sorted(candidates, key=lambda candidate: -candidate[2]):
        chars = set(range(start, end))
        ious = [len(chars & other) / len(chars | other) for other in unclaimed]
        hit = bool(ious) and max(ious) >= threshold
        if hit:
            unclaimed.pop(ious.index(max(ious)))
        hits.append((score, hit))
    return hits


def slow_text_ap(truth, candidates, threshold):
    hits = [hit for _, hit in slow_hits(truth, candidates, threshold)]
    precision = [np.mean(hits[: rank + 1]) for rank in range(len(hits))]
    return sum(max(precision[rank:]) for rank, hit in enumerate(hits) if hit) / len(truth)


def slow_pooled_ap(texts, threshold):
    hits = [hit for truth, candidates in texts for hit in slow_hits(truth, candidates, threshold)]
    precision = {cut: np.mean([hit for score, hit in hits if score >= cut]) for cut, _ in hits}
    earned = [max(value for cut, value in precision.items() if cut <= score) for score, hit in hits if hit]
    return sum(earned) / sum(len(truth) for truth, _ in texts)


positions = st.integers(0, LENGTH)
truths = st.lists(positions, max_size=6).map(
    lambda edges: tuple((a, b) for a, b in zip(sorted(edges)[::2], sorted(edges)[1::2], strict=False) if a < b)
)
candidates = st.tuples(positions, positions, st.sampled_from([0.1, 0.5, 0.9])).map(lambda c: (*sorted(c[:2]), c[2]))
corpora = st.lists(st.tuples(truths, st.lists(candidates, max_size=8)), min_size=1, max_size=4)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(corpora.filter(lambda texts: any(truth for truth, _ in texts)))
def test_average_precision_agrees_with_brute_force(texts):
    metrics = measure(*(row(truth, found, text="x" * LENGTH) for truth, found in texts))
    per_text = [np.mean([slow_text_ap(*text, threshold) for text in texts if text[0]]) for threshold in THRESHOLDS]
    pooled = [slow_pooled_ap(texts, threshold) for threshold in THRESHOLDS]
    assert (metrics["map50"], metrics["map50_95"]) == pytest.approx((per_text[0], np.mean(per_text)))
    assert (metrics["pooled_ap50"], metrics["pooled_ap50_95"]) == pytest.approx((pooled[0], np.mean(pooled)))


def test_a_candidate_over_two_touching_intervals_claims_one_at_a_time():
    truth = ((0, 10), (10, 20))
    assert measure(row(truth, [(0, 20, 0.9)]))["map50"] == 0.5
    assert measure(row(truth, [(0, 20, 0.9), (0, 20, 0.8)]))["map50"] == 1.0


@settings(derandomize=True, deadline=None, max_examples=40)
@given(corpora)
def test_character_scores_agree_with_scikit_learn(texts):
    def mask(spans):
        return [any(span[0] <= char < span[1] for span in spans) for char in range(LENGTH)]

    metrics = measure(*(row(truth, marked=[c[:2] for c in found], text="x" * LENGTH) for truth, found in texts))
    true, marked = (np.ravel([mask(text[side]) for text in texts]) for side in (0, 1))
    expected = precision_recall_fscore_support(true, marked, average="binary", zero_division=np.nan)[:3]
    measured = np.array([metrics[f"char_{name}"] for name in ("precision", "recall", "f1")], dtype=float)
    np.testing.assert_allclose(measured, expected)


@pytest.mark.parametrize(("start", "word"), [(0, 0), (2, 0), (3, 1), (4, 1), (8, 2), (9, 3)])
def test_the_boundary_indexes_the_text_split_on_single_spaces(start, word):
    text = "one two  three\nfour"
    assert first_machine_word(text, [(start, len(text))]) == word


def test_boundary_error_is_over_mixed_texts_and_a_miss_lands_at_the_end():
    text = "a b c d e"
    metrics = measure(row(((4, 9),), marked=[(2, 9)], text=text), row(((4, 9),), text=text), row(((0, 9),), text=text))
    assert metrics["boundary_error_words"] == (1 + 3) / 2


def test_many_intervals_are_quick():
    spans, started = tuple((at, at + 5) for at in range(0, 200_000, 10)), time.process_time()
    record, prediction = row(spans, [(*span, 0.9 - span[0] / 1e6) for span in spans], spans, "x" * 200_000)
    assert measure((record, prediction))["map50_95"] == 1
    assert fit_interval_threshold([record], [DocumentOutput("", 50, [], np.zeros(1), {}, prediction.candidates)]) == 0.5
    for span in spans:
        assert Window(record, *np.zeros((3, 0)), span, span).spans == [span]
    assert time.process_time() - started < 5  # comparing every pair takes over ten times that
