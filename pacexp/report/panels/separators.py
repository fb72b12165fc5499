"""A small sample in the plane with the lines w·x + b = 0 of its halfspaces, on equal axes."""

import numpy as np
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.report.panels.rule import scatter
from pacexp.report.words import readable
from pacexp.store.data import ResultData


def draw(
    axes: Axes, result: ResultData, ringed: str = "", margin: bool = False, compared: bool = False
) -> bool:
    """`ringed` says what the marked points are. Unless the lines are `compared`, the first is the rule."""
    sample, lines = result.tables.get("separator_sample"), result.tables.get("separators")
    if sample is None or lines is None or lines.empty:
        return False
    reach = 0.6 * max(np.ptp(sample["x1"]), np.ptp(sample["x2"])) or 1
    centres = [(sample[name].min() + sample[name].max()) / 2 for name in ("x1", "x2")]
    x1, x2 = np.meshgrid(*([centre - reach, centre + reach] for centre in centres))
    scatter(axes, sample, sample["x2"], 2, size=60 if len(sample) <= 64 else None)
    for index, line in enumerate(lines.to_dict("records")):
        scores = line["w1"] * x1 + line["w2"] * x2 + line["b"]
        colour = style.series_colour(index) if compared else style.GREY if index else style.INK
        levels = [([0], "--" if index else "-", readable(line["name"]))]
        levels += [([-1, 1], ":", "margin: w·x + b = ±1")] if margin else []
        for heights, dashes, label in levels:
            axes.contour(x1, x2, scores, heights, colors=colour, linestyles=dashes, linewidths=2.4)
            axes.plot([], [], color=colour, linestyle=dashes, label=label)
        if index == 0 and not compared:
            edge, far = float(margin) + 1e-12, np.abs(scores).max() + 2
            tints = [style.colour(0), "white", style.colour(1)]
            axes.contourf(x1, x2, scores, [-far, -edge, edge, far], colors=tints, alpha=0.12)
    if ringed:
        marked = sample[sample["marked"] > 0]
        axes.scatter(marked["x1"], marked["x2"], 300, "none", edgecolors=style.INK, lw=1.8, label=ringed)
    axes.grid(False)
    axes.set(xlabel="x₁", ylabel="x₂", aspect="equal")
    return True
