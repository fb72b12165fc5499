"""The Bayes rule and risks here use a loss matrix, whose entry [j][g] is the cost of saying g for class j.

Rows and columns follow the class indices; for binary labels they are −1, then +1.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_int
from pacexp._core.seeding import generator_for
from pacexp.distributions.base import Distribution, checked_draw
from pacexp.distributions.estimate import Estimate
from pacexp.distributions.quadrature import standard_error
from pacexp.measures.risk import Risk
from pacexp.models.base import Model
from pacexp.tasks import as_inputs, as_tensor, require_finite

_POINTS_AT_ONCE = 2**12


def bayes_rule(distribution: Distribution, x: Any, loss_matrix: Any = None) -> Tensor:
    """Return, at each of x (..., n, d), the label g that minimises Σ_j loss_matrix[j][g] · P(j | x).

    Binary labels are in the order −1, +1, so [[0, 1], [4, 0]] says that missing a +1 costs 4.
    Ties go to +1, or to the lowest class index. Without a matrix this is the distribution's own
    `bayes_rule`: the likeliest class or, for regression, E[y | x].

    >>> from pacexp.distributions import ConstantNoise
    >>> bayes_rule(ConstantNoise(eta=0.9), [[0.5]], loss_matrix=[[0, 10], [1, 0]]).tolist()
    [-1.0]
    """
    x = as_inputs(x)
    if loss_matrix is None and (rule := distribution.bayes_rule(x)) is not None:
        return rule
    costs = _costs(_posterior(distribution, x), loss_matrix)
    if costs.shape[-1] == 2:
        return 2 * (costs[..., 1] <= costs[..., 0]).to(x.dtype) - 1
    return costs.argmin(-1)


def bayes_risk(distribution: Distribution, loss_matrix: Any = None, *, test_size: int = 2**18) -> Risk:
    """Return the least expected cost of any classifier, E min_g Σ_j loss_matrix[j][g] · P(j | x).

    The matrix defaults to the 0-1 loss, whose Bayes risk most distributions know. Otherwise the mean is
    over the distribution's nodes, or `test_size` seeded inputs.
    The result has a `value`, its standard `error` and the `method`.

    >>> from pacexp.distributions import ConstantNoise
    >>> round(bayes_risk(ConstantNoise(eta=0.9), [[0, 10], [1, 0]]).value.item(), 9)
    0.9
    """
    matrix, test_size = _matrix(loss_matrix, _classes(distribution)), require_int("test_size", test_size, 2)
    if loss_matrix is not None or (known := distribution.bayes_risk("zero_one")) is None:
        return _mean_cost(distribution, matrix, test_size, lambda x, costs: costs.amin(-1))
    error, method = (known.error, known.method) if isinstance(known, Estimate) else (0.0, "exact")
    return Risk(matrix.new_tensor(known), matrix.new_tensor(error), method)


def risk_under(distribution: Distribution, model: Model, loss_matrix: Any, *, test_size: int = 2**18) -> Risk:
    """Return the expected cost of each trial's classifier, on the same inputs as `bayes_risk`.

    >>> from pacexp.distributions import ConstantNoise
    >>> from pacexp.models import Linear
    >>> round(risk_under(ConstantNoise(eta=0.9), Linear(dim=1), [[0, 10], [1, 0]]).value.item(), 9)
    1.0
    """
    classes = _classes(distribution)
    if not isinstance(model, Model) or model.task.classes != classes:
        raise InputError(f"model must be a fitted classifier that chooses among {classes} classes")
    matrix = _matrix(loss_matrix, classes)

    def incurred(x: Tensor, costs: Tensor) -> Tensor:
        chosen = model.task.decide(model(x)).cpu().long().clamp_min(0)
        return costs[torch.arange(len(x)), chosen]

    return _mean_cost(distribution, matrix, test_size, incurred)


def _classes(distribution: Distribution) -> int:
    return _posterior(distribution, checked_draw(distribution, 1, (), generator_for("probe"))[0]).shape[-1]


def _posterior(distribution: Distribution, x: Any) -> Tensor:
    if (posterior := distribution.posterior(as_inputs(x))) is None:
        raise InputError(f"distribution must know P(class | x), and {type(distribution).__name__} does not")
    return posterior.double()


def _matrix(loss_matrix: Any, classes: int) -> Tensor:
    matrix = 1 - torch.eye(classes) if loss_matrix is None else as_tensor("loss_matrix", loss_matrix)
    if matrix.shape != (classes, classes):
        raise InputError(f"loss_matrix must have shape ({classes}, {classes}), not {tuple(matrix.shape)}")
    require_finite("loss_matrix", matrix)
    return matrix.double()


def _costs(posterior: Tensor, loss_matrix: Any) -> Tensor:
    """Return the expected cost of predicting each class."""
    return posterior @ _matrix(loss_matrix, posterior.shape[-1]).to(posterior.device)


def _mean_cost(
    distribution: Distribution, matrix: Tensor, test_size: int, cost_at: Callable[[Tensor, Tensor], Tensor]
) -> Risk:
    # A cost can be incurred where no point fell, so the error includes that of misjudging one.
    jump = float(matrix.max() - matrix.min())
    test_size, nodes = require_int("test_size", test_size, 2), distribution.nodes()
    if nodes is None:
        starts = range(0, test_size, _POINTS_AT_ONCE)
        drawn = (
            checked_draw(
                distribution, min(_POINTS_AT_ONCE, test_size - start), (), generator_for("loss matrix", start)
            )
            for start in starts
        )
        blocks: Any = (as_inputs(x) for x, *_ in drawn)
    else:
        blocks = nodes.x.split(_POINTS_AT_ONCE)
    costs = (cost_at(x, _costs(_posterior(distribution, x), matrix)) for x in blocks)
    if nodes is None:
        sums = torch.stack([torch.stack([part.sum(-1), part.square().sum(-1)]) for part in costs])
        mean, square = sums.sum(0) / test_size
        variance = (square - mean.square()).clamp_min(0) / (test_size - 1)
        return Risk(mean, (variance + 2 * (jump / test_size) ** 2).sqrt(), "sample")
    parts = (torch.cat(list(costs), -1) * nodes.weights.sum(-2)).unflatten(-1, (nodes.replicates, -1)).sum(-1)
    return Risk(parts.sum(-1), standard_error(parts.movedim(-1, 0), nodes, jump), nodes.method)
