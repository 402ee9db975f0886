"""One request to an OpenAI-compatible endpoint."""

import json
import os
from dataclasses import replace
from typing import Any

import openai

from detectors.corpus.config import GeneratorConfig
from detectors.corpus.generators.base import Request
from detectors.corpus.generators.responses import Kind, Outcome, failure, read_response
from detectors.errors import InputError

PROBE = "Write a sentence of about 8 words on the weather."
_PROBE_TOKENS = 16
_TEMPLATE_TOKENS = 64
_SHORTEST_SECRET = 8
"""Local servers take stand-ins such as `none`, which must not be blanked out of replies."""


class ChatClient:
    def __init__(self, config: GeneratorConfig) -> None:
        self.config = config
        # Only a variable that the user names is read, so one provider's key never goes to another.
        self._key = os.environ.get(config.api_key_env, "").strip() if config.api_key_env else "none"
        if not self._key or not (self._key.isascii() and self._key.isprintable()):
            raise InputError(
                f"api_key_env of the generator '{config.model}' must be the name of an environment variable that "
                "holds the key. That variable is unset, empty or not plain text."
            )
        self._client = openai.OpenAI(
            base_url=config.base_url, api_key=self._key, max_retries=config.retries, timeout=config.timeout
        )
        if self._client.base_url.host != "api.openai.com":
            # The client takes these from the environment, and would tell them to any server.
            self._client.organization = self._client.project = None

    def max_cost(self, request: Request, failed_before: bool) -> int:
        """The most tokens that `ask` can use. A rejected request is not billed, which leaves room for its probe."""
        cost, probe = self._max_tokens(request.prompt, request.max_tokens), self._max_tokens(PROBE, _PROBE_TOKENS)
        return cost + probe if failed_before else max(cost, probe)

    def ask(self, request: Request, failed_before: bool) -> Outcome:
        """The outcome, which is never `REJECTED`.

        Providers use 400 and 403 alike for a flagged prompt, a wrong setting, a bad key and an empty account, in words
        of their own. So a harmless prompt is sent with the same settings: if it is answered, the fault is this
        prompt's. The same tells an outage from a prompt that fails in every run.
        """
        outcome = self._post(request.prompt, request.max_tokens)
        reply = replace(outcome.reply, reasoning_limit=self.config.reasoning_tokens)
        rejected = outcome.kind is Kind.REJECTED
        if rejected or (failed_before and outcome.kind in (Kind.FAILED, Kind.INTERRUPTED)):
            probe = self._post(PROBE, _PROBE_TOKENS)
            reply = replace(reply, tokens=reply.tokens + probe.reply.tokens)
            if probe.kind in (Kind.ANSWERED, Kind.OUT_OF_TOKENS):
                outcome, reply = replace(outcome, kind=Kind.ANSWERED), replace(reply, final=rejected)
            elif probe.kind in (Kind.REJECTED, Kind.FATAL):
                outcome = replace(probe, kind=Kind.FATAL)
            elif rejected:
                outcome = replace(outcome, kind=Kind.FAILED)
        reply = replace(reply, text=self._without_key(reply.text))
        return replace(outcome, reply=reply, message=self._without_key(outcome.message)[:300])

    def _max_tokens(self, prompt: str, limit: int) -> int:
        """A token is at least one byte."""
        return len(prompt.encode()) + _TEMPLATE_TOKENS + limit + self.config.reasoning_tokens

    def _post(self, prompt: str, limit: int) -> Outcome:
        settings: dict[str, Any] = {self.config.limit_field: limit + self.config.reasoning_tokens}
        if self.config.temperature is not None:
            settings["temperature"] = self.config.temperature
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self.config.model, messages=[{"role": "user", "content": prompt}], **settings
            ).http_response
        except openai.APIStatusError as error:
            content = error.body if isinstance(error.body, str) else json.dumps(error.body)
            return read_response(error.status_code, content, self._max_tokens(prompt, limit))
        except openai.OpenAIError as error:
            return failure(Kind.FAILED, str(error))
        return read_response(response.status_code, response.text, self._max_tokens(prompt, limit))

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text
