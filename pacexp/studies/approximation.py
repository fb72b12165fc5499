"""Split the expected risk into the Bayes risk, approximation error and estimation error."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from pacexp._core.errors import InputError, require_int
from pacexp._core.resources import with_cpu_default
from pacexp.distributions.base import Distribution
from pacexp.engine.measurement import Measurement
from pacexp.engine.options import RunOptions
from pacexp.engine.sweep import Learners, Sweep
from pacexp.engine.tables import Point
from pacexp.losses import as_loss
from pacexp.measures.tails import tail_index, tails
from pacexp.report.result import Result
from pacexp.store.layout import Figure
from pacexp.studies.decomposition import (
    decomposition_panels,
    infinite_statistics,
    tail_notes,
    with_infinite_moments,
)
from pacexp.studies.pictures import Pictures
from pacexp.studies.plan import Plan, Setting

_TITLE = "Risk = Bayes risk + approximation error + estimation error"
_TERMS = ["bayes_risk", "approximation_error", "estimation_error"]
_REFERENCE_TRIALS = 4
_LEAST_REFERENCE_SIZE = 1024


@with_cpu_default
def approximation_estimation(
    distribution: Distribution,
    learner: Learners,
    sizes: Sequence[int] = (32, 128, 512),
    trials: int = 1000,
    *,
    seed: int = 0,
    sweep: Sweep | None = None,
    test_size: int | None = None,
    reference_size: int | None = None,
    pictures: Pictures = False,
    keep_models: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Split the expected risk into Bayes risk + approximation error + estimation error.

    The approximation error is inf_H L_D minus the Bayes risk, and the estimation error is
    L_D(h_S) − inf_H L_D. `tables["decomposition"]` holds the terms, and its column `best_risk_method` says
    how inf_H L_D was found:

    - "exact": the distribution knows it for the learner's class.
    - "quadrature": the distribution knows it to within `best_risk_error`.
    - "estimate": it is the least risk that the learner reached, in the run or on four samples of
      `reference_size` examples. By default that size is four times the run's largest and at least 1,024, if
      the learner allows. The estimate tends to be too high, and stays so at any size for a learner that never
      comes near the best rule of its class.

    A term or a standard error that is known to be infinite is given as ∞. If the column `tails` is not
    "ordinary", rare samples dominate the mean, and `median_total` is the better guide. The other arguments
    are those of `learning_curve`.

    >>> from pacexp.distributions import NoisySine
    >>> from pacexp.learners import LeastSquares
    >>> result = approximation_estimation(NoisySine(), LeastSquares(degree=1), sizes=[64], trials=10)
    >>> result.tables["decomposition"]["approximation_error"].round(4).tolist()  # 1/2 − 3/π²
    [0.196]
    """
    plan = Plan.of(distribution, learner, sizes, trials, seed, sweep, options)
    loss, reference_size = plan.settings[0].source.task.loss, _reference_size(reference_size, plan)
    if any(source.distribution.bayes_risk(loss) is None for source, _ in plan.groups):
        raise InputError(
            f"distribution: this needs the Bayes risk, which {type(distribution).__name__} lacks"
        )

    points = plan.measure(
        [loss], record=["best_risk?", "best_risk_error?"], test_size=test_size, keep_models=keep_models
    )
    best_risks = _best_risks(plan, points, reference_size, test_size)
    result = plan.result(list(map(_with_terms, plan.settings, points, best_risks)), pictures)

    table = result.tables["decomposition"].sort_values("m", kind="stable", ignore_index=True)
    notes = result.notes + tail_notes(table, result.keys)
    if names := ", ".join(table.loc[table["best_risk_method"] == "estimate", "learner"].unique()):
        notes.append(
            f"{names}: the best risk in the class is an estimate from above, the least risk reached "
            f"with up to {max(reference_size, plan.sizes[-1]):,} examples; see `best_risk_method`."
        )
    panels = decomposition_panels(table, result.keys, quantities=_TERMS, stacked=True)
    figures = [Figure("approximation", panels, _TITLE), *result.figures[1:]]
    return replace(result, tables=result.tables | {"decomposition": table}, figures=figures, notes=notes)


def _with_terms(setting: Setting, point: Point, best: np.ndarray) -> Point:
    point = point.with_columns(
        approximation_error=best - point["bayes_risk"], estimation_error=point["test_risk"] - best
    )
    source, total = setting.source, point.statistics("test_risk")
    order = tail_index(source.distribution, setting.variant.learner, setting.m, source.dim)
    row = {name: point.statistics(name)["mean"] for name in _TERMS}
    row |= {"total": total["mean"], "total_stderr": total["stderr"], "median_total": total["median"]}
    row["tails"] = tails(order, point["estimation_error"], point.loss)
    known = "quadrature" if "best_risk_error" in point else "exact"
    row["best_risk_method"] = known if "best_risk" in point else "estimate"
    row = with_infinite_moments(row, source, setting.variant.learner, setting.m)
    estimates = dict.fromkeys(["test_risk", "estimation_error"], infinite_statistics(row))
    return replace(point, estimates=estimates, tables={**point.tables, "decomposition": row})


def _best_risks(plan: Plan, points: Sequence[Point], size: int, test_size: int | None) -> list[np.ndarray]:
    """Return inf_H L_D at each point, or else the least risk reached in the run or on large samples."""
    unknown = [
        (setting, curve)
        for setting, curve in plan.curves(points)
        if any("best_risk" not in point for point in curve)
    ]
    losses = [as_loss(points[0].loss)]
    jobs = [
        Measurement(source, [variant], size, _REFERENCE_TRIALS, losses, test_size=test_size)
        for (source, variant, _), _ in unknown
    ]
    estimates: dict[int, np.ndarray] = {}
    for (_, curve), reference in zip(unknown, plan.run(jobs), strict=True):
        least = min(point["test_risk"].min() for point in [reference, *curve])
        estimates |= {id(point): np.maximum(least, point["bayes_risk"]) for point in curve}
    return [point["best_risk"] if "best_risk" in point else estimates[id(point)] for point in points]


def _reference_size(given: int | None, plan: Plan) -> int:
    """Return the size given, or by default a large one, or the run's largest if a learner refuses that."""
    largest = plan.sizes[-1]
    size = max(4 * largest, _LEAST_REFERENCE_SIZE) if given is None else require_int("reference_size", given)
    try:
        for setting in plan.settings:
            setting._replace(m=size).facts()
    except InputError:
        if given is not None:
            raise
        return largest
    return size
