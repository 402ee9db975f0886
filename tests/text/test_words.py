import pytest

from detectors import Detector
from detectors.text.words import count_words

TEN = "I went to the shop and it was already shut."


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEN, 10),
        ("I'm sure it's Bob's, isn’t it? Don't.", 7),
        ("A well-to-do mother-in-law, e.g. in the U.S.A.", 7),
        ("Кто-то пришёл — и всё…ушёл", 5),
        ("Wait...what--now?", 3),
        ("I bought 3 apples and 2 pears on 5 May.", 10),
        ("See https://example.org/a/b/c or write to a.b.c@example.org", 6),
        ("https://example.org/a/b/c/d/e/f/g/h/i/j/k.html", 0),
        ("https://example.org/wiki/日本語の表記体系と歴史の一覧", 0),
        ("www.example.org/wiki/日本語の表記体系と歴史の一覧", 0),
        ("请看https://example.org！今天天气很好", 9),
        ("www.example.org/a http://example.org a@example.org " * 9, 0),
        ("example.org/a/b/c/d/e/f/g/h/i/j?k=l&m=n", 1),
        ("1.2.3.4 5.6.7.8 9.10.11.12 " * 9, 0),
        ("Totals: " + "12 " * 40, 2),
        ("- * _ 😀 " * 20, 0),
        ("今天天气很好，我们去 park。", 10),
        pytest.param("." * 20_000 + TEN, 10, id="leading dots"),
        pytest.param("1 . " * 20_000 + TEN * 20, 100, id="leading table"),
        ("", 0),
    ],
)
def test_words_are_counted_as_a_reader_would(text, words):
    assert count_words(text, 100) == words


def test_only_a_text_of_ten_words_gets_a_verdict(classify_run):
    texts = [
        "https://example.org/a/b/c/d/e/f/g/h/i/j",
        "I'm sure it's Bob's, isn't it? Don't.",
        TEN,
        "." * 20_000 + TEN,
    ]
    assert [one.label == "uncertain" for one in Detector.load(classify_run).predict(texts)] == [1, 1, 0, 0]
