import sys
from pathlib import Path

import manual
import numpy as np
import pytest
import tiny

from detectors import Detector, InputError
from detectors.cli.main import main
from detectors.heads import base

DOCS = (manual.ROOT / "docs/heads.md").read_text()


def grade(row):
    """From -1 to 2, which no probability could be."""
    return 3 * sum(end - start for start, end in row["ai_char_intervals"]) / len(row["text"]) - 1


def test_the_documented_regression_head_trains_and_exports(train, tmp_path, monkeypatch, corpus, read_json):
    (code,), (config,), (_, command) = (manual.blocks(DOCS, language) for language in ("python", "yaml", ""))
    monkeypatch.chdir(tmp_path)
    Path("my_heads.py").write_text(code)
    Path("my_conf/head").mkdir(parents=True)
    Path("my_conf/head/grade.yaml").write_text(config)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(base, "_KINDS", dict(base._KINDS))
    for path in (corpus / "detect").glob("*.jsonl"):
        rows = [row | {"grade": str(grade(row)) if at % 5 else ""} for at, row in enumerate(read_json(path))]
        tiny.write_rows(tmp_path / "graded" / path.name, rows)

    ((_, *own),) = manual.commands(f"```\n{command}```")
    own = [word for word in own if not word.startswith(("task=", "data.path="))]
    own[:2] = ["=".join(own[:2])]
    frozen = ["phases=frozen", "epochs=12", "preset.frozen.epochs=12", "preset.frozen.lr=3e-2"]
    run = train(*own, *frozen, "data.path=graded", task="classify")
    rows = [row for row in read_json(tmp_path / "graded/test.jsonl") if row["grade"]]
    predictions = Detector.load(run).predict(row["text"] for row in rows)
    assert all(prediction.heads["grade"].keys() == {"value"} for prediction in predictions)
    truth, values = np.array([grade(row) for row in rows]), np.array([p.heads["grade"]["value"] for p in predictions])
    error = np.abs(values - truth).mean()
    assert error < np.abs(np.median(truth) - truth).mean() / 2
    assert values.min() < 0 and values.max() > 1
    assert read_json(run / "metrics.json")["grade"]["mae"] == pytest.approx(error, abs=1e-3)

    assert main(["export", str(run), "--output", "standalone"]) == 0
    quick = ["resamples=200", "attacks.rows=0", "map.rows=0", "baselines.tfidf=false"]
    assert main(["evaluate", "model=standalone", "data.path=graded", "output=report", *quick]) == 0
    assert read_json(tmp_path / "report/metrics.json")["grade"]["mae"] == pytest.approx(error, abs=1e-3)

    del base._KINDS["regression"], sys.modules["my_heads"]
    with pytest.raises(InputError, match="kind=regression"):
        Detector.load(run)
    assert "my_heads" not in sys.modules
