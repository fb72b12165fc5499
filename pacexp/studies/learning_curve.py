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
    """Train on `trials` independent samples of each size, measure the risks, and audit every bound.

    - `learner` is one learner, a list, or a dict from labels to learners. They all see the same samples.
    - `seed` determines every sample, and `delta` is the probability with which a bound may fail.
    - `bounds` is "all", or a list of names and `Bound` objects.
    - `sweep` maps parameters of the learner or the distribution to lists of values.
    - `losses` lists names and `Loss` objects. By default it holds the task's loss and the losses that the
      learners minimise.
    - `record` names further facts to tabulate, such as "excess_risk". A fact that has no value anywhere in
      the run is refused at the start, unless its name ends in "?".
    - `test_size` measures the true risk on that many test points. By default the risk is exact, or found by
      quadrature, or else measured on 10,000 test points.
    - `pictures` draws a sample with the learned rule and the Bayes rule, in one or two dimensions. True draws
      each learner at the largest size, and a list such as `[{"k": 1}, {"k": 15}]` draws those points.
    - `keep_models` keeps every trained model, for `Result.model` to return.
    - `options` are `device`, `workers` and `scheduler`, which say where the trials run.

    A run has at most 100,000 points (sizes × sweep × learners), 10⁸ trials at each point, and 10¹² examples
    in each sample.

    >>> from pacexp.distributions import TwoGaussians
    >>> from pacexp.learners import SoftSVM
    >>> result = learning_curve(TwoGaussians(dim=5), SoftSVM(lam=0.01), sizes=[16, 256], trials=100)
    >>> "violated" in set(result.audit["verdict"])
    False
    """
    plan = Plan.of(distribution, learner, sizes, trials, seed, sweep, options)
    points = plan.measure(losses, bounds, delta, record, test_size, keep_models=keep_models)
    return plan.result(points, pictures)
