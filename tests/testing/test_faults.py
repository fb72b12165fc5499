"""Each check of `pacexp.testing` catches a component that has that one fault.

The samples are seeded, and each statistical fault is many times the check's allowance.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch import nn

from pacexp.bounds import bound, shipped_bounds
from pacexp.classes import AllFunctions
from pacexp.distributions import Distribution, Nodes, TwoGaussians
from pacexp.learners import ERM, Fit, Learner, ModuleLearner
from pacexp.models import Linear
from pacexp.testing import check_bound, check_distribution, check_learner


def mean_difference(samples):
    return (samples.y[..., None] * samples.x).mean(-2)


@dataclass(frozen=True)
class Halfspace(Learner):
    weight: Callable = mean_difference
    model: type = Linear
    spoil: Callable = lambda fit: fit

    def train(self, samples):
        weight = self.weight(samples)
        return self.spoil(Fit(self.model.of(weight)))


class SharesWrongly(Halfspace):
    @classmethod
    def train_many(cls, learners, samples):
        return [each.train(replace(samples, y=-samples.y)) for each in learners]


class Unregistered(Linear):
    """Holds a tensor that is neither a parameter nor a buffer."""

    @classmethod
    def of(cls, weight):
        model = super().of(weight)
        model.offset = weight.sum(-1, keepdim=True)
        return model

    def forward(self, x):
        return super().forward(x) + self.offset


class Unsaved(Unregistered):
    @classmethod
    def of(cls, weight):
        model = super().of(weight)
        model.register_buffer("offset", vars(model).pop("offset"), persistent=False)
        return model


class Misconfigured(Linear):
    def config(self):
        return super().config() | {"dim": 9}


def class_means(samples):
    positive, negative = ((samples.y == label).float()[..., None] for label in (1, -1))
    return (positive * samples.x).sum(1) / positive.sum(1) - (negative * samples.x).sum(1) / negative.sum(1)


CALLS = itertools.count(1)
LEARNERS = {
    "differs when fitted alone": Halfspace(lambda s: mean_difference(s) / len(s.x)),
    "keeps state": Halfspace(lambda s: mean_difference(s) * next(CALLS)),
    "draws without `samples.seeds`": Halfspace(
        lambda s: mean_difference(s) + np.random.default_rng().random()
    ),
    "changed its sample": Halfspace(lambda s: s.x.mul_(s.y[..., None]).mean(-2)),
    "m = 1: scores must be finite": Halfspace(class_means),
    "m < d: raised": Halfspace(
        lambda s: mean_difference(s) * (s.x.shape[-1] < 5 or s.x.shape[1] > 3 or None)
    ),
    "must return a Fit": Halfspace(spoil=lambda fit: fit.model),
    "batch_shape must be": Halfspace(spoil=lambda fit: replace(fit, model=fit.model[0])),
    "converged must be": Halfspace(spoil=lambda fit: replace(fit, converged=fit.converged.all())),
    "needs a trial axis": Halfspace(spoil=lambda fit: replace(fit, facts={"size": torch.tensor(1)})),
    "known before the data": Halfspace(spoil=lambda fit: replace(fit, facts={"radius": fit.converged})),
    "train_many and forward_many differ": SharesWrongly(),
    "is not trial 2": Halfspace(model=Unregistered),
    "rebuilt from its state_dict": Halfspace(model=Unsaved),
    "size mismatch": Halfspace(model=Misconfigured),
    "dimension 1.* pass a distribution": ERM(AllFunctions(8)),
    "not an instance": Halfspace,
}


@pytest.mark.parametrize("finding", LEARNERS)
def test_faulty_learner(finding):
    with pytest.raises(AssertionError, match=finding):
        check_learner(LEARNERS[finding])


def test_a_stray_cpu_tensor_is_caught_only_on_another_device(lazy_device):
    check_learner(Halfspace(), device=lazy_device)
    stray = Halfspace(lambda s: mean_difference(s) + torch.ones(s.x.shape[-1]))
    check_learner(stray)
    with pytest.raises(AssertionError, match="on the device lazy"):
        check_learner(stray, device=lazy_device)


def test_a_learner_is_checked_only_on_the_settings_it_accepts():
    check_learner(ModuleLearner(lambda: nn.Linear(3, 1), steps=2))


class Step(Distribution):
    """x is uniform on [−1, 1], and y is its sign, flipped with probability 0.1."""

    def sample(self, m, batch=(), generator=None):
        x = 2 * torch.rand(*batch, m, 1, generator=generator) - 1
        return x, x[..., 0].sign() * (torch.rand(*batch, m, generator=generator) - 0.1).sign()

    def posterior(self, x):
        return torch.cat([0.5 - 0.4 * x.sign(), 0.5 + 0.4 * x.sign()], -1)

    def facts(self):
        return {"radius": 1.0, "mean_sq_norm": 1 / 3}

    def nodes(self):
        x = (torch.arange(1000.0)[:, None] + 0.5) / 500 - 1
        return Nodes(x, torch.tensor([[-1.0], [1.0]]).expand(2, 1000), self.posterior(x).T.double() / 1000)


def repeated(self, m, batch=(), generator=None):
    x, y = Step().sample(m, (), generator)
    return x.expand(*batch, m, 1), y.expand(*batch, m)


def fresh_entropy(self, m, batch=(), generator=None):
    x = torch.from_numpy(np.random.default_rng().uniform(-1, 1, (*batch, m, 1)))
    return x, x[..., 0].sign()


def one_batch_axis(self, m, batch=(), generator=None):
    return Step().sample(m, batch[:1], generator)


DISTRIBUTIONS = {
    "randomness of its own": {"sample": fresh_entropy},
    "different seeds": {"sample": lambda _, m, batch, generator: Step().sample(m, batch, torch.Generator())},
    "every trial of a batch": {"sample": repeated},
    "must give x of shape": {"sample": one_batch_axis},
    "radius is 0.99": {"facts": lambda _: {"radius": 0.99}},
    "mean_sq_norm is 0.3": {"facts": lambda _: {"mean_sq_norm": 0.3}},
    "margin is 0.01": {"facts": lambda _: {"margin": 0.01}},
    "sum to 1": {"posterior": lambda _, x: 2 * Step().posterior(x)},
    "posterior: the implied mean": {"posterior": lambda _, x: 0.05 + 0.9 * Step().posterior(x)},
    "zero_one Bayes risk": {"bayes_risk": lambda _, loss: 0.12},
    "bayes_rule must attain": {"bayes_rule": lambda _, x: (x[..., 0] - 0.1).sign()},
    "exact zero_one risk": {"risk": lambda _, model, loss: torch.full(model.batch_shape, 0.05)},
    "risk over the nodes": {"nodes": lambda _: replace(Step().nodes(), x=-Step().nodes().x)},
}


def test_the_distribution_without_faults_passes():
    check_distribution(Step())


@pytest.mark.parametrize("finding", DISTRIBUTIONS)
def test_faulty_distribution(finding):
    with pytest.raises(AssertionError, match=finding):
        check_distribution(type("Faulty", (Step,), DISTRIBUTIONS[finding])())


def test_an_exact_risk_that_stays_on_the_cpu_is_caught(lazy_device):
    class OnTheCPU(TwoGaussians):
        def risk(self, model, loss="zero_one"):
            return super().risk(model.cpu(), loss)

    with pytest.raises(AssertionError, match="must be on lazy"):
        check_distribution(OnTheCPU(), device=lazy_device)


def test_a_wrong_exact_risk_of_the_learners_own_model_is_caught():
    faulty = type("Faulty", (Step,), DISTRIBUTIONS["exact zero_one risk"])
    with pytest.raises(AssertionError, match="exact zero_one risk of a Linear"):
        check_learner(Halfspace(), faulty())


BOUNDS = {
    "fails in .* of 200 trials": bound(mode="HP")(lambda empirical_risk, m: empirical_risk + 1 / m),
    "the mean of test_risk": bound(mode="EXP")(lambda empirical_risk: empirical_risk),
    "on the wrong side": bound(mode="LOW")(lambda: 0.4),
    "depends on the other trials": bound(mode="HP")(lambda errors: np.full(len(errors), 1.0 + len(errors))),
    "shrinks when δ does": bound(mode="HP")(lambda delta: 100 + np.log(delta)),
    "gave NaN": bound(mode="HP")(lambda: np.nan),
    "one number a trial": bound(mode="HP")(lambda y: np.abs(y)),
    "does not apply here: needs nonsense": bound(mode="HP")(lambda nonsense: 1.0),
    "with the decorator": shipped_bounds()["vc_classic"].formula,
}


@pytest.mark.parametrize("finding", BOUNDS)
def test_faulty_bound(finding):
    with pytest.raises(AssertionError, match=finding):
        check_bound(BOUNDS[finding], Halfspace(), TwoGaussians(), sizes=[16])
