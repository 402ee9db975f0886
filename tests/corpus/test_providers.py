"""Builds against a mock that answers in the shapes that providers use."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
import xxhash

pytest.importorskip("openai")

from detectors.corpus.config import GeneratorConfig
from detectors.corpus.generators import endpoint as scheduler
from detectors.corpus.generators.base import Request
from detectors.corpus.generators.client import PROBE
from detectors.corpus.generators.journal import Journal

SERIAL = (
    "routes={create:1,delete:0,expand:0,update:0,fill_gaps:0,continue:0}",
    "generators.main.concurrency=1",
    "generators.main.retries=0",
)
PART = "Partial sentences from a broken reply look quite complete to every filter here."
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "Private musings come first."}]}


def error(status, message="No.", /, **fields):
    return status, {"error": {"message": message, **fields}}


def completion(content, reason="stop", usage=None, choice=None, **message):
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": reason,
        **(choice or {}),
    }
    return 200, {"choices": [choice], "usage": {"total_tokens": 100, **(usage or {})}, "error": None}


REFUSED = {
    "azure filter": (error(400, code="content_filter", param="prompt", status=400), "refusal"),
    "openrouter flag": (error(403, code=403, metadata={"reasons": ["violence"], "flagged_input": "x"}), "refusal"),
    "gemini filter": ((200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), "refusal"),
    "refusal field": (completion(None, refusal="No."), "refusal"),
    "refusal part": (completion([{"type": "refusal", "refusal": "No."}]), "refusal"),
    "openai window": (error(400, code="context_length_exceeded"), "prompt longer than the model's window"),
    "mistral window": (completion(PART, "model_length"), "stopped at the token limit"),
    "openai policy": (error(400, code="invalid_prompt"), "endpoint error"),
    "openrouter guardrail": (error(403, code=403), "endpoint error"),
    "vllm window": ((400, {"object": "error", "message": "Maximum context length", "code": 400}), "endpoint error"),
    "400 under 200": (error(200, code=400), "endpoint error"),
    "proxy": ((413, "Too large"), "endpoint error"),
    "validation": ((422, {"detail": [{"msg": "Too long"}]}), "endpoint error"),
}
BROKEN = {
    "openrouter body": error(200, code=502),
    "rate limit under 200": error(200, code=429),
    "error as a string": (200, {"error": "Model is loading"}),
    "error beside choices": (200, {"choices": [], "error": {"code": "server_error"}}),
    "error in the choice": completion(PART, None, choice={"error": {"code": 502, "message": "Disconnected"}}),
    "mistral": completion(PART, "error"),
    "vllm": completion(PART, "abort"),
    "deepseek": completion(PART, "insufficient_system_resource"),
}
MALFORMED = [None, [], "text", {"choices": None}, {"choices": [None]}, {"choices": [{"message": "text"}], "usage": 1}]
OUT_OF_TOKENS = {
    "openai": completion("", "length", {"completion_tokens_details": {"reasoning_tokens": 90}}),
    "openai, a few words": completion("Robust and", "length", {"completion_tokens_details": {"reasoning_tokens": 90}}),
    "openai 400": error(400, "Could not finish the message because max_tokens or model output limit was reached."),
    "vllm": completion(None, "length", reasoning_content="Hmm"),
    "openrouter": completion("", "stop", reasoning="Hmm"),
    "mistral": completion([THINKING], "length"),
    "inline": completion("<think>Hmm, let me", "length"),
    "gemini": (200, {"choices": [{"finish_reason": "length", "message": {"role": "assistant"}}]}),
}


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(scheduler, "_FIRST_DELAY", 0)


def by_arrival(endpoint, answers):
    """Give the nth distinct prompt `answers[n]`, in every run and for as long as `answers` holds it."""
    order = {}

    def script(prompt):
        number = None if prompt == PROBE else order.setdefault(prompt, len(order))
        return answers[number] if number in answers else endpoint.obey(prompt)

    endpoint.script = script


def asked(endpoint):
    return Counter(prompt for prompt in endpoint.prompts if prompt != PROBE)


@pytest.mark.parametrize(("answer", "reason"), REFUSED.values(), ids=REFUSED)
def test_refused_prompts_stop_nothing_and_are_not_sent_twice(build, answer, reason):
    answers = dict.fromkeys(range(7), answer) | {15: 401}
    by_arrival(build.endpoint, answers)
    assert build.run(*SERIAL) == 2
    del answers[15]
    assert build.run(*SERIAL) == 0
    assert list(asked(build.endpoint).values()) == [1] * 15 + [2]
    assert build.removed() == {reason: 7, "nothing was made from it": 7}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (error(403, code="unsupported_country_region_territory"), "refused the key (403)"),
        (error(200, code=401), "refused the key (401)"),
        ((400, [{"error": {"code": 400, "message": "API key not valid."}}]), "API key not valid"),
        (error(400, "Your credit balance is too low."), "credit balance"),
        (error(402, "Insufficient credits", code=402), "Insufficient credits"),
        (error(400, "Use 'max_completion_tokens' instead.", code="unsupported_parameter"), "limit_field"),
    ],
)
def test_a_fault_of_the_account_or_settings_is_blamed_on_no_prompt(build, capsys, answer, message):
    endpoint = build.endpoint
    endpoint.script = lambda prompt: endpoint.obey(prompt) if len(endpoint.prompts) <= 3 else answer
    assert build.run(*SERIAL) == 2
    assert message in capsys.readouterr().err
    assert len(asked(endpoint)) == 4
    endpoint.script = endpoint.obey
    assert build.run(*SERIAL) == 0
    assert len(build.rows()) == 32


def test_a_rejection_is_not_stored_if_the_probe_fails(build):
    build.endpoint.script = lambda prompt: 503 if prompt == PROBE else 400
    assert build.run(*SERIAL) == 2
    build.endpoint.script = build.endpoint.obey
    assert build.run(*SERIAL) == 0
    assert len(build.rows()) == 32


@pytest.mark.parametrize("answer", BROKEN.values(), ids=BROKEN)
def test_an_error_under_200_is_retried(build, answer):
    endpoint = build.endpoint
    endpoint.script = lambda prompt: answer if endpoint.prompts.count(prompt) < 3 else endpoint.obey(prompt)
    assert build.run(SERIAL[0]) == 0
    assert list(asked(endpoint).values()) == [3] * 16
    assert len(build.rows()) == 32
    assert not any("Partial" in row["text"] for row in build.rows())


@pytest.mark.parametrize("answer", [*BROKEN.values(), completion(""), *((200, body) for body in MALFORMED)])
def test_a_lasting_error_under_200_stops_the_build_and_is_asked_again(build, answer):
    build.endpoint.script = lambda prompt: answer
    assert build.run(*SERIAL) == 2
    assert len(build.endpoint.prompts) == 5
    build.endpoint.script = build.endpoint.obey
    assert build.run(*SERIAL) == 0
    assert len(build.rows()) == 32


def test_failed_replies_count_against_the_budget(build):
    build.endpoint.script = lambda prompt: BROKEN["mistral"]
    for _ in range(3):
        assert build.run(SERIAL[0], "generators.main.token_budget=1500") == 2
    assert 0 < 100 * len(build.endpoint.prompts) <= 1500
    build.endpoint.script = build.endpoint.obey
    assert build.run(SERIAL[0]) == 0
    tokens = json.loads((build.output / "build.json").read_text())["tokens"]
    assert tokens == {"mock": 100 * len(build.endpoint.prompts)}


@pytest.mark.parametrize("answer", [500, BROKEN["mistral"], completion("")])
def test_prompts_that_always_fail_do_not_block_a_resumed_build(build, answer):
    answers = dict.fromkeys(range(0, 14, 2), answer) | {15: 401}
    by_arrival(build.endpoint, answers)
    assert build.run(*SERIAL) == 2
    del answers[15]
    assert build.run(*SERIAL) == 0
    assert len(build.rows()) == 2 * 9


def test_resuming_during_an_outage_gives_up_no_text(build):
    endpoint = build.endpoint
    endpoint.script = lambda prompt: endpoint.obey(prompt) if len(endpoint.prompts) <= 11 else 503
    assert [build.run(*SERIAL) for _ in range(3)] == [2] * 3
    endpoint.script = endpoint.obey
    assert build.run(*SERIAL) == 0
    assert len(build.rows()) == 32


@pytest.mark.parametrize("reason", ["stop", "eos", "eos_token", "STOP", None])
def test_content_in_parts_gives_the_same_corpus_as_a_string(build, tmp_path, reason):
    def script(prompt):
        text = build.endpoint.obey(prompt)
        return completion([THINKING, *({"type": "text", "text": part} for part in (text[:9], text[9:]))], reason)

    assert build.run() == 0
    plain, build.output, build.endpoint.script = build.rows(), tmp_path / "parts", script
    assert build.run() == 0
    assert build.rows() == plain


@pytest.mark.parametrize("answer", OUT_OF_TOKENS.values(), ids=OUT_OF_TOKENS)
def test_replies_emptied_by_reasoning_stop_the_build_and_more_room_redoes_only_those(build, capsys, answer):
    endpoint = build.endpoint

    def script(prompt):
        enough = endpoint.bodies[-1]["max_tokens"] > 4000 or len(endpoint.prompts) % 3 == 1
        return endpoint.obey(prompt) if enough else answer

    endpoint.script = script
    assert build.run(*SERIAL) == 2
    assert "reasoning_tokens=4000" in capsys.readouterr().err
    assert len(endpoint.prompts) == 8
    assert build.run(*SERIAL, "generators.main.reasoning_tokens=4000") == 0
    assert (len(endpoint.prompts), len(build.rows())) == (16 + 5, 32)


def test_a_few_emptied_replies_stop_nothing_and_are_paid_for_once(build):
    answers = dict.fromkeys(range(2, 15, 3), OUT_OF_TOKENS["openai"]) | {15: 401}
    by_arrival(build.endpoint, answers)
    assert build.run(*SERIAL, "generators.main.reasoning_tokens=50") == 2
    del answers[15]
    assert build.run(*SERIAL, "generators.main.reasoning_tokens=50") == 0
    assert len(build.endpoint.prompts) == 17
    assert build.removed()["stopped at the token limit"] == 5


@pytest.mark.parametrize(("extra", "code"), [(5000, None), (3900, None), (3900, "context_length_exceeded")])
def test_requests_rejected_for_too_high_a_limit_are_asked_again_under_a_lower_one(build, extra, code):
    endpoint = build.endpoint
    endpoint.script = lambda p: error(400, code=code) if endpoint.bodies[-1]["max_tokens"] > 4000 else endpoint.obey(p)
    assert build.run(*SERIAL, f"generators.main.reasoning_tokens={extra}") == 2
    assert build.run(*SERIAL, "generators.main.reasoning_tokens=1000") == 0
    assert len(build.rows()) == 32


def test_the_temperature_can_be_left_out(build, capsys):
    endpoint = build.endpoint
    refusal = error(400, "Unsupported value: 'temperature'", param="temperature", code="unsupported_value")
    endpoint.script = lambda prompt: refusal if "temperature" in endpoint.bodies[-1] else endpoint.obey(prompt)
    assert build.run(*SERIAL) == 2
    assert "temperature=null" in capsys.readouterr().err
    assert build.run(*SERIAL, "generators.main.temperature=null") == 0
    assert len(build.rows()) == 32


def test_a_journal_from_0_3_0_resumes_and_its_empty_replies_are_asked_again(endpoint, tmp_path):
    model, path = "/home/alice/model", tmp_path / "generations.sqlite"
    stored = {"kept": ["Kept.", None, 7], "refused": ["", "refusal", 7], "9 words": ["", None, 7]}
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, model TEXT, tokens INTEGER, reply TEXT)")
        for prompt, reply in stored.items():
            identity = json.dumps([model, True, 0.9, 50, prompt, 40, 1, "en", None, False])
            row = [xxhash.xxh3_128_hexdigest(identity.encode()), model, 7, json.dumps(reply)]
            database.execute("INSERT INTO replies VALUES (?, ?, ?, ?)", row)
    generator = scheduler.EndpointGenerator(GeneratorConfig(model, endpoint.url))
    for _ in range(2):
        with closing(Journal(path)) as journal:
            replies = journal.answer(generator, [Request(prompt, 40, 1, "en") for prompt in stored])
            assert journal.tokens(model) == 3 * 7 + 100
        assert [reply.fault or reply.text for reply in replies.values()] == [
            "Kept.",
            "refusal",
            endpoint.obey("9 words"),
        ]
    assert endpoint.prompts == ["9 words"]
    assert not any(b"alice" in file.read_bytes() for file in tmp_path.iterdir())
