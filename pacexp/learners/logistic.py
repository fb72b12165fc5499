"""Logistic regression, and softmax regression for three or more classes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from pacexp._core.fields import Between, NonNegative
from pacexp.backends.constants import NEWTON_STEPS
from pacexp.classes.halfspace_facts import MANY_CLASSES, Bias, halfspace_facts, norm_of
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.linear import Linear, MulticlassLinear
from pacexp.solvers.logistic import LogisticRegression, Rules
from pacexp.tasks import Task


@dataclass(frozen=True)
class Logistic(Learner):
    """Fits logistic regression by minimising λ|w|² + mean ln(1 + exp(−y (w·x + b))).

    λ is `lam`, and scikit-learn's C is 1 / (2λm). Three or more classes each get a score w_k·x + b_k, and the
    objective is λ Σ|w_k|² plus the mean cross-entropy of their softmax, as in scikit-learn. No bound for
    halfspaces then applies. With a free bias or `lam=0`, a class that is absent from the sample is left out
    of the fit and never predicted.

    `bias` is "penalized" (λb² is added), "free" or "none". A problem with few weights is solved by Newton's
    method, and a trial converges when its estimate of the objective's relative excess is at most `tol`; one
    more step is then taken. One with many weights is solved by L-BFGS, which stops when |gradient|² / 4λ is
    that small. That quantity bounds the excess unless the bias is free. There is no minimiser on a separable
    sample with `lam=0`, nor on a one-class sample with a free bias. Such a trial returns the first iterate
    that makes no training error, and is reported as not converged.

    >>> fit = Logistic(lam=0, bias="free").fit([[0.0]] * 4, [1, 1, 1, 0])
    >>> round(fit.model.bias.sigmoid().item(), 6)
    0.75
    """

    lam: NonNegative = 1e-3
    _: KW_ONLY
    bias: Bias = "penalized"
    tol: Annotated[float, Between(1e-14, 1, "[)")] = 1e-8

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass")
    unconverged: ClassVar[str] = (
        "found no minimiser (a separable sample has none with lam=0, nor a one-class sample with a free bias)"
    )

    @property
    def surrogate(self) -> str:
        return "logistic"

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        return dict(MANY_CLASSES) if task.classes > 2 else halfspace_facts(dim, self.bias)

    def trial_bytes(self, m: int, dim: int) -> int:
        return super().trial_bytes(m, dim) + 32 * min(dim, max(m, 1024), 4096) ** 2

    @property
    def last_step(self) -> int:
        return NEWTON_STEPS - 1

    def train(self, samples: Samples) -> Fit:
        (rules,) = self._problem(samples).solve(samples.x, samples.y)
        return self._as_fit(rules, samples)

    def trajectory(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        """Return the fits after these steps of Newton's method, even where `train` would use L-BFGS."""
        x, y, problem, fits = samples.x, samples.y, self._problem(samples), []
        for rules in problem.solve(x, y, steps):
            fits.append(fit := self._as_fit(rules, samples))
            # The facts describe the rules as the model stores them.
            objective, gap = problem.certify(x, y, rules.weights.to(x.dtype), rules.offsets.to(x.dtype))
            fit.facts["objective"] = objective
            if gap is not None:
                fit.facts["objective_gap"] = gap
        return fits

    def _problem(self, samples: Samples) -> LogisticRegression:
        return LogisticRegression(self.lam, self.bias, self.tol, samples.task.classes)

    def _as_fit(self, rules: Rules, samples: Samples) -> Fit:
        weights, offsets = (each.to(samples.x.dtype).contiguous() for each in (rules.weights, rules.offsets))
        if samples.task.classes > 2:
            return Fit(MulticlassLinear.of(weights, offsets), rules.converged)
        model = Linear.of(weights[:, 0], None if self.bias == "none" else offsets[:, 0])
        return Fit(model, rules.converged, {"w_norm": norm_of(model, self.bias)})
