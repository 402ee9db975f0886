"""The metrics of a corpus and of its groups, from what was measured on single texts."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from detectors.corpus.quality.config import PAIR_METRICS
from detectors.corpus.quality.divergence import Values, divergences
from detectors.corpus.quality.measure import Measurements
from detectors.corpus.quality.sample import Sample, Text
from detectors.corpus.quality.similarity import mauve

GROUPINGS = {"by_language": "lang", "by_generator": "generator", "by_prompt_type": "prompt_type"}


@dataclass(frozen=True)
class Aggregator:
    sample: Sample
    measurements: Measurements
    seed: int

    def of_label(self, label: str) -> dict[str, Any]:
        """Human texts against those labelled `label`: overall, and for each group."""
        metrics = self._of(label, lambda _: True)
        texts = [*self.sample.texts, *(machine for _, machine in self.sample.pairs)]
        for grouping, attribute in GROUPINGS.items():
            names = sorted({getattr(text, attribute) for text in texts if text.label == label})
            metrics[grouping] = {name: self._of(label, _has(attribute, name)) for name in names}
        return metrics

    def _of(self, label: str, member: Callable[[Text], bool]) -> dict[str, Any]:
        machines = [text for text in self.sample.texts if text.label == label and member(text)]
        pairs = [pair for pair in self.sample.pairs if pair[1].label == label and member(pair[1])]
        human_dimensions, dimensions = self.sides(machines, self.measurements.dimension)
        human_shifts, shifts = self.sides(machines, self.measurements.shift)
        shifted = len(shifts) and min(human_shifts.mean(), shifts.mean()) > 0
        metrics: dict[str, Any] = {
            "texts": len(machines),
            "phd_texts": {"human": len(human_dimensions), label: len(dimensions)},
            "phd": {"human": _mean(human_dimensions), label: _mean(dimensions)},
            **divergences(human_dimensions, dimensions, self.seed),
            "shift": math.log(human_shifts.mean() / shifts.mean()) if shifted else None,
            "pairs": len(pairs),
        }
        for metric in PAIR_METRICS:
            values = self.measurements.of_pairs.get(metric, {})
            metrics[metric] = _mean(values[machine] for _, machine in pairs if machine in values)
        features = self.measurements.features
        known = [(features[human.text], features[machine.text]) for human, machine in pairs] if features else []
        metrics["mauve"] = mauve([human for human, _ in known], [machine for _, machine in known], self.seed)
        return metrics

    def sides(self, machines: list[Text], values: Mapping[str, float]) -> tuple[Values, Values]:
        """The values of human texts and of `machines`, with the same mix of languages on both sides.

        Language moves these metrics far more than authorship does.
        """
        humans: dict[str, list[float]] = {}
        for text in self.sample.texts:
            if text.label == "human" and text.text in values:
                humans.setdefault(text.lang, []).append(values[text.text])
        measured = [text for text in machines if text.text in values and text.lang in humans]
        languages = Counter(text.lang for text in measured)
        scale = min((len(humans[lang]) / count for lang, count in languages.items()), default=0)
        matched = [value for lang, count in languages.items() for value in humans[lang][: max(1, round(count * scale))]]
        return np.array(matched), np.array([values[text.text] for text in measured])


def _has(attribute: str, name: str) -> Callable[[Text], bool]:
    return lambda text: getattr(text, attribute) == name


def _mean(values: Iterable[float]) -> float | None:
    known = list(values)
    return fmean(known) if known else None
