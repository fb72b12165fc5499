"""The largest-margin separator, from exact solutions on small working sets.

A working set is the last support and the points of least margin. Only its Gram matrix is formed, so
the cost follows the number of support vectors and not m². On the CPU, a small linear problem is
solved whole, on its features.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.resources import float64_copy
from pacexp.models.kernel_model import KernelModel
from pacexp.models.kernels import FeatureMap
from pacexp.solvers import active_set
from pacexp.solvers.batching import State, iterate, rows_at, where
from pacexp.solvers.problem import dot, matvec

LEAST_NEWCOMERS = 16
_EXAMPLES_A_NEWCOMER = 4096
_MOST_ROUNDS = 200
#: Up to this many numbers in a sample, and inputs, a pass over it at each step beats working sets.
_MOST_SOLVED_WHOLE, _MOST_WHOLE_DIMS = 2**16, 64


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
    if not scale.isfinite().all():
        raise InputError(
            "x: the kernel overflows on these inputs; standardise them, or lower gamma or degree"
        )
    small = x.shape[-1] <= _MOST_WHOLE_DIMS and x.shape[1:].numel() <= _MOST_SOLVED_WHOLE
    solve = _whole if small and x.is_cpu and features.kernel is None else _by_working_sets
    found = solve(x, y, torch.where(scale > 0, scale, 1.0), features, free_bias)
    if centre is not None:
        found = found._replace(bias=found.bias - dot(found.weight, centre))
    if x.is_cpu and found.solved.all():
        return found
    rule = (where(found.solved, each, torch.zeros_like(each)) for each in found[:4])
    return Separator._make([*rule, found.solved, found.separable])


def _separator(
    found: active_set.Minimum, points: Tensor, labels: Tensor, x: Tensor, y: Tensor, scale: Tensor,
    features: FeatureMap,
) -> Separator:  # fmt: skip
    """The rule of a minimum over some `points`, with a coefficient for each, judged on the whole sample."""
    remainder = 1 - found.u.sum(-1)
    separable = remainder >= active_set.LEAST_REMAINDER
    remainder = remainder.clamp_min(active_set.LEAST_REMAINDER)
    coefficients = found.u * labels / (remainder * scale)[:, None]
    bias = coefficients.sum(-1) if features.bias else found.shift / remainder
    if features.kernel is None:
        weight = matvec(points.mT, coefficients)
        margins = y * (matvec(x, weight) + bias[:, None])
    else:
        weight = torch.zeros_like(x[:, 0])
        margins = y * KernelModel.of_support(features.kernel, points, coefficients, bias)(x).detach()
    # Looser than the inner test, so that rounding cannot set the two at odds for ever.
    allowed = 4 * (active_set.TOLERANCE + active_set.ROUNDING / remainder)
    solved = separable & found.finished & (margins.amin(-1) >= 1 - allowed)
    return Separator(coefficients, weight, bias, margins, solved, separable)


def _whole(x: Tensor, y: Tensor, scale: Tensor, features: FeatureMap, free_bias: bool) -> Separator:
    signs, unit = y[..., None], scale.rsqrt()[:, None, None]
    constant = signs * (unit if features.bias else float(free_bias))
    root = torch.cat([x * (signs * unit), constant, torch.ones_like(signs)], -1)
    sizes = torch.full(scale.shape, y.shape[-1])
    found = active_set.minimize(root, y, torch.zeros_like(y), sizes, free_bias, root=True)
    return _separator(found, x, y, x, y, scale, features)


def _by_working_sets(x: Tensor, y: Tensor, scale: Tensor, features: FeatureMap, free_bias: bool) -> Separator:
    m = y.shape[-1]
    tie_break = torch.arange(m, device=y.device).to(y.dtype) * (1e-10 / m)
    # A round is a pass over the sample, so a large one is worth a larger working set and fewer rounds.
    newcomers = max(LEAST_NEWCOMERS, min(m // _EXAMPLES_A_NEWCOMER, 256))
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
        found = active_set.minimize(matrix, labels, state["u"].gather(-1, chosen), sizes, free_bias)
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
