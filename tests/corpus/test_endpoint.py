import logging
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest

KEY = "sk-test-0123456789abcdef"
CREATE_ONLY = "routes={create:1,delete:0,expand:0,update:0,fill_gaps:0,continue:0}"


def test_rate_limits_and_server_errors_are_retried(build):
    endpoint = build.endpoint
    endpoint.script = lambda prompt: {1: 429, 2: 503}.get(endpoint.prompts.count(prompt)) or endpoint.obey(prompt)
    assert build.run(CREATE_ONLY) == 0
    assert len(build.rows()) == 32
    assert set(Counter(endpoint.prompts).values()) == {3}


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (500, "endpoint error"),
        (400, "endpoint error"),
        ("slow", "endpoint error"),
        (b"<html>Gateway</html>", "endpoint error"),
        (b"{not json", "endpoint error"),
        (b'{"choices": []}', "empty"),
        ((None, "stop"), "empty"),
        (("Every sentence here is quite complete.", "length"), "stopped at the token limit"),
        (("Every sentence here is quite complete.", "content_filter"), "refusal"),
    ],
)
def test_one_bad_answer_costs_one_counted_text(build, answer, reason):
    endpoint = build.endpoint

    def script(prompt):
        if prompt != endpoint.prompts[0]:
            return endpoint.obey(prompt)
        if answer == "slow":
            time.sleep(3)
        return answer

    endpoint.script = script
    timeout = 2 if answer == "slow" else 60
    assert build.run(CREATE_ONLY, "generators.main.retries=0", f"generators.main.timeout={timeout}") == 0
    assert build.removed() == {reason: 1, "nothing was made from it": 1}
    assert len(build.rows()) == 30


def test_concurrency_is_used_and_bounded(build):
    build.endpoint.script = lambda prompt: time.sleep(0.1) or build.endpoint.obey(prompt)
    assert build.run(CREATE_ONLY, "generators.main.concurrency=3") == 0
    assert build.endpoint.most_busy == 3


def test_the_budget_holds_across_runs_and_a_larger_one_goes_on(build, capsys):
    for _ in range(2):
        assert build.run(CREATE_ONLY, "generators.main.token_budget=1500") == 2
        assert "token_budget=1500" in capsys.readouterr().err
        assert 0 < 100 * len(build.endpoint.prompts) <= 1500
    assert build.run(CREATE_ONLY) == 0
    assert len(build.endpoint.prompts) == 16


def test_an_outage_stops_the_build_and_loses_nothing(build, capsys):
    endpoint = build.endpoint
    endpoint.script = lambda prompt: endpoint.obey(prompt) if prompt in endpoint.prompts[:4] else 503
    assert build.run(CREATE_ONLY, "generators.main.retries=0", "generators.main.concurrency=1") == 2
    assert "run the command again" in capsys.readouterr().err
    endpoint.script, endpoint.prompts = endpoint.obey, []
    assert build.run(CREATE_ONLY) == 0
    assert (len(endpoint.prompts), len(build.rows())) == (12, 32)


def test_a_killed_build_asks_again_only_what_was_in_flight(build, tmp_path):
    endpoint, stuck, release = build.endpoint, threading.Event(), threading.Event()

    def script(prompt):
        if len(endpoint.prompts) == 25:
            stuck.set()
            release.wait(60)
        return endpoint.obey(prompt)

    endpoint.script = script
    with subprocess.Popen(
        [sys.executable, "-m", "detectors", *build.arguments("generators.main.concurrency=1")]
    ) as run:
        assert stuck.wait(120)
        assert build.run() == 2  # The folder is in use.
        run.kill()
    release.set()
    endpoint.script = endpoint.obey
    assert build.run() == 0
    resumed, asked = build.rows(), len(endpoint.prompts)
    build.output, endpoint.prompts = tmp_path / "in one go", []
    assert build.run() == 0
    assert resumed == build.rows()
    assert asked == len(endpoint.prompts) + 1


def test_the_key_is_sent_and_never_shown_or_stored(build, monkeypatch, capsys, caplog):
    endpoint = build.endpoint
    monkeypatch.setenv("MY_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    endpoint.script = lambda prompt: 401
    assert build.run("generators.main.api_key_env=MY_KEY") == 2
    endpoint.prompts = []
    endpoint.script = lambda p: 400 if p == endpoint.prompts[0] else f"Your key is {KEY} today. {endpoint.obey(p)}"
    assert build.run("generators.main.api_key_env=MY_KEY") == 0
    assert endpoint.keys == {f"Bearer {KEY}"}
    assert KEY not in "".join(capsys.readouterr()) + caplog.text
    assert not any(KEY.encode() in file.read_bytes() for file in build.output.rglob("*") if file.is_file())


@pytest.mark.parametrize("setting", [f"api_key={KEY}", f"api_key_env={KEY}", f"base_url=http://me:{KEY}@127.0.0.1/v1"])
def test_a_key_typed_into_the_settings_is_refused_unseen(build, capsys, setting):
    assert build.run(f"generators.main.{setting}") == 2
    error = capsys.readouterr().err
    assert "api_key_env" in error
    assert KEY not in error


def test_a_key_that_was_not_named_is_not_sent(build, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert build.run(CREATE_ONLY) == 0
    assert build.endpoint.keys == {"Bearer none"}


def test_an_openai_account_is_not_named_to_another_server(build, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-mine")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-mine")
    assert build.run("texts=6") == 0
    assert endpoint.header_values and not {"org-mine", "project-mine"} & endpoint.header_values
    assert str(build.source.parent) not in (build.output / "README.md").read_text()
