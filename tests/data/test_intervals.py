import contextlib
import json
from itertools import pairwise

import pytest
from data.data_files import read, write
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors.data.config import SourceConfig
from detectors.data.names import INTERVAL_COLUMNS
from detectors.data.problems import BadRow
from detectors.data.row_reader import RowReader
from detectors.errors import InputError

TEXT = "I wrote this. A model did not. Or did it?"
READER = RowReader(SourceConfig(), labelled=True)
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def one(**row):
    (record,) = READER.records({"text": TEXT} | row, "0", "a.jsonl, row 1")
    return record


def annotation(*values, **rest):
    return {"result": [{"value": value} for value in values], **rest}


@pytest.mark.parametrize(
    "row",
    [
        {"ai_char_intervals": [[14, 41]]},
        {"ai_char_intervals": [[20, 41], [14, 25]]},
        {"Spans": "[[14, 41]]"},
        {"spans": "[(14, 41.0)]"},
        {"spans": [{"start": 14, "end": 41}]},
        {"spans": [[0, 13, "human"], [14, 41, "AI"]]},
        {"boundary_char": "14"},
        {"boundary_word": 3},
        {"sentences": [["I wrote this.", "human"], ["A model did not.", "machine"], ["Or did it?", 1]]},
        {"sentences": ["I wrote this. ", "A model did not.", "Or did it?"], "sentence_labels": "[0, 1, 1]"},
        {"label": [{"start": 14, "end": 41, "text": TEXT[14:], "labels": ["AI"]}]},
        {"annotations": [annotation({"start": 14, "end": 41, "labels": ["AI"]}), annotation(was_cancelled=True)]},
    ],
)
def test_every_notation(row):
    record = one(**row)
    assert (record.spans, record.fields["label"]) == (((14, 41),), "mixed")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"spans": [[14, 42]]}, "spans is [[14, 42]]: [14, 42] lies outside the text of 41"),
        ({"spans": [[-1, 4]]}, "lies outside"),
        ({"spans": [[4, 4]]}, "does not end after it starts"),
        ({"spans": [[0.5, 4]]}, "0.5 is not a whole number"),
        ({"spans": [[False, True]]}, "False is not a whole number"),
        ({"spans": [14, 41]}, "14 is not a [start, end] pair"),
        ({"spans": "14-41"}, "not a list"),
        ({"spans": [[0, 4, "noun"]]}, "data.labels"),
        ({"spans": [[0, 4]], "label": "human"}, "label is human, but the intervals mark a part"),
        ({"spans": [[0, 4]], "label": "ai"}, "label is ai, but the intervals mark a part"),
        ({"spans": [[0, 41]], "label": "mixed"}, "mark all"),
        ({"spans": None, "label": "mixed"}, "mark none"),
        ({"boundary_word": 11}, "outside the text of 10 words"),
        ({"sentences": [["A model did not.", 1]]}, "is not what comes next"),
        ({"sentences": [["I wrote this.", 1]]}, "no sentence covers the end"),
        ({"annotations": []}, "has not been annotated"),
        ({"annotations": [annotation({"choices": ["AI"]}), annotation({"choices": ["Human"]})]}, "disagree"),
        ({"annotations": [annotation({"start": 0, "end": 4, "text": "else", "labels": ["AI"]})]}, "is not 'else'"),
    ],
)
def test_named_errors(row, message):
    assert message in one(**row).message


def test_unknown_is_not_empty(tmp_path):
    rows = [{"text": "abc", "label": "human"}, {"text": "abc", "label": "ai"}]
    assert [row.spans for row in read(write(tmp_path / "a.jsonl", rows))] == [None, None]
    rows.append({"text": "abc", "label": "mixed", "ai_char_intervals": [[0, 1]]})
    assert [row.spans for row in read(write(tmp_path / "a.jsonl", rows))] == [(), ((0, 3),), ((0, 1),)]
    with pytest.raises(InputError, match="row 4: ai_char_intervals is missing"):
        read(write(tmp_path / "a.jsonl", [*rows, {"text": "abc", "label": "mixed"}]))


@pytest.mark.parametrize("start", [8, 10])
def test_label_studio_whichever_way_it_counts_emoji(tmp_path, start):
    region = {"start": start, "end": start + 5, "text": "model", "labels": ["AI"]}
    tasks = [
        {"id": 1, "data": {"text": "😀😀 mine model mine"}, "annotations": [annotation(region)]},
        {"id": 2, "data": {"text": "all mine"}, "annotations": [annotation({"choices": ["Human"]})]},
    ]
    found = [(row.id, row.spans, row.fields["label"]) for row in read(write(tmp_path / "export.json", tasks))]
    assert found == [("1", ((8, 13),), "mixed"), ("2", (), "human")]


texts = st.text("ab я😀.\n\ud800", min_size=1, max_size=12).filter(str.strip)
numbers = st.integers(-1, 13)
scalars = (
    st.none()
    | st.booleans()
    | numbers
    | st.floats()
    | texts
    | st.sampled_from(["ai", "human", "3", "[", "", "9" * 5000])
)
keys = st.sampled_from(["start", "end", "text", "label", "labels", "result", "value", "choices"])
junk = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4), max_leaves=8
)
regions = st.fixed_dictionaries(
    {"start": numbers | junk, "end": numbers | junk}, optional={"text": scalars, "labels": junk}
)
plausible = (
    numbers
    | st.lists(st.lists(numbers, min_size=2, max_size=2) | regions | st.tuples(texts, scalars).map(list), max_size=3)
    | st.lists(regions, max_size=2).map(lambda values: [annotation(*values)])
)


@pytest.mark.parametrize("column", INTERVAL_COLUMNS)
@seeded
@given(texts, junk | plausible | plausible.map(json.dumps), st.sampled_from([None, None, "human", "ai", "mixed"]))
def test_any_input_gives_valid_intervals_or_a_named_error(column, text, value, label):
    with contextlib.suppress(InputError):
        record = one(text=text, label=label, **{column: value})
        if isinstance(record, BadRow):
            assert record.message.startswith(column)
        else:
            spans = record.spans or ()
            assert all(type(start) is type(end) is int and 0 <= start < end <= len(text) for start, end in spans)
            assert all(first[1] <= second[0] for first, second in pairwise(spans))


@seeded
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 10)), max_size=5))
def test_pairs_cover_the_characters_that_were_marked(marks):
    record = one(text="x" * 40, spans=[[start, start + width] for start, width in marks])
    covered = [index for start, end in record.spans for index in range(start, end)]
    assert covered == sorted({start + step for start, width in marks for step in range(width)})


@seeded
@given(st.lists(st.tuples(st.text("ab", min_size=1, max_size=3), st.booleans()), min_size=1, max_size=6))
def test_repeated_sentences_keep_their_own_labels(sentences):
    (record,) = READER.records({"sentences": [list(pair) for pair in sentences]}, "0", "")
    truth = [machine for sentence, machine in sentences for _ in sentence]
    letters = [index for index, character in enumerate(record.text) if character != " "]
    assert [any(start <= index < end for start, end in record.spans) for index in letters] == truth
