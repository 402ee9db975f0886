"""How close a machine text is to its human source."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from nltk.tokenize import word_tokenize
from nltk.translate.meteor_score import single_meteor_score
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from tqdm.auto import tqdm

from detectors.corpus.language import identify
from detectors.corpus.sentences import sentence_spans
from detectors.precision import default_device

MIN_MAUVE_PAIRS = 50
_CHUNK_PAIRS = 64


def meteor(human: str, machine: str, lang: str) -> float:
    reference, candidate = (
        [
            word
            for start, end in sentence_spans(text, lang)
            for word in word_tokenize(text[start:end], preserve_line=True)
        ]
        for text in (human, machine)
    )
    return single_meteor_score(reference, candidate)


def trigram_overlap(human: str, machine: str) -> float:
    """Jaccard similarity of the multisets of character trigrams, with two pads at each end."""
    first, second = (
        Counter(padded[start : start + 3] for start in range(len(padded) - 2))
        for padded in (f"\0\0{human}\0\0", f"\0\0{machine}\0\0")
    )
    return (first & second).total() / (first | second).total()


def edit_distance(human: str, machine: str) -> float:
    return Levenshtein.distance(human, machine) / len(human)


def language_mismatch(human: str, machine: str) -> float:
    return float(identify(human)[0] != identify(machine)[0])


def bertscores(pairs: Sequence[tuple[str, str]], model: str, layer: int) -> list[float]:
    """F1 of each (human, machine) pair, without idf or rescaling."""
    from bert_score import BERTScorer  # It imports pyplot, which takes seconds.

    scorer = BERTScorer(model_type=model, num_layers=layer, device=str(default_device()), use_fast_tokenizer=True)
    scores: list[float] = []
    # The library keeps the states of every text that it is given.
    for start in tqdm(range(0, len(pairs), _CHUNK_PAIRS), desc="BERTScore", unit=" batches"):
        humans, machines = map(list, zip(*pairs[start : start + _CHUNK_PAIRS], strict=True))
        scores += scorer.score(machines, humans, batch_size=8)[2].tolist()
    return scores


def mauve(human: Sequence[NDArray[np.float32]], machine: Sequence[NDArray[np.float32]], seed: int) -> float | None:
    """1 where the two sets of features look alike, and near 0 where they do not."""
    from mauve import compute_mauve

    if len(machine) < MIN_MAUVE_PAIRS:
        return None
    return float(compute_mauve(p_features=np.stack(human), q_features=np.stack(machine), seed=seed).mauve)
