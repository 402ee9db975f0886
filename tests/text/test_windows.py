import re
from functools import cache

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors.records import Record
from detectors.text.windows import Windower

WORDS = [
    "river",
    "delve",
    "бабушка",
    "😀",
    "👩‍👩‍👧",
    "e\u0301te\u0301",
    "中文字",
    "</s>",
    "[SEP]",
    "a\u200bb",
    "x\ud800y",
    "zq.",
]
texts = st.lists(
    st.tuples(st.sampled_from(WORDS), st.sampled_from([" ", "  ", "\r\n", "\u00a0"])), min_size=1, max_size=60
)


@cache
def windower(causal, undisguise=True, window=32):
    return Windower(tiny.make_tokenizer(causal), window, 0.25, undisguise)


def cut(cutter, text):
    (tokenized,) = cutter.tokenize([Record("0", text)])
    return tokenized, cutter.cut(tokenized)


def assert_words_survive_the_round_trip(cutter, text):
    _, (window,) = cut(cutter, text)
    words = np.array([match.span() for match in re.finditer(r"\S+", text)])
    ranges = window.to_tokens(words)
    assert window.to_characters(ranges).tolist() == words.tolist()
    edges = window.word_edges()
    assert set(ranges.flatten()) <= set(edges)
    assert not any(((edges > first) & (edges < last)).any() for first, last in ranges)


@pytest.mark.parametrize("causal", [True, False])
@settings(derandomize=True, max_examples=60, deadline=None)
@given(texts)
def test_words_map_to_tokens_and_back_without_drift(causal, pieces):
    assert_words_survive_the_round_trip(windower(causal, window=4096), "".join(map("".join, pieces)))


@pytest.mark.parametrize("undisguise", [True, False])
@settings(derandomize=True, max_examples=60, deadline=None)
@given(texts)
def test_windows_hold_every_token_and_their_zones_tile_the_text(undisguise, pieces):
    text = "".join(map("".join, pieces))
    tokenized, windows = cut(windower(True, undisguise), text)
    assert all(len(window) <= 32 for window in windows)
    assert [window.zone[0] for window in windows] == [0, *(window.zone[1] for window in windows[:-1])]
    assert windows[-1].zone[1] == len(text)
    held = {pair for window in windows for pair in zip(window.starts[1:-1], window.ids[1:-1], strict=True)}
    assert held == set(zip(tokenized.starts, tokenized.ids, strict=True))


@pytest.mark.parametrize("causal", [True, False])
def test_a_literal_control_token_stays_text(causal):
    _, (window,) = cut(windower(causal, window=128), "a </s> [SEP] <s> [CLS] b")
    assert (window.ids[0], window.ids[-1]) == (1, 2)
    assert not {1, 2} & set(window.ids[1:-1])


@pytest.mark.parametrize("text", ["", "  \n", "\u200b"])
def test_an_empty_text_is_one_window_of_special_tokens(text):
    tokenized, (window,) = cut(windower(False), text)
    assert (tokenized.words, window.ids.tolist()) == (0, [1, 2])


def test_a_long_text_is_tokenised_in_pieces_as_it_would_be_whole():
    text = " ".join(tiny.HUMAN_WORDS * 1500)
    tokenized, _ = cut(windower(False, window=512), text)
    whole = tiny.make_tokenizer(False)(text, add_special_tokens=False, return_offsets_mapping=True)
    assert tokenized.ids.tolist() == whole["input_ids"]
    assert tokenized.ends.tolist() == [end for _, end in whole["offset_mapping"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "HuggingFaceTB/SmolLM2-135M",
        "FacebookAI/roberta-base",
    ],
)
def test_real_tokenizers(name):
    from transformers import AutoTokenizer

    cutter = Windower(AutoTokenizer.from_pretrained(name), 4096, 0.25, True)
    text = "\r\n".join([" ".join(word for word in WORDS if "\ud800" not in word)] * 20)
    assert_words_survive_the_round_trip(cutter, text)
    assert not {*cutter.opening, *cutter.closing} & set(cut(cutter, text)[0].ids)
