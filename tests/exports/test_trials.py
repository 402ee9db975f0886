import shutil

import pytest

from detectors import Detector
from detectors.cli.main import main

TEXTS = ["river stone walked yesterday grandmother soup delve tapestry crucial moreover landscape."]


@pytest.mark.parametrize("phases", ["frozen", "full"])
def test_a_sweep_writes_a_local_encoder_once(settings, encoders, tmp_path, read_json, phases):
    base, folder = shutil.copytree(encoders("mistral"), tmp_path / "base"), tmp_path / "sweep"
    given = (f"encoder.name={base}", f"phases={phases}", "seed=1,2", "max_steps=3", f"output={folder}")
    assert main(["train", "-m", *settings(*given, task="classify", encoder="mistral")]) == 0
    assert list(folder.rglob("model.safetensors")) == [folder / "export" / "encoder" / "model.safetensors"]
    best = Detector.load(folder / str(read_json(folder / "results.json")["best"]))
    shutil.rmtree(base)
    copy = Detector.load(folder / "export")
    assert copy.predict(TEXTS)[0].score == pytest.approx(best.predict(TEXTS)[0].score, abs=1e-6)
    assert copy.seen.tolist() == best.seen.tolist()
    for name in ("detector.json", "README.md"):
        assert str(tmp_path) not in (folder / "export" / name).read_text()
