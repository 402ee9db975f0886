"""A causal language model run in this process."""

import random
from collections.abc import Collection, Sequence
from typing import Any

import torch
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    GenerationConfig,
)

from detectors.corpus.config import GeneratorConfig
from detectors.corpus.generators.base import CONTEXT_LIMIT, TOKEN_LIMIT, OnReply, Reply, Request
from detectors.corpus.sentences import sentence_ends
from detectors.errors import InputError
from detectors.precision import default_device, fast_dtype

_FP32_ATTENTION = "sdpa_in_fp32"


def _attend_in_fp32(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *args: Any, **kwargs: Any
) -> tuple[torch.Tensor, None]:
    """For one new token, a CPU's bf16 attention is eight times slower than fp32."""
    output, _ = AttentionInterface()["sdpa"](module, query.float(), key.float(), value.float(), *args, **kwargs)
    return output.to(query.dtype), None


AttentionInterface.register(_FP32_ATTENTION, _attend_in_fp32)
AttentionMaskInterface.register(_FP32_ATTENTION, AttentionMaskInterface()["sdpa"])


class LocalGenerator:
    """Samples with a loop of its own: `model.generate` keeps computing rows that are done, and has one seed a batch."""

    def __init__(self, config: GeneratorConfig) -> None:
        self.config = config
        try:
            architecture = AutoConfig.from_pretrained(config.model).get_text_config()
            self._tokenizer: Any = AutoTokenizer.from_pretrained(config.model)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the generator '{config.model}': {str(error).splitlines()[0]}") from None
        self._context_length = getattr(architecture, "max_position_embeddings", None) or float("inf")
        self.chat = bool(self._tokenizer.chat_template) if config.chat is None else config.chat
        if self.chat and not self._tokenizer.chat_template:
            raise InputError(f"The generator '{config.model}' has no chat template. Leave out chat=true.")

    def generate(
        self, requests: Sequence[Request], on_reply: OnReply, spent: int, failed: Collection[Request] = ()
    ) -> None:
        prompts = {}
        for request in requests:
            tokens = self._encode(request.prompt)
            if len(tokens) < self._context_length:
                prompts[request] = tokens
            else:
                on_reply(request, Reply(fault=CONTEXT_LIMIT))
        # Loaded for one round, so that several generators never share the memory.
        device = default_device()
        model: Any = AutoModelForCausalLM.from_pretrained(
            self.config.model, dtype=fast_dtype(device), use_kernels=False
        )
        model.to(device)
        if device.type == "cpu" and model.config._attn_implementation == "sdpa":
            model.set_attn_implementation(_FP32_ATTENTION)
        vocabulary = self._tokenizer.batch_decode([[token] for token in range(len(self._tokenizer))])
        newline_ids = torch.tensor(
            [token for token, text in enumerate(vocabulary) if "\n" in text], device=device
        ).long()
        queue = sorted(prompts, key=lambda request: len(prompts[request]), reverse=True)
        for start in range(0, len(queue), self.config.batch_size):
            batch = queue[start : start + self.config.batch_size]
            self._complete(model, {request: prompts[request] for request in batch}, newline_ids, on_reply)

    def _encode(self, prompt: str) -> list[int]:
        if not self.chat:
            return self._tokenizer(prompt, split_special_tokens=True, verbose=False).input_ids
        # The template needs its control tokens, so those in a user's text are taken out instead.
        for control in self._tokenizer.all_special_tokens:
            prompt = prompt.replace(control, " ")
        turn = [{"role": "user", "content": prompt}]
        return self._tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=True)["input_ids"]

    @torch.inference_mode()
    def _complete(
        self, model: Any, prompts: dict[Request, list[int]], newline_ids: torch.Tensor, on_reply: OnReply
    ) -> None:
        eos_ids = _eos_ids(model.generation_config, self._tokenizer.eos_token_id)
        width = max(map(len, prompts.values()))
        tokens = torch.tensor([[0] * (width - len(row)) + row for row in prompts.values()], device=model.device)
        mask = torch.tensor(
            [[0] * (width - len(row)) + [1] * len(row) for row in prompts.values()], device=model.device
        )
        generated: dict[Request, list[int]] = {request: [] for request in prompts}
        rng = {request: random.Random(request.seed) for request in prompts}
        active, cache = list(prompts), None
        while active:
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
            output = model(
                tokens, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=1
            )
            logits, cache = output.logits[:, -1].float(), output.cache
            if not self.chat:  # A line break or an ending sends a base model off to another document.
                one_line = torch.tensor([request.one_line for request in active], device=model.device)
                logits[one_line.nonzero(), newline_ids] = -torch.inf
                logits[:, eos_ids] = -torch.inf
            chosen = self._sample(logits, [rng[request].random() for request in active])
            going = []
            for index, (request, token) in enumerate(zip(active, chosen.tolist(), strict=True)):
                generated[request].append(token)
                if reply := self._reply(request, len(prompts[request]), generated[request], token in eos_ids):
                    on_reply(request, reply)
                else:
                    going.append(index)
            keep = torch.tensor(going, dtype=torch.long, device=model.device)
            if 0 < len(going) < len(active):
                cache.reorder_cache(keep)
            active = [active[index] for index in going]
            tokens, mask = chosen[keep, None], torch.nn.functional.pad(mask[keep], (0, 1), value=1)

    def _sample(self, logits: torch.Tensor, draws: list[float]) -> torch.Tensor:
        best, tokens = logits.topk(min(self.config.top_k, logits.shape[1]))
        temperature = 1.0 if self.config.temperature is None else max(self.config.temperature, 1e-5)
        cumulative = (best / temperature).softmax(1).cumsum(1)
        rank = (cumulative < cumulative.new_tensor(draws)[:, None] * cumulative[:, -1:]).sum(1, keepdim=True)
        return tokens.gather(1, rank)[:, 0]

    def _reply(self, request: Request, prompt_length: int, generated: list[int], ended: bool) -> Reply | None:
        """The reply, if `generated` completes one."""
        used = prompt_length + len(generated)
        at_limit = len(generated) >= request.max_tokens or used >= self._context_length
        may_suffice = request.min_length is not None and len(generated) > request.min_length
        if not (ended or at_limit or may_suffice):
            return None
        text = self._tokenizer.decode(generated, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        if ended:
            return Reply(text, tokens=used)
        if request.min_length is not None:
            # A sentence is known to be over only once the next has begun.
            for end, length in list(sentence_ends(text, request.lang).items())[:-1]:
                if length >= request.min_length:
                    return Reply(text[:end], tokens=used)
        return Reply(text, TOKEN_LIMIT, used) if at_limit else None


def _eos_ids(config: GenerationConfig, tokenizer_eos: int | None) -> list[int]:
    listed = config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
    return [token for token in {*listed, tokenizer_eos} if token is not None]
