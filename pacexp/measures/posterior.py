"""These facts give the true risks of a `DrawnModel`'s randomised network and prior, to audit their bounds."""

import torch
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp._core.seeding import generator_for
from pacexp._core.seeding import seeds as stream
from pacexp.distributions.base import Distribution, Nodes, checked_draw
from pacexp.facts import derived
from pacexp.losses import ZERO_ONE
from pacexp.measures.risk import Risk, risks_on_nodes
from pacexp.models.base import Model
from pacexp.models.drawn import DrawnModel
from pacexp.tasks import as_examples

_DRAWS = 32
_TEST_SIZE = 10_000


def _drawn(model: Model) -> DrawnModel:
    if not isinstance(model, DrawnModel) or not model.task.classes:
        raise NotApplicable("needs a classifier drawn by PACBayes")
    return model


def _nodes(truth: Distribution, model: DrawnModel) -> Nodes:
    if (nodes := truth.nodes()) is not None:
        return nodes
    x, y, _ = as_examples(*checked_draw(truth, _TEST_SIZE, (), generator_for("posterior"))[:2], model.task)
    return Nodes(x, y[None], torch.full((1, _TEST_SIZE), 1 / _TEST_SIZE, dtype=torch.float64), "sample")


def _risk(model: DrawnModel, nodes: Nodes) -> Risk:
    return risks_on_nodes([model], [ZERO_ONE], model.task, nodes, model.mean.device)[0][ZERO_ONE.name]


@derived(observed=True)
def randomised_estimate(model: Model, truth: Distribution, seeds: list[int]) -> Risk:
    """The mean risk of 32 further draws from the posterior, with its error."""
    nodes = _nodes(truth, drawn := _drawn(model))
    streams = zip(*(stream(0, _DRAWS, seed) for seed in seeds), strict=True)
    risks = [_risk(drawn.redrawn(each), nodes) for each in streams]
    values, errors = torch.stack([each.value for each in risks]), torch.stack([each.error for each in risks])
    # The draws share their test points, so that part of the error does not average out.
    return Risk(values.mean(0), torch.hypot(values.std(0) / _DRAWS**0.5, errors.mean(0)), "sample")


@derived(observed=True)
def randomised_risk(randomised_estimate: Risk) -> Tensor:
    """The true risk of the randomised network."""
    return randomised_estimate.value


@derived(observed=True)
def randomised_risk_error(randomised_estimate: Risk) -> Tensor:
    """The standard error of the randomised network's risk."""
    return randomised_estimate.error


@derived(observed=True)
def prior_estimate(model: Model, truth: Distribution) -> Risk:
    """The risk of the network at the centre of the prior, with its error."""
    drawn = _drawn(model)
    return _risk(drawn.prior_network(), _nodes(truth, drawn))


@derived(observed=True)
def prior_risk(prior_estimate: Risk) -> Tensor:
    """The true risk of the network at the centre of the prior."""
    return prior_estimate.value


@derived(observed=True)
def prior_risk_error(prior_estimate: Risk) -> Tensor:
    """The standard error of the risk of the prior's network."""
    return prior_estimate.error
