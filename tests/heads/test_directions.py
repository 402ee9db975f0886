"""`monitor=` keeps the best epoch whichever way a metric improves."""

import pytest

from detectors import Detector
from detectors.cli.main import main
from detectors.heads import base
from detectors.heads.classifier import Classifier


@pytest.fixture
def own_head(monkeypatch):
    class Own(Classifier):
        directions = {"error": "min", "merit": "max", "vague": "lower"}  # noqa: RUF012

        def measure(self, records, predictions):
            pairs = zip(records, predictions, strict=True)
            wrong = sum(1 - one.heads[self.name][record.fields["label"]] for record, one in pairs)
            return {"error": wrong, "merit": -wrong, "vague": wrong, "undeclared": wrong}

    monkeypatch.setitem(base._KINDS, "own", Own)
    return ["+heads.own={kind:own}", "phases=frozen", "epochs=3", "preset.frozen.lr=1e-2"]


@pytest.mark.parametrize("metric", ["error", "merit"])
def test_the_epoch_with_the_least_error_is_kept(train, own_head, read_json, metric):
    run = train(*own_head, f"monitor=[own.{metric}]", task="classify")
    errors = [row["valid/own/error"] for row in read_json(run / "log.jsonl") if "valid/own/error" in row]
    assert read_json(run / "metrics.json")["run"]["valid"]["own"]["error"] == pytest.approx(min(errors))
    assert min(errors) < max(errors)


@pytest.mark.parametrize("metric", ["own.undeclared", "own.vague", "verdict.human_texts"])
def test_a_metric_of_unknown_direction_is_refused_before_training(settings, own_head, tmp_path, capsys, metric):
    given = settings(*own_head, f"monitor=[{metric}]", f"output={tmp_path / 'run'}", task="classify")
    assert main(["train", *given]) == 2
    assert f"whether '{metric}' is better" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_the_built_in_heads_declare_all_that_training_can_improve(request, read_json, task):
    run = request.getfixturevalue(f"{task}_run")
    metrics, (head,) = read_json(run / "metrics.json"), Detector.load(run).model.heads.values()
    undeclared = {name for name in (*metrics[head.name], *metrics["verdict"]) if not head.direction(name)}
    assert undeclared <= {"confusion", "all_ai_map50", "all_ai_map50_95", "human_texts", "machine_texts"}
