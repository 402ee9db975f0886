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
