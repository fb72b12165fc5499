"""Open a file or an object in memory as raw columns, before any is chosen or converted."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.memory import free_host_memory, require_room
from pacexp.data.reading.files import read_bytes, require_cells, unzipped
from pacexp.data.reading.formats import LIBSVM_LABEL, read_stored
from pacexp.data.reading.grid import from_text, from_workbook
from pacexp.data.reading.header import find_body, skipped_note
from pacexp.data.reading.options import FORMATS, WHAT_IS_READ, ReadOptions

_ZIP_START = b"PK\x03\x04"
_SUFFIXES = {
    "libsvm": "libsvm|svm|svmlight",
    "arff": "arff",
    "jsonl": "jsonl|ndjson",
    "npy": "npy",
    "npz": "npz",
}


@dataclass(frozen=True)
class RawTable:
    """Holds a table's columns as text, or in the types that they were stored in.

    `as_pandas` gives the same rows and columns as pandas reads them. `target` is the column that
    the format itself marks as the labels.
    """

    names: list[str] | None
    columns: list[Any]
    rows: np.ndarray
    form: str
    notes: list[str]
    as_pandas: Callable[..., pd.DataFrame]
    separator: str | None = None
    target: str | None = None


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def open_table(data: Any, options: ReadOptions, expected: Collection[str]) -> RawTable:
    if not is_path(data):
        return _from_memory(data, options)
    path = Path(os.path.expanduser(data))  # noqa: PTH111
    content = read_bytes(path)
    form = options.format or _format_of(path.name, content)
    if form != "npz" and content.startswith(_ZIP_START):
        name, content = unzipped(path.name, content)
        form = options.format or _format_of(name, content)
    if form not in ("text", "xlsx"):
        frame = read_stored(form, content, options, expected)
        named = form == "parquet" or not pd.api.types.is_integer_dtype(frame.columns)
        raw = _from_frame(frame, named, FORMATS[form], options)
        return replace(raw, target=LIBSVM_LABEL) if form == "libsvm" else raw
    grid = (from_workbook if form == "xlsx" else from_text)(content, options)
    del content
    body = find_body(grid, options, expected)
    as_pandas = partial(_pandas_rows, grid.parse, len(grid.columns), body.header_row, body.rows)
    return RawTable(body.names, body.columns, body.rows, grid.form, body.notes, as_pandas, grid.separator)


def _format_of(name: str, content: bytes) -> str:
    for form, suffixes in _SUFFIXES.items():
        if re.search(rf"\.({suffixes})(\.(gz|bz2|xz|zst))?$", name, re.IGNORECASE):
            return form
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old or a password-protected Excel file; save it as xlsx or CSV")
    if content.startswith((b"\x93NUMPY", b"%PDF", b"\x89HDF", b"SQLite format", b"MATLAB 5.0", b"ARROW1")):
        raise InputError(f"it is not text; {WHAT_IS_READ}")
    return {b"PAR1": "parquet", _ZIP_START: "xlsx"}.get(content[:4], "text")


def _pandas_rows(
    parse: Callable[..., pd.DataFrame], width: int, header_row: int | None, rows: np.ndarray, **keywords: Any
) -> pd.DataFrame:
    """Parse the given rows with pandas. The columns are numbered where the file has no full header."""
    wanted = set((rows - 1).tolist())
    frame = parse(header=None, skiprows=lambda row: row not in wanted, **keywords).reindex(
        columns=range(width)
    )
    if len(frame) != len(rows):
        raise InputError("pandas finds other rows in it; read it yourself, and give the DataFrame")
    if header_row is None:
        return frame
    names = parse(header=0, skiprows=header_row - 1, nrows=0).columns
    return frame.rename(columns=dict(enumerate(names)))


def _from_memory(data: Any, options: ReadOptions) -> RawTable:
    if hasattr(data, "detach"):
        data = data.detach().cpu().numpy()
    elif hasattr(data, "toarray"):
        # SciPy's sparse matrices become dense, so their zeros count towards the limits.
        require_cells(data.shape[0], data.shape[-1])
        require_room("the matrix's dense copy", 16 * data.shape[0] * data.shape[-1], free_host_memory())
        data = data.toarray()
    named = hasattr(data, "columns") or isinstance(data, dict)
    try:
        if not named and np.ndim(data) != 2:
            raise ValueError(f"this {type(data).__name__} has {np.ndim(data)} axes")
        frame = data.to_pandas() if hasattr(data, "to_pandas") else pd.DataFrame(data, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"data must be a path, a DataFrame or an array (rows, columns): {error}") from error
    return _from_frame(
        frame, named or not isinstance(frame.columns, pd.RangeIndex), "a table in memory", options
    )


def _from_frame(frame: pd.DataFrame, named: bool, form: str, options: ReadOptions) -> RawTable:
    require_cells(*frame.shape)
    rows, notes = np.arange(1, len(frame) + 1), skipped_note(options.skip, len(frame))
    if options.skip:
        rows = np.setdiff1d(rows, options.skip)
        frame = frame.iloc[rows - 1]
    if frame.empty:
        raise InputError("the table has no rows of data")
    columns = [column for _, column in frame.items()]
    return RawTable(
        list(map(str, frame.columns)) if named else None, columns, rows, form, notes, lambda **_: frame
    )
