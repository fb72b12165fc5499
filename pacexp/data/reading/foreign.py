"""Read a table's rows as pandas does, for a model that was trained elsewhere."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.wording import quoted
from pacexp.data.reading.columns import Kind
from pacexp.data.reading.options import ReadOptions, find_columns, folded
from pacexp.data.reading.reader import (
    Dataset,
    Heading,
    Selector,
    as_dataset,
    distinct_names,
    is_text,
    named_source,
)
from pacexp.data.reading.sources import RawTable, open_table


def read_foreign(
    data: Any, options: ReadOptions, expected: Collection[Any], select: Selector, model_names: Collection[str]
) -> tuple[Dataset, pd.DataFrame]:
    """Return the table, and its columns of kind "foreign" as pandas reads them, row for row.

    Numbers that pandas alone would miss, such as 1,5 or those among gaps marked ?, are still numbers.
    """
    kinds: dict[str, Kind] = {}

    def select_and_record(heading: Heading) -> dict[str, Kind]:
        kinds.update(select(heading))
        return kinds

    with named_source(data) as source:
        raw = open_table(data, options, set(map(folded, expected)))
        stored = isinstance(raw.columns[0], pd.Series)
        names = distinct_names(raw.names or [""] * len(raw.columns), [])
        verbatim = find_columns("text", options.text, names)
        pandas_frame = _pandas_frame(raw, names, verbatim, options, set(model_names))
        table = as_dataset(raw, source, options, select_and_record)
    columns, as_written = [], []
    for name, (label, column) in zip(names, pandas_frame.items(), strict=True):
        if kinds.get(name) != "foreign" or name not in table.frame:
            continue
        ours = table.frame[name]
        if stored and name in verbatim:
            column = ours.astype(object)
        elif name in verbatim or (stored and options.missing):
            column = column.mask(ours.isna())
        elif not stored and not is_text(ours) and not _same_numbers(column, ours):
            column = ours
        if column is not ours:
            as_written.append(f"In column {quoted(name)},")
        columns.append(column.rename(label if isinstance(label, str) or (stored and raw.names) else name))
    notes = [note for note in table.notes if not note.startswith(("Stored as text", *as_written))]
    notes.append("The model is given its columns as pandas reads them.")
    return replace(table, notes=notes), pd.concat(columns or [pandas_frame.iloc[:, :0]], axis=1)


def _pandas_frame(
    raw: RawTable, names: list[str], verbatim: list[str], options: ReadOptions, model_names: set[str]
) -> pd.DataFrame:
    keywords: dict[str, Any] = {"na_values": list(options.missing)}
    frame = raw.as_pandas(**keywords)
    if not model_names <= set(frame.columns) and model_names <= set(names):
        # The model knew the file without its stray spaces.
        keywords["skipinitialspace"] = True
        frame = raw.as_pandas(**keywords).set_axis(names, axis=1)
    if verbatim:
        frame, written = frame.copy(), raw.as_pandas(dtype=str, na_filter=False, **keywords)
        for position in map(names.index, verbatim):
            frame.isetitem(position, written.iloc[:, position])
    return frame.set_axis(raw.rows)


def _same_numbers(first: pd.Series, second: pd.Series) -> bool:
    numeric = pd.api.types.is_any_real_numeric_dtype(first.dtype)
    return numeric and np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True)
