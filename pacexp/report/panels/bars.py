"""Draw panels of bars: certificates, sample sizes, and histograms over the trials."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pacexp._core.errors import require_number
from pacexp._core.schema import Column
from pacexp._core.wording import counted, percent, rounded_up
from pacexp.report import style
from pacexp.report.selection import number_text, split
from pacexp.report.words import readable
from pacexp.store.data import ResultData

_PART_COLOURS = {"held-out": style.BLUE, "training": style.AMBER}
_MOST_BARS_A_GOAL = 3
Bar = tuple[str, float, str, str]
_ENOUGH_HERE = style.GREEN, "enough on this distribution"
_BINS_TO_EPS = 10
_CLAIM_BINS = 20


def draw_certificate(axes: Axes, result: ResultData, most: int = 4) -> bool:
    """Draw each of the first `most` bounds as a bar from the observed error rate to the certified one."""
    if "bounds" not in result.tables or result.tables["bounds"].empty:
        return False
    table = result.tables["bounds"].head(most).reset_index(drop=True)
    observed, loss = table["errors"] / table["rows"], result.summary["loss"].iloc[0]
    own = result.info.get("losses", {}).get(loss)
    for part, rows in table.groupby("part", sort=False):
        deltas = [f"{delta:.2g}" for delta in rows["delta"]]
        shared = len(set(deltas)) == 1
        at = f"{'each ' * (len(rows) > 1)}at δ = {deltas[0]}" if shared else f"at δ = {' and '.join(deltas)}"
        label = f"{part} bounds, {at}"
        if own is None and len(rows[["errors", "rows"]].drop_duplicates()) == 1:
            counts = f"{counted(rows['errors'].iloc[0], 'error')} in {rows['rows'].iloc[0]:,} {part} rows"
            label = label.replace(f"{part} bounds", counts)
        left, height = observed[rows.index], min(0.45, 0.2 * len(table))
        axes.barh(
            rows.index,
            rows["upper"] - left,
            height,
            left,
            color=_PART_COLOURS[str(part)],
            label=readable(label),
        )
    quantity = "error rate" if own is None else f"mean {own['title']}"
    axes.plot(observed, table.index, "o", color=style.INK, ms=10, clip_on=False, label=f"observed {quantity}")
    if "test_error" in table:
        axes.plot(
            table["test_error"],
            table.index,
            "D",
            color=style.VERMILION,
            ms=10,
            mec="white",
            label="test risk",
        )
    for risk in result.select({"loss": "zero_one", "quantity": "test_risk"}).summary["mean"]:
        axes.axvline(risk, color=style.VERMILION, label="test risk")
    for position, upper in enumerate(table["upper"]):
        text = f"≤ {percent(upper) if own is None else rounded_up(upper)}"
        text = text if upper < (1 if own is None else own["trivial_risk"]) else "vacuous"
        axes.annotate(text, (upper, position), (8, 0), textcoords="offset points", va="center")
    axes.set_yticks(table.index, table["bound"].map(readable))
    end = table["upper"].max()
    start = min(0, observed.min())
    axes.set(xlim=(start, end + 0.16 * (end - start)), ylim=(len(table) - 0.3, -0.7), xlabel=quantity)
    if own is None:
        axes.set_xticks([tick for tick in axes.get_xticks() if tick <= min(1, 1.16 * end)])
        axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    axes.grid(axis="y", visible=False)
    return True


def _bars(result: ResultData, goal: str) -> list[Bar]:
    """Return the name, length, colour and legend entry of each of a goal's bars."""
    guaranteed, lower = (result.select({"goal": goal}).tables[name] for name in ("guaranteed", "lower"))
    bars = []
    if len(lower):
        bars.append(("lower bound", lower["m"].max(), style.PURPLE, "needed on the worst distribution"))
    ordered = guaranteed.sort_values("m")
    leading = pd.concat([ordered[:1], ordered[1:][ordered["textbook"][1:].astype(bool)]])[:_MOST_BARS_A_GOAL]
    shown = ordered.iloc[:: max(1, len(ordered) // _MOST_BARS_A_GOAL)] if goal == "nonuniform" else leading
    look = _ENOUGH_HERE if goal == "risk" else (style.AMBER, "enough for every distribution")
    return bars + [(row["title"], row["m"], *look) for _, row in shown.iterrows()]


def _lanes(result: ResultData, goals: Mapping[str, str]) -> dict[str, list[Bar]]:
    lanes = {statement: _bars(result, goal) for goal, statement in goals.items()}
    for row in result.tables["answers"].to_dict("records"):
        if pd.notna(row.get("simulated")):
            lanes[f"here: risk within ε of {row['against']}"] = [
                ("simulated", row["simulated"], *_ENOUGH_HERE)
            ]
    return {statement: bars for statement, bars in lanes.items() if bars}


def draw_sizes(axes: Axes, result: ResultData, goals: Mapping[str, str]) -> bool:
    """Draw the sample sizes of each goal on a logarithmic axis, from what is needed to what is enough."""
    ticks: dict[float, str] = {}
    place, longest, named = 0.0, 1.0, set()
    for statement, bars in _lanes(result, goals).items():
        axes.text(
            0.01,
            place,
            statement,
            transform=axes.get_yaxis_transform(),
            va="center",
            size="medium",
            weight="bold",
        )
        for name, m, colour, legend in bars:
            place += 1
            axes.barh(place, m, 0.75, color=colour, label="_" if legend in named else legend)
            axes.annotate(
                number_text(m), (m, place), (4, 0), textcoords="offset points", va="center", size="medium"
            )
            ticks[place], longest = name, max(longest, m)
            named.add(legend)
        place += 1.2
    if not ticks:
        return False
    axes.set_yticks(list(ticks), list(ticks.values()), size="small")
    axes.set(xscale="log", xlim=(1, 3 * longest**1.2), ylim=(place - 0.5, -0.7), xlabel="sample size m")
    axes.locator_params(axis="x", numticks=6)
    axes.grid(False, axis="y")
    return True


def draw_histogram(
    axes: Axes, result: ResultData, eps: float, delta: float, x_top: float | None = None
) -> bool:
    """Draw the test risk over the samples at the panel's last point, with the ε and δ of the PAC definition.

    The last bar holds every risk beyond `x_top`.
    """
    eps, delta = require_number("eps", eps, 0, ends="()"), require_number("delta", delta, 0, 1, "()")
    column = next((name for name in result.trials if name.rpartition("/")[2] == "test_risk"), None)
    if column is None or result.trials.empty:
        return False
    *_, (setting, rows) = split(result.trials, [key for key in result.keys if key in result.trials])
    risks, width = rows[column].to_numpy(), eps / _BINS_TO_EPS
    count = int(np.clip(np.ceil((x_top or risks.max()) / width), 1.2 * _BINS_TO_EPS, 200))
    # A bar holds its right end, so a risk of exactly ε is no failure.
    bins = np.clip(np.ceil(risks / width - 1e-9) - 1, 0, count - 1).astype(int)
    shares, lefts = np.bincount(bins, minlength=count) / len(risks), width * np.arange(count)
    for part, colour, label in (
        (slice(_BINS_TO_EPS), style.VERMILION, "approximately correct: risk ≤ ε"),
        (slice(_BINS_TO_EPS, None), style.INK, "failed: risk > ε"),
    ):
        axes.bar(lefts[part], shares[part], width, align="edge", color=colour, ec="white", label=label)
    axes.axvline(eps, color=style.GREY, linestyle="--", label=f"ε = {eps:g}")
    failed = (bins >= _BINS_TO_EPS).mean()
    verdict = f"{failed:.1%} of samples fail:\n{'at most' if failed <= delta else 'more than'} δ = {delta:g}"
    axes.annotate(verdict, (eps, 0.8), (10, 0), axes.get_xaxis_transform(), "offset points")
    axes.set(xlabel="test risk", ylabel=f"share of {len(risks):,} samples", xlim=(0, count * width))
    axes.set_title(f"m = {number_text(setting['m'])}")
    return True


def draw_claim(axes: Axes, result: ResultData) -> bool:
    """Draw a histogram of how far each trial lands from one bound at one point."""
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
    width = (np.ptp([*finite, 0]) or 1) / _CLAIM_BINS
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
