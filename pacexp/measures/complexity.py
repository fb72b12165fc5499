"""Complexity measures of trained networks. They bound nothing, and are judged by how they rank the gap."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp._core.inheritance import is_stale
from pacexp._core.resources import slices
from pacexp.facts import derived
from pacexp.learners import HeldOut, Learner, ModuleLearner
from pacexp.learners.base import Samples
from pacexp.learners.trajectory import AtStep
from pacexp.measures.network_graph import Step, graphs_of, networks_in
from pacexp.models import LayeredNetwork, Model, ModuleModel
from pacexp.solvers.adam import mean_loss
from pacexp.tasks import Task

_SIZES = (
    "num_parameters",
    "num_edges",
    "frobenius_product",
    "spectral_product",
    "path_norm",
    "distance_from_start",
)
#: The names of the shipped measures.
MEASURES = (*_SIZES, *(f"{name}_over_margin" for name in _SIZES), "sharpness")

_MARGIN_QUANTILE = 0.1
_LANCZOS_STEPS, _LANCZOS_TOLERANCE = 300, 1e-4
#: The Hessian is applied to this many input numbers at once, which limits its memory.
_NUMBERS_AT_ONCE = 2**18


def _per_trial(values: list[Tensor]) -> Tensor:
    return torch.cat([value.reshape(-1) for value in values])


def _weights(model: Model) -> list[Tensor]:
    """Return all the parameters of each trial as one vector."""
    vectors: list[Tensor] = []
    for network in networks_in(model):
        holders = network.members if isinstance(network, ModuleModel) else [network]
        trials = network.batch_shape.numel() // len(holders)
        for holder in holders:
            vectors += torch.cat([each.detach().reshape(trials, -1) for each in holder.parameters()], 1)
    return vectors


def largest_eigenvalue(multiply: Callable[[Tensor], Tensor], like: Tensor) -> float:
    """Return the largest eigenvalue of a symmetric operator on tensors such as `like`, by Lanczos' method."""
    vector = torch.randn(like.shape, generator=torch.Generator().manual_seed(0)).to(like)
    vector, previous, beta = vector / vector.norm(), torch.zeros_like(like), 0.0
    tridiagonal = torch.zeros(_LANCZOS_STEPS + 1, _LANCZOS_STEPS + 1, dtype=torch.float64)
    for step in range(_LANCZOS_STEPS):
        residual = multiply(vector) - beta * previous
        alpha = float((residual * vector).sum())
        residual -= alpha * vector
        if not math.isfinite(beta := float(residual.double().norm())):
            return math.inf
        tridiagonal[step, step], tridiagonal[step + 1, step] = alpha, beta
        values, vectors = torch.linalg.eigh(tridiagonal[: step + 1, : step + 1])
        # The left side bounds the distance from the estimate to an eigenvalue.
        if beta * vectors[-1, -1].abs() <= _LANCZOS_TOLERANCE * values.abs().max():
            break
        vector, previous = residual / beta, vector
    return float(values[-1])


@derived(observed=True)
def network_graphs(model: Model, x: Tensor) -> list[list[Step]]:
    """The layers of the trained networks, with the connections between them."""
    return [graph for network in networks_in(model) for graph in graphs_of(network, x[0, :1])]


def _outputs(graph: list[Step], change: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """Return each step's output on an input of ones, with `change` applied to the weights and biases."""
    outputs: list[Tensor] = []
    for step in graph:
        inputs: list[Tensor | None] = [outputs[each] for each in step.sources]
        if step.weight is not None:
            inputs += [change(step.weight), None if step.bias is None else change(step.bias)]
        outputs.append(step.apply(*inputs))
    return outputs


def _chain(graph: list[Step]) -> list[Step]:
    """Return the layers of a network that applies them one after another, with BatchNorm folded in."""
    if any(step.sources != (position,) for position, step in enumerate(graph[1:])):
        raise NotApplicable("is a product over a chain of layers, and this network branches or skips layers")
    layers: list[Step] = []
    same_units = False
    for step in graph:
        if step.weight is None:
            same_units &= step.kind == "pool"
            continue
        if step.kind != "batch_norm":
            layers.append(step)
        elif same_units and (weight := layers[-1].weight) is not None and len(weight) == len(step.weight):
            layers[-1] = replace(layers[-1], weight=(weight.movedim(0, -1) * step.weight).movedim(-1, 0))
        else:
            layers.append(replace(step, kind="dense", weight=step.weight.diag()))
        same_units = True
    return layers


def _frobenius_norm(layer: Step) -> Tensor:
    assert layer.weight is not None
    return torch.linalg.matrix_norm(layer.weight) if layer.kind == "dense" else layer.weight.norm()


@torch.enable_grad()
def _spectral_norm(layer: Step) -> Tensor:
    """Return the operator norm. A convolution's depends on its stride, padding and input size."""
    assert layer.weight is not None
    if layer.kind == "dense":
        return torch.linalg.matrix_norm(layer.weight, 2)

    def gram(image: Tensor) -> Tensor:
        image = image.detach().requires_grad_()
        output = layer.apply(image, layer.weight, None)
        return torch.autograd.grad(output, image, output)[0]

    return layer.weight.new_tensor(largest_eigenvalue(gram, layer.weight.new_empty(layer.shape))).sqrt()


def _product(norm: Callable[[Step], Tensor], graphs: list[list[Step]]) -> Tensor:
    return _per_trial([torch.stack([norm(layer) for layer in _chain(graph)]).prod(0) for graph in graphs])


@derived(observed=True)
def num_parameters(model: Model, x: Tensor) -> Tensor:
    """The number of a network's parameters, frozen ones included."""
    return torch.tensor([len(vector) for vector in _weights(model)], device=x.device)


def _edges(graph: list[Step]) -> int:
    """Count the edges of the dense and convolutional layers, by running each with ones for all numbers."""
    outputs, edges = _outputs(graph, torch.zeros_like), 0
    for step in graph:
        if step.weight is not None and step.kind != "batch_norm":
            inputs, bias = outputs[step.sources[0]], None if step.bias is None else torch.ones_like(step.bias)
            edges += round(
                float(step.apply(torch.ones_like(inputs), torch.ones_like(step.weight), bias).sum())
            )
    return edges


@derived(observed=True)
def num_edges(model: Model, x: Tensor) -> Tensor:
    """The number of a network's edges, biases included. A filter's weight counts wherever it is applied."""
    counts: list[int] = []
    for network in networks_in(model):
        shares_weights = isinstance(network, ModuleModel)
        counts += map(_edges, graphs_of(network, x[0, :1])) if shares_weights else map(len, _weights(network))
    return torch.tensor(counts, device=x.device)


@derived(observed=True)
def frobenius_product(network_graphs: list[list[Step]]) -> Tensor:
    """The product over the layers of their weights' Frobenius norms, without the biases."""
    return _product(_frobenius_norm, network_graphs)


@derived(observed=True)
def spectral_product(network_graphs: list[list[Step]]) -> Tensor:
    """The product over the layers of their operator norms, without the biases."""
    return _product(_spectral_norm, network_graphs)


@derived(observed=True)
def path_norm(network_graphs: list[list[Step]]) -> Tensor:
    """The root of the sum, over the paths from an input or a bias to an output, of Π weight²."""
    # Only a graph with a trial axis gives outputs with more than two axes, (trials, 1, units).
    outputs = [torch.atleast_2d(_outputs(graph, torch.square)[-1]) for graph in network_graphs]
    return _per_trial([each.sum((-2, -1)).sqrt() for each in outputs])


def _start(learner: Learner, samples: Samples) -> Model:
    """Rebuild the models from which the learner started, which follow from the trials' seeds."""
    if type(learner) in (AtStep, HeldOut):
        return _start(learner.learner, samples)  # type: ignore[attr-defined]
    if learner.last_step is None or is_stale(type(learner), "trajectory", ["train"]):
        raise NotApplicable(
            f"needs a learner that steps away from starting weights, which {learner.label} is not known to do"
        )
    if isinstance(learner, ModuleLearner):
        return learner.untrained(samples)
    return learner.trajectory(samples, [0])[0].model


@derived(observed=True)
def distance_from_start(
    model: Model, learner: Learner, x: Tensor, y: Tensor, task: Task, seeds: list[int]
) -> Tensor:
    """The Euclidean distance between all the trained parameters and their starting values."""
    pairs = zip(_weights(model), _weights(_start(learner, Samples(x, y, task, seeds))), strict=True)
    return torch.stack([(trained.double() - start).norm() for trained, start in pairs])


@derived(observed=True)
def margin_percentile(train_scores: Tensor, y: Tensor, task: Task) -> Tensor:
    """The 10th percentile of the training margins: y f(x), or the true class's lead over the best other."""
    if not task.classes:
        raise NotApplicable("needs margins, which a regression does not have")
    if task.classes == 2:
        margins = train_scores * y
    else:
        others = train_scores.scatter(-1, y[..., None], -math.inf)
        margins = train_scores.gather(-1, y[..., None])[..., 0] - others.amax(-1)
    return margins.double().quantile(_MARGIN_QUANTILE, -1)


def _over(measure: Tensor, margin: Tensor) -> Tensor:
    """Divide by the margin. A network that errs on a tenth of its sample has none, and gets ∞."""
    return torch.where(margin > 0, measure / margin, math.inf)


@derived(observed=True)
def num_parameters_over_margin(num_parameters: Tensor, margin_percentile: Tensor) -> Tensor:
    """The ratio of `num_parameters` to `margin_percentile`."""
    return _over(num_parameters, margin_percentile)


@derived(observed=True)
def num_edges_over_margin(num_edges: Tensor, margin_percentile: Tensor) -> Tensor:
    """The ratio of `num_edges` to `margin_percentile`."""
    return _over(num_edges, margin_percentile)


@derived(observed=True)
def frobenius_product_over_margin(frobenius_product: Tensor, margin_percentile: Tensor) -> Tensor:
    """The ratio of `frobenius_product` to `margin_percentile`."""
    return _over(frobenius_product, margin_percentile)


@derived(observed=True)
def spectral_product_over_margin(spectral_product: Tensor, margin_percentile: Tensor) -> Tensor:
    """The ratio of `spectral_product` to `margin_percentile`."""
    return _over(spectral_product, margin_percentile)


@derived(observed=True)
def path_norm_over_margin(path_norm: Tensor, margin_percentile: Tensor) -> Tensor:
    """The ratio of `path_norm` to `margin_percentile`."""
    return _over(path_norm, margin_percentile)


@derived(observed=True)
def distance_from_start_over_margin(distance_from_start: Tensor, margin_percentile: Tensor) -> Tensor:
    """The ratio of `distance_from_start` to `margin_percentile`."""
    return _over(distance_from_start, margin_percentile)


@torch.enable_grad()
def _hessian_times(vector: Tensor, network: Model, x: Tensor, y: Tensor, task: Task) -> Tensor:
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    product = torch.zeros_like(vector)
    for part in slices(len(x), max(1, _NUMBERS_AT_ONCE // x.shape[-1])):
        scores = network(x[part])
        loss = mean_loss(scores, y[part], task) * (len(scores) / len(x))
        gradient = _joined(torch.autograd.grad(loss, weights, create_graph=True, materialize_grads=True))
        product += _joined(torch.autograd.grad(gradient, weights, vector, materialize_grads=True))
    return product


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([each.reshape(-1) for each in tensors])


@derived(observed=True)
def sharpness(model: Model, x: Tensor, y: Tensor, task: Task) -> Tensor:
    """The largest eigenvalue of the Hessian of the mean logistic, cross-entropy or squared training loss."""
    if any(isinstance(each, LayeredNetwork) and each.activation == "sign" for each in networks_in(model)):
        raise NotApplicable("needs second derivatives, which sign units do not have")
    values = []
    for trial in range(len(x)):
        network = model[trial]
        if not (weights := [each.detach() for each in network.parameters() if each.requires_grad]):
            raise NotApplicable("needs weights that are not frozen")
        multiply = functools.partial(_hessian_times, network=network, x=x[trial], y=y[trial], task=task)
        try:
            values.append(largest_eigenvalue(multiply, _joined(weights)))
        except RuntimeError as error:
            if "not implemented" not in str(error):
                raise
            raise NotApplicable(f"needs second derivatives, and in torch the {error}") from error
    return torch.tensor(values, dtype=torch.float64, device=x.device)
