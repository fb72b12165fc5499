"""Columns of one of a protocol's own tables, as lines."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from pacexp._core.errors import as_list
from pacexp.report import style
from pacexp.report.bound_looks import bound_look
from pacexp.report.selection import declarations, series_name, split
from pacexp.report.series import in_words
from pacexp.report.words import readable
from pacexp.store.data import ResultData


def _colour(column: str, columns: list[str], dashed: Sequence[str]) -> str:
    """As in a curve panel. A dashed line is one of theory."""
    if column == "bayes_risk":
        return style.INK
    alike = [each for each in columns if (each in dashed) == (column in dashed)]
    position = [each for each in alike if each not in style.RISK_COLOURS or each == column].index(column)
    return style.series_colour(position) if column in dashed else style.quantity_colour(column, position)


def draw(
    axes: Axes,
    result: ResultData,
    table: str,
    x: str,
    y: str | Sequence[str],
    by: str | Sequence[str] = (),
    interval: Mapping[str, Sequence[str]] | None = None,
    dashed: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    log_x: bool | None = None,
    log_y: bool = False,
    y_range: Sequence[float | None] | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    least: str | None = None,
) -> bool:
    """`interval` names the two columns that bound a column's band. The minimum of `least` is ringed."""
    rows, labels = result.tables.get(table), labels or {}
    if rows is None or x not in rows:
        return False
    columns = [column for column in as_list(y) if column in rows and rows[column].notna().any()]
    lines, titles = 0, declarations(result)["title"]
    bounds = {each: each.partition("/")[2] for each in columns if each.startswith(("bound/", "guaranteed/"))}
    for setting, group in split(rows, as_list(by)):
        for column in columns:
            line = group[group[column].notna()].sort_values(x)
            if line.empty:
                continue
            names = [v if isinstance(v, str) else series_name({key: v}) for key, v in setting.items()]
            texts = [labels.get(name, readable(name)) for name in names]
            if len(columns) > 1 or not setting:
                texts.append(labels.get(column, column.replace("_", " ")))
            look: dict[str, Any] = {
                "color": style.series_colour(lines) if setting else _colour(column, columns, dashed)
            }
            if bounds and column in dashed and not setting:
                # A line that is no bound must not take the colour of one.
                name = bounds.get(column, column)
                look = bound_look(axes.figure, name, titles.get(name, name), in_ink=column not in bounds)
            look.setdefault("linestyle", ":" if column == "bayes_risk" else "--" if column in dashed else "-")
            marker = "o" if look["linestyle"] == "-" and len(line) <= 40 else ""
            axes.plot(line[x], line[column].astype(float), marker=marker, label=", ".join(texts), **look)
            lines += 1
            if column in (interval or {}):
                low, high = (line[end].astype(float) for end in (interval or {})[column])
                axes.fill_between(line[x], low, high, color=look["color"], alpha=0.18, linewidth=0)
            if column == least:
                ring: dict[str, Any] = {
                    "color": style.INK,
                    "markerfacecolor": "none",
                    "markersize": 17,
                    "markeredgewidth": 2,
                }
                axes.plot(*line[[x, column]].iloc[line[column].argmin()], "o", label="its minimum", **ring)
    if lines:
        y_label = y_label or (labels.get(columns[0], columns[0]) if len(columns) == 1 else "")
        style.set_axes(axes, rows[x].dropna(), x_label or in_words(x), y_label, log_x, log_y, y_range)
    return lines > 0
