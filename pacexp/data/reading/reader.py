"""Read a table as people save it, and say what was read."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from pacexp._core.errors import InputError, require_choice
from pacexp._core.wording import counted, listed, quoted
from pacexp.data.reading.columns import Kind, convert_columns
from pacexp.data.reading.dates import without_padding
from pacexp.data.reading.options import ReadKeywords, ReadOptions, find_columns, folded, tidy
from pacexp.data.reading.sources import RawTable, is_path, open_table

#: pandas and R write their row index without a name, and pandas reads that back as "Unnamed: 0".
_NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?")


class Heading(NamedTuple):
    """Describes a table's columns, so that a caller can choose among them.

    `named` says whether the table gave the names, and `target` is the default target. `row_index`
    lists the columns that hold the row index of the program that saved the table.
    """

    names: list[str]
    named: bool
    target: str
    row_index: list[str]


#: Returns the wanted columns in order, with how to read each.
Selector = Callable[[Heading], dict[str, Kind]]


@dataclass(frozen=True)
class Dataset:
    """Holds a table, and notes that say how it was read.

    Each column of `frame` is float64 or categorical, with NaN for a gap. Its index is the row's
    number in the file, from 1.

    >>> read_table({"size": ["1,5", "?"], "kind": ["a", "A "]}).frame.to_dict("list")
    {'size': [1.5, nan], 'kind': ['a', 'a']}
    """

    frame: pd.DataFrame
    source: str
    notes: list[str]


def read_table(data: Any, **options: Any) -> Dataset:
    """Read a file, a DataFrame, a 2-D array or a SciPy sparse matrix as a table of numbers and text.

    Delimited text, xlsx and Parquet are told apart by their content; LIBSVM, ARFF, JSON Lines, npy
    and npz by the file's name. Any may be compressed, or be the one file in a zip archive. Where a file
    leaves doubt, an `InputError` names the row and the option that settles it. Rows and columns count
    from 1, and columns are named in any letter case.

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
      Unless it is given, they are the same; but a target's labels that differ in case are then refused,
      or kept apart if the table declares them as categories.

    Text and workbooks need no option for titles above the header, empty rows, # comments, a totals row,
    Excel's sep= line, quoted cells, thousands marks, one currency or percent sign, or (1) and 1- for −1.
    Among numbers, None, -, . and spreadsheet errors are gaps too. Text that is not UTF-8, UTF-16 or UTF-32
    is read as cp1252, cp932 or gb18030, whichever chardet finds likeliest, and the notes say which.

    The row index that pandas or R saves as an unnamed first column is left out.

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
        require_choice("an option for reading", key, ReadKeywords.__annotations__)
    return ReadOptions(**options)


def _all_columns(heading: Heading) -> dict[str, Kind]:
    return {name: "any" for name in heading.names if name not in heading.row_index}


@contextmanager
def named_source(data: Any) -> Iterator[str]:
    """Yield the source's name, and put a file's path before the message of any refusal."""
    try:
        yield Path(data).name if is_path(data) else "the data"
    except InputError as error:
        if not is_path(data):
            raise
        raise InputError(f"{os.fspath(data)}: {error}") from error.__cause__


def read(
    data: Any, options: ReadOptions, expected: Collection[Any] = (), select: Selector = _all_columns
) -> Dataset:
    """Read the columns that `select` picks. The names in `expected` help to recognise the header."""
    with named_source(data) as source:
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
    """Spell stored values as a file would, so that 3 and 3.0 are both "3"."""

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


def _row_index(names: list[str], given: list[str]) -> list[str]:
    """Return the columns that hold a saved row index, among those of a header."""
    levels = len(list(itertools.takewhile(_NO_NAME.fullmatch, given)))
    # An index of several levels is followed by named columns; otherwise the header just lacks names.
    leading = names[:levels] if len(names) - levels >= min(levels, 2) else []
    return leading + [name for name in names if name.startswith("__index_level_")]


def _selected(
    raw: RawTable, options: ReadOptions, select: Selector
) -> tuple[dict[str, Any], dict[str, Kind], list[str]]:
    """Return the wanted columns by name, how to read each, and the columns that `text=` names."""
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
    row_index = [name for name in _row_index(names, given) if name not in void]
    names = [name for name in names if name not in void]
    last = next((name for name in reversed(names) if name not in row_index), names[-1])
    kinds = select(Heading(names, raw.names is not None, raw.target or last, row_index))
    if left_out := [name for name in row_index if name not in kinds and name not in ignored]:
        raw.notes.append(
            f"Left out as the saved row index: {listed(left_out)} (with a name it is a feature)."
        )
    kinds = {name: kind for name, kind in kinds.items() if name not in ignored}
    if not kinds:
        raise InputError("no column is left to read")
    return {name: columns[name] for name in kinds}, kinds, verbatim


def as_dataset(raw: RawTable, source: str, options: ReadOptions, select: Selector) -> Dataset:
    columns, kinds, verbatim = _selected(raw, options, select)
    labels = [name for name, kind in kinds.items() if kind == "labels"]
    stored_labels = [name for name in labels if isinstance(columns[name], pd.Series)]
    flags = [name for name in stored_labels if types.infer_dtype(columns[name]) == "boolean"]
    declared = [name for name in stored_labels if is_text(columns[name])]
    keep_case = labels if options.match_case is None else []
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
    values |= convert_columns(columns, kinds, raw.rows, options, raw.separator, keep_case, raw.notes)
    for name in set(keep_case) - set(declared):
        _require_one_case(name, values[name])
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


def _require_one_case(name: str, labels: np.ndarray | pd.Categorical) -> None:
    """Refuse labels such as mW and MW, which may be two classes or one class typed in two ways."""
    first: dict[str, str] = {}
    for label in getattr(labels, "categories", ()):
        if (other := first.setdefault(folded(label), label)) != label:
            raise InputError(
                f"the labels {quoted(other)} and {quoted(label)} in column {quoted(name)} differ only in "
                "letter case; keep them apart with match_case=true, or merge them with match_case=false"
            )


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
