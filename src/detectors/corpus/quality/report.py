"""The quality report's page, and its few lines for the terminal."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from detectors.corpus.quality.aggregate import GROUPINGS, Aggregator
from detectors.corpus.quality.config import PAIR_METRICS, QualityConfig
from detectors.corpus.quality.divergence import MIN_VALUES, bin_edges
from detectors.corpus.quality.similarity import MIN_MAUVE_PAIRS
from detectors.corpus.redaction import public_values
from detectors.data.names import AUTHORS
from detectors.pages.charts import chart, drawable
from detectors.pages.render import number, write_page

REPORT = "report.html"
NAMES = {
    "kl_tts": "KL_TTS",
    "js_divergence": "Jensen-Shannon",
    "js_by_chance": "JS by chance",
    "shift": "Shift",
    "meteor": "METEOR",
    "bertscore": "BERTScore",
    "ngram": "3-gram overlap",
    "edit_distance": "Edit distance",
    "language_mismatch": "Language mismatch",
    "mauve": "MAUVE",
}
_MAX_BARS = 20


def summary(quality: Mapping[str, Any]) -> str:
    lines = []
    for label, metrics in _labels(quality).items():
        values = {f"PHD {side}": value for side, value in metrics["phd"].items()}
        values |= {name: metrics[key] for key, name in NAMES.items()}
        lines.append(f"human against {label}: {metrics['texts']} texts, {metrics['pairs']} pairs")
        lines += [f"  {name:<18} {number(value)}" for name, value in values.items()]
    return "\n".join(lines)


def write_report(output: Path, quality: Mapping[str, Any], aggregator: Aggregator, config: QualityConfig) -> None:
    labels = _labels(quality)
    write_page(
        output / REPORT,
        "detectors.corpus.quality",
        "quality.html",
        rows=quality["rows"],
        config=quality["config"],
        models=public_values(config.models()),
        labels=labels,
        names=NAMES,
        groupings=GROUPINGS,
        fewest={"texts": MIN_VALUES, "pairs": MIN_MAUVE_PAIRS},
        dimension_charts=list(_dimension_charts(aggregator)),
        group_charts={label: list(_group_charts(values)) for label, values in labels.items()},
    )


def _labels(quality: Mapping[str, Any]) -> dict[str, Any]:
    return {
        label: metrics
        for label, metrics in (("ai", quality), ("mixed", quality.get("mixed")))
        if label in quality["rows"]
    }


def _dimension_charts(aggregator: Aggregator) -> Iterator[Markup]:
    known = aggregator.measurements.dimension
    texts = [text for text in aggregator.sample.texts if text.text in known]
    for lang in sorted({text.lang for text in texts}):
        sides = {
            label: values
            for label in AUTHORS
            if (values := [known[text.text] for text in texts if (text.lang, text.label) == (lang, label)])
        }
        yield chart(partial(_draw_histograms, sides, lang))


def _draw_histograms(sides: Mapping[str, list[float]], lang: str, axes: Axes) -> None:
    edges = bin_edges(np.concatenate(list(sides.values())))
    for label, values in sides.items():
        counts, _ = np.histogram(np.clip(values, edges[0], edges[-1]), edges)
        axes.stairs(counts / len(values), edges, linewidth=1.8, label=f"{label} ({len(values)})")
    axes.set(title=f"Dimension: {drawable(lang)}", xlabel="PHD", ylabel="Share of texts")
    axes.legend()


def _group_charts(metrics: Mapping[str, Any]) -> Iterator[Markup]:
    # Edit distance has no upper limit, and would squash the other bars.
    keys = [key for key in PAIR_METRICS[:3] if metrics[key] is not None]
    for grouping in ("by_generator", "by_prompt_type"):
        largest = sorted(metrics[grouping].items(), key=lambda group: -group[1]["pairs"])[:_MAX_BARS]
        if keys and (groups := {name: group for name, group in largest if group["pairs"]}):
            title = f"Similarity to the source, {grouping.replace('_', ' ')}"
            yield chart(partial(_draw_bars, groups, keys, title), height=1.6 + 0.3 * len(groups))


def _draw_bars(groups: Mapping[str, Any], metrics: list[str], title: str, axes: Axes) -> None:
    places, thickness = np.arange(len(groups)), 0.8 / len(metrics)
    for index, key in enumerate(metrics):
        axes.barh(places + index * thickness, [group[key] for group in groups.values()], thickness, label=NAMES[key])
    axes.set_yticks(
        places + 0.4 - thickness / 2, [f"{drawable(name[-30:])} ({group['pairs']})" for name, group in groups.items()]
    )
    axes.set(title=title, xlim=(0, 1))
    axes.invert_yaxis()
    axes.figure.legend(loc="outside lower center", ncols=len(metrics))
