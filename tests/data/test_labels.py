import json

import numpy as np
import pytest
from data.data_files import read, read_preset, write

from detectors.data.names import COLLABORATIONS
from detectors.errors import InputError


def file_of(tmp_path, values, column="label", **fields):
    return write(tmp_path / "a.jsonl", [{"text": "some text", column: value, **fields} for value in values])


def labels(records):
    return [record.fields["label"] for record in records]


def test_usual_spellings(tmp_path):
    human = [0, "0", 0.0, False, " Human ", "human-written", "Человек"]
    ai = [1, "1.0", True, "TRUE", "AI", "Machine", "AI-generated"]
    found = labels(read(file_of(tmp_path, [*human, *ai, "", None, "Deeply-Mixed Text", "Other"])))
    assert found == ["human"] * 7 + ["ai"] * 7 + [None, None, "deeply-mixed text", "Other"]


@pytest.mark.parametrize(
    ("values", "column", "fields", "settings"),
    [
        ([0, 1, 2], "label", {}, {"invalid": "skip"}),
        ([-1, 1], "label", {}, {}),
        ([0, 1], "is_human", {}, {"columns": {"label": "is_human"}}),
        ([0, 1], "label", {}, {"labels": {1: "human"}}),
        ([1], "label", {"src": "cmv_human"}, {}),
        ([1], "label", {"model": "Human"}, {}),
    ],
)
def test_a_number_whose_meaning_is_in_doubt_is_refused(tmp_path, values, column, fields, settings):
    with pytest.raises(InputError, match=rf"a\.jsonl, row \d: {column} is .*data\.labels="):
        read(file_of(tmp_path, values, column, **fields), **settings)


def test_mappings_from_the_command_line(tmp_path):
    path = file_of(tmp_path, [1, 0, "Bot"], "who")
    settings = ["data.columns.label=who", "data.labels={1:human,0:machine}", "data.labels.bot=ai"]
    assert labels(read_preset("plain", path, *settings)) == ["human", "ai", "ai"]


def test_the_command_line_overrides_a_presets_numbers(tmp_path):
    path = file_of(tmp_path, [0, 1])
    assert labels(read_preset("mage", path)) == ["ai", "human"]
    assert labels(read_preset("mage", path, "data.labels={0:human,1:ai}")) == ["human", "ai"]


def test_pan_presets(tmp_path):
    assert labels(read_preset("pan_collab", file_of(tmp_path, range(6)))) == list(COLLABORATIONS)
    (row,) = read_preset("pan_binary", file_of(tmp_path, [1], genre="news", model="gpt-4o"))
    assert row.fields == {"label": "ai", "genre": "news", "data_type": "news", "model": "gpt-4o"}


def test_raid(tmp_path):
    rows = [
        {"id": name, "source_id": "s", "model": name, "domain": "books", "generation": "a"} for name in ("human", "mpt")
    ]
    records = read_preset("raid", write(tmp_path / "a.csv", rows))
    found = [[row.fields[name] for name in ("label", "model", "topic_id", "data_type")] for row in records]
    assert found == [["human", "human", "s", "books"], ["ai", "mpt", "s", "books"]]


def test_a_misspelt_or_reversed_mapping(tmp_path):
    with pytest.raises(InputError, match=r"data\.columns\.label=lable.*'text', 'label'"):
        read(file_of(tmp_path, [0]), columns={"label": "lable"})
    with pytest.raises(InputError, match="OURS=YOURS"):
        read(file_of(tmp_path, [0]), columns={"essay": "text"})


def test_a_column_can_be_ignored(tmp_path):
    (row,) = read(file_of(tmp_path, [0], topic_id="sport"), columns={"topic_id": None})
    assert row.fields == {"label": "human", "original_topic_id": "sport"}


def test_layouts_from_the_command_line(tmp_path):
    path = write(tmp_path / "a.csv", [{"original": "Mine.", "rewrite": "Its."}])
    pair = read_preset("plain", path, "data.texts={original:human,rewrite:ai}")
    assert [(row.id, row.text) for row in pair] == [("0/original", "Mine."), ("0/rewrite", "Its.")]
    assert labels(pair) == ["human", "ai"]
    (joined,) = read_preset("plain", path, "data.parts={rewrite:ai,original:human}")
    assert (joined.text, joined.spans) == ("Its. Mine.", ((0, 4),))


def test_a_text_missing_from_the_truth_file(tmp_path):
    truth = write(tmp_path / "truth.csv", [{"Id": "1", "Class": 1}])
    texts = write(tmp_path / "a.jsonl", [{"id": 1, "text": "a"}, {"id": 2, "text": "b"}])
    with pytest.raises(InputError, match=r"row 2: the id '2' is not in .*truth\.csv"):
        read(texts, truth=str(truth))
    assert labels(read(texts, truth=str(truth), invalid="skip")) == ["ai"]


@pytest.mark.parametrize(
    ("column", "person", "machine"),
    [
        ("author", "human", "gpt-4"),
        ("Written by", "Student", "helper"),
        ("origin", "ann", "ChatGPT"),
        ("source", "human", "ai"),
        ("is_human", True, False),
        ("is_ai", "no", "yes"),
    ],
)
def test_labels_that_another_column_contradicts(tmp_path, column, person, machine):
    def saved(human, ai):
        rows = [{"text": "a", "label": human, column: person}, {"text": "b", "label": ai, column: machine}]
        return write(tmp_path / "a.csv", rows * 3)

    with pytest.raises(InputError, match=rf"row \d: label is .* but {column} is .*data\.labels="):
        read(saved(1, 0), invalid="skip")
    assert labels(read(saved(1, 0), labels={1: "human", 0: "ai"})) == ["human", "ai"] * 3
    assert labels(read(saved(0, 1))) == ["human", "ai"] * 3


@pytest.mark.parametrize(
    ("person", "machine"),
    [
        ({"label_text": "real"}, {"label_text": "fake"}),
        ({"source": "human_reddit"}, {"source": "reddit"}),
        ({"source": "cmv"}, {"source": "cmv_machine_continuation"}),
        ({"author": "Human (pupil)"}, {"author": "o3"}),
        ({"model": "none"}, {"model": "falcon-7b"}),
        ({"model": None}, {"model": "phi-3"}),
        ({"meta": {"author": "human"}}, {"meta": {"author": "gpt-4"}}),
    ],
    ids=str,
)
def test_labels_that_a_whole_column_speaks_against(tmp_path, person, machine):
    def saved(human, ai):
        rows = [{"text": "a", "label": human, **person}, {"text": "b", "label": ai, **machine}]
        return write(tmp_path / "a.jsonl", rows * 3)

    with pytest.raises(InputError, match=r"row \d: label is .* but .*data\.labels="):
        read(saved(1, 0))
    assert labels(read(saved(0, 1))) == ["human", "ai"] * 3


@pytest.mark.parametrize(
    "fields", [{"generator": "wikipedia"}, {"annotator": "human"}, {"model": "gpt-4"}, {"topic": "AI"}]
)
def test_a_column_that_says_the_same_of_both_labels_contradicts_neither(tmp_path, fields):
    assert labels(read(file_of(tmp_path, [0, 1] * 3, **fields))) == ["human", "ai"] * 3
    assert labels(read(file_of(tmp_path, [0] * 3, **fields))) == ["human"] * 3


@pytest.mark.parametrize(
    ("kind", "written"),
    [("jsonl", list), ("parquet", list), ("csv", json.dumps), ("csv", str), ("csv", lambda cell: str(np.array(cell)))],
)
def test_lists_of_texts(tmp_path, kind, written):
    cells = [([], ["It's one."]), ([], ["Two."]), (["Mine.", 'Also "mine".'], ["Three."])]
    rows = [{"people": written(people), "bots": written(bots)} for people, bots in cells]
    records = read(write(tmp_path / f"a.{kind}", rows), texts={"people": "human", "bots": "ai"})
    assert [(row.id, row.text, row.fields["label"]) for row in records] == [
        ("0/bots/0", "It's one.", "ai"),
        ("1/bots/0", "Two.", "ai"),
        ("2/people/0", "Mine.", "human"),
        ("2/people/1", 'Also "mine".', "human"),
        ("2/bots/0", "Three.", "ai"),
    ]
    topics = [row.fields["topic_id"] for row in records]
    assert [topics.index(topic) for topic in topics] == [0, 1, 2, 2, 2]


def test_seqxgpt_with_and_without_a_boundary(tmp_path):
    rows = [{"label": "gpt2"}, {"label": "human"}, {"label": "gpt2", "prompt_len": 5}]
    path = write(tmp_path / "a.jsonl", [{"text": "some text"} | row for row in rows])
    found = [(row.fields["label"], row.spans) for row in read_preset("seqxgpt", path)]
    assert found == [("ai", ((0, 9),)), ("human", ()), ("mixed", ((5, 9),))]
