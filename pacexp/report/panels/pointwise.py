"""Noise, squared bias and variance at each input of one dimension."""

from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.report.panels.decomposition import TERMS
from pacexp.store.data import ResultData


def draw(axes: Axes, result: ResultData) -> bool:
    rows = result.tables.get("pointwise")
    if rows is None or rows.empty:
        return False
    axes.plot(rows["x1"], rows["noise_variance"], ":", color=style.GREY, label="noise")
    for name in ("bias_squared", "variance"):
        (label, colour), margin = TERMS[name], 2 * rows[f"{name}_stderr"]
        axes.plot(rows["x1"], rows[name], color=colour, label=label)
        axes.fill_between(
            rows["x1"], rows[name] - margin, rows[name] + margin, color=colour, alpha=0.25, lw=0
        )
    axes.fill_between([], [], [], color=style.GREY, alpha=0.25, lw=0, label="± 2 standard errors")
    axes.set(xlabel="x", ylabel="expected loss at x")
    return True
