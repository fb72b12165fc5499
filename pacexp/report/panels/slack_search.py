"""How much of a bound's slack the hardest case of a search needs, against the sample size."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.store.data import ResultData


def draw(axes: Axes, result: ResultData) -> bool:
    search = result.tables.get("search")
    if search is None or search["multiplier"].isna().all():
        return False
    cases = pd.concat([search, result.tables.get("follow_up")], ignore_index=True)
    needed = cases["multiplier"]
    top = 1.15 * max([1.0, *needed[np.isfinite(needed)]])
    own = cases["delta"] == cases["delta"].iloc[0] if "delta" in cases else needed.notna()
    hardest = needed[own].clip(upper=top).groupby(cases["m"]).max()
    (line,) = axes.plot(hardest.index, hardest, "o-", color=style.BLUE, clip_on=False, zorder=3)
    if (others := needed[~own]).max() > needed[own].max():
        line.set_label(f"at δ = {cases['delta'].iloc[0]:g}")
        case = cases.loc[others.idxmax()]
        label = f"at δ = {case['delta']:g}"
        axes.plot(case["m"], min(top, case["multiplier"]), "D", color=style.PURPLE, markersize=9, label=label)
    axes.axhline(1, color=style.INK, linestyle="--", linewidth=1.8)
    axes.axhspan(1, 1.05 * top, color=style.VERMILION, alpha=0.09, linewidth=0)
    axes.annotate(
        "the bound fails",
        (0.02, 0.98),
        xycoords="axes fraction",
        va="top",
        color=style.VERMILION,
        weight="bold",
    )
    style.set_axes(
        axes, hardest.index, "sample size m", "slack needed / slack given", y_range=(0, 1.05 * top)
    )
    return True
