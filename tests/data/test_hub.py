"""The real hub client against a small stand-in for the hub, served from a folder."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from data.data_files import ids, labelled, load, read, write, write_splits
from huggingface_hub import constants

from detectors.cli.data import data_config
from detectors.data.dataset import load_dataset
from detectors.errors import InputError

NAME = "iitolstykh/LLMTrace_detection"
COMMIT = "ab" * 20


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        root, path = self.server.root, unquote(urlsplit(self.path).path)
        files = {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()}
        tree = [{"type": "file", "path": name, "size": len(body), "oid": digest(body)} for name, body in files.items()]
        body = {
            f"/api/datasets/{NAME}/revision/main": json.dumps({"id": NAME, "sha": COMMIT}).encode(),
            f"/api/datasets/{NAME}/tree/{COMMIT}": json.dumps(tree).encode(),
            **{f"/datasets/{NAME}/resolve/{COMMIT}/{name}": body for name, body in files.items()},
        }.get(path)
        self.send_response(404 if body is None else 200)
        headers = {"X-Repo-Commit": COMMIT, "ETag": digest(body or b""), "Content-Length": len(body or b"")}
        if body is None:
            headers["X-Error-Code"] = "RevisionNotFound" if NAME in path else "RepoNotFound"
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def digest(body):
    return hashlib.sha1(body).hexdigest()


@pytest.fixture
def repository(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root = tmp_path / "repository"
        server.root.mkdir()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.root
        server.shutdown()


def card(repository, configs):
    (repository / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")


def test_llmtrace_records_its_commit_skips_invalid_rows_and_works_offline(repository, monkeypatch):
    invalid = {"text": "short", "label": "mixed", "ai_char_intervals": [[0, 99]]}
    write_splits(repository, train=[*labelled("a", 4), invalid], valid=labelled("b", 2), test=labelled("c", 2))
    dataset = load_dataset(data_config(["data=llmtrace_detection"]))
    assert dataset.provenance["commit"] == COMMIT
    assert dataset.provenance["rows"] == {"train": 4, "valid": 2, "test": 2}
    assert "[0, 99] lies outside" in dataset.left_out[0]["reason"]
    local = load_dataset(data_config(["data=llmtrace_detection", f"data.path={repository}"]))
    assert local.fingerprint == dataset.fingerprint
    with pytest.raises(InputError, match="1 row is invalid"):
        load_dataset(data_config(["data=default_detect", f"data.path={repository}"]))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load(NAME).provenance == dataset.provenance


def test_the_card_names_subsets_and_splits(repository, tmp_path):
    for name in ("en/x-0", "en/x-1", "en/y", "ru/x"):
        write(repository / f"{name}.parquet", labelled(name, 1))
    english = [{"split": "test", "path": "en/x-*"}, {"split": "train", "path": "en/y.parquet"}]
    card(repository, [{"config_name": "en", "data_files": english}, {"config_name": "ru", "data_files": "ru/*"}])
    with pytest.raises(InputError, match=r"data\.subset=NAME.*en, ru"):
        read(NAME)
    assert ids(read(NAME, subset="en")) == ["en/x-00", "en/x-10"]
    assert sorted(path.name for path in (tmp_path / "cache").rglob("*.parquet")) == ["x-0.parquet", "x-1.parquet"]


def test_a_card_cannot_name_files_outside_its_dataset(repository, tmp_path):
    private = write(tmp_path / "private.jsonl", labelled("a", 2))
    card(repository, [{"config_name": "default", "data_files": [{"split": "test", "path": str(private)}]}])
    with pytest.raises(InputError, match="points outside the dataset"):
        read(NAME)


@pytest.mark.usefixtures("repository")
def test_what_the_hub_lacks():
    with pytest.raises(InputError, match="at revision v9"):
        read(NAME, revision="v9")
    with pytest.raises(InputError, match="someone/absent is not a file or folder here"):
        read("someone/absent")
