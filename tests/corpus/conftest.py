"""A loopback chat endpoint, and authors with separate vocabularies, so that every word says who wrote it."""

import json
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from detectors.cli.main import main

HUMAN = "the river and garden with morning bread window quiet stone village letter winter horse 😀smile café".split()
MACHINE = (
    "robust framework leverages seamless insights across dynamic scalable solutions for modern teams that grow".split()
)


class Authors:
    @staticmethod
    def prose(vocabulary, words, seed):
        rng, sentences = random.Random(seed), []
        while words > 0:
            count = rng.randint(6, 12)
            sentences.append(" ".join([vocabulary[0].capitalize(), *rng.choices(vocabulary, k=count - 1)]) + ".")
            words -= count
        return " ".join(sentences)

    def human(self, words, seed):
        return self.prose(HUMAN, words, seed)

    def machine(self, words, seed):
        return self.prose(MACHINE, words, seed)

    @staticmethod
    def check_intervals(text, intervals):
        """Machine words lie inside the intervals, and human words outside."""
        for word in re.finditer(r"\S+", text):
            inside = any(start <= word.start() and word.end() <= end for start, end in intervals)
            assert word[0].lower().rstrip(".") in (MACHINE if inside else HUMAN), (word, text, intervals)
        assert all(text[start:end] == text[start:end].strip() for start, end in intervals)


class Endpoint(ThreadingHTTPServer):
    """`script(prompt)` gives a text, a text and finish reason, an HTTP status, a raw body, or a status and JSON."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = self.obey
        self.prompts, self.keys, self.lock = [], set(), threading.Lock()
        self.header_values, self.bodies = set(), []
        self.busy = self.most_busy = 0

    @staticmethod
    def obey(prompt, share=1.0):
        words = int(re.search(r"(\d+) (words|слов)", prompt)[1]) * share - 4
        if gaps := re.findall(r"<SENTENCE (\d+)>", prompt):
            return "\n".join(f"{gap}: {Authors().machine(words, prompt + gap)}" for gap in gaps)
        return Authors().machine(words, prompt)

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, key = self.server, self.headers["Authorization"]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["messages"][0]["content"]
        with server.lock:
            server.prompts.append(prompt)
            server.bodies.append(body)
            server.keys.add(key)
            server.header_values.update(self.headers.values())
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        answer, status = server.script(prompt), 200
        with server.lock:
            server.busy -= 1
        if isinstance(answer, int):
            status, answer = answer, json.dumps({"error": {"message": f"No luck with {key}"}}).encode()
        elif isinstance(answer, tuple) and isinstance(answer[0], int):
            status, answer = answer[0], json.dumps(answer[1]).encode()
        elif not isinstance(answer, bytes):
            text, reason = answer if isinstance(answer, tuple) else (answer, "stop")
            choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": reason}
            answer = json.dumps({"choices": [choice], "usage": {"total_tokens": 100}}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if answer.startswith(b"<") else "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


class Build:
    def __init__(self, folder, endpoint):
        self.source, self.output, self.endpoint = folder / "human.jsonl", folder / "corpus", endpoint

    def write(self, rows):
        self.source.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def arguments(self, *overrides):
        generator = ["generators.main.model=mock", f"generators.main.base_url={self.endpoint.url}"]
        command = ["corpus", "build", str(self.source), "--output", str(self.output)]
        return [*command, *generator, "filters.language=false", *overrides]

    def run(self, *overrides):
        return main(self.arguments(*overrides))

    def rows(self, name="detect"):
        files = sorted((self.output / name).glob("*.jsonl"))
        return [json.loads(line) | {"split": file.stem} for file in files for line in file.open(encoding="utf-8")]

    def removed(self):
        figures = json.loads((self.output / "build.json").read_text())
        return {reason: sum(counts.values()) for reason, counts in figures["removed"].items()}


@pytest.fixture
def authors():
    return Authors()


@pytest.fixture
def endpoint():
    pytest.importorskip("openai")
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def build(tmp_path, endpoint, authors):
    build = Build(tmp_path, endpoint)
    build.write(
        {"text": authors.human(25 + 7 * seed, seed), "lang": "en", "topic_id": f"t{seed}"} for seed in range(16)
    )
    return build
