"""A chat model behind an OpenAI-compatible endpoint."""

import logging
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import openai

from detectors.corpus.config import GeneratorConfig
from detectors.corpus.generators.base import TOKEN_LIMIT, UNANSWERED, OnReply, Reply, Request
from detectors.errors import InputError

log = logging.getLogger(__name__)

FAILURES_IN_A_ROW = 5
_TEMPLATE_TOKENS = 64
_SHORTEST_SECRET = 8
"""Local servers take stand-ins such as `none`, which must not be blanked out of replies."""
_RESUME = "Replies so far are kept: run the command again to go on."


class EndpointGenerator:
    chat = True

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

    def generate(self, requests: Sequence[Request], on_reply: OnReply, spent: int) -> None:
        queue, failures, answered = deque(requests), 0, spent > 0
        flying: dict[Future[Reply], Request] = {}
        stop: BaseException | None = None
        with ThreadPoolExecutor(self.config.concurrency) as pool:
            while flying or (queue and not stop):
                while queue and not stop and len(flying) < self.config.concurrency:
                    if spent + sum(map(_most_tokens, [*flying.values(), queue[0]])) > self.config.token_budget:
                        break
                    request = queue.popleft()
                    flying[pool.submit(self._ask, request)] = request
                if not flying:
                    raise InputError(
                        f"'{self.config.model}' has used {spent:,} tokens, and the next request could pass its "
                        f"token_budget={self.config.token_budget}. Raise it. {_RESUME}"
                    )
                try:
                    done, _ = wait(flying, return_when=FIRST_COMPLETED)
                except KeyboardInterrupt as interrupt:
                    if stop:
                        raise
                    log.warning("Waiting for %d requests that are already paid for.", len(flying))
                    stop, done = interrupt, set()
                for future in done:
                    request = flying.pop(future)
                    try:
                        reply = future.result()
                    except (openai.OpenAIError, ValueError) as error:
                        failures += 1
                        stop = stop or self._give_up(error, failures, hopeless=not (answered or queue or flying))
                        reply = Reply(fault=UNANSWERED)
                    else:
                        failures, answered = 0, True
                    spent += reply.tokens
                    on_reply(request, reply)
        if stop:
            raise stop

    def _ask(self, request: Request) -> Reply:
        limit: dict[str, Any] = {self.config.limit_field: request.max_tokens}
        answer = self._client.chat.completions.create(
            model=self.config.model,
            messages=[{"role": "user", "content": request.prompt}],
            temperature=self.config.temperature,
            **limit,
        )
        if not hasattr(answer, "choices"):
            raise ValueError("The answer is not a chat completion.")
        reply = Reply(tokens=(answer.usage and answer.usage.total_tokens) or _most_tokens(request))
        if not answer.choices or not answer.choices[0].message:
            return reply
        choice = answer.choices[0]
        if choice.finish_reason == "content_filter" or choice.message.refusal:
            return replace(reply, fault="refusal")
        fault = TOKEN_LIMIT if choice.finish_reason == "length" else None
        return replace(reply, text=self._without_key(choice.message.content or ""), fault=fault)

    def _give_up(self, error: Exception, failures: int, hopeless: bool) -> InputError | None:
        """The error that ends the build, if going on makes no sense."""
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            # Providers quote parts of a wrong key in their message.
            return InputError(
                f"{self.config.base_url} refused the key ({error.status_code}). Check api_key_env. {_RESUME}"
            )
        reason = self._without_key(str(error))[:300]
        if hopeless or failures >= FAILURES_IN_A_ROW or isinstance(error, openai.NotFoundError):
            return InputError(f"'{self.config.model}' at {self.config.base_url} fails: {reason} {_RESUME}")
        log.warning("A request to '%s' failed: %s", self.config.model, reason)
        return None

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text


def _most_tokens(request: Request) -> int:
    """A token is at least one byte."""
    return len(request.prompt.encode()) + _TEMPLATE_TOKENS + request.max_tokens
