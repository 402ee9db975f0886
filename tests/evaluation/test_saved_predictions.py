"""Evaluating files of predictions, with no model."""

import csv
import json
import time

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from detectors.cli.main import main
from detectors.data.names import COLLABORATIONS


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def corpus(count, generators=3):
    """Rows and their predictions. Every source is easy but one of the two Russian ones."""
    random = np.random.default_rng(0)
    rows, predictions = [], []
    for row in range(count):
        machine, (lang, source) = (
            row % 2,
            [("eng", "wiki"), ("eng", "essays"), ("ru", "easy"), ("ru", "hard")][row // 2 % 4],
        )
        rows.append(
            {
                "id": f"{row:03}",
                "text": f"text {row} " + "word " * int(random.choice([5, 150, 450], p=[0.8, 0.15, 0.05])),
                "label": "ai" if machine else "human",
                "lang": lang,
                "source": source,
                "data_type": str(random.choice(["news", "story"])),
                "model": f"gpt-{random.integers(generators)}-{lang}" if machine else "human",
                "prompt_type": str(random.choice(["create", "update"])) if machine else None,
                "topic_id": row // 2,
            }
        )
        score = 1 / (1 + np.exp(2 - random.normal(4 * machine * (source != "hard"))))
        predictions.append({"id": f"{row:03}", "score": round(score, 2), "label": "ai" if score > 0.5 else "human"})
    return rows, predictions


@pytest.fixture
def run(tmp_path):
    def evaluate(rows, predictions, *settings, output="report"):
        file = write(tmp_path / "scores.jsonl", predictions) if isinstance(predictions, list) else predictions
        data = write(tmp_path / "data/test.jsonl", rows).parent
        arguments = [f"predictions={file}", f"data.path={data}", f"output={tmp_path / output}", "resamples=200"]
        if main(["evaluate", *arguments, *settings]):
            return None
        return json.loads((tmp_path / output / "report.json").read_text())

    return evaluate


def auroc(rows, predictions, keep=lambda row: True):
    pairs = [(row["label"] == "ai", one["score"]) for row, one in zip(rows, predictions, strict=True) if keep(row)]
    return pytest.approx(roc_auc_score(*zip(*pairs, strict=True)))


def test_slices_agree_with_scikit_learn_and_expose_an_easy_source(run, tmp_path, capsys):
    rows, predictions = corpus(800)
    report = run(rows, predictions[::-1])
    assert json.loads((tmp_path / "report/metrics.json").read_text())["authorship"]["auroc"] == auroc(rows, predictions)
    slices = report["breakdown"]["slices"]
    assert list(slices) == ["lang", "lang+source", "data_type", "model", "prompt_type", "words", "label"]
    worst = slices["lang+source"][0]
    assert worst["value"] == "ru / hard"
    assert worst["metrics"]["auroc"]["value"] == auroc(rows, predictions, lambda row: row["source"] == "hard")
    generator = next(one for one in slices["model"] if one["value"] == "gpt-0-ru")
    assert generator["metrics"]["false_positive_rate"]["value"] is None
    assert generator["metrics"]["auroc"]["value"] == auroc(
        rows, predictions, lambda row: row["lang"] == "ru" and row["model"] in ("human", "gpt-0-ru")
    )
    long = next(one for one in slices["words"] if one["value"] == "over 400")
    assert long["human_texts"] + long["machine_texts"] == sum(len(row["text"].split()) > 400 for row in rows)
    (reliance,) = [finding for finding in report["findings"] if "rest on" in finding]
    assert reliance.startswith("Russian scores rest on one easy source, easy (200 of 400 texts)")
    assert reliance in (tmp_path / "report/report.html").read_text()
    assert "Russian scores rest" in capsys.readouterr().out


def test_another_detectors_spreadsheet_of_raw_scores(run, tmp_path):
    rows, predictions = corpus(80)
    with (tmp_path / "theirs.csv").open("w", encoding="utf-8-sig", newline="") as file:
        cells = [[one["id"], f"{100 * one['score'] - 20:.1f}".replace(".", ",")] for one in predictions]
        csv.writer(file, delimiter=";").writerows([["ID", "Score"], *cells])
    verdict = run(rows, tmp_path / "theirs.csv", "slices=[]")["metrics"]["verdict"]
    assert verdict["auroc"] == auroc(rows, predictions)
    assert verdict["false_positive_rate"] is verdict["calibration_error"] is None
    verdict = run(rows, tmp_path / "theirs.csv", "threshold=10.5", "slices=[]", output="again")["metrics"]["verdict"]
    assert verdict["false_positives"] == sum(one["score"] > 0.3 for one in predictions[::2]) > 0


def test_a_comparison_is_paired_and_baselines_learn_from_train(run, tmp_path):
    _, predictions = corpus(200)
    marked = [row | {"text": row["text"] + "delve " * (row["label"] == "ai")} for row in corpus(400)[0]]
    write(tmp_path / "data/train.jsonl", marked[200:])
    pan = write(tmp_path / "pan.jsonl", [{"id": one["id"], "label": one["score"] / 2} for one in predictions])
    report = run(marked[:200], predictions, f"compare=[{pan}]", "baselines.tfidf=true", "slices=[Domain]")
    _, halved, length, tfidf, constant = report["breakdown"]["standings"]
    assert halved["difference"]["auroc"] == {"value": 0, "low": 0, "high": 0}
    assert (tfidf["name"], length["name"]) == ("TF-IDF", "length alone")
    assert tfidf["metrics"]["auroc"]["value"] > 0.99
    assert constant["metrics"]["auroc"]["value"] == 0.5
    assert any("is beaten by the baseline TF-IDF" in finding for finding in report["findings"])
    assert list(report["breakdown"]["slices"]) == ["data_type"]


def test_baselines_never_learn_from_the_texts_they_are_scored_on(run, tmp_path):
    rows, predictions = corpus(40)
    report = run(rows, predictions, f"data.path={write(tmp_path / 'all.jsonl', rows)}", "slices=[]")
    assert len(report["breakdown"]["standings"]) == 2


def test_one_class_is_undefined_and_users_text_stays_text(run, tmp_path, capsys):
    attack = "<script>x</script>[/red]\x1b[2J"
    rows = [{"id": attack + str(row), "text": attack, "label": "human", "lang": attack} for row in range(3)]
    report = run(rows, [{"id": row["id"], "score": 0.9, "label": "ai"} for row in rows])
    assert report["metrics"]["verdict"]["auroc"] is report["metrics"]["verdict"]["true_positive_rate"] is None
    page = (tmp_path / "report/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "undefined" in page
    assert "\x1b[2J" not in capsys.readouterr().out


def test_intervals_without_candidates_are_scored_and_quoted(run, tmp_path):
    rows = [
        {"id": "a", "text": "one two three four", "label": "mixed", "ai_char_intervals": [[8, 18]]},
        {"id": "b", "text": "five six", "label": "human", "ai_char_intervals": []},
    ]
    predictions = [
        {"id": "a", "score": 0.9, "label": "mixed", "ai_char_intervals": [[4, 18]]},
        {"id": "b", "score": 0.1, "label": "human", "ai_char_intervals": []},
    ]
    report = run(rows, predictions)
    intervals = report["metrics"]["intervals"]
    assert (intervals["map50"], intervals["map50_95"], intervals["boundary_error_words"]) == (1, 0.5, 1)
    assert any("no candidates" in note for note in report["notes"])
    assert "one <mark>two </mark><mark><u>three four</u></mark>" in (tmp_path / "report/report.html").read_text()


@pytest.mark.parametrize(
    ("spoil", "settings", "message"),
    [
        (lambda rows: rows[1:], [], "missing (1): '000'"),
        (lambda rows: [*rows, rows[0] | {"id": "x"}], [], "extra (1): 'x'"),
        (lambda rows: [*rows, rows[2]], [], "repeated (1): '002'"),
        (lambda rows: [*rows[:3], rows[3] | {"score": float("nan")}], [], "id '003': score is nan"),
        (lambda rows: [*rows[:3], {"id": "003", "error": "empty"}], [], "id '003': score is None"),
        (lambda rows: [*rows[:3], rows[3] | {"label": "robot"}], [], "id '003': label is 'robot'"),
        (lambda rows: [*rows[:3], rows[3] | {"candidates": [[0, 5, float("nan")]]}], [], "id '003': a candidate"),
        (lambda rows: [*rows[:3], rows[3] | {"ai_char_intervals": [[0, 9999]]}], [], "holds [0, 9999]"),
        (lambda rows: [*rows[:3], rows[3] | {"heads": {"a": {"b": 1}}}], [], "id '003': its heads"),
        (list, ["slices=[sorce]"], "Did you mean 'source'?"),
        (list, ["resample=300"], "Did you mean 'resamples'?"),
        (list, ["threshold=0.5"], "scores without labels"),
        (list, ["compare=[absent.jsonl]"], "no file of predictions at absent.jsonl"),
        (list, ["data.labels={ai:robot}"], "the label 'robot'"),
        (list, ["attacks.paraphrase_model=any"], "Add model="),
    ],
)
def test_bad_input_is_refused_by_name_and_leaves_nothing(run, tmp_path, capsys, spoil, settings, message):
    rows, predictions = corpus(4)
    assert run(rows, spoil(predictions), *settings) is None
    assert message in capsys.readouterr().err
    assert not (tmp_path / "report").exists()


def test_kinds_of_collaboration_are_scored_by_class(run):
    kinds = COLLABORATIONS[:3]
    rows = [{"id": row, "text": f"text {row}", "label": kinds[kind]} for row, kind in enumerate([0, 0, 0, 1, 1, 2])]
    heads = [{"kind": {kind: float(kind == kinds[chosen]) for kind in kinds}} for chosen in [0, 0, 1, 1, 2, 2]]
    report = run(rows, [{"id": row, "score": 1 - one["kind"][kinds[0]], "heads": one} for row, one in enumerate(heads)])
    assert report["metrics"]["kind"]["macro_recall"] == pytest.approx(0.722, abs=5e-4)
    assert report["metrics"]["verdict"]["human_texts"] == 3
    recalls = {one["value"]: one["metrics"]["accuracy"]["value"] for one in report["breakdown"]["slices"]["label"]}
    assert recalls == pytest.approx(dict(zip(kinds, [2 / 3, 1 / 2, 1], strict=True)))


def test_a_report_is_never_overwritten(run, tmp_path, capsys):
    write(tmp_path / "report/metrics.json", [{}])
    assert run(*corpus(4)) is None
    assert "never overwritten" in capsys.readouterr().err


@pytest.mark.slow
def test_100_000_predictions_with_1000_resamples_take_under_a_minute(run):
    rows, predictions = corpus(100_000, generators=19)
    started = time.process_time()
    report = run(rows, predictions, "resamples=1000")
    assert time.process_time() - started < 60
    assert len(report["breakdown"]["slices"]["model"]) == 38


def test_true_labels_beside_the_scores_are_not_taken_for_verdicts(run):
    rows, predictions = corpus(80)
    scored = [row | {"score": prediction["score"]} for row, prediction in zip(rows, predictions, strict=True)]
    assert run(rows, scored)["metrics"]["verdict"]["true_positive_rate"] is None
    expected = run(rows, predictions, output="own")["metrics"]["verdict"]
    assert expected["true_positive_rate"] < 1
    assert run(rows, scored, "threshold=0.5", output="cut")["metrics"]["verdict"] == expected
