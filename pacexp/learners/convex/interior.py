"""Mehrotra's primal-dual interior-point method for hinge objectives, in torch.

It takes some tens of batched steps however ill-conditioned the problem is. So it is the dual solver
on a GPU, finishes what coordinate descent cannot on the CPU, and solves the unpenalised problem.
"""

import torch
from torch import Tensor

from pacexp.learners.convex.batching import State, iterate
from pacexp.learners.convex.problem import Features, Problem, Solution, dot

_MAX_STEPS = 100
_CHECK_EVERY = 4
_SHARE_OF_LONGEST_STEP = 0.995


def _start(problem: Problem) -> State:
    """Multipliers `a` with `room` = 1 − a, and margins = 1 + `surplus` − `deficit` once feasible."""
    ones, constant = torch.ones_like(problem.y), problem.constant()
    point = {"w": constant.weights, "b": constant.lower, "a": ones / 2, "room": ones / 2}
    slacks = {"surplus": ones, "deficit": 2 * ones}
    done = torch.zeros_like(constant.bias, dtype=torch.bool)
    return {"data": problem.data, "y": problem.y, "done": done} | point | slacks | constant._asdict()


def _advance(problem: Problem, state: State) -> State:
    y, a, room, surplus, deficit = (state[name] for name in ("y", "a", "room", "surplus", "deficit"))
    shortfall = 1 - y * (problem.scores(state["w"]) + state["b"].unsqueeze(-1))
    solve = problem.newton(state["w"], a * y, surplus / a + deficit / room)

    def move(low_target: Tensor, high_target: Tensor, share: float) -> tuple[State, State]:
        """Aim a · surplus and room · deficit at the targets; go `share` of the way to the boundary."""
        low, high = low_target / a, high_target / room
        w, b, signed = solve(y * (shortfall + low - high))
        change = {"a": y * signed, "room": -y * signed}
        change["surplus"] = low - surplus * (1 + change["a"] / a)
        change["deficit"] = high - deficit * (1 + change["room"] / room)
        steepest = torch.stack([(value / state[name]).amin(-1) for name, value in change.items()]).amin(0)
        length = share / (-steepest).clamp_min(share)
        moved = {name: state[name] + length[:, None] * value for name, value in (change | {"w": w}).items()}
        return change, moved | {"b": state["b"] + length * b}

    def complementarity(point: State) -> Tensor:
        return (dot(point["a"], point["surplus"]) + dot(point["room"], point["deficit"])) / (2 * y.shape[-1])

    zero, now = torch.zeros_like(state["b"]).unsqueeze(-1), complementarity(state)
    change, predicted = move(zero, zero, 1.0)
    target = (now * (complementarity(predicted) / now) ** 3).unsqueeze(-1)
    low, high = target - change["a"] * change["surplus"], target - change["room"] * change["deficit"]
    return move(low, high, _SHARE_OF_LONGEST_STEP)[1]


def interior_point(problem: Problem, tol: float) -> Solution:
    """Solve each trial to a relative duality gap of `tol`, or as nearly as float64 allows."""

    def step(state: State) -> State:
        current = problem.within(state)
        point = _advance(current, state)
        # Interior points are never exactly sparse; of each complementary pair, the smaller tends to 0.
        dual = point["a"].clamp(0, 1) * (point["a"] > point["surplus"])
        found = current.certify(current.on_support(point["w"], dual), point["b"], dual)
        best = Solution.within(state).improved_by(found)
        return point | best._asdict() | {"done": best.meets(tol) | ~found.objective.isfinite()}

    return Solution.within(iterate(step, _start(problem), Solution._fields, _MAX_STEPS, _CHECK_EVERY))


def minimise_hinge(white: Tensor, y: Tensor, tol: float) -> tuple[Tensor, Tensor]:
    """Weights whose mean hinge on orthonormal features is within `tol` of the least, and whether so.

    For any a in [0, 1], hinge(w) ≥ mean(a) − w·mean(a y x). The solver drives the last mean to 0, and
    charges what is left of it at the size of its own weights.
    """
    problem = Features(white, y, 0.0, False)

    def step(state: State) -> State:
        current = problem.within(state)
        point = _advance(current, state)
        objective = current.objective(point["w"], point["b"])
        residual = current.combine(point["a"] * current.y / y.shape[-1]).norm(dim=-1)
        lower = (point["a"].mean(-1) - residual * (1 + 2 * point["w"].norm(dim=-1))).clamp_min(0)
        best = Solution.within(state).improved_by(
            Solution(point["w"], point["b"], objective, point["a"], lower)
        )
        return point | best._asdict() | {"done": best.objective - lower <= tol}

    final = iterate(step, _start(problem), ["weights"], _MAX_STEPS, _CHECK_EVERY)
    return final["weights"], final["done"]
