"""The largest-margin separator, from exact solutions on small working sets.

A working set is the last support and the points of least margin. Only its Gram matrix is formed, so
the cost follows the number of support vectors and not m². A small linear problem is solved whole,
on its features, where the device has a routine for that.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pacexp._core.resources import float64_copy
from pacexp.backends.constants import LEAST_REMAINDER, MARGIN_TOLERANCE, ROUNDING
from pacexp.backends.table import routine
from pacexp.models.kernel_model import KernelModel
from pacexp.models.kernels import FeatureMap
from pacexp.solvers.active_set import Minimum, minimize
from pacexp.solvers.batching import State, iterate, rows_at, where
from pacexp.solvers.kernel_checks import require_no_overflow
from pacexp.solvers.linear_algebra import dot, matvec

#: Each round adds at least this many points to the working set.
LEAST_NEWCOMERS = 16
_EXAMPLES_PER_NEWCOMER = 4096
_MOST_ROUNDS = 200


class Separator(NamedTuple):
    """The rule Σ coefficients_i K(x_i, x) + bias, in float64. It is 0 where not `solved`.

    `weight` is its normal if the kernel is linear, `margins` is y·score at each point, and `separable`
    is False where the sample was shown to have no margin.
    """

    coefficients: Tensor
    weight: Tensor
    bias: Tensor
    margins: Tensor
    solved: Tensor
    separable: Tensor


def largest_margin(x: Tensor, y: Tensor, features: FeatureMap, free_bias: bool = False) -> Separator:
    """Minimise |w|² subject to y (w·φ(x) + b) ≥ 1 on x (trials, m, d), with b = 0 unless it is free."""
    x, y, centre = float64_copy(x), y.double(), None
    if free_bias and features.kernel is None:
        # A free bias makes the solution follow a shift, which would otherwise cost accuracy.
        centre = x.mean(-2)
        x -= centre[:, None]
    scale = features.sq_norms(x).amax(-1)
    require_no_overflow(scale)
    scale = torch.where(scale > 0, scale, 1.0)
    if features.kernel is None and (fast := routine("active_set_on_features", x)):
        minimum = Minimum(*fast(_root(x, y, scale, features.bias, free_bias), y, free_bias))
        found = _separator(minimum, x, y, x, y, scale, features)
    else:
        found = _by_working_sets(x, y, scale, features, free_bias)
    if centre is not None:
        found = found._replace(bias=found.bias - dot(found.weight, centre))
    if found.solved.all():
        return found
    rule = (where(found.solved, each, torch.zeros_like(each)) for each in found[:4])
    return Separator._make([*rule, found.solved, found.separable])


def _separator(
    found: Minimum, points: Tensor, labels: Tensor, x: Tensor, y: Tensor, scale: Tensor,
    features: FeatureMap,
) -> Separator:  # fmt: skip
    """Turn a minimum over some `points` into a rule, and check its margins on the whole sample x."""
    remainder = 1 - found.u.sum(-1)
    separable = remainder >= LEAST_REMAINDER
    remainder = remainder.clamp_min(LEAST_REMAINDER)
    coefficients = found.u * labels / (remainder * scale)[:, None]
    bias = coefficients.sum(-1) if features.bias else found.shift / remainder
    if features.kernel is None:
        weight = matvec(points.mT, coefficients)
        margins = y * (matvec(x, weight) + bias[:, None])
    else:
        weight = torch.zeros_like(x[:, 0])
        margins = y * KernelModel.of_support(features.kernel, points, coefficients, bias)(x).detach()
    # Looser than the inner test, so that rounding cannot set the two at odds for ever.
    allowed = 4 * (MARGIN_TOLERANCE + ROUNDING / remainder)
    solved = separable & found.finished & (margins.amin(-1) >= 1 - allowed)
    return Separator(coefficients, weight, bias, margins, solved, separable)


def _root(x: Tensor, y: Tensor, scale: Tensor, penalised_bias: bool, free_bias: bool) -> Tensor:
    """Return a matrix R for which RRᵀ is the active-set method's matrix H."""
    signs, unit = y[..., None], scale.rsqrt()[:, None, None]
    constant = signs * (unit if penalised_bias else float(free_bias))
    return torch.cat([x * (signs * unit), constant, torch.ones_like(signs)], -1)


def _by_working_sets(x: Tensor, y: Tensor, scale: Tensor, features: FeatureMap, free_bias: bool) -> Separator:
    m = y.shape[-1]
    tie_break = torch.arange(m, device=y.device).to(y.dtype) * (1e-10 / m)
    # A round is a pass over the sample, so a large one is worth a larger working set and fewer rounds.
    newcomers = max(LEAST_NEWCOMERS, min(m // _EXAMPLES_PER_NEWCOMER, 256))
    if features.kernel is None:
        # The support may need about this many points, and with more inputs than examples it has nearly all.
        newcomers = max(newcomers, min(2 * x.shape[-1], 128))

    def next_round(state: State) -> State:
        x, y, scale, support = state["x"], state["y"], state["scale"], state["u"] > 0
        count = support.sum(-1)
        sizes = (count + count.clamp_min(newcomers)).clamp_max(m)
        priority = torch.where(support, tie_break - 1e300, state["margins"] + tie_break)
        chosen = priority.topk(int(sizes.max()), largest=False).indices
        points, labels = rows_at(x, chosen), y.gather(-1, chosen)

        # Adding y_i y_j changes nothing where Σ y u = 0, and keeps every support's matrix invertible.
        matrix = features.gram(points) / scale[:, None, None]
        matrix.add_(float(free_bias)).mul_(labels[:, :, None]).mul_(labels[:, None]).add_(1)
        found = minimize(matrix, labels, state["u"].gather(-1, chosen), sizes, free_bias)
        rule = _separator(found, points, labels, x, y, scale, features)
        u, spread = (torch.zeros_like(y).scatter(-1, chosen, each) for each in (found.u, rule.coefficients))
        done = rule.solved | ~rule.separable | ~found.finished
        return rule._asdict() | {"coefficients": spread, "u": u, "done": done}

    zeros, no = torch.zeros_like(y), torch.zeros_like(y[:, 0], dtype=torch.bool)
    state = Separator(zeros, torch.zeros_like(x[:, 0]), zeros[:, 0], zeros, no, ~no)._asdict()
    state |= {"x": x, "y": y, "scale": scale, "u": zeros, "done": no}
    if features.kernel is None:
        # The first working set is the points that the difference of the class means separates worst.
        state["margins"] = y * matvec(x, matvec(x.mT, y)) / (m * scale[:, None])
    if free_bias:
        # A working set of one class has no support to build on, so the first holds a point of each.
        ends = torch.stack([y.argmin(-1), y.argmax(-1)], -1)
        state["margins"] = state["margins"].scatter(-1, ends, -1e299)
    final = iterate(next_round, state, Separator._fields, _MOST_ROUNDS, check_every=1)
    return Separator._make(final[name] for name in Separator._fields)
