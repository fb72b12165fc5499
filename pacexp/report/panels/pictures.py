"""Picture one object: a learned rule, halfspaces, a shattered set, a network, densities or losses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.patches import Rectangle

from pacexp.report import style
from pacexp.report.words import readable
from pacexp.store.data import ResultData

_RULE_LOOKS = {"learned": ("learned rule", style.INK, "-"), "bayes": ("Bayes rule", style.GREEN, "--")}
_SIGNS = ("y = −1", "y = +1")
_TILE_SIDE = 0.92
_MOST_NUMBERED_EDGES = 24
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def _class_index(labels: pd.Series, classes: int) -> np.ndarray:
    return (labels > 0 if classes == 2 else labels).to_numpy(int)


def _scatter_sample(
    axes: Axes, sample: pd.DataFrame, height: pd.Series, names: Sequence[str], size: int | None = None
) -> None:
    size = size or (30 if len(sample) <= 250 else 14)
    indices = _class_index(sample["y"], len(names))
    for index in np.unique(indices):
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
            label=names[index],
        )


def _draw_rule_on_line(
    axes: Axes,
    sample: pd.DataFrame,
    rule: pd.DataFrame,
    rules: list[str],
    names: Sequence[str],
    discrete: bool,
) -> None:
    if classes := len(names):
        # Spreading the points a little shows how many share a place.
        _scatter_sample(
            axes, sample, sample["y"] + np.random.default_rng(0).uniform(-0.12, 0.12, len(sample)), names
        )
        axes.set_yticks([-1, 1] if classes == 2 else range(classes))
    else:
        axes.scatter(sample["x1"], sample["y"], 34, style.BLUE, alpha=0.8, lw=0, label="sample")
        low, high = sample["y"].min(), sample["y"].max()
        pad = 0.4 * (high - low) or 1
        axes.set_ylim(low - pad, high + pad)
    for name in rules:
        label, colour, dashes = _RULE_LOOKS[name]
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
    """Return a surface whose level ½ parts a class from the lower ones.

    The blur turns a staircase into a line.
    """
    from scipy.ndimage import gaussian_filter  # It is slow to load, and few figures need it.

    return np.ma.masked_where(regions > index, gaussian_filter((regions == index).astype(float), 1))


def _draw_rule_in_plane(
    axes: Axes, sample: pd.DataFrame, rule: pd.DataFrame, rules: list[str], names: Sequence[str], shaded: bool
) -> None:
    side, classes = round(len(rule) ** 0.5), len(names)
    x1, x2 = (rule[name].to_numpy().reshape(side, side) for name in ("x1", "x2"))
    extent = (x1.min(), x1.max(), x2.min(), x2.max())
    if classes:
        regions = {name: _class_index(rule[name], classes).reshape(side, side) for name in rules}
        tints = to_rgba_array([style.colour(index) for index in range(classes)], alpha=0.12)
        axes.imshow(tints[regions["learned"].T], extent=extent, origin="lower", aspect="auto")
        _scatter_sample(axes, sample, sample["x2"], names)
        for index in np.setdiff1d(regions["learned"], _class_index(sample["y"], classes)):
            axes.fill_between([], [], color=tints[index], linewidth=0, label=names[index])
    else:
        points = axes.scatter(
            sample["x1"], sample["x2"], 24, sample["y"], cmap="coolwarm", label="sample, coloured by y"
        )
        if shaded:
            values = points.to_rgba(rule["learned"].to_numpy().reshape(side, side).T)
            axes.imshow(values, extent=extent, origin="lower", aspect="auto")
            points.set(edgecolor=style.INK, linewidth=0.6)
            axes.figure.colorbar(points, cax=axes.inset_axes((1.02, 0, 0.03, 1)))
    for name in rules:
        label, colour, dashes = _RULE_LOOKS[name]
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


def draw_rule(
    axes: Axes,
    result: ResultData,
    classes: int,
    discrete: bool = False,
    names: Sequence[str] = (),
    shaded: bool = False,
    x_label: str | None = None,
    y_label: str | None = None,
) -> bool:
    """Draw a sample in one or two dimensions, with the learned rule and the Bayes rule.

    `names` are those of the classes. If `shaded`, a regression's values colour the plane.
    """
    sample, rule = result.tables.get("picture_sample"), result.tables.get("picture_rule")
    if sample is None or rule is None or sample.empty:
        return False
    rules = [name for name in _RULE_LOOKS if name in rule and rule[name].notna().all()]
    planar = "x2" in sample and sample["x2"].notna().all()
    entries = names or (_SIGNS if classes == 2 else [f"class {index}" for index in range(classes)])
    if planar:
        _draw_rule_in_plane(axes, sample, rule, rules, entries, shaded)
    else:
        _draw_rule_on_line(axes, sample, rule, rules, entries, discrete)
        if names:
            axes.set_yticklabels(names)
    axes.set(xlabel=x_label or axes.get_xlabel(), ylabel=y_label or axes.get_ylabel())
    return True


def draw_separators(
    axes: Axes, result: ResultData, ringed: str = "", margin: bool = False, compared: bool = False
) -> bool:
    """Draw a sample in the plane with the lines w·x + b = 0 of its halfspaces, on equal axes.

    `ringed` says what the marked points are. Unless the lines are `compared`, the first is the learned rule.
    """
    sample, lines = result.tables.get("separator_sample"), result.tables.get("separators")
    if sample is None or lines is None or lines.empty:
        return False
    reach = 0.6 * max(np.ptp(sample["x1"]), np.ptp(sample["x2"])) or 1
    centres = [(sample[name].min() + sample[name].max()) / 2 for name in ("x1", "x2")]
    x1, x2 = np.meshgrid(*([centre - reach, centre + reach] for centre in centres))
    _scatter_sample(axes, sample, sample["x2"], _SIGNS, size=60 if len(sample) <= 64 else None)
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


def draw_shattered(axes: Axes, result: ResultData) -> bool:
    """Draw a tile for each labeling of a shattered set, shaded where a rule that gives it says +1."""
    points, rules = result.tables.get("shattered_points"), result.tables.get("shattered_rules")
    if points is None or rules is None or points.empty:
        return False
    planar = "x2" in points and bool(points["x2"].notna().any())
    tiles, shade = points["tile"].nunique(), to_rgba(style.colour(1), 0.2)
    columns = math.ceil(math.sqrt(1.4 * tiles)) if planar else math.ceil(tiles / 6)
    rows = math.ceil(tiles / columns)

    def across_tile(values: np.ndarray, axis: str) -> np.ndarray:
        return _TILE_SIDE * (values - rules[axis].min()) / (rules[axis].max() - rules[axis].min())

    for tile, own in points.groupby("tile"):
        row, column = divmod(tile, columns) if planar else divmod(tile, rows)[::-1]
        left, bottom, height = column, -row, _TILE_SIDE if planar else 0.7
        region = rules[rules["tile"] == tile]
        if len(region):
            scores = region["score"].to_numpy().reshape(region["x1"].nunique(), -1).T
            scores = scores if planar else scores.repeat(2, 0)
            across = np.linspace(left, left + _TILE_SIDE, scores.shape[1])
            up = np.linspace(bottom, bottom + height, len(scores))
            axes.contourf(across, up, scores, [-1e-300, math.inf], colors=[shade])
        realized = own["realized"].all()
        edge = {"edgecolor": "#BBBBBB"} if realized else {"edgecolor": style.INK, "linewidth": 2.5}
        axes.add_patch(Rectangle((left, bottom), _TILE_SIDE, height, fill=False, **edge))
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


def draw_graph(axes: Axes, result: ResultData) -> bool:
    """Draw a layered network's units and edges. A bias is an edge from a constant unit."""
    edges = result.tables.get("network_edges")
    if edges is None or edges.empty:
        return False
    layers = [rows for _, rows in edges.groupby("layer")]
    widths = [int(layers[0]["inputs"].iloc[0]), *(int(rows["units"].iloc[0]) for rows in layers)]
    size, strongest = min(30, 210 / max(widths)), edges["weight"].abs().max() or 1

    def height(layer: int, unit: Any) -> Any:
        return 1 - (unit + 0.5) / widths[layer]

    for edge in edges.to_dict("records"):
        layer, weight, bias = edge["layer"], edge["weight"], edge["source"] < 0
        start = np.array([layer + 0.35, -0.14] if bias else [layer, height(layer, edge["source"])])
        end = np.array([layer + 1, height(layer + 1, edge["target"])])
        look: dict[str, Any] = {"color": style.series_colour(int(weight < 0)), "ls": ":" if bias else "-"}
        axes.plot(*np.stack([start, end], 1), lw=0.8 + 2.2 * abs(weight) / strongest, **look)
        if len(edges) <= _MOST_NUMBERED_EDGES:
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            text = f"{weight:.2g}".replace("-", "−")
            across, up = start + 0.22 * (end - start)
            axes.text(across, up, text, ha="center", va="center", bbox=box)

    unit: dict[str, Any] = {"mfc": "white", "mec": style.INK, "mew": 1.6, "linestyle": ""}
    for layer, width in enumerate(widths):
        axes.plot(np.full(width, layer), height(layer, np.arange(width)), "o", markersize=size, **unit)
    for layer in range(len(layers)):
        axes.plot(layer + 0.35, -0.14, "s", markersize=22, **unit)
        axes.text(layer + 0.35, -0.14, "1", ha="center", va="center")
    for index in range(widths[0] if widths[0] <= 12 else 0):
        name = f"x{index + 1}".translate(_SUBSCRIPTS)
        axes.annotate(
            name, (0, height(0, index)), (-size / 2 - 6, -4), textcoords="offset points", ha="right"
        )
    axes.plot([], [], color=style.series_colour(0), label="positive weight")
    axes.plot([], [], color=style.series_colour(1), label="negative weight")
    axes.plot([], [], ":", color=style.GREY, label="bias: an edge from a constant 1")
    counts = [f"{(rows['source'] >= 0).sum()} weights + {(rows['source'] < 0).sum()} bias" for rows in layers]
    counts = [text if text.endswith(" 1 bias") else f"{text}es" for text in counts]
    axes.set_xticks(np.arange(len(layers)) + 0.5, counts, size="medium" if len(layers) <= 3 else "x-small")
    axes.set(
        xlim=(-0.2, len(layers) + 0.15), ylim=(-0.22, 1.02), yticks=[], xlabel=f"|E| = {len(edges)} edges"
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    return True


def draw_densities(axes: Axes, result: ResultData) -> bool:
    """Draw two classes' densities, each times its prior. The area under the lesser is the Bayes risk."""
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


def draw_losses(axes: Axes, result: ResultData) -> bool:
    """Draw the 0-1 loss and its convex surrogates against y·score."""
    margin = np.linspace(-2, 3, 501)
    axes.plot([-2, 0, 0, 3], [1, 1, 0, 0], color=style.INK, label="0-1 loss", zorder=3)
    logistic, hinge = np.logaddexp(0, -margin), np.maximum(0, 1 - margin)
    axes.plot(margin, logistic, color=style.series_colour(0), label="logistic loss, ln(1 + exp(−y·score))")
    axes.plot(margin, hinge, color=style.series_colour(1), label="hinge loss, max(0, 1 − y·score)")
    axes.plot(margin, logistic / np.log(2), ":", color=style.series_colour(0), label="logistic loss / ln 2")
    axes.set(xlabel="y·score: negative on a mistake", ylabel="loss", xlim=(-2, 3), ylim=(-0.05, 3))
    return True
