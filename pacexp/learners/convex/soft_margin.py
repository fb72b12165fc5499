"""Choose the soft-SVM's form and solver for the data and the device."""

import torch
from torch import Tensor

from pacexp.learners.convex.descent import gradient_descent
from pacexp.learners.convex.design import with_constant
from pacexp.learners.convex.interior import interior_point
from pacexp.learners.convex.problem import Features, Gram, Problem, Solution, dot
from pacexp.models.kernels import FeatureMap, Kernel


def _solve(problem: Problem, solver: str, tol: float, max_steps: int) -> Solution:
    return gradient_descent(problem, tol, max_steps) if solver == "gd" else interior_point(problem, tol)


def solve_linear(
    x: Tensor, y: Tensor, lam: float, bias: str, solver: str, tol: float, max_steps: int
) -> Solution:
    """The solution with weights (trials, d) and its bias, whichever kind that is, in `bias`."""
    x, y = x.double(), y.double()
    if bias == "penalized":
        found = _solve(Features(with_constant(x), y, lam, False), solver, tol, max_steps)
        return found._replace(weights=found.weights[:, :-1], bias=found.weights[:, -1])
    centre = x.mean(-2) * (bias == "free")
    found = _solve(Features(x - centre.unsqueeze(-2), y, lam, bias == "free"), solver, tol, max_steps)
    return found._replace(bias=found.bias - dot(found.weights, centre))


def solve_kernel(
    x: Tensor, y: Tensor, kernel: Kernel, lam: float, bias: str, solver: str, tol: float, max_steps: int
) -> tuple[Solution, Tensor]:
    """The solution with coefficients (trials, m) and its bias in `bias`, and the norm of its weights."""
    problem = Gram(FeatureMap(kernel, bias == "penalized").gram(x), y.double(), lam, bias == "free")
    found = _solve(problem, solver, tol, max_steps)
    norm = problem.inner(found.weights, found.weights).clamp_min(0).sqrt()
    return (found._replace(bias=found.weights.sum(-1)) if bias == "penalized" else found), norm
