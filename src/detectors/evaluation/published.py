"""The papers' protocol: every row, argmax decisions, and only the first window of each text."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from detectors.evaluation.labelled import LabelledRows
from detectors.evaluation.scoring import predict_changed, progress
from detectors.evaluation.systems import Answers, System
from detectors.metrics.classification import class_metrics
from detectors.metrics.ranking import ranking_metrics
from detectors.metrics.undefined import plain, ratio
from detectors.records import Record

if TYPE_CHECKING:
    from detectors import Detector

_CLASSIFICATION = ("f1_ai", "f1_human", "mean_accuracy", "tpr_at_1_fpr")
_DETECTION = ("map50", "map50_95")
# GigaCheck on LLMTrace's test sets, from "LLMTrace: A Corpus for Classification and Fine-Grained Localization of
# AI-Written Text".
_PAPER = {
    "iitolstykh/LLMTrace_classification": {
        "eng": dict(zip(_CLASSIFICATION, (0.9864, 0.9792, 0.9848, 0.9795), strict=True)),
        "ru": dict(zip(_CLASSIFICATION, (0.9862, 0.9803, 0.9843, 0.9778), strict=True)),
        "eng + ru": dict(zip(_CLASSIFICATION, (0.9864, 0.9800, 0.9846, 0.9793), strict=True)),
    },
    "iitolstykh/LLMTrace_detection": {
        "eng": dict(zip(_DETECTION, (0.8749, 0.7555), strict=True)),
        "ru": dict(zip(_DETECTION, (0.8928, 0.7839), strict=True)),
        "eng + ru": dict(zip(_DETECTION, (0.8976, 0.7921), strict=True)),
    },
}


@dataclass(frozen=True)
class ProtocolRow:
    dataset: str
    languages: str
    texts: int
    metrics: dict[str, float | None]
    paper: dict[str, float]
    """The published scores, if these are rows of LLMTrace's test set."""


@dataclass(frozen=True)
class Protocol:
    texts_cut: int | None
    """None without a model, when the window is unknown and texts are scored whole."""
    rows: list[ProtocolRow]


def published_protocol(system: System, detector: "Detector | None", test_paths: dict[str, str | None]) -> Protocol:
    """`test_paths` gives each dataset's path by its name, where the rows are its whole `test` split."""
    texts_cut = None
    if detector:
        whole = system.rows.records
        cut = [first_window(one, detector.first_window_end(one.text)) for one in progress(whole, "finding windows")]
        predictions = predict_changed(detector, cut, whole, system.answers.predictions, "scoring first windows")
        texts_cut = sum(new is not old for new, old in zip(cut, whole, strict=True))
        system = System(Answers("", predictions), LabelledRows(cut, system.rows.machine))
    datasets, languages = system.rows.column("dataset"), system.rows.column("lang")
    if len(test_paths) < 2:
        datasets = np.full(len(datasets), next(iter(test_paths), ""))
    table = []
    for dataset in sorted(set(datasets)):
        inside = datasets == dataset
        present = sorted(set(languages[inside]))
        groups = {language: inside & (languages == language) for language in present if language in ("eng", "ru")}
        groups[" + ".join(present) if len(present) <= 2 else "all"] = inside
        for name, members in groups.items():
            paper = _PAPER.get(test_paths.get(dataset) or "", {}).get(name, {})
            title = str(dataset) if len(test_paths) > 1 else ""
            table.append(ProtocolRow(title, name, int(members.sum()), _metrics(system, members), paper))
    return Protocol(texts_cut, table)


def first_window(record: Record, end: int) -> Record:
    if not record.text[end:].strip():
        return record
    spans = record.spans and tuple((start, min(stop, end)) for start, stop in record.spans if start < end)
    return replace(record, text=record.text[:end], spans=spans)


def _metrics(system: System, members: np.ndarray) -> dict[str, float | None]:
    machine, scores = system.rows.machine[members], system.scores[members]
    metrics: dict[str, float | None] = dict.fromkeys(_CLASSIFICATION)
    if system.gives_probabilities:
        decided = class_metrics(machine, np.column_stack([1 - scores, scores]), ["human", "ai"])
        metrics |= {name: decided.get(name) for name in _CLASSIFICATION}
    metrics["tpr_at_1_fpr"] = ranking_metrics(machine, scores)["tpr_at_1_fpr"]
    if system.intervals:
        for name in _DETECTION:
            precision, counted = system.intervals.shares[name]
            metrics[name] = plain(ratio(precision[members].sum(), counted[members].sum()))
    return metrics
