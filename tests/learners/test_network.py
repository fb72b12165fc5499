import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from pacexp import ConvergenceWarning, InputError, learning_curve
from pacexp.backends.cpu import network as compiled_network
from pacexp.backends.table import ROUTINES
from pacexp.distributions import XOR, Moons
from pacexp.facts import Unavailable
from pacexp.learners import Network, Samples
from pacexp.learners.network import SPACINGS
from pacexp.solvers.adam import train_network
from pacexp.tasks import BINARY, Task
from pacexp.testing import check_learner
from tests.learners.fitting import without_routines

MASKS = [[[1, 0], [0, 1], [1, 1]], [[1, 1, 0, 0], [0, 1, 1, 1]], None]


def samples_of(m, classes=2, trials=3):
    x = torch.randn(trials, m, 2, generator=torch.Generator().manual_seed(0))
    y = {0: x.prod(-1), 2: x.prod(-1).sign(), 3: (x > 0).sum(-1)}[classes]
    return Samples(x, y, Task(classes), list(range(trials)))


def test_compiled_sigmoid_is_accurate():
    z = torch.cat([torch.linspace(-35, 35, 2001), torch.tensor([-math.inf, math.inf])])
    found = torch.tensor([compiled_network._sigmoid(np.float32(each)) for each in z])
    assert (found - z.sigmoid()).abs().max() < 1e-6


@pytest.mark.parametrize("activation", ["sign", "sigmoid", "relu", "tanh"])
@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("hidden", "masks", "m"), [([], None, 7), ([5], None, 300), ([21, 35], None, 9), ([3, 2], MASKS, 65)]
)
def test_kernel_equals_autograd(activation, classes, hidden, masks, m, monkeypatch):
    samples = samples_of(m, classes)
    start = Network(hidden, activation, masks=masks)._initial_network(samples)
    arguments = (start, samples.x, samples.y, 0.05, 0.01, [0, 3, 10])
    without_routines(monkeypatch)
    torch.testing.assert_close(
        compiled_network.train(*arguments), train_network(*arguments), atol=2e-4, rtol=0
    )


def test_equals_a_torch_model_under_torch_adam():
    samples = samples_of(256, trials=1)
    start, fitted = (Network(steps=steps).train(samples).model[0] for steps in (0, 300))
    peer = nn.Sequential(nn.Linear(2, 16), nn.Sigmoid(), nn.Linear(16, 1))
    for layer, (weight, bias) in zip(peer[::2], start.layers(), strict=True):
        layer.load_state_dict({"weight": weight, "bias": bias})
    optimizer = torch.optim.Adam(peer.parameters(), lr=0.05)
    for _ in range(300):
        optimizer.zero_grad()
        nn.functional.softplus(-samples.y[0] * peer(samples.x[0])[:, 0]).mean().backward()
        optimizer.step()
    torch.testing.assert_close(fitted(samples.x[0]), peer(samples.x[0])[:, 0], atol=0.02, rtol=0.01)


@pytest.mark.parametrize("distribution", [XOR(), Moons()])
def test_sign_networks_come_within_three_points_of_the_bayes_risk(distribution):
    trials = learning_curve(distribution, Network(activation="sign"), [2000], 10, bounds=[]).trials
    assert trials["zero_one/test_risk"].max() < distribution.bayes_risk() + 0.03


def test_quantised_sigmoid_networks_learn_and_get_a_non_vacuous_bound():
    trials = learning_curve(XOR(), Network(bits=6), [2000], 10, bounds=["occam_binomial"]).trials
    assert trials["zero_one/test_risk"].max() < XOR().bayes_risk() + 0.03
    assert trials["zero_one/bound/occam_binomial"].max() < 0.3
    assert set(trials["description_bits"]) == {65 * 6 + 2 * 8} and set(trials["num_edges"]) == {65}


@pytest.mark.parametrize("activation", ["sign", "sigmoid"])
@pytest.mark.parametrize("bits", [2, 5, 16])
def test_quantised_weights_lie_on_a_grid_that_the_code_pays_for(activation, bits):
    learner = Network([3, 2], activation, steps=50, bits=bits, masks=MASKS)
    fit = learner.train(samples_of(64, trials=1))
    for weight, bias in fit.model[0].layers():
        multiples = torch.cat([weight.flatten(), bias])[:, None].double() / SPACINGS
        assert ((multiples == multiples.round()) & (multiples.abs() < 2 ** (bits - 1))).all(0).any()
    assert len(SPACINGS) == 2**8 and fit.facts["description_bits"] == bits * fit.model.num_edges + 3 * 8
    assert learner.facts(64, 2, BINARY)["log_class_size"] == pytest.approx(
        int(fit.facts["description_bits"]) * math.log(2)
    )


def test_tanh_networks_get_bit_counting_and_no_growth_bound():
    facts = Network(activation="tanh").facts(64, 2, BINARY)
    assert isinstance(facts["growth"], Unavailable) and isinstance(facts["sign_edges"], Unavailable)
    assert facts["log_class_size"] == pytest.approx(32 * 65 * math.log(2))


def test_unquantised_weights_are_the_32_bits_they_are_charged():
    samples = samples_of(8)
    fit = Network(steps=1).fit(samples.x.double(), samples.y)
    assert fit.model.weight.dtype == torch.float32 and (fit.facts["description_bits"] == 32 * 65).all()


@pytest.mark.parametrize("activation", ["sign", "sigmoid", "relu"])
def test_a_trial_is_the_same_to_the_bit_in_any_batch_and_sweep(activation, monkeypatch):
    samples, base = samples_of(50), Network([4], activation)
    learners = [
        replace(base, steps=40),
        replace(base, steps=5),
        replace(base, steps=40, bits=4),
        replace(base, lr=0.01),
    ]
    last = Samples(samples.x[2:], samples.y[2:], BINARY, samples.seeds[2:])
    alone = [learner.train(last).model.weight[0] for learner in learners]
    descend, calls = compiled_network.train, []
    monkeypatch.setitem(
        vars(ROUTINES["network_adam"]["cpu"]),
        "function",
        lambda *given: calls.append(given[-1]) or descend(*given),
    )
    for fit, weight in zip(Network.train_many(learners, samples), alone, strict=True):
        assert torch.equal(fit.model.weight[2], weight)
    assert calls == [[5, 40], [300]]


def test_trials_start_apart_and_leave_the_global_generator_alone():
    state = torch.get_rng_state()
    weight = Network(steps=0).train(samples_of(4)).model.weight
    assert len(weight.unique()) == weight.numel() and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("activation", ["sign", "relu"])
def test_overflow_is_reported_for_its_own_trial(activation, monkeypatch):
    samples = samples_of(16, classes=0)
    samples.y[1] *= 1e30
    with pytest.warns(ConvergenceWarning, match="1 of 3 trials overflowed"):
        fit = Network(activation=activation, steps=5).fit(samples.x, samples.y)
    assert fit.converged.tolist() == [True, False, True] and fit.model.weight.isfinite().all()
    without_routines(monkeypatch)
    (weights,) = train_network(
        Network(activation=activation)._initial_network(samples), samples.x, samples.y, 0.05, 0, [5]
    )
    assert weights.isfinite().all(-1).tolist() == [True, False, True]


def test_masked_network_on_another_device(lazy_device):
    check_learner(Network([3, 2], "sign", steps=2, bits=8, masks=MASKS), XOR(), device=lazy_device)


@pytest.mark.cuda
@pytest.mark.parametrize("activation", ["sign", "sigmoid", "relu", "tanh"])
def test_cuda_equals_cpu(activation):
    check_learner(Network(activation=activation, steps=10), device="cuda")


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden": [0]},
        {"hidden": "wide"},
        {"activation": "gelu"},
        {"steps": -1},
        {"lr": 0},
        {"lam": -1},
        {"bits": 1},
        {"bits": 17},
        {"masks": [None]},
        {"masks": [[1], None]},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Network(**setting)


def test_a_fit_on_several_threads_equals_one_on_a_single_thread(monkeypatch):
    x, y = XOR().sample(20, (7,), torch.Generator().manual_seed(0))
    weights = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        weights.append(Network([4], steps=10).fit(x, y).model.weight)
    assert torch.equal(*weights)
