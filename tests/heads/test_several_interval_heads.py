import pytest
import tiny

from detectors import Detector
from detectors.cli.main import main
from detectors.metrics.spans import interval_metrics
from detectors.records import Record

QUICK = ("attacks.rows=0", "map.rows=0", "baselines.tfidf=false", "resamples=200")
HEADS = ("+head@heads.second=tagger", "heads.second.weight=0", "epochs=4", "preset.frozen.lr=5e-3")


@pytest.fixture(scope="module")
def run(train):
    """The second head learns nothing, so it must do worse."""
    return train(*HEADS)


@pytest.fixture
def evaluate(corpus, tmp_path, read_json):
    def metrics(*settings):
        assert (
            main(["evaluate", f"data.path={corpus / 'detect'}", f"output={tmp_path / 'out'}", *QUICK, *settings]) == 0
        )
        return read_json(tmp_path / "out/metrics.json")

    return metrics


def test_each_is_measured_as_it_would_be_alone(run, corpus, read_json):
    metrics, detector = read_json(run / "metrics.json"), Detector.load(run)
    assert metrics["second"]["map50_95"] < metrics["intervals"]["map50_95"]
    rows = read_json(corpus / "detect/test.jsonl")
    both = detector.predict(row["text"] for row in rows)
    detector.main = "second"
    del detector.model.heads["intervals"]
    alone = detector.predict(row["text"] for row in rows)
    assert [one.candidates for one in alone] == [one.other_intervals["second"].candidates for one in both]
    records = [Record("", row["text"], tuple(map(tuple, row["ai_char_intervals"]))) for row in rows]
    assert metrics["second"]["map50_95"] == pytest.approx(interval_metrics(records, alone)["map50_95"], abs=1e-4)
    assert metrics["second"]["char_f1"] != metrics["intervals"]["char_f1"]


@pytest.mark.parametrize("given", [["model"], ["predictions"], ["model", "predictions"]])
def test_an_evaluation_agrees_with_the_run(run, evaluate, read_json, given):
    paths = {"model": run / "export", "predictions": run / "predictions.jsonl"}
    metrics, expected = evaluate(*(f"{key}={paths[key]}" for key in given)), read_json(run / "metrics.json")
    for head in ("intervals", "second"):
        assert metrics[head] == pytest.approx(expected[head], abs=1e-4)


def test_saved_predictions_of_the_first_do_not_stand_for_the_second(run, evaluate, read_json, tmp_path):
    rows = read_json(run / "predictions.jsonl")
    for row in rows:
        del row["other_intervals"]
    tiny.write_rows(tmp_path / "first.jsonl", rows)
    metrics = evaluate(f"model={run / 'export'}", f"predictions={tmp_path / 'first.jsonl'}")
    assert (metrics["intervals"], metrics["second"]) == (read_json(run / "metrics.json")["intervals"], {})
