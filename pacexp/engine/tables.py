"""A measured point, and the trials, summary and audit tables of a run's points."""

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
    """One learner at one setting. `keys` name it, and each column has a value for each trial.

    `point["test_risk"]` is that column under `loss`, the run's first. `reasons` say why a bound has no
    value. `estimates` holds statistics that the trials alone do not give, by quantity, and `tables` its
    rows in a protocol's own tables: a value or an array for each column.
    """

    keys: dict[str, Any]
    columns: dict[Column, np.ndarray]
    loss: str
    bounds: Sequence[Bound] = ()
    reasons: Mapping[Column, str] = field(default_factory=dict)
    delta: float = math.nan
    #: Why the trials are not independent, if they are not.
    dependence: str = ""
    estimates: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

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
        # The chunks of a format 1 folder give their reasons without a loss.
        return self.reasons.get(bound.column("reason")) or self.reasons.get(
            Column(bound.name, "", "reason"), ""
        )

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


def joined(parts: Sequence[np.ndarray], lengths: Sequence[int]) -> np.ndarray:
    """The parts end to end, where a single value stands for a whole part."""
    pairs = zip(parts, lengths, strict=True)
    return np.concatenate([part if part.shape == (n,) else np.full(n, part) for part, n in pairs])


def _stacked(parts: list[np.ndarray | None], lengths: list[int]) -> Any:
    """One column over all points, with gaps where a point lacks it. Text is stored once, as categories."""
    if any(part is not None and part.dtype.kind == "U" for part in parts):
        labels = [None if part is None else str(part[0]) for part in parts]
        firsts = pd.Categorical(labels, categories=list(dict.fromkeys(x for x in labels if x is not None)))
        return pd.Categorical.from_codes(np.repeat(firsts.codes, lengths), firsts.categories)
    # A lone point's column was joined from its chunks a moment ago. A view may be another column's too.
    if len(parts) == 1 and (only := parts[0]) is not None and only.flags.owndata and only.size > 1:
        return only
    return joined([np.asarray(math.nan) if part is None else part for part in parts], lengths)


def frames(points: Sequence[Point]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The trials, summary and audit tables."""
    keys, lengths = list(points[0].keys), [point.trials for point in points]
    trials = {key: _stacked([np.array([point.keys[key]]) for point in points], lengths) for key in keys}
    trials["trial"] = np.concatenate([np.arange(length) for length in lengths])
    for column in dict.fromkeys(column for point in points for column in point.columns):
        # A fact may repeat a swept parameter; the key wins.
        trials.setdefault(column.label, _stacked([point.columns.get(column) for point in points], lengths))
    summary = pd.DataFrame([row for point in points for row in point.summary])
    audit = pd.DataFrame([row for point in points for row in point.audit], columns=[*keys, *AUDIT_COLUMNS])
    return pd.DataFrame(trials, copy=False), summary, judge(audit)


def own_tables(points: Sequence[Point]) -> dict[str, pd.DataFrame]:
    """The points' `tables`, each row under its point's keys."""

    def rows(columns: dict[str, Any]) -> pd.DataFrame:
        return pd.DataFrame(columns, index=None if any(map(np.ndim, columns.values())) else [0])

    return {
        name: pd.concat([rows({**point.keys, **point.tables[name]}) for point in points], ignore_index=True)
        for name in points[0].tables
    }
