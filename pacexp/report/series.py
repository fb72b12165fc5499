"""Define the options of a curve panel, and pick the series that they ask for from the summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError, as_list, require_choice, require_number
from pacexp._core.fields import CheckedFields, set_fields
from pacexp._core.schema import STATISTICS, Column
from pacexp.report.selection import (
    NAMING_KEYS,
    RISK_QUANTITIES,
    RISKS,
    axis_of,
    can_rank_bounds,
    chosen_bounds,
    declarations,
    distinguishing,
    leading_bounds,
    pool_seeds,
    split,
    textbook_and_tightest,
    trivial_risk,
    varying,
)
from pacexp.store.data import ResultData

#: For each quantity that is made of risks, the quantities whose bounds are drawn beside it.
_BOUND_KINDS = {
    "test_risk": RISK_QUANTITIES,
    "gap": ("gap", "supremum"),
    "sup_gap": ("supremum",),
    "excess_risk": ("excess",),
}
_NAMES = {"bayes_risk": "Bayes risk", "m": "sample size m", "lam": "regularisation λ", "dim": "dimension d"}
_NAMES |= {"sup_gap": "largest gap in the class", "best_risk": "least risk in the class"}
_NAMES |= {"step": "training step", "objective_gap": "duality gap", "delta": "δ"}
_NAMES |= {"unseen_risk": "risk on unseen rows"}
#: Without a `hue`, the points of up to this many learners get a colour for each learner.
_MOST_COLOURED_LEARNERS = 10


def in_words(key: str) -> str:
    return _NAMES.get(key, key.replace("_", " "))


@dataclass(frozen=True)
class CurveOptions(CheckedFields):
    """Holds a curve panel's options, which docs/results.md describes. None leaves a choice to the data."""

    x: str | None = None
    hue: str | None = None
    loss: str | None = None
    quantities: Sequence[str] = RISKS
    bounds: str | Sequence[str] | None = None
    slack: bool = False
    statistic: str = "mean"
    band: Literal["spread", "stderr", "none"] | None = None
    log_x: bool | None = None
    log_y: bool | None = None
    y_range: Sequence[float | None] | None = None
    x_label: str | None = None
    y_label: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    marks: Mapping[str, str] = field(default_factory=dict)
    slopes: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("statistic", self.statistic, STATISTICS)
        if self.each_trial and self.band not in (None, "none"):
            raise InputError("band: statistic='trials' draws every trial, so it has no band")
        if self.y_range is not None and len(as_list(self.y_range)) != 2:
            raise InputError(f"y_range must be a pair (bottom, top), not {self.y_range!r}")
        slopes = {name: require_number("each of slopes", each) for name, each in (self.slopes or {}).items()}
        quantities, labels, marks = as_list(self.quantities), self.labels or {}, self.marks or {}
        set_fields(self, quantities=quantities, labels=labels, marks=marks, slopes=slopes)

    @property
    def each_trial(self) -> bool:
        """Return whether every trial is drawn as a point, in place of a statistic of the trials."""
        return self.statistic == "trials"

    @property
    def picks_bounds(self) -> bool:
        """Return whether the leading bounds are to be picked from the data."""
        return self.bounds in (None, "best")

    @property
    def on_risk(self) -> bool:
        return any(quantity in _BOUND_KINDS for quantity in self.quantities)

    @property
    def as_slack(self) -> bool:
        """Return whether bounds are drawn without their baseline, as beside a gap or an excess risk."""
        return self.slack or (self.on_risk and "test_risk" not in self.quantities)

    def loss_in(self, summary: pd.DataFrame) -> str | None:
        """Return the loss asked for, or else the first under which any of the quantities is listed."""
        return self.loss or next(iter(summary["loss"][summary["quantity"].isin(self.quantities)]), None)


@dataclass(frozen=True)
class Series:
    """Holds one setting's summary rows, by quantity and by bound. Their column "x" runs along the axis."""

    setting: dict[str, Any]
    quantities: dict[str, pd.DataFrame]
    bounds: dict[str, pd.DataFrame]

    def label(self, quantity: str) -> str:
        estimated = quantity in ("bayes_risk", "best_risk") and f"{quantity}_error" in self.quantities
        return f"{in_words(quantity)} (estimate)" if estimated else in_words(quantity)


@dataclass(frozen=True)
class Curves:
    """Holds all that a curve panel draws. An upper bound of `trivial` or more says nothing."""

    x: str
    loss: str
    series: list[Series]
    declared: pd.DataFrame
    trivial: float
    #: The distinct values of x. If they are not numbers, the rows' "x" holds positions among them.
    places: np.ndarray
    numeric: bool
    marks: dict[str, np.ndarray]
    #: Whether there is only one point, which is drawn as a bar for each quantity and bound.
    as_bars: bool


def curves_of(result: ResultData, options: CurveOptions) -> Curves | None:
    """Return what a panel with these options draws, or None if the result has none of its quantities."""
    loss = options.loss_in(result.summary)
    shown = result.select({"loss": loss, "quantity": options.quantities}).summary
    if loss is None or shown.empty:
        return None
    hue = options.hue if options.hue in result.keys else None
    x = options.x or axis_of(shown, result.keys, hue)
    if "seed" not in (x, hue):
        result = pool_seeds(result)
    table, along = _along(result, x, loss, hue)
    # Facts with no loss of their own are listed under the first loss, and may be marked beside any.
    marks = {name: table["mean"][table["quantity"] == name].unique() for name in options.marks}
    table = table[table["loss"] == loss]
    if options.each_trial:
        table, along = _trial_rows(result, table, x, options), []
    if not (table["quantity"].isin(options.quantities) & table["x"].notna()).any():
        return None
    places, numeric = table["x"].dropna().unique(), table["x"].dtype.kind in "iuf"
    if not numeric:
        table = table.assign(
            x=table["x"].map({place: index for index, place in enumerate(places)}).astype(float)
        )
    coloured = [hue] if hue and hue not in along else []
    if not options.each_trial:
        keys = varying(table, coloured) + distinguishing(table, result.keys, along + coloured)
    elif hue or table["learner"].nunique() > _MOST_COLOURED_LEARNERS:
        keys = varying(table, coloured)
    else:
        keys = varying(table, ["learner"])
    groups = list(split(table, keys))
    declared, trivial = declarations(result), trivial_risk(result, loss) if options.on_risk else np.inf
    # A single point has room for every bound.
    alone = len(groups) == len(places) == 1 and options.x is None and not options.each_trial
    picked = options.picks_bounds and not alone and not chosen_bounds(result)
    series = []
    for setting, rows in groups:
        if rows["x"].isna().all():
            # A learner that lacks the parameter is the same all along it.
            rows = rows.drop(columns="x").merge(table[["x"]].dropna().drop_duplicates(), how="cross")
        quantities = dict(list(rows.dropna(subset="x").sort_values("x", kind="stable").groupby("quantity")))
        bounds = _bounds(quantities, declared, options)
        if picked:
            values = {name: rows[options.statistic].to_numpy() for name, rows in bounds.items()}
            ranked = can_rank_bounds(result, min((own["trials"].min() for own in bounds.values()), default=0))
            if options.bounds == "best" and len(groups) > 1:
                names = textbook_and_tightest(values, declared, trivial, ranked)
            else:
                names = leading_bounds(values, declared, trivial, 2 if len(groups) == 1 else 1, ranked)
            bounds = {name: bounds[name] for name in names}
        series.append(Series(setting, quantities, bounds))
    return Curves(x, loss, series, declared, trivial, np.asarray(places), numeric, marks, alone)


def _along(result: ResultData, x: str, loss: str, hue: str | None) -> tuple[pd.DataFrame, list[str]]:
    """Return the summary with a column "x", and the keys that change along it. x is a key or a quantity."""
    summary, keys = result.summary, result.keys
    if x in keys:
        return summary.assign(x=summary[x]), [x]
    rows = summary[summary["quantity"] == x]
    positions = pd.concat([rows[rows["loss"] == loss], rows]).drop_duplicates(keys)[[*keys, "mean"]]
    table = summary.merge(positions.rename(columns={"mean": "x"}), on=keys)
    return table, [key for key in varying(table, keys) if key not in (*NAMING_KEYS, hue)][-1:]


def _trial_rows(result: ResultData, summary: pd.DataFrame, x: str, options: CurveOptions) -> pd.DataFrame:
    """Return a row like the summary's for each trial and each quantity drawn, with a column "x".

    All of a row's statistics are that trial's value. Bounds have rows only if the options ask for them.
    """
    trials, loss = result.trials, options.loss_in(result.summary) or ""

    def recorded(quantity: str) -> pd.Series:
        # A fact with no loss of its own is recorded under none, or under the first.
        others = [label for label in trials if Column.parse(label).quantity == quantity]
        labels = [label for label in (Column.of(quantity, loss).label, *others) if label in trials]
        return trials[labels[0]].astype(float) if labels else pd.Series(np.nan, trials.index)

    points = trials.reindex(columns=result.keys).assign(x=trials[x] if x in result.keys else recorded(x))
    rows = [
        points.assign(quantity=name, **dict.fromkeys(STATISTICS, recorded(name))).dropna(subset=["x", "mean"])
        for name in summary["quantity"].unique()
        if name in options.quantities or (Column.of(name).kind and not options.picks_bounds)
    ]
    return pd.concat(rows, ignore_index=True) if rows else summary[:0]


def _bounds(
    rows: Mapping[str, pd.DataFrame], declared: pd.DataFrame, options: CurveOptions
) -> dict[str, pd.DataFrame]:
    """Return the rows of the bounds that the options name, or else of all bounds on their quantities."""
    if options.picks_bounds or options.bounds == "all":
        kinds = [kind for quantity in options.quantities for kind in _BOUND_KINDS.get(quantity, (quantity,))]
        names = list(declared.index[declared["quantity"].isin(kinds)])
    else:
        names = [name for name in as_list(options.bounds) if name in declared.index]
    found = {}
    for name in names:
        as_slack = options.as_slack and declared.at[name, "quantity"] in RISK_QUANTITIES
        if (quantity := Column(name, kind="slack" if as_slack else "bound").quantity) in rows:
            found[name] = rows[quantity]
    return found
