"""Texts that the encoder reads alike are one text."""

import random
import unicodedata

import numpy as np
import pytest
import xxhash
from tokenizers.normalizers import BertNormalizer

from detectors.data.clusters import clusters_of
from detectors.data.leaks import find_conflicts, find_leaks
from detectors.data.splitting import divide
from detectors.evaluation.labelled import LabelledRows
from detectors.records import Record
from detectors.text.identity import digests_of, is_among

WORDS = "peace accord hope copy each year café river stone walked soup muddy".split()
DISGUISES = {
    "zero width": "\u200b".join,
    "soft hyphens": lambda text: text.replace("e", "e\u00ad"),
    "controls": lambda text: text.replace("o", "\x00o"),
    "look-alikes": lambda text: text.translate(str.maketrans("aeo", "аео")),
    "full width": lambda text: text.replace("r", "ｒ"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "braille blanks": lambda text: text.replace(" ", "\u2800"),
}


def prose(seed):
    return " ".join(["café", *random.Random(seed).choices(WORDS, k=60)])


def rows(*texts, **fields):
    return [Record(str(number), text, fields=fields) for number, text in enumerate(texts)]


@pytest.fixture(params=DISGUISES)
def disguise(request):
    return DISGUISES[request.param]


def test_a_disguise_hides_no_leak_and_no_conflict(disguise):
    train = rows(prose(0), prose(1) + " and a few more words", prose(2), label="human")
    test = rows(disguise(prose(0)), disguise(prose(1)), label="ai")
    leaks = find_leaks({"train": train, "test": test})
    assert [(leak.kind, leak.record.id, leak.other.id) for leak in leaks] == [("exact", "0", "0"), ("near", "1", "1")]
    assert find_conflicts([*train, *test]) == [(train[0], test[0])]


def test_disguised_copies_stay_on_one_side_of_a_division(disguise):
    records = rows(*(text for seed in range(30) for text in (prose(seed), disguise(prose(seed)))))
    for part in divide(records, {"train": 0.5, "test": 0.5}, 0).values():
        assert {int(record.id) ^ 1 for record in part} == {int(record.id) for record in part}


def test_a_training_text_is_known_in_disguise_and_out_of_it(disguise):
    plain, hidden, other = rows(prose(0), disguise(prose(0)), prose(1))
    for trained_on in (plain, hidden):
        assert is_among([plain, hidden, other], digests_of([trained_on])).tolist() == [True, True, False]


def test_the_digests_of_released_exports_match_what_they_matched(disguise):
    texts = [prose(0), disguise(prose(1)), "a lone \ud800 half"]
    stored = [xxhash.xxh3_64_intdigest(" ".join(text.casefold().split()).encode(errors="replace")) for text in texts]
    assert is_among(rows(*texts, disguise(prose(0)), prose(2)), np.array(stored, np.uint64)).tolist() == [1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("plain", "variant"), [("fi", "ﬁ"), ("...", "…"), ("a, b!", "a， b！"), ("cafe", "café"), ("é", "e\u200b\u0301")]
)
def test_what_tokenizers_fold_is_one_text(plain, variant):
    assert is_among(rows(f"the {variant} end", f"an {variant} end"), digests_of(rows(f"the {plain} end"))).tolist() == [
        1,
        0,
    ]


@pytest.mark.parametrize("mark", ["\ufffd", "\x9d", "\uf0b7"], ids=ascii)
def test_what_a_tokenizer_drops_makes_no_new_text(mark):
    plain, marked = prose(0), prose(0).replace("e", f"e{mark}")
    assert BertNormalizer().normalize_str(marked) == BertNormalizer().normalize_str(plain)
    assert is_among(rows(marked, prose(1)), digests_of(rows(plain))).tolist() == [True, False]


def test_edited_copies_in_a_script_without_spaces_are_one_cluster():
    rng, characters = random.Random(0), [chr(0x4E00 + rank) for rank in range(3000)]
    weights = [1 / rank for rank in range(1, 3001)]
    texts = ["，".join("".join(rng.choices(characters, weights, k=14)) for _ in range(12)) for _ in range(30)]
    edited = ["".join("的" if rng.random() < 0.05 else character for character in text) for text in texts]
    unpunctuated = [text.replace("，", "") for text in texts]
    assert clusters_of(rows(*texts, *edited, *unpunctuated)).tolist() == [*range(30)] * 3


def test_paraphrases_in_raids_layout_are_one_cluster_without_its_preset():
    records = [Record("", prose(seed), fields={"adv_source_id": source}) for seed, source in enumerate("aba")]
    assert clusters_of(records).tolist() == [0, 1, 0]


def test_topics_and_near_duplicates_link_rows_in_a_chain():
    texts = [prose(0), prose(1), prose(1) + " too", prose(2), "!", "!", prose(3)]
    topics = ["a", "a", "b", "b", None, None, None]
    records = [Record("", text, fields={"topic_id": topic}) for text, topic in zip(texts, topics, strict=True)]
    assert clusters_of(records).tolist() == [0, 0, 0, 0, 1, 1, 2]


def test_an_evaluation_resamples_copies_together(disguise):
    records = rows(prose(0), prose(1), disguise(prose(0)), prose(1) + " too")
    assert LabelledRows.of(records, [False] * 4).topics.tolist() == [0, 1, 0, 1]
