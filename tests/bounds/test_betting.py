import math

import mpmath
import numpy as np
import pytest
import torch
from scipy import stats

from pacexp._core.errors import InputError
from pacexp.bounds import betting_upper, clopper_pearson_upper, kl_inverse
from pacexp.distributions import BallHalfspace
from pacexp.learners import SoftSVM


def capital(losses, mu):
    """Return the mean capital as the theorem writes it, in mpmath's working precision."""
    values, repeats = np.unique(losses, return_counts=True)
    mu = mpmath.mpf(mu)
    products = (
        mpmath.fprod(
            (1 + 0.9 / 2**j * (mu - x) / (1 - mu)) ** int(n) for x, n in zip(values, repeats, strict=True)
        )
        for j in range(10)
    )
    return mpmath.fsum(products) / 10


SAMPLES = {
    "one zero": [0.0],
    "one loss": [0.3],
    "zeros": np.zeros(50),
    "constant": np.full(200, 0.7),
    "nearly all ones": [0.0, 0.5] + [1.0] * 30,
    "uniform": np.random.default_rng(0).random(40),
    "tiny": np.random.default_rng(1).random(40) * 1e-9,
    "a million": np.tile([0, 0.1, 0.25, 1], 250_000),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_limit_is_the_root_rounded_up(name):
    losses, deltas = SAMPLES[name], [1e-20] if name == "a million" else [1 - 1e-3, 0.05, 1e-20, 1e-300]
    with mpmath.workdps(50):
        for delta in deltas:
            limit = betting_upper(losses, delta)
            assert limit == 1 or capital(losses, limit) >= 1 / mpmath.mpf(delta)
            assert capital(losses, limit * (1 - 1e-9)) < 1 / mpmath.mpf(delta)


@pytest.mark.parametrize("n", [1, 1000])
def test_losses_of_one_give_one(n):
    assert betting_upper(np.ones(n), 0.05) == 1


def test_rows_and_deltas_broadcast_and_order_does_not_matter():
    losses = torch.rand(3, 20, generator=torch.Generator().manual_seed(0))
    losses[2] = 1
    alone = [[betting_upper(row.flip(0), delta) for row in losses] for delta in (0.1, 0.01)]
    np.testing.assert_allclose(betting_upper(losses, [[0.1], [0.01]]), alone, rtol=1e-12)


@pytest.mark.parametrize("losses", [[], 0.5, [0.5, 1.01], [-0.1], [math.nan]])
def test_bad_losses_are_refused(losses):
    with pytest.raises(InputError, match="losses must"):
        betting_upper(losses, 0.05)


def test_on_the_zero_one_loss_it_is_above_the_exact_limit():
    errors = np.arange(41)
    assert (
        betting_upper(np.arange(40) < errors[:, None], 0.05) >= clopper_pearson_upper(errors, 40, 0.05)
    ).all()


@pytest.mark.parametrize(("a", "b", "n"), [(0.05, 1, 30), (0.2, 0.2, 100), (30, 10, 100), (1, 0.1, 5)])
def test_it_covers_the_mean(a, b, n):
    """A valid limit fails this with probability below 1e-6."""
    delta, trials = 0.3, 1000
    limits = betting_upper(np.random.default_rng(2).beta(a, b, (trials, n)), delta)
    assert (limits < a / (a + b)).sum() <= stats.binom.isf(1e-6, trials, delta)


def test_it_beats_kl_on_a_hinge_loss_far_below_its_cut():
    torch.manual_seed(0)
    ball = BallHalfspace(dim=10, noise=0.1, profile="even")
    x, y = ball.sample(400_000)
    hinge = (1 - y * SoftSVM().fit(*ball.sample(1024)).model(x)).detach().clamp(0, 20).double().numpy()
    losses = np.random.default_rng(0).choice(hinge, (300, 1000)) / 20
    assert hinge.mean() == pytest.approx(0.365, abs=0.003)
    assert 20 * betting_upper(losses, 0.05).mean() == pytest.approx(0.488, abs=0.003)
    assert 20 * kl_inverse(losses.mean(1), math.log(20) / 1000).mean() == pytest.approx(0.612, abs=0.003)
