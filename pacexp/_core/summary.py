"""Compute the summary's statistics from the trials."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.schema import ESTIMATED, FROM_TEST_RISK, STATISTICS, Column

_LEVELS = np.array([0.05, 0.5, 0.95])


def statistics(values: np.ndarray, shared_error: float = 0.0) -> dict[str, Any]:
    """Return the mean, its standard error, three quantiles and the count of the values that are not NaN.

    `shared_error` is a standard error common to all trials, such as a test sample's, which no mean removes.
    """
    values = np.asarray(values, dtype=np.float64)
    if math.isnan(values.min()):
        values = values[~np.isnan(values)]
    if not (count := len(values)):
        return dict.fromkeys(STATISTICS, math.nan) | {"trials": 0}
    ordered = np.sort(values)
    if ordered[0] == ordered[-1]:
        mean, stderr, quantiles = values[0], 0.0 if count > 1 else math.nan, [values[0]] * 3
    elif math.isfinite(ordered[0]) and math.isfinite(ordered[-1]):
        mean, stderr = values.mean(), values.std(ddof=1) / math.sqrt(count)
        # As `np.quantile`, in a tenth of its time.
        quantiles = np.interp(_LEVELS * (count - 1), np.arange(count), ordered).tolist()
    else:
        mean, stderr = values.mean(), math.nan
        quantiles = np.quantile(ordered, _LEVELS, method="inverted_cdf").tolist()
    return dict(zip(STATISTICS, [mean, math.hypot(stderr, shared_error), *quantiles, count], strict=True))


def summary_rows(columns: Mapping[Column, np.ndarray], first_loss: str) -> list[dict[str, Any]]:
    """Return a row for each column of numbers. A column that has no loss is listed under `first_loss`."""
    rows = []
    for column, values in columns.items():
        if values.dtype.kind in "biuf":
            loss = column.loss or first_loss
            estimated = "test_risk" if column.quantity in FROM_TEST_RISK else column.quantity
            errors = columns.get(Column(f"{estimated}_error", loss)) if estimated in ESTIMATED else None
            numbers = statistics(values, 0.0 if errors is None else float(errors.mean()))
            rows.append({"loss": loss, "quantity": column.quantity} | numbers)
    return rows


def summarise(trials: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Return the summary of these trials, with a point for each combination of the keys."""
    values = trials.iloc[:, trials.columns.get_loc("trial") + 1 :]
    # A flag that only some learners record has gaps, and so is not yet a column of numbers.
    flags = [name for name in values if pd.api.types.infer_dtype(values[name]) == "boolean"]
    values = values.astype(dict.fromkeys(flags, float)).select_dtypes("number")
    rows = []
    for point, own in values.groupby([trials[key] for key in keys], sort=False, dropna=False, observed=True):
        measured = own.dropna(axis="columns", how="all")
        columns = {Column.parse(label): column.to_numpy() for label, column in measured.items()}
        first_loss = next((column.loss for column in columns if column.loss), "")
        rows += [dict(zip(keys, point, strict=True)) | row for row in summary_rows(columns, first_loss)]
    return pd.DataFrame(rows, columns=[*keys, "loss", "quantity", *STATISTICS])
