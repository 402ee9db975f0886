"""Folders that `freeze.py` recorded. A failure here means that users' exports would break: never record them anew."""

from pathlib import Path

import pytest

from detectors import Detector
from detectors.cli.main import main


@pytest.fixture(params=sorted(Path(__file__).parent.glob("frozen/v*")), ids=lambda folder: folder.name)
def recorded(request, monkeypatch, read_json):
    monkeypatch.chdir(request.param)
    return read_json("recorded.json")


def assert_as_recorded(folder, texts, rows):
    for prediction, row in zip(Detector.load(folder, "cpu").predict(texts), rows, strict=True):
        assert (prediction.label, prediction["ai_char_intervals"]) == (row["label"], row["ai_char_intervals"])
        assert prediction.score == pytest.approx(row["score"], abs=1e-4)
        assert prediction.heads == {name: pytest.approx(shares, abs=1e-4) for name, shares in row["heads"].items()}
        assert prediction["candidates"][0] == pytest.approx(row["candidates"][0], abs=1e-4)


def test_an_old_export_and_checkpoint_predict_as_they_did(recorded):
    for folder, rows in recorded["predictions"].items():
        assert_as_recorded(folder, recorded["texts"], rows)


def test_an_old_export_and_checkpoint_can_be_exported(recorded, tmp_path):
    export, checkpoint = recorded["predictions"]
    assert main(["export", export, "--output", str(tmp_path / "merged")]) == 0
    assert_as_recorded(tmp_path / "merged", recorded["texts"], recorded["predictions"][export])
    assert main(["export", checkpoint, "--output", str(tmp_path / "calibrated")]) == 0
    assert Detector.load(tmp_path / "calibrated").calibration.false_positive_bound < 1
