"""The training curve: the objective, the risks and the audited bounds at the steps of one training."""

from collections.abc import Sequence
from typing import Any, Unpack

from pacexp._core.errors import InputError, as_list, require_int, unwrapped
from pacexp._core.resources import with_cpu_default
from pacexp.bounds.declaration import Bounds
from pacexp.distributions.base import Distribution
from pacexp.engine.options import RunOptions
from pacexp.engine.sweep import Learners, Sweep, Variant, count_values, require_few_points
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
    keep_models: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Train once on each of `trials` samples of size m, and measure at several steps on the way.

    The tables have a column `step`. They record the learner's `objective`, and its duality gap
    `objective_gap` if it has one. `steps` is a list of the steps to record, or a single number, up to which
    the recorded steps are spaced geometrically from 0. By default they go on until every trial has stopped,
    and a trial that stops early keeps its last model.

    A bound that is uniform over a class or over posteriors holds at all the steps at once. Any other bound
    holds at each step by itself. The samples and the other arguments are those of `learning_curve`.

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
    learners = {id(each.learner): each.learner for _, variants in plan.groups for each in variants}
    # A learner that recurs along the sweep keeps the same wrappers, and so is trained once.
    at_steps = {
        key: {step: AtStep(each, step) for step in _recorded_steps(steps, last_step_of(each))}
        for key, each in learners.items()
    }

    def by_step(variants: list[Variant]) -> list[Variant]:
        return [
            Variant(at_step, variant.keys | {"step": step})
            for variant in variants
            for step, at_step in at_steps[id(variant.learner)].items()
        ]

    plan.groups = [(source, by_step(variants)) for source, variants in plan.groups]
    result = plan.result(plan.measure(losses, bounds, delta, record, test_size, keep_models=keep_models))
    return _without_idle_steps(result) if steps is None else result


def _recorded_steps(wanted: Any, last: int) -> list[int]:
    """Return the listed steps. For a single step, return 0, 1, 2, 3, 4, 6, 8, 12, ... up to it."""
    require_few_points("steps", count_values(wanted))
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


def _without_idle_steps(result: Result) -> Result:
    """Drop the last steps, at which no trial's model moves any more."""
    curve = [key for key in result.keys if key != "step"]
    risks = result.summary[
        result.summary["quantity"].isin(["empirical_risk", "test_risk", "objective", "objective_gap"])
    ]
    moved = risks.groupby([*curve, "loss", "quantity"], observed=True)["mean"].diff() != 0
    return result.where(step=risks["step"][risks["step"] <= risks["step"][moved].max()].unique())
