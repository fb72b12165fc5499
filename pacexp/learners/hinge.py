"""Hinge-loss minimisation with no penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from pacexp._core.fields import Fraction
from pacexp.classes.halfspace_facts import Bias, halfspace_facts, norm_of
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.linear import Linear
from pacexp.solvers.near_margin import minimise_hinge
from pacexp.tasks import Task


@dataclass(frozen=True)
class HingeMinimizer(Learner):
    """Minimises the mean hinge loss max(0, 1 − y (w·x + b)) with no penalty, as a linear programme.

    The solver is an interior-point method. A trial converges when the programme's duality gap and dual
    residual together are at most `tol`, an absolute figure since the minimum is often 0. A separable sample
    has many minimisers, and gets the first that the method reaches; it need not have the widest margin. With
    no penalty, `bias` "penalized" and "free" give the same rule: the first counts b in `w_norm`, which lets
    the margin bounds apply. A large sample is solved on the points near the margin, and the solution is then
    checked on all the points.

    >>> model = HingeMinimizer().fit([[0.0], [1.0], [1.0], [1.0], [0.0]], [0, 1, 1, 0, 0]).model
    >>> model([[1.0]]).round(decimals=3).tolist()
    [1.0]
    """

    _: KW_ONLY
    bias: Bias = "penalized"
    tol: Fraction = 1e-6

    @property
    def surrogate(self) -> str:
        return "hinge"

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        return halfspace_facts(dim, self.bias)

    def trial_bytes(self, m: int, dim: int) -> int:
        return 8 * m * (5 * dim + 40)

    def train(self, samples: Samples) -> Fit:
        has_bias, dtype = self.bias != "none", samples.x.dtype
        weights, offsets, converged = minimise_hinge(samples.x, samples.y, has_bias, self.tol)
        model = Linear.of(weights.to(dtype), offsets.to(dtype) if has_bias else None)
        return Fit(model, converged, {"w_norm": norm_of(model, self.bias)})
