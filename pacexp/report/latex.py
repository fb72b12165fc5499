"""Write a paper's tables in LaTeX. Users' text stays text, and pdflatex can set our Greek and symbols."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pacexp._core.errors import InputError, as_list, require_choice, require_int
from pacexp._core.schema import UPPER_MODES, Column
from pacexp.report.description import bound_label, listed_bounds
from pacexp.report.selection import (
    RISK_QUANTITIES,
    RISKS,
    can_rank_bounds,
    declarations,
    loss_title,
    number_text,
    pool_seeds,
    studies,
    textbook_and_tightest,
    trivial_risk,
)
from pacexp.report.series import in_words
from pacexp.report.tables import (
    Row,
    Table,
    by_point,
    own_table,
    risk_text,
    shown_columns,
    shown_keys,
    shown_tables,
    table_title,
    text_cells,
    without_repeats,
)
from pacexp.store.data import ResultData

Writer = Callable[[Row], str]

_LARGEST_IN_FULL = 1e6
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_MATHS = {"√": r"\surd", "≤": r"\leq", "≥": r"\geq", "−": "-", "×": r"\times", "·": r"\cdot", "±": r"\pm"}
_MATHS |= {"∞": r"\infty", "≈": r"\approx", "|": "|", "<": "<", ">": ">", "⁻": "{}^{-}"}
_MATHS |= {each: f"{{}}^{{{digit}}}" for digit, each in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
_MATHS |= {each: f"{{}}_{{{digit}}}" for digit, each in enumerate("₀₁₂₃₄₅₆₇₈₉")}
for _letter in _GREEK:
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _MATHS[_letter] = "\\" + (_name.capitalize() if _letter.isupper() else _name.lower())
# pandas escapes too few of these: at the start of a row, [ and * are read as options of the line break.
_ESCAPES = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {each: f"{{{each}}}" for each in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
    | dict.fromkeys(map(chr, range(32)), " ")
    | {each: f"${maths}$" for each, maths in _MATHS.items()}
)


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def _cell(text: str) -> str:
    if " ± " in text:
        return r" $\pm$ ".join(map(_cell, text.split(" ± ")))
    if power := re.fullmatch(r"(-?[\d.]+)e([-+]\d+)", text):
        return rf"${power[1]} \times 10^{{{int(power[2])}}}$"
    if text in ("inf", "-inf") or re.fullmatch(r"-[\d.]+", text):
        return "$" + text.replace("inf", r"\infty") + "$"
    return escaped(text)


def _number(value: float, digits: int | None, upward: bool = False) -> str:
    """Write a number with that many decimals. A bound is rounded `upward`, so that it holds as printed."""
    if upward and math.isfinite(value):
        unit = 10 ** (4 if digits is None else digits)
        value = math.ceil(round(value * unit, 6)) / unit
    if digits is None or not abs(value) < _LARGEST_IN_FULL:
        return risk_text(value)
    return f"{value:z.{digits}f}"


def _leading_bounds(own: ResultData, loss: str) -> list[str]:
    """Return the quantities of the textbook's bound and the tightest, each chosen once for all rows."""
    declared, summary = declarations(own), own.summary
    values = {
        str(name): means.to_numpy()
        for name, row in declared.iterrows()
        if row["mode"] in UPPER_MODES and row["quantity"] in RISK_QUANTITIES
        if len(means := summary["mean"][summary["quantity"] == Column(str(name), kind="bound").quantity])
    }
    ranked = can_rank_bounds(own, summary["trials"][summary["quantity"].isin(RISKS)].min())
    names = textbook_and_tightest(values, declared, trivial_risk(own, loss), ranked)
    return [Column(name, kind="bound").quantity for name in names]


def _default_columns(part: ResultData, study: str, loss: str) -> list[tuple[str, str]]:
    """Return the printed table's quantities with their statistics, where each bound has its own column."""
    own = part.select({"loss": loss})
    columns = list(shown_columns(part, study, loss, listed_bounds(part)).values())
    if own.select({"quantity": "num_edges"}).summary["mean"].nunique() > 1:
        columns.insert(0, ("num_edges", "mean"))
    upper = own.select({"mode": UPPER_MODES, "quantity": RISK_QUANTITIES}).audit["bound"]
    # A result about one trained model lists its bounds in a table of its own.
    if (
        part.info.get("tightest", True)
        and not upper.isin([Column.of(name).name for name, _ in columns]).any()
    ):
        columns += [(name, "mean") for name in _leading_bounds(own, loss)]
    return columns


def _heading(own: ResultData, quantity: str, statistic: str) -> str:
    column = Column.of(quantity)
    if not column.kind:
        return in_words(quantity) if statistic == "mean" else f"{statistic} {in_words(quantity)}"
    heading = bound_label(declarations(own).loc[column.name], with_delta=False)
    # The audit has no column here, and a bound that it refuted must not pass for a true one.
    violated = (own.select({"bound": column.name}).audit["verdict"] == "violated").any()
    return ("ε of " if column.kind == "slack" else "") + heading + (", violated" if violated else "")


def _cell_writer(own: ResultData, quantity: str, statistic: str, spread: bool, digits: int | None) -> Writer:
    """Return the function that writes the quantity's cell from a row of the summary."""
    rows, column = own.select({"quantity": quantity}).summary, Column.of(quantity)
    upper = bool(column.kind) and declarations(own).at[column.name, "mode"] in UPPER_MODES
    varies = (rows["stderr"] > 0).any()
    counts = not (varies or column.kind or quantity in RISKS) and (rows[statistic] % 1 == 0).all()

    def write(row: Row) -> str:
        if counts:
            return number_text(row[statistic])
        text = _number(row[statistic], digits, upward=upper and row["trials"] == 1)
        with_error = spread and varies and statistic == "mean" and math.isfinite(row["stderr"])
        return f"{text} ± {_number(row['stderr'], digits)}" if with_error else text

    return write


def _table_of_means(
    part: ResultData, loss: str, columns: list[tuple[str, str]], spread: bool, digits: int | None
) -> Table:
    """Tabulate the columns, each a quantity and its statistic, with a row for each point."""
    own, keys = part.select({"loss": loss}), shown_keys(part)
    writers: dict[str, tuple[str, Writer]] = {}
    for quantity, statistic in dict.fromkeys(columns):
        if quantity in set(own.summary["quantity"]):
            heading = _heading(own, quantity, statistic)
            heading = f"{heading} [{Column.of(quantity).name}]" if heading in writers else heading
            writers[heading] = quantity, _cell_writer(own, quantity, statistic, spread, digits)
    cells = []
    for point, rows in by_point(own.summary, keys).items():
        found = {row["quantity"]: row for row in rows}
        if cell := {
            heading: write(found[name]) for heading, (name, write) in writers.items() if name in found
        }:
            cells.append((dict(zip(keys, point, strict=True)), cell))
    order = list(own.summary["learner"].unique())
    cells.sort(key=lambda cell: order.index(cell[0].get("learner", order[0])))
    text = text_cells(without_repeats(cells))[list(dict.fromkeys([*keys, *writers]))]

    remarks = ["Each ± is one standard error."] if spread else []
    bounds = own.select(
        {"bound": [Column.of(name).name for name, _ in columns if Column.of(name).kind]}
    ).audit
    if (deltas := bounds["delta"][bounds["mode"] == "HP"]).nunique() == 1:
        remarks.append(f"Bounds are at δ = {deltas.max():g}.")
    return Table(table_title(own, loss), text, remark=" ".join(remarks))


def _tables_of_means(
    result: ResultData, quantities: list[str] | None, spread: bool, digits: int | None
) -> Iterator[tuple[str, Table]]:
    """Yield a table for each study and loss, after the words that tell it from the others."""
    for study, part in studies(pool_seeds(result)):
        counts = part.select({"quantity": quantities or RISKS}).summary.groupby("loss", sort=False)[
            "quantity"
        ]
        # Of the losses, only those that have the most of the named quantities are meant.
        losses = [
            loss
            for loss, count in counts.nunique().items()
            if not quantities or count == counts.nunique().max()
        ]
        for loss in losses:
            columns = (
                [(name, "mean") for name in quantities] if quantities else _default_columns(part, study, loss)
            )
            table = _table_of_means(part, loss, columns, spread, digits)
            title = f"{study}: {table.title}" if study else table.title
            yield ", ".join(filter(None, [study, loss_title(part, loss)])), replace(table, title=title)


def _further_table(
    result: ResultData, name: str, columns: list[str] | None, spread: bool, digits: int | None
) -> Table:
    """Tabulate some columns of `tables[name]`. The standard error of a column X is in X_stderr."""
    numbers, table = result.tables[name], own_table(result, name)
    cells = table.cells.copy()
    for column in columns or ():
        require_choice(f"each of quantities, for the table {name},", column, list(cells))
    for column in [] if digits is None else numbers.select_dtypes("float"):
        if column not in result.keys and column != "delta" and (numbers[column].dropna() % 1 != 0).any():
            cells[column] = [_number(value, digits, upward=column == "upper") for value in numbers[column]]
    if spread:
        if not (estimated := [column for column in cells if f"{column}_stderr" in cells]):
            raise InputError(f"spread: the table {name} holds no standard errors")
        for column in estimated:
            errors = cells.pop(f"{column}_stderr")
            cells[column] = cells[column].where(errors == "", cells[column] + " ± " + errors)
    return replace(
        table, cells=cells if columns is None else cells[[each for each in columns if each in cells]]
    )


def _float(table: Table, caption: str, label: str | None) -> str:
    """Return the table in a `table` environment, below a caption that is already LaTeX."""
    alignment = "".join("r" if table.is_numeric(heading) else "l" for heading in table.cells)
    cells = table.cells.map(_cell).rename(columns=escaped)
    body = cells.to_latex(index=False, escape=False, column_format=alignment)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
    lines += [rf"\label{{{label}}}"] if label else []
    return "\n".join([*lines, body.rstrip(), r"\end{table}", ""])


def to_latex(
    result: ResultData,
    name: str | None,
    quantities: Sequence[str] | None,
    spread: str | None,
    digits: int | None,
    caption: str | None,
    label: str | None,
) -> str:
    """See `Result.to_latex`."""
    require_choice("spread", spread, ["stderr", None])
    digits = None if digits is None else require_int("digits", digits, least=0)
    if label is not None and re.search(r"[\\{}%#~]", label):
        raise InputError(f"label must hold none of \\ {{ }} % # ~, and it is {label!r}")
    if (columns := None if quantities is None else as_list(quantities)) == []:
        raise InputError("quantities must name at least one column")
    if name is not None:
        require_choice("the table's name", name, result.tables)
        tables = [("", _further_table(result, name, columns, bool(spread), digits))]
    else:
        for quantity in columns or ():
            require_choice("each of quantities", quantity, result.summary["quantity"].unique())
        tables = list(_tables_of_means(result, columns, bool(spread), digits))
        for own in [] if columns else shown_tables(result):
            table = _further_table(result, own, None, bool(spread) and not tables, digits)
            tables.append((table.title, table))
    if not tables:
        raise InputError(
            f"this result prints no table; name one of its own: {', '.join(result.tables) or 'none'}"
        )
    if caption is not None and not re.search(r"\\|\$.+\$", caption):
        caption = escaped(caption)
    floats = []
    for number, (subject, table) in enumerate(tables, 1):
        if caption is None:
            words = escaped(f"{table.title}. {table.remark}".strip())
        else:
            words = caption if len(tables) == 1 else f"{caption} ({escaped(subject)})"
        floats.append(_float(table, words, label and (label if number == 1 else f"{label}-{number}")))
    return "\n".join(floats)
