import time
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors.text.cleaning import clean
from detectors.text.identity import identity

ENGLISH = "A peace accord, I hope, is a copy of The Best MAP each year."
RUSSIAN = "Сор и оса у реки, а с ними ёж. Витамин C, XX век, iPhone с Android, SMSка и PR-отдел."
TO_CYRILLIC = str.maketrans("aeopcxyiAKHTBMP", "аеорсхуіАКНТВМР")
TO_GREEK = str.maketrans("oAKHTBMPI", "οΑΚΗΤΒΜΡΙ")


@pytest.mark.parametrize(
    "disguised",
    [
        ENGLISH.translate(TO_CYRILLIC),
        ENGLISH.translate(TO_GREEK),
        "\u200b".join(ENGLISH),
        "\u00ad\u2060".join(ENGLISH.translate(TO_CYRILLIC)),
        ENGLISH.replace(" ", "\u00a0"),
        ENGLISH.replace(" ", " \u2009\u200b "),
        ENGLISH.replace("peace", "ｐｅ𝐚𝐜𝐞"),
        f"\ufeff  {ENGLISH}\r\n",
    ],
)
def test_disguises_are_undone(disguised):
    assert disguised != ENGLISH
    assert clean(disguised).text == ENGLISH


def test_russian_disguised_with_latin_is_restored():
    russian = "Сор и оса у реки, а с ними ёж."
    assert clean(russian.translate(str.maketrans("аеорсуС", "aeopcyC"))).text == russian


def test_a_name_in_disguised_russian_does_not_carry_its_neighbours_off():
    russian = "Вчера наша школа купила Windows. Его продавали на eBay с большой скидкой, как Linux в прошлом году."
    swaps = ["аеорсуЕВ", "aeopcyEB"]
    table = str.maketrans(*swaps) | str.maketrans(*swaps[::-1])
    assert clean(russian.translate(table)).text == russian


@pytest.mark.parametrize(
    "text", [RUSSIAN, "Ο κόσμος και το θέατρο", "Kırmızı ışık", "Її ім'я і прізвище", "今天 好 ok"]
)
def test_real_writing_is_untouched(text):
    assert clean(text).text == text


def test_decomposed_accents_read_as_composed():
    assert clean(unicodedata.normalize("NFD", "мой ёж café")).text == "мой ёж café"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab \t\r\n\u200b\u00a0\u0301😀中\ud800", max_size=30))
def test_every_kept_character_points_at_its_original(text):
    cleaned = clean(text)
    assert len(cleaned.origins) == len(cleaned.text) + 1
    assert list(cleaned.origins) == sorted(set(cleaned.origins))
    assert cleaned.origins[-1] <= len(text)
    for character, origin in zip(cleaned.text, cleaned.origins, strict=False):
        if character in "ab😀中":
            assert text[origin] == character
    assert cleaned.text.count("😀") == text.count("😀")


@pytest.mark.parametrize("marks", ["\u0301\u0323", "\u05b1\u05b0", "\u0f73", "\u0301\u200b\u0323"])
def test_a_stack_of_accents_is_quick(marks):
    text, started = "a" + marks * 100_000, time.process_time()
    assert clean(text).text[-1] == marks[-1]
    assert identity(text) != identity("b" + text[1:])
    assert time.process_time() - started < 5  # sorting the whole stack takes over ten times that
