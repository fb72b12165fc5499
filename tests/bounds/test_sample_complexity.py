import math

import numpy as np
import pytest
from scipy import stats

from pacexp import InputError, bounds

SETTINGS = [(0.1, 0.05), (0.03, 1e-6), (0.4, 0.3)]


@pytest.mark.parametrize(
    "name", ["finite_class_m_uc", "finite_class_m_pac", "vc_markov_m_uc", "vc_classic_m"]
)
def test_sizes_match_the_reference_to_the_last_digit(reference, name):
    for arguments, value in reference(name):
        assert getattr(bounds, name)(**arguments) == getattr(bounds, name)(*arguments.values()) == int(value)


@pytest.mark.parametrize(("eps", "delta"), SETTINGS)
def test_each_size_is_the_least_at_which_its_bound_reaches_eps(eps, delta):
    growth, third_weight = ("halfspaces", 4), 6 / (3 * math.pi) ** 2
    sizes = [
        (bounds.finite_class_m_uc(500, eps, delta), lambda m: bounds.finite_class_gap(m, 500, delta)),
        (
            bounds.finite_class_m_pac(2**2000, eps, delta),
            lambda m: 2 * bounds.finite_class_gap(m, 2**2000, delta),
        ),
        (bounds.mdl_m(40, eps, delta), lambda m: 2 * bounds.mdl_gap(m, 40, delta)),
        (bounds.vc_classic_m(growth, eps, delta), lambda m: bounds.vc_classic_gap(m, growth, delta)),
        (bounds.srm_m(third_weight, growth, eps, delta), lambda m: 2 * bounds.srm_gap(m, 3, growth, delta)),
    ]
    for m, slack in sizes:
        assert slack(m) <= eps < slack(m - 1)


@pytest.mark.parametrize(("eps", "delta"), SETTINGS)
def test_the_markov_closed_form_is_enough(eps, delta):
    assert bounds.vc_markov_gap(bounds.vc_markov_m_uc(3, eps, delta), ("sauer", 3), delta) <= eps


def widths(m, delta):
    errors = np.arange(m)
    return stats.beta.isf(delta, errors + 1, m - errors) - errors / m


@pytest.mark.parametrize(("width", "delta"), [(0.2, 0.05), (0.1, 0.01), (0.02, 0.05)])
def test_held_out_rows_are_the_fewest_that_serve_every_error_count(width, delta):
    m = bounds.held_out_m(width, delta)
    assert widths(m, delta).max() <= width < widths(m - 1, delta).max()


def test_many_held_out_rows_are_rounded_up_a_little():
    m = bounds.held_out_m(0.005, 0.05)
    assert m > 20_000
    assert widths(m, 0.05).max() <= 0.005 < widths(int(m / 1.03), 0.05).max()


@pytest.mark.parametrize("percent", [0, 1, 10, 50])
def test_held_out_rows_at_a_known_error_rate(percent):
    def width(m):
        return widths(m, 0.05)[-(-percent * m // 100)]

    m = bounds.held_out_m(0.03, 0.05, percent / 100)
    assert width(m) <= 0.03 < width(m - 1)


@pytest.mark.parametrize("d", [2, 8, 40])
def test_below_the_realizable_lower_bound_the_best_learner_fails(d):
    eps, delta = 0.1, 0.1
    m = bounds.minimax_m(d, eps, delta, realizable=True) - 1

    def failure(light, mass):
        # Given how many examples fall on the light points, those points obey the no-free-lunch law.
        tails = [bounds.nfl_exact_tail(n, light, math.floor(eps * light / mass)) for n in range(m + 1)]
        return stats.binom.pmf(np.arange(m + 1), m, mass) @ tails

    assert max(failure(1, eps * 1.0001), failure(d - 1, 0.45)) > delta


@pytest.mark.parametrize("d", [1, 8, 200])
def test_below_the_agnostic_lower_bound_majority_votes_fail(d):
    eps, delta, rng = 0.1, 0.1, np.random.default_rng(0)
    m = bounds.minimax_m(d, eps, delta) - 1
    one_point = stats.binom(m, (1 + eps * 1.0001) / 2)
    votes = rng.multinomial(m, np.full(d, 1 / d), size=500)
    right = rng.binomial(votes, 0.7) + rng.uniform(-0.1, 0.1, votes.shape) > votes / 2
    # Where the family decides, its share is near 1, so that chance plays no part.
    family = (0.4 * (~right).mean(-1) > eps).mean()
    assert max(one_point.cdf((m - 1) // 2) + one_point.pmf(m / 2) / 2, family) > delta


def test_lower_bounds_scale_as_the_fundamental_theorem_says():
    def m(d, eps, realizable):
        return bounds.minimax_m(d, eps, 0.05, realizable)

    assert m(2000, 0.01, True) / m(1000, 0.01, True) == pytest.approx(2, rel=0.05)
    assert m(2000, 0.01, False) / m(1000, 0.01, False) == pytest.approx(2, rel=0.05)
    assert m(1000, 0.01, True) / m(1000, 0.02, True) == pytest.approx(2, rel=0.05)
    assert m(1000, 0.01, False) / m(1000, 0.02, False) == pytest.approx(4, rel=0.05)
    assert m(1000, 0.01, True) < m(1000, 0.01, False) < bounds.finite_class_m_pac(2**1000, 0.01, 0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.finite_class_m_uc(10, 0, 0.05), "eps must"),
        (lambda: bounds.mdl_m(10, 0.1, 1), "delta must"),
        (lambda: bounds.srm_m(1.5, ("sauer", 3), 0.1, 0.05), "weight must"),
        (lambda: bounds.held_out_m(0.1, 0.05, error_rate=2), "error_rate must"),
        (lambda: bounds.least_m(lambda m: 0.5, 0.1), "does not fall to 0.1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
