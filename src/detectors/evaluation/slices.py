"""Metrics on parts of the rows, where an average hides failures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from detectors.evaluation.labelled import LabelledRows
from detectors.evaluation.systems import System
from detectors.metrics.bootstrap import Estimate
from detectors.metrics.ranking import ranking_metrics

USUAL_SLICES = ("lang", "lang+source", "data_type", "model", "prompt_type", "words", "label")
MAX_VALUES = 60
_MATCHES = ("lang+data_type", "lang")


@dataclass(frozen=True, eq=False)
class Part:
    """Some of the rows. If they are all machine texts, `matched_humans` are the human texts they are ranked against."""

    column: str
    value: str
    rows: np.ndarray
    matched_humans: np.ndarray = field(default_factory=lambda: np.array([], dtype=int))
    matched_on: str | None = None


@dataclass(frozen=True)
class Slice:
    column: str
    value: str
    human_texts: int
    machine_texts: int
    matched_human_texts: int
    matched_on: str | None
    metrics: dict[str, Estimate]

    @classmethod
    def of(cls, part: Part, machine: np.ndarray, metrics: dict[str, Estimate]) -> "Slice":
        machines = int(machine[part.rows].sum())
        counts = len(part.rows) - machines, machines, len(part.matched_humans)
        return cls(part.column, part.value, *counts, part.matched_on, metrics)

    @property
    def texts(self) -> int:
        return self.human_texts + self.machine_texts

    @property
    def badness(self) -> tuple[float, float]:
        """Sorts the worst first: by AUROC, then, among human-only slices, by false positives."""
        auroc, false_positives = self.metrics["auroc"].value, self.metrics.get("false_positive_rate", Estimate()).value
        return 2.0 if auroc is None else auroc, -(false_positives or 0)


def parts_of(rows: LabelledRows, columns: Sequence[str]) -> Iterator[Part]:
    """A part for each value of each column, except one that is merely all the human texts."""
    humans = np.flatnonzero(~rows.machine)
    for column in columns:
        values = rows.column(column, MAX_VALUES)
        for value in sorted(set(values)):
            members = np.flatnonzero(values == value)
            if rows.machine[members].all() and len(humans):
                yield Part(column, value, members, *_matching(rows, members, humans))
            elif column == "label" or not np.array_equal(members, humans) or len(humans) == len(values):
                yield Part(column, value, members)


def _matching(rows: LabelledRows, members: np.ndarray, humans: np.ndarray) -> tuple[np.ndarray, str]:
    """The human texts of the members' languages and domains, or less alike if some member would have none."""
    for key in _MATCHES:
        cells = rows.column(key)
        wanted = set(cells[members])
        if wanted <= set(cells[humans]):
            return humans[[cell in wanted for cell in cells[humans]]], key
    return humans, "nothing"


def reliances(system: System) -> Iterator[tuple[Part, Part, Part]]:
    """Each language's rows, the source whose removal lowers their AUROC most, and the rest.

    Where the data name no sources, domains stand in for them.
    """
    rows = system.rows
    column = "source" if len(set(rows.column("source"))) > 1 else "data_type"
    languages, sources = rows.column("lang", MAX_VALUES), rows.column(column, MAX_VALUES)
    for language in sorted(set(languages)):
        inside = languages == language
        rests = {source: inside & (sources != source) for source in sorted(set(sources[inside]))}
        aurocs = {
            source: auroc
            for source, rest in rests.items()
            if (auroc := ranking_metrics(rows.machine[rest], system.scores[rest])["auroc"]) is not None
        }
        if aurocs:
            source = min(aurocs, key=aurocs.__getitem__)
            yield (
                Part("lang", language, np.flatnonzero(inside)),
                Part(column, source, np.flatnonzero(inside & ~rests[source])),
                Part(column, f"not {source}", np.flatnonzero(rests[source])),
            )
