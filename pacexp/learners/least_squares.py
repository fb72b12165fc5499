"""Linear, polynomial and ridge regression, and the least-squares classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import torch

from pacexp._core.fields import Natural, NonNegative
from pacexp.classes.functions import PolynomialFunctions
from pacexp.classes.linear import Halfspaces, PolynomialSigns
from pacexp.facts import Unavailable
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.linear import Linear
from pacexp.models.polynomial import Polynomial, count_terms, legendre_features
from pacexp.solvers.least_squares import regress, regress_on_inputs
from pacexp.solvers.linear_algebra import indicators
from pacexp.tasks import Task

_MOST_TERMS = 20_000


@dataclass(frozen=True)
class LeastSquares(Learner):
    """Minimises (1/m) Σ (f(x_i) − y_i)² + lam·|w|² over polynomials f of total degree at most `degree`.

    w holds the coefficients of f except its constant term, which is not penalised. Among several minimisers
    it returns the one of least |w|. At degree 1, w multiplies the inputs as given, and `bias="none"` drops
    the constant term. At higher degrees, w multiplies Legendre polynomials of inputs rescaled from the
    sample's range to [−1, 1], so the fit does not depend on their origin or units. It is solved in float64,
    and may have up to 20,000 terms.

    As a classifier it regresses the ±1 labels and cuts at 0, or regresses each class's indicator and takes
    the largest. With two classes it is a halfspace or a polynomial's sign, so the VC bounds apply. The model
    is `Linear` up to degree 1 with one output, and `Polynomial` otherwise.

    >>> model = LeastSquares(degree=2).fit([[0.0], [1.0], [2.0], [3.0]], [1.0, 2.0, 5.0, 10.0]).model
    >>> round(model.predict([[4.0]]).item(), 6)
    17.0
    """

    degree: Natural = 1
    _: KW_ONLY
    lam: NonNegative = 0.0
    bias: Literal["free", "none"] = "free"

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._functions(dim=1)

    @property
    def _has_bias(self) -> bool:
        return self.bias == "free"

    def _functions(self, dim: int) -> PolynomialFunctions:
        """Return the class of functions that it fits, or refuse one that is too large."""
        count_terms(dim, self.degree, _MOST_TERMS)
        return PolynomialFunctions(self.degree, dim, self._has_bias)

    def train(self, samples: Samples) -> Fit:
        x, task = samples.x, samples.task
        self._functions(x.shape[-1])
        targets = (indicators(samples.y, task.classes) if task.classes > 2 else samples.y[:, None]).double()
        if self.degree > 1:
            x = x.double()
            low, high = x.amin(-2), x.amax(-2)
            centre, radius = (low + high) / 2, torch.where(high > low, (high - low) / 2, torch.ones_like(low))
            basis = legendre_features(x, centre, radius, self.degree)
            weight = regress(basis[:, 1:], targets, self.lam, bias=True)
            return Fit(Polynomial.of(weight.squeeze(1), centre, radius, self.degree, task))

        # A constant is the linear fit to inputs of zero.
        weight = regress_on_inputs(
            x if self.degree else torch.zeros_like(x), targets, self.lam, self._has_bias
        )
        if task.classes > 2:
            origin = torch.zeros_like(weight[:, 0, 1:])
            return Fit(Polynomial.of(weight, origin, origin + 1, 1, task))
        weight = weight[:, 0].to(x.dtype)
        model = Linear.of(weight[:, 1:].clone(), weight[:, 0].clone() if self._has_bias else None)
        model.task = task
        return Fit(model)

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        functions = self._functions(dim)
        if task.kind == "binary":
            signs = Halfspaces(dim, self._has_bias) if self.degree == 1 else PolynomialSigns(self.degree, dim)
            return {"hypothesis_class": signs}
        counts = Unavailable(f"is defined for binary rules, and this task is {task.kind}")
        facts: dict[str, Any] = dict.fromkeys(["growth", "vc_dim", "log_class_size", "realizable"], counts)
        if task.kind == "multiclass":
            return facts
        ordinary = Unavailable("speaks of least squares without a penalty") if self.lam else functions
        return facts | {"hypothesis_class": functions, "least_squares": ordinary}

    def trial_bytes(self, m: int, dim: int) -> int:
        terms = max(dim, self._functions(dim).parameters)
        return 32 * terms * (m + min(m, terms))
