"""Offsets in another unit, and intervals that mark something else."""

import pytest
from data.data_files import prose, read, write

from detectors.errors import InputError


def rows_of(count, stored, counted, separator="\n"):
    """Rows whose second part is a machine's. `counted` gives the length that the annotating tool saw."""
    rows = []
    for row in range(count):
        first, second = separator.join(prose(f"{row}/{line}", 5) for line in range(4)) + " ", prose(row, 9)
        spans = [[counted(first), counted(first + second)]]
        rows.append({"text": stored(f"{first}{second} {prose(-row, 40)}"), "label": "mixed", "spans": spans})
    return rows


MISCOUNTED = {
    r"made for \\n line ends": (lambda text: text.replace("\n", "\r\n"), len),
    r"made for \\r\\n": (str, lambda text: len(text.replace("\n", "\r\n"))),
    "UTF-16": (str, lambda text: len(text.encode("utf-16-le")) // 2, " 😀 "),
    "UTF-8 bytes": (str, lambda text: len(text.encode()), " — "),
    "words": (str, lambda text: len(text.split()), " "),
    "another version": (lambda text: "Title: " + text, len, " "),
}


@pytest.mark.parametrize("cause", MISCOUNTED)
def test_every_miscounted_row_is_refused_with_the_cause(tmp_path, cause):
    path = write(tmp_path / "a.jsonl", rows_of(30, *MISCOUNTED[cause]))
    with pytest.raises(InputError, match=f"30 rows are invalid:\n.*row 1: offsets cut words.*{cause}"):
        read(path)
    assert len(read(path, check_offsets=False)) == 30


def test_only_the_rows_that_the_cause_affects_are_invalid(tmp_path):
    right, wrong = rows_of(200, str, len, " "), rows_of(3, *MISCOUNTED["UTF-16"])
    records = read(write(tmp_path / "a.jsonl", right + wrong), invalid="skip")
    assert [record.text for record in records] == [row["text"] for row in right]


def test_a_model_may_take_over_inside_a_word(tmp_path, caplog):
    rows = rows_of(30, str, len)
    for row in rows[:4]:
        row["spans"][0][0] += 1
    assert len(read(write(tmp_path / "a.jsonl", rows))) == 30
    assert "Offsets cut words in 4 of 30 rows" in caplog.text


@pytest.mark.parametrize(
    "row",
    [
        {"text": "我们昨天去了河边。 然后 回家 了", "spans": [[1, 3]]},
        {"text": "it was unbelievable to a b c d e f g h", "spans": [{"start": 9, "end": 12, "text": "bel"}]},
    ],
)
def test_offsets_that_need_not_fall_between_words(tmp_path, row):
    assert read(write(tmp_path / "a.jsonl", [row]))[0].fields["label"] == "mixed"


def spans_with(tmp_path, first, second, column="spans", **settings):
    spans = [{"start": 0, "end": 4} | first, {"start": 5, "end": 8} | second]
    return read(write(tmp_path / "a.jsonl", [{"text": "mine its", column: spans}]), **settings)[0].spans


@pytest.mark.parametrize("column", ["spans", "ai_char_intervals"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"author": "human"}, {"author": "ai"}),
        ({"Type": "Human"}, {"Type": "machine"}),
        ({"who": "student"}, {"who": "gpt-4"}),
        ({"model": "human"}, {"model": "our-own"}),
        ({"is_ai": False}, {"is_ai": True}),
        ({"is_human": 1}, {"is_human": 0}),
        ({"source": "human"}, {"score": 0.9}),
    ],
)
def test_a_persons_interval_is_not_a_machines(tmp_path, column, first, second):
    assert spans_with(tmp_path, first, second, column) == ((5, 8),)


@pytest.mark.parametrize(
    "mark",
    [{"type": "LOC"}, {"label": "PERSON"}, {"entity": "PERSON"}, {"ner": "ORG"}, {"author": "ann"}, {"author": 0}],
    ids=str,
)
def test_intervals_of_unknown_meaning_are_refused(tmp_path, mark):
    with pytest.raises(InputError, match="neither human nor ai"):
        spans_with(tmp_path, mark, mark)


def test_authors_can_be_mapped(tmp_path):
    labels = {"ann": "human", "helper": "ai"}
    assert spans_with(tmp_path, {"author": "ann"}, {"author": "helper"}, labels=labels) == ((5, 8),)
    assert spans_with(tmp_path, {"prompt": "Go on"}, {}, "ai_spans") == ((0, 4), (5, 8))


def test_an_author_may_be_nested(tmp_path):
    assert spans_with(tmp_path, {"meta": {"author": "human"}}, {"meta": {"author": "ai"}}) == ((5, 8),)


@pytest.mark.parametrize(
    ("person", "machine"),
    [
        ({"model": None}, {"model": "gpt-4"}),
        ({"model": "none"}, {"model": "phi-3"}),
        ({"author": ""}, {"author": "ai"}),
        ({"label": 1, "author": "human"}, {"label": 0, "author": "gpt-4"}),
    ],
    ids=str,
)
def test_a_span_that_may_be_a_persons_is_refused(tmp_path, person, machine):
    with pytest.raises(InputError, match=r"row 1: .*data\.labels"):
        spans_with(tmp_path, person, machine)
