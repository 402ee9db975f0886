"""Ranking a sweep's trials on `valid`, and only against trials that were measured alike."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import xxhash

from detectors.exports.writing import copy_export
from detectors.files import atomic, remove, write_json
from detectors.heads.base import HeadConfig
from detectors.heads.labels import LabelConfig
from detectors.inference.export import Export
from detectors.sweeps.storage import Storage, Trial
from detectors.training.build import Setup

_LABEL_SETTINGS = sorted({item.name for item in fields(LabelConfig)} - {item.name for item in fields(HeadConfig)})
_HELD_OUT = ("auroc", "true_positive_rate", "false_positive_rate", "machine_texts", "human_texts")


@dataclass(frozen=True)
class Results:
    table: str
    finished: int
    best: Trial | None
    """None unless all finished trials can be compared."""


def validation_fingerprint(setup: Setup) -> str:
    """A digest of all that gives a validation score its meaning: the rows, their labels and the metric."""
    config = setup.config
    judged = sorted({config.main, *(name.partition(".")[0] for name in config.monitor)} & config.heads.keys())
    labels = [[config.heads[name].get(key) for key in _LABEL_SETTINGS] for name in judged]
    measure = sorted(config.monitor), config.main, labels, config.verdict, config.data.hold_out
    digest = xxhash.xxh3_64(repr(measure).encode())
    for record in setup.dataset.splits["valid"]:
        digest.update(repr((record.text, record.spans, record.fields)).encode())
    return digest.hexdigest()


def write_results(storage: Storage, encoded_ahead: int, bundle: bool | None) -> Results:
    """Write the table, and copy the best trial's export. `encoded_ahead` tokens were cached for all the trials."""
    trials = list(storage.trials().values())
    groups = _ranked_groups(trials)
    best = groups[0][0] if len(groups) == 1 else None
    ranks = {trial.number: rank for group in groups for rank, trial in enumerate(group, 1) if best or len(group) > 1}
    table = _table(groups, [trial for trial in trials if trial.state != "finished"], ranks)
    remove(storage.folder / "export")
    if best:
        copy_export(Export.open(storage.trial_dir(best.number)), storage.folder / "export", bundle)
    with atomic(storage.folder / "results.txt") as path:
        path.write_text(table + "\n", encoding="utf-8", errors="backslashreplace")
    summary = {
        "best": best and best.number,
        "encoded_tokens": encoded_ahead + sum(trial.encoded_tokens for trial in trials),
        "trials": [asdict(trial) | {"rank": ranks.get(trial.number)} for trial in trials],
    }
    write_json(storage.folder / "results.json", summary)
    return Results(table, sum(map(len, groups)), best)


def _ranked_groups(trials: Iterable[Trial]) -> list[list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        if trial.state == "finished":
            groups[trial.basis].append(trial)
    return [sorted(group, key=lambda trial: -(trial.score or 0)) for group in groups.values()]


def _table(groups: Sequence[list[Trial]], others: Sequence[Trial], ranks: dict[int, int]) -> str:
    finished = [trial for group in groups for trial in group]
    trials = [*finished, *others]
    sets = {trial.number: index for index, group in enumerate(groups, 1) for trial in group}
    rows: list[dict[str, Any]] = [
        {
            **({"set": sets.get(trial.number)} if len(groups) > 1 else {}),
            **({"rank": ranks.get(trial.number)} if ranks else {}),
            "trial": trial.number,
            **trial.values,
            "state": trial.state,
            "epochs": len(trial.scores),
            f"valid {' and '.join(trial.monitor)}": trial.score,
        }
        for trial in trials
    ]
    parts = [_aligned(rows)]
    if len(groups) > 1:
        parts.append(
            "These sets of trials differ in their validation rows or in the metric, so scores compare only within "
            "a set, and no trial is the best of all."
        )
    if held := [_held_out_row(trial, trial.held_out) for trial in finished if trial.held_out]:
        parts.append(f"On each trial's held-out test rows:\n{_aligned(held)}")
    if failures := [f"Trial {trial.number} failed: {trial.error}" for trial in others if trial.error]:
        parts.append("\n".join(failures))
    return "\n\n".join(parts)


def _held_out_row(trial: Trial, metrics: dict[str, Any]) -> dict[str, Any]:
    own = {name: metrics[name.partition(".")[0]].get(name.partition(".")[2]) for name in trial.monitor}
    return {"trial": trial.number, **trial.values, **own, **{name: metrics["verdict"][name] for name in _HELD_OUT}}


def _aligned(rows: Sequence[dict[str, Any]]) -> str:
    """Columns with no value are left out."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    names = [name for name in names if any(row.get(name) is not None for row in rows)]
    lines = [names, *([_cell(row.get(name)) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: Any) -> str:
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
