"""What the two decompositions of risk share: their panels, and their treatment of heavy tails."""

import math
from typing import Any

import pandas as pd

from pacexp.engine.sampling import Source
from pacexp.learners.base import Learner
from pacexp.measures.tails import tail_index
from pacexp.report.selection import series_name, varying
from pacexp.store.layout import Panel

#: The axis stops at this multiple of the largest median, so that rare wild fits do not flatten the rest.
_HEADROOM = 1.6
_TAIL_NOTES = {
    "infinite mean": "The expected risk is infinite at {}. The median describes a typical sample there.",
    "heavy": "Rare samples dominate the mean risk at {}. A finite standard error there understates.",
}
#: The terms that have the tails of the risk.
_UNBOUNDED = ("total", "variance", "estimation_error")


def with_infinite_moments(terms: dict[str, Any], source: Source, learner: Learner, m: int) -> dict[str, Any]:
    """Put ∞ in place of the terms and standard errors that are known to be infinite.

    An average over trials is finite all the same, and estimates nothing there.
    """
    order, infinite = tail_index(source.distribution, learner, m, source.dim), []
    if order <= 2:
        infinite += [f"{name}_stderr" for name in _UNBOUNDED]
    if order <= 1:
        infinite += [*_UNBOUNDED, "bias_squared_stderr"]
    return {name: math.inf if name in infinite else value for name, value in terms.items()}


def infinite_statistics(row: dict[str, Any]) -> dict[str, float]:
    """Return the statistics of the risk that are ∞ in a row of `decomposition`, for the summary."""
    columns = {"mean": "total", "stderr": "total_stderr"}
    return {statistic: math.inf for statistic, column in columns.items() if row[column] == math.inf}


def decomposition_panels(
    table: pd.DataFrame, keys: list[str], remark: str = "", **options: Any
) -> list[Panel]:
    """Return panels of the terms against the first swept parameter or m, one for each other setting."""
    x = keys[2] if len(keys) > 2 else "m"
    others = [key for key in keys if key != x]
    ordinary = table[table["tails"] == "ordinary"]
    scale = table if ordinary.empty else ordinary
    highest = 1.08 * (scale["total"] + 2 * scale["total_stderr"].fillna(0)).max()
    top = min(highest, _HEADROOM * scale["median_total"].max()) or highest or 1
    options |= {"x": x, "medians": len(ordinary) < len(table), "y_top": float(top)}
    settings = table[others].drop_duplicates().to_dict("records")
    return [Panel("decomposition", series_name(where) + remark, where, options) for where in settings]


def tail_notes(table: pd.DataFrame, keys: list[str]) -> list[str]:
    """Return a sentence for each kind of heavy tail, which names the points that have it."""
    notes = []
    for kind, note in _TAIL_NOTES.items():
        rows = table.loc[table["tails"] == kind, varying(table, keys) or keys].to_dict("records")
        places = [series_name(row) for row in rows]
        if places:
            more = f" and {len(places) - 4} more" if len(places) > 4 else ""
            notes.append(note.format("; ".join(places[:4]) + more))
    return notes
