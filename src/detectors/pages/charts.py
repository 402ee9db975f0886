"""Matplotlib charts as inline SVG."""

import io
import warnings
from collections.abc import Callable

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart, then darker tones.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933", "#222222")
MUTED = "#9aa3ad"


def drawable(name: str) -> str:
    """Half of an emoji, as a cut-off value may hold, would stop matplotlib."""
    return name.encode(errors="replace").decode()


def chart(draw: Callable[[Axes], object], width: float = 5.2, height: float = 3.8) -> Markup:
    """The SVG of what `draw` puts on one pair of axes. Sizes are in inches."""
    style = {
        "axes.spines.right": False,
        "axes.spines.top": False,
        "font.size": 9,
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "detectors",
        # Labels come from users' data, where `$` is money and not the start of a formula.
        "text.parse_math": False,
    }
    svg = io.StringIO()
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw the text.
        figure = Figure(figsize=(width, height), layout="constrained")
        axes = figure.add_subplot()
        axes.set_prop_cycle(color=COLOURS)
        draw(axes)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup("<svg" + svg.getvalue().partition("<svg")[2])
