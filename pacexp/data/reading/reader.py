"""Read a table as people save it, and say what was read."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from pacexp._core.errors import InputError, require_choice
from pacexp._core.wording import counted, listed, quoted
from pacexp.data.reading.columns import Kind, typed
from pacexp.data.reading.dates import without_padding
from pacexp.data.reading.options import ReadOptions, find_columns, folded, tidy
from pacexp.data.reading.sources import RawTable, is_path, open_table


class Heading(NamedTuple):
    """The columns' names, whether the table gave them, and the target unless another is named."""

    names: list[str]
    named: bool
    target: str


#: Gives the wanted columns in order, and how to read each.
Selector = Callable[[Heading], dict[str, Kind]]


@dataclass(frozen=True)
class Dataset:
    """A table, and an account in words of how it was read.

    Each column of `frame` is float64 or categorical, with NaN for a gap. Its index is the row's
    number in the file, from 1.

    >>> read_table({"size": ["1,5", "?"], "kind": ["a", "A "]}).frame.to_dict("list")
    {'size': [1.5, nan], 'kind': ['a', 'a']}
    """

    frame: pd.DataFrame
    source: str
    notes: list[str]


def read_table(data: Any, **options: Any) -> Dataset:
    """Read a file, a DataFrame or a 2-D array as a table of numbers and text.

    Delimited text, xlsx and Parquet are told apart by their content; LIBSVM, ARFF, JSON Lines, npy
    and npz by the file's name. Any may be compressed. Where a file leaves doubt, an `InputError`
    names the row and the option that settles it. Rows and columns count from 1, and columns are
    named in any letter case.

    - `format`: text, xlsx, parquet, libsvm, arff, jsonl, npy or npz, whatever the file's name.
    - `separator`: a character, or comma, semicolon, tab, pipe or whitespace.
    - `decimal`: point or comma. The other mark may then group thousands.
    - `encoding`: such as utf-8, utf-16 or cp1252.
    - `header`: true, false, or the number of its row.
    - `sheet`: the worksheet, where a workbook has several; in an npz file, a part such as train, or arrays.
    - `skip`: the numbers of rows to leave out.
    - `missing`: further cells that mean a gap, beside empty ones, ?, NA, N/A, NaN and null.
    - `text`: columns to read as text exactly as written, so that 007 and NA are values.
    - `ignore`: columns to leave out.
    - `match_case`: whether values that differ only in letter case or a closing full stop are different.

    Text and workbooks need no option for titles above the header, empty rows, # comments, a totals row,
    Excel's sep= line, quoted cells, thousands marks, one currency or percent sign, or (1) and 1- for −1.
    Among numbers, None, -, . and spreadsheet errors are gaps too. Text that is not UTF-8, UTF-16 or UTF-32
    is read in a guessed Windows code page, and the notes say so.

    Columns without names are column1, column2 and so on. A LIBSVM file gives `label`, which is the default
    target, and xj for index j. An npz file gives its arrays side by side, as x1, x2, ..., with y, label(s)
    or target(s) last. In npy and npz files, axes after the first are flattened. ARFF attributes that are
    not numeric are text, and a named index of a Parquet file is a column.

    Dates, and months such as 01.2021, are read as text. A stored date is spelt 2021-01-05, or
    2021-01-05 10:30:00 if it is not midnight. More than 2 GB, once unpacked, or 200 million cells are
    refused.

    >>> read_table({"id": [1, 2], "mass": [0.5, None]}, ignore="ID").notes[0]
    'Read the data (a table in memory): 2 rows, 1 column of numbers and 0 of text.'
    """
    return read(data, checked_options(options))


def checked_options(options: dict[str, Any]) -> ReadOptions:
    for key in options:
        require_choice("an option for reading", key, [field.name for field in fields(ReadOptions)])
    return ReadOptions(**options)


def _all_columns(heading: Heading) -> dict[str, Kind]:
    return dict.fromkeys(heading.names, "any")


@contextmanager
def naming(data: Any) -> Iterator[str]:
    """Gives the source's name, and puts a file's path before the message of a refusal."""
    try:
        yield Path(data).name if is_path(data) else "the data"
    except InputError as error:
        if not is_path(data):
            raise
        raise InputError(f"{os.fspath(data)}: {error}") from error.__cause__


def read(
    data: Any, options: ReadOptions, expected: Collection[Any] = (), select: Selector = _all_columns
) -> Dataset:
    """`expected` holds names that the caller will look for, and `select` picks the columns to convert."""
    with naming(data) as source:
        # Only `as_pandas` holds on to the file's content.
        raw = replace(open_table(data, options, set(map(folded, expected))), as_pandas=pd.DataFrame)
        return as_dataset(raw, source, options, select)


def distinct_names(given: Sequence[str], notes: list[str]) -> list[str]:
    names, seen = [], Counter[str]()
    for position, name in enumerate(given, 1):
        name = base = tidy(name) or f"column{position}"
        while seen[name]:
            seen[base] += 1
            name = f"{base}_{seen[base]}"
        if name != base:
            notes.append(f"Column {position} repeats the name {quoted(base)} and is called {quoted(name)}.")
        seen[name] += 1
        names.append(name)
    return names


def _as_text(column: pd.Series, kind: Kind) -> pa.ChunkedArray:
    """Stored values as a file would spell them, so that 3 and 3.0 are both "3"."""

    def spelt(value: Any) -> str:
        if isinstance(value, pd.Timestamp):
            return without_padding(str(value))
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()

    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        if kind == "foreign":
            return _as_text(column.map(repr), kind)
        raise InputError(f"column {quoted(column.name)} holds lists or records; use ignore=") from error
    return pa.chunked_array([pa.array([*map(spelt, values), ""]).take(codes % (len(values) + 1))])


def _is_blank(column: Any) -> bool:
    return not isinstance(column, pd.Series) and not pc.any(pc.not_equal(column, "")).as_py()


def _selected(
    raw: RawTable, options: ReadOptions, select: Selector
) -> tuple[dict[str, Any], dict[str, Kind], list[str]]:
    """The wanted columns by name, how to read each, and those that `text` names."""
    given = raw.names or [""] * len(raw.columns)
    names = distinct_names(given, raw.notes)
    columns = dict(zip(names, raw.columns, strict=True))
    raw.columns.clear()
    verbatim = find_columns("text", options.text, names)
    if ignored := find_columns("ignore", options.ignore, names):
        raw.notes.append(f"Left out, as ignore asks: {listed(ignored)}.")
    void = {name for name, own in zip(names, given, strict=True) if not own and _is_blank(columns[name])}
    # Without a header a column is known by its position, so only those at the end can go.
    if raw.names is None:
        void = set(itertools.takewhile(void.__contains__, reversed(names)))
    if void:
        raw.notes.append(f"Passed over {counted(len(void), 'column')} with neither a name nor values.")
    names = [name for name in names if name not in void]
    kinds = select(Heading(names, raw.names is not None, raw.target or names[-1]))
    kinds = {name: kind for name, kind in kinds.items() if name not in ignored}
    if not kinds:
        raise InputError("no column is left to read")
    return {name: columns[name] for name in kinds}, kinds, verbatim


def as_dataset(raw: RawTable, source: str, options: ReadOptions, select: Selector) -> Dataset:
    columns, kinds, verbatim = _selected(raw, options, select)
    labels = [
        name for name, kind in kinds.items() if kind == "labels" and isinstance(columns[name], pd.Series)
    ]
    flags = [name for name in labels if types.infer_dtype(columns[name]) == "boolean"]
    kinds |= {name: "verbatim" for name in verbatim if name in kinds}
    values: dict[str, Any] = {}
    stored_text = []
    marks = pd.to_numeric(pd.Series(options.missing, dtype=object), errors="coerce").dropna().to_numpy()
    for name, column in [each for each in columns.items() if isinstance(each[1], pd.Series)]:
        if types.is_any_real_numeric_dtype(column.dtype) and kinds[name] not in ("text", "verbatim"):
            numbers = columns.pop(name).to_numpy(np.float64, na_value=np.nan)
            values[name] = np.where(np.isin(numbers, marks), np.nan, numbers) if len(marks) else numbers
            continue
        columns[name] = _as_text(column, kinds[name])
        stored_text.append(name)
        if kinds[name] == "labels" or (kinds[name] in ("any", "foreign") and is_text(column)):
            kinds[name] = "text"
    values |= typed(columns, kinds, raw.rows, options, raw.separator, raw.notes)
    values = {name: values[name] for name in kinds}
    if converted := [name for name in stored_text if isinstance(values[name], np.ndarray)]:
        raw.notes.append(
            f"Stored as text and read as numbers: {listed(converted)} (text= keeps them as text)."
        )
    for name in flags:
        values[name] = values[name].rename_categories(lambda each: each == "True")
    _require_finite(values, raw.rows)
    frame = _frame(values, raw.rows)
    text = [name for name, column in values.items() if not isinstance(column, np.ndarray)]
    return Dataset(frame, source, [*_account(frame, text, source, raw.form), *raw.notes])


def _frame(columns: dict[str, Any], rows: np.ndarray) -> pd.DataFrame:
    numbers = [name for name, column in columns.items() if isinstance(column, np.ndarray)]
    if len(numbers) < len(rows):
        return pd.DataFrame(columns, index=rows, copy=False)
    # In a wide table, one copy costs less than pandas' work for each column.
    block = pd.DataFrame(np.stack([columns[name] for name in numbers]).T, rows, numbers, copy=False)
    text = {name: column for name, column in columns.items() if not isinstance(column, np.ndarray)}
    return pd.concat([block, pd.DataFrame(text, index=rows, copy=False)], axis=1)[list(columns)]


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _require_finite(columns: dict[str, Any], rows: np.ndarray) -> None:
    for name, column in columns.items():
        if isinstance(column, np.ndarray) and (infinite := np.isinf(column)).any():
            raise InputError(
                f"row {rows[infinite.argmax()]} has an infinite value in column {quoted(name)}; mend it, "
                "or count it as a gap by giving it as written to missing="
            )


def _account(frame: pd.DataFrame, text: list[str], source: str, form: str) -> list[str]:
    notes = [
        f"Read {source} ({form}): {counted(len(frame), 'row')}, "
        f"{counted(frame.shape[1] - len(text), 'column')} of numbers and {len(text):,} of text"
        + (f" ({listed(text)})." if text else ".")
    ]
    gaps = frame.isna().to_numpy().sum(axis=0)
    if gaps.any():
        notes.append(f"Gaps: {counted(int(gaps.sum()), 'cell')}, in {listed(frame.columns[gaps > 0])}.")
    return notes
