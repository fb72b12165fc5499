"""The learning curve: risks and audited bounds over m, and over any swept parameter."""

from collections.abc import Sequence
from typing import Unpack

from pacexp._core.resources import with_cpu_default
from pacexp.bounds.declaration import Bounds
from pacexp.distributions.base import Distribution
from pacexp.engine.options import RunOptions
from pacexp.engine.sweep import Learners, Sweep
from pacexp.report.result import Result
from pacexp.studies.pictures import Pictures
from pacexp.studies.plan import Losses, Plan


@with_cpu_default
def learning_curve(
    distribution: Distribution,
    learner: Learners,
    sizes: Sequence[int] = (16, 64, 256, 1024),
    trials: int = 1000,
    *,
    seed: int = 0,
    delta: float = 0.05,
    bounds: Bounds = "all",
    sweep: Sweep | None = None,
    losses: Losses = None,
    record: Sequence[str] = (),
    test_size: int | None = None,
    pictures: Pictures = False,
    keep_models: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Train on `trials` independent samples of each size; measure risks and audit every bound.

    `learner` is one learner, a list, or a dict from labels to learners; all see the same samples.
    `sweep` maps parameters of the learner or the distribution to lists of values. `bounds` is "all"
    or a list of names and `Bound` objects. `losses` holds names and `Loss` objects, by default the task's
    loss and the learners' surrogates. `record` names further facts to tabulate, such as "excess_risk". The
    true risk is exact, or by quadrature, or from 10,000 test points; `test_size` forces a test sample.
    `pictures` draws a sample with the learned and the Bayes rule in one or two dimensions: True for
    each learner at the largest size, or a list of points such as `[{"k": 1}, {"k": 15}]`.
    `options` are `device`, `workers` and `scheduler`.

    A name in `record` that has a value at no point is refused before the run, unless it ends in "?". A run
    has at most 100,000 points (sizes × sweep × learners), 10⁸ trials a point and 10¹² examples a sample.

    >>> from pacexp.distributions import TwoGaussians
    >>> from pacexp.learners import SoftSVM
    >>> result = learning_curve(TwoGaussians(dim=5), SoftSVM(lam=0.01), sizes=[16, 256], trials=100)
    >>> "violated" in set(result.audit["verdict"])
    False
    """
    plan = Plan.of(distribution, learner, sizes, trials, seed, sweep, options)
    points = plan.measure(losses, bounds, delta, record, test_size, keep_models=keep_models)
    return plan.result(points, pictures)
