"""The report's charts."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter
from sklearn.metrics import roc_curve

from detectors.evaluation.embedding_map import Colouring, EmbeddingMap
from detectors.evaluation.systems import System
from detectors.metrics.verdicts import reliability
from detectors.pages.charts import MUTED, chart, drawable

_LEGEND_CHARACTERS = 60
_LINE_CHARACTERS = 74


def roc(systems: Sequence[System]) -> Markup:
    """The axis starts at one false positive, or lower if 1% would otherwise be off it."""
    machine = systems[0].rows.machine
    least = 1 / max(np.sum(~machine), 200)
    grid = np.geomspace(least, 1, 400)

    def draw(axes: Axes) -> None:
        handles = axes.plot(grid, grid, color=MUTED, linestyle=":")
        names = ["chance"]
        for system in systems:
            if np.ptp(system.scores) or not system.answers.baseline:
                false_rate, true_rate, _ = roc_curve(machine, system.scores, drop_intermediate=False)
                reached = true_rate[np.searchsorted(false_rate, grid * (1 + 1e-9), side="right") - 1]
                handles += axes.plot(grid, reached, linewidth=1.1 if system.answers.baseline else 2.2)
                names.append("this detector" if system is systems[0] else system.answers.name)
        main = systems[0]
        if main.answers.decides:
            rate = main.flagged[~machine].mean()
            handles += axes.plot(max(rate, least), main.flagged[machine].mean(), "ko", clip_on=False, zorder=5)
            names.append("as shipped" if rate else "as shipped (no false positive)")
        axes.axvline(0.01, color=MUTED, linewidth=0.6)
        axes.set(
            xscale="log", xlim=(least, 1), ylim=(0, 1.01), xlabel="Human texts flagged", ylabel="Machine texts caught"
        )
        axes.xaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}%"))
        axes.xaxis.set_minor_formatter("")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _legend(axes, handles, names)

    return chart(draw, height=4.4)


def calibration(system: System) -> Markup:
    bins = reliability(system.rows.machine, system.scores)

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=MUTED, linestyle=":")
        axes.plot(bins.score, bins.machine, "o-", clip_on=False)
        for texts, score, share in zip(*bins, strict=True):
            axes.annotate(f"{texts:,}", (score, share), (-4, 7), textcoords="offset points", ha="center", fontsize=8)
        axes.set(xlim=(0, 1), ylim=(0, 1.05), xlabel="Score", ylabel="Share that are machine texts")
        axes.yaxis.set_major_formatter(PercentFormatter(1))

    return chart(draw, height=4.4)


def scatter(embedding: EmbeddingMap, colouring: Colouring) -> Markup:
    (x, y), values = np.array(embedding.points).T, np.array(colouring.values)
    names = sorted(set(colouring.values))

    def draw(axes: Axes) -> None:
        handles = [axes.scatter(x[values == name], y[values == name], s=20, alpha=0.85, linewidths=0) for name in names]
        axes.set_axis_off()
        _legend(axes, handles, names)

    return chart(draw, height=4.2)


def _legend(axes: Axes, handles: Sequence[Artist], names: Sequence[str]) -> None:
    labels = [drawable(_short(name)) for name in names]
    columns = min(5, _LINE_CHARACTERS // (max(map(len, labels)) + 8))
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def _short(name: str) -> str:
    """Paths differ at their ends."""
    return name if len(name) <= _LEGEND_CHARACTERS else "…" + name[1 - _LEGEND_CHARACTERS :]
