"""What each attack costs a detector, on a fixed sample of the rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from detectors.evaluation.attacks import Attack, attack_record
from detectors.evaluation.config import EvaluateConfig
from detectors.evaluation.labelled import LabelledRows
from detectors.evaluation.scoring import predict_changed, progress
from detectors.evaluation.systems import Answers, System
from detectors.metrics.bootstrap import Bootstrap, Estimate, Statistic

if TYPE_CHECKING:
    from detectors import Detector

CLEAN = "none"
MACHINE_SHARE = 0.75
LONGEST_TEXT = 50_000
"""In characters. Longer texts stay out of the sample, since each is scored once more for every attack."""


@dataclass(frozen=True)
class AttackResult:
    name: str
    texts_changed: int
    metrics: dict[str, Estimate]
    change: dict[str, Estimate]
    """Attacked minus clean, on the same texts."""


@dataclass(frozen=True)
class Robustness:
    human_texts: int
    machine_texts: int
    attacks: list[AttackResult]
    """The clean sample, then the costliest attack first."""


def attack_study(
    detector: "Detector", system: System, attacks: Mapping[str, Attack], config: EvaluateConfig
) -> Robustness | None:
    chosen = _sample(system.rows, config.attacks.rows, config.seed)
    if not len(chosen):
        return None
    clean = System(system.answers.subset(chosen), system.rows.subset(chosen))
    originals, machine = clean.rows.records, clean.rows.machine
    statistics: dict[Hashable, Statistic] = {CLEAN: clean.statistic()}
    changed = {CLEAN: 0}
    for name, attack in attacks.items():
        records = [attack_record(record, attack, config.seed) for record in progress(originals, f"applying {name}")]
        predictions = predict_changed(detector, records, originals, clean.answers.predictions, f"scoring {name}")
        statistics[name] = System(Answers(name, predictions), LabelledRows(records, machine)).statistic()
        changed[name] = sum(new.text != old.text for new, old in zip(records, originals, strict=True))
    bootstrap = Bootstrap(statistics, clean.rows.topics, config.resamples, config.seed)
    results = [
        AttackResult(
            name, texts, bootstrap.estimates(name), {} if name == CLEAN else bootstrap.differences(name, CLEAN)
        )
        for name, texts in changed.items()
    ]
    results[1:] = sorted(results[1:], key=lambda result: result.metrics["true_positive_rate"].value or 0)
    return Robustness(int(np.sum(~machine)), int(np.sum(machine)), results)


def _sample(rows: LabelledRows, size: int, seed: int) -> np.ndarray:
    """Mostly machine texts, which attacks are meant to hide. Either class fills in where the other runs out."""
    order = rows.shuffled(seed)
    order = order[[len(rows.records[row].text) <= LONGEST_TEXT for row in order]]
    machine, human = order[rows.machine[order]], order[~rows.machine[order]]
    machine = machine[: max(round(size * MACHINE_SHARE), size - len(human))]
    return np.sort(np.concatenate([machine, human[: size - len(machine)]]))
