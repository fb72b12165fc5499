"""Linear, polynomial and ridge regression, and the least-squares classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_choice, require_number
from pacexp._core.fields import set_fields
from pacexp._core.resources import float64_copy
from pacexp.classes.functions import PolynomialFunctions
from pacexp.classes.linear import Halfspaces, PolynomialSigns
from pacexp.facts import Unavailable
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.linear import Linear
from pacexp.models.polynomial import Polynomial, legendre_features
from pacexp.solvers.normal_equations import solve
from pacexp.tasks import Task

_MOST_TERMS = 20_000
_LEAST_UNTRANSPOSED = 16


@dataclass(frozen=True)
class LeastSquares(Learner):
    """min (1/m) Σ (f(x_i) − y_i)² + lam·|w|² over polynomials f of total degree at most `degree`.

    w is f's coefficients but for the constant term, the free `bias`. Among several minimisers it returns the
    one of least |w|. At degree 1, w multiplies the inputs as given, and `bias="none"` is allowed.
    At higher degrees, w multiplies Legendre polynomials of inputs rescaled from the sample's range to
    [−1, 1], so the fit does not depend on their origin or units. It is solved in float64.

    As a classifier it regresses the ±1 labels and cuts at 0, or regresses each class's indicator and
    takes the largest. With two classes it is a halfspace or a polynomial's sign, so the VC bounds apply.
    The model is `Linear` up to degree 1 with one output, and else `Polynomial`.

    >>> model = LeastSquares(degree=2).fit([[0.0], [1.0], [2.0], [3.0]], [1.0, 2.0, 5.0, 10.0]).model
    >>> round(model.predict([[4.0]]).item(), 6)
    17.0
    """

    degree: int = 1
    _: KW_ONLY
    lam: float = 0.0
    bias: str = "free"

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")

    def __post_init__(self) -> None:
        require_choice("bias", self.bias, ("free", "none"))
        degree = PolynomialFunctions(self.degree, bias=self._has_bias).degree
        set_fields(self, degree=degree, lam=require_number("lam", self.lam, 0))

    @property
    def _has_bias(self) -> bool:
        return self.bias == "free"

    def _functions(self, dim: int) -> PolynomialFunctions:
        functions = PolynomialFunctions(self.degree, dim, self._has_bias)
        if self.degree > 1 and functions.parameters > _MOST_TERMS:
            raise InputError(
                f"degree {self.degree} in {dim} variables has {functions.parameters:,} terms; "
                f"lower it to at most {_MOST_TERMS:,} terms"
            )
        return functions

    def train(self, samples: Samples) -> Fit:
        x, task = samples.x, samples.task
        self._functions(x.shape[-1])
        targets = samples.y[:, None]
        if task.classes > 2:
            targets = targets == torch.arange(task.classes, device=x.device)[:, None]
        if self.degree > 1:
            x = x.double()
            low, high = x.amin(-2), x.amax(-2)
            centre, radius = (low + high) / 2, torch.where(high > low, (high - low) / 2, torch.ones_like(low))
            weight = self._regress(legendre_features(x, centre, radius, self.degree)[:, 1:], targets.double())
            return Fit(Polynomial.of(weight.squeeze(1), centre, radius, self.degree, task))

        # Long rows are quick to sum, but a wide matrix is slow to transpose.
        features = float64_copy(x.mT) if x.shape[-1] < _LEAST_UNTRANSPOSED else float64_copy(x).mT
        # A ridge leaves no rank to judge.
        sizes = torch.zeros_like(features[..., 0]) if self.lam else features.norm(dim=-1) * self.degree
        rounding = sizes * torch.finfo(x.dtype).eps
        weight = self._regress(features if self.degree else features.zero_(), targets.double(), rounding)
        if task.classes > 2:
            origin = torch.zeros_like(features[..., 0])
            return Fit(Polynomial.of(weight, origin, origin + 1, 1, task))
        weight = weight[:, 0].to(samples.x.dtype)
        model = Linear.of(weight[:, 1:].clone(), weight[:, 0].clone() if self._has_bias else None)
        model.task = task
        return Fit(model)

    def _regress(self, features: Tensor, targets: Tensor, rounding: Tensor | None = None) -> Tensor:
        """The bias and then w, (trials, outputs, 1 + p), from features (trials, p, m), overwritten."""
        ridge = self.lam * features.shape[-1]
        if not self._has_bias:
            return torch.nn.functional.pad(solve(features, targets, ridge, rounding), (1, 0))
        # Taking away the first example before the mean leaves a constant column exactly 0.
        first = features[..., :1].clone()
        centred = features.sub_(first)
        shift, level = centred.mean(-1, keepdim=True), targets.mean(-1, keepdim=True)
        weight = solve(centred.sub_(shift), targets - level, ridge, rounding)
        return torch.cat([level - weight @ (first + shift), weight], -1)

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
