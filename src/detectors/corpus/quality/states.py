"""An encoder's last hidden states, as the published measures take them: of a text's first 512 tokens."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm.auto import tqdm
from transformers import AutoModel, AutoTokenizer

from detectors.precision import Precision, default_device
from detectors.text.batching import scoring_batches

MAX_TOKENS = 512
_BATCH_TOKENS = 2048

Result = TypeVar("Result")


@torch.inference_mode()
def reduce_states(
    name: str, precision: str, texts: Sequence[str], reduce: Callable[[str, NDArray[np.float32]], Result], purpose: str
) -> dict[str, Result]:
    """For each text, `reduce` of it and its T x D states, special tokens included. The states are not kept."""
    if not (distinct := list(dict.fromkeys(texts))):
        return {}
    device = default_device()
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    dtype = Precision.choose(precision, device).cache_dtype
    model = AutoModel.from_pretrained(name, dtype=dtype, use_kernels=False).to(device)
    lines = [text.replace("\n", " ") for text in distinct]
    tokens = tokenizer(lines, truncation=True, max_length=MAX_TOKENS, split_special_tokens=True).input_ids
    results = {}
    with tqdm(desc=purpose, total=sum(map(len, tokens)), unit=" tokens") as progress:
        for batch in scoring_batches([len(row) for row in tokens], _BATCH_TOKENS):
            rows = {"input_ids": [tokens[index] for index in batch]}
            inputs = tokenizer.pad(rows, padding_side="right", return_tensors="pt").to(device)
            for index, states in zip(batch, model(**inputs).last_hidden_state.float().cpu().numpy(), strict=True):
                results[distinct[index]] = reduce(distinct[index], states[: len(tokens[index])])
                progress.update(len(tokens[index]))
    return results
