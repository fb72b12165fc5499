"""The soft-SVM problem over features or over a Gram matrix, and the duality gap that certifies it.

Primal: P(w, b) = λ|w|² + mean max(0, 1 − y (w·φ(x) + b)), with b = 0 unless the bias is free.
Dual: D(a) = mean(a) − |mean(a y φ(x))|² / (4λ) over 0 ≤ a ≤ 1, with Σ a y = 0 if the bias is free.
For any w, b and feasible a, D(a) ≤ min P ≤ P(w, b). libsvm's multipliers are a / (2λm).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from pacexp.solvers.batching import State, where

EPS = torch.finfo(torch.float64).eps

NewtonSolve = Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]


class Solution(NamedTuple):
    """The best primal and dual points found, with `lower` ≤ min P ≤ `objective`. All in float64."""

    weights: Tensor
    bias: Tensor
    objective: Tensor
    dual: Tensor
    lower: Tensor

    def meets(self, tol: float) -> Tensor:
        return self.objective - self.lower <= tol * self.lower

    def improved_by(self, other: "Solution") -> "Solution":
        """The better primal and the better dual point of each trial. A NaN never wins."""
        primal, dual = other.objective < self.objective, other.lower > self.lower
        return Solution(*map(where, (primal, primal, primal, dual, dual), other, self))

    def improved_at(self, trials: Tensor, other: "Solution") -> "Solution":
        """As `improved_by`, where `other` holds only the trials at these positions."""
        better = Solution(*(field[trials] for field in self)).improved_by(other)
        return Solution(*(old.index_copy(0, trials, new) for old, new in zip(self, better, strict=True)))

    @classmethod
    def within(cls, state: State) -> "Solution":
        return cls(*(state[name] for name in cls._fields))


def dot(u: Tensor, v: Tensor) -> Tensor:
    return (u * v).sum(-1)


def matvec(matrix: Tensor, vector: Tensor) -> Tensor:
    return (vector.unsqueeze(-2) @ matrix.mT).squeeze(-2)


def cholesky_solver(matrix: Tensor) -> Callable[[Tensor], Tensor]:
    """Solve with a semidefinite matrix, nudged by its own rounding error. Failure is not raised."""
    nudge = matrix.diagonal(dim1=-2, dim2=-1) * (8 * EPS) + 1e-290
    factor = torch.linalg.cholesky_ex(matrix + torch.diag_embed(nudge)).L

    def solve(vector: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(factor, vector.unsqueeze(-1), upper=False)
        return torch.linalg.solve_triangular(factor.mT, half, upper=True).squeeze(-1)

    return solve


@dataclass(frozen=True)
class Problem(ABC):
    """One problem a trial: `data` is (trials, m, n), `y` is (trials, m) and weights are (trials, n)."""

    data: Tensor
    y: Tensor
    lam: float
    free_bias: bool

    def within(self, state: State) -> Self:
        return replace(self, data=state["data"], y=state["y"])

    def scores(self, weights: Tensor) -> Tensor:
        return matvec(self.data, weights)

    @abstractmethod
    def combine(self, amounts: Tensor) -> Tensor:
        """The weights of Σ amounts_i φ(x_i)."""

    @abstractmethod
    def inner(self, u: Tensor, v: Tensor) -> Tensor:
        """The inner product in feature space of two sets of weights."""

    @abstractmethod
    def typical_square(self) -> Tensor:
        """The typical squared size of a feature, from which gradient descent takes its scale."""

    @abstractmethod
    def newton(self, weights: Tensor, signed: Tensor, damping: Tensor) -> NewtonSolve:
        """Map r to the changes in the weights, the bias and `signed` = a y that solve

        Δscores + Δb + damping · Δsigned = r, while making the point stationary and balanced.
        """

    def rounding(self, weights: Tensor) -> tuple[Tensor | float, Tensor | float]:
        """Allowances for float64 rounding in |w|² and in the mean score."""
        return 0.0, 0.0

    def on_support(self, weights: Tensor, dual: Tensor) -> Tensor:
        """The weights, without any stored point whose multiplier is 0."""
        return weights

    def objective(self, weights: Tensor, bias: Tensor) -> Tensor:
        in_norm, in_scores = self.rounding(weights)
        hinge = torch.relu(1 - self.y * (self.scores(weights) + bias.unsqueeze(-1))).mean(-1)
        return self.lam * (self.inner(weights, weights) + in_norm) + hinge + in_scores

    def feasible(self, dual: Tensor) -> Tensor:
        """Under a free bias, shrink the heavier class's multipliers until Σ a y = 0."""
        if not self.free_bias:
            return dual
        positive = dot(dual, (1 + self.y) / 2).unsqueeze(-1)
        negative = dot(dual, (1 - self.y) / 2).unsqueeze(-1)
        own = torch.where(self.y > 0, positive, negative)
        return dual * (torch.minimum(positive, negative) / own.clamp_min(1e-300))

    def certify(self, weights: Tensor, bias: Tensor, dual: Tensor) -> Solution:
        dual = self.feasible(dual)
        pull = self.combine(dual * self.y / dual.shape[-1])
        lower = dual.mean(-1) - (self.inner(pull, pull) + self.rounding(pull)[0]) / (4 * self.lam)
        return Solution(weights, bias, self.objective(weights, bias), dual, lower)

    def constant(self) -> Solution:
        """The best constant rule: exact for one class under a free bias, and a floor for the rest."""
        weights, balance = torch.zeros_like(self.data[:, 0]), self.y.mean(-1)
        bias = balance.sign() * self.free_bias
        return Solution(weights, bias, 1 - bias * balance, torch.zeros_like(self.y), torch.zeros_like(bias))


class Features(Problem):
    """`data` holds the features φ(x_i) themselves."""

    def combine(self, amounts: Tensor) -> Tensor:
        return matvec(self.data.mT, amounts)

    def inner(self, u: Tensor, v: Tensor) -> Tensor:
        return dot(u, v)

    def typical_square(self) -> Tensor:
        return self.data.square().mean((-2, -1))

    def newton(self, weights: Tensor, signed: Tensor, damping: Tensor) -> NewtonSolve:
        m, dim = self.data.shape[-2:]
        design, ridge = self.data, torch.full_like(weights, 2 * self.lam * m)
        if self.free_bias:
            design = torch.cat([design, torch.ones_like(design[..., :1])], -1)
            ridge, weights = (torch.cat([t, torch.zeros_like(t[..., :1])], -1) for t in (ridge, weights))
        solve = cholesky_solver((design / damping.unsqueeze(-1)).mT @ design + torch.diag_embed(ridge))

        def changes(residual: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            move = solve(matvec(design.mT, signed + residual / damping) - ridge * weights)
            return move[..., :dim], move[..., dim:].sum(-1), (residual - matvec(design, move)) / damping

        return changes


class Gram(Problem):
    """`data` holds φ(x_i)·φ(x_j), and the weights c stand for w = Σ c_i φ(x_i)."""

    def combine(self, amounts: Tensor) -> Tensor:
        return amounts

    def inner(self, u: Tensor, v: Tensor) -> Tensor:
        return dot(u, self.scores(v))

    def typical_square(self) -> Tensor:
        return self.data.diagonal(dim1=-2, dim2=-1).mean(-1)

    def rounding(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        # Huge kernel values cancel to noise, which must not pass for a small gap.
        norms = self.data.diagonal(dim1=-2, dim2=-1).sqrt()
        reach = dot(weights.abs(), norms)
        return EPS * reach.square(), EPS * reach * norms.mean(-1)

    def on_support(self, weights: Tensor, dual: Tensor) -> Tensor:
        return weights * (dual > 0)

    def newton(self, weights: Tensor, signed: Tensor, damping: Tensor) -> NewtonSolve:
        cost = 1 / (2 * self.lam * signed.shape[-1])
        solve = cholesky_solver(cost * self.data + torch.diag_embed(damping))
        drift = cost * signed - weights
        drift_scores, response = self.scores(drift), solve(torch.ones_like(signed))

        def changes(residual: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            move = solve(residual - drift_scores)
            shift = (signed + move).sum(-1) / response.sum(-1) * self.free_bias
            move = move - shift.unsqueeze(-1) * response
            return drift + cost * move, shift, move

        return changes
