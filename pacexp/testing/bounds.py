"""Check that a bound is well declared, and that it survives an audit."""

import warnings
from collections.abc import Sequence

import numpy as np

from pacexp._core.errors import ConvergenceWarning
from pacexp.bounds.declaration import Bound
from pacexp.distributions.base import Distribution
from pacexp.distributions.gaussians import TwoGaussians
from pacexp.learners.base import Learner
from pacexp.learners.svm import SoftSVM
from pacexp.report.result import Result
from pacexp.studies.learning_curve import learning_curve
from pacexp.testing.checks import checking, expect

_FEW_TRIALS, _DELTA = 3, 0.05


def check_bound(
    bound: Bound,
    learner: Learner | None = None,
    distribution: Distribution | None = None,
    *,
    sizes: Sequence[int] = (1, 16, 128),
    trials: int = 200,
    tolerance: float = 1e-2,
) -> None:
    """Check a bound on one learner and distribution, which are by default a soft SVM and two Gaussians.

    The bound must apply at one of the `sizes` at least. Its value in a trial must depend on that trial alone,
    within the relative `tolerance`, and must not fall when δ does. It must not be violated in an audit at δ =
    0.05, whose false-alarm rate is 0.001. Passing proves nothing: most wrong constants are too loose to show
    in a simulation. `pacexp.refute` searches harder.

    >>> from pacexp.bounds import bound, shipped_bounds
    >>> check_bound(shipped_bounds()["vc_classic"])
    >>> @bound(mode="HP")
    ... def hopeful(empirical_risk, m):
    ...     return empirical_risk + 1 / m
    >>> check_bound(hopeful)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: hopeful: audit: violated at m = 16: fails in ... of 200 trials ...
    """
    expect(isinstance(bound, Bound), f"declare {bound!r} with the decorator pacexp.bounds.bound(mode=...)")
    setting = (distribution or TwoGaussians(dim=5), learner or SoftSVM(lam=0.01))
    column = bound.column("bound").label

    def run(count: int, delta: float) -> Result:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return learning_curve(
                *setting,
                sizes,
                count,
                delta=delta,
                bounds=[bound],
                losses=[bound.measured_loss],
                device="cpu",
            )

    def first_values(result: Result) -> np.ndarray:
        values = result.trials.loc[result.trials["trial"] < _FEW_TRIALS, column].to_numpy(float)
        return values[~np.isnan(values)]

    with checking(bound.name, "evaluation"):
        result = run(trials, _DELTA)
        reason = result.audit["reason"].iloc[-1]
        expect(
            column in result.trials, f"it does not apply here: {reason}. Pass a distribution and a learner"
        )
        values = first_values(result)
    with checking(bound.name, "independent trials"):
        alone = first_values(run(_FEW_TRIALS, _DELTA))
        expect(np.allclose(alone, values, rtol=tolerance), "a trial's value depends on the other trials")
    if bound.mode == "HP":
        with checking(bound.name, "confidence"):
            surer = first_values(run(_FEW_TRIALS, _DELTA / 100))
            expect((surer >= alone - 1e-9).all(), "it shrinks when δ does; is a logarithm upside down?")
    with checking(bound.name, "audit"):
        for row in result.audit.itertuples():
            expect(row.verdict != "violated", f"violated at m = {row.m}: {row.reason}")
