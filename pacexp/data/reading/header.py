"""Find the header and the data among a grid's rows, and account for every other row."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pacexp._core.errors import InputError
from pacexp._core.wording import counted, listed, quoted
from pacexp.data.reading.columns import looks_numeric, missing_marks
from pacexp.data.reading.grid import CellGrid
from pacexp.data.reading.options import ReadOptions, folded, tidy

_INSPECTED_ROWS = 500
_INSPECTED_CELLS = 200_000
_MOST_TITLE_ROWS = 50
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|somme|gesamt|mean|average):?")


@dataclass(frozen=True)
class Body:
    """Holds the data cells by column, with their row numbers. `names` is None without a header.

    `header_row` is the number of the header's row, if that names every column.
    """

    names: list[str] | None
    columns: list[pa.ChunkedArray]
    rows: np.ndarray
    notes: list[str]
    header_row: int | None


def _cells(columns: list[pa.ChunkedArray], start: int, count: int) -> list[list[str]]:
    parts = [each.slice(start, count) for each in columns]
    cells = pa.chunked_array([chunk for part in parts for chunk in part.chunks]).combine_chunks()
    return cells.to_numpy(zero_copy_only=False).reshape(len(columns), -1).T.tolist()


def _filled(column: pa.ChunkedArray) -> np.ndarray:
    return pc.binary_length(column).to_numpy() > 0


def _is_remark(cells: list[str]) -> bool:
    """Tell whether a row is a comment, or one piece of text alone."""
    filled = [cell for cell in cells if cell]
    return bool(re.match(r"#( |#|$)", filled[0])) or (len(filled) == 1 and not looks_numeric(filled[0]))


def _are_consecutive(cells: list[str]) -> bool:
    """Tell whether the cells count upwards, as pandas' column names 0, 1, 2 do, or a run of years."""
    numbers = [int(cell) if cell.isdecimal() else -9 for cell in cells]
    return len(numbers) > 2 and all(b == a + 1 for a, b in itertools.pairwise(numbers))


class _FirstRows:
    """Tells titles, the header and data apart, by comparing the first rows with those below them."""

    def __init__(self, rows: list[list[str]], marks: Collection[str]) -> None:
        self.rows, self.marks = rows, marks
        lower = list(zip(*rows[min(len(rows) // 2, _MOST_TITLE_ROWS) :], strict=True))
        values = [[cell for cell in column if cell not in marks] for column in lower]
        self.used = [j for j, column in enumerate(lower) if any(column)]
        self.numeric = [j for j in self.used if 2 * sum(map(looks_numeric, values[j])) > len(values[j])]
        self.repeating = {
            j: Counter(folded(row[j]) for row in rows)
            for j in set(self.used) - set(self.numeric)
            if values[j] and 2 * len(set(values[j])) <= len(values[j])
        }

    def numbers_and_words(self, row: list[str]) -> tuple[int, int]:
        """Count the numbers and the words that a row has in the columns of numbers."""
        kinds = [looks_numeric(row[j]) for j in self.numeric if row[j] not in self.marks]
        return sum(kinds), len(kinds) - sum(kinds)

    def is_title(self, position: int) -> bool:
        """Tell whether a row is a title or an export detail that a spreadsheet padded to the full width."""
        row = self.rows[position]
        if all(row[j] for j in self.used[1:]):
            return False
        if _is_remark(row) and len(self.used) > 1:
            return True
        below = self.rows[position + 1 : _MOST_TITLE_ROWS]
        return any(
            sum(map(bool, other)) > sum(map(bool, row)) and self.is_header(other, ()) for other in below
        )

    def is_array_header(self, row: list[str]) -> bool | None:
        """Tell whether a row is the header 0, 1, ... that pandas writes for an array; None if unsure."""
        if row not in self.rows[:_MOST_TITLE_ROWS]:
            return False
        below, counts = self.rows[self.rows.index(row) + 1 :], list(map(str, range(len(row))))
        if row in (["0"], ["0", "1"]):
            fractions = (all("." in each[j] or "," in each[j] for each in below) for j in range(len(row)))
            return None if below and any(fractions) else False
        index = [each[0] for each in below]
        if row[:3] != ["", *counts[:-1]][:3] or not below or not all(index) or len(set(index)) < len(index):
            return False
        if index == list(map(str, range(len(index)))) or row[:4] == ["", "0", "1", "2"]:
            return True
        return None if all(map(str.isdecimal, index)) or 0 not in self.numeric else False

    def is_header(self, row: list[str], expected: Collection[str]) -> bool | None:
        """Tell whether a row holds names rather than data; None if it could be either."""
        numbers, words = self.numbers_and_words(row)
        if words > numbers:
            return True
        if (numbered := self.is_array_header(row)) is not False:
            return numbered
        novel = [seen[folded(row[j])] == 1 for j, seen in self.repeating.items() if row[j] not in self.marks]
        if not words and not all(novel):
            return False
        if any(folded(cell) in expected and not looks_numeric(cell) for cell in row):
            return True
        if not self.numeric:
            return True if novel else None
        if _are_consecutive([row[j] for j in self.numeric if looks_numeric(row[j])]) and (words or novel):
            return True
        if not words and not novel:
            counts = (_are_consecutive([each[j] for j in self.numeric]) for each in self.rows[:20])
            return None if _are_consecutive([row[j] for j in self.numeric]) and sum(counts) == 1 else False
        return None


def _find_start(
    top: _FirstRows, numbers: np.ndarray, header: bool | None, expected: Collection[str]
) -> tuple[int, bool]:
    """Return the position of the table's first row, and whether that row is its header."""
    start = 0
    while start < min(len(top.rows) - 1, _MOST_TITLE_ROWS) and top.is_title(start):
        start += 1
    if header is not None:
        return start, header
    row = top.rows[start]
    if len(top.rows) == 1 and not top.numeric and not expected:
        return start, True
    if (found := top.is_header(row, expected)) is None:
        raise InputError(
            f"row {numbers[start]} ({listed(row)}) could be the header or data; "
            f"settle it with header=true or header=false, or leave it out with skip={numbers[start]}"
        )
    if found and len(top.rows) > start + 2:
        below, words = top.numbers_and_words(top.rows[start + 1])
        if words > 1 and not below:
            first, second = numbers[start : start + 2]
            raise InputError(
                f"rows {first} and {second} both look like headers; leave out the one without the "
                f"column names with skip={first} or skip={second}"
            )
    return start, found


def _with_mended_rows(grid: CellGrid) -> tuple[list[pa.ChunkedArray], np.ndarray, dict[int, list[str]]]:
    """Take back the uneven rows that differ from the rest only by separators at their end."""
    columns, width = grid.columns, len(grid.columns)
    needed = width
    while needed > 1 and not _filled(columns[needed - 1]).any():
        needed -= 1
    mended = {
        number: (cells + [""] * width)[:width]
        for number, cells in grid.uneven.items()
        if len(cells) >= needed and not any(cells[width:])
    }
    if not mended:
        return columns, grid.rows, grid.uneven
    order = np.argsort(rows := np.concatenate([grid.rows, list(mended)]))
    columns = [
        pa.chunked_array([*column.chunks, pa.array(more)]).take(order)
        for column, more in zip(columns, zip(*mended.values(), strict=True), strict=True)
    ]
    return columns, rows[order], {key: cells for key, cells in grid.uneven.items() if key not in mended}


def skipped_note(skip: Sequence[int], last: int) -> list[str]:
    if beyond := [row for row in skip if row > last]:
        raise InputError(f"skip names row {beyond[0]}, and there are {counted(last, 'row')}")
    return [f"Left out, as skip asks: {'rows' if skip[1:] else 'row'} {listed(skip)}."] if skip else []


def find_body(grid: CellGrid, options: ReadOptions, expected: Collection[str]) -> Body:
    """Find the header and the data. The folded names in `expected` settle a doubtful header."""
    columns, rows, uneven = _with_mended_rows(grid)
    last = max([int(rows.max(initial=0)), *uneven])
    skipped = skipped_note(options.skip, last)
    uneven = {number: cells for number, cells in uneven.items() if number not in options.skip}
    keep = np.zeros(len(rows), dtype=bool)
    for column in columns:
        keep |= _filled(column)
        if keep.all():
            break
    empty = last - int(keep.sum()) - len(uneven) - len(np.setdiff1d(options.skip, rows[keep]))
    notes = [f"Passed over {counted(empty, 'empty row')}.", *skipped] if empty else skipped
    keep &= ~np.isin(rows, options.skip)
    if not keep.all():
        columns, rows = [column.filter(keep) for column in columns], rows[keep]
    if not len(rows):
        raise InputError("it has no rows of data")

    inspected = max(_INSPECTED_CELLS // len(columns), int(options.header or 0) + 12)
    top = _FirstRows(
        _cells(columns, 0, min(inspected, _INSPECTED_ROWS)), missing_marks(options.missing, numeric=True)
    )
    if options.header is None or isinstance(options.header, bool):
        start, has_header = _find_start(top, rows, options.header, expected)
    elif options.header in rows[:_INSPECTED_ROWS]:
        start, has_header = int(np.searchsorted(rows, options.header)), True
    else:
        raise InputError(
            f"header={options.header}: that row is empty, far down, or not {len(columns)} cells wide"
        )
    names, header_row = (top.rows[start], rows[start]) if has_header else (None, 0)
    above = [number for number in uneven if number < rows[start]]
    if above and (not has_header or top.is_header(top.rows[start], ()) is False):
        # R writes no name above its column of row names. Any other uneven header is a fault.
        cells = uneven[above[-1]]
        if len(cells) == len(columns) - 1 > 1 and top.is_header(["", *cells], expected):
            names, header_row, has_header = ["", *uneven.pop(above[-1])], above[-1], False
    notes.append(f"Row {header_row} is the header." if names else "It has no header (header=true if it has).")

    remarks = dict(zip(rows[:start].tolist(), top.rows, strict=False))
    for number, cells in uneven.items():
        over_header = names is not None and number < header_row
        outside = not rows[start] < number < rows[-1]
        if not (over_header or cells[0].startswith("#") or (outside and _is_title_text(cells))):
            raise InputError(
                f"row {number} has {counted(len(cells), 'cell')} where the others have {len(columns)} "
                f"({listed(cells)}); mend it, leave it out with skip={number}, or set separator="
            )
        remarks[number] = cells
    start, stop = start + has_header, len(rows)
    while stop > max(start + 1, len(rows) - _MOST_TITLE_ROWS):
        if not _is_footer(cells := _cells(columns, stop - 1, 1)[0], top):
            break
        stop -= 1
        remarks[int(rows[stop])] = cells
    if start == stop:
        raise InputError("it has a header but no rows of data")
    if remarks:
        texts = [f"row {n} {quoted(tidy(' '.join(cells)))}" for n, cells in sorted(remarks.items())]
        more = f" and {len(texts) - 5:,} more" if len(texts) > 5 else ""
        notes.append(f"Left out as titles, comments or totals: {', '.join(texts[:5])}{more}.")
    data = [column.slice(start, stop - start) for column in columns]
    return Body(names, data, rows[start:stop], notes, int(header_row) if has_header else None)


def _is_title_text(cells: list[str]) -> bool:
    """Tell a title from a short row of data: a title starts with a word and has at most one number."""
    return not looks_numeric(cells[0]) and sum(map(looks_numeric, cells)) <= 1


def _is_footer(cells: list[str], top: _FirstRows) -> bool:
    position, first = next((j, cell) for j, cell in enumerate(cells) if cell)
    if sum(row[position] == first for row in top.rows) > 1 or first in top.marks:
        return False
    return (len(top.used) > 2 and _is_remark(cells)) or bool(_TOTAL.fullmatch(first.casefold()))
