"""How much of a bound's slack the hardest case of each family needs, at each sample size."""

import numpy as np
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.report.result import Result

_NAMED = 5


def draw(axes: Axes, result: Result) -> bool:
    search = result.tables.get("search")
    if search is None or search["multiplier"].isna().all():
        return False
    finite = search["multiplier"][np.isfinite(search["multiplier"])]
    top = 1.15 * max([1.0, *finite])
    search = search.assign(multiplier=search["multiplier"].clip(upper=top))
    hardest = search.groupby(["family", "m"])["multiplier"].max()
    order = hardest.groupby("family").max().sort_values(ascending=False, kind="stable").index
    for rank, family in enumerate(order[:_NAMED]):
        axes.plot(hardest[family], "o-", color=style.colour(rank), label=family.replace("_", " "), zorder=3)
    for family in order[_NAMED:]:
        axes.plot(hardest[family], ".-", color="#BBBBBB", linewidth=1.2, label="other families")
    axes.axhline(1, color=style.INK, linestyle="--", linewidth=1.8, label="the bound as stated")
    axes.axhspan(1, 1.05 * top, color=style.VERMILION, alpha=0.07, linewidth=0, label="more slack is needed")
    style.set_axes(
        axes, search["m"], "sample size m", "multiple of the slack needed", y_range=(0, 1.05 * top)
    )
    return True
