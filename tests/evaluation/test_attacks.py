from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors.errors import InputError
from detectors.evaluation.attacks import AugmentConfig, attack_record, augment
from detectors.evaluation.attacks.edits import Edit, apply_edits
from detectors.evaluation.attacks.rules import RULES
from detectors.records import Record
from detectors.settings import strict

HUMAN = "The color of a 1984 harbor is gray. My neighbor has 17 of the things! " * 4
MACHINE = "Машина пишет 2025 ровных строк. Она не устаёт никогда, совсем. " * 4
MIXED = Record("7", HUMAN + MACHINE + HUMAN, ((len(HUMAN), len(HUMAN + MACHINE)),), {"label": "mixed"})


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("hm", min_size=1, max_size=12), st.lists(st.integers(0, 12), max_size=8), st.data())
def test_intervals_follow_the_authors_through_any_edits(text, cuts, data):
    def spans_of(letters):
        runs = [list(run) for letter, run in groupby(range(len(letters)), letters.__getitem__) if letter == "m"]
        return tuple((run[0], run[-1] + 1) for run in runs)

    edges = sorted(min(cut, len(text)) for cut in cuts)
    places = [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=False) if start < end]
    edits = [Edit(start, end, text[start] * data.draw(st.integers(0, 3))) for start, end in places]
    edited = apply_edits(Record("", text, spans_of(text)), edits)
    assert edited.spans == spans_of(edited.text)
    assert [author for author, _ in groupby(edited.text)] == [author for author, _ in groupby(text)]


@pytest.mark.parametrize("name", RULES)
def test_an_attack_changes_the_text_whoever_wrote_it(name):
    attacked = attack_record(MIXED, RULES[name], seed=0)
    unlabelled = attack_record(Record("8", MIXED.text), RULES[name], seed=0)
    assert MIXED.text != attacked.text == unlabelled.text
    assert unlabelled.spans is None
    ((start, end),) = attacked.spans
    assert attacked.text[:start].replace("\u200b", "").rstrip().endswith("!")
    assert attacked.text[start:end].count(".") == MACHINE.count(".")
    assert attacked.text[start:end].replace("\u200b", "").rstrip().endswith(".")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("homoglyph", "cat кот", "\u0441\u0430t к\x6fт"),
        ("zero_width_space", "a\n", "a\u200b\n\u200b"),
        ("alternative_spelling", "Color, COLOR, iPhone", "Colour, COLOUR, iPhone"),
    ],
)
def test_worked_examples(name, text, expected):
    assert attack_record(Record("", text), RULES[name], seed=0).text == expected


@pytest.mark.parametrize(
    ("name", "unit", "share"),
    [
        ("whitespace", "x ", 0.2),
        ("upper_lower", "x ", 0.05),
        ("article_deletion", "the ", 0.5),
        ("insert_paragraphs", "x. ", 0.5),
    ],
)
def test_shares_are_raids(name, unit, share):
    attacked = attack_record(Record("", unit * 4000), RULES[name], seed=0).text
    kept = attacked.count(unit) - attacked.count("  ")
    assert 1 - kept / 4000 == pytest.approx(share, abs=0.02)


def test_augmentation_copies_a_share_of_both_classes_reproducibly():
    rows = [Record(str(row), f"{row} {HUMAN}", ((0, 9),) if row % 2 else (), {"row": row}) for row in range(200)]
    copies = augment(rows, AugmentConfig(share=0.5), seed=1)
    assert copies == augment(rows, AugmentConfig(share=0.5), seed=1) != augment(rows, AugmentConfig(share=0.5), seed=2)
    assert len({copy.id for copy in copies} - {row.id for row in rows}) == 100
    assert all(copy.text != rows[copy.fields["row"]].text for copy in copies)
    assert 35 < sum(bool(copy.spans) for copy in copies) < 65
    assert augment(rows, AugmentConfig(), seed=1) == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"names": ["homoglyphs"]}, "Did you mean 'homoglyph'"),
        ({"names": ["synonym"]}, "synonym_model"),
        ({"share": 2}, "share=2"),
    ],
)
def test_bad_settings_are_named(values, message):
    with pytest.raises(InputError, match=message):
        strict(AugmentConfig, values, "augment")
