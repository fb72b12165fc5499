"""The facts behind `frobenius_margin`: a chain of dense ReLU layers, whose depth is fixed beforehand.

Only exact types vouch for that form, since a subclass or a hook may compute anything else.
"""

import torch
from torch import Tensor, nn

from pacexp._core.errors import NotApplicable
from pacexp.facts import derived
from pacexp.learners import Learner, ModuleLearner, Network
from pacexp.learners.trajectory import AtStep
from pacexp.models import LayeredNetwork, Model, ModuleModel
from pacexp.models.from_torch import as_own_model, is_altered
from pacexp.models.output_kinds import SCORES


@derived(observed=False)
def fixed_architecture(learner: Learner, architecture: nn.Module | None = None) -> bool:
    """A learner that chooses its network's architecture before it sees the sample."""
    trained = learner.learner if type(learner) is AtStep else learner
    return architecture is not None or type(trained) in (Network, ModuleLearner)


def _relu_network(model: Model | None) -> LayeredNetwork:
    if type(model) is not LayeredNetwork or model.activation != "relu" or is_altered(model):
        raise NotApplicable(
            "needs a chain of dense ReLU layers that ends in scores: a ReLU Network, or an nn.Sequential "
            "of nn.Linear and nn.ReLU"
        )
    return model


@derived(observed=True)
def relu_networks(model: Model) -> list[LayeredNetwork]:
    """The trained models as layered ReLU networks, in the order of the trials."""
    # Scores that are recovered from probabilities are rounded too coarsely to give margins.
    if type(model) is ModuleModel and model.kind == SCORES and not (model.form.numbered or is_altered(model)):
        return [_relu_network(as_own_model(module, model.dim, model.task)) for module in model.members]
    return [_relu_network(model)]


@derived(observed=True)
def relu_depth(relu_networks: list[LayeredNetwork]) -> Tensor:
    """The number L of linear layers in a chain of dense ReLU layers."""
    return torch.cat([torch.full(each.batch_shape, len(each.widths) - 1) for each in relu_networks])


@derived(observed=True)
def relu_norm_product(relu_networks: list[LayeredNetwork]) -> Tensor:
    """The product P of √(|W|² + |b|² + 1) for each hidden ReLU layer, and √(|w|² + b²) for the last."""
    products = []
    for network in relu_networks:
        layers = [torch.cat([weight, bias[..., None]], -1).double() for weight, bias in network.layers()]
        squares = torch.stack([layer.square().sum((-2, -1)) for layer in layers])
        # Each hidden layer passes the constant 1 on to the next one's biases.
        squares[:-1] += 1
        products.append(squares.sqrt().prod(0))
    return torch.cat(products)


@derived(observed=True)
def sum_sq_inputs(x: Tensor) -> Tensor:
    """The sum Σ|x_i|² over the sample."""
    return torch.linalg.vector_norm(x, dim=(1, 2), dtype=torch.float64).square()
