"""What an OpenAI-compatible server's response means. Providers depart from OpenAI's types, so the JSON is read."""

import json
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from detectors.corpus.generators.base import CONTEXT_LIMIT, ENDPOINT_ERROR, REFUSAL, TOKEN_LIMIT, Reply

_FINISHED = ("", "stop", "eos", "eos_token", "stop_sequence", "end_turn", "complete", "normal")
"""Any other finish reason, such as `error`, `abort` or `insufficient_system_resource`, leaves a part of a text."""
_CUT_OFF = ("length", "model_length", "max_tokens")
_FILTERED = ("content_filter", "refusal", "safety", "recitation", "sensitive")
_FAULTS_BY_CODE = {
    "content_filter": REFUSAL,
    "content_policy_violation": REFUSAL,
    "context_length_exceeded": CONTEXT_LIMIT,
}
_REASONING_CUT_OFF = "model output limit was reached"
"""OpenAI's 400, which has no code, when reasoning takes the whole limit."""
_TRANSIENT = (408, 409, 429)
_FATAL = (401, 402, 404)


class Kind(Enum):
    ANSWERED = auto()
    """A text, or the provider's verdict on this prompt."""
    OUT_OF_TOKENS = auto()
    """Reasoning left no room for the text."""
    REJECTED = auto()
    """A client error that does not say whether the prompt, a setting or the key is at fault."""
    FAILED = auto()
    """An error that may pass."""
    INTERRUPTED = auto()
    """Likewise, but under the status 200, so the client library has not retried it."""
    FATAL = auto()
    """No other request would do better."""


@dataclass(frozen=True, slots=True)
class Outcome:
    kind: Kind
    reply: Reply
    message: str = ""
    status: int = 0


def failure(kind: Kind, message: str, status: int = 0, tokens: int = 0) -> Outcome:
    return Outcome(kind, Reply(fault=ENDPOINT_ERROR, tokens=tokens, final=False), message, status)


def read_response(status: int, content: str, max_tokens: int) -> Outcome:
    """`max_tokens` is taken as the cost of a completion that states none."""
    try:
        body = json.loads(content)
    except ValueError:
        body = None
    choice = _get(body, "choices", 0)
    usage = _get(body, "usage", "total_tokens")
    tokens = int(usage) if isinstance(usage, int | float) and 0 < usage < 2**31 else max_tokens if choice else 0
    # Gemini puts its error in a list, and vLLM and Mistral put its fields at the top.
    error = _get(body, "error") or _get(choice, "error") or _get(body, 0, "error")
    if error or status >= 300 or _get(body, "object") == "error":
        return _read_error(status, error or body or content, tokens, max_tokens)
    if not isinstance(_get(body, "choices"), list):
        return failure(Kind.FAILED, "The answer is not a chat completion.", tokens=tokens)
    return _read_completion(body, tokens)


def _read_error(status: int, error: Any, tokens: int, max_tokens: int) -> Outcome:
    code, message = str(_get(error, "code")), str(_get(error, "message") or error)
    # OpenRouter gives the grounds for a moderation flag as `reasons`.
    if fault := REFUSAL if _get(error, "metadata", "reasons") else _FAULTS_BY_CODE.get(code):
        return Outcome(Kind.ANSWERED, Reply(fault=fault, tokens=tokens))
    if _REASONING_CUT_OFF in message:
        return Outcome(Kind.OUT_OF_TOKENS, Reply(fault=TOKEN_LIMIT, tokens=tokens or max_tokens))
    kind = Kind.FAILED
    if status < 300:
        kind, status = Kind.INTERRUPTED, int(code) if code.isdecimal() else status
    if 400 <= status < 500 and status not in _TRANSIENT:
        kind = Kind.FATAL if status in _FATAL else Kind.REJECTED
    return failure(kind, f"{status}, {message}", status, tokens)


def _read_completion(body: Any, tokens: int) -> Outcome:
    message = _get(body, "choices", 0, "message")
    # Gemini adds the grounds after a colon.
    reason = str(_get(body, "choices", 0, "finish_reason") or "").partition(":")[0].lower()
    content = _get(message, "content")
    parts = content if isinstance(content, list) else [content]
    types = [_get(part, "type") for part in parts]
    pieces = [
        _get(part, "text") if kind in ("text", "output_text") else part for part, kind in zip(parts, types, strict=True)
    ]
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    if reason in _FILTERED or _get(message, "refusal") or "refusal" in types:
        return Outcome(Kind.ANSWERED, Reply(fault=REFUSAL, tokens=tokens))
    if reason not in _FINISHED + _CUT_OFF:
        return failure(Kind.INTERRUPTED, f"The reply ended with finish_reason={reason}.", tokens=tokens)
    reasoned = (
        _get(body, "usage", "completion_tokens_details", "reasoning_tokens")
        or _get(message, "reasoning")
        or _get(message, "reasoning_content")
        or "thinking" in types
        or text.lstrip().startswith("<think>")
    )
    blank = not text.strip()
    if reason in _CUT_OFF or (blank and reasoned):
        return Outcome(Kind.OUT_OF_TOKENS if blank or reasoned else Kind.ANSWERED, Reply(text, TOKEN_LIMIT, tokens))
    if blank:  # A model that is still loading may give these.
        return Outcome(Kind.FAILED, Reply(tokens=tokens, final=False), "The reply is empty.")
    return Outcome(Kind.ANSWERED, Reply(text, tokens=tokens))


def _get(value: Any, *path: str | int) -> Any:
    """The item at `path` in parsed JSON, or None."""
    for step in path:
        items = dict(enumerate(value)) if isinstance(value, list) else value
        value = items.get(step) if isinstance(items, dict) else None
    return value
