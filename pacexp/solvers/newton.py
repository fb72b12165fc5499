"""Newton's method, w ← w − H⁻¹g, for penalised logistic and softmax regression.

g and H are the objective's gradient and Hessian. A step that raises the objective is halved, and g·H⁻¹g / 2
estimates how far the objective is above its least value.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pacexp.backends.constants import NEWTON_STEPS, RESOLUTION, SHORT_STEP
from pacexp.solvers.batching import State, snapshots, where
from pacexp.solvers.linear_algebra import cholesky_solver, dot, matvec

_CHECK_EVERY = 2

#: Returns the mean loss at the state's point, minus its gradient, its Hessian, and the least margin.
Derivatives = Callable[[State], tuple[Tensor, Tensor, Tensor, Tensor]]


def logistic_derivatives(state: State) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Differentiate ln(1 + exp(−y w·x)), from the rows y·x in `signed`."""
    signed = state["signed"]
    margins = matvec(signed, state["point"])
    loss = torch.nn.functional.softplus(-margins, threshold=40).mean(-1)
    slope = torch.sigmoid(-margins) / margins.shape[-1]
    hessian = (signed * (slope * torch.sigmoid(margins)).unsqueeze(-1)).mT @ signed
    return loss, matvec(signed.mT, slope), hessian, margins.amin(-1)


def softmax_derivatives(state: State) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Differentiate the cross-entropy, from `columns` (trials, n, m), `own` and `possible`.

    `own` (trials, classes, m) marks each example's class. A class that is not `possible` takes no part.
    """
    columns, own, possible = state["columns"], state["own"], state["possible"].unsqueeze(-1)
    (trials, n, m), classes = columns.shape, own.shape[-2]
    scores = (state["point"].reshape(trials, classes, n) @ columns).masked_fill(~possible, -torch.inf)
    logs = scores.log_softmax(-2)
    chances, of_own = logs.exp(), torch.where(own, logs, 0.0).sum(-2)
    pull = (own.to(chances.dtype) - chances) @ columns.mT
    weighted = (chances.unsqueeze(-2) * columns.unsqueeze(-3)).flatten(1, 2)
    blocks = (weighted @ columns.mT).reshape(trials, classes, n, 1, n)
    same_class = torch.eye(classes, dtype=columns.dtype, device=columns.device)[:, None, :, None]
    # The loss ignores a change common to all classes. Curvature there steadies the solve, and moves nothing.
    sizes = torch.diag_embed(columns.square().sum(-1) / classes)[:, None, :, None]
    common = (possible & possible.mT)[:, :, None, :, None] * sizes
    hessian = (blocks * same_class + common).reshape(trials, classes * n, -1) - weighted @ weighted.mT
    margins = of_own - logs.masked_fill(own, -torch.inf).amax(-2)
    return -of_own.mean(-1), pull.flatten(1) / m, hessian / m, margins.amin(-1)


def _step(derivatives: Derivatives, state: State, unpenalised: bool, tol: float) -> State:
    penalty, point = state["penalty"], state["point"]
    loss, pull, hessian, least_margin = derivatives(state)
    value, gradient = dot(penalty, point.square()) + loss, 2 * penalty * point - pull
    move = cholesky_solver(hessian + torch.diag_embed(2 * penalty))(gradient)

    # The anchor is the last point that lowered the objective.
    accept = value <= state["value"] * (1 + RESOLUTION)
    decrease = dot(gradient, move) / 2
    separated = state["unbounded_if_separated"] & (least_margin > 0)
    converged = accept & ~separated & (decrease.abs() <= tol * value)
    if unpenalised:
        converged &= dot(move, move) <= SHORT_STEP**2
    anchor = where(accept, point, state["anchor"])
    following = where(accept, point - move, (anchor + point) / 2)
    return {
        "done": converged | separated | (accept & ~(decrease > RESOLUTION * value)),
        "converged": converged,
        "weights": where(converged, following, where(separated, point, anchor)),
        "point": following,
        "anchor": anchor,
        "value": torch.where(accept, value, state["value"]),
    }


def newton(
    derivatives: Derivatives,
    sample: State,
    penalty: Tensor,
    unbounded_if_separated: Tensor,
    unpenalised: bool,
    tol: float,
    steps: Sequence[int] | None,
) -> list[tuple[Tensor, Tensor]]:
    """Minimise Σ penalty_j w_j² + the mean loss on `sample`. Return w, and whether it converged.

    There is a pair for each of the rising `steps`, or one for the end. A trial converges when the estimate
    of its relative excess is at most `tol`. A trial that is `unbounded_if_separated` has no minimiser if its
    sample is separable, and stops as soon as it separates it.
    """
    origin, no = torch.zeros_like(penalty), torch.zeros_like(unbounded_if_separated)
    state = sample | dict.fromkeys(("point", "anchor", "weights"), origin)
    state |= {
        "penalty": penalty,
        "unbounded_if_separated": unbounded_if_separated,
        "value": torch.full_like(origin[:, 0], torch.inf),
        "converged": no,
        "done": no,
    }
    # A point is known to be an improvement only once the next step has evaluated it.
    stops = [NEWTON_STEPS] if steps is None else [step + 1 for step in steps]
    states = snapshots(
        lambda state: _step(derivatives, state, unpenalised, tol),
        state,
        ["weights", "converged"],
        stops,
        _CHECK_EVERY,
    )
    return [(each["weights"], each["converged"]) for each in states]
