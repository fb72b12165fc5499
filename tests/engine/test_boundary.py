"""Users' distributions, learners, models and bounds cannot spoil the numbers of others, or their own."""

from dataclasses import dataclass

import pandas as pd
import pytest

from pacexp import InputError, bias_variance, learning_curve
from pacexp.bounds import bound
from pacexp.classes import Boxes, Halfspaces, PolynomialSigns, Thresholds
from pacexp.distributions import Distribution, TwoGaussians
from pacexp.learners import Fit, Learner, LeastSquares
from pacexp.models import Linear
from pacexp.testing import check_distribution


@dataclass(frozen=True)
class Miscounts(Distribution):
    at: int

    def sample(self, m, batch=(), generator=None):
        return TwoGaussians().sample(m + 5 * (m == self.at), batch, generator)


@pytest.mark.parametrize("at", [33, 10_000])
def test_a_sample_of_another_size_is_refused(at):
    with pytest.raises(InputError, match=rf"Miscounts.sample\({at},"):
        learning_curve(Miscounts(at), LeastSquares(), [33], 2)


def test_the_conformance_check_tries_many_sizes():
    with pytest.raises(AssertionError, match=r"sample\(33,"):
        check_distribution(Miscounts(33))


class Wiping(Linear):
    def forward(self, x):
        return super().forward(x.zero_())


class Vandal(Learner):
    def train(self, samples):
        samples.x.numpy()[:] = 0
        samples.y.neg_()
        return Fit(Wiping.of(samples.x[:, 0] + 1))


@bound(mode="HP")
def in_place(empirical_risk, x):
    empirical_risk += 1
    x *= 0
    return empirical_risk


def test_what_writes_to_its_inputs_changes_nothing_else():
    def run(learners, bounds):
        trials = learning_curve(
            TwoGaussians(2), learners, [16], 4, bounds=[*bounds, "margin"], test_size=50
        ).trials
        return trials[trials["learner"] == "LeastSquares"].select_dtypes("number").reset_index(drop=True)

    alone = run([LeastSquares()], [])
    pd.testing.assert_frame_equal(run([Vandal(), LeastSquares()], [in_place])[alone.columns], alone)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda samples: Fit(Linear.of(samples.x.mean((0, 1)))), "one model for each of the"),
        (lambda samples: Fit(Linear.of(samples.x[:1, 0].expand(7, -1))), "one model for each of the"),
        (lambda samples: Linear.of(samples.x[:, 0]), r"must return Fit\(model\).*not a Linear"),
        (lambda samples: Fit(samples.x[:, 0]), "not a Fit of a Tensor"),
    ],
)
def test_a_fit_must_hold_a_model_for_each_trial(result, message):
    class Mine(Learner):
        def train(self, samples):
            return result(samples)

    x, y = TwoGaussians(2).sample(8, batch=(3,))
    for run in (learning_curve, bias_variance):
        with pytest.raises(InputError, match=message):
            run(TwoGaussians(2), Mine(), [8], 3)
    with pytest.raises(InputError, match=message):
        Mine().fit(x, y)


@pytest.mark.parametrize("rules", [Halfspaces(5), PolynomialSigns(2, 5), Thresholds(), Boxes(2)])
def test_minimize_names_its_limit(rules):
    x, y = TwoGaussians(5).sample(8, batch=(1,))
    with pytest.raises(InputError, match="dim"):
        rules.minimize(x, y)
    with pytest.raises(InputError, match=r"x \(trials, m, dim\)"):
        rules.minimize(x[0], y[0])
