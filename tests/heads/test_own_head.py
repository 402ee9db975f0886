import re
import sys
from pathlib import Path

import pytest

from detectors import Detector, InputError
from detectors.heads import base

DOCS = (Path(__file__).parents[2] / "docs/heads.md").read_text()


def test_the_documented_head_trains_and_exports(train, tmp_path, monkeypatch, corpus, read_json):
    code, config = (re.search(f"```{language}\n(.*?)```", DOCS, re.DOTALL)[1] for language in ("python", "yaml"))
    assert len((code + config).splitlines()) < 40
    (tmp_path / "my_heads.py").write_text(code)
    (tmp_path / "my_conf/head").mkdir(parents=True)
    (tmp_path / "my_conf/head/share.yaml").write_text(config)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(base, "_KINDS", dict(base._KINDS))

    own = [f"--config-dir={tmp_path / 'my_conf'}", "plugins=[my_heads]", "+head@heads.share=share"]
    run = train(*own, "epochs=4", "preset.frozen.lr=1e-2", "monitor=[verdict.auroc]")
    rows = read_json(corpus / "detect/test.jsonl")
    shares = {"human": [], "ai": [], "mixed": []}
    for row, prediction in zip(rows, Detector.load(run).predict(row["text"] for row in rows), strict=True):
        shares[row["label"]].append(prediction.heads["share"]["machine"])
    human, ai, mixed = (sum(values) / len(values) for values in shares.values())
    assert human < mixed < ai

    del base._KINDS["share"], sys.modules["my_heads"]
    with pytest.raises(InputError, match="kind=share"):
        Detector.load(run)
    assert "my_heads" not in sys.modules
