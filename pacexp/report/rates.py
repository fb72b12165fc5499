"""Fit the exponent of a learning curve, which is the slope of ln(mean) against ln(m), with an interval."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pacexp._core.errors import InputError, require_choice, require_number
from pacexp._core.schema import FROM_TEST_RISK, Column
from pacexp.report.selection import axis_of, number_text, split, varying
from pacexp.store.data import ResultData

#: The chance that a true power law is said not to be one.
_FALSE_BEND = 0.01
_ROUNDING = 1e-7
_COLUMNS = ["exponent", "low", "high", "power_law", "points", "note"]


@dataclass(frozen=True)
class _Curve:
    """Holds a quantity's `values`, of shape (trials, points), with NaN where a point has fewer trials.

    `shared` is each point's standard error that no mean removes, such as that of a test sample.
    """

    values: np.ndarray
    shared: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return np.nanmean(self.values, axis=0)

    def interval(self, weights: np.ndarray, miss: float) -> tuple[float, float]:
        """Return an interval for the sum of weights × ln(mean) that misses with probability about `miss`."""
        estimate, sampling = weights @ np.log(self.means), self._jackknife(weights, miss)
        # How the points' shared errors go together is unknown, so each errs in the worst direction.
        worst = -special.ndtri(miss / 2) * self.shared * np.sign(weights)
        used = weights != 0
        with np.errstate(divide="ignore"):
            below, above = (
                abs(weights[used] @ np.log(np.maximum(self.means + side * worst, 0)[used]) - estimate)
                for side in (-1, 1)
            )
        return estimate - math.hypot(sampling, below), estimate + math.hypot(sampling, above)

    def _jackknife(self, weights: np.ndarray, miss: float) -> float:
        """Return the jackknife's half-width.

        A trial leaves all points at once, as they may share its sample.
        """
        if len(self.values) == 1:
            return 0.0
        there = ~np.isnan(self.values)
        without = (np.nansum(self.values, 0) - np.nan_to_num(self.values)) / (there.sum(0) - there)
        if not (without > 0).all():
            return math.inf
        shifts = np.log(without / self.means) @ weights
        shifts, trials = shifts - shifts.mean(), len(shifts)
        if not (squares := (shifts**2).sum()) > 0:
            return 0.0
        # Where a few trials make most of the variance, it has that few degrees of freedom.
        freedom = min(trials - 1, 1 / ((shifts**2 / squares) ** 2).sum())
        return -special.stdtrit(freedom, miss / 2) * math.sqrt(squares * (trials - 1) / trials)


def _slope_weights(t: np.ndarray) -> np.ndarray:
    return (t - t.mean()) / ((t - t.mean()) ** 2).sum()


def _bends(curve: _Curve, t: np.ndarray) -> bool:
    """Return whether the curvature, or some point's distance from the line, is beyond chance."""
    line = np.stack([np.ones_like(t), t], axis=1)
    residuals = np.eye(len(t)) - line @ np.linalg.pinv(line)
    curvature = residuals @ t**2
    tests = [(curvature / abs(curvature).max(), 0.5), *((row, 0.5 / len(t)) for row in residuals)]
    ends = [curve.interval(weights, share * _FALSE_BEND) for weights, share in tests]
    return any(low > _ROUNDING or high < -_ROUNDING for low, high in ends)


def _fitted(curve: _Curve, x: np.ndarray, trials: int, miss: float) -> dict[str, Any]:
    """Return the exponent and its interval as a row of the table, with a note on whatever limits them."""
    if len(x) < 2:
        return {"note": "a slope needs two points"}
    if len(bad := x[~(np.isfinite(curve.means) & (curve.means > 0))]):
        return {"note": f"the mean is not a positive number at {', '.join(map(number_text, bad))}"}
    t, logs = np.log(x), np.log(curve.means)
    row: dict[str, Any] = {"exponent": _slope_weights(t) @ logs, "low": -math.inf, "high": math.inf}
    if trials < 2:
        return row | {"note": "one trial tells nothing of the error"}
    low, high = curve.interval(_slope_weights(t), miss)
    row |= {"low": low, "high": high, "note": ""}
    if math.isinf(high - low):
        return row | {"note": "some mean cannot be told from 0; add trials or test points, or leave it out"}
    if len(x) == 2:
        return row | {"note": "two points cannot show whether this is a power law"}
    if not _bends(curve, t):
        return row | {"power_law": True}
    local = np.diff(logs) / np.diff(t)
    note = (
        f"not a power law: its slopes span {local.min():.2f} to {local.max():.2f}, ending at {local[-1]:.2f}"
    )
    return row | {
        "low": min(low, local.min()),
        "high": max(high, local.max()),
        "power_law": False,
        "note": note,
    }


def _curve(own: ResultData, x: str, loss: str, quantity: str) -> _Curve:
    """Read a curve from the trials, or from the summary for what no trial has, such as a variance."""
    labels = [label for label in (Column.of(quantity, loss).label, quantity) if label in own.trials]
    if not labels:
        rows = own.select({"loss": loss, "quantity": quantity}).summary.sort_values(x)
        return _Curve(rows["mean"].to_numpy()[None], rows["stderr"].fillna(0).to_numpy())
    values = own.trials.pivot(index="trial", columns=x, values=labels[0]).to_numpy(float)
    estimates = {quantity, *(["test_risk"] if quantity in (*FROM_TEST_RISK, "gap") else [])}
    estimates |= {"best_risk"} if quantity in ("excess_risk", "estimation_error") else set()
    errors = own.trials.filter([Column(f"{name}_error", loss).label for name in estimates]).sum(axis=1)
    return _Curve(values, errors.groupby(own.trials[x]).mean().to_numpy(float))


def fit_rate(
    result: ResultData, quantity: str, x: str | None, minus: str | None, confidence: float
) -> pd.DataFrame:
    """See `Result.fit_rate`."""
    miss = 1 - require_number("confidence", confidence, 0, 1, "()")
    summary, keys = result.summary, result.keys
    for name in filter(None, [quantity, minus]):
        if name not in set(summary["quantity"]):
            measured = [each for each in summary["quantity"].unique() if not Column.of(each).kind]
            advice = "" if Column.of(name).kind else f"run it with record=[{name!r}], or "
            raise InputError(
                f"this run has no {name}: {advice}fit one of {', '.join(measured)}. "
                'fit_rate("test_risk", minus="bayes_risk") fits the excess over the Bayes risk'
            )
    rows = summary[summary["quantity"] == quantity]
    x = x or ("m" if "m" in varying(rows, keys) else axis_of(rows, keys))
    require_choice("x", x, [key for key in keys if summary[key].dtype.kind in "iuf"])
    others, fits = [key for key in keys if key != x], []
    for _, points in split(rows[rows[x] > 0], [*others, "loss"]):
        setting, places = points[[*others, "loss"]].iloc[0].to_dict(), np.sort(points[x].to_numpy())
        own, loss = result.select({key: setting[key] for key in others} | {x: places}), setting["loss"]
        curve = _curve(own, x, loss, quantity)
        if minus is not None:
            if len(own.select({"loss": loss, "quantity": minus}).summary) < len(places):
                continue
            floor = _curve(own, x, loss, minus)
            curve = _Curve(curve.values - floor.values, curve.shared + floor.shared)
        fits.append(setting | {"points": len(places)} | _fitted(curve, places, points["trials"].min(), miss))
    return pd.DataFrame(fits, columns=[*others, "loss", *_COLUMNS]).astype({"power_law": "boolean"})
