import json
import random

import pytest
from data.data_files import SHARED, WORDS, labelled, load, needs_shared, prose, write_splits

from detectors.cli.main import main
from detectors.data.shortcuts import find_shortcuts
from detectors.data.similarity import near_duplicates
from detectors.records import Record


@pytest.fixture
def splits():
    return {"train": labelled("a", 300), "valid": labelled("b", 40), "test": labelled("c", 40)}


def check(tmp_path, splits):
    folder = write_splits(tmp_path / "data", **splits)
    status = main(["data", "check", str(folder), "--json", str(tmp_path / "report.json")])
    return status, json.loads((tmp_path / "report.json").read_text())


def test_clean_data(tmp_path, splits):
    status, report = check(tmp_path, splits)
    assert status == 0
    assert report["counts"]["label"]["ai"] == {"train": 150, "valid": 20, "test": 20}
    assert report["counts"]["words"] == {"20-99": {"train": 300, "valid": 40, "test": 40}}


@needs_shared
def test_real_clean_data():
    assert main(["data", "check", str(SHARED / "corpus" / "classify")]) == 0


def test_planted_faults(tmp_path, splits, capsys):
    train = splits["train"]
    train[0]["text"] = splits["test"][2]["text"]
    train[1]["text"] = splits["valid"][3]["text"] + " Really."
    train[4]["text"] = train[5]["text"]
    train[6] |= {"id": "\x1b[2J", "text": train[7]["text"]}
    train[8]["text"] = None
    status, report = check(tmp_path, splits)
    assert status == 1
    leaks = [(leak["kind"], *(row["id"] for row in leak["rows"])) for leak in report["leaks"]]
    assert leaks == [("exact", "a0", "c2"), ("near", "a1", "b3")]
    assert [[row["id"] for row in pair] for pair in report["conflicts"]] == [["a4", "a5"], ["\x1b[2J", "a7"]]
    assert [row["id"] for row in report["invalid"]] == ["a8"]
    printed = capsys.readouterr().out
    assert "exact: train id a0" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("feature", "change"),
    [
        ("length", lambda text: f"{text} {prose(text)}"),
        ("length", lambda text: prose(text, 50)),
        ("whitespace at the start", lambda text: f" {text}"),
        ("Markdown", lambda text: f"## {text}"),
    ],
)
def test_planted_shortcuts(tmp_path, splits, feature, change):
    for row in splits["train"][1::2]:
        row["text"] = change(row["text"])
    assert [shortcut["feature"] for shortcut in check(tmp_path, splits)[1]["shortcuts"]] == [feature]
    assert feature in load(tmp_path / "data").provenance["warnings"][0]


def test_small_samples_raise_no_false_alarm():
    for seed in range(40):
        rows = labelled(f"{seed}-", 20 + 2 * seed)
        assert not find_shortcuts([Record(row["id"], row["text"], fields=row) for row in rows])


def test_near_duplicates_agree_with_exact_jaccard():
    def trigrams(text):
        words = text.rstrip(".").split()
        return {tuple(words[index : index + 3]) for index in range(len(words))}

    rng = random.Random(0)
    originals = [prose(seed, 100) for seed in range(300)]
    edits = [
        " ".join(rng.choice(WORDS) if rng.random() < index / 1500 else word for word in text.split())
        for index, text in enumerate(originals)
    ]
    found = {(first, second): share for first, second, share in near_duplicates(["...", *originals, "", *edits])}
    assert all(second == first + 301 for first, second in found)
    for index, (one, other) in enumerate(zip(map(trigrams, originals), map(trigrams, edits), strict=True)):
        exact, estimate = len(one & other) / len(one | other), found.get((index + 1, index + 302))
        assert exact < 0.82 if estimate is None else estimate == pytest.approx(exact, abs=0.14)


def test_many_copies_give_few_pairs():
    assert len(near_duplicates(["Один и тот же текст.", "один и тот же ТЕКСТ"] * 1000)) < 4000
    assert near_duplicates([]) == near_duplicates(["!", "?"]) == []
