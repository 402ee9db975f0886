"""A chat model behind an OpenAI-compatible endpoint: concurrency, the budget, and when to give up."""

import logging
import time
from collections import Counter, deque
from collections.abc import Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from detectors.corpus.config import GeneratorConfig
from detectors.corpus.generators.base import OnReply, Request
from detectors.corpus.generators.client import ChatClient
from detectors.corpus.generators.responses import Kind, Outcome
from detectors.errors import InputError

log = logging.getLogger(__name__)

MAX_FAILURES = 5
RECENT_REPLIES = 20
_FIRST_DELAY, _MAX_DELAY = 0.5, 8.0
"""In seconds, as in the client library's own retries."""
_RESUME = "Replies so far are kept: run the command again to go on."
_ADVICE = {
    "temperature": "To send no temperature, set generators.NAME.temperature=null.",
    "max_completion_tokens": "See the setting generators.NAME.limit_field.",
}


class EndpointGenerator:
    chat = True

    def __init__(self, config: GeneratorConfig) -> None:
        self.config = config
        self._client = ChatClient(config)
        self._failures = 0
        self._out_of_tokens = deque[bool](maxlen=RECENT_REPLIES)

    def generate(
        self, requests: Sequence[Request], on_reply: OnReply, spent: int, failed: Collection[Request] = ()
    ) -> None:
        queue, retries, first_round = deque(requests), Counter[Request](), not spent
        costs = {request: self._client.max_cost(request, request in failed) for request in requests}
        flying: dict[Future[Outcome], Request] = {}
        stop: BaseException | None = None
        with ThreadPoolExecutor(self.config.concurrency) as pool:
            while flying or (queue and not stop):
                while queue and not stop and len(flying) < self.config.concurrency:
                    if spent + sum(costs[one] for one in [*flying.values(), queue[0]]) > self.config.token_budget:
                        break
                    request = queue.popleft()
                    probe = request in failed and not retries[request]
                    flying[pool.submit(self._ask, request, retries[request], probe)] = request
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
                    request, outcome = flying.pop(future), future.result()
                    spent += outcome.reply.tokens
                    on_reply(request, outcome.reply)
                    if outcome.kind is Kind.INTERRUPTED and retries[request] < self.config.retries:
                        retries[request] += 1
                        queue.appendleft(request)
                    else:
                        stop = stop or self._give_up(outcome, first_round_over=first_round and not (queue or flying))
        if stop:
            raise stop

    def _ask(self, request: Request, retry: int, failed_before: bool) -> Outcome:
        if retry:
            time.sleep(min(_FIRST_DELAY * 2 ** (retry - 1), _MAX_DELAY))
        return self._client.ask(request, failed_before)

    def _give_up(self, outcome: Outcome, first_round_over: bool) -> InputError | None:
        """The error that ends the build, if going on makes no sense."""
        model, url, recent = self.config.model, self.config.base_url, self._out_of_tokens
        if outcome.kind in (Kind.ANSWERED, Kind.OUT_OF_TOKENS):
            self._failures = 0
            recent.append(outcome.kind is Kind.OUT_OF_TOKENS)
        else:
            self._failures += 1
        if outcome.kind is Kind.FATAL and outcome.status in (401, 403):
            # Providers quote parts of a wrong key in their message.
            return InputError(
                f"{url} refused the key ({outcome.status}). Check api_key_env, and that the key may use '{model}'. "
                f"{_RESUME}"
            )
        if outcome.kind is Kind.FATAL or self._failures >= MAX_FAILURES or (first_round_over and not recent):
            advice = [text for word, text in _ADVICE.items() if word in outcome.message]
            return InputError(" ".join([f"'{model}' at {url} fails: {outcome.message}", *advice, _RESUME]))
        if sum(recent) >= MAX_FAILURES and sum(recent) > len(recent) / 2:
            return InputError(
                f"'{model}' used up its token limit on reasoning in {sum(recent)} of its last {len(recent)} replies, "
                f"which are billed and hold no whole text. Set generators.NAME.reasoning_tokens="
                f"{2 * self.config.reasoning_tokens or 4000} or more, which is added to the limit that tokens_per_word "
                f"gives. {_RESUME}"
            )
        if outcome.message:
            log.warning("A request to '%s' failed: %s", model, outcome.message)
        return None
