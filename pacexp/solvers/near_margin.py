"""Minimise the unpenalised hinge on a large sample by solving only for the points near the margin.

This is Portnoy and Koenker's preprocessing for quantile regression. A rough rule from a subsample
tells which points lie well inside the margin and which well beyond it, and each of those two groups
is added up into one row. The hinge of a sum is at most the sum of the hinges, so the small problem's
lower bound holds for the whole sample, against which the rule is then certified.
"""

import torch
from torch import Tensor

from pacexp.solvers.batching import State, iterate, where
from pacexp.solvers.interior_point import least_hinge
from pacexp.solvers.linear_algebra import Whitened, matvec

_ROUGH_TOL = 1e-4
#: The bands of points near the margin that are tried in turn, in sizes of the subsample.
_BANDS = (3, 6, 12, 24)


def minimise_hinge(x: Tensor, y: Tensor, bias: bool, tol: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return w (trials, d) and b, and whether their mean hinge loss is proven within `tol` of the least."""
    white = Whitened.of(x, bias)
    on_white, converged = _on_bands(white.features, y.double(), tol)
    weights, offsets = white.on_inputs(on_white.unsqueeze(-2))
    return weights[:, 0], offsets[:, 0], converged


def _on_bands(white: Tensor, y: Tensor, tol: float) -> tuple[Tensor, Tensor]:
    """Solve on orthonormal features, with wider and wider bands of points, and at last with them all."""
    m, dim = white.shape[-2:]
    # A subsample of n misplaces about m √(dim / n) points, and this n balances the two.
    few = round((dim * m * m) ** (1 / 3))
    if not (bands := [times * few for times in _BANDS if 4 * times * few <= m]):
        return _on_all(white, y, tol)
    widening = iter(bands)

    def next_round(state: State) -> State:
        white, y, rough = state["white"], state["y"], state["weights"]
        shortfall = _shortfalls(white, y, rough)
        weights, lower, _ = least_hinge(*_merged(white, y, shortfall, next(widening)), m, tol / 2)
        before, after = shortfall.relu_().mean(-1), _shortfalls(white, y, weights).relu_().mean(-1)
        return {"weights": where(after < before, weights, rough), "done": before.fmin(after) - lower <= tol}

    rough, ended = _on_all(white[:, :: m // few], y[:, :: m // few], _ROUGH_TOL)
    state = {"white": white, "y": y, "weights": rough, "done": torch.zeros_like(ended)}
    final = iterate(next_round, state, ["weights"], len(bands), check_every=1)
    if not len(rest := (~final["done"]).nonzero().squeeze(-1)):
        return final["weights"], final["done"]
    weights, done = _on_all(white.index_select(0, rest), y.index_select(0, rest), tol)
    return final["weights"].index_copy(0, rest, weights), final["done"].index_copy(0, rest, done)


def _on_all(white: Tensor, y: Tensor, tol: float) -> tuple[Tensor, Tensor]:
    weights, _, done = least_hinge(white * y.unsqueeze(-1), torch.ones_like(y), y.shape[-1], tol)
    return weights, done


def _shortfalls(white: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    return matvec(white, -weights).mul_(y).add_(1)


def _merged(white: Tensor, y: Tensor, shortfall: Tensor, band: int) -> tuple[Tensor, Tensor]:
    """Return y·x for the `band` points nearest the margin and for two sums of the rest, with their counts."""
    near = shortfall.abs().topk(band, largest=False, sorted=False).indices
    rows = white.gather(-2, near.unsqueeze(-1).expand(-1, -1, white.shape[-1]))
    sums, counts = [rows * y.gather(-1, near).unsqueeze(-1)], [torch.ones_like(rows[..., 0])]
    for side in (shortfall > 0, shortfall <= 0):
        members = side.to(y.dtype).scatter_(-1, near, 0.0)
        counts.append(members.sum(-1, keepdim=True))
        sums.append(matvec(white.mT, members.mul_(y)).unsqueeze(-2))
    return torch.cat(sums, -2), torch.cat(counts, -1)
