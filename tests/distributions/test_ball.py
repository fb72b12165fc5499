import math

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from pacexp._core.errors import InputError
from pacexp.classes import Boxes, Halfspaces
from pacexp.distributions import BallHalfspace
from pacexp.models import Linear


def halfspace(dim, along, across, b):
    w = torch.zeros(dim, dtype=torch.float64)
    w[0], w[-1] = along, across
    return Linear.of(w, w.new_tensor(b))


@pytest.mark.parametrize(
    ("dim", "margin"),
    [(1, 0.3), (2, 0.0), (2, 0.36), (2, 0.37), (5, 0.1), (50, 0.5), (3000, 0.9), (3, 0.999)],
)
def test_samples_are_uniform_and_keep_the_radius_and_margin(dim, margin):
    """False-alarm rate: 2e-5 a case."""
    count = 300_000 // max(dim, 30)
    x, y = BallHalfspace(dim, margin).sample(count, generator=torch.Generator().manual_seed(0))
    x = x.double()
    assert (x.norm(dim=-1) <= 1).all() and (y * x[:, 0] >= margin).all()

    grid = np.linspace(margin, 1, 200_001)[:-1]
    density = ((1 - grid**2) / (1 - margin**2)) ** ((dim - 1) / 2)
    law = integrate.cumulative_trapezoid(density, initial=0)
    assert stats.kstest(np.interp(x[:, 0].abs(), grid, law / law[-1]), "uniform").pvalue > 1e-5
    if dim > 1:
        volume_within = (x[:, 1:].norm(dim=-1) / (1 - x[:, 0] ** 2).sqrt()) ** (dim - 1)
        assert stats.kstest(volume_within, "uniform").pvalue > 1e-5


@pytest.mark.parametrize("dim", [2, 3, 10, 1000])
@pytest.mark.parametrize("angle", [1e-4, 0.3, 1.5, 3.0])
def test_without_a_margin_the_risk_is_the_angle_over_pi(dim, angle):
    risk = BallHalfspace(dim, 0.0, noise=0.1).risk(halfspace(dim, math.cos(angle), math.sin(angle), 0.0))
    assert risk.item() == pytest.approx(0.1 + 0.8 * angle / math.pi, abs=1e-8)


@pytest.mark.parametrize(
    ("dim", "margin", "profile"),
    [(2, 0.1, "ball"), (3, 0.0, "even"), (5, 0.1, "ball"), (400, 0.2, "ball"), (400, 0.05, "even")],
)
def test_the_risk_equals_a_fine_sum_over_slices(dim, margin, profile):
    t = margin + (1 - margin) * (np.arange(200_000) + 0.5) / 200_000
    mass = (1 - t**2) ** ((dim - 1) / 2 if profile == "ball" else 0)
    for along, across, b in [(1.0, 3.0, 0.15), (-0.3, 1.0, -0.5), (1.0, 0.2, 0.22)]:
        cuts = (-(along * t + [[b], [-b]]) / (across * np.sqrt(1 - t**2))).clip(-1, 1)
        expected = special.betainc(dim / 2, dim / 2, (1 + cuts) / 2).mean(0) @ mass / mass.sum()
        risk = BallHalfspace(dim, margin, profile=profile).risk(halfspace(dim, along, across, b))
        assert risk.item() == pytest.approx(expected, abs=5e-8)


def test_degenerate_rules_have_their_exact_risks():
    ball = BallHalfspace(3, 0.2, profile="even")
    for (along, b), wrong in {(0, 0): 0.5, (0, -2): 0.5, (1, 0.2): 0, (-1, 0): 1, (1, 0.6): 0.25}.items():
        assert ball.risk(halfspace(3, along, 0, b)).item() == pytest.approx(wrong, abs=1e-10)
    assert ball.risk(Linear(3), "hinge").item() == pytest.approx(1)
    assert ball.risk(halfspace(3, 1, 0, 0), "hinge").item() == pytest.approx(0.4)


def test_a_risk_far_below_the_accuracy_is_zero():
    assert BallHalfspace(1000, 0.3).risk(halfspace(1000, 1, 0.5, 0)).item() == 0


def test_the_margin_is_a_fact_only_without_noise():
    assert BallHalfspace(margin=0.2).facts()["margin"] == 0.2
    assert "margin" not in BallHalfspace(margin=0.2, noise=0.01).facts() | BallHalfspace(margin=0).facts()


def test_halfspaces_reach_the_noise_and_other_classes_are_not_known():
    ball = BallHalfspace(2, noise=0.1)
    assert ball.best_risk(Halfspaces(2)) == ball.best_risk(Halfspaces(2, bias=False)) == 0.1
    assert ball.best_risk(Boxes(2)) is None and ball.best_risk(Halfspaces(2), "hinge") is None


@pytest.mark.parametrize("bad", [{"dim": 0}, {"margin": 1}, {"noise": 0.6}, {"profile": "sphere"}])
def test_bad_input_names_its_key(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        BallHalfspace(**bad)
