"""The training curve: the objective, the risks and the audited bounds at the steps of one training."""

import functools
from collections.abc import Sequence
from typing import Any, Unpack

from pacexp._core.errors import InputError, as_list, require_int, unwrapped
from pacexp._core.resources import with_cpu_default
from pacexp.bounds.declaration import Bounds
from pacexp.distributions.base import Distribution
from pacexp.engine.monitor import RunOptions
from pacexp.engine.sweep import Learners, Sweep, Variant
from pacexp.learners.trajectory import AtStep, last_step_of
from pacexp.report.result import Result
from pacexp.studies.plan import Losses, Plan


@with_cpu_default
def training_curve(
    distribution: Distribution,
    learner: Learners,
    m: int = 256,
    trials: int = 100,
    *,
    steps: int | Sequence[int] | None = None,
    seed: int = 0,
    delta: float = 0.05,
    bounds: Bounds = "all",
    sweep: Sweep | None = None,
    losses: Losses = None,
    record: Sequence[str] = (),
    test_size: int | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """Train once on each of `trials` samples of size m, and measure at several steps on the way.

    The tables have a column `step`, the learner's `objective`, and its duality gap `objective_gap` where
    it has one. `steps` lists the steps to record, or is the last. By default they are spaced geometrically
    from 0 until every trial has stopped; a trial that has stopped keeps its model. A bound that is uniform
    over a class or over posteriors holds at all steps at once, and any other at each step by itself.
    The samples and the other arguments are those of `learning_curve`.

    >>> from pacexp.distributions import TwoGaussians
    >>> from pacexp.learners import SoftSVM
    >>> result = training_curve(TwoGaussians(), SoftSVM(), m=64, trials=10, steps=[0, 50], bounds=[])
    >>> start, end = result.where(quantity="objective_gap").summary["mean"]
    >>> round(start), end < 0.01
    (1, True)
    """
    plan = Plan.of(
        distribution, learner, [require_int("m", m)], trials, seed, sweep, options, reserved=["step"]
    )
    # A learner that recurs along the sweep is then trained once.
    at_step = functools.cache(lambda key, step: AtStep(learners[key], step))
    learners = {id(each.learner): each.learner for _, variants in plan.groups for each in variants}
    recorded = {key: _steps(steps, last_step_of(each)) for key, each in learners.items()}

    def along(variant: Variant) -> list[Variant]:
        key = id(variant.learner)
        return [Variant(at_step(key, step), variant.keys | {"step": step}) for step in recorded[key]]

    plan.groups = [(source, [each for one in group for each in along(one)]) for source, group in plan.groups]
    result = plan.result(plan.measure(losses, bounds, delta, record, test_size))
    return _until_all_stop(result) if steps is None else result


def _steps(wanted: Any, last: int) -> list[int]:
    listed = sorted(
        {require_int("each of steps", step, 0) for step in as_list(last if wanted is None else wanted)}
    )
    if not listed or listed[-1] > last:
        raise InputError(
            f"steps must be one or more of the learner's steps, from 0 to {last:,}, not {wanted}"
        )
    if isinstance(unwrapped(wanted), list | tuple | range):
        return listed
    spaced = (factor << power for power in range(listed[0].bit_length()) for factor in (1, 3))
    return sorted({0, *listed, *(step for step in spaced if step < listed[0])})


def _until_all_stop(result: Result) -> Result:
    """Without the last steps, where no trial's model moves any more."""
    curve = [key for key in result.keys if key != "step"]
    risks = result.summary[
        result.summary["quantity"].isin(["empirical_risk", "test_risk", "objective", "objective_gap"])
    ]
    moved = risks.groupby([*curve, "loss", "quantity"], observed=True)["mean"].diff() != 0
    return result.where(step=risks["step"][risks["step"] <= risks["step"][moved].max()].unique())
