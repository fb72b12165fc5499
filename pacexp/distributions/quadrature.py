"""Randomised quadrature in one or two dimensions, for the risk of any model.

A rule is eight randomly shifted lattices. The loss of a classifier jumps at its boundary, so no
fixed rule has a useful error bound; the spread of the eight estimates gives a standard error instead.
Like any error estimated from eight values, it is exceeded threefold in about one case in fifty.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.seeding import generator_for
from pacexp.distributions.base import Nodes

REPLICATES = 8
_POINTS = {1: 1024, 2: 2048}
_CELLS = 256

Method = TypeVar("Method", bound=Callable[..., Any])
Posterior = Callable[[Tensor], Tensor]
Moments = Callable[[Tensor], tuple[Tensor, Tensor | float]]


def cached(method: Method) -> Method:
    """Keep a method's result on its object, which may be frozen. Arguments must be hashable."""

    @functools.wraps(method)
    def remembering(self: object, *arguments: Any, **named: Any) -> Any:
        results = vars(self).setdefault("_cached", {})
        key = (method.__qualname__, arguments, tuple(named.items()))
        if key not in results:
            results[key] = method(self, *arguments, **named)
        return results[key]

    return remembering  # type: ignore[return-value]


def standard_error(sums: Tensor, nodes: Nodes, jump: float = 0.0) -> Tensor:
    """Return the standard error of the total of `sums` (replicates, ...). It is 0 on an exact support.

    `jump` is the most by which the integrand leaps at a boundary. The replicates can all agree on a
    boundary that falls between the same nodes, so the error includes that of misjudging one node.
    """
    if nodes.replicates == 1:
        return torch.zeros_like(sums[0])
    one_node = jump * float(nodes.weights.sum(-2).max())
    return (sums.var(0) * nodes.replicates + one_node**2).sqrt()


def lattices(dim: int, points: int | None = None) -> Tensor:
    """Return `REPLICATES` randomly shifted lattices on the open unit cube, one after another."""
    if dim not in _POINTS:
        raise InputError(f"quadrature needs one or two dimensions, not {dim}")
    points = points or _POINTS[dim]
    index = torch.arange(points, dtype=torch.float64)
    shifts = torch.rand(REPLICATES, 1, 2, dtype=torch.float64, generator=generator_for("quadrature"))
    # Interleaved along the first axis, the replicates are together finer than their spread suggests.
    shifts[:, 0, 0] = (shifts[:, 0, 0] + torch.arange(REPLICATES)) / REPLICATES
    cube = torch.stack(
        [(index + shifts[..., 0]) / points, (index * (5**0.5 - 1) / 2 + shifts[..., 1]) % 1], -1
    )
    return cube[..., :dim].reshape(-1, dim).clamp(1e-15, 1 - 1e-15)


def cube_nodes(
    transform: Callable[[Tensor], Tensor],
    dim: int,
    *,
    posterior: Posterior | None = None,
    moments: Moments | None = None,
    points: int | None = None,
    dtype: torch.dtype = torch.float32,
) -> Nodes:
    """Return quadrature nodes for x = transform(u), with u (n, dim) uniform on the unit interval or square.

    For classes, give a function `posterior` that maps x (n, d) to P(class | x), of shape (n, classes). For
    regression, give a function `moments` that maps x to E[y | x] and Var(y | x), each (n,). They are called
    in float64. `points` is the size of each of the 8 replicates (1,024 in one dimension and 2,048 in two),
    and `dtype` that of the inputs.

    >>> nodes = cube_nodes(lambda u: 2 * u, 1, moments=lambda x: (x[:, 0], 0.25))
    >>> round(float((nodes.weights * nodes.y.square()).sum()), 2)  # 4/3 + 1/4
    1.58
    """
    x = transform(lattices(dim, points)).to(dtype)
    return labelled_nodes(x, torch.ones(len(x), dtype=torch.float64), posterior, moments)


def density_nodes(
    density: Callable[[Tensor], Tensor],
    box: Sequence[tuple[float, float]],
    *,
    posterior: Posterior | None = None,
    moments: Moments | None = None,
    points: int | None = None,
    dtype: torch.dtype = torch.float32,
) -> Nodes:
    """Return quadrature nodes for inputs with a `density`, which is known up to a constant factor.

    `density` maps x (n, d) to (n,), in one or two dimensions. `box` lists a pair (low, high) for each axis,
    and must contain nearly all the mass. Nodes gather where the density is high, as seen on a grid of 256
    cells an axis. The rest is as for `cube_nodes`.

    >>> nodes = density_nodes(lambda x: x[:, 0], [(0, 1)], posterior=lambda x: torch.cat([1 - x, x], -1))
    >>> round(float(nodes.weights[1].sum()), 3)  # P(y = +1) = 2/3
    0.667
    """
    cube = lattices(len(box), points)
    low, high = torch.tensor(box, dtype=torch.float64).T
    centres = (torch.arange(_CELLS, dtype=torch.float64) + 0.5) / _CELLS
    grid = torch.cartesian_prod(*[centres] * len(box)).reshape(-1, len(box))
    # This power of the density minimises the variance where a boundary may lie anywhere.
    wanted = density(low + (high - low) * grid).reshape([_CELLS] * len(box)) ** (2 / 3)
    if not 0 < wanted.sum() < torch.inf:
        raise InputError(f"density must be finite, never negative, and positive somewhere in the box {box}")
    axes, stretch = [], torch.ones(len(cube), dtype=torch.float64)
    for axis, uniform in enumerate(cube.T.contiguous()):
        share = wanted.movedim(axis, 0).reshape(_CELLS, -1).sum(-1)
        share = share / share.sum() * 0.98 + 0.02 / _CELLS
        ends = share.cumsum(0)
        cell = torch.searchsorted(ends, uniform).clamp_max(_CELLS - 1)
        axes.append((cell + 1 - (ends[cell] - uniform) / share[cell]) / _CELLS)
        stretch /= share[cell]
    x = (low + (high - low) * torch.stack(axes, -1)).to(dtype)
    return labelled_nodes(x, density(x.double()) * stretch, posterior, moments)


def labelled_nodes(x: Tensor, mass: Tensor, posterior: Posterior | None, moments: Moments | None) -> Nodes:
    """Return nodes with each possible label at x, the image of `lattices`. `mass` is known up to a factor."""
    mass = mass.view(REPLICATES, -1)
    mass = (mass / mass.sum(-1, keepdim=True)).flatten() / REPLICATES
    if posterior is not None and moments is None:
        shares = posterior(x.double()).double()
        if shares.ndim < 2 or shares.shape[-2] != len(x) or ((shares.sum(-1) - 1).abs() > 1e-5).any():
            raise InputError("posterior must map x (n, d) to (n, classes), with rows that sum to 1")
        shares, classes = shares.mT, shares.shape[-1]
        labels = torch.tensor([-1, 1], dtype=x.dtype) if classes == 2 else torch.arange(classes)
        y = labels[:, None].expand(-1, len(x))
        return Nodes(x, y, (shares * mass).contiguous(), "quadrature", REPLICATES)
    if moments is not None and posterior is None:
        mean, variance = moments(x.double())
        spread = torch.as_tensor(variance, dtype=torch.float64).sqrt()
        y = torch.stack([mean - spread, mean + spread]).to(x.dtype)
        return Nodes(x, y, (mass / 2).repeat(2, 1), "quadrature", REPLICATES)
    raise InputError("give either `posterior`, for classes, or `moments`, for regression")
