"""Evaluating real exports of tiny models."""

import json
import sys

import pytest
from distributed.processes import finish, free_port, start

from detectors import Detector
from detectors.cli.main import main
from detectors.data.config import DataConfig
from detectors.data.dataset import load_dataset
from detectors.evaluation.attacks import attack_record
from detectors.evaluation.attacks.rules import RULES
from detectors.metrics.spans import interval_metrics
from detectors.records import Record

QUICK = ("attacks.rows=0", "map.rows=0", "baselines.tfidf=false", "resamples=200")


@pytest.fixture
def evaluate(tmp_path, read_json):
    def run(*settings, output="report"):
        status = main(["evaluate", f"output={tmp_path / output}", *settings])
        return None if status else read_json(tmp_path / output / "report.json")

    return run


def numbers(metrics, heads):
    return {(head, name): value for head in heads for name, value in metrics[head].items() if name != "confusion"}


@pytest.mark.parametrize(("task", "head"), [("detect", "intervals"), ("classify", "authorship")])
def test_metrics_are_trainings_with_or_without_the_model(request, evaluate, corpus, read_json, tmp_path, task, head):
    run, data, heads = request.getfixturevalue(f"{task}_run"), f"data.path={corpus / task}", [head, "verdict"]
    report = evaluate(f"model={run / 'export'}", data)
    expected = pytest.approx(numbers(read_json(run / "metrics.json"), heads), abs=1e-4)
    assert numbers(read_json(tmp_path / "report/metrics.json"), heads) == expected
    assert report["trained_on"] == 0
    page = (tmp_path / "report/report.html").read_text()
    assert all(f'id="{section}"' in page for section in ("baselines", "slices", "confusion", "attacks", "map"))
    again = evaluate(f"predictions={tmp_path / 'report/predictions.jsonl'}", data, *QUICK, output="again")
    assert numbers(again["metrics"], heads) == expected


def test_attack_rates_are_those_of_scoring_the_attacked_texts(evaluate, classify_run, corpus):
    export, data = classify_run / "export", corpus / "classify"
    saved = f"predictions={classify_run / 'predictions.jsonl'}"
    report = evaluate(f"model={export}", saved, f"data.path={data}", *QUICK[1:], "attacks.rows=9999")
    attacks = {attack["name"]: attack for attack in report["robustness"]["attacks"]}
    records = load_dataset(DataConfig(path=str(data)), splits=["test"]).splits["test"]
    attacked = [attack_record(record, RULES["misspelling"], seed=0) for record in records]
    detector = Detector.load(export)
    expected = detector.measure(attacked, list(detector.stream(attacked)))["verdict"]
    for name in ("auroc", "true_positive_rate", "false_positive_rate"):
        assert attacks["misspelling"]["metrics"][name]["value"] == pytest.approx(expected[name])
    assert attacks["zero_width_space"]["texts_changed"] == len(records)
    assert attacks["zero_width_space"]["change"]["true_positive_rate"]["value"] == 0


def test_texts_seen_in_training_are_left_out(evaluate, classify_run, detect_run, corpus, read_json, tmp_path):
    rows = read_json(corpus / "classify/train.jsonl")[:7] + read_json(corpus / "classify/test.jsonl")
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    model, data = f"model={classify_run / 'export'}", f"data.path={tmp_path / 'rows.json'}"
    report, heads = evaluate(model, data, *QUICK, output="fair"), ["authorship", "verdict"]
    expected = numbers(read_json(classify_run / "metrics.json"), heads)
    assert numbers(report["metrics"], heads) == pytest.approx(expected, abs=1e-4)
    assert [row["id"] for row in report["left_out"]] == [row["id"] for row in rows[:7]]
    checkpoint = max(classify_run.glob("checkpoints/step-*"))
    rival = evaluate(f"model={detect_run}", f"compare=[{checkpoint}]", data, *QUICK, output="rival")
    assert rival["counts"]["texts"] == len(rows) - 7

    report = evaluate(model, data, *QUICK, "data.leaks=keep")
    assert report["findings"][0].startswith(f"The model was trained on 7 of these {len(rows)} texts")
    assert (
        report["breakdown"]["unseen"]["human_texts"] + report["breakdown"]["unseen"]["machine_texts"] == len(rows) - 7
    )


@pytest.mark.parametrize("fewer", ["null", "20"])
def test_a_runs_own_file_is_measured_on_the_part_it_set_aside(evaluate, train, corpus, read_json, capsys, fewer):
    data, heads = f"data.path={corpus / 'detect/train.jsonl'}", ["intervals", "verdict"]
    run = train(data, "max_steps=2", "data.split_seed=3", f"data.max_rows.train={fewer}")
    assert evaluate(f"model={run}", data, "data.test_share=0.5", *QUICK) is None
    assert "give the run's data.split_seed" in capsys.readouterr().err
    report = evaluate(f"model={run}", f"predictions={run / 'predictions.jsonl'}", data, "data.split_seed=3", *QUICK)
    assert numbers(report["metrics"], heads) == pytest.approx(numbers(read_json(run / "metrics.json"), heads))
    assert "only their test part is measured" in " ".join(report["notes"])


@pytest.mark.slow
def test_two_processes_write_the_report_of_one(evaluate, detect_run, classify_run, corpus, read_json, tmp_path):
    given = [f"model={detect_run}", f"compare=[{classify_run}]", f"data.path={corpus / 'detect'}", *QUICK]
    address = ["--main_process_ip", "127.0.0.1", "--main_process_port", str(free_port())]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", "launch/8gpu.yaml", *address]
    command = [*launcher, "--num_processes", "2", "evaluate.py", *given, f"output={tmp_path / 'two'}"]
    assert finish(start(command)).succeeded().text.count("Report:") == 1
    one, two, heads = evaluate(*given), read_json(tmp_path / "two/report.json"), ["intervals", "verdict"]
    assert numbers(two["metrics"], heads) == pytest.approx(numbers(one["metrics"], heads), abs=1e-4)
    ours, theirs = (report["breakdown"]["standings"][1]["metrics"]["auroc"]["value"] for report in (one, two))
    assert theirs == pytest.approx(ours)


def test_half_an_emoji_in_a_column_is_drawn(evaluate, classify_run, corpus, read_json, tmp_path):
    rows = [row | {"data_type": row["data_type"] + "\ud83d"} for row in read_json(corpus / "classify/test.jsonl")]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    evaluate(f"model={classify_run}", f"data.path={tmp_path / 'rows.json'}", *QUICK, "map.rows=20", "map.by=[domain]")
    assert ">news?</text>" in (tmp_path / "report/report.html").read_text()


def test_the_published_protocol_sees_the_first_window_alone(evaluate, detect_run, corpus, read_json, tmp_path):
    rows = read_json(corpus / "detect/test.jsonl")
    machine, human = (" ".join(row["text"] for row in rows if row["label"] == label) for label in ("ai", "human"))
    text = f"{machine} {human} {machine}"
    spans = [[0, len(machine)], [len(text) - len(machine), len(text)]]
    (tmp_path / "long.json").write_text(json.dumps([{"text": text, "ai_char_intervals": spans}]))
    report = evaluate(f"model={detect_run / 'export'}", f"data.path={tmp_path / 'long.json'}", *QUICK)
    detector = Detector.load(detect_run / "export")
    end = detector.first_window_end(text)
    assert end < spans[1][0]
    expected = interval_metrics([Record("", text[:end], ((0, min(end, len(machine))),))], detector.predict(text[:end]))
    assert report["protocol"]["texts_cut"] == 1
    assert report["protocol"]["rows"][0]["metrics"]["map50_95"] == pytest.approx(expected["map50_95"])


def test_a_head_that_renames_its_many_classes_is_sliced_by_class(evaluate, train, corpus, read_json):
    data = f"data.path={corpus / 'detect'}"
    classes = "heads.authorship.classes={person:[human],ai:[ai],both:[mixed]}"
    run = train(
        data, "~heads.authorship.classes", f"+{classes}", "heads.authorship.human=[person]", "epochs=1", task="classify"
    )
    report = evaluate(f"model={run / 'export'}", data, *QUICK)
    confusion = read_json(run / "metrics.json")["authorship"]["confusion"]
    recalls = [one["metrics"]["accuracy"]["value"] for one in report["breakdown"]["slices"]["label"]]
    assert sorted(recalls) == pytest.approx(sorted(row[at] / sum(row) for at, row in enumerate(confusion)))


def test_models_of_different_tasks_compare_on_both_datasets(evaluate, detect_run, classify_run, corpus):
    models = f"model={detect_run / 'export'}", f"compare=[{classify_run / 'export'}]"
    report = evaluate(*models, f"data.path={corpus}", *QUICK)
    ours, theirs, *_ = report["breakdown"]["standings"]
    gap = theirs["metrics"]["auroc"]["value"] - ours["metrics"]["auroc"]["value"]
    assert theirs["difference"]["auroc"]["value"] == pytest.approx(gap)
    assert "map50" in ours["metrics"] and "map50" not in theirs["metrics"]
    assert {row["dataset"] for row in report["protocol"]["rows"]} == {"classify", "detect"}


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda row: {"score": 1 - row["score"]}, "is not this model's"), (lambda row: {"label": "ai"}, "threshold of")],
)
def test_another_models_predictions_are_refused(
    evaluate, detect_run, corpus, read_json, tmp_path, capsys, change, message
):
    rows = [row | change(row) for row in read_json(detect_run / "predictions.jsonl")]
    (tmp_path / "other.json").write_text(json.dumps(rows))
    files = f"model={detect_run / 'export'}", f"predictions={tmp_path / 'other.json'}"
    assert evaluate(*files, f"data.path={corpus / 'detect'}") is None
    assert message in capsys.readouterr().err
