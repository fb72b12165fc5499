"""The complexity measures agree with brute force on tiny networks, and say where they are not defined."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from pacexp import InputError, NotApplicable, learning_curve
from pacexp.distributions import Glyphs, KGaussians, LinearGaussian, TwoGaussians
from pacexp.facts import Facts
from pacexp.learners import KNN, HeldOut, LeastSquares, Logistic, ModuleLearner, Network
from pacexp.measures import complexity
from pacexp.models import ModuleModel
from pacexp.models.images import convnet
from pacexp.tasks import Task
from tests.bounds.trials import facts_of

PLANE = TwoGaussians(dim=2)


def facts_of_module(module, shape, classes=3):
    model = ModuleModel([module.double()], math.prod(shape), Task(classes), layout=shape)
    x = torch.randn(1, 7, model.dim, dtype=torch.float64)
    y = torch.arange(7)[None] % classes
    return Facts({"task": model.task}).observe({"model": model, "x": x, "y": y, "train_scores": model(x)})


def as_matrix(layer, shape):
    """The weights and the biases of the dense layer that computes the same affine map."""
    basis = torch.eye(math.prod(shape), dtype=torch.float64).reshape(-1, *shape)
    bias = layer(0 * basis[:1]).flatten()
    return (layer(basis).flatten(1) - bias).T.detach(), bias.detach()


def sum_over_paths(layers):
    """List every path from an input or a bias to an output, and add the squares of their products."""
    layers = [(weight.tolist(), bias.tolist()) for weight, bias in layers]
    total = 0.0
    for first, (weight, bias) in enumerate(layers):
        later = [matrix for matrix, _ in layers[first + 1 :]]
        for units in itertools.product(range(len(bias)), *(range(len(matrix)) for matrix in later)):
            onward = math.prod(
                matrix[to][fro] for matrix, fro, to in zip(later, units, units[1:], strict=False)
            )
            starts = [bias[units[0]], *(weight[units[0]] if first == 0 else [])]
            total += sum((start * onward) ** 2 for start in starts)
    return total


def largest_singular_value(matrix):
    return np.linalg.svd(matrix.detach().numpy())[1][0]


@pytest.mark.parametrize(
    ("distribution", "learner"),
    [
        (PLANE, Network([3, 2], "relu", steps=20)),
        (PLANE, Network([2], "sigmoid", steps=20, masks=[[[1, 0], [1, 1]], None])),
        (KGaussians(3, 2), Network([4], "sigmoid", steps=20)),
    ],
)
def test_a_layered_network(distribution, learner):
    facts = facts_of(distribution, learner, 20, 2)
    start = facts_of(distribution, replace(learner, steps=0), 20, 2)["model"]
    for trial in range(2):
        network = facts["model"][trial]
        layers = [(weight.detach(), bias.detach()) for weight, bias in network.layers()]
        edges = sum(int((each != 0).sum()) for layer in layers for each in layer)
        expected = {
            "num_parameters": edges,
            "num_edges": edges,
            "frobenius_product": math.prod(math.hypot(*weight.flatten()) for weight, _ in layers),
            "spectral_product": math.prod(largest_singular_value(weight) for weight, _ in layers),
            "path_norm": math.sqrt(sum_over_paths(layers)),
            "distance_from_start": math.dist(network.weight.tolist(), start.weight[trial].tolist()),
        }
        assert {name: facts[name][trial].item() for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("distribution", [TwoGaussians(dim=3), KGaussians(3, 3)])
def test_a_linear_rule(distribution):
    facts = facts_of(distribution, Logistic(lam=0.1), 30, 2)
    rule = facts["model"][1]
    weight, everything = (
        torch.atleast_2d(rule.weight.detach()),
        [*rule.weight.flatten(), *rule.bias.flatten()],
    )
    expected = dict.fromkeys(["num_parameters", "num_edges"], len(everything))
    expected |= dict.fromkeys(
        ["path_norm", "distance_from_start"], math.hypot(*(each.item() for each in everything))
    )
    expected |= {
        "frobenius_product": weight.norm().item(),
        "spectral_product": largest_singular_value(weight),
    }
    assert {name: facts[name][1].item() for name in expected} == pytest.approx(expected, rel=1e-5)


class Handwritten(nn.Module):
    """Its layers are declared out of order, one is unused, and the rest of it is in `forward`."""

    def __init__(self):
        super().__init__()
        self.head, self.unused = nn.Linear(4, 3), nn.Linear(2, 2)
        self.second = nn.Conv2d(2, 1, 2, bias=False)
        self.first = nn.Conv2d(1, 2, 3, stride=2, padding=1)

    def forward(self, x):
        x = functional.dropout(self.first(x / 255).relu_(), 0.5, self.training)
        self.unused(x.mean((2, 3)))
        return functional.log_softmax(self.head(torch.tanh(self.second(x)).view(x.size(0), -1)), 1)


def test_a_convolution_is_measured_as_the_dense_layer_that_it_equals():
    torch.manual_seed(0)
    facts = facts_of_module(net := Handwritten(), (1, 5, 5))
    layers = [as_matrix(net.first, (1, 5, 5)), as_matrix(net.second, (2, 3, 3)), as_matrix(net.head, (4,))]
    expected = {
        "num_parameters": 15 + 6 + 8 + 20,
        "num_edges": sum(int((each != 0).sum()) for layer in layers for each in layer),
        "frobenius_product": math.prod(
            each.weight.norm().item() for each in (net.first, net.second, net.head)
        ),
        "spectral_product": math.prod(largest_singular_value(weight) for weight, _ in layers),
        "path_norm": math.sqrt(sum_over_paths(layers)),
    }
    assert {name: facts[name].item() for name in expected} == pytest.approx(expected, rel=1e-6)


def test_batch_norm_joins_the_layer_before_it():
    torch.manual_seed(0)
    net = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 3))
    for tensor in (*net.parameters(), net[0].running_var, net[2].running_var, net[2].running_mean):
        tensor.data.uniform_(0.5, 2)
    facts = facts_of_module(net, (3,))
    folded = [as_matrix(part, (size,))[0] for part, size in [(net[0], 3), (net[1:3], 3), (net[4], 4)]]
    apart = [as_matrix(net[index], (size,)) for index, size in [(0, 3), (1, 3), (2, 4), (4, 4)]]
    assert facts["frobenius_product"].item() == pytest.approx(
        math.prod(each.norm().item() for each in folded)
    )
    assert facts["spectral_product"].item() == pytest.approx(math.prod(map(largest_singular_value, folded)))
    assert facts["path_norm"].item() ** 2 == pytest.approx(sum_over_paths(apart))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.block, self.head = nn.Linear(2, 2, bias=False), nn.Linear(2, 3, bias=False)

    def forward(self, x):
        out = self.block(x).relu()
        out += x
        return self.head(out)


def test_a_skip_connection_adds_paths_and_has_no_product():
    facts = facts_of_module(net := Residual(), (2,))
    through, around = (
        [as_matrix(each, (2,)) for each in path] for path in ([net.block, net.head], [net.head])
    )
    assert facts["path_norm"].item() ** 2 == pytest.approx(sum_over_paths(through) + sum_over_paths(around))
    assert facts["num_edges"] == 10
    with pytest.raises(NotApplicable, match="branches or skips"):
        facts["spectral_product"]


def test_the_shipped_convnet_has_every_measure():
    def factory(dim, outputs, input_shape=()):
        return convnet(dim, outputs, input_shape, channels=(2, 3))

    learner = ModuleLearner(factory, steps=3)
    trials = learning_curve(Glyphs(side=6), learner, [8], 1, record=complexity.MEASURES, test_size=4).trials
    assert all(trials[f"zero_one/{name}"].item() > 0 for name in complexity.MEASURES)


@pytest.mark.parametrize("wrap", [lambda learner: learner, HeldOut])
def test_a_modules_start_is_rebuilt_from_each_trials_seed(wrap):
    learner = ModuleLearner(lambda dim: nn.Sequential(nn.Linear(dim, 3), nn.Tanh(), nn.Linear(3, 1)), lr=0.01)
    assert facts_of(PLANE, wrap(replace(learner, steps=0)), 9, 2)["distance_from_start"].tolist() == [0, 0]
    # Adam's first step moves each of the 13 weights by lr.
    moved = facts_of(PLANE, wrap(replace(learner, steps=1)), 9, 2)["distance_from_start"]
    np.testing.assert_allclose(moved, 0.01 * math.sqrt(13), rtol=1e-3)


def test_margins_are_the_true_class_less_the_best_other():
    facts = facts_of(KGaussians(3, 2, 12), Network([4], "relu", steps=100), 21)
    rows = zip(facts["train_scores"][0].tolist(), facts["y"][0].tolist(), strict=True)
    third_least = sorted(row[label] - max(row[:label] + row[label + 1 :]) for row, label in rows)[2]
    assert facts["margin_percentile"].item() == pytest.approx(third_least, rel=1e-5) and third_least > 0
    for name in complexity.MEASURES[:6]:
        assert facts[f"{name}_over_margin"].item() == pytest.approx(
            facts[name].item() / third_least, rel=1e-5
        )
    untrained = facts_of(TwoGaussians(distance=0), Network(steps=0), 50)
    assert untrained["path_norm_over_margin"].item() == math.inf


def test_sharpness_is_the_top_of_the_whole_hessian(monkeypatch):
    monkeypatch.setattr(complexity, "_NUMBERS_AT_ONCE", 75)
    torch.manual_seed(0)
    facts = facts_of_module(net := Handwritten(), (1, 5, 5))
    shapes = {name: weight.shape for name, weight in net.named_parameters()}

    def loss(flat):
        parts = flat.split([shape.numel() for shape in shapes.values()])
        weights = {name: part.view(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
        output = torch.func.functional_call(net, weights, facts["x"].view(-1, 1, 5, 5))
        return functional.nll_loss(output, facts["y"][0])

    hessian = torch.autograd.functional.hessian(loss, nn.utils.parameters_to_vector(net.parameters()))
    assert facts["sharpness"].item() == pytest.approx(np.linalg.eigvalsh(hessian.detach())[-1], rel=1e-5)


def test_the_sharpness_of_a_line_is_twice_the_top_of_its_gram_matrix():
    facts = facts_of(LinearGaussian(dim=3), Network([], steps=5), 30, 2)
    x = functional.pad(facts["x"], (0, 1), value=1)
    np.testing.assert_allclose(facts["sharpness"], np.linalg.eigvalsh(2 * x.mT @ x / 30)[:, -1], rtol=1e-4)


def normalised(dim):
    return nn.Sequential(nn.Linear(dim, 3), nn.LayerNorm(3), nn.Linear(3, 1))


@pytest.mark.parametrize(
    ("distribution", "learner", "name", "reason"),
    [
        (PLANE, KNN(1), "num_parameters", "needs a network"),
        (PLANE, Network([2], "sign", steps=1), "sharpness", "sign units"),
        (PLANE, LeastSquares(), "distance_from_start", "starting weights"),
        (PLANE, ModuleLearner(normalised, steps=1), "path_norm", "not for layer_norm"),
        (LinearGaussian(), Network(steps=1), "path_norm_over_margin", "regression"),
    ],
)
def test_an_undefined_measure_says_so(distribution, learner, name, reason):
    with pytest.raises(InputError, match=f"{name} has no value.*{reason}"):
        learning_curve(distribution, learner, [4], 1, record=[name])
