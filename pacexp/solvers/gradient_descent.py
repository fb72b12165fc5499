"""Nesterov's accelerated gradient descent for the soft-SVM, on a hinge that is smoothed less and less.

With the shortfall u_i = 1 − y_i w·φ(x_i), each step is

    slope_i   = clip(centre_i + u_i / width, 0, 1)          the smoothed hinge's derivative
    gradient  = 2λw − mean(slope_i y_i φ(x_i))
    descended = w − gradient / curvature                    a gradient step of size 1 / curvature
    w         = descended + k / (k + 3) · (descended − the previous descended)

where k counts the steps since the momentum last restarted. The hinge, max over a in [0, 1] of a·u, is
smoothed by subtracting width · (a − centre)² / 2, so the slopes are a dual point and every gradient comes
with a duality gap. Once most of that gap is due to the smoothing, the centre moves to the slopes and the
width shrinks. Each trial estimates its own curvature, and takes back a step that raises its objective.

The momentum is from Nesterov (1983), and the smoothing from Nesterov (2005).
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from pacexp.backends.constants import CURVATURE_DECAY, FIRST_WIDTH, NARROWING
from pacexp.backends.table import KernelMismatch, routine, run_kernel, tuning
from pacexp.solvers.batching import State, snapshots, where
from pacexp.solvers.duality import Problem, Solution
from pacexp.solvers.soft_margin import SoftMargin, Solved


def gradient_descent(svm: SoftMargin, tol: float, max_steps: int) -> list[Solved]:
    """Descend from w = 0 until the relative duality gap is at most `tol`, or for `max_steps` gradients."""
    if svm.kernel is None and (fast := routine("gradient_descent", svm.x)):
        return svm.solve_on_inputs(lambda x, y: Solution(*fast(x, y, svm.lam, svm.bias, tol, max_steps)))
    if svm.kernel is not None:
        return descent_path(svm, tol, [max_steps])[0]

    def descend(problem: Problem) -> list[Solution]:
        found = run_kernel("gradient_descent", partial(_by_kernel, problem, tol, max_steps), problem.data)
        return _descend(problem, tol, [max_steps]) if found is None else [found]

    return svm.solve_on_features(descend)[0]


def _step(problem: Problem, tol: float, state: State) -> State:
    """Take one step in every trial, and return the entries of the state that change."""
    point, centre, width = state["point"], state["centre"], state["width"]
    weights, bias = point, state["bias"]
    if problem.free_bias:
        weights, bias = point[:, :-1], point[:, -1] * state["unit"]

    # The gradient of the smoothed objective.
    shortfall = problem.shortfalls(weights, bias)
    slope = centre.addcdiv(shortfall, width[:, None]).clamp(0, 1)
    pull = problem.pull(slope)
    gradient = 2 * problem.lam * weights - pull
    if problem.free_bias:
        gradient = torch.cat([gradient, -((slope * problem.y).mean(-1) * state["unit"])[:, None]], -1)

    # The duality gap, and whether the smoothing causes at least half of it.
    hinge = shortfall.relu()
    here = problem.certify(weights, bias, slope, hinge, pull)
    best = Solution.from_state(state).improved_by(here)
    due_to_smoothing = hinge.addcmul(slope, shortfall, value=-1).mean(-1)
    linearised = here.objective - due_to_smoothing
    narrow = linearised - here.lower <= due_to_smoothing
    if problem.free_bias:
        # Slopes on one class alone balance to 0, which hides the gradient from the gap.
        narrow &= _inner(problem, gradient, gradient) <= 4 * problem.lam * due_to_smoothing

    # If the last step raised the smoothed objective, go back to the anchor, the last accepted point.
    value = linearised.addcmul(width, (slope - centre).square().mean(-1), value=-0.5)
    accept = narrow | (value <= state["value"])
    curvature = _next_curvature(problem, state, gradient, accept)
    anchor, gradient = where(accept, point, state["anchor"]), where(accept, gradient, state["gradient"])

    # The gradient step, and the momentum, which restarts after a rejected step or a change of width.
    k = state["k"] * (accept ^ narrow)
    descended = anchor - gradient / curvature[:, None]
    point = descended + (k / (k + 3))[:, None] * (descended - state["descended"])

    return best._asdict() | {
        "done": best.meets(tol),
        "point": point,
        "descended": descended,
        "k": k + 1,
        "anchor": anchor,
        "gradient": gradient,
        "value": torch.where(accept, value, state["value"]).masked_fill(narrow, torch.inf),
        "curvature": curvature,
        "centre": where(narrow, slope, centre),
        "width": torch.where(narrow, NARROWING * width, width),
    }


def _next_curvature(problem: Problem, state: State, gradient: Tensor, accept: Tensor) -> Tensor:
    """Follow the curvature |Δgradient|² / (Δgradient·Δw) of the last step, within limits on its change."""
    curvature, doubled = state["curvature"], 2 * state["curvature"]
    change = gradient - state["gradient"]
    along_step = _inner(problem, change, state["point"] - state["anchor"])
    measurable = (along_step > 0) & (state["value"] < torch.inf)
    measured = torch.where(measurable, _inner(problem, change, change) / along_step, curvature)
    accepted = torch.maximum(CURVATURE_DECAY * curvature, measured.minimum(doubled))
    # A rejected step is first blamed on its momentum. If it had none, the next is half as long.
    return torch.where(accept, accepted, torch.where(state["k"] > 1, curvature, doubled))


def _inner(problem: Problem, u: Tensor, v: Tensor) -> Tensor:
    """Return the inner product of two points, whose last coordinate may be a free bias."""
    if problem.free_bias:
        return problem.inner(u[:, :-1], v[:, :-1]).addcmul(u[:, -1], v[:, -1])
    return problem.inner(u, v)


def _start(problem: Problem, tol: float) -> State:
    constant, square = problem.best_constant(), problem.typical_square() + 2 * problem.lam
    origin = constant.weights
    if problem.free_bias:
        origin = torch.cat([origin, torch.zeros_like(square)[:, None]], -1)
    return {
        **constant._asdict(),
        **dict.fromkeys(("point", "descended", "anchor", "gradient"), origin),
        "data": problem.data,
        "y": problem.y,
        "done": constant.meets(tol),
        # A free bias is measured in units of a typical feature, so that one step size suits both.
        "unit": square.sqrt(),
        "k": torch.zeros_like(square),
        "value": torch.full_like(square, torch.inf),
        "curvature": square,
        "centre": torch.full_like(problem.y, 0.5),
        "width": torch.full_like(square, FIRST_WIDTH),
    }


def _descend(problem: Problem, tol: float, stops: Sequence[int]) -> list[Solution]:
    def step(state: State) -> State:
        return _step(problem.running(state), tol, state)

    check_every = tuning(problem.y).descent_check_every
    states = snapshots(step, _start(problem, tol), Solution._fields, stops, check_every)
    return [Solution.from_state(state) for state in states]


def descent_path(svm: SoftMargin, tol: float, stops: Sequence[int]) -> list[list[Solved]]:
    """Return the best solutions so far after each of the rising numbers of gradients in `stops`."""
    descend = partial(_descend, tol=tol, stops=stops)
    return svm.solve_on_features(descend) if svm.kernel is None else svm.solve_on_gram(descend)


def _by_kernel(problem: Problem, tol: float, max_steps: int, kernel: Callable[..., tuple]) -> Solution:
    """Descend by a GPU's kernel, and compute the duality gap of its result again in torch."""
    constant, square = problem.best_constant(), problem.typical_square() + 2 * problem.lam
    settings = problem.lam, problem.free_bias, square, constant.objective, tol, max_steps
    claimed = Solution(*kernel(problem.data, problem.y, *settings))
    found = constant.improved_by(problem.certify(claimed.weights, claimed.bias, claimed.dual.clamp(0, 1)))
    recomputed, reported = (torch.stack([each.objective, each.lower]) for each in (found, claimed))
    if not torch.allclose(recomputed, reported, rtol=1e-6, atol=1e-9):
        raise KernelMismatch("its duality gap is not the one that torch computes")
    return found
