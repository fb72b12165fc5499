"""The look that every figure shares: large type, and colours that colour-blind readers can tell apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.rcsetup import cycler

BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#882255"
AMBER, SKY, PINK, INDIGO, OLIVE = "#E69F00", "#56B4E9", "#CC79A7", "#332288", "#999933"
INK, GREY = "#222222", "#777777"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, AMBER, SKY, PINK, INDIGO, OLIVE, GREY)

RC: dict[Any, Any] = {
    "font.size": 14,
    "axes.titlesize": 16,
    "axes.labelsize": 15,
    "figure.titlesize": 19,
    "legend.fontsize": 12.5,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "lines.linewidth": 2.4,
    "lines.markersize": 5.5,
    "pdf.fonttype": 42,
    # Users' labels stay text: "$x$" is not typeset.
    "text.parse_math": False,
}


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def set_axes(
    axes: Axes,
    x_values: Any,
    x_label: str,
    y_label: str,
    log_x: bool | None = None,
    log_y: bool = False,
    y_range: Sequence[float | None] | None = None,
) -> None:
    """Scales and labels. Unless told, x is logarithmic where its values are spaced geometrically."""
    x = np.unique(np.asarray(x_values))
    numeric = x.dtype.kind in "iuf"
    if log_x is None:
        log_x = numeric and x[0] > 0 and x[-1] >= 8 * x[0] and (len(x) == 2 or np.median(x) < 0.4 * x[-1])
    if log_x:
        axes.set_xscale("log")
    if log_y and axes.dataLim.ymax > 0:
        axes.set_yscale("log")
    if numeric and (x == np.round(x)).all() and not log_x:
        axes.locator_params(axis="x", integer=True)
    if y_range is not None:
        axes.set_ylim(*y_range)
    axes.set(xlabel=x_label, ylabel=y_label)
