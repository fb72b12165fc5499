"""The statistics of a point's trials, as the summary lists them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pacexp._core.schema import ESTIMATED, FROM_TEST_RISK, STATISTICS, Column

_LEVELS = np.array([0.05, 0.5, 0.95])


def statistics(values: np.ndarray, shared_error: float = 0.0) -> dict[str, Any]:
    """NaN marks a trial without a value. `shared_error` is common to all trials, so no mean removes it."""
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
    """A row for each column of numbers. One that has no loss is listed under `first_loss`."""
    rows = []
    for column, values in columns.items():
        if values.dtype.kind in "biuf":
            loss = column.loss or first_loss
            estimated = "test_risk" if column.quantity in FROM_TEST_RISK else column.quantity
            errors = columns.get(Column(f"{estimated}_error", loss)) if estimated in ESTIMATED else None
            numbers = statistics(values, 0.0 if errors is None else float(errors.mean()))
            rows.append({"loss": loss, "quantity": column.quantity} | numbers)
    return rows
