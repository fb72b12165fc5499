"""Shifted PAC-Bayes and the bounds with a reference rule, recomputed from the models' scores alone."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from scipy import special, stats

from pacexp import InputError, learning_curve
from pacexp.bounds import hypergeometric_vc, least_of, pac_bayes_kl, shipped_bounds
from pacexp.bounds.linear_pac_bayes import _BINS_A_SIDE, _losses, margin_bins, scales_to_try
from pacexp.distributions import BallHalfspace, Distribution, TwoGaussians
from pacexp.learners import HardSVM, Logistic, Network, SoftSVM
from tests.bounds.trials import facts_of

REFITTING = ["reference_rule", "pac_bayes_learnt_prior", "reference_pac_bayes"]
THETAS, ETAS = [0, 0.5, 1, 1.5, 2, 2.5, 3], [2 ** (power / 2) for power in range(2, 17)]
MAIN = BallHalfspace(10, 0.1, 0.1, profile="even")


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def value(name, facts):
    return shipped_bounds()[name].evaluate(facts)


def least_shifted(margins, charged, delta, cosine=None):
    """By a search over every θ, η and a fine grid of μ, with no histogram."""
    mu, etas = np.exp2(np.arange(-24, 193) / 24), [0] if cosine is None else ETAS
    KL = np.min([(mu - eta * (cosine or 0)) ** 2 + eta**2 * (1 - (cosine or 0) ** 2) for eta in etas], 0) / 2
    level, found = delta / len(THETAS) / len(etas), []
    for theta in THETAS:
        gibbs = (special.ndtr(theta - mu[:, None] * margins) * charged).mean(-1)
        found.append(pac_bayes_kl(gibbs, len(margins), KL, level).min() / special.ndtr(theta))
    return min(found)


@pytest.mark.parametrize(
    "learner",
    [Logistic(0.01), SoftSVM(0.01, bias="none"), SoftSVM(0.01, kernel="poly", degree=2, gamma=0.5)],
    ids=["logistic", "svm", "kernel"],
)
def test_each_bound_is_its_theorem_at_nearly_the_best_parameters(learner):
    m, n, delta = 302, 227, 0.02
    facts = facts_of(TwoGaussians(dim=2, distance=3.5), learner, m, delta=delta)
    x, y = facts["x"][0].double(), facts["y"][0].numpy()
    gram = facts["feature_map"].gram(x).numpy()
    h, g = (facts[name](x)[0].double().numpy() for name in ("model", "reference_model"))
    # Both weights lie in the span of the features, so w·g = hᵀK⁺g.
    inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
    cosine = h @ inverse @ g / math.sqrt((h @ inverse @ h) * (g @ inverse @ g))
    assert facts["reference_cosine"].item() == pytest.approx(cosine, abs=1e-5) and cosine < 0.9999
    margins = y * h / np.sqrt(np.diag(gram) * (h @ inverse @ h))
    right = (y * g > 0)[-n:]
    k, j = int((~right).sum()), int((right & (margins[-n:] < 0)).sum())

    def held_out(level):
        return stats.beta.ppf(1 - level, k + 1, n - k)

    counted = held_out(delta / 2) + hypergeometric_vc(j, n, 4 * n, facts["growth"], delta / 2)
    assert value("reference_rule", facts).item() == pytest.approx(counted, rel=1e-9)
    expected = {
        "shifted_pac_bayes": least_shifted(margins, 1, delta),
        "pac_bayes_learnt_prior": least_shifted(margins[-n:], 1, delta, cosine),
        "reference_pac_bayes": held_out(0.8 * delta) + least_shifted(margins[-n:], right, delta / 5, cosine),
    }
    for name, least in expected.items():
        assert least * (1 - 1e-5) <= value(name, facts).item() <= least * 1.02, name


def test_the_histogram_never_understates_a_loss():
    roots = torch.arange(-_BINS_A_SIDE, _BINS_A_SIDE + 1).double() / _BINS_A_SIDE
    edges = roots * roots.abs()
    margins = torch.cat([edges, edges - 1e-9, edges + 1e-9, torch.linspace(-1, 1, 999)]).clamp(-1, 1)
    exact = special.ndtr(np.reshape(THETAS, (-1, 1, 1)) - np.outer(scales_to_try(5000), margins))
    assert (_losses(5000)[:, margin_bins(margins).numpy()] >= exact.reshape(-1, len(margins))).all()


def test_the_reference_rule_sees_only_the_first_quarter():
    def spoil(samples):
        x, y = samples.x.clone(), samples.y.clone()
        x[:, 10:], y[:, 10:] = 7, 1
        return replace(samples, x=x, y=y)

    clean, spoilt = (facts_of(MAIN, SoftSVM(), 43, 3, change=change) for change in (None, spoil))
    assert torch.equal(clean["reference_model"].weight, spoilt["reference_model"].weight)
    assert clean["unseen_size"] == clean["unseen_margin_counts"][0].sum() == 33


def test_rules_of_no_length_get_a_trivial_bound():
    facts = facts_of(TwoGaussians(dim=1, distance=0.1), HardSVM(), 200, 2)
    assert not facts["w_norm"].any()
    assert all((value(name, facts) >= 0.9).all() for name in ["shifted_pac_bayes", *REFITTING[1:]])


@dataclass(frozen=True)
class Fussy(SoftSVM):
    def facts(self, m, dim, task):
        if m < 10:
            raise InputError("too few")
        return super().facts(m, dim, task)

    def train(self, samples):
        if (samples.y == samples.y[:, :1]).all():
            raise InputError("one class")
        return super().train(samples)


@pytest.mark.parametrize(
    ("learner", "m", "bounds", "words"),
    [
        (Fussy(), 40, "all", "name it in bounds="),
        (Fussy(), 40, ["all", "reference_rule"], ""),
        (Fussy(), 20, ["reference_rule"], "cannot be refitted on a quarter of the sample: too few"),
        (Network([2], "sign", steps=2), 40, "all", "name it in bounds="),
        (SoftSVM(), 3, "all", "at least 4"),
        (SoftSVM(), 40, "all", ""),
    ],
)
def test_a_dear_refit_runs_only_by_name(learner, m, bounds, words):
    audit = learning_curve(TwoGaussians(2), learner, [m], 2, bounds=bounds).audit
    row = audit.set_index("bound").loc["reference_rule"]
    assert (row["verdict"] == "not_applicable") == bool(words) and words in row["reason"]


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_a_quarter_that_the_learner_refuses_gives_a_constant_reference_rule(kernel):
    def quarter_of_one_class(samples):
        return replace(samples, y=samples.y.index_fill(1, torch.arange(10), 1))

    names, distribution = REFITTING[kernel is not None :], TwoGaussians(2)
    facts = facts_of(distribution, Fussy(kernel=kernel), 40, change=quarter_of_one_class)
    assert facts["reference_errors"] == (facts["y"][:, 10:] < 0).sum()
    assert facts["reference_cosine"] == 0
    assert all(value(name, facts) > distribution.bayes_risk("zero_one") for name in names)


def test_a_large_sample_is_not_refitted_unasked():
    facts = facts_of(TwoGaussians(dim=1024), SoftSVM(tol=0.9), 1025)
    assert facts.get("affordable_refit") is None


def test_they_can_share_delta():
    names = ["shifted_pac_bayes", *REFITTING]
    halved = facts_of(MAIN, SoftSVM(), 200, 3, delta=0.05 / 4)
    least = least_of(names).evaluate(facts_of(MAIN, SoftSVM(), 200, 3))
    np.testing.assert_allclose(least, np.min([value(name, halved) for name in names], 0))


def test_the_main_job_comes_within_a_small_distance_of_the_true_risk():
    """The standard error of the mean distance is 0.0005 at m = 8,192."""
    trials = learning_curve(MAIN, SoftSVM(0.01, tol=1e-5), [1024, 8192], 50, bounds=REFITTING).trials
    distances = trials.filter(like="/bound/").sub(trials["zero_one/test_risk"], axis=0).groupby(trials["m"])
    assert (distances.min() > 0).all(axis=None)
    assert (distances.mean()["zero_one/bound/reference_rule"] < [0.145, 0.028]).all()
    assert (distances.mean()["zero_one/bound/reference_pac_bayes"] < [0.12, 0.015]).all()


def test_a_sampler_may_list_its_examples_group_by_group():
    class Grouped(Distribution):
        def sample(self, m, batch=(), generator=None):
            hard = (torch.rand(*batch, m, generator=generator) < 0.25).float().sort(descending=True).values
            y = torch.randint(2, (*batch, m), generator=generator) * 2.0 - 1
            return torch.randn(*batch, m, 1, generator=generator) + (y * (4 - 3.5 * hard))[..., None], y

    names = ["reference_rule", "reference_pac_bayes", "pac_bayes_learnt_prior"]
    trials = learning_curve(Grouped(), Logistic(), [2048], 5, bounds=names).trials
    for name in names:
        assert (trials[f"zero_one/bound/{name}"] > trials["zero_one/test_risk"]).all()
