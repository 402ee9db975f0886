import datasets
import pytest
from data.data_files import ids, labelled, load, read, write, write_splits

from detectors.data.config import DataConfig
from detectors.data.stream import stream_texts
from detectors.errors import InputError


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("some words")


def test_every_file_beside_tables_is_named(tmp_path, caplog):
    write(tmp_path / "in" / "license.csv", labelled("a", 1))
    unread = [*(f"{number}.docx" for number in range(9)), "old/b.xls", "c.txt", "readme.txt", ".draft.csv"]
    fill(tmp_path / "in", *unread, "README.md", ".DS_Store")
    (tmp_path / "in" / "linked").symlink_to(tmp_path)
    (tmp_path / "in" / "broken.csv").symlink_to(tmp_path / "absent")
    assert ids(read(tmp_path / "in")) == ["a0"]
    assert [name for name in [*unread, "linked", "broken.csv"] if name not in caplog.text] == []
    assert "README.md" not in caplog.text and ".DS_Store" not in caplog.text


def test_every_file_beside_texts_is_read_or_named(tmp_path, caplog):
    fill(tmp_path, "a.txt", "desktop.txt", "Thumbs.md", "License.txt", ".late/b.txt", "marks.csv", "desktop.ini")
    assert ids(read(tmp_path)) == ["Thumbs.md", "a.txt", "desktop.txt"]
    assert all(name in caplog.text for name in ("License.txt", ".late", "marks.csv"))


@pytest.mark.parametrize("names", [("new.txt", "old.txt"), ("a.csv", "old.csv"), ("train.csv", "test.csv")])
def test_one_file_in_another_encoding_gets_advice_that_spares_the_others(tmp_path, names):
    for name, encoding in zip(names, ("utf-8", "cp1251"), strict=True):
        (tmp_path / name).write_text("text\nПривет\n", encoding=encoding)
    with pytest.raises(InputError, match=f"{names[1]} is not utf-8.*Save it as UTF-8") as caught:
        read(tmp_path)
    assert "data.encoding" not in str(caught.value)


def test_a_folder_that_datasets_saved(tmp_path, caplog):
    rows = {split: labelled(split, 6, spans=[]) for split in ("train", "validation", "test")}
    saved = datasets.DatasetDict({split: datasets.Dataset.from_list(rows[split]) for split in rows})
    saved.save_to_disk(tmp_path / "all")
    datasets.load_from_disk(tmp_path / "all").map(lambda row: {"text": "changed"})
    assert list((tmp_path / "all" / "test").glob("cache-*.arrow"))
    assert load(tmp_path / "all").fingerprint == load(write_splits(tmp_path / "json", **rows)).fingerprint
    saved["test"].save_to_disk(tmp_path / "one", num_shards=2)
    assert [row.text for row in stream_texts(tmp_path / "one", DataConfig())] == [row["text"] for row in rows["test"]]
    assert "Not read" not in caplog.text
    (tmp_path / "one" / "data-00001-of-00002.arrow").unlink()
    with pytest.raises(InputError, match=r"incomplete.*data-00001"):
        read(tmp_path / "one")


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        (["ai", "human"], {}, ["ai", "human"]),
        (["human", "chatgpt"], {}, ["human", "ai"]),
        (["0", "1"], {}, ["human", "ai"]),
        (["fake", "real"], {}, ["fake", "real"]),
        (["fake", "real"], {"fake": "ai", "real": "human"}, ["ai", "human"]),
        (["fake", "real"], {0: "ai", 1: "human"}, ["ai", "human"]),
        (["mixed", "ai", "human"], {}, ["mixed", "ai"]),
    ],
)
def test_numbered_classes_mean_what_their_names_say(tmp_path, names, labels, expected):
    saved = datasets.Dataset.from_dict({"text": ["one", "two"], "label": [0, 1]})
    saved = saved.cast_column("label", datasets.ClassLabel(names=names))
    saved.save_to_disk(tmp_path / "saved")
    saved.to_parquet(tmp_path / "a.parquet")
    for name in ("saved", "a.parquet"):
        assert [row.fields["label"] for row in read(tmp_path / name, labels=labels)] == expected
