"""Turn a result's tables into text, for the terminal, the web page and notebooks alike."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import as_list
from pacexp._core.schema import LEAST_TRIALS_FOR_MEANS, UPPER_MODES, Column
from pacexp.report.description import VERDICTS, bound_label, free_settings, listed_bounds
from pacexp.report.selection import (
    OBJECTIVES,
    RISK_QUANTITIES,
    RISKS,
    axis_of,
    can_rank_bounds,
    declarations,
    distinguishing,
    loss_title,
    number_text,
    studies,
    unranked_bounds,
    varying,
)
from pacexp.report.series import CurveOptions, in_words
from pacexp.store.data import ResultData

_MOST_FEATURED = 5
_MOST_KEYS = 5
_HEADINGS = {
    "empirical_risk": "empirical",
    "test_risk": "test risk",
    "unseen_risk": "unseen risk",
    "bayes_risk": "Bayes",
}
_METHODS = {"exact": "exact", "quadrature": "by quadrature", "sample": "from a test sample"}
_UNRANKED = (
    f"No tightest bound is named without {LEAST_TRIALS_FOR_MEANS} independent trials, "
    "since the least of J bounds holds only at Jδ"
)
Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """Holds a table as text. Its first columns are the `keys`, and each curve runs along the key `axis`."""

    title: str
    cells: pd.DataFrame
    keys: Sequence[str] = ()
    axis: str | None = None
    remark: str = ""

    def is_numeric(self, heading: str) -> bool:
        return bool(self.cells[heading].str.fullmatch(r"-?[\d.,]+(e[-+]\d+)?( ± .+)?").any())

    def thinned(self, most: int) -> "Table":
        """Drop points along the axis to leave about `most` rows. Every curve keeps its last row."""
        if len(self.cells) <= most:
            return self
        others = [self.cells[key] for key in self.keys if key != self.axis] if self.axis else []
        curves = [
            rows.index for _, rows in self.cells.groupby(others or np.zeros(len(self.cells)), sort=False)
        ]
        each = max(1, most // len(curves))
        kept = [
            rows[np.linspace(len(rows) - 1, 0, min(each, len(rows))).round().astype(int)] for rows in curves
        ]
        shown = self.cells.loc[np.sort(np.concatenate(kept))]
        count = f" ({len(shown)} of {len(self.cells)} rows)" if len(shown) < len(self.cells) else ""
        return replace(self, title=self.title + count, cells=shown)


def text_cells(rows: Sequence[Row]) -> pd.DataFrame:
    def text(value: Any) -> str:
        return "" if value is None or (isinstance(value, float) and np.isnan(value)) else number_text(value)

    headings = sorted(
        dict.fromkeys(heading for row in rows for heading in row), key=lambda name: name == "audit"
    )
    return pd.DataFrame([[text(row.get(name)) for name in headings] for row in rows], columns=headings)


def risk_text(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:.4f}" if 1e-4 <= abs(value) < 10 or abs(value) < 1e-9 else f"{value:.4g}"


def _panel_options(result: ResultData, study: str, loss: str) -> list[CurveOptions]:
    """Return the options of the panels that draw this study and loss, in the first figure that has any."""
    for figure in result.figures:
        found = [
            CurveOptions(**panel.options)
            if panel.kind == "curve"
            else CurveOptions(
                quantities=[*panel.options["quantities"], "test_risk"],
                statistic="median" if panel.options.get("medians") else "mean",
            )
            for panel in figure.panels
            if (panel.kind == "curve" or "quantities" in panel.options)
            and study in as_list(panel.where.get("study", study))
        ]
        if found := [options for options in found if options.loss_in(result.summary) == loss]:
            return found
    return []


def _featured_columns(result: ResultData, panels: list[CurveOptions], listed: list[str]) -> dict[str, str]:
    """Map headings to the further quantities and bounds that the panels draw or the user listed."""
    quantities = [name for options in panels for name in options.quantities if name not in RISKS]
    quantities += list(OBJECTIVES) if "step" in result.keys else []
    tested = result.audit[result.audit["verdict"] != "not_applicable"]
    own = tested["quantity"].isin(quantities) & ~tested["quantity"].isin(RISK_QUANTITIES)
    bounds = [name for options in panels for name in as_list(options.bounds)] + listed
    bounds += list(tested["bound"][own | ~tested["mode"].isin(UPPER_MODES)])
    slacks = {name for options in panels if options.as_slack for name in as_list(options.bounds)}
    present, declared = set(result.summary["quantity"]), declarations(result)
    columns = [Column(name) for name in quantities]
    for name in [name for name in bounds if name in declared.index]:
        slack = Column(name, kind="slack")
        columns.append(slack if name in slacks and slack.quantity in present else Column(name, kind="bound"))
    headings: dict[str, str] = {}
    for column in dict.fromkeys(column for column in columns if column.quantity in present):
        if len(headings) < _MOST_FEATURED or (column.kind and column.name in listed):
            heading = (
                in_words(column.name) if column.name == "objective_gap" else column.name.replace("_", " ")
            )
            if column.kind:
                heading = bound_label(declared.loc[column.name], with_delta=False)
                heading = f"ε of {heading}" if column.kind == "slack" else heading
            headings[f"{heading} [{column.name}]" if heading in headings else heading] = column.quantity
    return headings


def by_point(table: pd.DataFrame, keys: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    points = defaultdict(list)
    for row in table.to_dict("records"):
        points[tuple(None if pd.isna(row.get(key)) else row[key] for key in keys)].append(row)
    return points


def upper_bounds(numbers: dict[str, Row], audit: list[Row]) -> list[Row]:
    """Return the audit's rows for a point's upper bounds on the risk, each with its mean as `value`."""
    return [
        row | {"value": numbers[quantity]["mean"], "trials": numbers[quantity]["trials"]}
        for row in audit
        if row["mode"] in UPPER_MODES
        and row["quantity"] in RISK_QUANTITIES
        and (quantity := Column(row["bound"], kind="bound").quantity) in numbers
    ]


def without_repeats(cells: list[tuple[Row, Row]]) -> list[Row]:
    """Give one row to a learner that lacks the swept parameter, since its values are the same all along."""
    rows: list[Row] = []
    for _, group in itertools.groupby(cells, lambda cell: (cell[0].get("learner"), cell[0].get("m"))):
        own = list(group)
        setting, values = own[0]
        if "learner" in setting and all(others == values for _, others in own):
            varied = [key for key in setting if any(other.get(key) != setting[key] for other, _ in own)]
            own = [(setting | dict.fromkeys(varied, "each"), values)]
        rows += [keys | numbers for keys, numbers in own]
    return rows


def table_title(result: ResultData, loss: str) -> str:
    counts = result.select({"quantity": ["empirical_risk", "test_risk"]}).summary["trials"]
    trials = f"{counts.max():,}" if counts.nunique() == 1 else f"{counts.min():,} to {counts.max():,}"
    parts = [loss_title(result, loss) + (f", mean of {trials} trials" if counts.max() > 1 else "")]
    methods = result.trials.get(Column("test_risk_method", loss).label, pd.Series()).dropna().unique()
    if len(methods):
        parts.append("test risk " + " or ".join(_METHODS.get(name, name) for name in methods))
    if (errors := result.select({"quantity": "bayes_risk_error"}).summary["mean"]).max() > 0:
        parts.append(f"Bayes risk estimated, ± {errors.max():.1g}")
    return "; ".join(parts)


def shown_keys(result: ResultData) -> list[str]:
    """Return the keys that vary, except the settings that the learner determines."""
    risks = result.select({"quantity": RISKS}).summary
    implied = set(result.info.get("settings", [])) - set(free_settings(result))
    keys = [key for key in varying(risks, result.keys) if key not in implied]
    if len(keys) > _MOST_KEYS:
        return distinguishing(risks, result.keys)
    return keys or [key for key in result.keys if key == "m"]


def _tightest(upper: list[Row]) -> list[Row]:
    """Return the least bound on a sample's risk and the least on the mean risk, from rows sorted by value."""
    least = {row["mode"] == "EXP": row for row in reversed(upper)}
    return [least[averaged] for averaged in sorted(least)]


def _leading_cells(upper: list[Row]) -> Row:
    textbook = [{"textbook": risk_text(row["value"])} for row in upper if row["textbook"]]
    best, *averaged = _tightest(upper)
    cells = {"tightest": risk_text(best["value"]), "which": bound_label(best, with_delta=False)}
    cells |= {"on average": risk_text(averaged[0]["value"])} if averaged else {}
    return next(iter(textbook), {}) | cells


def shown_columns(part: ResultData, study: str, loss: str, listed: list[str]) -> dict[str, tuple[str, str]]:
    """Map headings to a quantity and its statistic: the risks, and what the figures or the user add."""
    panels = _panel_options(part, study, loss)
    shown = {heading: (name, "mean") for name, heading in _HEADINGS.items()}
    if any(each.statistic == "median" and "test_risk" in each.quantities for each in panels):
        shown["median test risk"] = ("test_risk", "median")
    featured = _featured_columns(part.select({"loss": loss}), panels, listed)
    return shown | {heading: (name, "mean") for heading, name in featured.items()}


def _risk_table(part: ResultData, study: str, loss: str, listed: list[str]) -> Table:
    """Tabulate the risks, the bounds and the audit's verdict at each point."""
    own, keys, shown = part.select({"loss": loss}), shown_keys(part), shown_columns(part, study, loss, listed)
    named = {Column.of(quantity).name for quantity, _ in shown.values()}
    sized = own.select({"quantity": "num_edges"}).summary["mean"].nunique() > 1
    # A result about one trained model lists its bounds in a table of its own.
    compared = own.audit[(own.audit["verdict"] != "not_applicable") & part.info.get("tightest", True)]
    audits, cells = by_point(compared, keys), []
    titles: dict[str, list[str]] = {"The textbook bound": [], "The tightest on average": [], _UNRANKED: []}
    declared = declarations(own)
    for point, rows in by_point(own.summary, keys).items():
        numbers = {row["quantity"]: row for row in rows}
        cell = {"edges": numbers["num_edges"]["mean"]} if sized and "num_edges" in numbers else {}
        cell |= {
            heading: risk_text(numbers[name][of]) for heading, (name, of) in shown.items() if name in numbers
        }
        upper = upper_bounds(numbers, audits[point])
        if upper and not any(row["bound"] in named for row in upper):
            if can_rank_bounds(own, min(row["trials"] for row in upper)):
                upper.sort(key=lambda row: row["value"])
                cell |= _leading_cells(upper)
                titles["The textbook bound"] += [bound_label(row, False) for row in upper if row["textbook"]][
                    :1
                ]
                titles["The tightest on average"] += [row["title"] for row in _tightest(upper)[1:]]
            else:
                chosen = unranked_bounds([row["bound"] for row in upper], declared)
                cell |= {
                    bound_label(row, False): risk_text(row["value"])
                    for row in upper
                    if row["bound"] in chosen
                }
                titles[_UNRANKED] += ["summary.csv has every bound"] if len(upper) > 1 else []
        if audits[point]:
            cell["audit"] = min((row["verdict"] for row in audits[point]), key=VERDICTS.index)
        cells.append((dict(zip(keys, point, strict=True)), cell))
    order = list(own.summary["learner"].unique())
    cells.sort(key=lambda cell: order.index(cell[0].get("learner", order[0])))
    return Table(
        f"{study}: {table_title(own, loss)}" if study else table_title(own, loss),
        text_cells(without_repeats([cell for cell in cells if cell[1]])),
        keys,
        axis_of(own.summary, part.keys),
        " ".join(f"{name}: {'; '.join(dict.fromkeys(own))}." for name, own in titles.items() if own),
    )


def own_table(result: ResultData, name: str) -> Table:
    """Turn one of a protocol's further tables into text."""
    table = result.tables[name]
    if "upper" in table and table["upper"].dtype.kind == "f":
        # A certificate is rounded up, so that it still holds as printed.
        digits = Context(4, ROUND_CEILING)
        table = table.assign(
            upper=[float(digits.create_decimal(f"{value:.12g}")) for value in table["upper"]]
        )
    return Table(name.replace("_", " "), text_cells(table.to_dict("records")))


def shown_tables(result: ResultData) -> list[str]:
    """Return the names of the protocol's further tables that are printed."""
    return [name for name in result.info.get("show", []) if len(result.tables.get(name, ()))]


def tables_of(result: ResultData) -> list[Table]:
    """Return a table of risks and bounds for each study and loss, then the protocol's own shown tables."""
    tables, listed = [], listed_bounds(result)
    for study, part in studies(result):
        for loss in part.select({"quantity": RISKS}).summary["loss"].unique():
            tables.append(_risk_table(part, study, loss, listed))
    return tables + [own_table(result, name) for name in shown_tables(result)]
