"""Sample sizes on a logarithmic ruler: a lane for each goal, from what is needed to what is enough."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.report.selection import number_text
from pacexp.store.data import ResultData

_MOST_BARS = 3
Bar = tuple[str, float, str, str]
_ENOUGH_HERE = style.GREEN, "enough on this distribution"


def _bars(result: ResultData, goal: str) -> list[Bar]:
    """Each bar's name, length, colour and legend entry."""
    guaranteed, lower = (result.select({"goal": goal}).tables[name] for name in ("guaranteed", "lower"))
    bars = []
    if len(lower):
        bars.append(("lower bound", lower["m"].max(), style.PURPLE, "needed on the worst distribution"))
    ordered = guaranteed.sort_values("m")
    leading = pd.concat([ordered[:1], ordered[1:][ordered["textbook"][1:].astype(bool)]])[:_MOST_BARS]
    shown = ordered.iloc[:: max(1, len(ordered) // _MOST_BARS)] if goal == "nonuniform" else leading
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


def draw(axes: Axes, result: ResultData, goals: Mapping[str, str]) -> bool:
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
