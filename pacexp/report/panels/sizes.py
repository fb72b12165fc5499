"""Sample sizes on a logarithmic ruler: a lane for each goal, from what is needed to what is enough."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.report.result import Result
from pacexp.report.selection import number_text

_MOST_BARS = 3


def _bars(result: Result, goal: str) -> list[tuple[str, float, str, str]]:
    """Each bar's name, length, colour and legend entry."""
    guaranteed, lower, answers = (
        result.tables[name].query("goal == @goal", local_dict={"goal": goal})
        for name in ("guaranteed", "lower", "answers")
    )
    bars = []
    if len(lower):
        bars.append(("lower bound", lower["m"].max(), style.VERMILION, "needed for the worst distribution"))
    if "simulated" in answers and pd.notna(found := answers["simulated"].max()):
        bars.append(("simulated", found, style.GREEN, "enough on this distribution"))
    ordered = guaranteed.sort_values("m")
    leading = pd.concat([ordered[:1], ordered[1:][ordered["textbook"][1:].astype(bool)]])[:_MOST_BARS]
    shown = ordered.iloc[:: max(1, len(ordered) // _MOST_BARS)] if goal == "nonuniform" else leading
    legend = "enough on this distribution" if goal == "risk" else "enough for every distribution"
    colour = style.GREEN if goal == "risk" else style.BLUE
    return bars + [(row["title"], row["m"], colour, legend) for _, row in shown.iterrows()]


def draw(axes: Axes, result: Result, goals: Mapping[str, str]) -> bool:
    ticks: dict[float, str] = {}
    place, longest, named = 0.0, 1.0, set()
    for goal, statement in goals.items():
        if not (bars := _bars(result, goal)):
            continue
        axes.text(
            0.01, place, statement, transform=axes.get_yaxis_transform(), va="center", size=12, weight="bold"
        )
        for name, m, colour, legend in bars:
            place += 1
            axes.barh(place, m, 0.75, color=colour, label="_" if legend in named else legend)
            axes.annotate(
                number_text(m), (m, place), (4, 0), textcoords="offset points", va="center", size=11
            )
            ticks[place], longest = name, max(longest, m)
            named.add(legend)
        place += 1.2
    if not ticks:
        return False
    axes.set_yticks(list(ticks), list(ticks.values()), size=11)
    axes.set(xscale="log", xlim=(1, 3 * longest**1.2), ylim=(place - 0.5, -0.7), xlabel="sample size m")
    axes.grid(False, axis="y")
    return True
