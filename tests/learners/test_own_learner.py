"""A user's `train` runs as ordinary torch code, and gets the bounds that its model's family has."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.functional import softplus

from pacexp import InputError, certify, learning_curve, training_curve
from pacexp.classes import Halfspaces
from pacexp.distributions import Distribution, TwoGaussians
from pacexp.learners import Fit, HeldOut, Learner, Logistic, Mapped, Network
from pacexp.models import LayeredNetwork, Linear
from pacexp.testing import check_learner

GAUSSIANS = TwoGaussians(2)
X, Y = GAUSSIANS.sample(60, generator=torch.Generator().manual_seed(0))


@dataclass(frozen=True)
class Own(Learner):
    algorithm: Callable
    stated: Callable = lambda dim: {}

    def train(self, samples):
        return self.algorithm(samples)

    def facts(self, m, dim, task):
        return self.stated(dim)


def descend(model, x, y, steps=3):
    for _ in range(steps):
        model.zero_grad()
        softplus(-y * model(x).reshape(y.shape)).mean(-1).sum().backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= weight.grad
    return model


def batched(samples):
    model = descend(Linear(samples.x.shape[-1], batch=samples.x.shape[:1]), samples.x, samples.y)
    return Fit(model, facts={"loss_after": softplus(-samples.y * model(samples.x)).mean(-1)})


def chain(dim, unit=nn.ReLU, outputs=1):
    return nn.Sequential(nn.Linear(dim, 3), unit(), nn.Linear(3, outputs))


def single(build):
    return lambda samples: Fit(descend(build(samples.x.shape[-1]), samples.x[0], samples.y[0]))


def listed(build):
    return lambda s: Fit([descend(build(x.shape[-1]), x, y) for x, y in zip(s.x, s.y, strict=True)])


def relu_shape(dim):
    return {"architecture": LayeredNetwork([dim, 3, 1], "relu")}


def applying(result):
    return set(result.audit["bound"][result.audit["verdict"] != "not_applicable"])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_autograd_is_on_and_the_fit_is_detached(mode):
    with mode():
        fit = Own(batched).fit(X, Y)
    torch.testing.assert_close(fit.model.weight, descend(Linear(2), X, Y).weight)
    assert not fit.facts["loss_after"].requires_grad and fit.model.weight.grad is None


def test_it_trains_inside_wrappers_trajectories_and_certify():
    class Watched(Own):
        last_step = 2

        def trajectory(self, samples, steps):
            start = Linear(2, batch=samples.x.shape[:1])
            return [Fit(descend(copy.deepcopy(start), samples.x, samples.y, step)) for step in steps]

    for learner in (HeldOut(Own(batched)), Mapped(torch.tanh, Own(batched))):
        assert (learner.fit(X, Y).model.predict(X) == Y).float().mean() > 0.7
    curve = training_curve(GAUSSIANS, Watched(batched), 64, 3, steps=[0, 2], bounds=["margin"])
    start, end = curve.where(quantity="test_risk").summary["mean"]
    assert end < 0.3 < start and applying(curve) == {"margin"}
    rows = certify(X.numpy(), Y.numpy(), Own(batched)).documents["certificate"]["training_bounds"]
    assert "hypergeometric_vc" in {row["bound"] for row in rows if row["upper"] is not None}


def test_a_built_in_train_can_be_called_from_ones_own():
    fit = Own(lambda samples: Logistic().train(samples)).fit(X, Y)
    assert torch.equal(fit.model.weight, Logistic().fit(X, Y).model.weight)


@pytest.mark.parametrize(
    "algorithm",
    [
        single(lambda dim: nn.Linear(dim, 1)),
        listed(lambda dim: chain(dim, nn.GELU)),
        lambda s: Fit(Linear.of(torch.randn(len(s.x), 2) + np.random.randn())),
    ],
)
def test_global_draws_depend_only_on_the_trials_own_seed(algorithm):
    def risks(trials):
        result = learning_curve(GAUSSIANS, Own(algorithm), [8], trials, bounds=[], test_size=500)
        return result.trials["zero_one/test_risk"].to_numpy()

    state = torch.get_rng_state()
    many = risks(5)
    assert np.allclose(many[:3], risks(3), 0, 1e-9) and len(set(many)) > 3
    assert torch.equal(state, torch.get_rng_state())


def test_trials_that_draw_nothing_or_seed_themselves_share_one_call():
    calls = []

    def seeded(samples):
        calls.append(len(samples.x))
        return Fit(
            Linear.of(torch.stack([torch.randn(2, generator=torch.manual_seed(s)) for s in samples.seeds]))
        )

    Own(seeded).fit(X.expand(4, -1, -1), Y.expand(4, -1))
    assert calls == [4]


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.Linear(2, 1, bias=False),
        lambda: nn.Sequential(nn.Linear(2, 2), nn.LogSoftmax(-1)),
        lambda: nn.Sequential(nn.Dropout(), chain(2, nn.Tanh, 2)),
        lambda: nn.Sequential(chain(2), nn.ReLU(), nn.Linear(1, 1)),
        lambda: nn.Sequential(chain(2), nn.Tanh(), nn.Linear(1, 1)),
    ],
)
def test_a_plain_module_keeps_its_scores(build):
    torch.manual_seed(0)
    module = build()
    scores = Own(lambda samples: Fit(module)).fit(X, Y).model(X)
    outputs = module(X)
    expected = outputs[:, 1] - outputs[:, 0] if outputs.shape[1] == 2 else outputs[:, 0]
    torch.testing.assert_close(scores.float(), expected)


def test_a_learner_of_plain_modules_passes_the_checks():
    check_learner(Own(single(chain), relu_shape), GAUSSIANS)


def test_one_module_may_not_serve_several_trials():
    module = nn.Linear(2, 1)
    with pytest.raises(InputError, match="same module"):
        Own(lambda samples: Fit(module)).fit(X.expand(2, -1, -1), Y.expand(2, -1))


HALFSPACE_BOUNDS = ["hypergeometric_vc", "margin", "pac_bayes"]


def bound_columns(learner, names=HALFSPACE_BOUNDS):
    trials = learning_curve(GAUSSIANS, learner, [40], 4, bounds=names).trials
    return trials[[f"zero_one/bound/{name}" for name in names]]


@pytest.mark.parametrize("stated", [lambda dim: {}, lambda dim: {"hypothesis_class": Halfspaces(dim)}])
def test_any_halfspace_gets_the_built_in_learners_bounds_whatever_norm_it_reports(stated):
    def logistic(samples):
        return Fit(Logistic().train(samples).model, facts={"w_norm": torch.zeros(len(samples.x))})

    pd.testing.assert_frame_equal(bound_columns(Own(logistic, stated)), bound_columns(Logistic()))


def test_a_bias_that_comes_and_goes_with_the_sample_changes_no_family():
    def moody(samples):
        weight, bias = samples.x[:, 0], samples.x[:, 1, 0].relu()
        return Fit(Linear.of(weight, bias if bias.any() else None))

    def steady(samples):
        return Fit(Linear.of(samples.x[:, 0], samples.x[:, 1, 0].relu()))

    def alone(samples):
        torch.rand(())  # A draw has each trial fitted alone.
        return moody(samples)

    expected = bound_columns(Own(steady))
    for algorithm in (moody, alone):
        pd.testing.assert_frame_equal(bound_columns(Own(algorithm)), expected)


def test_a_claim_about_the_algorithm_is_not_read_as_one_about_all_halfspaces():
    learner = Own(batched, lambda dim: {"exact_erm": True})
    assert not applying(learning_curve(GAUSSIANS, learner, [8], 2, bounds=["vc_excess"]))


def test_a_declared_network_gets_the_built_in_learners_bounds():
    network, names = Network([3], "relu", steps=3), ["hypergeometric_vc", "finite_class", "occam_binomial"]
    own = Own(lambda samples: Fit(network.train(samples).model), relu_shape)
    pd.testing.assert_frame_equal(bound_columns(own, names), bound_columns(network, names))
    plain = Own(listed(chain), lambda dim: {"architecture": chain(dim)})
    assert applying(learning_curve(GAUSSIANS, plain, [8], 2, bounds=names)) == set(names)


def hooked(dim):
    module = chain(dim)
    module.register_forward_hook(lambda *arguments: arguments[-1].sin())
    return module


@pytest.mark.parametrize(
    ("build", "declared", "message"),
    [
        (lambda dim: chain(dim, nn.Tanh), LayeredNetwork([2, 3, 1], "relu"), "with tanh units, and not"),
        (chain, LayeredNetwork([2, 2, 1], "relu"), r"not \[2, 2, 1\]"),
        (chain, LayeredNetwork([2, 3, 1], "relu", [[[1, 0]] * 3, None]), "edges that are not declared"),
        (lambda dim: chain(dim).double(), LayeredNetwork([2, 3, 1], "relu"), "float64"),
        (hooked, LayeredNetwork([2, 3, 1], "relu"), "it is a ModuleModel"),
        (lambda dim: nn.Linear(dim, 1), Linear(2, bias=False), "it has a bias"),
        (chain, [2, 3, 1], "must declare"),
    ],
)
def test_a_model_outside_the_declaration_is_refused(build, declared, message):
    learner = Own(lambda samples: Fit(build(2)), lambda dim: {"architecture": declared})
    with pytest.raises(InputError, match=message):
        learning_curve(GAUSSIANS, learner, [8], 2, bounds=[])


@dataclass(frozen=True)
class Coins(Distribution):
    """Labels and inputs are independent fair coins, so every rule has risk 1/2."""

    def sample(self, m, batch=(), generator=None):
        flips = 2.0 * torch.randint(2, (*batch, m, 2001), generator=generator) - 1
        return flips[..., 1:], flips[..., 0]


def best_feature(samples):
    return nn.functional.one_hot((samples.y[..., None] * samples.x).sum(-2).argmax(-1), 2000).float()


def best_edge(samples):
    networks = [
        LayeredNetwork([2000, 1], "sign", [nn.functional.pad(row, (0, 1))[None]])
        for row in best_feature(samples)
    ]
    for network in networks:
        network.weight.data.fill_(1)
    return Fit(networks)


@pytest.mark.parametrize(
    ("learner", "bounded"),
    [
        (Own(lambda samples: Fit(Linear.of(best_feature(samples)))), True),
        (Own(best_edge), False),
        (Own(best_edge, lambda dim: {"architecture": LayeredNetwork([dim, 1], "sign")}), True),
    ],
)
def test_a_graph_or_a_feature_picked_from_the_sample_gets_no_false_bound(learner, bounded):
    result = learning_curve(Coins(), learner, [12], 10, test_size=400)
    assert result.trials["zero_one/empirical_risk"].mean() < 0.1
    assert bool(applying(result)) == bounded and "violated" not in set(result.audit["verdict"])
    assert (result.trials.filter(like="/bound/") >= 0.5).all(axis=None)


def test_the_near_miss_gives_the_line_that_declares_the_network():
    result = learning_curve(GAUSSIANS, {"mine": Own(single(chain)), "other": Logistic()}, [8], 2)
    (line,) = (line for line in repr(result).replace("\n", " ").split("Near miss ") if "architecture" in line)
    assert line.startswith("for 'mine'") and "{'architecture': LayeredNetwork([dim, 3, 1], 'relu')}" in line


def test_float32_layers_train_on_a_table_and_are_certified_without_held_out_rows():
    result = certify(X.double().numpy(), Y.numpy(), Own(single(chain), relu_shape), holdout=0)
    rows = result.documents["certificate"]["training_bounds"]
    assert "hypergeometric_vc" in {row["bound"] for row in rows if row["upper"] is not None}


def test_a_trial_that_diverged_gets_trivial_margin_bounds_and_spoils_no_other():
    def first_diverges(samples):
        weight = (samples.y[..., None] * samples.x).mean(-2)
        weight[0] = torch.nan
        return Fit(Linear.of(weight))

    trials = learning_curve(GAUSSIANS, Own(first_diverges), [400], 2, test_size=50).trials
    diverged, sound = trials.filter(regex="bound/.*(margin|pac_bayes)").to_numpy()
    assert diverged.min() >= 1 > sound.min()
