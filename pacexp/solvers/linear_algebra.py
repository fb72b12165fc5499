"""Batched linear algebra that the solvers share, and the changes of basis that they solve in."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pacexp.backends.table import tuning
from pacexp.models.kernels import gram_of

EPS = torch.finfo(torch.float64).eps


def dot(u: Tensor, v: Tensor) -> Tensor:
    return (u * v).sum(-1)


def matvec(matrix: Tensor, vector: Tensor) -> Tensor:
    return (vector.unsqueeze(-2) @ matrix.mT).squeeze(-2)


def cholesky_solver(matrix: Tensor) -> Callable[[Tensor], Tensor]:
    """Return a solver for a semidefinite matrix, whose diagonal it raises by its rounding error.

    A failed factorisation raises nothing: the caller's duality gap or line search rejects its result.
    """
    nudge = matrix.diagonal(dim1=-2, dim2=-1) * (8 * EPS) + 1e-290
    factor = torch.linalg.cholesky_ex(matrix + torch.diag_embed(nudge)).L

    def solve(vector: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(factor, vector.unsqueeze(-1), upper=False)
        return torch.linalg.solve_triangular(factor.mT, half, upper=True).squeeze(-1)

    return solve


def with_constant(x: Tensor) -> Tensor:
    return torch.cat([x, torch.ones_like(x[..., :1])], -1)


def indicators(y: Tensor, classes: int) -> Tensor:
    """Turn class indices (trials, m) into a mask (trials, classes, m) of each class's examples."""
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
        """Turn weights (trials, rules, features) into the weights and offsets of the same rules on x."""
        weight = weights[..., : self.basis.shape[-1]] @ self.basis.mT
        if self.centre is None:
            return weight, torch.zeros_like(weight[..., 0])
        return weight, weights[..., -1] - dot(weight, self.centre.unsqueeze(-2))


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
        # Cholesky's method is quicker than QR, but its accuracy has to be checked.
        if tuning(x).cheap_checks:
            gram = gram_of(x)
            # This covers the Gram matrix's rounding, and moves a score by at most nudge / 2λm.
            nudge = gram.diagonal(dim1=-2, dim2=-1).amax(-1)[:, None, None] * (16 * EPS * m**0.5) + 1e-290
            factor, failed = torch.linalg.cholesky_ex(gram.add_(nudge * identity))
            if not failed.any() and nudge.max() <= 1e-7 * lam * m:
                return cls(factor.contiguous(), factor, x)
        basis, triangle = torch.linalg.qr(x.mT)
        return cls(triangle.mT.contiguous(), identity, basis.mT)

    def on_inputs(self, weights: Tensor) -> Tensor:
        """Turn weights (trials, rules, m) into those of the same rules on x, (trials, rules, d)."""
        return torch.linalg.solve_triangular(self.factor, weights, upper=False, left=False) @ self.rows
