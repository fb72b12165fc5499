"""Decide whether each column of text holds numbers, and read them in the file's own convention."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pacexp._core.errors import InputError
from pacexp._core.wording import listed, quoted
from pacexp.data.reading.dates import MONTH, months_in, without_padding
from pacexp.data.reading.options import ReadOptions, as_typed, folded, tidy

#: How to read a column:
#: - "any": as numbers or text, by its content;
#: - "numbers": likewise, but 01.2021 and stored categories may be numbers;
#: - "labels": likewise, but stored labels keep their type;
#: - "foreign": likewise, but numbers mixed with words are text and not an error;
#: - "text": as text;
#: - "verbatim": as text, in which "NA" is a value too.
Kind = Literal["any", "text", "verbatim", "numbers", "labels", "foreign"]

_MISSING = ("", "?", "NA", "N/A", "NaN", "<NA>", "null", "#N/A")
#: These mean a gap among numbers, but may be values in a column of text.
_MISSING_NUMBER = (
    *("None", "-", "--", "–", "—", ".", "n.a.", "missing"),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
_UNIT = "[$€£¥%]"
_RESPELLINGS = {
    f"^([+-]?){_UNIT} ?| ?{_UNIT}$": r"\1",
    r"^[−–]": "-",
    r"^\(([^-+]+)\)$|^([^-+]+)-$": r"-\1\2",
    r"(\d)[ '’](\d{3})": r"\1\2",
}
_OTHER_MARK = {".": ",", ",": "."}
_PATTERNS = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    for mark, group in _OTHER_MARK.items()
}
_NUMBER = re.compile("|".join([*_PATTERNS.values(), r"^[+-]?inf(inity)?$"]), re.IGNORECASE)
_PROBED_CELLS = 1000
_CELLS_AT_ONCE = 2**16
#: The columns of a wide table often have the same few values, and a dtype is slow to make.
_shared_dtype = lru_cache(maxsize=1024)(pd.CategoricalDtype)


@lru_cache(maxsize=8)
def missing_marks(missing: Sequence[str], numeric: bool) -> frozenset[str]:
    marks = [*_MISSING, *(_MISSING_NUMBER if numeric else ()), *missing]
    return frozenset(form for mark in marks for form in (mark, mark.lower(), mark.upper(), mark.title()))


def looks_numeric(cell: str) -> bool:
    """Tell whether a cell is a number in any of the spellings that are read."""
    if _NUMBER.match(cell):
        return True
    if cell[:1].isalpha() or not any(map(str.isdigit, cell)):
        return False
    cell = unicodedata.normalize("NFKC", cell)
    for pattern, replacement in [*_RESPELLINGS.items()] * 2:
        cell = re.sub(pattern, replacement, cell)
    return bool(_NUMBER.match(cell))


def _with_gaps(column: pa.ChunkedArray, marks: Collection[str]) -> pa.ChunkedArray:
    gaps = pc.is_in(column, pa.array(list(marks), column.type))
    return pc.if_else(gaps, pa.scalar(None, column.type), column) if pc.any(gaps).as_py() else column


def _respelt(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.utf8_normalize(column, "NFKC")
    # A second pass reaches the groups of digits that the first one's matches overlapped.
    for pattern, replacement in [*_RESPELLINGS.items()] * 2:
        column = pc.replace_substring_regex(column, pattern, replacement)
    return column


def _parse(column: pa.ChunkedArray, mark: str) -> np.ndarray | None:
    """Parse the column with the given decimal mark, or return None if some cell is not a number."""
    group = _OTHER_MARK[mark]
    try:
        if mark == ".":
            return column.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        pass
    for part in (column.slice(0, _PROBED_CELLS), column):
        if not pc.all(pc.match_substring_regex(part, _PATTERNS[mark]), min_count=0).as_py():
            return None
    plain = pc.replace_substring(pc.replace_substring(column, group, ""), mark, ".")
    return pc.utf8_ltrim(plain, "+").cast(pa.float64()).to_numpy()


@dataclass(frozen=True)
class _Numbers:
    """Holds a column's values under each decimal mark that fits. Whole numbers have the mark ""."""

    readings: dict[str, np.ndarray]
    example: str = ""
    always_marked: bool = False


@dataclass(frozen=True)
class _Mixed:
    """Describes a column of mostly numbers: its first other cell, and how many different ones it has."""

    cell: str
    row: int
    distinct: int
    other_mark: bool


def _has_mark(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_(pc.match_substring(column, "."), pc.match_substring(column, ","))


def _numbers(column: pa.ChunkedArray, written: pa.ChunkedArray, decimal: str | None) -> _Numbers | None:
    """Parse the column under each decimal mark. `written` holds the cells as in the file, for messages."""
    readings, marked = {}, _has_mark(column.slice(0, _PROBED_CELLS))
    for mark in decimal or ".,":
        if (values := _parse(column, mark)) is not None:
            readings[mark] = values
            if not pc.any(marked).as_py() and not pc.any(marked := _has_mark(column)).as_py():
                return _Numbers({"": values})
    if len(readings) < 2:
        return _Numbers(readings) if readings else None
    marked = _has_mark(column)
    return _Numbers(readings, written[pc.index(marked, True).as_py()].as_py(), pc.all(marked).as_py())


def _decimal_mark(name: str, numbers: _Numbers, evident: set[str], separator: str | None) -> str:
    """Read 1.234 and 1,234 as the rest of the file does, and refuse where it gives no lead."""
    if len(numbers.readings) == 1:
        return next(iter(numbers.readings))
    if len(evident) == 1:
        return next(iter(evident))
    mark = "." if "." in numbers.example else ","
    if not evident and mark == "." and (numbers.always_marked or separator != ";"):
        return mark
    if not evident and mark == "," and numbers.always_marked and separator != ",":
        return mark
    raise InputError(
        f"{quoted(numbers.example)} in column {quoted(name)} could have a decimal or a thousands mark; "
        "settle it with decimal=point or decimal=comma"
    )


def _find_non_number(
    column: pa.ChunkedArray, written: pa.ChunkedArray, rows: np.ndarray, decimal: str | None
) -> _Mixed | None:
    fits = {mark: pc.match_substring_regex(column, _PATTERNS[mark]) for mark in ".,"}
    counts = {mark: pc.sum(fit, min_count=0).as_py() for mark, fit in fits.items()}
    if 2 * max(counts.values()) <= len(column) - column.null_count:
        return None
    fit = fits[decimal or max(counts, key=counts.__getitem__)]
    position = pc.index(fit, False).as_py()
    cell, distinct = written[position].as_py(), len(pc.unique(written.filter(pc.invert(fit))))
    return _Mixed(cell, rows[position], distinct, looks_numeric(cell) and "inf" not in cell.lower())


def _refuse_mixed(mixed: dict[str, _Mixed]) -> None:
    """Refuse columns that mix numbers and words, and name the likeliest remedy first."""
    name, first = next(iter(mixed.items()))
    said = f"column {quoted(name)} holds numbers, but row {first.row} has {quoted(first.cell)}"
    codes = [name for name, each in mixed.items() if each.distinct > 3 and not each.other_mark]
    if name in codes:
        raise InputError(
            f"{said}, one of {first.distinct:,} values that are not numbers; read codes as text with "
            f"{as_typed('text', codes)}, leave them out with ignore=, or name marks for a gap with missing="
        )
    if first.other_mark:
        said += " with another decimal mark; set decimal=, mend the cell"
    else:
        said += f"; mend the cell, count it as a gap with {as_typed('missing', [first.cell])}"
    raise InputError(
        f"{said}, leave the row out with skip={first.row}, "
        f"or read the column as text with {as_typed('text', [name])}"
    )


def _are_months(name: str, cells: pa.ChunkedArray, decimal: str | None, notes: list[str]) -> bool:
    months = months_in(cells)
    if padded := [cell for cell in months if cell[0] == "0"]:
        notes.append(
            f"In column {quoted(name)}, cells such as {quoted(padded[0])} are months, and read as text."
        )
    elif len(months) > 2 and len({cell[:-5] for cell in months}) > 1 and decimal is None:
        raise InputError(
            f"{listed(months[:3])} in column {quoted(name)} could be months or numbers; "
            f"settle it with {as_typed('text', [name])} or decimal=point"
        )
    return bool(padded)


def _as_numbers(
    name: str, column: pa.ChunkedArray, kind: Kind, rows: np.ndarray, options: ReadOptions, notes: list[str]
) -> _Numbers | _Mixed | None:
    marks = missing_marks(options.missing, numeric=True)
    words = set(column.unique().to_pylist()) - marks if len(column) <= _PROBED_CELLS else set()
    if words and not any(map(looks_numeric, words)):
        return None
    cells = _with_gaps(column, marks)
    if kind in ("any", "labels") and _are_months(name, cells, options.decimal, notes):
        return None
    if (numbers := _numbers(cells, cells, options.decimal)) is not None:
        return numbers
    present = cells.drop_null()
    probed = present.take(np.arange(0, len(present), max(1, len(present) // _PROBED_CELLS))).to_pylist()
    if 4 * sum(map(looks_numeric, probed)) < len(probed):
        return None
    respelt = _respelt(cells)
    if (numbers := _numbers(respelt, cells, options.decimal)) is None:
        return _find_non_number(respelt, cells, rows, options.decimal)
    units = pc.unique(pc.struct_field(pc.extract_regex(present, f"(?P<unit>{_UNIT})"), "unit")).to_pylist()
    if len(set(units) - {None}) > 1 or ("%" in units and None in units):
        raise InputError(
            f"column {quoted(name)} mixes the units {listed(unit or 'none' for unit in units)}; "
            "mend it, or read it as text with text="
        )
    position = pc.index(pc.not_equal(cells, respelt), True).as_py()
    before, after = (quoted(each[position].as_py()) for each in (cells, respelt))
    notes.append(f"In column {quoted(name)}, cells such as {before} are read as {after}.")
    return numbers


def _as_categories(
    name: str,
    column: pa.ChunkedArray,
    verbatim: bool,
    keep_case: bool,
    options: ReadOptions,
    notes: list[str],
) -> pd.Categorical:
    """Give values that differ only in letter case or a closing full stop their first spelling in the file."""

    def key(text: str) -> str:
        return text if options.match_case else text.rstrip(".") if keep_case else folded(text)

    marks = {"", *options.missing} if verbatim else missing_marks(options.missing, numeric=False)
    encoded = column.combine_chunks().dictionary_encode()
    written = encoded.dictionary.to_pylist()
    spellings = [tidy(each) for each in written if each not in marks]
    spellings = spellings if verbatim else list(map(without_padding, spellings))
    first: dict[str, str] = {}
    merged = [first.setdefault(key(each), each) for each in spellings]
    if changed := [pair for pair in zip(spellings, merged, strict=True) if pair[0] != pair[1]]:
        notes.append(
            f"In column {quoted(name)}, {quoted(changed[0][0])} is read as {quoted(changed[0][1])}"
            f"{', and so on' if changed[1:] else ''} (match_case=true tells them apart)."
        )
    positions = {each: position for position, each in enumerate(first.values())}
    codes = np.full(len(written), -1)
    codes[[each not in marks for each in written]] = [positions[each] for each in merged]
    dtype = (_shared_dtype if len(positions) < 16 else pd.CategoricalDtype)(tuple(positions))
    return pd.Categorical.from_codes(codes[encoded.indices.to_numpy()], dtype=dtype, validate=False)


def _convert_in_groups(
    cells: dict[str, pa.ChunkedArray], height: int, options: ReadOptions
) -> dict[str, _Numbers]:
    """Convert short columns of plain numbers many at a time, since each call to Arrow has a fixed cost."""
    if (count := _CELLS_AT_ONCE // height) < 16:
        return {}
    marks, found = missing_marks(options.missing, numeric=True), {}
    starts = {
        name: next((text for cell in column if (text := cell.as_py()) not in marks), "0")
        for name, column in cells.items()
    }
    names = [name for name, start in starts.items() if _NUMBER.match(start) and not MONTH.match(start)]
    for start in range(0, len(names), count):
        group = names[start : start + count]
        joined = _with_gaps(
            pa.chunked_array([pa.concat_arrays([chunk for name in group for chunk in cells[name].chunks])]),
            marks,
        )
        if (numbers := _numbers(joined, joined, options.decimal)) and len(numbers.readings) == 1:
            ((mark, values),) = numbers.readings.items()
            marked = _has_mark(joined).fill_null(False).to_numpy().reshape(-1, height).any(axis=1)
            for name, own, has_mark in zip(group, values.reshape(-1, height), marked, strict=True):
                found[name] = _Numbers({mark if has_mark else "": own})
    return found


def _evident_marks(found: dict[str, _Numbers]) -> set[str]:
    return {mark for each in found.values() if len(each.readings) == 1 for mark in each.readings if mark}


def convert_columns(
    cells: dict[str, pa.ChunkedArray],
    kinds: dict[str, Kind],
    rows: np.ndarray,
    options: ReadOptions,
    separator: str | None,
    keep_case: Collection[str],
    notes: list[str],
) -> dict[str, np.ndarray | pd.Categorical]:
    """Convert each column to floats or categories, and remove long ones from `cells` to free memory.

    In the columns named by `keep_case`, values that differ in letter case stay apart.
    """
    textual = {name for name in cells if kinds[name] in ("text", "verbatim")}
    together = _convert_in_groups(
        {name: cells[name] for name in cells if name not in textual}, len(rows), options
    )
    found, mixed = dict(together), {}
    columns: dict[str, np.ndarray | pd.Categorical] = {}
    for name in [name for name in cells if name not in together]:
        column, kind = cells.pop(name), kinds[name]
        numbers = None if name in textual else _as_numbers(name, column, kind, rows, options, notes)
        if isinstance(numbers, _Numbers):
            found[name] = numbers
        elif numbers is None or kind == "foreign":
            columns[name] = _as_categories(
                name, column, kind == "verbatim", name in keep_case, options, notes
            )
        else:
            mixed[name] = numbers
    if mixed:
        _refuse_mixed(mixed)
    if len(evident := _evident_marks(found)) > 1:
        # With both marks in one file, a column must not borrow its mark from its neighbours.
        for name in together:
            alone = _with_gaps(cells[name], missing_marks(options.missing, numeric=True))
            found[name] = _numbers(alone, alone, options.decimal) or found[name]
    found = {name: found[name] for name in kinds if name in found}
    marks_of = {name: _decimal_mark(name, each, evident, separator) for name, each in found.items()}
    if with_comma := [name for name, mark in marks_of.items() if mark == ","]:
        which = f" in {listed(with_comma)}" if "." in marks_of.values() else ""
        notes.append(f"The decimal mark is a comma{which}.")
    return columns | {name: found[name].readings[mark] for name, mark in marks_of.items()}
