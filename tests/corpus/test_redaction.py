import json

import pytest

from detectors.corpus.redaction import public_name

KEY = "sk-test-0123456789abcdef"


def published(build):
    return b"".join(file.read_bytes() for file in build.output.rglob("*") if file.is_file()).decode(errors="replace")


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M"),
        ("accounts/fireworks/models/llama-v3:free", "accounts/fireworks/models/llama-v3:free"),
        ("/srv/alice/model/", "model"),
        ("~alice/texts.csv", "texts.csv"),
        ("../alice/model", "model"),
        ("alice/here", "here"),
        (r"C:\Users\alice\model.gguf", "model.gguf"),
        ("s3://alice/model?token=1", "model"),
        ("https://alice.example", "a URL"),
    ],
)
def test_paths_and_urls_are_shortened_and_names_are_not(name, public, tmp_path, monkeypatch):
    (tmp_path / "alice/here").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert public_name(name) == public


def test_a_built_corpus_holds_no_path_url_or_key(build, authors, tmp_path, monkeypatch):
    monkeypatch.setenv("ALICE_KEY", KEY)
    original = authors.machine(40, 0)
    edit = {"original": original, "text": f"{original} {authors.human(20, 99)}", "model": "/alice/third", "lang": "en"}
    (tmp_path / "edits.jsonl").write_text(json.dumps(edit))
    settings = [f"edits.path={tmp_path / 'edits.jsonl'}", "generators.main.api_key_env=ALICE_KEY"]
    settings += ["generators.main.model=/alice/a/final", "generators.other.model=/alice/b/final"]
    assert build.run(*settings, f"generators.other.base_url={build.endpoint.url}") == 0
    for secret in (str(tmp_path), "alice", "127.0.0.1", "://", KEY):
        assert secret.lower() not in published(build).lower()
    assert {row["model"] for row in build.rows()} == {"human", "final (main)", "final (other)", "third"}
    stats = json.loads((build.output / "build.json").read_text())
    assert sum(stats["tokens"].values()) == 100 * len(build.endpoint.prompts)
    assert (stats["config"]["data"]["path"], stats["config"]["gap_share"]) == ("human.jsonl", 0.3)


def test_folders_of_texts_and_named_datasets_leave_no_path(build, authors, tmp_path):
    build.source = tmp_path / "texts"
    (build.source / "essays").mkdir(parents=True)
    for seed in range(8):
        (build.source / f"essays/{seed}.txt").write_text(authors.human(60, seed))
    assert build.run(f"data.datasets.essays.path={build.source / 'essays'}") == 0
    assert str(tmp_path) not in published(build)
