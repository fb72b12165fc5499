"""Hold the measurements of each point, and build a run's trials, summary and audit tables from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.schema import AUDIT_COLUMNS, STATISTICS, Column, judge
from pacexp._core.summary import summary_rows
from pacexp.bounds.declaration import Bound
from pacexp.engine.audit import audit_row


@dataclass(frozen=True)
class Point:
    """A point holds the trials of one learner, at one sample size and one setting of the sweep.

    `point["test_risk"]` returns the array of that name, with a value for each trial, under `loss`.
    """

    #: The learner's label, m and the swept values, which begin each of the point's rows in the tables.
    keys: dict[str, Any]
    columns: dict[Column, np.ndarray]
    #: The run's first loss.
    loss: str
    bounds: Sequence[Bound] = ()
    #: Why a bound has no value, for each that lacks one.
    reasons: Mapping[Column, str] = field(default_factory=dict)
    delta: float = math.nan
    #: Why the trials are not independent, if they are not.
    dependence: str = ""
    #: Statistics for the summary that the columns do not give, by quantity.
    estimates: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    #: The point's rows in a study's own tables, with a value or an array for each column.
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: The file of the point's trained models under its name, if the run keeps them.
    model_files: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def trials(self) -> int:
        return len(next(iter(self.columns.values())))

    def __contains__(self, name: str) -> bool:
        return Column(name, self.loss) in self.columns or Column(name) in self.columns

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[Column(name, self.loss) if Column(name) not in self.columns else Column(name)]

    def with_columns(self, **values: Any) -> "Point":
        more = {Column(name, self.loss): np.broadcast_to(each, self.trials) for name, each in values.items()}
        return replace(self, columns=self.columns | more)

    def reason(self, bound: Bound) -> str:
        return self.reasons.get(bound.column("reason"), "")

    def statistics(self, name: str) -> dict[str, Any]:
        return next(row for row in self.summary if (row["loss"], row["quantity"]) == (self.loss, name))

    @cached_property
    def summary(self) -> list[dict[str, Any]]:
        rows = {(row["loss"], row["quantity"]): row for row in summary_rows(self.columns, self.loss)}
        for name, numbers in self.estimates.items():
            blank = {"loss": self.loss, "quantity": name} | dict.fromkeys(STATISTICS, math.nan)
            rows.setdefault((self.loss, name), blank | {"trials": self.trials}).update(numbers)
        return [self.keys | row for row in rows.values()]

    @cached_property
    def audit(self) -> list[dict[str, Any]]:
        return [
            self.keys | audit_row(each, self.columns, self.reason(each), self.delta, self.dependence)
            for each in self.bounds
        ]


def frames(points: Sequence[Point]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the points' trials, summary and audit tables."""
    keys, lengths = list(points[0].keys), [point.trials for point in points]
    trials = {key: _trials_column([np.array([point.keys[key]]) for point in points], lengths) for key in keys}
    trials["trial"] = np.concatenate([np.arange(length) for length in lengths])
    for column in dict.fromkeys(column for point in points for column in point.columns):
        # A fact may repeat a swept parameter; the key wins.
        trials.setdefault(
            column.label, _trials_column([point.columns.get(column) for point in points], lengths)
        )
    summary = pd.DataFrame([row for point in points for row in point.summary])
    audit = pd.DataFrame([row for point in points for row in point.audit], columns=[*keys, *AUDIT_COLUMNS])
    return pd.DataFrame(trials, copy=False), summary, judge(audit)


def study_tables(points: Sequence[Point]) -> dict[str, pd.DataFrame]:
    """Join the points' `tables`, and begin each row with its point's keys."""

    def rows(columns: dict[str, Any]) -> pd.DataFrame:
        return pd.DataFrame(columns, index=None if any(map(np.ndim, columns.values())) else [0])

    return {
        name: pd.concat([rows({**point.keys, **point.tables[name]}) for point in points], ignore_index=True)
        for name in points[0].tables
    }


def concatenate(parts: Sequence[np.ndarray], lengths: Sequence[int]) -> np.ndarray:
    """Join the parts end to end. A part that is a single value is repeated to its length."""
    pairs = zip(parts, lengths, strict=True)
    return np.concatenate([part if part.shape == (n,) else np.full(n, part) for part, n in pairs])


def _trials_column(parts: list[np.ndarray | None], lengths: list[int]) -> Any:
    """Join one column over all points, with gaps where a point lacks it. Text becomes categories."""
    if any(part is not None and part.dtype.kind == "U" for part in parts):
        labels = [None if part is None else str(part[0]) for part in parts]
        firsts = pd.Categorical(labels, categories=list(dict.fromkeys(x for x in labels if x is not None)))
        return pd.Categorical.from_codes(np.repeat(firsts.codes, lengths), firsts.categories)
    # A lone point's array needs no copy, unless it is a view, whose memory another column may share.
    if len(parts) == 1 and (only := parts[0]) is not None and only.flags.owndata and only.size > 1:
        return only
    return concatenate([np.asarray(math.nan) if part is None else part for part in parts], lengths)
