"""Two classes' densities, each times its prior. The area under the lesser is the Bayes risk."""

import numpy as np
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.store.data import ResultData


def draw(axes: Axes, result: ResultData) -> bool:
    rows = result.tables.get("densities")
    if rows is None or rows.empty:
        return False
    x, negative, positive = (rows[name].to_numpy() for name in ("x1", "negative", "positive"))
    axes.plot(x, negative, color=style.colour(0), label="y = −1")
    axes.plot(x, positive, color=style.colour(1), label="y = +1")
    label = f"overlap: the Bayes risk, {rows['bayes_risk'].iloc[0]:.3f}"
    axes.fill_between(x, np.minimum(negative, positive), color="#BBBBBB", linewidth=0, label=label)
    for index, cut in enumerate(np.flatnonzero(np.diff(positive >= negative))):
        axes.axvline(
            x[cut : cut + 2].mean(), color=style.GREEN, ls="--", label="_" if index else "Bayes rule"
        )
    axes.set(xlabel="x₁", ylabel="P(y) · density of x₁ given y", ylim=(0, None))
    return True
