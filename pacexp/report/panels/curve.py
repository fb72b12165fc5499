"""Draw quantities of the summary against m, a swept parameter or the training step, beside their bounds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pacexp._core.schema import UPPER_MODES, Column
from pacexp.report import style
from pacexp.report.description import bound_label
from pacexp.report.selection import loss_title, series_name, trivial_risk
from pacexp.report.series import CurveOptions, Curves, curves_of, in_words
from pacexp.report.words import relabelled
from pacexp.store.data import ResultData

_MOST_BANDS = 3
_REFERENCES = {"bayes_risk": ":", "best_risk": "-.", "best_hinge_within_norm": "-."}
_MARKERS, _BOUND_MARKERS = "osD^v", "x+1*2"
_POINTS: dict[str, Any] = {"linestyle": "", "markevery": 1, "alpha": 0.7}
_MOST_MARKERS = 40
_LANE, _MOST_LANES = 1.045, 5
_HOLLOW: dict[str, Any] = {"linestyle": "", "marker": "^", "markerfacecolor": "white", "markersize": 7}
#: A peak this many times the typical risk calls for a logarithmic scale, which stops at `_CEILING` times it.
_PEAK, _CEILING = 15, 1e4


def draw_curve(axes: Axes, result: ResultData, **given: Any) -> bool:
    options = CurveOptions(**given)
    if (curves := curves_of(result, options)) is None:
        return False
    top = options.y_range[1] if options.y_range is not None else None
    if top is not None and top > curves.trivial * _lane(_MOST_LANES + 1, options):
        # A range that reaches above the lanes asks for the values of the vacuous bounds.
        curves = replace(curves, trivial=np.inf)
    label = in_words(options.quantities[0])
    if "test_risk" in options.quantities or options.quantities[0] == "empirical_risk":
        label = f"risk, {loss_title(result, curves.loss)}"
    learners = result.select({"loss": curves.loss}).summary["learner"].unique()
    if len(learners) == 1 < result.summary["learner"].nunique():
        axes.set_title(relabelled(learners[0], options.labels))
    if curves.as_bars:
        _draw_as_bars(axes, curves, options, options.y_label or label)
        return True

    # Among several series, a series has a colour and a quantity has a line style.
    colours = style.series_colours([each.setting for each in curves.series], options.hue)
    for each, colour in zip(curves.series, colours, strict=True) if len(colours) > 1 else ():
        name = relabelled(series_name(each.setting) or "the default", options.labels)
        axes.plot([], [], color=colour, lw=7, solid_capstyle="butt", label=name)
    _draw_quantities(axes, curves, colours, options)
    lanes = _draw_bounds(axes, curves, colours, options)
    for quantity, values in curves.marks.items():
        for index, value in enumerate(values):
            name = options.marks[quantity] if index == 0 else "_"
            axes.axvline(value, color=style.GREY, linestyle="-.", linewidth=1.6, label=name)

    for index, (label_of_slope, exponent) in enumerate(options.slopes.items() if curves.numeric else ()):
        _draw_slope(axes, curves, options, exponent, label=label_of_slope, linestyle=(":", "-.")[index % 2])

    places = curves.places[np.isfinite(curves.places)] if curves.numeric else np.arange(len(curves.places))
    x_label, log_x = options.x_label or in_words(curves.x), options.log_x if curves.numeric else False
    style.set_axes(axes, places, x_label, options.y_label or label, log_x)
    if not curves.numeric:
        style.name_ticks(axes, [relabelled(name, options.labels) for name in map(str, curves.places)])
    _scale_y(axes, curves, options, lanes, trivial_risk(result, curves.loss))
    if options.each_trial:
        _count_hidden_trials(axes, curves, options)
    return True


def _count_hidden_trials(axes: Axes, curves: Curves, options: CurveOptions) -> None:
    """Say in the legend how many points have no place on the axes, such as 0 on a logarithmic one."""
    points = _drawn_rows(curves, options)[["x", options.statistic]].to_numpy(float)
    places = (axes.transScale + axes.transLimits).transform(points)
    if hidden := (~(abs(places - 0.5) <= 0.5 + 1e-9).all(axis=1)).sum():
        axes.plot([], [], linestyle="", label=f"{hidden:,} of {len(points):,} points are off the axes")


def _drawn_rows(curves: Curves, options: CurveOptions) -> pd.DataFrame:
    """Return the rows of all the series' quantities, without the bounds."""
    lines = [(name, rows) for each in curves.series for name, rows in each.quantities.items()]
    return pd.concat([rows for name, rows in lines if name in options.quantities])


def _draw_quantities(axes: Axes, curves: Curves, colours: list[Any], options: CurveOptions) -> None:
    several, statistic, banded = len(colours) > 1, options.statistic, False
    band = options.band or ("spread" if len(colours) <= _MOST_BANDS else "none")
    for position, quantity in enumerate(options.quantities):
        pairs = zip(curves.series, colours, strict=True)
        own = [(each.quantities[quantity], colour) for each, colour in pairs if quantity in each.quantities]
        if not own:
            continue
        common = len(own) == len(colours) and _all_alike([rows for rows, _ in own], statistic)
        faint = several and quantity == "empirical_risk"
        line: dict[str, Any] = {"linestyle": "-", "marker": _MARKERS[position % len(_MARKERS)], "zorder": 3}
        if quantity in _REFERENCES:
            line = {"linestyle": _REFERENCES[quantity], "linewidth": 2, "zorder": 4}
            line |= {"marker": "_", "markersize": 20} if len(curves.places) == 1 else {}
        elif faint:
            line |= {"linewidth": 1.2, "markerfacecolor": "white"}
        if quantity not in _REFERENCES and not curves.numeric:
            line |= {"linestyle": "", "markersize": 9}
        line["markevery"] = 1 + len(curves.places) // _MOST_MARKERS
        if options.each_trial and not (quantity in _REFERENCES and _is_level(own)):
            line = {"marker": "_"} | line | _POINTS
        single = (
            style.INK if quantity in _REFERENCES or several else style.quantity_colour(quantity, position)
        )
        for rows, colour in [(own[0][0], single)] if common else own:
            axes.plot(rows["x"], rows[statistic], color=colour, **line)
            banded |= not faint and _draw_band(axes, rows, band, colour, curves.numeric)
        label = options.labels.get(quantity, max((each.label(quantity) for each in curves.series), key=len))
        if statistic != "mean" and quantity not in _REFERENCES:
            label += ", a point for each trial" if options.each_trial else f", {statistic}"
        axes.plot([], [], color=single, label=label, **line)
    if banded:
        axes.fill_between([], [], [], color=style.GREY, alpha=0.25, linewidth=0, label=style.BANDS[band])


def _draw_slope(axes: Axes, curves: Curves, options: CurveOptions, exponent: float, **look: Any) -> None:
    """Draw a guide ∝ x^exponent that passes a little above the quantities."""
    rows = _drawn_rows(curves, options)
    x = np.geomspace(rows["x"][rows["x"] > 0].min(), rows["x"].max())
    scale = 1.4 * (rows[options.statistic] / rows["x"] ** exponent).max()
    axes.plot(x, scale * x**exponent, color=style.GREY, linewidth=1.8, **look)


def _is_level(lines: list[tuple[pd.DataFrame, Any]]) -> bool:
    return all(rows["mean"].nunique() == 1 for rows, _ in lines)


def _all_alike(lines: list[pd.DataFrame], statistic: str) -> bool:
    return all(np.array_equal(rows[name], lines[0][name]) for rows in lines[1:] for name in ("x", statistic))


def _draw_band(axes: Axes, rows: pd.DataFrame, band: str, colour: Any, joined: bool) -> bool:
    if band == "none" or (rows["q05"] == rows["q95"]).all():
        return False
    if joined:
        axes.fill_between(rows["x"], *_band_ends(rows, band), color=colour, alpha=0.16, linewidth=0)
    else:
        axes.vlines(rows["x"], *_band_ends(rows, band), color=colour, alpha=0.2, linewidth=12)
    return True


def _lane(number: int, options: CurveOptions) -> float:
    """Return a lane's height as a multiple of the trivial risk.

    A logarithmic axis needs them further apart.
    """
    return _LANE ** (4 * number if options.log_y else number)


def _users_label(bound: str, options: CurveOptions) -> str | None:
    return options.labels.get(Column(bound, kind="bound").quantity, options.labels.get(bound))


def _draw_bounds(axes: Axes, curves: Curves, colours: list[Any], options: CurveOptions) -> int:
    """Draw the bounds, with their vacuous stretches in lanes above the trivial risk.

    Returns the number of lanes.
    """
    several, lanes = len(colours) > 1, 0
    for position, name in enumerate(dict.fromkeys(name for each in curves.series for name in each.bounds)):
        pairs, declared = zip(curves.series, colours, strict=True), curves.declared.loc[name]
        own = [(each.bounds[name], colour) for each, colour in pairs if name in each.bounds]
        exact = declared["mode"] == "EXACT"
        line = style.bound_look(axes.figure, name, declared["title"], in_ink=several or exact)
        single, line["linewidth"] = line.pop("color"), 2.1
        if exact:
            # The simulation lies on its exact law, and would hide it.
            own = [(rows, single) for rows, _ in own]
            line |= {"linewidth": 1.5, "zorder": 6}
        if options.each_trial:
            line |= _POINTS | {"marker": _BOUND_MARKERS[position % len(_BOUND_MARKERS)]}
        common = len(own) == len(colours) and _all_alike([rows for rows, _ in own], options.statistic)
        for rows, colour in [(own[0][0], single)] if common else own:
            x, values = rows["x"].to_numpy(), rows[options.statistic].to_numpy()
            vacuous = (values >= curves.trivial) & (declared["mode"] in UPPER_MODES)
            # Where no value is trivial there is no lane, and an infinite bound leaves a gap.
            if vacuous.any() and np.isfinite(curves.trivial):
                lanes = min(lanes + 1, _MOST_LANES)
                values = np.where(vacuous, curves.trivial * _lane(lanes, options), values)
                axes.plot(x[vacuous], values[vacuous], color=colour, zorder=5, **_HOLLOW)
            if options.each_trial:
                axes.plot(x[~vacuous], values[~vacuous], color=colour, **line)
            elif curves.numeric:
                axes.plot(x, values, color=colour, marker="_" if len(x) == 1 else "", markersize=14, **line)
            else:
                axes.hlines(values, x - 0.3, x + 0.3, color=colour, **line)
        label = _users_label(name, options)
        textbook = options.picks_bounds and declared["textbook"] and declared["mode"] in UPPER_MODES
        axes.plot([], [], color=single, label=label or bound_label(declared, textbook=textbook), **line)
    if lanes:
        axes.plot([], [], color=style.GREY, label=f"vacuous: bound ≥ {curves.trivial:.3g}", **_HOLLOW)
    return lanes


def _scale_y(axes: Axes, curves: Curves, options: CurveOptions, lanes: int, trivial: float) -> None:
    """Set the y axis. It turns logarithmic for a high peak, unless the peak stays near the `trivial` risk."""
    drawn = _drawn_rows(curves, options)
    values = drawn[options.statistic][np.isfinite(drawn[options.statistic])]
    # An interpolating fit has no empirical risk but rounding, which must not set the scale.
    true = values[~drawn["quantity"].isin(["empirical_risk", *_REFERENCES])]
    typical, highest = true.median(), max(values.max(), 0)
    peaked = options.on_risk and typical > 0 and true.max() > _PEAK * typical
    peaked = peaked and (true.max() > 3 * trivial or np.isinf(trivial))
    log_y = peaked if options.log_y is None else options.log_y and axes.dataLim.ymax > 0
    if log_y:
        axes.set_yscale("log")
        if (
            options.on_risk
            and values.min() < 1e-9 * typical
            and (clear := values[values >= 1e-9 * typical]).size
        ):
            axes.set_ylim(clear.min() / 2, 2 * axes.dataLim.ymax)
    if lanes:
        top = curves.trivial * _lane(lanes + 1, options)
        axes.set_ylim(top=max(top, 1.5 * curves.trivial if log_y else 0, 1.05 * highest))
        # Where a risk rises above the lanes, the axis resumes there.
        top = top if highest > top else axes.get_ylim()[1]
        axes.axhspan(curves.trivial, top, color="#F0F0F0", zorder=0, linewidth=0, gid=style.STRIP)
    if not log_y and (options.on_risk or axes.get_ylim()[0] < 0) and drawn["q05"].min() >= 0:
        axes.set_ylim(bottom=-0.01 * axes.get_ylim()[1])
    if options.y_range is not None:
        axes.set_ylim(*options.y_range)
    elif peaked and options.log_y is None:
        axes.set_ylim(
            max(true[true > 0].min() / 30, axes.get_ylim()[0]), 2 * min(highest, _CEILING * typical)
        )
        if len(beyond := drawn["x"][drawn[options.statistic] > axes.get_ylim()[1]]):
            look: dict[str, Any] = {
                "transform": axes.get_xaxis_transform(),
                "color": style.INK,
                "label": "off the scale",
            }
            axes.plot(beyond, np.full(len(beyond), 0.975), **_HOLLOW | look)


def _band_ends(rows: pd.DataFrame, band: str) -> tuple[pd.Series, pd.Series]:
    if band == "spread":
        return rows["q05"], rows["q95"]
    return rows["mean"] - 2 * rows["stderr"], rows["mean"] + 2 * rows["stderr"]


def _draw_as_bars(axes: Axes, curves: Curves, options: CurveOptions, label: str) -> None:
    """Draw a panel that has only one point, with a bar for each quantity and each bound."""
    (series,), band = curves.series, options.band or "spread"
    measured = {name: series.quantities[name] for name in options.quantities if name in series.quantities}
    bounds = sorted(series.bounds.items(), key=lambda pair: pair[1][options.statistic].iloc[0])
    names = [options.labels.get(name, series.label(name)) for name in measured]
    names += [_users_label(name, options) or bound_label(curves.declared.loc[name]) for name, _ in bounds]
    rows = pd.concat([*measured.values(), *(own for _, own in bounds)], ignore_index=True)
    values, is_bound = rows[options.statistic].to_numpy(), rows.index >= len(measured)
    upper = [False] * len(measured) + [curves.declared.at[name, "mode"] in UPPER_MODES for name, _ in bounds]
    vacuous = np.array(upper) & (values >= curves.trivial)
    lengths = np.nan_to_num(np.where(vacuous, curves.trivial, values), posinf=0)

    own = [style.RISK_COLOURS.get(name, style.GREY) for name in measured]
    colours = np.where(vacuous, "#DDDDDD", own + [style.AMBER] * len(bounds))
    axes.barh(rows.index, lengths, 0.6, color=colours)
    ends = lengths.copy()
    if band != "none" and len(spread := rows[~is_bound & (rows["q05"] < rows["q95"])]):
        low, high = _band_ends(spread, band)
        axes.hlines(spread.index, low, high, style.INK, label=style.BANDS[band])
        ends[spread.index] = np.fmax(high, lengths[spread.index])
    for place, value in enumerate(values):
        text = f"{value:.3g}, vacuous" if vacuous[place] else f"{value:.3g}"
        axes.annotate(
            text, (ends[place], place), (5, 0), textcoords="offset points", va="center", size="small"
        )
    axes.set_yticks(rows.index, names, size="small")
    axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6), xscale="log" if options.log_y else "linear")
    axes.margins(x=0.4 if vacuous.any() else 0.2)
    if options.y_range is not None:
        axes.set_xlim(*options.y_range)
    axes.grid(False, axis="y")
