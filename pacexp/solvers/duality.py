"""The soft-SVM problem over features or over a Gram matrix, and the duality gap that certifies it.

Primal: P(w, b) = λ|w|² + mean max(0, 1 − y (w·φ(x) + b)), with b = 0 unless the bias is free.
Dual: D(a) = mean(a) − |mean(a y φ(x))|² / (4λ) over 0 ≤ a ≤ 1, with Σ a y = 0 if the bias is free.
For any w, b and feasible a, D(a) ≤ min P ≤ P(w, b). libsvm's multipliers are a / (2λm).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from pacexp.solvers.batching import State, where
from pacexp.solvers.linear_algebra import EPS, cholesky_solver, dot, matvec

NewtonSolve = Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]


class Solution(NamedTuple):
    """The best primal and dual points found, with `lower` ≤ min P ≤ `objective`. All in float64."""

    weights: Tensor
    bias: Tensor
    objective: Tensor
    dual: Tensor
    lower: Tensor

    def meets(self, tol: float) -> Tensor:
        """Return whether the gap proves each objective to be within a factor 1 + `tol` of the least."""
        return self.objective - self.lower <= tol * self.lower

    def unfinished(self, tol: float) -> Tensor:
        """Return the positions of the trials that do not meet `tol`."""
        return (~self.meets(tol)).nonzero()[:, 0]

    def improved_by(self, other: "Solution") -> "Solution":
        """Keep the better primal and the better dual point of each trial. A NaN never wins."""
        primal, dual = other.objective < self.objective, other.lower > self.lower
        return Solution(*map(where, (primal, primal, primal, dual, dual), other, self))

    def improved_at(self, trials: Tensor, other: "Solution") -> "Solution":
        """Do as `improved_by` does, where `other` holds only the trials at these positions."""
        better = Solution(*(field[trials] for field in self)).improved_by(other)
        return Solution(*(old.index_copy(0, trials, new) for old, new in zip(self, better, strict=True)))

    @classmethod
    def from_state(cls, state: State) -> "Solution":
        return cls(*(state[name] for name in cls._fields))


@dataclass(frozen=True)
class Problem(ABC):
    """A soft-SVM for each trial: `data` is (trials, m, n), `y` is (trials, m) and weights are (trials, n)."""

    data: Tensor
    y: Tensor
    lam: float
    free_bias: bool

    def running(self, state: State) -> Self:
        """Return the problem of the trials that are still in a solver's state."""
        return replace(self, data=state["data"], y=state["y"])

    def scores(self, weights: Tensor) -> Tensor:
        return matvec(self.data, weights)

    @abstractmethod
    def combine(self, amounts: Tensor) -> Tensor:
        """Return the weights of Σ amounts_i φ(x_i)."""

    @abstractmethod
    def inner(self, u: Tensor, v: Tensor) -> Tensor:
        """Return the inner product in feature space of two sets of weights."""

    @abstractmethod
    def typical_square(self) -> Tensor:
        """Return the typical squared size of a feature, from which gradient descent takes its scale."""

    @abstractmethod
    def newton(self, weights: Tensor, signed: Tensor, damping: Tensor) -> NewtonSolve:
        """Return a solver of the interior-point method's Newton equations, where `signed` is a·y.

        It maps r to the changes in the weights, the bias and `signed` that make the point stationary and
        balanced, and satisfy Δscores + Δb + damping · Δsigned = r.
        """

    def on_support(self, weights: Tensor, dual: Tensor) -> Tensor:
        """Return the weights without any stored point whose multiplier is 0."""
        return weights

    def sq_norm(self, weights: Tensor) -> Tensor:
        return self.inner(weights, weights)

    def shortfalls(self, weights: Tensor, bias: Tensor) -> Tensor:
        """Return 1 − y (w·φ(x) + b), whose positive part is the hinge loss."""
        scores = self.scores(weights)
        scores = scores + bias.unsqueeze(-1) if self.free_bias else scores
        return torch.addcmul(scores.new_ones(()), self.y, scores, value=-1)

    def pull(self, dual: Tensor) -> Tensor:
        """Return the weights of mean(a y φ(x))."""
        return self.combine(dual * self.y) / dual.shape[-1]

    def objective(self, weights: Tensor, hinge: Tensor) -> Tensor:
        return hinge.mean(-1).add(self.sq_norm(weights), alpha=self.lam)

    def certify(
        self,
        weights: Tensor,
        bias: Tensor,
        dual: Tensor,
        hinge: Tensor | None = None,
        pull: Tensor | None = None,
    ) -> Solution:
        """Evaluate P at (weights, bias) and D at `dual`, reusing the hinge losses and the pull if given."""
        if hinge is None:
            hinge = self.shortfalls(weights, bias).relu()
        if self.free_bias:
            dual, pull = self._balanced(dual), None
        if pull is None:
            pull = self.pull(dual)
        lower = dual.mean(-1).sub(self.sq_norm(pull), alpha=1 / (4 * self.lam))
        return Solution(weights, bias, self.objective(weights, hinge), dual, lower)

    def _balanced(self, dual: Tensor) -> Tensor:
        """Shrink the heavier class's multipliers until Σ a y = 0."""
        positive = dot(dual, (1 + self.y) / 2).unsqueeze(-1)
        negative = dot(dual, (1 - self.y) / 2).unsqueeze(-1)
        own = torch.where(self.y > 0, positive, negative)
        return dual * (torch.minimum(positive, negative) / own.clamp_min(1e-300))

    def best_constant(self) -> Solution:
        """Return the best rule with w = 0, which is the solution for one class under a free bias."""
        weights, balance = torch.zeros_like(self.data[:, 0]), self.y.mean(-1)
        bias = balance.sign() * self.free_bias
        return Solution(weights, bias, 1 - bias * balance, torch.zeros_like(self.y), torch.zeros_like(bias))


class Features(Problem):
    """The problem whose `data` holds the features φ(x_i) themselves."""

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
    """The problem whose `data` holds φ(x_i)·φ(x_j), and whose weights c stand for w = Σ c_i φ(x_i)."""

    def combine(self, amounts: Tensor) -> Tensor:
        return amounts

    def inner(self, u: Tensor, v: Tensor) -> Tensor:
        return dot(u, self.scores(v))

    def typical_square(self) -> Tensor:
        return self.data.diagonal(dim1=-2, dim2=-1).mean(-1)

    # Huge kernel values cancel to noise, which must pass neither for a small gap nor for a small norm. So
    # the norm and the objective are rounded up, in proportion to Σ |c_i| |φ(x_i)|.

    def sq_norm(self, weights: Tensor) -> Tensor:
        return self.inner(weights, weights).clamp_min(0) + EPS * dot(weights.abs(), self._norms).square()

    def objective(self, weights: Tensor, hinge: Tensor) -> Tensor:
        in_scores = EPS * dot(weights.abs(), self._norms) * self._norms.mean(-1)
        return super().objective(weights, hinge) + in_scores

    @cached_property
    def _norms(self) -> Tensor:
        return self.data.diagonal(dim1=-2, dim2=-1).sqrt()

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
