"""Nesterov's accelerated gradient descent on a less and less smoothed hinge, in torch.

With u = 1 − margin, the hinge max over a in [0, 1] of a·u is smoothed by subtracting
width · (a − centre)² / 2. Its slope, a = clip(centre + u / width), is a dual point, so every gradient
comes with a duality gap. That gap has a part due to smoothing and a part due to the gradient. Once
the second is the smaller, the centre moves to the slopes and the width shrinks. Each trial fits its
step size to the curvature it meets, and takes back any step that raises its smoothed objective.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from pacexp.solvers.batching import State, snapshots, where
from pacexp.solvers.problem import Problem, Solution

FIRST_WIDTH = 2.0
NARROWING = 0.6
CURVATURE_DECAY = 0.7
_CHECK_EVERY = {"cpu": 8, "other": 16}


def _rule(problem: Problem, point: Tensor, state: State) -> tuple[Tensor, Tensor]:
    """A free bias is a point's last coordinate, in units of a typical feature."""
    return (point[:, :-1], point[:, -1] * state["unit"]) if problem.free_bias else (point, state["bias"])


def _inner(problem: Problem, u: Tensor, v: Tensor) -> Tensor:
    if problem.free_bias:
        return problem.inner(u[:, :-1], v[:, :-1]).addcmul(u[:, -1], v[:, -1])
    return problem.inner(u, v)


def _plus(value: Tensor, allowance: Tensor | float) -> Tensor:
    return value + allowance if isinstance(allowance, Tensor) or allowance else value


def _evaluate(problem: Problem, one: Tensor, state: State) -> tuple[Solution, Tensor, Tensor, Tensor]:
    """What `problem.certify` gives for the point, with its slopes, gradient and loss to smoothing.

    A GPU pays for each operation, so the scores and the pull of the slopes are computed only once.
    """
    y, m, lam = problem.y, problem.y.shape[-1], problem.lam
    weights, bias = _rule(problem, state["point"], state)
    scores = problem.scores(weights) + bias.unsqueeze(-1) if problem.free_bias else problem.scores(weights)
    shortfall = one.addcmul(y, scores, value=-1)
    slope = state["centre"].addcdiv(shortfall, state["width"].unsqueeze(-1)).clamp(0, 1)
    hinge, signed = shortfall.relu(), slope * y
    pull = problem.combine(signed)
    gradient = (2 * lam * weights).sub(pull, alpha=1 / m)
    dual = problem.feasible(slope)
    if problem.free_bias:
        gradient = torch.cat([gradient, (-signed.mean(-1) * state["unit"]).unsqueeze(-1)], -1)
        pull = problem.combine(dual * y)

    in_norm, in_scores = problem.rounding(weights)
    objective = hinge.mean(-1).add(_plus(problem.inner(weights, weights), in_norm), alpha=lam)
    square = _plus(problem.inner(pull, pull), problem.rounding(pull)[0])
    lower = dual.mean(-1).sub(square, alpha=1 / (4 * lam * m * m))
    found = Solution(weights, bias, _plus(objective, in_scores), dual, lower)
    return found, slope, gradient, hinge.addcmul(slope, shortfall, value=-1).mean(-1)


def _step(problem: Problem, tol: float, one: Tensor, state: State) -> State:
    found, slope, gradient, smoothing = _evaluate(problem, one, state)
    best, smoothed = Solution.within(state).improved_by(found), found.objective - smoothing
    value = smoothed.addcmul(state["width"], (slope - state["centre"]).square().mean(-1), value=-0.5)

    narrow = smoothed - found.lower <= smoothing
    if problem.free_bias:
        # Slopes on one class alone balance to 0, which hides the gradient from the gap.
        narrow &= _inner(problem, gradient, gradient) <= 4 * problem.lam * smoothing
    accept = narrow | (value <= state["value"])
    point, curvature, doubled = state["point"], state["curvature"], 2 * state["curvature"]
    turned = gradient - state["gradient"]
    bend = _inner(problem, turned, point - state["anchor"])
    curved = (bend > 0) & (state["value"] < torch.inf)
    seen = torch.where(curved, _inner(problem, turned, turned) / bend, curvature)
    retry = torch.where(state["streak"] > 1, curvature, doubled)
    curvature = torch.where(accept, torch.maximum(CURVATURE_DECAY * curvature, seen.minimum(doubled)), retry)
    anchor, gradient = where(accept, point, state["anchor"]), where(accept, gradient, state["gradient"])
    streak = state["streak"] * (accept ^ narrow)
    descended = anchor.addcdiv(gradient, curvature.unsqueeze(-1), value=-1)
    momentum = (streak / (streak + 3)).unsqueeze(-1)
    return best._asdict() | {
        "done": best.meets(tol),
        "point": descended.addcmul(momentum, descended - state["descended"]),
        "descended": descended,
        "anchor": anchor,
        "gradient": gradient,
        "value": torch.where(accept, value, state["value"]).masked_fill(narrow, torch.inf),
        "curvature": curvature,
        "streak": streak + 1,
        "centre": where(narrow, slope, state["centre"]),
        "width": torch.where(narrow, NARROWING * state["width"], state["width"]),
    }


def gradient_descent(problem: Problem, tol: float, steps: Sequence[int]) -> list[Solution]:
    """The best point after each of the rising `steps`. A trial stops at a relative duality gap of `tol`."""
    constant, square = problem.constant(), problem.typical_square() + 2 * problem.lam
    origin, one = constant.weights, square.new_ones(())
    if problem.free_bias:
        origin = torch.cat([origin, torch.zeros_like(square).unsqueeze(-1)], -1)
    state = constant._asdict() | dict.fromkeys(("point", "descended", "anchor", "gradient"), origin)
    state |= {
        "data": problem.data,
        "y": problem.y,
        "done": constant.meets(tol),
        "unit": square.sqrt(),
        "curvature": square,
        "value": torch.full_like(square, torch.inf),
        "streak": torch.zeros_like(square),
        "centre": torch.full_like(problem.y, 0.5),
        "width": torch.full_like(square, FIRST_WIDTH),
    }
    every = _CHECK_EVERY["cpu" if square.is_cpu else "other"]
    passed = snapshots(
        lambda state: _step(problem.within(state), tol, one, state), state, Solution._fields, steps, every
    )
    return [Solution.within(each) for each in passed]
