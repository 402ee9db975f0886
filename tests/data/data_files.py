"""Small datasets on disk."""

import csv
import gzip
import json
import random
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from detectors.cli.data import data_config
from detectors.data.config import DataConfig
from detectors.data.dataset import load_dataset

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared data is not here")

_letters = random.Random(0)
WORDS = ["".join(_letters.choices("abcdefghijklmnopqrstuvwxyz", k=_letters.randint(2, 9))) for _ in range(3000)]


def prose(seed, words=None):
    rng = random.Random(seed)
    return " ".join(rng.choices(WORDS, k=words or rng.randint(20, 80))) + "."


def labelled(name, count, **fields):
    return [
        {"id": f"{name}{index}", "text": prose(f"{name}{index}"), "label": ["human", "ai"][index % 2], **fields}
        for index in range(count)
    ]


def table(rows):
    cells = [[json.dumps(value) if isinstance(value, list) else value for value in row.values()] for row in rows]
    return [list(rows[0]), *cells]


def write(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = Path(path.name.removesuffix(".gz")).suffix
    if kind == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif kind == ".xlsx":
        book = openpyxl.Workbook()
        for cells in table(rows):
            book.active.append([cell.replace("\r", "_x000D_") if isinstance(cell, str) else cell for cell in cells])
        book.save(path)
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8", newline="") as file:
            if kind == ".json":
                json.dump(rows, file, indent=1)
            elif kind == ".jsonl":
                file.writelines(json.dumps(row) + "\n" for row in rows)
            else:
                csv.writer(file, **{"delimiter": "\t" if kind == ".tsv" else ","} | dialect).writerows(table(rows))
    return path


def write_splits(folder, **splits):
    for split, rows in splits.items():
        write(folder / f"{split}.jsonl", rows)
    return folder


def load(path, languages=(), splits=("train", "valid", "test"), **settings):
    return load_dataset(DataConfig(path=str(path), **settings), languages, splits)


def read(path, **settings):
    return load(path, splits=["test"], **settings).splits["test"]


def read_preset(preset, path, *settings):
    config = data_config([f"data={preset}", f"data.path={path}", *settings])
    return load_dataset(config, splits=["test"]).splits["test"]


def ids(records):
    return [record.id for record in records]
