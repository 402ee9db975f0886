"""A table is read as it was written, or refused."""

import csv
import random

import openpyxl
import pytest
from data.data_files import ids, labelled, prose, read, write

from detectors.data.config import DataConfig
from detectors.data.stream import BadRow, stream_texts
from detectors.errors import InputError
from detectors.predict.inputs import Inputs

PIECES = [
    *["text", "essay", "Body", "content", "id", "label", "generated", "class", "story", "7"],
    *['"', '""', '"Hello', 'bye"', "\n", "\r\n", "\n\n", ",", ", ", ";", "\t", "|"],
    *["\nid,text\n", "\nid;text;label\n1;a;b\n", "\ntext\tlabel\n", "\nessay\n"],
]
KINDS = [("csv", ","), ("csv", ";"), ("csv", "|"), ("tsv", "\t"), ("xlsx", ",")]


def save(path, rows, delimiter=",", **dialect):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([cell.replace("\r", "_x000D_") for cell in row])
        book.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=delimiter, **dialect).writerows(rows)
    return path


def outcome(path, **settings):
    """The texts, or None if the file or any row of it is refused."""
    try:
        rows = list(stream_texts(path, DataConfig(**settings)))
    except InputError:
        return None
    return None if any(isinstance(row, BadRow) for row in rows) else [row.text for row in rows]


def generated_cell(rng, pieces):
    cell = "".join(rng.choices([*pieces, prose(rng.random(), 9)], k=rng.choice([1, 1, 2, 5])))
    return cell if cell.strip() else "essay"


@pytest.mark.parametrize(("kind", "delimiter"), KINDS)
def test_generated_tables_give_their_rows_or_are_refused(tmp_path, kind, delimiter):
    rng, readable, accepted = random.Random(0), 0, 0
    for _ in range(150 if kind == "xlsx" else 1000):
        name = rng.choice(["text", "Essay", "answer", "Essay text"])
        header = [name, *rng.sample(["id", "Student ID", "Verdict", "Course", "kind"], rng.randint(0, 3))]
        rng.shuffle(header)
        rows = [[generated_cell(rng, PIECES) for _ in header] for _ in range(rng.randint(1, 6))]
        rows = [row for row in rows if [cell.strip() for cell in row] != header] or [["a"] * len(header)]
        above = rng.choice([[], [], [["Spring essays"], []], [["Spring essays", *[""] * (len(header) - 1)], []]])
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        path = save(tmp_path / f"a.{kind}", [*above, header, *rows], delimiter, quoting=quoting)
        written, found = [row[header.index(name)] for row in rows], outcome(path)
        if name in ("text", "Essay"):
            assert found in (written, None), [*above, header, *rows]
            readable += 1
            accepted += found == written
        else:
            assert found is None, [*above, header, *rows]
            assert outcome(path, columns={"text": name}) in (written, None), [*above, header, *rows]
    assert accepted > 0.95 * readable


def test_generated_unquoted_tables_never_lose_a_row(tmp_path):
    rng, path, accepted = random.Random(0), tmp_path / "a.tsv", 0
    for _ in range(1000):
        header = ["id", "text", "note"][: rng.randint(2, 3)]
        cells = ["essay", '"Hello, he said', 'goodbye"', 'a 5" disk', "id,text", "plain words"]
        rows = [[str(row), *rng.choices(cells, k=len(header) - 1)] for row in range(rng.randint(1, 6))]
        path.write_text("".join("\t".join(row) + "\n" for row in [header, *rows]))
        written = [row[1] for row in rows]
        assert outcome(path) in (written, None), rows
        assert outcome(path, quoted=False) == written
        accepted += outcome(path) == written
    assert accepted > 200


@pytest.mark.parametrize(("kind", "delimiter"), KINDS)
@pytest.mark.parametrize(
    "header", [["Student ID", "Essay text", "Verdict", "Course"], ["", "Essay text", "", "Course"]], ids=str
)
def test_a_row_of_data_is_not_the_header(tmp_path, kind, delimiter, header):
    rows = [[str(row), prose(row), "generated", course] for row, course in enumerate(["story", "essay", "story"])]
    path = save(tmp_path / f"a.{kind}", [header, *rows], delimiter)
    with pytest.raises(InputError, match=r"no column 'text' among .*'Essay text', .*'Course'\."):
        read(path)
    assert outcome(path, columns={"text": "Essay text"}) == [row[1] for row in rows]
    with pytest.raises(InputError, match="no row is clearly the header"):
        read(save(path, rows[1:], delimiter))


@pytest.mark.parametrize(("kind", "delimiter"), KINDS)
@pytest.mark.parametrize("above", [[], [["Essays", "", ""]], [["Student", "Submission", ""], []]], ids=str)
@pytest.mark.parametrize("answer", ["absent", "Why should I write about my summer yet again?"])
def test_a_row_with_a_short_answer_is_not_the_header(tmp_path, kind, delimiter, above, answer):
    rows = [["ann", answer, "essay"], ["bob", prose(1), "story"], ["cid", prose(2), "poem"]]
    assert outcome(save(tmp_path / f"a.{kind}", [*above, *rows], delimiter)) is None


@pytest.mark.parametrize("header", [["prompt", "text", "note"], ["prompt", "generation", "id"]], ids=str)
def test_short_texts_may_stand_beside_long_prompts(tmp_path, header):
    assert outcome(save(tmp_path / "a.csv", [header, *([prose(row), "Yes.", row] for row in "ab")])) == ["Yes."] * 2


@pytest.mark.parametrize(
    "above",
    [
        "Spring essays\n",
        "Essay\n",
        "Spring essays,,,\nExported on Monday,,,\n,,,\n",
        "Course,ENG 101\nTerm,spring\n",
        "Course,ENG 101,spring\n\n",
        '"Spring essays,\nsecond draft"\n',
    ],
)
def test_a_title_is_skipped_and_named_once(tmp_path, caplog, above):
    path = tmp_path / "a.csv"
    path.write_text(above + "id,text,label,note\na,one,ai,\n")
    inputs = Inputs(DataConfig(), [path], tmp_path)
    assert [(row.id, row.text) for row in [*inputs, *inputs]] == [("a", "one")] * 2
    assert caplog.text.count(f"Skipped as a title: row 1 ['{above.lstrip(chr(34))[:5]}") == 1


@pytest.mark.parametrize("above", ["sep=,\n", "# Exported: Monday\n# Source: school\n", "Spring essays\n\n"])
def test_a_title_above_one_column(tmp_path, above):
    (tmp_path / "a.csv").write_text(above + "essay\none\n")
    assert outcome(tmp_path / "a.csv") == ["one"]


def test_a_repeated_header_is_skipped_and_named(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("id,text\na,one\n\ufeffid,text\nb,two\n")
    assert outcome(tmp_path / "a.csv") == ["one", "two"]
    assert "repeat of the header: row 3" in caplog.text


def test_long_questions_may_name_columns(tmp_path):
    header = ["Tell us which tools you used while you were writing it.\nBe honest.", "essay"]
    assert outcome(save(tmp_path / "a.csv", [header, ["none", prose(1)]])) == [prose(1)]


@pytest.mark.parametrize("delimiter", "\t,")
def test_stray_quotes_are_named(tmp_path, delimiter):
    path = tmp_path / "a.csv"
    path.write_text('id,text\n1,"Hello\n2,plain\n3,bye"\n4,last\n'.replace(",", delimiter))
    with pytest.raises(InputError, match=r"row 2: the quotation mark in .*Hello.* joins 3 lines"):
        read(path)
    assert outcome(path, quoted=False) == ['"Hello', "plain", 'bye"', "last"]


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    "content",
    [
        'id,text\ns9,"Hello\ns10,plain\ns11,bye"\n',
        'id,text\n307,"Hello\n12,plain\n205,bye"\n',
        'text,label\n"Hello,human\nplain,ai\nbye",human\n',
        'name,text,label\nann,"Hello,0\nbob,plain,1\ncid,bye",0\n',
    ],
)
def test_ids_and_labels_give_joined_rows_away(tmp_path, content, delimiter):
    path = tmp_path / "a.csv"
    path.write_text(content.replace(",", delimiter))
    assert outcome(path) is None
    assert outcome(path, quoted=False) == ['"Hello', "plain", 'bye"']


@pytest.mark.parametrize(("kind", "text"), [("tsv", "One.\n\tTwo.\n\tThree."), ("csv", "Roses\nare red, they say")])
def test_paragraphs_in_a_cell_are_not_rows(tmp_path, kind, text):
    assert outcome(write(tmp_path / f"a.{kind}", [{"id": 1, "text": text}])) == [text]


@pytest.mark.parametrize("kind", ["csv", "xlsx", "jsonl", "parquet"])
def test_a_blank_id_repeats_no_real_one(tmp_path, kind):
    path = write(tmp_path / f"a.{kind}", [{"id": name, "text": "words"} for name in (None, 7, None, 0, 2)])
    first = 2 if kind in ("csv", "xlsx") else 1
    expected = [f"row {first}", "7", f"row {first + 2}", "0", "2"]
    assert ids(read(path)) == ids(stream_texts(path, DataConfig())) == expected


def test_ids_that_start_late_are_not_confused_with_numbers(tmp_path):
    path = write(tmp_path / "a.jsonl", [*[{"text": "words"}] * 150, {"id": 3, "text": "words"}])
    with pytest.raises(InputError, match="row 151: the id 3 is the number of an earlier row"):
        list(stream_texts(path, DataConfig()))


def test_a_blank_id_takes_no_label_from_the_truth_file(tmp_path):
    truth = write(tmp_path / "truth.csv", [{"id": number, "label": "ai"} for number in (1, 5)])
    path = write(tmp_path / "a.csv", [{"id": 5, "text": "one"}, {"id": None, "text": "two"}])
    with pytest.raises(InputError, match="row 3: it has no id"):
        read(path, truth=str(truth))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('text\na\n""\nb\n', ["0", "2"]),
        ("text\na\n\n  \nb\n", ["0", "1"]),
        ("text,note\na,\n,\nb,\n", ["0", "2"]),
        ("text,note\n\na,\n\nb,\n", ["0", "1"]),
        ("text\r\r\na\r\r\nb\r\r\n", ["0", "1"]),
    ],
)
def test_a_blank_row_keeps_its_number(tmp_path, content, expected):
    (tmp_path / "a.csv").write_bytes(content.encode())
    assert ids(read(tmp_path / "a.csv")) == expected


def test_the_csv_limit_of_the_host_program_stays(tmp_path):
    before = csv.field_size_limit()
    for _ in stream_texts(write(tmp_path / "a.csv", labelled("a", 2)), DataConfig()):
        assert csv.field_size_limit() == before


def test_a_header_that_may_be_data_is_taken_once_its_text_column_is_named(tmp_path):
    rows = [["name", "document", "answer"], ["ann", "a.docx", prose(1)], ["bob", "b.docx", prose(2)]]
    path = save(tmp_path / "a.csv", rows)
    with pytest.raises(InputError, match=r"may be data.*data\.columns\.text=NAME"):
        read(path)
    assert outcome(path, columns={"text": "answer"}) == [prose(1), prose(2)]
