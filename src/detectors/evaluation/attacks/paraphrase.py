"""Rewriting machine-written passages with a model."""

from collections.abc import Iterator
from random import Random

import regex
import torch

from detectors.evaluation.attacks.edits import Edit
from detectors.evaluation.language_models import load_language_model, tokenizable
from detectors.records import Record

# As many whole sentences as fit in 600 characters; failing that, whole words; failing that, a plain cut.
_PASSAGE = regex.compile(r"(?s)(?=\S)(?:.{0,599}\S(?=\s*\Z)|.{0,599}[.!?…](?=\s)|.{0,599}\S(?=\s)|.{1,600})")


class Paraphraser:
    """Leaves human writing alone: rewritten by a model, it would no longer be human."""

    def __init__(self, name: str, prompt: str) -> None:
        self._tokenizer, self._model = load_language_model(name)
        self._prompt = prompt

    def __call__(self, record: Record, _: Random) -> Iterator[Edit]:
        whole = [(0, len(record.text))] if record.fields.get("label") == "ai" else []
        for start, end in whole if record.spans is None else record.spans:
            for passage in _PASSAGE.finditer(record.text, start, end):
                if rewritten := self._rewrite(tokenizable(passage[0])):
                    yield Edit(passage.start(), passage.end(), rewritten)

    @torch.inference_mode()
    def _rewrite(self, passage: str) -> str:
        request = self._prompt + passage
        if self._tokenizer.chat_template:
            chat = [{"role": "user", "content": request}]
            inputs = self._tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        else:
            inputs = self._tokenizer(request, return_tensors="pt", return_token_type_ids=False)
        budget = 2 * len(self._tokenizer.tokenize(passage)) + 8
        output = self._model.generate(**inputs.to(self._model.device), max_new_tokens=budget, do_sample=False)[0]
        echoed = 0 if self._model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        return self._tokenizer.decode(output[echoed:], skip_special_tokens=True).strip()
