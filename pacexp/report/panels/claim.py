"""One bound at one point: how far each trial lands from it."""

import numpy as np
from matplotlib.axes import Axes

from pacexp._core.schema import Column
from pacexp.report import style
from pacexp.store.data import ResultData

_BARS = 20


def draw(axes: Axes, result: ResultData) -> bool:
    if len(result.audit) != 1 or result.trials.empty:
        return False
    row, trials = result.audit.iloc[0], result.trials
    loss, audited = row["loss"], row["audited"]
    slack, bound = (Column(row["bound"], loss, kind).label for kind in ("slack", "bound"))
    claimed = trials.get(slack, trials[bound])
    overshoot = (trials.get(Column(audited, loss).label, trials.get(audited)) - claimed).to_numpy(float)
    if not len(finite := overshoot[np.isfinite(overshoot)]):
        return False

    # An edge at 0 keeps the trials on either side of the bound in separate bars.
    width = (np.ptp([*finite, 0]) or 1) / _BARS
    steps, counts = np.unique(np.ceil(finite / width - 1e-6), return_counts=True)
    for side, colour, label in ((steps <= 0, style.BLUE, "at most"), (steps > 0, style.VERMILION, "above")):
        if side.any():
            share = counts[side] / len(overshoot)
            label = f"{label} the bound: {100 * share.sum():.3g}%"
            if row["mode"] == "HP" and colour == style.VERMILION:
                label += f" ({100 * row['delta']:.2g}% allowed)"
            axes.bar((steps[side] - 0.5) * width, share, 0.94 * width, color=colour, label=label)
    axes.axvline(0, color=style.INK, linestyle="--", linewidth=1.8)
    if row["mode"] not in ("HP", "SURE") and len(finite) == len(overshoot):
        axes.axvline(finite.mean(), color=style.GREEN, label="the mean, of which it speaks")
    if 0 < counts[steps > 0].sum() < 0.02 * len(overshoot):
        # Rare failures would be too low to see.
        axes.set_yscale("log")
    axes.locator_params(axis="x", nbins=6)
    axes.set(xlabel=f"{audited.replace('_', ' ')} − bound", ylabel="share of trials")
    return True
