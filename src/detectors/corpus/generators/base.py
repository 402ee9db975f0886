"""What a generator is asked, and what it answers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from detectors.corpus.config import GeneratorConfig


@dataclass(frozen=True, slots=True)
class Request:
    """`prompt` is an instruction for a chat model, and a text to go on with for any other.

    The generator may stop at the first sentence end past the length `min_length`, and avoid line breaks if `one_line`.
    """

    prompt: str
    max_tokens: int
    seed: int
    lang: str
    min_length: float | None = None
    one_line: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    """`fault` says why the text cannot be used. `tokens` counts the prompt too.

    A later run asks again unless the reply is `final`. `reasoning_limit` is the setting `reasoning_tokens` that it had.
    """

    text: str = ""
    fault: str | None = None
    tokens: int = 0
    final: bool = True
    reasoning_limit: int = 0


TOKEN_LIMIT = "stopped at the token limit"
CONTEXT_LIMIT = "prompt longer than the model's window"
REFUSAL = "refusal"
ENDPOINT_ERROR = "endpoint error"

OnReply = Callable[[Request, Reply], None]


class Generator(Protocol):
    config: GeneratorConfig
    chat: bool

    def generate(
        self, requests: Sequence[Request], on_reply: OnReply, spent: int, failed: Collection[Request] = ()
    ) -> None:
        """Call `on_reply` with each reply once it is whole, on the calling thread. A request's last reply counts.

        `spent` tokens were used earlier, and the requests in `failed` got no usable reply in an earlier run.
        """
