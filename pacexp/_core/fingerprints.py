"""A 64-bit hash of each row of a user's inputs, by which equal rows are found.

Saved predictors and the folders of `RiskLogger` keep these hashes, so a row's hash must never change.
"""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.inputs import Uncollated, as_array, count_rows, is_array, is_sparse, leaves

_NUMBERS_AT_ONCE = 2**16
#: Float32 holds every whole number up to this one.
_EXACT_IN_FLOAT32 = 2**24


def _number_codes(values: np.ndarray, rounded: bool) -> np.ndarray:
    """Return a code for each number, which for zero is 0."""
    exact = values.astype(np.float64)
    if rounded and values.dtype.itemsize > 4:
        with np.errstate(over="ignore"):
            exact = np.where(np.abs(exact) > _EXACT_IN_FLOAT32, exact, exact.astype(np.float32))
    bits = (exact + 0.0).view(np.uint64)  # Adding zero turns −0.0 into 0.0.
    return bits ^ (bits >> np.uint64(40))


def _spelt_out(value: Any) -> str:
    if is_array(value):
        return repr(as_array(value).tolist())
    if isinstance(value, Mapping | list | tuple):
        return f"[{','.join(map(_spelt_out, value.items() if isinstance(value, Mapping) else value))}]"
    # Another object's repr may show its address, or only its size.
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    import joblib  # It is slow to import, and few inputs need it.

    return joblib.hash(value)


def _object_code(row: Any) -> int:
    return int.from_bytes(hashlib.blake2b(_spelt_out(row).encode(), digest_size=8).digest())


def _object_codes(rows: Any) -> np.ndarray:
    if isinstance(rows, Uncollated):
        rows = [rows.collate([item]) for item in rows.items]
    elif isinstance(rows, pd.Series) and isinstance(rows.dtype, pd.CategoricalDtype):
        return _object_codes([*rows.cat.categories, np.nan])[rows.cat.codes.to_numpy()]
    return np.fromiter(map(_object_code, rows.tolist() if hasattr(rows, "tolist") else rows), np.uint64)


def column_blocks(inputs: Any) -> Iterator[Any]:
    """Yield the columns in their order, as arrays or sparse matrices (n, k), or as lists of objects."""
    for leaf in leaves(inputs):
        if isinstance(leaf, np.ndarray) and leaf.ndim == 2 and not is_array(leaf):
            leaf = pd.DataFrame(leaf).infer_objects()
        parts = (column for _, column in leaf.items()) if isinstance(leaf, pd.DataFrame) else [leaf]
        for part in parts:
            if isinstance(part, pd.Series) and pd.api.types.is_numeric_dtype(part.dtype):
                part = part.to_numpy(np.float64, na_value=np.nan)
            yield as_array(part).reshape(len(part), -1) if is_array(part) else part


def _column_factors(first_column: int, count: int) -> np.ndarray:
    """Return an odd, well-mixed multiplier for each column. A row's hash is the sum of code times factor."""
    columns = np.arange(first_column, first_column + count, dtype=np.uint64)
    factors = (columns + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift in (30, 27, 31):
        factors = (factors ^ (factors >> np.uint64(shift))) * np.uint64(0xBF58476D1CE4E5B9)
    return factors | np.uint64(1)


def hash_block(block: Any, first_column: int, rounded: bool = True) -> np.ndarray:
    """Return what a block of columns adds to each row's hash."""
    factors = _column_factors(first_column, width_of(block))
    if not (is_array(block) or is_sparse(block)):
        return _object_codes(block) * factors
    if is_sparse(block):
        sums = np.cumsum(
            _number_codes(np.append(0, block.data), rounded) * np.append(factors[:1], factors[block.indices])
        )
        return np.diff(sums[block.indptr])
    step = max(1, _NUMBERS_AT_ONCE // len(factors))
    parts = [
        _number_codes(block[start : start + step], rounded) @ factors for start in range(0, len(block), step)
    ]
    return np.concatenate([np.empty(0, np.uint64), *parts])


def width_of(block: Any) -> int:
    return block.shape[1] if is_array(block) or is_sparse(block) else 1


def fingerprints(inputs: Any, rounded: bool = True) -> np.ndarray:
    """Return a hash of each row. A table, an array and a sparse matrix of the same numbers agree.

    Fractions are `rounded` to float32, so that a row is found again after a change of dtype.

    >>> first, second, third = fingerprints(["good", "bad", "good"])
    >>> bool(first == third != second)
    True
    """
    hashes, column = np.zeros(count_rows(inputs), np.uint64), 0
    for block in column_blocks(inputs):
        hashes += hash_block(block, column, rounded)
        column += width_of(block)
    return hashes
