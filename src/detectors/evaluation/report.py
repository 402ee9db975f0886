"""The HTML report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from detectors.evaluation import display, figures
from detectors.evaluation.mistakes import worst_mistakes
from detectors.evaluation.results import Results
from detectors.evaluation.systems import System
from detectors.metrics.bootstrap import MIN_HUMAN_TEXTS, MIN_TOPICS
from detectors.pages.render import write_page
from detectors.predictions import Label

_MAX_CONFUSION_CLASSES = 20


@dataclass(frozen=True)
class Confusion:
    title: str
    truths: list[str]
    answers: list[str]
    counts: list[list[int]]


def write_report(path: Path, results: Results, systems: Sequence[System], examples: int) -> None:
    main, embedding = systems[0], results.map
    write_page(
        path,
        "detectors.evaluation",
        "report.html",
        results=results,
        display=display,
        shown=[metric for metric in display.TITLES if metric in results.headline],
        roc=figures.roc(systems) if results.headline["auroc"].value is not None else None,
        calibration=figures.calibration(main) if main.gives_probabilities else None,
        confusions=_confusions(results, main),
        mistakes=worst_mistakes(main, examples) if examples else {},
        maps=[(one, figures.scatter(embedding, one)) for one in embedding.colourings] if embedding else [],
        min_topics=MIN_TOPICS,
        min_human_texts=MIN_HUMAN_TEXTS,
    )


def _confusions(results: Results, system: System) -> list[Confusion]:
    predictions, tables = system.answers.predictions, []
    if system.answers.decides:
        labels = system.rows.column("label", _MAX_CONFUSION_CLASSES)
        pairs = Counter(zip(labels, (prediction.label for prediction in predictions), strict=True))
        answers = [label for label in get_args(Label) if any(label == answer for _, answer in pairs)]
        truths = sorted(set(labels), key=lambda label: (answers.index(label) if label in answers else 9, label))
        counts = [[pairs[truth, answer] for answer in answers] for truth in truths]
        tables.append(Confusion("The verdict as shipped", truths, answers, counts))
    for head, classes in predictions[0].heads.items():
        if (matrix := results.metrics.get(head, {}).get("confusion")) and 1 < len(classes) <= _MAX_CONFUSION_CLASSES:
            tables.append(Confusion(f"The {head} head's most probable class", list(classes), list(classes), matrix))
    return tables
