"""Measuring each sampled text and pair once, whatever groups it is later counted in."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cosine
from tqdm.auto import tqdm

from detectors.corpus.quality import similarity
from detectors.corpus.quality.config import QualityConfig
from detectors.corpus.quality.dimension import persistent_homology_dimension
from detectors.corpus.quality.sample import Sample, Text
from detectors.corpus.quality.states import reduce_states
from detectors.corpus.quality.synonyms import SYNONYMS, perturb
from detectors.records import text_digest

_COMPARISONS: dict[str, Callable[[Text, Text], float]] = {
    "meteor": lambda human, machine: similarity.meteor(human.text, machine.text, human.lang),
    "ngram": lambda human, machine: similarity.trigram_overlap(human.text, machine.text),
    "edit_distance": lambda human, machine: similarity.edit_distance(human.text, machine.text),
    "language_mismatch": lambda human, machine: similarity.language_mismatch(human.text, machine.text),
}


@dataclass
class Measurements:
    """A text whose value is undefined, or was not asked for, has no entry."""

    dimension: dict[str, float] = field(default_factory=dict)
    shift: dict[str, float] = field(default_factory=dict)
    of_pairs: dict[str, dict[Text, float]] = field(default_factory=dict)
    """Metric -> a pair's machine text -> value."""
    features: dict[str, NDArray[np.float32]] = field(default_factory=dict)


def measure(sample: Sample, config: QualityConfig) -> Measurements:
    measurements = Measurements()
    if "phd" in config.metrics:
        measurements.dimension = _dimensions(sample, config)
    if "shift" in config.metrics:
        measurements.shift = _shifts(sample, config)
    for metric, compare in _COMPARISONS.items():
        if metric in config.metrics:
            pairs = tqdm(sample.pairs, desc=metric, delay=2)
            measurements.of_pairs[metric] = {machine: compare(human, machine) for human, machine in pairs}
    texts = [(human.text, machine.text) for human, machine in sample.pairs]
    if "bertscore" in config.metrics and texts:
        scores = similarity.bertscores(texts, config.similarity_model, config.bertscore_layer)
        measurements.of_pairs["bertscore"] = dict(zip((machine for _, machine in sample.pairs), scores, strict=True))
    if "mauve" in config.metrics:
        # MAUVE's own feature is the state of a text's last token.
        every = [text for pair in texts for text in pair]
        measurements.features = reduce_states(
            config.similarity_model, config.precision, every, lambda _, states: states[-1].copy(), "MAUVE"
        )
    return measurements


def _dimensions(sample: Sample, config: QualityConfig) -> dict[str, float]:
    def dimension(text: str, states: NDArray[np.float32]) -> float:
        return persistent_homology_dimension(states[1:-1], np.random.default_rng([config.seed, text_digest(text)]))

    found = reduce_states(config.phd_model, config.precision, [one.text for one in sample.texts], dimension, "PHD")
    return {text: value for text, value in found.items() if np.isfinite(value)}


def _shifts(sample: Sample, config: QualityConfig) -> dict[str, float]:
    perturbed = {
        one.text: perturb(one.text, SYNONYMS[one.lang], random.Random(f"{config.seed} {one.text}"))
        for one in sample.texts
        if one.lang in SYNONYMS
    }
    texts = [*perturbed, *perturbed.values()]
    vectors = reduce_states(config.shift_model, config.precision, texts, lambda _, states: states.mean(0), "Shift")
    return {text: float(cosine(vectors[text], vectors[changed])) for text, changed in perturbed.items()}
