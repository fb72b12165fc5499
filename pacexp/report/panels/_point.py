"""A curve panel that has only one point: a bar for each quantity and each bound."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pacexp._core.schema import UPPER_MODES
from pacexp.report import style
from pacexp.report.description import bound_label
from pacexp.report.series import CurveOptions, Curves


def band_ends(rows: pd.DataFrame, band: str) -> tuple[pd.Series, pd.Series]:
    if band == "spread":
        return rows["q05"], rows["q95"]
    return rows["mean"] - 2 * rows["stderr"], rows["mean"] + 2 * rows["stderr"]


def draw(axes: Axes, curves: Curves, options: CurveOptions, label: str) -> None:
    (series,), band = curves.series, options.band or "spread"
    measured = {name: series.quantities[name] for name in options.quantities if name in series.quantities}
    bounds = sorted(series.bounds.items(), key=lambda pair: pair[1][options.statistic].iloc[0])
    names = [options.labels.get(name, series.label(name)) for name in measured]
    names += [options.labels.get(name, bound_label(curves.declared.loc[name])) for name, _ in bounds]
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
        low, high = band_ends(spread, band)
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
