"""One sample's empirical risks across a class, against the band of ε about the test risks."""

import numpy as np
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.store.data import ResultData


def draw(axes: Axes, result: ResultData, eps: float) -> bool:
    rows = result.tables.get("class_risks")
    if rows is None or rows.empty:
        return False
    rows, rank = rows.sort_values("test_risk"), np.arange(1, len(rows) + 1)
    true = rows["test_risk"]
    axes.plot(rank, true, color=style.VERMILION, label="test risk $L_D(h)$", zorder=3)
    band = f"$L_D(h)$ ± ε, ε = {eps:g}"
    axes.fill_between(rank, true - eps, true + eps, color=style.VERMILION, alpha=0.16, lw=0, label=band)
    axes.plot(rank, rows["empirical_risk"], "o", color=style.BLUE, ms=4, label="empirical risk $L_S(h)$")
    axes.set(
        xlabel="rules h of the class, in order of test risk", ylabel="risk, 0-1 loss", ylim=(-0.02, 1.02)
    )
    return True
