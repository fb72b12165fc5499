"""Split delimited text or a worksheet into cells of text, keeping each row's number."""

import csv
import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pacexp._core.errors import InputError
from pacexp._core.wording import listed
from pacexp.data.reading.dialect import WORD, Dialect, sniff, usual_width
from pacexp.data.reading.files import as_utf8, require_bytes, require_cells, unpacked_size
from pacexp.data.reading.options import (
    FORMATS,
    SEPARATORS,
    WHAT_IS_READ,
    WHITESPACE,
    ReadOptions,
    find_column,
)

_SNIFFED_LINES = 200
_SNIFFED_BYTES = 2**19
_MOST_UNEVEN_ROWS = 10_000
_ROWS_AT_ONCE = 10_000
_UNIT_SEPARATOR = "\x1f"
_QUOTED_CELL = re.compile(r'"(?<![^,;|\s]")(?:[^"]++|"")*+"(?![^,;|\s])')
#: How the sample begins in files that are not delimited text. A row of clock times is not LIBSVM.
_OTHER_FORMATS = {
    "arff": r"(%.*\n)*\s*@relation\s",
    "jsonl": r'\s*\{\s*".*\}\s*$',
    "libsvm": r"([-+.,\de]+\s*\n)*[-+.,\de]+(?!([ \t]+\d\d?:\d\d)+\s*$)"
    r"([ \t]+(\d+|qid):[-+.\de]+)+\s*(#.*)?$",
}


@dataclass(frozen=True)
class CellGrid:
    """Holds a file's trimmed cells by column. `rows` numbers the rows from 1, as a spreadsheet would.

    `uneven` holds, by number, the rows that have more or fewer cells than the others. `parse`
    reads the same content with pandas.
    """

    columns: list[pa.ChunkedArray]
    rows: np.ndarray
    uneven: dict[int, list[str]]
    form: str
    parse: Callable[..., pd.DataFrame]
    separator: str | None = None


def _sample(content: bytes) -> list[str]:
    """Return the first rows that are neither empty nor comments, each on one line; fewer if they are long."""
    lines, size = [], 0
    for line in itertools.islice(filter(bytes.strip, io.BytesIO(content)), 5 * _SNIFFED_LINES):
        lines.append(line.decode().rstrip("\n"))
        if (size := size + len(line)) > max(_SNIFFED_BYTES, 4 * len(line)) and not line.startswith(b"#"):
            break
    if not lines:
        raise InputError("it is empty")
    lines = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", " "), "\n".join(lines)).split("\n")
    return ([line for line in lines if not line.startswith("#")] or lines)[:_SNIFFED_LINES]


def _refuse_other_formats(sample: str) -> None:
    for form, start in _OTHER_FORMATS.items():
        if re.match(start, sample, re.IGNORECASE | re.MULTILINE):
            raise InputError(
                f"it looks like {FORMATS[form]}; read it with format={form}, or else format=text"
            )
    if re.match(r'\s*(\{\s*("|$)|\[\s*([{\[]|$)|<[?!]|<html)', sample, re.IGNORECASE | re.MULTILINE):
        raise InputError(f"it looks like JSON, XML or a web page; {WHAT_IS_READ}")


def from_text(content: bytes, options: ReadOptions) -> CellGrid:
    content, encoding = as_utf8(content, options.encoding)
    separator = options.separator
    if hint := re.match(rb'"?sep=([^\n"])"?[^\w\n]*\n', content, re.IGNORECASE):
        separator, content = separator or hint[1].decode("latin-1"), content[hint.end() - 1 :]
    lines = _sample(content)
    if options.format is None:
        _refuse_other_formats("\n".join(lines))
    dialect = sniff(lines, separator, content)
    width, separator = usual_width(list(map(dialect.split, lines)))[0], dialect.separator
    require_cells(height := content.count(b"\n") + (not content.endswith(b"\n")), width)

    if separator == WHITESPACE:
        dialect, words = Dialect(_UNIT_SEPARATOR), re.compile(WORD.encode()).findall
        split = (words(line) if b'"' in line else line.split() for line in io.BytesIO(content))
        content = b"\n".join(map(_UNIT_SEPARATOR.encode().join, split))
    elif (quote := dialect.quote) and f"{separator} {quote}".encode() in content:
        # Arrow sees a quote only where it opens the cell.
        content = re.sub(
            f"({quote}[^{quote}]*{quote})|(?<={re.escape(separator)}) +".encode(), rb"\1", content
        )
    columns, rows, uneven = _parse(content, dialect, width, max(map(len, lines)))
    if len(rows) + len(uneven) < height and dialect.quote and dialect.quote.encode() in content:
        _require_closed_quotes(columns, rows, dialect.separator)
    name = {value: key for key, value in SEPARATORS.items()}.get(separator, repr(separator))
    form = f"text in {encoding}, separator {name}"
    if dialect.quote != '"':
        form += ", single quotes" if dialect.quote else ", no quoting"
    return CellGrid(columns, rows, uneven, form, partial(_pandas_text, content, dialect, width), separator)


def _pandas_text(content: bytes, dialect: Dialect, width: int, **keywords: Any) -> pd.DataFrame:
    if keywords["header"] is None:
        # Rows may differ in the separators at their end.
        keywords |= {"names": range(width), "usecols": lambda position: position < width}
    return pd.read_csv(
        io.BytesIO(content),
        sep=dialect.separator,
        quotechar=dialect.quote or '"',
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        index_col=False,
        low_memory=False,
        **keywords,
    )


def _parse(
    content: bytes, dialect: Dialect, width: int, line_length: int
) -> tuple[list[pa.ChunkedArray], np.ndarray, dict[int, list[str]]]:
    uneven: dict[int, list[str]] = {}
    blank: list[int] = []

    def set_aside(row: Any) -> str:
        if any(cells := dialect.split(row.text)):
            uneven[row.number] = cells
        else:
            blank.append(row.number)
        return "skip" if len(uneven) <= _MOST_UNEVEN_ROWS else "error"

    names = [str(position) for position in range(width)]
    block = min(2**30, max(2**22, 1000 * line_length))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content if content.endswith(b"\n") else content + b"\n"),
            # Arrow numbers the rows only on a single thread.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=block, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        cause = f"rows {listed(uneven)} do not have {width} cells" if uneven else "a quote is never closed"
        raise InputError(f"{cause}; mend the file, or name its separator with separator=") from error
    left_out = np.array([*uneven, *blank], dtype=np.int64)
    rows = np.delete(np.arange(1, len(table) + len(left_out) + 1), left_out - 1)
    columns = table.columns
    del table
    for position, column in enumerate(columns):
        columns[position] = pc.utf8_trim_whitespace(column)
    return columns, rows, uneven


def _require_closed_quotes(columns: list[pa.ChunkedArray], rows: np.ndarray, delimiter: str) -> None:
    """Refuse a stray quote, which swallows later rows into one cell and may still leave the table even."""
    for column in columns:
        broken = np.flatnonzero(pc.match_substring(column, "\n").to_numpy())
        for row, cell in zip(rows[broken], column.take(broken).to_pylist(), strict=True):
            if any(line.count(delimiter) == len(columns) - 1 for line in cell.split("\n")[1:]):
                raise InputError(f"row {row} opens a quote that swallows the rows after it; close the quote")


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    text = "" if value is None else str(value).strip()
    # A stored 1.234 is a number, and the extra zero keeps it from reading as a typed 1,234 might.
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text


def from_workbook(content: bytes, options: ReadOptions) -> CellGrid:
    import openpyxl

    try:
        require_bytes(unpacked_size(io.BytesIO(content)))
        with warnings.catch_warnings():
            # They concern styles and extensions, which play no part in the values.
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet = _choose_sheet(book.worksheets, options.sheet)
            blocks, height, values = [], 0, sheet.iter_rows(values_only=True)
            while block := [list(map(_cell_text, row)) for row in itertools.islice(values, _ROWS_AT_ONCE)]:
                # The leading cell keeps a block of empty rows at its full height.
                columns = list(itertools.zip_longest(*(["", *row] for row in block), fillvalue=""))
                blocks.append(pa.table({str(i): pa.array(each) for i, each in enumerate(columns)}))
                require_cells(height := height + len(block), len(columns) - 1)
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"it is not a sound xlsx workbook; unpack or resave it. {WHAT_IS_READ}") from error
    if not blocks:
        raise InputError(f"its sheet {sheet.title!r} is empty")
    table = pa.concat_tables(blocks, promote_options="default")
    cells = [column.fill_null("") for column in table.columns[1:]]
    parse = partial(_pandas_sheet, content, sheet.title)
    return CellGrid(cells, np.arange(1, height + 1), {}, f"xlsx, sheet {sheet.title!r}", parse)


def _pandas_sheet(
    content: bytes, title: str, skipinitialspace: bool = False, **keywords: Any
) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        return pd.read_excel(io.BytesIO(content), title, engine="openpyxl", **keywords)


def _choose_sheet(sheets: list[Any], wanted: str | int | None) -> Any:
    for sheet in sheets:
        # Some writers state a wrong size, at which openpyxl would stop reading.
        sheet.reset_dimensions()
    titles = [sheet.title for sheet in sheets]
    if wanted is not None:
        try:
            return sheets[titles.index(find_column("sheet", wanted, titles))]
        except InputError:
            raise InputError(f"sheet must be one of {listed(titles)}, not {wanted!r}") from None
    filled = [
        sheet
        for sheet in sheets
        if sheet.sheet_state == "visible"
        and any(value is not None for row in sheet.iter_rows(values_only=True) for value in row)
    ]
    if len(filled) > 1:
        raise InputError(f"it has the sheets {listed(sheet.title for sheet in filled)}; choose with sheet=")
    return (filled or sheets)[0]
