"""A generator that misbehaves yields a counted rejection, never a label."""

import random
from types import SimpleNamespace

import pytest

from detectors.corpus.cleaning import strip_markdown
from detectors.corpus.config import corpus_config
from detectors.corpus.documents import Document
from detectors.corpus.filters import FilterCounts, Filters, Rejected
from detectors.corpus.generators.base import TOKEN_LIMIT, Reply
from detectors.corpus.routes import Attempt

SOURCE = (
    "The ferry left the harbour at dawn. Nobody on board had slept that night. "
    "A cold wind came down from the hills. By noon the island was in sight."
)
ONE, TWO = "Gulls followed them for many miles.", "Coffee was passed from hand to hand."


@pytest.fixture(scope="module")
def config():
    return corpus_config(["generators.main.model=any", "filters.language=false"])


def attempt(config, route, answer, chat=True, marks=None):
    """The row made when each request is answered by `answer(prompt)`, with a seed that gives `marks` gaps."""
    generator = SimpleNamespace(chat=chat, config=config.generators["main"])
    for seed in range(200):
        filters = Filters(config.filters, FilterCounts())
        steps = Attempt(Document(SOURCE, "en", "t"), route, generator, config, filters, random.Random(seed)).steps()
        requests = next(steps)
        if marks in (None, requests[0].prompt.count("<SENTENCE") - 1):
            break
    with pytest.raises(StopIteration) as finished:
        steps.send([answer(request.prompt) for request in requests])
    return finished.value.value


@pytest.mark.parametrize(
    "lines",
    [
        f"1: {ONE}\n2: {TWO}",
        f"Here you go:\n\n1. {ONE}\n\n**2.** {TWO}\nEnjoy!",
        f"<SENTENCE 1> {ONE}\r\n<SENTENCE 2>: {TWO}",
    ],
)
def test_each_gap_gets_its_own_interval(config, lines):
    row = attempt(config, "fill_gaps", lambda _: Reply(lines), marks=2)
    assert [row.text[start:end] for start, end in row.spans] == [ONE, TWO]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(f"1: {ONE}"), "skipped a gap"),
        (Reply(f"1: {ONE}\n2:"), "skipped a gap"),
        (Reply(f"1: {ONE}\n1: {TWO}"), "skipped a gap"),
        (Reply(f"1: {ONE}\n2: And then <SENTENCE 2> came to pass."), "skipped a gap"),
        (Reply(SOURCE.replace("ferry", "boat")), "not answered by number"),
        (Reply(f"1: {ONE}\n2: The ferry left the harbour at sunrise."), "rewrites the human text"),
        (Reply(f"1: {ONE}\n2: {TWO}", TOKEN_LIMIT), "token limit"),
        (Reply(" \n"), "empty"),
    ],
)
def test_bad_gap_answers_are_rejected(config, reply, reason):
    with pytest.raises(Rejected, match=reason):
        attempt(config, "fill_gaps", lambda _: reply, marks=2)


@pytest.mark.parametrize("route", ["create", "delete", "expand", "update", "continue"])
@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(""), "empty"),
        (Reply("<think>What shall I write about here?</think>"), "empty"),
        (Reply(f"{ONE} {TWO}", TOKEN_LIMIT), "token limit"),
        (Reply("Yes, indeed."), "too few words"),
        (Reply(f"{ONE} And after that they"), "unfinished"),
        (Reply("As an AI language model, I have no memories of ferries."), "refusal"),
        (Reply("Извините, но я не могу помочь с этим запросом."), "refusal"),
        (Reply(SOURCE.replace("dawn", "sunrise")), "rewrites the human text"),
        (Reply(f"A cold wind came down from the hills. {ONE} {TWO} It was late."), "rewrites the human text"),
    ],
)
def test_bad_passages_are_rejected(config, route, reply, reason):
    with pytest.raises(Rejected, match=reason):
        attempt(config, route, lambda _: reply)


def test_an_echoed_opening_is_not_marked_as_machine_text(config):
    row = attempt(config, "continue", lambda prompt: Reply(f"{prompt} {ONE}"), chat=False)
    ((start, end),) = row.spans
    assert row.text[start:end] == ONE
    assert start > 0
    assert SOURCE.startswith(row.text[:start])


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        (
            "## Title\n- **bold** and *thin*\n2. `code` at [a link](https://example.org/a)",
            "Title\nbold and thin\ncode at a link",
        ),
        ("2 * 3 * 4 and __init__ and snake_case_name and #1 and [1](a)", None),
        ("- Привет, - сказал он.", "Привет, - сказал он."),
    ],
)
def test_markdown_marks_are_deleted_and_look_alikes_are_not(marked, plain):
    assert strip_markdown(marked) == (plain or marked)
