"""Find signs that rows are not independent draws: copies, shared rows, ids and a fitted scaler."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pacexp._core.fingerprints import column_blocks, fingerprints, hash_block, width_of
from pacexp._core.inputs import as_array, count_rows, is_array, is_sparse, leaves
from pacexp._core.wording import listed
from pacexp.data.examples import FEW_VALUES, is_named_like_id
from pacexp.data.preprocessing import MOST_LEVELS

#: About the chance that independent samples are said to share rows.
_FALSE_ALARM = 1e-6
#: A column's mean or deviation comes this close to 0 or 1, in standard errors, about once in 400 samples.
_BY_CONSTRUCTION = 3e-3
_FEWEST_SCALED = 3
#: Targets follow the rows' order if neighbours are correlated by this many standard errors.
_CLUSTERED = 4
#: Columns are screened on this many rows before all of theirs are read.
_HEAD = 256
SCALED = "the inputs were centred or scaled by the sample's own statistics, so they are not fixed features"
NO_ROWS = np.empty(0, np.uint64)


def repeated(prints: np.ndarray) -> np.ndarray:
    """Mark the rows whose fingerprint occurs more than once."""
    return pd.Series(prints).duplicated(keep=False).to_numpy()


def _count_repeats(prints: Sequence[np.ndarray], earlier: np.ndarray) -> int:
    """Count the rows that repeat one before them, or one of `earlier`."""
    return int(pd.Series(np.concatenate([earlier, *prints])).duplicated()[len(earlier) :].sum())


def _shuffled_fingerprints(inputs: Any, random: np.random.Generator) -> np.ndarray:
    """Return the fingerprints after each column is shuffled alone. One-hot columns move as a block."""
    rows, column = count_rows(inputs), 0
    hashes, order = np.zeros(rows, np.uint64), np.arange(rows)
    hot: np.ndarray | None = None
    for block in column_blocks(inputs):
        if is_sparse(block):
            cells = block.tocoo(copy=True)
            cells.row = random.integers(rows, size=cells.nnz)
            hashes += hash_block(cells.tocsr(), column)
            column += width_of(block)
            continue
        for values in block.T if is_array(block) else [block]:
            ones = values == 1 if is_array(block) and ((values == 0) | (values == 1)).all() else None
            if ones is not None and hot is not None and not (hot & ones).any():
                hot |= ones
            else:
                order, hot = random.permutation(rows), ones
            hashes += hash_block(values[:, None] if is_array(block) else values, column)[order]
            column += 1
            # Once all rows differ, further columns cannot make any equal.
            if column % 64 == 0 and not repeated(hashes).any():
                return hashes
    return hashes


def _is_free_form(inputs: Any) -> bool:
    """Return whether the inputs are a list of texts or other objects, or a table with a column of prose."""
    if is_array(inputs) or is_sparse(inputs):
        return False
    if getattr(inputs, "ndim", 1) == 1:
        return True
    for _, column in pd.DataFrame(inputs).select_dtypes(exclude=["number", "bool"]).items():
        words = pd.Series(column.dropna().astype(str).unique()).str.count(r"\S+")
        # Categories are few, or their names are short.
        if len(words) > FEW_VALUES and words.median() >= (5 if len(words) <= MOST_LEVELS else 3):
            return True
    return False


def has_copies(parts: Sequence[Any], prints: Sequence[np.ndarray], earlier: np.ndarray = NO_ROWS) -> bool:
    """Return whether the inputs in `parts`, with these fingerprints, repeat more often than is natural.

    Repeats are natural on a small discrete domain. They count as copies if they are more than twice those
    that remain when each column is shuffled alone. Among texts or other objects, any repeat is a copy.
    A row that has one of the `earlier` fingerprints is a repeat too.
    """
    if not (repeats := _count_repeats(prints, earlier)):
        return False
    if any(map(_is_free_form, leaves(parts[0]))):
        return True
    random = np.random.default_rng(0)
    return repeats > 2 * _count_repeats([_shuffled_fingerprints(part, random) for part in parts], earlier)


def first_occurrences(prints: np.ndarray) -> np.ndarray:
    """Mark the rows whose fingerprint repeats no earlier one."""
    return ~pd.Series(prints).duplicated().to_numpy()


def first_of_each_input(inputs: Any) -> np.ndarray:
    """Return the positions of the rows that repeat no earlier one."""
    return np.flatnonzero(first_occurrences(fingerprints(inputs, rounded=False)))


def share_rows(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two samples' fingerprints have more in common than independent samples would."""
    short, long = sorted((first, second), key=len)
    if not len(short):
        return False
    total = len(short) + len(long)
    _, codes, counts = np.unique(np.concatenate([short, long]), return_inverse=True, return_counts=True)
    # The rows are exchangeable, so an example that occurs twice lies in both samples with a known chance.
    pairs, in_short = counts == 2, np.bincount(codes[: len(short)], minlength=len(counts))
    across, chance = int((pairs & (in_short == 1)).sum()), 2 * len(short) * len(long) / (total * (total - 1))
    if across and special.bdtrc(across - 1, int(pairs.sum()), chance) < _FALSE_ALARM:
        return True
    # On a small domain every example recurs, but a whole sample does not recur in its order.
    surprise = math.log(_FALSE_ALARM) - np.log(counts[codes[: len(short)]] / total).sum()
    if surprise > math.log(len(long)) and short.tobytes() in long.tobytes():
        return True
    ways = (
        special.gammaln(len(long) + 1) - special.gammaln([len(short) + 1, len(long) - len(short) + 1]).sum()
    )
    remaining = iter(long.tolist())
    return bool(surprise > ways) and all(each in remaining for each in short.tolist())


def _as_frame(inputs: Any) -> pd.DataFrame:
    """Return a table or a matrix as a DataFrame. Other inputs, and a few rows, have no columns to suspect."""
    is_matrix = isinstance(inputs, pd.DataFrame) or (is_array(inputs) and inputs.ndim == 2)
    if not is_matrix or len(inputs) < FEW_VALUES or inputs.shape[1] < 2:
        return pd.DataFrame()
    return inputs if isinstance(inputs, pd.DataFrame) else pd.DataFrame(as_array(inputs), copy=False)


def _numeric_columns(frame: pd.DataFrame) -> tuple[pd.Index, np.ndarray]:
    numbers = frame.select_dtypes("number")
    return numbers.columns, numbers.iloc[:_HEAD].to_numpy(np.float64, na_value=np.nan)


def identifier_columns(inputs: Any) -> list[Any]:
    """Return the columns that are named as ids are, or that number the rows. They can give away the label."""
    frame = _as_frame(inputs)
    named = [name for name in frame if is_named_like_id(str(name))]
    found = [name for name in named if frame[name].astype(str).nunique() >= 0.9 * len(frame)]
    names, head = _numeric_columns(frame)
    # Independent draws are never a run of consecutive numbers.
    for name in names[(np.diff(np.sort(head, 0), axis=0) >= 1).all(0) & (head % 1 == 0).all(0)]:
        column = frame[name]
        if name not in found and column.is_unique and column.max() - column.min() == len(column) - 1:
            found.append(name)
    return found if len(found) < frame.shape[1] else []


def left_out_note(identifiers: list[Any]) -> str:
    return f"Left out, since they identify the rows and could give away the labels: {listed(identifiers)}."


def blank_identifiers(frame: pd.DataFrame, identifiers: list[Any]) -> pd.DataFrame:
    """Make these columns constant. They keep their places, since a pipeline may pick columns by position."""
    blanked = frame.copy()
    for name in identifiers:
        blanked[name] = 0 if pd.api.types.is_numeric_dtype(frame[name].dtype) else ""
    return blanked


def ordering_columns(inputs: Any, targets: pd.Series) -> list[Any]:
    """Return the columns by which the rows are sorted, if the targets follow that order too.

    Such a column is a real feature that the table was sorted by, or a time stamp that gives away the target.
    """
    frame = _as_frame(inputs)
    names, head = _numeric_columns(frame)
    steps = np.diff(head, axis=0)
    ordered = [
        name
        for name in names[((steps >= 0).all(0) | (steps <= 0).all(0)) & (steps != 0).any(0)]
        if (frame[name].is_monotonic_increasing or frame[name].is_monotonic_decreasing)
        and frame[name].nunique() >= 0.9 * len(frame)
    ]
    if not ordered or len(ordered) == frame.shape[1]:
        return []
    ranks = pd.Series(pd.factorize(targets, sort=True)[0])
    return ordered if ranks.nunique() > 1 and ranks.autocorr() * math.sqrt(len(ranks)) > _CLUSTERED else []


def is_scaled_by_itself(parts: Sequence[Any]) -> bool:
    """Return whether these rows were centred or scaled by their own statistics, as a fitted scaler does."""
    if (rows := sum(map(count_rows, parts))) < _FEWEST_SCALED:
        return False
    floats = [[each for each in column_blocks(part) if is_array(each)] for part in parts]
    signs = [
        _signs_of_scaling(np.concatenate(same), rows)
        for same in zip(*floats, strict=False)
        if same[0].dtype.kind == "f"
    ]
    if not signs:
        return False
    centred, unit, spanning, lone_ends = np.concatenate(signs, 1)
    # One column with mean 0 and deviation 1 is proof enough. Any other sign must show in every column.
    if (centred & unit).any() or (spanning.all() and lone_ends.any()):
        return True
    return len(centred) > 1 and bool(centred.all() or unit.all())


def _signs_of_scaling(x: np.ndarray, rows: int) -> np.ndarray:
    """Mark the varying columns with mean 0, with deviation 1, with largest size 1, and with that rarely."""
    low, high, tolerance = x.min(0), x.max(0), max(1e-6, _BY_CONSTRUCTION / math.sqrt(rows))
    mean, deviation = x.mean(0, dtype=np.float64), x.std(0, dtype=np.float64)
    off_one = np.minimum(abs(deviation - 1), abs(deviation * math.sqrt(rows / (rows - 1)) - 1))
    spanning = abs(np.maximum(high, -low) - 1) < 2e-7
    lone_ends = np.zeros_like(spanning)
    if spanning[low < high].all():
        # Pixels also reach 1, but on a grid of 256 values.
        off_grid = (abs(x * 255 - np.round(x * 255)) > 1e-3).any(0)
        lone_ends = off_grid & ((abs(x) > 1 - 2e-7).sum(0) <= 2)
    # A balanced column of ±1 has mean 0 and deviation 1 by nature.
    counted = (low < high) & ~(abs(x) == 1).all(0)
    return np.stack([abs(mean) < tolerance * deviation, off_one < tolerance, spanning, lone_ends])[:, counted]
