"""The panels and the cautions that the two decompositions of risk share."""

from typing import Any

import pandas as pd

from pacexp.report.selection import series_name, varying
from pacexp.store.layout import Panel

#: The axis stops at this multiple of the largest median, so that rare wild fits do not flatten the rest.
_HEADROOM = 1.6
_CAUTIONS = {
    "infinite mean": "The expected risk is infinite at {}. Means there estimate nothing: read the medians.",
    "heavy": "Rare samples dominate the mean risk at {}. Standard errors there understate: see the medians.",
}


def decomposition_panels(
    table: pd.DataFrame, keys: list[str], remark: str = "", **options: Any
) -> list[Panel]:
    """The terms against the first swept parameter, or m: a panel for each value of the other keys."""
    x = keys[2] if len(keys) > 2 else "m"
    others = [key for key in keys if key != x]
    tame = table[table["tails"] == "ordinary"]
    scale = table if tame.empty else tame
    highest = 1.08 * (scale["total"] + 2 * scale["total_stderr"].fillna(0)).max()
    top = min(highest, _HEADROOM * scale["median_total"].max()) or highest or 1
    options |= {"x": x, "medians": len(tame) < len(table), "y_top": float(top)}
    settings = table[others].drop_duplicates().to_dict("records")
    return [Panel("decomposition", series_name(where) + remark, where, options) for where in settings]


def tail_notes(table: pd.DataFrame, keys: list[str]) -> list[str]:
    """A sentence for each kind of tail that makes a mean misleading, naming where it occurs."""
    notes = []
    for kind, caution in _CAUTIONS.items():
        rows = table.loc[table["tails"] == kind, varying(table, keys) or keys].to_dict("records")
        places = [series_name(row) for row in rows]
        if places:
            more = f" and {len(places) - 4} more" if len(places) > 4 else ""
            notes.append(caution.format("; ".join(places[:4]) + more))
    return notes
