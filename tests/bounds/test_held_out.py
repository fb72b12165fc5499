"""The betting bound on held-out rows, and the disagreement bound."""

import numpy as np
import pytest
import torch
from scipy import stats

from pacexp import InputError, learning_curve
from pacexp.bounds import betting_upper, disagreement_bound, shipped_bounds
from pacexp.distributions import TwoGaussians
from pacexp.learners import HeldOut, LeastSquares
from pacexp.losses import Loss
from tests.bounds.trials import facts_of

CUT_HINGE = Loss("cut_hinge", lambda score, y: 1 + (1 - y * score).clamp(0, 20), range=(1, 21))


def limit(k, n, delta):
    return stats.beta.isf(delta, k + 1, n - k)


def test_betting_reads_each_trials_own_held_out_rows_whatever_their_number():
    losses = torch.rand(4, 30, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    held_out = torch.arange(30) >= torch.tensor([[10], [30], [25], [10]])
    facts = facts_of(TwoGaussians(), HeldOut(LeastSquares()), 30, 4)
    facts = facts.assuming(held_out=held_out, rescaled_losses=losses)
    alone = [
        betting_upper(x[rows], 0.05) if rows.any() else 1 for x, rows in zip(losses, held_out, strict=True)
    ]
    np.testing.assert_allclose(shipped_bounds()["held_out_betting"].evaluate(facts), alone)


def test_betting_holds_in_the_units_of_the_loss_and_beats_kl_far_below_the_cut():
    """A valid bound fails this with probability below 1e-6."""
    setting = TwoGaussians(dim=2), HeldOut(LeastSquares(), 0.5)
    trials = learning_curve(*setting, [400], 200, losses=["zero_one", CUT_HINGE]).trials
    upper = trials["cut_hinge/bound/held_out_betting"]
    assert (upper < trials["cut_hinge/test_risk"]).sum() <= stats.binom.isf(1e-6, 200, 0.05)
    assert (upper < trials["cut_hinge/bound/held_out_kl"]).all()
    assert "zero_one/bound/held_out_betting" not in trials


def test_disagreement_adds_two_binomial_limits_that_share_delta():
    value = shipped_bounds()["disagreement"](np.array([30, 500]), 500, np.array([120, 0]), 10_000, 0.01)
    np.testing.assert_allclose(value, [limit(30, 500, 0.009) + limit(120, 10_000, 0.001), 1])
    assert disagreement_bound(0.1, 0, 0, 0.05) == 1
    with pytest.raises(InputError, match="disagreements must not exceed inputs"):
        disagreement_bound(0.1, 11, 10, 0.05)


def test_disagreement_holds_where_the_triangle_inequality_is_exact():
    """h errs wherever g does, and on 5% of the inputs besides. The false-alarm rate is below 1e-6."""
    rng, trials, delta = np.random.default_rng(0), 5000, 0.3
    errors, differences = rng.binomial(200, 0.1, trials), rng.binomial(100_000, 0.05, trials)
    failures = (shipped_bounds()["disagreement"](errors, 200, differences, 100_000, delta) < 0.15).sum()
    assert delta / 2 * trials < failures <= stats.binom.isf(1e-6, trials, delta)
