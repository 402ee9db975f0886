"""Files in, a model's answers out."""

import json

import pytest
from data.data_files import labelled, write, write_splits

from detectors import Detector
from detectors.cli.main import main
from detectors.data.config import DataConfig
from detectors.data.stream import stream_texts

TEXTS = ["NA", 'A "quoted" word; then, more.\r\nВторая строка.', " spaces at both ends "]
ROWS = [{"id": name, "text": text} for name, text in zip(["007", "b", "c"], TEXTS, strict=True)]


@pytest.fixture(scope="module")
def export(detect_run):
    return str(detect_run / "export")


@pytest.fixture(scope="module")
def detector(export):
    return Detector.load(export)


def submit(task, export, texts, *settings):
    return main(["submit", task, export, str(texts), str(texts.parent / "out"), *settings])


def test_every_format_gives_the_same_predictions(tmp_path, detector):
    expected = detector.predict(TEXTS, ["007", "b", "c"])
    assert len({prediction.score for prediction in expected}) == 3
    kinds = ["jsonl", "jsonl.gz", "json", "csv", "tsv", "parquet", "xlsx"]
    files = [write(tmp_path / f"a.{kind}", ROWS) for kind in kinds]
    saved = write(tmp_path / "saved.csv", [{"ID": row["id"], "Text": row["text"]} for row in ROWS], delimiter=";")
    saved.write_bytes("\ufeffEssays\r\n\r\n".encode() + saved.read_bytes() + b";\r\n")
    for path in [*files, saved]:
        assert list(detector.stream(stream_texts(path, DataConfig()))) == expected


def test_pan_binary(tmp_path, export, detector, read_json):
    texts = write(tmp_path / "dataset.jsonl", [*ROWS[:2], {"id": 0, "text": TEXTS[2]}])
    (tmp_path / "out").mkdir()
    assert submit("pan_binary", export, texts) == 0
    (output,) = (tmp_path / "out").iterdir()
    alone = [pytest.approx(detector.predict([text])[0].score, abs=1e-4) for text in TEXTS]
    assert read_json(output) == [
        {"id": name, "label": score} for name, score in zip(["007", "b", 0], alone, strict=True)
    ]
    assert submit("pan_binary", export, texts) == 2


def test_raid(tmp_path, export, detector):
    texts = write(tmp_path / "test.csv", [{"id": row["id"], "generation": row["text"]} for row in ROWS])
    assert submit("raid", export, texts) == 0
    expected = [{"id": row.id, "score": row.score} for row in detector.predict(TEXTS, ["007", "b", "c"])]
    assert json.loads((tmp_path / "out" / "predictions.json").read_text()) == expected


def test_pan_collab(tmp_path, train, export, read_json, capsys):
    def numbered(name, count):
        return [
            row | {"label": index % 6, "source": "ab"[index // 6 % 2]}
            for index, row in enumerate(labelled(name, count))
        ]

    data = write_splits(tmp_path / "data", train=numbered("a", 24), dev=numbered("b", 12))
    texts = write(tmp_path / "test.jsonl", [{"text": text} for text in TEXTS])
    assert submit("pan_collab", export, texts) == 2
    assert "task=pan_collab" in capsys.readouterr().err
    run = train("data=pan_collab", f"data.path={data}", "epochs=1", task="pan_collab")
    assert submit("pan_collab", str(run / "export"), texts) == 0
    detector = Detector.load(run / "export")
    rows = read_json(tmp_path / "out" / "predictions.jsonl")
    assert [row["id"] for row in rows] == [0, 1, 2]
    for row, prediction in zip(rows, detector.predict(TEXTS), strict=True):
        classes = prediction.heads[detector.main]
        assert classes[["human", "polished", "humanized", "continued", "mixed", "edited"][row["label"]]] == max(
            classes.values()
        )


def test_bad_rows_are_refused_before_the_model_is_opened(tmp_path, export, capsys, read_json):
    assert submit("raid", "absent", write(tmp_path / "twice.jsonl", ROWS + ROWS)) == 2
    assert "row 4: the id '007' is used twice" in capsys.readouterr().err
    texts = write(tmp_path / "a.jsonl", [{"id": "empty", "text": ""}, *ROWS])
    assert submit("pan_binary", "absent", texts) == 2
    assert "row 1: text is empty" in capsys.readouterr().err
    assert submit("pan_binary", export, texts, "data.invalid=skip") == 0
    assert [row["id"] for row in read_json(tmp_path / "out" / "predictions.jsonl")] == ["007", "b", "c"]


@pytest.mark.parametrize("extra", [[], ["data.invalid=skip"]])
def test_raid_answers_every_id(tmp_path, export, detector, extra):
    texts = ["\n\n", TEXTS[1], "\u200b\u200b", ".", "\u3164 — 12", "\u200b".join("word"), None]
    path = write(tmp_path / "a.jsonl", [{"id": row + 5, "generation": text} for row, text in enumerate(texts)])
    assert submit("raid", export, path, *extra) == 0
    first, second = detector.predict([texts[1], texts[5]])
    scores = [0, first.score, 0, 0, 0, second.score, 0]
    expected = [{"id": row + 5, "score": score} for row, score in enumerate(scores)]
    assert json.loads((tmp_path / "out" / "predictions.json").read_text()) == expected


def test_raid_skips_no_row_whose_id_is_unknown(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("id,generation\na,one\nb,two,three\n")
    assert submit("raid", "absent", tmp_path / "a.csv", "data.invalid=skip") == 2
    assert "must answer every id" in capsys.readouterr().err
