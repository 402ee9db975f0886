"""Every reply, stored as it arrives, so that no request is paid for twice."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path

import xxhash
from tqdm.auto import tqdm

from detectors.corpus.config import GeneratorConfig
from detectors.corpus.generators.base import CONTEXT_LIMIT, ENDPOINT_ERROR, TOKEN_LIMIT, Generator, Reply, Request
from detectors.errors import InputError


class Journal:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(path, timeout=0, isolation_level=None)
        try:
            # The lock is held until the connection closes, or its process dies.
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, model TEXT, tokens INTEGER, reply TEXT);"
                "COMMIT;"
            )
            # Journals from 0.3.0 name their models, which may be paths.
            self._database.create_function("digest", 1, _digest)
            if self._database.execute(
                "UPDATE replies SET model = digest(model) WHERE model NOT LIKE 'xxh3:%'"
            ).rowcount:
                self._database.execute("VACUUM")
        except sqlite3.DatabaseError as error:
            self.close()
            raise InputError(f"Cannot open {path}: {error}. Is another build using this folder?") from None

    def close(self) -> None:
        self._database.close()

    def tokens(self, model: str) -> int:
        total = self._database.execute("SELECT TOTAL(tokens) FROM replies WHERE model = ?", [_digest(model)])
        return int(total.fetchone()[0])

    def answer(self, generator: Generator, requests: Iterable[Request]) -> dict[Request, Reply]:
        """A reply to each request: the stored one, or else a new one."""
        replies, missing, failed = {}, [], set()
        for request in dict.fromkeys(requests):
            found = self._database.execute("SELECT reply FROM replies WHERE key = ?", [_key(generator, request)])
            if stored := found.fetchone():
                reply = Reply(*json.loads(stored[0]))
                if _is_settled(reply, generator.config):
                    replies[request] = reply
                    continue
                failed.add(request)
            missing.append(request)
        if not missing:
            return replies
        model = generator.config.model
        with tqdm(desc=f"Writing with {model}", total=len(replies) + len(missing), initial=len(replies)) as progress:

            def on_reply(request: Request, reply: Reply) -> None:
                # Every attempt counts against the budget.
                self._database.execute(
                    "INSERT INTO replies VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (key) DO UPDATE SET tokens = tokens + excluded.tokens, reply = excluded.reply",
                    [_key(generator, request), _digest(model), reply.tokens, json.dumps(astuple(reply))],
                )
                progress.update(request not in replies)
                replies[request] = reply

            generator.generate(missing, on_reply, self.tokens(model), failed)
        return replies


def _is_settled(reply: Reply, config: GeneratorConfig) -> bool:
    """Whether asking again would be of no use."""
    if not config.base_url:
        return reply.final
    if reply.fault == TOKEN_LIMIT:
        return reply.reasoning_limit >= config.reasoning_tokens
    if reply.fault in (CONTEXT_LIMIT, ENDPOINT_ERROR) and reply.reasoning_limit > config.reasoning_tokens:
        return False  # A lower limit may fit.
    # Journals from 0.3.0 hold some errors as empty replies.
    return reply.final and bool(reply.text or reply.fault)


def _digest(model: str) -> str:
    """The journal lies in the folder that is published, so it holds no path."""
    return f"xxh3:{xxhash.xxh3_128_hexdigest(json.dumps(model).encode())}"


def _key(generator: Generator, request: Request) -> str:
    """Covers what shapes a reply. A server may move, and limits and budgets may change, between two runs."""
    config = generator.config
    identity = [config.model, generator.chat, config.temperature, config.top_k, *astuple(request)]
    return xxhash.xxh3_128_hexdigest(json.dumps(identity).encode())
