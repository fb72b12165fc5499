"""The terms of the table `decomposition`, which add up to the expected risk."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.store.data import ResultData

TERMS = {
    "bayes_risk": ("Bayes risk", "#BBBBBB"),
    "noise_variance": ("noise", "#BBBBBB"),
    "approximation_error": ("approximation error", style.SKY),
    "bias_squared": ("squared bias", style.SKY),
    "estimation_error": ("estimation error", style.AMBER),
    "variance": ("variance", style.AMBER),
}
_AXES = {"m": "sample size m", "k": "neighbours k"}
_FORMULAS = {
    "exact_bias_squared": ("exact squared bias", style.INDIGO),
    "exact_variance": ("exact variance, σ²/k", style.PURPLE),
}


def draw(
    axes: Axes,
    result: ResultData,
    x: str,
    quantities: Sequence[str],
    stacked: bool = False,
    medians: bool = False,
    y_top: float | None = None,
) -> bool:
    """Draw the terms that `quantities` names, as lines or as stacked bars, with their total."""
    rows = result.tables.get("decomposition")
    if rows is None or rows.empty or x not in rows:
        return False
    rows = rows.dropna(axis="columns", how="all")
    terms = [name for name in quantities if name in TERMS]
    spaced = not stacked and pd.api.types.is_numeric_dtype(rows[x])
    places = rows[x].to_numpy() if spaced else np.arange(len(rows))
    means = rows[[*terms, "total"]].where(rows["tails"] != "infinite mean")
    estimated = "best_risk_method" in rows and (rows["best_risk_method"] == "estimate").any()

    for index, name in enumerate(terms):
        label, colour = TERMS[name]
        label = f"{label} (estimate)" if estimated and index else label
        if stacked:
            below = means[terms[:index]].sum(axis=1)
            axes.bar(places, means[name], 0.8, below, color=colour, label=label)
        else:
            axes.plot(
                places,
                means[name],
                "o-" if index else ":",
                color=colour if index else style.GREY,
                label=label,
            )
    for name, (label, colour) in _FORMULAS.items():
        if name in rows and not stacked:
            axes.plot(places, rows[name], "x", color=colour, markersize=10, markeredgewidth=1.8, label=label)
    if not stacked:
        axes.plot(places, means["total"], color=style.VERMILION)
    # Under heavy tails a standard error understates, so those means are marked instead.
    tame = (rows["tails"] == "ordinary").to_numpy()
    margin = 2 * rows["total_stderr"].fillna(0)[tame]
    label = "test risk ± 2 standard errors"
    axes.errorbar(places[tame], means["total"][tame], margin, fmt="o", color=style.VERMILION, label=label)
    if medians:
        _mark_heavy_tails(axes, places[~tame], means["total"][~tame], rows["median_total"][~tame], y_top)

    style.set_axes(axes, places, _AXES.get(x, x), "expected risk", None if spaced else False)
    if not spaced:
        axes.set_xticks(
            places, [f"{value:g}" if isinstance(value, float) else str(value) for value in rows[x]]
        )
    axes.set_ylim(0, y_top)
    return True


def _mark_heavy_tails(
    axes: Axes, places: np.ndarray, means: pd.Series, medians: pd.Series, y_top: float | None
) -> None:
    hollow: dict[str, Any] = {
        "color": style.VERMILION,
        "markerfacecolor": "white",
        "markersize": 8,
        "zorder": 4,
    }
    axes.plot(places, means, "o", label="mean, ruled by rare samples", **hollow)
    axes.plot(places, medians, "D", color=style.INK, zorder=5, label="median")
    if (beyond := ~(means <= (y_top or np.inf)).to_numpy()).any():
        hollow |= {"transform": axes.get_xaxis_transform(), "label": "mean infinite or off the scale"}
        axes.plot(places[beyond], np.full(beyond.sum(), 0.975), "^", **hollow)
