"""Sizes that no machine could hold are refused in one line, before anything of that size is built."""

from dataclasses import dataclass, fields

import pytest
import torch

from pacexp import InputError, draw_test, draw_training
from pacexp.classes import PolynomialFunctions
from pacexp.distributions import (
    Distribution,
    GaussianMixture,
    LinearGaussian,
    NoisyPolynomial,
    NoisySine,
    PolynomialTarget,
    TwoGaussians,
    base,
    registered,
)
from pacexp.models import Linear

HUGE = 10**12
SYNTHETIC = [cls for name, cls in registered().items() if name not in ("pool", "table")]


@dataclass
class Images(Distribution):
    """A user's distribution, which cannot be hashed and does not state its dimension."""

    def sample(self, m, batch=(), generator=None):
        return torch.rand(*batch, m, 5, 50, generator=generator), torch.ones(*batch, m)


@pytest.mark.parametrize("cls", [*SYNTHETIC, Images])
def test_a_huge_sample_or_batch_is_refused(cls):
    for call in (
        lambda: cls().sample(HUGE),
        lambda: cls().sample(m=1e12),
        lambda: draw_test(cls(), HUGE),
        lambda: draw_training(cls(), HUGE, 1),
    ):
        with pytest.raises(InputError, match=f"^{cls.__name__}: a sample of {HUGE:,} examples needs"):
            call()
    with pytest.raises(InputError, match=f"a batch of {HUGE:,} samples of size 3 needs"):
        cls().sample(3, batch=(10**6, 10**6))


def test_the_limit_is_the_free_memory(monkeypatch):
    monkeypatch.setattr(base, "free_host_memory", lambda: 40_000 * 251 * 4)
    assert len(Images().sample(40_000)[0]) == 40_000
    with pytest.raises(InputError, match="GB is free"):
        Images().sample(40_001)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((-1,), "m must"), ((2.5,), "m must"), ((2, 3), "batch must"), ((2, [-1]), "batch")],
)
def test_a_malformed_size_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        TwoGaussians().sample(*arguments)


@pytest.mark.parametrize(
    ("cls", "name"),
    [
        (cls, each.name)
        for cls in SYNTHETIC
        for each in fields(cls)
        if each.name in ("dim", "points", "classes", "side", "total")
    ],
)
def test_a_huge_dimension_or_support_is_refused(cls, name):
    with pytest.raises(InputError, match=f"^{name}"):
        cls(**{name: HUGE})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: NoisyPolynomial([1.0] * 10**6), "coefficients .* at most 4,097, not 1,000,000"),
        (lambda: PolynomialTarget([0.5] * 10**6), "roots .* at most 4,096"),
        (lambda: NoisySine().best_risk(PolynomialFunctions(10**6)), "degree"),
        (lambda: GaussianMixture(labels=[0, 1, HUGE]), "labels: a mixture of"),
    ],
)
def test_a_huge_degree_or_class_index_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize("distribution", [LinearGaussian(dim=3), NoisySine()])
def test_a_linear_model_of_another_dimension_has_no_regression_risk(distribution):
    with pytest.raises(InputError, match="the model takes 2 inputs"):
        distribution.risk(Linear(dim=2))


def test_a_sampler_may_ask_its_parent_for_more_than_it_returns():
    class Thinned(TwoGaussians):
        def sample(self, m, batch=(), generator=None):
            x, y = super().sample(10 * m, batch, generator)
            return x[..., ::10, :], y[..., ::10]

    assert draw_test(Thinned(), 1000)[0].shape == (1000, 5)
    with pytest.raises(InputError, match="Thinned: a sample of"):
        Thinned().sample(HUGE)
