"""Uniform convergence: the largest gap in a class, and how often a sample is ε-representative."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError, NotApplicable, require_number
from pacexp._core.resources import CPU, with_cpu_default
from pacexp.bounds.declaration import Bound, Bounds, select_bounds
from pacexp.bounds.inversions import clopper_pearson_lower, clopper_pearson_upper
from pacexp.bounds.sample_complexity import first_size
from pacexp.distributions.base import Distribution
from pacexp.engine.options import RunOptions
from pacexp.engine.sweep import Learners, Sweep
from pacexp.report.result import Result
from pacexp.report.selection import series_name
from pacexp.store.layout import Figure, Panel
from pacexp.studies import diagrams
from pacexp.studies.pictures import Pictures
from pacexp.studies.plan import Plan, Setting

#: The values of δ that are tried, in steps of 0.01%.
_LOG_DELTA_STEP, _LOG_DELTA_STEPS = 1e-4, 300_000


def _require_sup_gap(setting: Setting) -> None:
    samples, truth = setting.source.draw(1, 0, 1, CPU)
    try:
        setting.facts().observe({"x": samples.x, "y": samples.y, "truth": truth}).under("zero_one")["sup_gap"]
    except NotApplicable as refusal:
        raise InputError(
            f"learner: no exact largest gap for {setting.variant.learner.label} on "
            f"{type(setting.source.distribution).__name__}: {refusal}. "
            "Try learner=erm_intervals distribution=interval"
        ) from refusal


def _guaranteed_share(bound: Bound, setting: Setting, eps: float) -> float:
    """Return 1 − δ, rounded down, for the least δ at which the bound is at most ε; NaN if it is refused."""

    def delta(step: int) -> float:
        return math.exp(-_LOG_DELTA_STEP * step)

    def too_wide(step: int) -> bool:
        return bool(bound.evaluate(setting.facts(delta(step))) > eps)

    try:
        return 1 - delta(bisect.bisect_left(range(1, _LOG_DELTA_STEPS), True, key=too_wide))
    except NotApplicable:
        return math.nan


def _promised_size(bound: Bound, setting: Setting, eps: float, delta: float) -> int | None:
    """Return the m at which the bound falls to ε, or None if it does not apply or never gets there."""
    try:
        return first_size(lambda m: bool(bound.evaluate(setting._replace(m=m).facts(delta)) <= eps), 1e15)
    except NotApplicable:
        return None


def _share_row(setting: Setting, gaps: np.ndarray, uniform: Sequence[Bound], eps: float) -> dict[str, Any]:
    # A gap of exactly ε is common in finite classes, and must not be lost to rounding.
    good, count = int((gaps <= eps + 1e-12).sum()), len(gaps)
    row = setting.variant.keys | {"m": setting.m, "eps": eps, "sup_gap": gaps.mean(), "share": good / count}
    row |= {
        "low": clopper_pearson_lower(good, count, 0.025),
        "high": clopper_pearson_upper(good, count, 0.025),
    }
    return row | {f"guaranteed/{each.name}": _guaranteed_share(each, setting, eps) for each in uniform}


def _note(rows: list[dict[str, Any]], uniform: Sequence[Bound], setting: Setting, delta: float) -> str:
    """Say from which m a share 1 − δ of samples is ε-representative, as measured and by each bound."""
    eps = rows[0]["eps"]
    # The share itself reaches 1 − δ by luck when the trials are few.
    reached = [row["m"] for row in rows if row["low"] >= 1 - delta]
    goal = f"{100 * (1 - delta):g}% of samples are {eps:g}-representative"
    measured = (
        f"{goal} by m = {reached[0]:,}" if reached else f"these sizes and trials do not show that {goal}"
    )
    sizes = {each.name: _promised_size(each, setting, eps, delta) for each in uniform}
    promises = sorted((m, name) for name, m in sizes.items() if m is not None)
    lines = [f"  {name} promises that from m = {m:,}." for m, name in promises]
    return "\n".join([f"{series_name(setting.variant.keys)}: {measured}.", *lines])


@with_cpu_default
def uniform_convergence(
    distribution: Distribution,
    learner: Learners,
    sizes: Sequence[int] = (16, 64, 256, 1024),
    trials: int = 1000,
    *,
    seed: int = 0,
    eps: float = 0.15,
    delta: float = 0.05,
    bounds: Bounds = "all",
    sweep: Sweep | None = None,
    pictures: Pictures = False,
    keep_models: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Run a learning curve with the exact largest gap in the class, and count ε-representative samples.

    A sample is ε-representative if sup_H |L_D − L_S| ≤ ε. The table `representative` holds the mean
    `sup_gap` and the `share` of such samples at each size, with a 95% Clopper-Pearson interval (`low`,
    `high`). For each high-probability bound on that supremum, `guaranteed/<bound>` is the share that it
    promises, which is 1 − δ for the least δ at which the bound is at most ε. A setting in which the supremum
    is not known exactly raises `InputError`. The other arguments are those of `learning_curve`.

    >>> from pacexp.classes import Thresholds
    >>> from pacexp.distributions import ThresholdTarget
    >>> from pacexp.learners import ERM
    >>> result = uniform_convergence(ThresholdTarget(), ERM(Thresholds()), [1000], trials=20, eps=0.2)
    >>> result.tables["representative"][["share", "guaranteed/vc_markov"]].round(2).values.tolist()
    [[1.0, 0.38]]
    """
    eps = require_number("eps", eps, 0, 1, "()")
    on_supremum = [each for each in select_bounds(bounds) if each.quantity == "supremum"]
    uniform = [each for each in on_supremum if each.mode == "HP"]
    plan = Plan.of(distribution, learner, sizes, trials, seed, sweep, options, reserved=["low", "high"])
    for setting in plan.settings:
        if setting.m == plan.sizes[0]:
            _require_sup_gap(setting)
    points = plan.measure(["zero_one"], bounds, delta, record=["sup_gap?", "gap?"], keep_models=keep_models)
    result = plan.result(points, pictures)

    rows, notes = [], []
    for setting, curve in plan.curves(points):
        own = [
            _share_row(setting._replace(m=point.keys["m"]), point["sup_gap"], uniform, eps) for point in curve
        ]
        rows += own
        notes.append(_note(own, uniform, setting, delta))
        if pictures:
            gaps = {point.keys["m"]: float(point["sup_gap"][0]) for point in curve}
            picture = diagrams.representative(setting.source, setting.variant.learner, gaps, eps)
            result = diagrams.with_diagrams(result, [picture])
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    return replace(
        result,
        tables=result.tables | {"representative": table},
        figures=[_figure(table, on_supremum, list(plan.settings[0].variant.keys), eps), *result.figures],
        notes=result.notes + notes,
        info=result.info | {"eps": eps},
    )


def _figure(table: pd.DataFrame, bounds: Sequence[Bound], keys: list[str], eps: float) -> Figure:
    titles = {f"guaranteed/{each.name}": f"guaranteed by {each.title}" for each in bounds}
    promised = [column for column in titles if column in table]
    gaps = {
        "quantities": ["sup_gap"],
        # Those that also promise a share come first, so that each has one colour in both panels.
        "bounds": [
            each.name for each in sorted(bounds, key=lambda each: f"guaranteed/{each.name}" not in table)
        ],
        "log_y": True,
        "y_label": "largest |test − empirical risk|",
    }
    shares = {
        "table": "representative",
        "x": "m",
        "y": ["share", *promised],
        "by": [key for key in keys if table[key].nunique() > 1],
        "dashed": promised,
        "interval": {"share": ["low", "high"]},
        "labels": titles | {"share": "measured, with a 95% interval"},
        "x_label": "sample size m",
        "y_label": "share of samples",
    }
    panels = [
        Panel("curve", "The largest gap in the class, under its bounds", options=gaps),
        Panel("lines", f"Samples on which every gap is at most ε = {eps:g}", options=shares),
    ]
    return Figure(
        "uniform_convergence", panels, "Samples become representative sooner than the bounds promise"
    )
