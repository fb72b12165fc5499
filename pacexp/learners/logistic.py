"""Logistic regression."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from pacexp.errors import require_choice, require_number, settle
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.convex.design import BIASES, Whitened, halfspace_facts, norm_of, with_constant
from pacexp.learners.convex.newton import newton
from pacexp.learners.convex.problem import dot
from pacexp.models.linear import Linear
from pacexp.tasks import Task

__all__ = ["Logistic"]

#: Above this, forming the Hessian is a job for BLAS.
_MOST_COMPILED_DIMS = 64


@dataclass(frozen=True)
class Logistic(Learner):
    """Minimise λ|w|² + mean ln(1 + exp(−y (w·x + b))) by Newton's method; scikit-learn's C is 1 / (2λm).

    `bias` is "penalized" (λb² is added), "free" or "none". A trial converges when Newton's estimate of
    its objective's relative excess is at most `tol`; one more step is then taken. There is no
    minimiser on a separable sample with `lam=0`, nor on a one-class sample with a free bias. Such a
    trial returns the first iterate that makes no training error, and is reported as not converged.

    >>> fit = Logistic(lam=0, bias="free").fit([[0.0]] * 4, [1, 1, 1, 0])
    >>> round(fit.model.bias.sigmoid().item(), 6)
    0.75
    """

    lam: float = 1e-3
    _: KW_ONLY
    bias: str = "penalized"
    tol: float = 1e-8

    unconverged: ClassVar[str] = (
        "found no minimiser (a separable sample has none with lam=0, nor a one-class sample with a free bias)"
    )

    def __post_init__(self) -> None:
        require_choice("bias", self.bias, BIASES)
        settle(
            self, lam=require_number("lam", self.lam, 0), tol=require_number("tol", self.tol, 1e-14, 1, "[)")
        )

    @property
    def surrogate(self) -> str:
        return "logistic"

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        return halfspace_facts(dim, self.bias)

    def trial_bytes(self, m: int, dim: int) -> int:
        return super().trial_bytes(m, dim) + 32 * dim * dim

    def train(self, samples: Samples) -> Fit:
        x, y = samples.x, samples.y
        if self.lam == 0:
            white = Whitened.of(x, self.bias != "none")
            weights, _, converged = self._minimise(white.features, y, "none")
            model = white.model(weights, x.dtype)
        else:
            weights, offset, converged = self._minimise(x, y, self.bias)
            model = Linear.of(weights.to(x.dtype), None if self.bias == "none" else offset.to(x.dtype))
        return Fit(model, converged, {"w_norm": norm_of(model, self.bias)})

    def _minimise(self, x: Tensor, y: Tensor, bias: str) -> tuple[Tensor, Tensor, Tensor]:
        if x.is_cpu and x.shape[-1] <= _MOST_COMPILED_DIMS:
            from pacexp.learners.convex.compiled_newton import newton_all
            from pacexp.learners.convex.compiled_passes import as_arrays

            weights = torch.empty(len(x), x.shape[-1] + 1, dtype=torch.float64)
            converged = torch.empty(len(x), dtype=torch.bool)
            kind = BIASES.index(bias)
            newton_all(*as_arrays(x, y, kind), self.lam, kind, self.tol, weights.numpy(), converged.numpy())
            return weights[:, :-1], weights[:, -1], converged
        return self._minimise_in_torch(x, y, bias)

    def _minimise_in_torch(self, x: Tensor, y: Tensor, bias: str) -> tuple[Tensor, Tensor, Tensor]:
        x, y, dim = x.double(), y.double(), x.shape[-1]
        centre = x.mean(-2) * (bias == "free")
        features = x if bias == "none" else with_constant(x - centre.unsqueeze(-2))
        penalty = [self.lam] * dim + {"none": [], "free": [0.0], "penalized": [self.lam]}[bias]
        one_class = y.amin(-1) == y.amax(-1)
        unbounded = torch.ones_like(one_class) if self.lam == 0 else one_class & (bias == "free")
        weights, converged = newton(features, y, x.new_tensor(penalty), unbounded, self.lam == 0, self.tol)
        return weights[:, :dim], weights[:, dim:].sum(-1) - dot(weights[:, :dim], centre), converged
