"""Print a result in a few lines. Everything is passed to rich as `Text`, so that "[red]" stays text."""

import io
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from pacexp.report.description import audit_lines, setup_lines, status_lines
from pacexp.report.headline import headline, leading_notes
from pacexp.report.tables import Table, shown_tables, tables_of
from pacexp.store.data import ResultData

_MOST_ROWS = 24
_HEADING_WIDTH, _CELL_WIDTH = 14, 44
_STYLES = {"violated": "bold red", "consistent": "green", "vacuous": "yellow"}


def _widths(table: Table, heading_width: int) -> dict[str, int]:
    """Return each column's width. A heading longer than `heading_width` breaks between its words."""
    widths = {}
    for heading, cells in table.cells.items():
        lines = textwrap.wrap(heading, heading_width, break_long_words=False, break_on_hyphens=False)
        widths[heading] = min(_CELL_WIDTH, max(map(cell_len, [*lines, *cells, "-"])))
    return widths


def _blocks(table: Table, width: int) -> list[dict[str, int]]:
    """Split the columns into as many groups as it takes to fit the width. Each group repeats the keys."""

    def fits(widths: dict[str, int]) -> bool:
        return sum(widths.values()) + 2 * (len(widths) - 1) <= width

    widths = _widths(table, _HEADING_WIDTH)
    widths = widths if fits(widths) else _widths(table, 1)
    keys = {key: widths.pop(key) for key in table.keys}
    blocks: list[dict[str, int]] = [{}]
    for heading, room in widths.items():
        if keys and blocks[-1] and not fits(keys | blocks[-1] | {heading: room}):
            blocks.append({})
        blocks[-1][heading] = room
    return [keys | block for block in blocks]


def _table(table: Table, width: int) -> Iterator[RenderableType]:
    yield Text(table.title, "bold")
    for block in _blocks(table, width):
        grid = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        for heading, room in block.items():
            side: Any = "right" if table.is_numeric(heading) else "left"
            grid.add_column(Text(heading), justify=side, overflow="fold", width=room if table.keys else None)
        for row in table.cells[list(block)].to_dict("records"):
            styles = {"audit": _STYLES.get(row.get("audit"), "")}
            grid.add_row(*(Text(cell, styles.get(heading, "")) for heading, cell in row.items()))
        yield grid
    if table.remark:
        yield Text(table.remark, "dim")
    yield Text()


def _line(text: str, style: str = "") -> Text:
    return Text(text, "bold red" if text.startswith("VIOLATED") else style)


def _renderables(result: ResultData, width: int) -> Iterator[RenderableType]:
    """Yield the answer, then what was run and its tables, and then the remaining remarks."""
    audit, answer, status = audit_lines(result), headline(result), status_lines(result)
    # The count of verdicts and any violation belong to the answer. A refutation gives its own verdict.
    verdicts = [line for line in audit if line.startswith(("Audit of", "VIOLATED"))]
    first = answer if leading_notes(result) else [*answer, *verdicts]
    yield from (Text(line, "yellow") for line in status)
    yield from (_line(line, "" if index else "bold") for index, line in enumerate(first))
    if first or status:
        yield Text()
    if lines := setup_lines(result):
        yield from (Text.assemble((f"{label}: ", "bold"), text) for label, text in lines.items())
        yield Text()
    # A protocol's own tables hold its answer, so they go before the tables of risks.
    tables = tables_of(result)
    risks = len(tables) - len(shown_tables(result))
    for table in tables[risks:] + tables[:risks]:
        yield from _table(table.thinned(_MOST_ROWS), width)
    yield from (_line(line) for line in [*audit, *result.notes] if line not in first)


def show(result: ResultData) -> None:
    """Print the result, in colour on a terminal."""
    console = Console(width=None if sys.stdout.isatty() else 120)
    for renderable in _renderables(result, console.width):
        # A note may hold a command, which a line break would spoil.
        console.print(renderable, soft_wrap=isinstance(renderable, Text))


def as_text(result: ResultData) -> str:
    console = Console(file=io.StringIO(), width=110, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        for renderable in _renderables(result, console.width):
            console.print(renderable)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())
