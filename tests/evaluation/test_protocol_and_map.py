import numpy as np
import pytest

from detectors.data.config import DataConfig
from detectors.evaluation.config import EvaluateConfig
from detectors.evaluation.embedding_map import embedding_map
from detectors.evaluation.inputs import Inputs
from detectors.evaluation.labelled import LabelledRows, labelled_machine
from detectors.evaluation.mistakes import QUOTED_CHARACTERS, worst_mistakes
from detectors.evaluation.published import first_window, published_protocol
from detectors.evaluation.systems import Answers, System
from detectors.predictions import Prediction
from detectors.records import Record

LLMTRACE = "iitolstykh/LLMTrace_classification"


def system(records, predictions):
    return System(Answers("", predictions), LabelledRows.of(records, map(labelled_machine, records)))


@pytest.mark.parametrize(
    ("spans", "expected"), [(((0, 2), (4, 8), (9, 10)), ((0, 2), (4, 6))), (((6, 10),), ()), (None, None)]
)
def test_truth_is_cut_to_the_first_window(spans, expected):
    assert first_window(Record("", "0123456789", spans), 6) == Record("", "012345", expected)


@pytest.mark.parametrize(
    ("data", "split", "compared"),
    [
        (DataConfig(path=LLMTRACE), "test", True),
        (DataConfig(path=LLMTRACE), "valid", False),
        (DataConfig(path=LLMTRACE, max_rows={"test": 4}), "test", False),
        (DataConfig(path="own"), "test", False),
    ],
)
def test_decisions_are_argmax_and_the_paper_stands_beside_its_own_test_set_alone(data, split, compared):
    cases = [("ai", "eng", 0.6), ("human", "eng", 0.1), ("ai", "ru", 0.4), ("human", "ru", 0.2)]
    records = [Record("", "text", None, {"label": label, "lang": lang}) for label, lang, _ in cases]
    config = EvaluateConfig("out", predictions="file", data=data, split=split)
    inputs = Inputs(config, records, np.zeros(len(records), bool), False, [], {}, [], [])
    answers = system(records, [Prediction("", score, "uncertain") for *_, score in cases])
    rows = published_protocol(answers, None, inputs.test_paths).rows
    assert {row.languages: row.metrics["mean_accuracy"] for row in rows} == {"eng": 1, "ru": 0.5, "eng + ru": 0.75}
    assert [row.paper.get("mean_accuracy") for row in rows] == ([0.9848, 0.9843, 0.9846] if compared else [None] * 3)


def test_cluster_scores_tell_a_column_that_clusters_from_one_that_does_not():
    random = np.random.default_rng(0)
    domains, coins = random.integers(3, size=90), random.integers(2, size=90)
    vectors = 100 + 5 * np.eye(8)[domains] + random.normal(size=(90, 8))
    records = [Record("", "", (), {"domain": a, "coin": b, "same": 1}) for a, b in zip(domains, coins, strict=True)]
    found = embedding_map(vectors, LabelledRows(records, coins == 1), ["domain", "coin", "same"], seed=0)
    domain, coin = found.colourings
    assert np.shape(found.points) == (90, 2)
    assert domain.silhouette > 0.5 and domain.neighbour_agreement > 0.95
    assert abs(coin.silhouette) < 0.1
    assert coin.neighbour_agreement == pytest.approx(coin.chance_agreement, abs=0.15)


def test_a_long_text_is_quoted_where_the_error_is():
    text = "a" * 50_000 + "MACHINE" + "a" * 50_000
    missed = system([Record("", text, ((50_000, 50_007),))], [Prediction("", 0.1, "human")])
    (mistake,) = worst_mistakes(missed, 5)["Machine texts missed"]
    assert len(mistake.text) == QUOTED_CHARACTERS
    assert [mistake.text[start:end] for start, end in mistake.truth] == ["MACHINE"]
