"""True risks are exact where the distribution knows them, and otherwise summed over weighted nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp._core.inheritance import author_of, by_type, is_ours, is_stale
from pacexp.backends.table import tuning
from pacexp.distributions.base import Distribution, Nodes
from pacexp.distributions.estimate import Estimate
from pacexp.distributions.quadrature import standard_error
from pacexp.facts import derived
from pacexp.losses import ZERO_ONE, Loss
from pacexp.models.base import Model
from pacexp.tasks import Task

#: The relative error that single precision may leave in a fitted prediction.
_PRECISION = 3e-5


@dataclass(frozen=True)
class Risk:
    """Holds each trial's true risk, its standard error (0 where exact), and how it was found.

    `value` and `error` have the model's trial axes. `method` is "exact", "quadrature" or "sample".

    >>> from pacexp.distributions import Discrete
    >>> from pacexp.measures import bayes_risk
    >>> risk = bayes_risk(Discrete(2, noise=0.25))
    >>> risk.value.item(), risk.error.item(), risk.method
    (0.25, 0.0, 'exact')
    """

    value: Tensor
    error: Tensor
    method: str


def scores_of(models: Sequence[Model], x: Tensor) -> list[Tensor]:
    """Return each model's scores on x. Models of one type share the work where they can."""
    scores: dict[int, Tensor] = {}
    for kind, indices in by_type(models).items():
        group = [models[index] for index in indices]
        # A user's model gets a copy, since it might write to the inputs that others read.
        inputs = (lambda: x) if is_ours(kind) else x.clone
        if is_stale(kind, "forward_many", ["forward"]) or author_of(kind, "forward_many") is Model:
            own = [model(inputs()) for model in group]
        else:
            own = group[0].forward_many(group, inputs())
        scores.update(zip(indices, own, strict=True))
    return [scores[index] for index in range(len(models))]


def true_risks(
    models: Sequence[Model],
    losses: Sequence[Loss],
    task: Task,
    truth: Distribution | None,
    nodes: Callable[[], Nodes],
    device: torch.device,
) -> list[dict[str, Risk]]:
    """Return each model's risk under each loss. `nodes` is called only if `truth` lacks an exact form."""
    risks: list[dict[str, Risk]] = [{} for _ in models]
    for model, found in zip(models, risks, strict=True):
        for loss in losses:
            # A distribution is asked by name, and could take an unknown name for a loss that it knows.
            if truth is not None and loss.shipped and (value := truth.risk(model, loss.name)) is not None:
                found[loss.name] = Risk(value, torch.zeros_like(value), "exact")
    if pending := [index for index, found in enumerate(risks) if len(found) < len(losses)]:
        missing = [loss for loss in losses if any(loss.name not in risks[index] for index in pending)]
        summed = risks_on_nodes([models[index] for index in pending], missing, task, nodes(), device)
        for index, found in zip(pending, summed, strict=True):
            risks[index] = found | risks[index]
    return risks


def risks_on_nodes(
    models: Sequence[Model], losses: Sequence[Loss], task: Task, nodes: Nodes, device: torch.device
) -> list[dict[str, Risk]]:
    """Return each model's risk under each loss, as a weighted sum over the nodes."""
    x, y, weights = nodes.x.to(device), nodes.y.to(device), nodes.weights.to(device, torch.float64)
    totals = weights.sum(-2)
    batch, length = models[0].batch_shape, len(x) // nodes.replicates
    step = max(64, tuning(x).score_tile // batch.numel())
    sums = weights.new_zeros(len(models), len(losses), nodes.replicates, *batch)
    # Σ w²v and Σ w²v² of the losses v, for the variance of a weighted sample.
    squares = weights.new_zeros(len(models), len(losses), 2, *batch)
    for replicate in range(nodes.replicates):
        end = (replicate + 1) * length
        for start in range(replicate * length, end, step):
            part = slice(start, min(start + step, end))
            for i, scores in enumerate(scores_of(models, x[part])):
                for j, loss in enumerate(losses):
                    for outcome, mass in zip(y[:, part], weights[..., part].unbind(-2), strict=True):
                        values = loss(scores, outcome, task).double()
                        sums[i, j, replicate] += values @ mass if mass.ndim == 1 else (values * mass).sum(-1)
                        if nodes.method == "sample" and loss != ZERO_ONE:
                            squares[i, j, 0] += values @ (mass * totals[part])
                            squares[i, j, 1] += values.square() @ (mass * totals[part])
    return [
        {loss.name: _with_error(sums[i, j], squares[i, j], loss, nodes) for j, loss in enumerate(losses)}
        for i in range(len(models))
    ]


def sample_risk(losses: Tensor, loss: Loss) -> Risk:
    """Return the mean of the losses (..., n) on a test sample, with its standard error."""
    losses, n = losses.double(), losses.shape[-1]
    mean = losses.mean(-1)
    nodes = Nodes(torch.empty(n, 0), torch.empty(1, n), losses.new_full((1, n), 1 / n), "sample")
    return _with_error(mean[None], torch.stack([mean, losses.square().mean(-1)]) / n, loss, nodes)


def _with_error(sums: Tensor, squares: Tensor, loss: Loss, nodes: Nodes) -> Risk:
    value, jump = sums.sum(0), loss.width if loss.bounded else 0.0
    if nodes.method != "sample":
        return Risk(value, standard_error(sums, nodes, jump), nodes.method)
    # Unequal weights are worth at least this many equal ones.
    n = 1 / float(nodes.weights.sum(-2).max())
    if loss == ZERO_ONE:
        # Agresti and Coull's centre keeps the error above 0 when no test point is misclassified.
        centre = (n * value + 2) / (n + 4)
        error = (centre * (1 - centre) / n).sqrt()
    else:
        spread = (
            squares[1] - 2 * value * squares[0] + value.square() * float(nodes.weights.sum(-2).square().sum())
        )
        variance = spread.clamp_min(0) * n / max(n - 1, 1)
        # As above: a bounded loss may be at an end of its range on points too rare to have been drawn.
        error = (variance + 2 * (jump / n) ** 2).sqrt()
    return Risk(value, error, nodes.method)


@derived(observed=True)
def empirical_risk(train_scores: Tensor, y: Tensor, measured_loss: Loss, task: Task) -> Tensor:
    """The mean loss on the training sample, L_S."""
    if task.kind not in measured_loss.tasks:
        raise NotApplicable(f"the {measured_loss.name} loss is not defined on a {task.kind} task")
    losses, m = measured_loss(train_scores, y, task), y.shape[-1]
    # Float32 counts exactly up to 2²⁴, and saves a float64 copy.
    counted = measured_loss == ZERO_ONE and m <= 2**24
    return losses.sum(-1, dtype=torch.float32 if counted else torch.float64).double() / m


@derived(observed=True)
def errors(train_scores: Tensor, y: Tensor, task: Task) -> Tensor:
    """The number of training errors, k."""
    if not task.classes:
        raise NotApplicable("counts training errors, and this is regression")
    return (task.decide(train_scores) != y).sum(-1)


@derived(observed=True)
def test_risk(test_risks: dict[str, Risk], loss: str) -> Tensor:
    """The true risk, L_D."""
    return test_risks[loss].value


@derived(observed=True)
def gap(test_risk: Tensor, empirical_risk: Tensor) -> Tensor:
    """The learned rule's gap, |L_D − L_S|."""
    return (test_risk - empirical_risk).abs()


@derived(observed=False)
def bayes_risk(distribution: Distribution, measured_loss: Loss) -> float:
    """The least risk of any rule."""
    if not measured_loss.shipped or (risk := distribution.bayes_risk(measured_loss.name)) is None:
        raise NotApplicable("the distribution does not know its Bayes risk")
    return risk


@derived(observed=False)
def best_risk(distribution: Distribution, hypothesis_class: object, measured_loss: Loss) -> float:
    """The least risk in the learner's class."""
    risk = distribution.best_risk(hypothesis_class, measured_loss.name) if measured_loss.shipped else None
    if risk is None:
        raise NotApplicable("the distribution does not know the least risk in this class")
    return risk


def _error_of(least: float) -> float:
    if not isinstance(least, Estimate):
        raise NotApplicable("this least risk is exact")
    return least.error


@derived(observed=False)
def bayes_risk_error(bayes_risk: float) -> float:
    """The standard error of a Bayes risk that is an estimate."""
    return _error_of(bayes_risk)


@derived(observed=False)
def best_risk_error(best_risk: float) -> float:
    """The standard error of a least risk in the class that is an estimate."""
    return _error_of(best_risk)


@derived(observed=True)
def risk_rounding(y: Tensor, measured_loss: Loss, task: Task) -> Tensor:
    """The risk that rounding alone could give a regression, in the units of its targets."""
    if task.classes:
        raise NotApplicable("needs a regression task")
    exact = y.double()
    return (measured_loss(exact * (1 + _PRECISION), exact) - measured_loss(exact, exact)).abs().mean(-1)


@derived(observed=True)
def excess_risk(test_risk: Tensor, best_risk: float) -> Tensor:
    """The true risk less the least risk in the class: the estimation error."""
    return test_risk - best_risk
