"""Mehrotra's primal-dual interior-point method for hinge objectives, in torch.

With multipliers a in (0, 1) and margins y f(x) = 1 + surplus − deficit, a solution has a · surplus = 0 and
(1 − a) · deficit = 0. Each step takes a Newton step towards that, sees how far it gets, and then takes a
corrected one that keeps the point away from the boundary (Mehrotra 1992).

It needs some tens of batched steps however ill-conditioned the problem is. So it is the dual solver
on a GPU, finishes what coordinate descent cannot on the CPU, and solves the unpenalised problem.
"""

import itertools

import torch
from torch import Tensor

from pacexp.solvers.batching import State, iterate, where
from pacexp.solvers.duality import Features, Problem, Solution
from pacexp.solvers.linear_algebra import dot

_MAX_STEPS = 100
_CHECK_EVERY = 4
_SHARE_OF_LONGEST_STEP = 0.995


def _start(problem: Problem) -> State:
    """Start at w = 0 and a = ½. `room` is 1 − a, kept apart so that it stays accurate near 0."""
    ones, constant = torch.ones_like(problem.y), problem.best_constant()
    point = {"w": constant.weights, "b": constant.lower, "a": ones / 2, "room": ones / 2}
    slacks = {"surplus": ones, "deficit": 2 * ones}
    done = torch.zeros_like(constant.bias, dtype=torch.bool)
    return {"data": problem.data, "y": problem.y, "done": done} | point | slacks | constant._asdict()


def _predict_and_correct(problem: Problem, state: State, counts: Tensor | float = 1.0) -> State:
    y, a, room, surplus, deficit = (state[name] for name in ("y", "a", "room", "surplus", "deficit"))
    shortfall = counts - y * (problem.scores(state["w"]) + state["b"].unsqueeze(-1))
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
        current = problem.running(state)
        point = _predict_and_correct(current, state)
        # Interior points are never exactly sparse; of each complementary pair, the smaller tends to 0.
        dual = point["a"].clamp(0, 1) * (point["a"] > point["surplus"])
        found = current.certify(current.on_support(point["w"], dual), point["b"], dual)
        best = Solution.from_state(state).improved_by(found)
        return point | best._asdict() | {"done": best.meets(tol) | ~found.objective.isfinite()}

    return Solution.from_state(iterate(step, _start(problem), Solution._fields, _MAX_STEPS, _CHECK_EVERY))


def least_hinge(sums: Tensor, counts: Tensor, m: int, tol: float) -> tuple[Tensor, Tensor, Tensor]:
    """Minimise Σ max(0, counts − w·sums) / m; return w, a lower bound, and whether they are within `tol`.

    Each row of `sums` adds up y·x over `counts` of m examples, whose features are orthonormal.
    For any a in [0, 1], hinge(w) ≥ mean(a) − w·mean(a y x). The solver drives the last mean to 0, and
    charges what is left of it at the size of its own weights.
    """
    problem, steps = Features(sums, torch.ones_like(counts), 0.0, False), itertools.count()

    def start(current: Problem, counts: Tensor, slack: float) -> State:
        surplus = slack * counts.clamp_min(1)
        return _start(current) | {"counts": counts, "surplus": surplus, "deficit": surplus + counts}

    def step(state: State) -> State:
        current, counts = problem.running(state), state["counts"]
        # A barely separable sample's margins dwarf the first slacks, so a trial that stalls starts anew.
        origin = start(current, counts, m) if next(steps) == _MAX_STEPS else state
        point = _predict_and_correct(current, origin, counts)
        objective = torch.relu(counts - current.scores(point["w"])).sum(-1) / m
        residual = current.combine(point["a"] / m).norm(dim=-1)
        lower = (dot(point["a"], counts) / m - residual * (1 + 2 * point["w"].norm(dim=-1))).clamp_min(0)
        # Only a point's own gap shows that its residual is small, and so that `lower` can be trusted.
        done, better = objective - lower <= tol, objective < state["objective"]
        best = {
            "weights": where(better, point["w"], state["weights"]),
            "objective": objective.fmin(state["objective"]),
        }
        return point | best | {"lower": lower.masked_fill(~done, 0), "done": done}

    final = iterate(step, start(problem, counts, 1), ["weights", "lower"], 2 * _MAX_STEPS, _CHECK_EVERY)
    return final["weights"], final["lower"], final["done"]
