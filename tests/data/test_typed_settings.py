"""Settings as users type them."""

import pytest
from data.data_files import labelled, write_splits

from detectors.cli.data import data_config
from detectors.cli.main import main
from detectors.configuration import compose_config
from detectors.data.config import DataConfig
from detectors.data.dataset import load_dataset
from detectors.errors import InputError


@pytest.mark.parametrize(
    "labels", ["data.labels={студент:human,бот:ai}", "data.labels.студент=human data.labels.бот=ai"]
)
def test_columns_and_labels_in_any_alphabet(tmp_path, labels):
    path = tmp_path / "работы (1).csv"
    path.write_text("Ответ,Автор,тема\nраз,студент,новости\nдва,бот,новости\nтри,бот,café\n", encoding="utf-8")
    settings = [f"data.path={path}", "data.columns.text=Ответ", "data.columns.label='Автор'", "data.drop.тема=[café]"]
    records = load_dataset(data_config([*settings, *labels.split()]), splits=["test"]).splits["test"]
    assert [(record.text, record.fields["label"]) for record in records] == [("раз", "human"), ("два", "ai")]


def test_a_truth_file_under_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert data_config(["data.truth=~/labels (1).csv"]).truth == str(tmp_path / "labels (1).csv")


def test_a_config_folder_adds_names_and_cannot_shadow_ours(tmp_path):
    (folder := tmp_path / "Аня's" / "lang").mkdir(parents=True)
    (folder / "нем.yaml").write_text("# @package _global_\nlanguages: [de]\n")
    assert compose_config("train", ["lang='нем'"], folder.parent)["languages"] == ["de"]
    (folder / "нем.yaml").rename(folder / "en.yaml")
    with pytest.raises(InputError, match=r"en\.yaml would be ignored"):
        compose_config("train", ["lang=en"], folder.parent)


@pytest.mark.parametrize("content", ['[\n{"text": "a"},\n{"text": "b"}\n]', '[{"text": "a"}]'])
def test_an_array_under_the_name_jsonl_is_refused_whole(tmp_path, content):
    (path := tmp_path / "rows.jsonl").write_text(content)
    with pytest.raises(InputError, match=r"Rename it to \.json"):
        load_dataset(DataConfig(path=str(path), invalid="skip"), splits=["test"])


def test_a_warning_that_goes_into_exports_names_no_file(tmp_path, caplog):
    train = labelled("a", 4)
    train[1]["text"] = train[0]["text"]
    folder = write_splits(tmp_path / "data", train=train, valid=labelled("b", 2))
    (warning,) = load_dataset(DataConfig(path=str(folder))).provenance["warnings"]
    assert "train.jsonl" in caplog.text
    assert "train.jsonl" not in warning


def test_an_error_cannot_steer_the_terminal(capsys):
    assert main(["data", "check", "no\x1b[2J.csv"]) == 2
    assert "\x1b" not in capsys.readouterr().err
