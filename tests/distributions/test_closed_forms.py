"""What the continuous classification distributions say of themselves, against their own samples.

Each comparison allows 5 standard errors; the false-alarm rate of the file is under 1e-3.
"""

import pickle

import pytest
import torch

from pacexp.distributions import (
    XOR,
    BallHalfspace,
    Circles,
    ConstantNoise,
    ESLMixture,
    GaussianMixture,
    KGaussians,
    Moons,
    TwoGaussians,
)
from pacexp.losses import LOSSES
from pacexp.models import Linear

TILTED = [[[2, 0.6, 0], [0.6, 1, 0.2], [0, 0.2, 1]], [[1, -0.3, 0], [-0.3, 0.5, 0], [0, 0, 3]]]
BINARY = [
    TwoGaussians(),
    TwoGaussians(dim=1, distance=1, prior=0.2),
    GaussianMixture([[0, 0, 0], [1, -1, 2]], [1, -1], TILTED, [0.7, 0.3]),
    GaussianMixture(covariances=[0.2, 1, 3]),
    ESLMixture(),
    Moons(),
    Circles(),
    XOR(),
    ConstantNoise(),
    ConstantNoise(eta=0.3),
    BallHalfspace(1, 0.2),
    BallHalfspace(2, 0.0, 0.1),
    BallHalfspace(6, 0.4, 0.2),
    BallHalfspace(20, 0.1, 0.05, profile="even"),
]


def sampled(distribution, m=40_000):
    return distribution.sample(m, generator=torch.Generator().manual_seed(0))


def halfspaces(distribution, count=4):
    values = torch.randn(
        count, sampled(distribution, 1)[0].shape[-1] + 1, generator=torch.Generator().manual_seed(1)
    )
    return Linear.of(2 * values[:, 1:].double(), values[:, 0].double())


def assert_mean(values, expected):
    values = values.double()
    error = values.std(-1) / values.shape[-1] ** 0.5 + 1 / values.shape[-1]
    assert ((values.mean(-1) - expected).abs() <= 5 * error).all()


@pytest.mark.parametrize("distribution", [*BINARY, KGaussians(), KGaussians(3, dim=1)], ids=repr)
def test_facts_posterior_and_bayes_risk_match_a_sample(distribution):
    x, y = sampled(distribution)
    assert_mean(x.square().sum(-1), distribution.facts()["mean_sq_norm"])
    assert_mean(distribution.bayes_rule(x) != y, distribution.bayes_risk())
    posterior = distribution.posterior(x)
    surprise = torch.nn.functional.one_hot(y.long().clamp_min(0), posterior.shape[-1]) - posterior
    assert_mean(torch.cat([surprise, surprise * x[:, :1], surprise * posterior], -1).T, 0)
    if distribution.task.classes == 2:
        assert_mean(
            -posterior.gather(-1, (y > 0).long()[:, None]).log().T, distribution.bayes_risk("logistic")
        )
        assert_mean(surprise[:, 1].square() * 4, distribution.bayes_risk("squared"))


@pytest.mark.parametrize("distribution", BINARY, ids=repr)
def test_exact_risks_match_a_sample_and_batched_equals_looped(distribution):
    (x, y), model = sampled(distribution), halfspaces(distribution)
    assert distribution.risk(model) is not None
    for name, loss in LOSSES.items():
        if (risk := distribution.risk(model, name)) is not None:
            assert_mean(loss(model(x), y), risk)
            looped = torch.stack([distribution.risk(model[index], name) for index in range(4)])
            torch.testing.assert_close(risk, looped, rtol=0, atol=1e-13)


@pytest.mark.parametrize("distribution", BINARY, ids=repr)
def test_samples_repeat_in_any_shape_and_after_pickling(distribution):
    copy = pickle.loads(pickle.dumps(distribution))
    (x, y), again = (
        each.sample(3, (2, 5), torch.Generator().manual_seed(0)) for each in (distribution, copy)
    )
    assert x.shape[:-1] == y.shape == (2, 5, 3) and x.dtype == y.dtype == torch.float32
    assert torch.equal(x, again[0]) and torch.equal(y, again[1]) and copy == distribution
    assert not torch.equal(x[0], x[1])


@pytest.mark.parametrize("distribution", [BINARY[0], BINARY[2], BINARY[-3], BINARY[-2]], ids=repr)
def test_the_hinge_risk_has_the_right_gradient(distribution):
    model = halfspaces(distribution, 1)[0]
    distribution.risk(model, "hinge").backward()
    for parameter in model.parameters():
        risks = []
        for step in (1e-4, -2e-4, 1e-4):
            parameter.data += step
            risks.append(distribution.risk(model, "hinge").item())
        assert parameter.grad.sum().item() == pytest.approx((risks[0] - risks[1]) / 2e-4, abs=1e-5)


def assert_same_risks_on(device):
    for distribution in (BINARY[0], BINARY[2], ConstantNoise(), BINARY[-2]):
        model, moved, x = (
            halfspaces(distribution),
            halfspaces(distribution).to(device),
            sampled(distribution, 4)[0],
        )
        torch.testing.assert_close(distribution.posterior(x.to(device)).cpu(), distribution.posterior(x))
        for loss in LOSSES:
            if (risk := distribution.risk(moved, loss)) is not None:
                assert risk.device.type == device.type
                torch.testing.assert_close(risk.cpu(), distribution.risk(model, loss))


@torch.no_grad()
def test_risks_stay_on_the_models_device(lazy_device):
    assert_same_risks_on(lazy_device)


@pytest.mark.cuda
def test_cuda_risks_equal_the_cpus():
    assert_same_risks_on(torch.device("cuda"))
