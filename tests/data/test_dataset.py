import json
import subprocess
import sys
from collections import Counter

import pytest
from data.data_files import ids, labelled, load, prose, read, write, write_splits

from detectors.cli.data import data_config
from detectors.configuration import compose_config
from detectors.data.config import DataConfig
from detectors.data.dataset import load_dataset
from detectors.errors import InputError
from detectors.settings import strict


@pytest.fixture
def folder(tmp_path):
    def rows(split):
        news = labelled(f"{split}-news", 10, lang="en", genre="news")
        story = labelled(f"{split}-story", 4, lang="ru", genre="story")
        return [row | {"model": "human" if row["label"] == "human" else f"for-{row['genre']}"} for row in news + story]

    return write_splits(tmp_path / "data", train=rows("train"), dev=rows("dev"), test=rows("test"))


def sizes(dataset):
    return [len(records) for records in dataset.splits.values()]


def test_languages(folder, tmp_path):
    assert [sizes(load(folder, languages)) for languages in (["eng"], ["ru"], ["eng", "ru"])] == [
        [10] * 3,
        [4] * 3,
        [14] * 3,
    ]
    with pytest.raises(InputError, match=r"No train row.*is in de.*lang=all"):
        load(folder, ["de"])
    assert sizes(load(write(tmp_path / "a.csv", labelled("a", 5)), ["ru"], ["test"])) == [5]
    some = load(write(tmp_path / "b.jsonl", labelled("a", 1) + labelled("b", 1, lang="ru")), ["ru"], ["test"])
    assert [row["id"] for row in some.left_out] == ["a0"]


def test_filters(folder):
    assert sizes(load(folder, keep={"genre": "News", "label": ["machine"]})) == [5] * 3
    assert sizes(load(folder, drop={"domain": "story", "model": "for-news"})) == [5] * 3
    with pytest.raises(InputError, match="Did you mean 'story'"):
        load(folder, hold_out={"data_type": "stroy"})
    with pytest.raises(InputError, match="no row has the column 'gnere'"):
        load(folder, drop={"gnere": "story"})


def test_hold_out(folder):
    assert sizes(load(folder, hold_out={"data_type": "story"})) == [10, 10, 14]
    assert sizes(load(folder, hold_out={"data_type": "story"}, validate_on_held_out=True)) == [10, 4, 14]
    splits = load(folder, hold_out={"model": "for-story"}, validate_on_held_out=True).splits
    assert Counter(row.fields["model"] for row in splits["train"]) == {"human": 7, "for-news": 5}
    assert Counter(row.fields["model"] for row in splits["valid"]) == {"human": 7, "for-story": 2}


def test_a_sample_keeps_the_label_shares_and_ignores_order(tmp_path):
    rows = [row | {"label": "human" if index % 4 else "ai"} for index, row in enumerate(labelled("a", 200))]
    forward = read(write(tmp_path / "a.jsonl", rows), max_rows={"test": 40})
    assert Counter(row.fields["label"] for row in forward) == {"human": 30, "ai": 10}
    assert ids(read(write(tmp_path / "b.jsonl", rows[::-1]), max_rows={"test": 40})) == ids(forward)[::-1]
    assert ids(read(tmp_path / "a.jsonl", max_rows={"test": 40}, split_seed=1)) != ids(forward)


def test_the_fingerprint_follows_content(tmp_path):
    def fingerprint(name, rows):
        return load(write(tmp_path / name, rows), splits=["test"]).fingerprint

    rows = labelled("a", 3)
    assert fingerprint("a.jsonl", rows) == fingerprint("b.csv", rows)
    changed = [[rows[0] | change, *rows[1:]] for change in ({}, {"text": "other"}, {"label": "ai"}, {"spans": []})]
    assert len({fingerprint("c.jsonl", variant) for variant in changed}) == 4


def test_all_invalid_rows_are_reported_or_listed(tmp_path):
    train = [*labelled("a", 4), {"id": "empty", "text": ""}, {"id": "a0", "text": "again"}]
    write_splits(tmp_path, train=train, valid=[*labelled("b", 2), {"id": "far", "text": "ab", "spans": [[0, 3]]}])
    with pytest.raises(InputError, match="3 rows are invalid") as caught:
        load(tmp_path)
    for part in ("train.jsonl, row 5: text is empty", "row 6: id is 'a0'", "valid.jsonl, row 3: spans is [[0, 3]]"):
        assert part in str(caught.value)
    dataset = load(tmp_path, invalid="skip")
    assert sizes(dataset) == [4, 2]
    assert {row["id"] for row in json.loads(json.dumps(dataset.left_out))} == {"empty", "a0", "far"}


def test_leaks_are_left_out_even_if_test_is_not_asked_for(tmp_path):
    test = [{"text": prose(1, 80)}, {"text": prose(2, 80)}, {"text": prose(3), "topic_id": 7}]
    planted = [
        {"id": "exact", "text": f" {prose(1, 80).upper()}"},
        {"id": "near", "text": f"Indeed, {prose(2, 80)}"},
        {"id": "topic", "text": prose(4), "topic_id": "7"},
    ]
    write_splits(tmp_path, train=labelled("a", 4) + planted, valid=labelled("b", 2), test=test)
    for level, count in [({}, 3), ({"leaks": "near"}, 2), ({"leaks": "exact"}, 1), ({"leaks": "keep"}, 0)]:
        dataset = load(tmp_path, splits=["train", "valid"], **level)
        assert [row["id"] for row in dataset.left_out] == ["exact", "near", "topic"][:count]
        assert sizes(dataset) == [7 - count, 2]


def test_joint_datasets(tmp_path):
    shared = labelled("shared", 1)
    write_splits(tmp_path / "classify", train=labelled("a", 4, lang="ru") + shared, valid=labelled("b", 2, lang="ru"))
    write_splits(tmp_path / "detect", train=labelled("a", 2, spans=[]), valid=labelled("c", 2), test=shared)
    config = data_config(["data=llmtrace_joint", f"data.path={tmp_path}", "data.datasets.detect.weight=3"])
    dataset = load_dataset(config)
    assert ids(dataset.splits["train"]) == [*(f"classify/a{index}" for index in range(4)), "detect/a0", "detect/a1"]
    assert [row.spans is None for row in dataset.splits["train"]] == [True] * 4 + [False] * 2
    assert dataset.weights == {"classify": 1, "detect": 3}
    assert "test: id detect/shared0" in dataset.left_out[0]["reason"]
    assert sizes(load_dataset(config, ["eng"])) == [2, 2, 1]
    with pytest.raises(InputError, match="holds several datasets: classify, detect"):
        load(tmp_path)


def test_missing_splits(tmp_path):
    write_splits(tmp_path, train=labelled("a", 20), test=labelled("b", 4))
    with pytest.raises(InputError, match=r"no usable rows for the valid split.*data\.divide=true"):
        load(tmp_path)
    assert sizes(load(tmp_path, divide=True)) == [18, 2, 4]
    write_splits(tmp_path, valid=labelled("c", 2), test=[])
    with pytest.raises(InputError, match="no usable rows for the test split"):
        load(tmp_path)
    with pytest.raises(InputError, match="no such file or folder"):
        load(tmp_path / "absent")


def test_files_beside_the_splits_are_not_mixed_in(folder, caplog):
    write(folder / "test_scored.jsonl", [{"score": 1}])
    write(folder / "old" / "train.jsonl", labelled("old", 2))
    assert sizes(load(folder)) == [14] * 3
    assert "test_scored.jsonl" in caplog.text
    write(folder / "train.csv", labelled("other", 2))
    with pytest.raises(InputError, match="could be the train split"):
        load(folder)


def test_a_split_column(tmp_path):
    path = write(tmp_path / "a.csv", labelled("a", 4, split="Train") + labelled("b", 2, split="validation"))
    assert sizes(load(path)) == [4, 2]
    with pytest.raises(InputError, match="no usable rows for the test split"):
        read(path)


def test_one_file_is_divided_by_stratum_with_related_rows_together(tmp_path):
    rows = [row | {"label": "ai" if index % 5 else "human"} for index, row in enumerate(labelled("a", 400))]
    for index in range(0, 100, 2):
        rows[index]["topic_id"] = rows[index + 1]["topic_id"] = index
        rows[index + 100]["text"] = rows[index + 1]["text"] + " Yes."
    dataset = load(write(tmp_path / "a.jsonl", rows))
    side = {row.id: split for split, records in dataset.splits.items() for row in records}
    assert len(side) == 400
    assert all(side[f"a{index}"] == side[f"a{index + 1}"] == side[f"a{index + 100}"] for index in range(0, 100, 2))
    for split in ("valid", "test"):
        counts = Counter(row.fields["label"] for row in dataset.splits[split])
        assert counts == pytest.approx({"ai": 32, "human": 8}, abs=2)
    test = ids(dataset.splits["test"])
    assert ids(read(write(tmp_path / "b.jsonl", rows[::-1]), divide=True)) == test[::-1]
    assert ids(read(write_splits(tmp_path / "only", train=rows))) == test
    assert ids(read(tmp_path / "a.jsonl", divide=True, split_seed=1)) != test
    assert len(read(tmp_path / "a.jsonl")) == 400


def test_too_few_topics_to_divide(tmp_path):
    with pytest.raises(InputError, match=r"leaves 1 group.*data\.columns\.topic_id=null"):
        load(write(tmp_path / "a.csv", labelled("a", 30, topic="sport")))
    assert sizes(load(write(tmp_path / "b.csv", labelled("a", 3)))) == [1, 1, 1]


def test_reading_needs_no_torch():
    code = "import sys, detectors.data.dataset, detectors.data.stream; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("settings", "skips"),
    [
        (["task=detect", "data.path=/a/LLMTrace_detection"], True),
        (["task=detect", "data.path=/a/datasets--iitolstykh--LLMTrace_detection/snapshots/0abc"], True),
        (["task=classify", "data.path=/a/llmtrace-classification/test.jsonl"], True),
        (["task=joint", "data.path=/a/llmtrace"], True),
        (["task=joint"], True),
        (["task=detect", "data=llmtrace_detection", "data.path=/a/copy"], True),
        (["task=joint", "data=llmtrace_joint", "data.path=/a/copy"], True),
        (["task=detect", "data.path=/a/LLMTrace_detection", "data.invalid=error"], False),
        (["task=detect", "data.path=/a/llmtrace/mine"], False),
        (["task=classify", "data.path=/a/mine"], False),
        (["task=joint", "data.path=/a/mine"], False),
    ],
)
def test_only_llmtrace_skips_invalid_rows_unasked(settings, skips):
    config = strict(DataConfig, compose_config("train", settings)["data"], "data")
    assert {source.skips_invalid for source in config.sources().values()} == {skips}
