import json

import pytest

from detectors.corpus.edits import surviving_spans

pytest.importorskip("rapidfuzz")

FIRST, SECOND = "Solar panels turn light into power.", "They last for about thirty years."


@pytest.mark.parametrize(
    ("edited", "kept"),
    [
        (f"{FIRST} Mine are filthy. {SECOND}", [FIRST, SECOND]),
        (f"{FIRST} They last for ages, I hear.", [f"{FIRST} They last for"]),
        (f"{SECOND} Or so I read.\n{FIRST}", [SECOND, FIRST]),
        ("I would turn down panels for now.", []),
    ],
)
def test_only_runs_of_the_machines_words_are_marked(edited, kept):
    assert [edited[start:end] for start, end in surviving_spans(f"{FIRST} {SECOND}", edited)] == kept


def test_edited_texts_join_the_detection_set(build, authors, tmp_path, capsys):
    one, two = authors.machine(20, 1), authors.machine(20, 2)
    versions = [f"**{one}**  {authors.human(10, 1)} {two}", f"{one} {two}", authors.human(30, 99)]
    path = tmp_path / "edits.jsonl"
    path.write_text(
        "".join(json.dumps({"draft": f"{one} {two}", "text": text, "lang": "en"}) + "\n" for text in versions)
    )
    assert build.run(f"edits.path={path}") == 2
    assert "edits.original=COLUMN" in capsys.readouterr().err
    assert build.run(f"edits.path={path}", "edits.original=draft") == 0
    (row,) = (row for row in build.rows() if row["prompt_type"] == "human_modification")
    authors.check_intervals(row["text"], row["ai_char_intervals"])
    assert build.removed().items() >= {"no words added": 1, "nothing left of the machine's version": 1}.items()
