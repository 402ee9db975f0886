"""A small file does not become a large job."""

import gzip
import tracemalloc
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from data.data_files import ids, labelled, read, write

from detectors.data import expansion
from detectors.errors import InputError


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(expansion, "_FREE_BYTES", 2_000_000)


def refused_in_little_memory(path):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="unpacks to more than the limit"):
            read(path)
        return tracemalloc.get_traced_memory()[1] < 25_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", ["rows", "list", "many rows"])
def test_parquet(tmp_path, small_limit, shape):
    repeated = pyarrow.DictionaryArray.from_arrays([0] * 200, ["word " * 100_000])
    columns = {
        "rows": {"text": repeated},
        "list": {"text": ["a"], "x": pyarrow.ListArray.from_arrays([0, 200], repeated)},
        "many rows": {"text": pyarrow.repeat("a", 3_000_000)},
    }[shape]
    path = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.table(columns), path, compression="zstd", store_schema=False)
    assert refused_in_little_memory(path)


def test_parquet_with_nested_columns_in_several_groups(tmp_path):
    rows = labelled("a", 600, tags=["x", "y"], meta={"notes": [{"by": "me"}], "n": 1})
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=100)
    assert read(tmp_path / "a.parquet")[-1].fields == {key: rows[-1][key] for key in ("id", "label", "tags", "meta")}


@pytest.mark.parametrize(
    ("name", "start", "piece"),
    [
        ("a.jsonl", b'{"text": "a", "x": [', b"[],"),
        ("a.json", b"[", b"{},"),
        ("a.jsonl", b"", b"\n\n\n"),
        ("a.csv", b"text\n", b",,,"),
    ],
)
def test_gzip(tmp_path, small_limit, name, start, piece):
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(start + piece * 2_000_000))
    assert refused_in_little_memory(tmp_path / f"{name}.gz")


@pytest.mark.parametrize("kind", ["jsonl.gz", "csv.gz", "parquet", "xlsx"])
def test_ten_copies_of_each_text_are_within_the_ratio(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(expansion, "_FREE_BYTES", 0)
    rows = [{"text": row["text"]} for row in labelled("a", 100) for _ in range(10)]
    assert len(read(write(tmp_path / f"a.{kind}", rows))) == 1000


def test_values_in_a_row_are_limited_and_commas_in_a_text_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "MAX_VALUES", 1000)
    path = write(tmp_path / "a.jsonl", [{"text": 'a, "[' * 2000}, {"text": "a", "x": [[]] * 2000}])
    with pytest.raises(InputError, match="row 2: it holds more than the limit of 1,000 values"):
        read(path)
    assert ids(read(path, invalid="skip")) == ["0"]


def workbook_with(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.save(path.with_suffix(".zip"))
    with zipfile.ZipFile(path.with_suffix(".zip")) as plain, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in plain.namelist():
            new.writestr(name, plain.read(name).replace(b"</sheetData>", rows + b"</sheetData>"))
    return path


def test_a_workbook_with_a_far_row(tmp_path):
    with pytest.raises(InputError, match="past Excel's last row"):
        read(workbook_with(tmp_path / "a.xlsx", b'<row r="2000000000"><c><v>1</v></c></row>'))


@pytest.mark.parametrize(
    "rows", [b'<row><c r="XFD1"/></row>' * 5000, b"<row>" + b"<c/>" * 2_000_000 + b"</row>"], ids=["far", "many"]
)
def test_a_workbook_with_empty_cells(tmp_path, small_limit, rows):
    assert refused_in_little_memory(workbook_with(tmp_path / "a.xlsx", rows))
