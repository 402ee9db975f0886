"""Swapping words for a masked language model's substitutes."""

from collections.abc import Iterator
from random import Random

import regex
import torch

from detectors.evaluation.attacks.edits import Edit
from detectors.evaluation.attacks.rules import match_case
from detectors.evaluation.language_models import load_language_model, tokenizable, window_tokens
from detectors.records import Record

SHARE = 0.5
CANDIDATES = 20
_WORD = regex.compile(r"\b\p{L}{4,}\b")


class Synonyms:
    """Of the words that fit a place best, takes the one whose embedding is nearest to the original's."""

    def __init__(self, name: str) -> None:
        self._tokenizer, self._model = load_language_model(name, masked=True)

    def __call__(self, record: Record, random: Random) -> Iterator[Edit]:
        text = tokenizable(record.text)
        word_starts = {word.end(): word.start() for word in _WORD.finditer(text) if random.random() < SHARE}
        windows = self._tokenizer(
            text,
            max_length=window_tokens(self._model),
            truncation=True,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        for ids, offsets in zip(windows["input_ids"], windows["offset_mapping"], strict=True):
            # Only a word that is one token has one-token substitutes. Some tokenizers count the space before it.
            places = [at for at, (start, end) in enumerate(offsets) if start <= word_starts.get(end, -1)]
            for at, options in zip(places, self._substitutes(ids, places), strict=True):
                start, end = word_starts[offsets[at][1]], offsets[at][1]
                word = text[start:end]
                fitting = (option for option in options if _WORD.fullmatch(option) and not _same_stem(option, word))
                yield Edit(start, end, match_case(next(fitting, word), word))

    @torch.inference_mode()
    def _substitutes(self, ids: list[int], places: list[int]) -> list[list[str]]:
        original = torch.tensor(ids, device=self._model.device)
        # Left unmasked, the word steers the runners-up toward its own meaning.
        likely = self._model(original[None]).logits[0, places].topk(CANDIDATES).indices
        vectors = self._model.get_input_embeddings().weight
        nearness = torch.cosine_similarity(vectors[likely], vectors[original[places], None], dim=-1)
        ranked = likely.gather(1, nearness.argsort(dim=1, descending=True))
        return [[self._tokenizer.decode([token]).strip() for token in row] for row in ranked.tolist()]


def _same_stem(first: str, second: str) -> bool:
    stem = max(min(len(first), len(second)) - 1, 4)
    return first.lower()[:stem] == second.lower()[:stem]
