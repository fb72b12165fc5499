"""A tile for each labeling of a shattered set, shaded where a rule that gives it says +1."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from pacexp.report import style
from pacexp.store.data import ResultData

_SIDE = 0.92


def draw(axes: Axes, result: ResultData) -> bool:
    points, rules = result.tables.get("shattered_points"), result.tables.get("shattered_rules")
    if points is None or rules is None or points.empty:
        return False
    planar = "x2" in points and bool(points["x2"].notna().any())
    tiles, shade = points["tile"].nunique(), to_rgba(style.colour(1), 0.2)
    columns = math.ceil(math.sqrt(1.4 * tiles)) if planar else math.ceil(tiles / 6)
    rows = math.ceil(tiles / columns)

    def across_tile(values: np.ndarray, axis: str) -> np.ndarray:
        return _SIDE * (values - rules[axis].min()) / (rules[axis].max() - rules[axis].min())

    for tile, own in points.groupby("tile"):
        row, column = divmod(tile, columns) if planar else divmod(tile, rows)[::-1]
        left, bottom, height = column, -row, _SIDE if planar else 0.7
        region = rules[rules["tile"] == tile]
        if len(region):
            scores = region["score"].to_numpy().reshape(region["x1"].nunique(), -1).T
            scores = scores if planar else scores.repeat(2, 0)
            across = np.linspace(left, left + _SIDE, scores.shape[1])
            up = np.linspace(bottom, bottom + height, len(scores))
            axes.contourf(across, up, scores, [-1e-300, math.inf], colors=[shade])
        realized = own["realized"].all()
        edge = {"edgecolor": "#BBBBBB"} if realized else {"edgecolor": style.INK, "linewidth": 2.5}
        axes.add_patch(Rectangle((left, bottom), _SIDE, height, fill=False, **edge))
        x = left + across_tile(own["x1"].to_numpy(), "x1")
        y = bottom + (across_tile(own["x2"].to_numpy(), "x2") if planar else np.full(len(x), height / 2))
        for label, marker, colour in ((-1, "o", style.colour(0)), (1, "^", style.colour(1))):
            chosen = own["label"].to_numpy() == label
            axes.plot(
                x[chosen],
                y[chosen],
                marker,
                color=colour,
                markersize=9,
                label=f"y = {label:+}".replace("-", "−"),
            )

    axes.fill_between([], [], color=shade, linewidth=0, label="a rule of the class says +1")
    if not points["realized"].all():
        failure = "one point more: no rule gives these labels"
        axes.fill_between([], [], facecolor="none", edgecolor=style.INK, linewidth=2.5, label=failure)
    axes.set(xlim=(-0.04, columns - 0.04), ylim=(0.96 - rows, 0.96), aspect="equal" if planar else "auto")
    axes.set_axis_off()
    return True
