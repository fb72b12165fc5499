"""Lawson and Hanson's active-set method: min ½ uᵀHu − Σu over u ≥ 0, with Σ y u = 0 if asked.

With H_ij = y_i y_j φ(x_i)·φ(x_j) + 1 this is the hard-SVM's dual in a form that always has a minimum.
There the remainder 1 − Σu equals γ² / (1 + γ²) for the largest margin γ, so it is 0 exactly when the
points are not separable, and the SVM's multipliers are u / (1 − Σu). Each step solves the equations of
one candidate support, so the method ends at the solution itself and not merely near it.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pacexp.backends.constants import LEAST_REMAINDER, MARGIN_TOLERANCE, ROUNDING, STEPS_PER_POINT
from pacexp.backends.table import routine
from pacexp.solvers.batching import State, iterate, where

_CHECK_EVERY = 8


class Minimum(NamedTuple):
    """The minimiser u (trials, n), the multiplier of Σ y u = 0, and whether each trial ended in time."""

    u: Tensor
    shift: Tensor
    finished: Tensor


def minimize(matrix: Tensor, y: Tensor, start: Tensor, sizes: Tensor, balanced: bool) -> Minimum:
    """Minimise over each trial's first `sizes` points, with H = `matrix` (trials, n, n).

    `start` is 0, or the minimum over some of those points. `balanced` asks for Σ y u = 0.
    """
    if fast := routine("active_set", matrix):
        return Minimum(*fast(matrix, y, start, sizes, balanced))
    n = y.shape[-1]
    position = torch.arange(n, device=y.device)

    def step(state: State) -> State:
        matrix, y, u, active = (state[name] for name in ("matrix", "y", "u", "active"))

        # The target is the minimum over the active points, with entries of any sign.
        mask = active.to(y.dtype)
        system = matrix * mask[:, :, None] * mask[:, None] + torch.diag_embed(1 - mask + ROUNDING * mask)
        solutions = torch.linalg.solve_ex(system, torch.stack([mask, mask * y], -1)).result
        ones, signs = solutions[..., 0], solutions[..., 1]
        shift = (y * ones).sum(-1) / (y * signs).sum(-1) if balanced else state["shift"]
        # One point alone can only balance at 0.
        alone = (mask.sum(-1, keepdim=True) == 1) & balanced
        target = (ones - shift[:, None] * signs) * mask * ~alone

        # Walk towards the target until an entry reaches 0, and drop that point.
        reach, leaving = torch.where(target < 0, u / (u - target), 1.0).min(-1, keepdim=True)
        blocked, kept = (target < 0).any(-1), position != leaving
        partial = (u + reach * (target - u)).clamp_min(0) * kept

        # Or arrive, and admit the point whose margin falls shortest.
        remainder = 1 - target.sum(-1)
        slope = (matrix @ target[..., None]).squeeze(-1) - 1 + shift[:, None] * y
        steepest, entering = slope.masked_fill(active | state["padding"], 0).min(-1, keepdim=True)
        optimal = (steepest[:, 0] >= -MARGIN_TOLERANCE * remainder - ROUNDING) | (remainder < LEAST_REMAINDER)
        return {
            "u": where(blocked, partial, target),
            "active": where(blocked, active & kept, active | ((position == entering) & ~optimal[:, None])),
            "shift": shift,
            "done": optimal & ~blocked,
        }

    active = (start > 0) | ((position == 0) & ~(start > 0).any(-1, keepdim=True))
    state = {"matrix": matrix, "y": y, "u": start, "active": active, "padding": position >= sizes[:, None]}
    state |= {"shift": torch.zeros_like(y[:, 0]), "done": torch.zeros_like(active[:, 0])}
    final = iterate(step, state, ["u", "shift"], STEPS_PER_POINT * n, _CHECK_EVERY)
    return Minimum(final["u"], final["shift"], final["done"])
