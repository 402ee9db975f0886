from html.parser import HTMLParser

import pytest

from detectors.pages.charts import chart
from detectors.pages.render import pieces, write_page

MARKUP = "<script>x</script> & {{ 7 * 7 }} $a_$"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("marked", "truth"), [([], []), ([(0, 4), (2, 6)], [(3, 10)]), ([(0, 10)], [(0, 2), (2, 5)])])
def test_pieces_give_each_character_its_own_marks(marked, truth):
    text = "0123456789"
    expected = [
        (char, any(a <= at < b for a, b in marked), any(a <= at < b for a, b in truth)) for at, char in enumerate(text)
    ]
    assert [(char, *flags) for piece, *flags in pieces(text, marked, truth) for char in piece] == expected


def test_users_text_stays_text_in_pages_and_charts(tmp_path, monkeypatch):
    (tmp_path / "own_pages/templates").mkdir(parents=True)
    (tmp_path / "own_pages/__init__.py").touch()
    (tmp_path / "own_pages/templates/page.html").write_text(
        '{% extends "base.html" %}{% from "macros.html" import marked_text %}{% block title %}{{ text }}{% endblock %}'
        "{% block body %}{{ marked_text(text ~ broken, [(0, 3)], [(2, 12)]) }}{{ figure }}{% endblock %}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    figure = chart(lambda axes: axes.set_title(MARKUP + "漢"))
    write_page(tmp_path / "page.html", "own_pages", "page.html", text=MARKUP, broken="\ud800", figure=figure)
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags
    assert {"mark", "u", "svg"} <= set(page.tags)
    assert page.text.count(MARKUP) == 4
