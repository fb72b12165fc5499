"""A sample in one or two dimensions, with the learned rule and the Bayes rule."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from scipy.ndimage import gaussian_filter

from pacexp.report import style
from pacexp.store.data import ResultData

_LINES = {"learned": ("learned rule", style.INK, "-"), "bayes": ("Bayes rule", style.GREEN, "--")}


def _class_index(labels: pd.Series, classes: int) -> np.ndarray:
    return (labels > 0 if classes == 2 else labels).to_numpy(int)


def scatter(
    axes: Axes, sample: pd.DataFrame, height: pd.Series, classes: int, size: int | None = None
) -> None:
    size = size or (30 if len(sample) <= 250 else 14)
    indices = _class_index(sample["y"], classes)
    for index in np.unique(indices):
        label = ("y = −1", "y = +1")[index] if classes == 2 else f"class {index}"
        own = indices == index
        marker = "o^sDv"[index % 5]
        axes.scatter(
            sample["x1"][own],
            height[own],
            size,
            style.colour(index),
            marker=marker,
            alpha=0.75,
            lw=0,
            label=label,
        )


def _draw_line(
    axes: Axes, sample: pd.DataFrame, rule: pd.DataFrame, rules: list[str], classes: int, discrete: bool
) -> None:
    if classes:
        # Spreading the points a little shows how many share a place.
        scatter(
            axes, sample, sample["y"] + np.random.default_rng(0).uniform(-0.12, 0.12, len(sample)), classes
        )
        axes.set_yticks([-1, 1] if classes == 2 else range(classes))
    else:
        axes.scatter(sample["x1"], sample["y"], 34, style.BLUE, alpha=0.8, lw=0, label="sample")
        low, high = sample["y"].min(), sample["y"].max()
        pad = 0.4 * (high - low) or 1
        axes.set_ylim(low - pad, high + pad)
    for name in rules:
        label, colour, dashes = _LINES[name]
        if not discrete:
            axes.plot(rule["x1"], rule[name], color=colour, linestyle=dashes, label=label)
            continue
        # Each rule's labels get a lane of their own, beside the sample's.
        lane = 0.14 * (2 + rules.index(name)) * np.where(rule[name] > 0, -1, 1) * bool(classes)
        axes.plot(rule["x1"], rule[name] + lane, "|", color=colour, markersize=11, mew=2.5, label=label)
        pad = 0.02 * (np.ptp(rule["x1"]) or 1)
        axes.set_xlim(rule["x1"].min() - pad, rule["x1"].max() + pad)
    axes.set(xlabel="x", ylabel="y")


def _border(regions: np.ndarray, index: int) -> np.ndarray:
    """A surface whose level ½ parts a class from the lower ones. The blur turns a staircase into a line."""
    return np.ma.masked_where(regions > index, gaussian_filter((regions == index).astype(float), 1))


def _draw_plane(axes: Axes, sample: pd.DataFrame, rule: pd.DataFrame, rules: list[str], classes: int) -> None:
    side = round(len(rule) ** 0.5)
    x1, x2 = (rule[name].to_numpy().reshape(side, side) for name in ("x1", "x2"))
    extent = (x1.min(), x1.max(), x2.min(), x2.max())
    if classes:
        regions = {name: _class_index(rule[name], classes).reshape(side, side) for name in rules}
        tints = to_rgba_array([style.colour(index) for index in range(classes)], alpha=0.12)
        axes.imshow(tints[regions["learned"].T], extent=extent, origin="lower", aspect="auto")
        scatter(axes, sample, sample["x2"], classes)
    else:
        axes.scatter(
            sample["x1"], sample["x2"], 24, sample["y"], cmap="coolwarm", label="sample, coloured by y"
        )
    for name in rules:
        label, colour, dashes = _LINES[name]
        surfaces: list[tuple[np.ndarray, Any]]
        if name == "learned" and classes == 2 and rule["score"].nunique() > side and np.ptp(regions[name]):
            surfaces = [(rule["score"].to_numpy().reshape(side, side), [0])]
        elif classes:
            surfaces = [(_border(regions[name], index), [0.5]) for index in np.unique(regions[name])[1:]]
        else:
            surfaces = [
                (rule[name].to_numpy().reshape(side, side), np.unique(sample["y"].quantile([0.2, 0.5, 0.8])))
            ]
        for surface, levels in surfaces:
            axes.contour(x1, x2, surface, levels, colors=colour, linestyles=dashes, linewidths=2)
        axes.plot([], [], color=colour, linestyle=dashes, label=label)
    axes.grid(False)
    axes.set(xlabel="x₁", ylabel="x₂")


def draw(axes: Axes, result: ResultData, classes: int, discrete: bool = False) -> bool:
    sample, rule = result.tables.get("picture_sample"), result.tables.get("picture_rule")
    if sample is None or rule is None or sample.empty:
        return False
    rules = [name for name in _LINES if name in rule and rule[name].notna().all()]
    planar = "x2" in sample and sample["x2"].notna().all()
    if planar:
        _draw_plane(axes, sample, rule, rules, classes)
    else:
        _draw_line(axes, sample, rule, rules, classes, discrete)
    return True
