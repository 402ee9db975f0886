"""A damaged export is refused or scores as before. Version 1 has no checksums, and is judged by its values."""

import json
import shutil
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from detectors import Detector, InputError
from detectors.cli.main import main
from detectors.inference.export import SEEN, Export

RELEASED = Path(__file__).parent / "frozen" / "v1-released"
TEXTS = json.loads((RELEASED / "recorded.json").read_text())["texts"]


def zeros(start, end):
    def damage(path):
        content = bytearray(path.read_bytes())
        first, last = int(start * len(content)), int(end * len(content))
        content[first:last] = bytes(last - first)
        path.write_bytes(content)

    return damage


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-len(content) // 3] ^= 1
    path.write_bytes(content)


DAMAGES = {
    "deleted": lambda path: shutil.rmtree(path) if path.is_dir() else path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "zeroed": zeros(0, 1),
    "second half zeroed": zeros(0.5, 1),
    "middle zeroed": zeros(0.3, 0.7),
}


def outcome(folder):
    try:
        detector = Detector.load(folder, "cpu")
    except InputError:
        return None
    return detector.predict(TEXTS), detector.seen.tolist()


def survivors(original, copy, damages):
    """The names of the files whose damage was not refused."""
    (predictions, seen), names = outcome(original), set()
    for name in sorted(path.relative_to(original).as_posix() for path in original.rglob("*")):
        for kind in damages if (original / name).is_file() else ["deleted"]:
            shutil.rmtree(copy, ignore_errors=True)
            damages[kind](shutil.copytree(original, copy) / name)
            if found := outcome(copy):
                assert found[0] == predictions, (name, kind)
                assert found[1] == ([] if kind == "deleted" and not found[1] else seen), (name, kind)
                names.add(Path(name).name)
    return names


@pytest.fixture(scope="module", params=["adapter", "standalone"])
def new(request, classify_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("new") / "export"
    assert main(["export", str(classify_run), "--form", request.param, "--output", str(folder)]) == 0
    return folder


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(RELEASED / "tuned" / "export", tmp_path / "old")


def test_damage_to_each_file_of_a_new_export_is_refused_or_harmless(new, tmp_path):
    names = survivors(new, tmp_path / "copy", DAMAGES | {"bit flipped": flip_a_bit})
    assert names - {"detector.json"} == {"README.md", ".cache", "huggingface", ".gitignore", "seen.safetensors"}


@pytest.mark.parametrize("run", ["run", "tuned"])
def test_damage_to_each_file_of_a_released_export_is_refused_or_harmless(run, tmp_path):
    assert survivors(RELEASED / run / "export", tmp_path / "copy", DAMAGES) == {"README.md", "seen.safetensors"}


def edit(folder, key, value):
    values = json.loads((folder / "detector.json").read_text())
    *parents, last = (int(part) if part.isdigit() else part for part in key.split("."))
    node = reduce(lambda node, part: node[part], parents, values)
    if value is None:
        del node[last]
    else:
        node[last] = value
    (folder / "detector.json").write_text(json.dumps(values))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("slope", -1),
        ("slope", 0),
        ("slope", None),
        ("intercept", float("nan")),
        ("intercept", "inf"),
        ("overall.evidence", float("inf")),
        ("overall.evidence", None),
        ("overall.false_positive_bound", 0.01),  # its 76 texts support 3.9%
        ("overall.false_positive_bound", 1.5),
        ("overall.human_texts", -3),
        ("interval_threshold", 7),
        ("tail_scale", -1),
        ("run_tails.0.run", 0),
        ("wording.0.spread", -1),
        ("wording.0.rate", 0),
    ],
)
def test_an_impossible_calibration_is_refused(old, key, value):
    edit(old, f"calibration.{key}", value)
    with pytest.raises(InputError, match=r"detector\.json is damaged"):
        Export.open(old)


@pytest.mark.parametrize(
    ("file", "name", "value", "message"),
    [
        ("weights", "heads.authorship.layers.4.bias", torch.nan, "not finite"),
        ("weights", "wording.weights", torch.inf, "not finite"),
        ("weights", "heads.authorship.layers.4.weight", 0, "partly zeros"),
        ("weights", "wording.rarity", 0, "partly zeros"),
        ("weights", "wording.rarity", None, "wording is missing"),
        ("encoder/model", "embeddings.LayerNorm.weight", torch.nan, "not finite"),
        ("encoder/model", "encoder.layer.0.output.dense.weight", 0, "partly zeros"),
    ],
)
def test_impossible_weights_are_refused(old, file, name, value, message):
    path = old / f"{file}.safetensors"
    weights = {key: weight.clone() for key, weight in safetensors.torch.load_file(path).items()}
    weights.pop(name) if value is None else weights[name].fill_(value)
    safetensors.torch.save_file(weights, path)
    with pytest.raises(InputError, match=message):
        Detector.load(old)


def test_a_missing_encoder_is_not_sought_on_the_hub(old):
    shutil.rmtree(old / "encoder")
    with pytest.raises(InputError, match=r"lacks encoder/config\.json"):
        Detector.load(old)
    edit(old, "bundled", False)
    with pytest.raises(InputError, match="there is no folder base"):
        Detector.load(old)


def test_a_plausible_edit_or_a_stray_file_is_refused(new, tmp_path):
    copy = shutil.copytree(new, tmp_path / "copy")
    (copy / "tokenizer" / "added_tokens.json").write_text('{"river stone": 5}')
    with pytest.raises(InputError, match=r"added_tokens\.json is no part"):
        Detector.load(copy)
    edit(copy, "calibration.overall.evidence", -2.5)
    with pytest.raises(InputError, match="has changed since it was written"):
        Detector.load(copy)


def test_what_travel_does_to_an_export_is_no_damage(new, encoders, tmp_path):
    copy = shutil.copytree(new, tmp_path / "copy")
    edit(copy, "encoder.name", str(shutil.copytree(encoders("bert"), tmp_path / "moved")))
    for path in copy.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    for name in ("tokenizer/.DS_Store", "tokenizer/._tokenizer.json", "tokenizer/Thumbs.db", "LICENSE", "notes.json"):
        (copy / name).write_bytes(b"\0")
    assert outcome(copy) == outcome(new) is not None


def test_calibrating_a_released_export_gives_it_checksums(tmp_path):
    source, texts = RELEASED / "tuned" / "export", RELEASED / "long" / "valid.jsonl.gz"
    assert main(["calibrate", str(source), str(texts), "--output", str(tmp_path / "own")]) == 0
    np.testing.assert_array_equal(Detector.load(tmp_path / "own").seen, Export.open(source).seen())
    for name in (SEEN, "encoder/model.safetensors"):
        flip_a_bit(tmp_path / "own" / name)
        with pytest.raises(InputError, match=f"{name} is damaged: its checksum"):
            Detector.load(tmp_path / "own")


def test_a_checkpoint_has_the_tokenizer_of_the_export_that_its_run_began_from(train, classify_run):
    run = train(f"init_from={classify_run}", "epochs=1", task="classify")
    last, export = (Detector.load(folder) for folder in (max((run / "checkpoints").iterdir()), run))
    assert [row.heads for row in last.predict(TEXTS)] == [row.heads for row in export.predict(TEXTS)]


def test_a_checkpoint_whose_encoder_has_lost_its_tokenizer_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED / "base", "base", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(InputError, match="no vocabulary"):
        Detector.load(RELEASED / "stopped" / "checkpoints" / "step-00000021")
