"""What the linear learners share: the three kinds of bias, and the features that their solvers see."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pacexp.models.kernels import gram_of
from pacexp.models.linear import Linear
from pacexp.solvers.problem import EPS, dot


def with_constant(x: Tensor) -> Tensor:
    return torch.cat([x, torch.ones_like(x[..., :1])], -1)


def indicators(y: Tensor, classes: int) -> Tensor:
    """Whether each example is of each class, (trials, classes, m), from class indices (trials, m)."""
    return y.unsqueeze(-2) == torch.arange(classes, device=y.device).unsqueeze(-1)


@dataclass(frozen=True)
class Whitened:
    """Orthonormal features (mean square 1, or 0 where redundant) with the same affine span as x.

    An unpenalised fit does not depend on the basis, and this one is perfectly conditioned.
    """

    features: Tensor
    basis: Tensor
    centre: Tensor | None

    @classmethod
    def of(cls, x: Tensor, bias: bool) -> "Whitened":
        x = x.double()
        centre = x.mean(-2) if bias else None
        # A constant column centres to rounding noise, which is small beside the column's own size.
        sizes = x.abs().amax(-2).clamp_min(1e-150)
        scaled = (x if centre is None else x - centre.unsqueeze(-2)) / sizes.unsqueeze(-2)
        left, values, right = torch.linalg.svd(scaled, full_matrices=False)
        root_m = x.shape[-2] ** 0.5
        kept = values > EPS * max(x.shape[-2:]) * root_m
        features = left * kept.unsqueeze(-2) * root_m
        basis = right.mT * (kept * root_m / values.clamp_min(EPS)).unsqueeze(-2) / sizes.unsqueeze(-1)
        return cls(with_constant(features) if bias else features, basis, centre)

    def on_inputs(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """From weights (trials, rules, features), the weights and offsets of the same rules on x."""
        weight = weights[..., : self.basis.shape[-1]] @ self.basis.mT
        if self.centre is None:
            return weight, torch.zeros_like(weight[..., 0])
        return weight, weights[..., -1] - dot(weight, self.centre.unsqueeze(-2))

    def model(self, weights: Tensor, dtype: torch.dtype) -> Linear:
        weight, offset = (each[:, 0].to(dtype) for each in self.on_inputs(weights.unsqueeze(-2)))
        return Linear.of(weight, None if self.centre is None else offset)


@dataclass(frozen=True)
class RowSpace:
    """The m < d examples in an orthonormal basis of their span, where a penalised fit's weights lie.

    The basis is factor⁻¹ · rows.
    """

    features: Tensor
    factor: Tensor
    rows: Tensor

    @classmethod
    def of(cls, x: Tensor, lam: float) -> "RowSpace":
        x, m = x.double(), x.shape[-2]
        identity = torch.eye(m, dtype=x.dtype, device=x.device)
        if x.is_cpu:
            gram = gram_of(x)
            # This covers the Gram matrix's rounding, and moves a score by at most nudge / 2λm.
            nudge = gram.diagonal(dim1=-2, dim2=-1).amax(-1)[:, None, None] * (16 * EPS * m**0.5) + 1e-290
            factor, failed = torch.linalg.cholesky_ex(gram.add_(nudge * identity))
            if not failed.any() and nudge.max() <= 1e-7 * lam * m:
                return cls(factor.contiguous(), factor, x)
        basis, triangle = torch.linalg.qr(x.mT)
        return cls(triangle.mT.contiguous(), identity, basis.mT)

    def on_inputs(self, weights: Tensor) -> Tensor:
        """From weights (trials, rules, m), those of the same rules on x, (trials, rules, d)."""
        return torch.linalg.solve_triangular(self.factor, weights, upper=False, left=False) @ self.rows
