"""A Mistral with random weights, and texts with realistic lengths. Speed depends on neither's content."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from detectors.files import write_jsonl

MISTRAL_7B = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "vocab_size": 32768}
MISTRAL_7B |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
TINY = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 1024}
TINY |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}

MEAN_LENGTHS = {"short": 0.08, "classify": 1 / 5.0, "detect": 1 / 3.1, "long": 0.7}
"""Shares of the window. The middle two are those of public text in LLMTrace's layout, under Mistral's tokenizer."""
_WORDS = np.array([f"w{number}" for number in range(1000)])


def write_model(folder: Path, sizes: dict[str, int]) -> Path:
    """A config, and a tokenizer in which each word is a token."""
    vocabulary = {word: number for number, word in enumerate(["<unk>", "<s>", "</s>", *_WORDS.tolist()])}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    specials = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **specials).save_pretrained(folder)
    transformers.MistralConfig(**sizes, sliding_window=None, max_position_embeddings=32768).save_pretrained(folder)
    return folder


@contextmanager
def random_weights() -> Iterator[None]:
    """While this lasts, loading a Mistral initialises it on its device."""

    def initialise(cls: Any, name: str, *, config: Any, dtype: torch.dtype, device_map: Any, **options: Any) -> Any:
        with torch.device(device_map[""]):
            model = cls._from_config(config, dtype=dtype).eval()
        return (model, {"missing_keys": []}) if options.get("output_loading_info") else model

    with mock.patch.object(transformers.MistralPreTrainedModel, "from_pretrained", classmethod(initialise)):
        yield


def write_corpus(folder: Path, mix: str, window: int, tokens: int) -> Path:
    """Log-normal lengths within the window. A third of the texts are mixed, with one to three intervals."""
    rng, spread = np.random.default_rng(0), 0.35 if mix == "long" else 0.7
    rows = round(tokens / (MEAN_LENGTHS[mix] * window))
    for split, count in {"train": rows, "valid": max(rows // 4, 12)}.items():
        lengths = rng.lognormal(np.log(MEAN_LENGTHS[mix] * window) - spread**2 / 2, spread, count)
        sizes = lengths.clip(8, window - 2).astype(int).tolist()
        write_jsonl(
            folder / f"{split}.jsonl", (_row(f"{split}-{row}", row % 3, size, rng) for row, size in enumerate(sizes))
        )
    return folder


def _row(name: str, kind: int, size: int, rng: np.random.Generator) -> dict[str, Any]:
    text = " ".join(rng.choice(_WORDS, size).tolist())
    spaces = [place for place, character in enumerate(text) if character == " "]
    seams = np.sort(rng.choice(spaces, 2 * rng.integers(1, 4), replace=False)).reshape(-1, 2).tolist()
    label, intervals = [("human", []), ("ai", [[0, len(text)]]), ("mixed", seams)][kind]
    return {"id": name, "text": text, "label": label, "ai_char_intervals": intervals}
