"""Draw the columns of a protocol's own tables as lines."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pacexp._core.errors import as_list
from pacexp.report import style
from pacexp.report.selection import declarations, series_name, split
from pacexp.report.series import in_words
from pacexp.report.words import readable
from pacexp.store.data import ResultData

_TERMS = {
    "bayes_risk": ("Bayes risk", "#BBBBBB"),
    "noise_variance": ("noise", "#BBBBBB"),
    "approximation_error": ("approximation error", style.SKY),
    "bias_squared": ("squared bias", style.SKY),
    "estimation_error": ("estimation error", style.AMBER),
    "variance": ("variance", style.AMBER),
}
_AXIS_LABELS = {"m": "sample size m", "k": "neighbours k"}
_FORMULAS = {
    "exact_bias_squared": ("exact squared bias", style.INDIGO),
    "exact_variance": ("exact variance, σ²/k", style.PURPLE),
}


def _column_colour(column: str, columns: list[str], dashed: Sequence[str]) -> str:
    """Return the colour that a curve panel would give the column. Dashed lines are those of the theory."""
    if column == "bayes_risk":
        return style.INK
    alike = [each for each in columns if (each in dashed) == (column in dashed)]
    position = [each for each in alike if each not in style.RISK_COLOURS or each == column].index(column)
    return style.series_colour(position) if column in dashed else style.quantity_colour(column, position)


def draw_lines(
    axes: Axes,
    result: ResultData,
    table: str,
    x: str,
    y: str | Sequence[str],
    by: str | Sequence[str] = (),
    interval: Mapping[str, Sequence[str]] | None = None,
    dashed: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    log_x: bool | None = None,
    log_y: bool = False,
    y_range: Sequence[float | None] | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    least: str | None = None,
) -> bool:
    """Draw the columns `y` of a table against `x`, with a line for each value of `by`.

    `interval` names the two columns that bound a column's band. The minimum of `least` is ringed.
    """
    rows, labels = result.tables.get(table), labels or {}
    if rows is None or x not in rows:
        return False
    columns = [column for column in as_list(y) if column in rows and rows[column].notna().any()]
    lines, titles = 0, declarations(result)["title"]
    bounds = {each: each.partition("/")[2] for each in columns if each.startswith(("bound/", "guaranteed/"))}
    for setting, group in split(rows, as_list(by)):
        for column in columns:
            line = group[group[column].notna()].sort_values(x)
            if line.empty:
                continue
            names = [v if isinstance(v, str) else series_name({key: v}) for key, v in setting.items()]
            texts = [labels.get(name, readable(name)) for name in names]
            if len(columns) > 1 or not setting:
                texts.append(labels.get(column, column.replace("_", " ")))
            look: dict[str, Any] = {
                "color": style.series_colour(lines) if setting else _column_colour(column, columns, dashed)
            }
            if bounds and column in dashed and not setting:
                # A line that is no bound must not take the colour of one.
                name = bounds.get(column, column)
                look = style.bound_look(
                    axes.figure, name, titles.get(name, name), in_ink=column not in bounds
                )
            look.setdefault("linestyle", ":" if column == "bayes_risk" else "--" if column in dashed else "-")
            marker = "o" if look["linestyle"] == "-" and len(line) <= 40 else ""
            axes.plot(line[x], line[column].astype(float), marker=marker, label=", ".join(texts), **look)
            lines += 1
            if column in (interval or {}):
                low, high = (line[end].astype(float) for end in (interval or {})[column])
                axes.fill_between(line[x], low, high, color=look["color"], alpha=0.18, linewidth=0)
            if column == least:
                ring: dict[str, Any] = {
                    "color": style.INK,
                    "markerfacecolor": "none",
                    "markersize": 17,
                    "markeredgewidth": 2,
                }
                axes.plot(*line[[x, column]].iloc[line[column].argmin()], "o", label="its minimum", **ring)
    if lines:
        y_label = y_label or (labels.get(columns[0], columns[0]) if len(columns) == 1 else "")
        style.set_axes(axes, rows[x].dropna(), x_label or in_words(x), y_label, log_x, log_y, y_range)
    return lines > 0


def draw_decomposition(
    axes: Axes,
    result: ResultData,
    x: str,
    quantities: Sequence[str],
    stacked: bool = False,
    medians: bool = False,
    y_top: float | None = None,
) -> bool:
    """Draw the terms of the risk that `quantities` names, as lines or stacked bars, with their sum."""
    rows = result.tables.get("decomposition")
    if rows is None or rows.empty or x not in rows:
        return False
    rows = rows.dropna(axis="columns", how="all")
    terms = [name for name in quantities if name in _TERMS]
    spaced = not stacked and pd.api.types.is_numeric_dtype(rows[x])
    places = rows[x].to_numpy() if spaced else np.arange(len(rows))
    means = rows[[*terms, "total"]].where(rows["tails"] != "infinite mean")
    estimated = "best_risk_method" in rows and (rows["best_risk_method"] == "estimate").any()

    for index, name in enumerate(terms):
        label, colour = _TERMS[name]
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

    style.set_axes(axes, places, _AXIS_LABELS.get(x, x), "expected risk", None if spaced else False)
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


def draw_pointwise(axes: Axes, result: ResultData) -> bool:
    """Draw the noise, the squared bias and the variance at each input of one dimension."""
    rows = result.tables.get("pointwise")
    if rows is None or rows.empty:
        return False
    axes.plot(rows["x1"], rows["noise_variance"], ":", color=style.GREY, label="noise")
    for name in ("bias_squared", "variance"):
        (label, colour), margin = _TERMS[name], 2 * rows[f"{name}_stderr"]
        axes.plot(rows["x1"], rows[name], color=colour, label=label)
        axes.fill_between(
            rows["x1"], rows[name] - margin, rows[name] + margin, color=colour, alpha=0.25, lw=0
        )
    axes.fill_between([], [], [], color=style.GREY, alpha=0.25, lw=0, label="± 2 standard errors")
    axes.set(xlabel="x", ylabel="expected loss at x")
    return True


def draw_representative(axes: Axes, result: ResultData, eps: float) -> bool:
    """Draw one sample's empirical risks across a class, against the band of ε about the test risks."""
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


def draw_slack_search(axes: Axes, result: ResultData) -> bool:
    """Draw the share of a bound's slack that the hardest case of a search needs, against the sample size."""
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
