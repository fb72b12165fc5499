"""Each seeded check of a true claim here raises a false alarm with probability at most 0.001."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from pacexp import NotApplicable, learning_curve, refute
from pacexp._core.schema import FALSE_ALARM, judge
from pacexp.bounds import bound
from pacexp.classes import Thresholds
from pacexp.distributions import Estimate, LinearGaussian, Pool, ThresholdTarget, TwoGaussians
from pacexp.engine.audit import ESTIMATE_MISS, Claim, allowance
from pacexp.learners import ERM, LeastSquares

NO_ERROR = np.zeros(1000)


def judge_claim(mode, measured, claimed, error, delta, limits=(0, 1)):
    claim = Claim(mode, measured, claimed, delta, error, limits=limits, fixed=True)
    return claim.violations, claim.p_value


def verdicts(*bounds, **settings):
    settings = {"sizes": [64], "trials": 1000} | settings
    return learning_curve(TwoGaussians(), LeastSquares(), bounds=list(bounds), **settings).audit.set_index(
        "bound"
    )


def test_the_p_value_is_the_exact_binomial_tail():
    measured = (np.arange(1000) < 70).astype(float)
    violations, p_value = judge_claim("HP", measured, np.full(1000, 0.5), NO_ERROR, 0.05)
    assert violations == 70
    assert p_value == pytest.approx(stats.binomtest(70, 1000, 0.05, alternative="greater").pvalue, rel=1e-9)


def test_an_exactly_tight_bound_is_rarely_rejected_and_one_at_twice_delta_mostly():
    random = np.random.default_rng(0)

    def rejected(threshold):
        claims = (
            judge_claim("HP", random.random(1000), NO_ERROR + threshold, NO_ERROR, 0.05) for _ in range(400)
        )
        return sum(p_value <= FALSE_ALARM for _, p_value in claims)

    assert rejected(0.95) <= 3
    assert rejected(0.90) >= 380


@pytest.mark.parametrize(
    ("mode", "shift", "fails"),
    [
        ("EXP", -0.1, True),
        ("EXP", 0, False),
        ("EXP", 0.1, False),
        ("LOW", 0.1, True),
        ("LOW", -0.1, False),
        ("EXACT", 0.1, True),
        ("EXACT", -0.1, True),
        ("EXACT", 0, False),
        ("SURE", 0.49, True),
        ("SURE", 0.5, False),
    ],
)
def test_each_mode_fails_on_its_own_side(mode, shift, fails):
    measured = np.random.default_rng(1).random(1000)
    _, p_value = judge_claim(mode, measured, NO_ERROR + 0.5 + shift, NO_ERROR, 0.05)
    assert (p_value <= FALSE_ALARM) == fails


def test_trials_that_all_missed_a_rare_event_do_not_refute_its_mean():
    _, p_value = judge_claim("EXACT", NO_ERROR, NO_ERROR + 1e-3, NO_ERROR, 0.05)
    assert p_value > 0.3


@pytest.mark.parametrize("mode", ["EXP", "LOW", "EXACT"])
@pytest.mark.parametrize(("trials", "chance"), [(1000, 0.02), (200, 0.9), (100, 0.5)])
def test_the_p_value_of_a_mean_is_valid_for_a_lopsided_coin(mode, trials, chance):
    heads, claimed, exact = np.arange(trials + 1), np.full(trials, chance), np.zeros(trials)
    p_values = np.array([judge_claim(mode, 1.0 * (heads[:-1] < k), claimed, exact, 0.05)[1] for k in heads])
    for level in (1e-2, 1e-3, 1e-5):
        assert 0 < stats.binom.pmf(heads, trials, chance)[p_values <= level].sum() <= level


def test_the_skewed_risk_of_least_squares_does_not_convict_its_exact_law():
    # One feature, 14 examples and a noise variance of 100. A t-test rejects about 40 of these 4,000 runs.
    random, shape = np.random.default_rng(2), (4000, 30)
    runs = 100 * (1 + random.chisquare(1, shape) / random.chisquare(14, shape))
    law, exact = np.full(30, 100 * 13 / 12), np.zeros(30)
    assert (
        sum(judge_claim("EXACT", run, law, exact, 0.05, (0, math.inf))[1] <= FALSE_ALARM for run in runs)
        <= 11
    )


def test_the_correction_grows_with_the_number_of_tested_rows():
    row = {"mode": "HP", "violations": 80, "trials": 1000, "verdict": "consistent", "reason": ""}
    alone = pd.DataFrame([row | {"p_value": 5e-4}, *[row | {"p_value": math.nan}] * 9])
    assert judge(alone)["verdict"].iloc[0] == "violated"
    assert judge(alone.fillna({"p_value": 1.0}))["verdict"].iloc[0] == "consistent"


def test_all_four_verdicts_come_out_of_a_run():
    audit = verdicts(
        bound(mode="HP", name="false")(lambda empirical_risk: empirical_risk + 0.01),
        bound(mode="HP", name="true", quantity="gap")(lambda: 0.4),
        bound(mode="HP", name="empty")(lambda: 3.0),
        bound(mode="HP", name="unfit")(lambda radius: radius),
    )
    assert audit["verdict"].tolist() == ["violated", "consistent", "vacuous", "not_applicable"]
    assert "radius" in audit.at["unfit", "reason"]


def test_tightness_is_the_slack_over_the_observed_gap():
    twice = bound(mode="HP", name="twice")(lambda empirical_risk, gap: empirical_risk + 2 * gap)
    assert verdicts(twice).at["twice", "tightness"] == pytest.approx(2)


def test_a_noisy_test_sample_does_not_convict_a_true_bound():
    exact = learning_curve(TwoGaussians(), LeastSquares(), sizes=[64], trials=1000, bounds=[])
    level = exact.trials["zero_one/test_risk"].quantile(0.96)
    tight = bound(mode="HP", name="tight")(lambda: level)
    runs = [
        learning_curve(TwoGaussians(), LeastSquares(), [64], 1000, seed=seed, bounds=[tight], test_size=200)
        for seed in range(6)
    ]
    assert max((run.trials["zero_one/test_risk"] > level).mean() for run in runs) > 0.15
    assert {run.audit["verdict"].item() for run in runs} == {"consistent"}


def test_a_lower_bound_that_refuses_some_chunks_is_not_convicted(monkeypatch):
    @bound(mode="LOW")
    def never_negative(errors):
        if errors.any():
            raise NotApplicable("needs no training error")
        return 0.0

    monkeypatch.setattr("pacexp.engine.chunks._CHUNK_TRIALS", 1)
    assert verdicts(never_negative, sizes=[12], trials=30)["verdict"].item() == "not_applicable"
    result = refute(never_negative, LeastSquares(), TwoGaussians(), sizes=[12], trials=30, replay=True)
    assert result.documents["refutation"]["verdict"] == "not tested"


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("law", "mean"),
    [
        (stats.expon(scale=1e-6), 1e-6),
        (stats.lognorm(1.5), math.exp(1.5**2 / 2)),
        (stats.pareto(2), 2),
        # Least squares with m = d + 2, whose tail is heavier than the proof allows.
        (stats.betaprime(2, 1.5, loc=1), 5),
    ],
    ids=["exponential", "lognormal", "pareto", "least squares"],
)
def test_an_exact_law_of_an_unbounded_loss_is_rejected_no_oftener_than_the_level(law, mean, fixed):
    runs = law.rvs((1000, 200), random_state=3)
    claims = (
        Claim("EXACT", run, np.full(200, mean), tolerance=0, limits=(0, math.inf), fixed=fixed)
        for run in runs
    )
    p_values = np.array([claim.p_value for claim in claims])
    assert (p_values <= 0.05).sum() <= 50 and (p_values <= FALSE_ALARM).sum() <= 1


def test_a_small_mean_is_held_to_its_own_scale():
    """ERM errs on one spacing of the sample, so E L_D = 1/(m + 1), but for an exponentially rare event."""
    claims = [
        bound(mode="EXP", name=name)(lambda m, share=share: share / (m + 1))
        for name, share in {"none": 0, "four fifths": 0.8, "all": 1}.items()
    ]
    audit = learning_curve(ThresholdTarget(), ERM(Thresholds()), [256], 1000, bounds=claims).audit
    assert audit["verdict"].tolist() == ["violated", "violated", "consistent"]


def test_a_bound_that_reads_the_sample_may_owe_its_mean_to_a_rare_trial():
    # In one trial in 500 it is 1, which makes it true. None of these 100 trials is that one.
    rarely_one = bound(mode="EXP")(lambda seeds: [float(seed % 500 == 0) for seed in seeds])
    result = learning_curve(ThresholdTarget(), ERM(Thresholds()), [256], 100, bounds=[rarely_one])
    assert result.audit[["violations", "verdict"]].to_numpy().tolist() == [[100, "consistent"]]


class InUnits(LinearGaussian):
    """The targets of its parent, times `unit`. It knows no exact risk."""

    unit = 1.0

    def sample(self, m, batch=(), generator=None):
        x, y = super().sample(m, batch, generator)
        return x, self.unit * y


@pytest.mark.parametrize("noise", [0.05, 0.0])
def test_verdicts_do_not_depend_on_the_units_of_y(noise):
    def audit(unit):
        law = (unit * noise) ** 2 * (1 + 3 / 60)
        claims = [
            bound(mode=mode, loss="squared", name=f"{mode} {factor}")(lambda value=factor * law: value)
            for mode in ("EXP", "LOW", "EXACT", "HP")
            for factor in (0.5, 1, 2)
        ]
        distribution = type("Scaled", (InUnits,), {"unit": unit})(dim=3, noise=noise)
        return learning_curve(distribution, LeastSquares(bias="none"), [64], 300, bounds=claims).audit

    plain = audit(1.0)
    false = ["EXP 0.5", "LOW 2", "EXACT 0.5", "EXACT 2", "HP 0.5"] if noise else []
    assert plain.loc[plain["verdict"] == "violated", "bound"].tolist() == false
    for unit in (2.0**-20, 2.0**20):
        scaled = audit(unit)
        assert scaled["verdict"].tolist() == plain["verdict"].tolist()
        assert scaled["p_value"].tolist() == pytest.approx(plain["p_value"].tolist(), rel=1e-3, abs=0)


def test_too_few_trials_leave_a_mean_untested_in_the_terminal_too():
    false = bound(mode="EXP", name="false")(lambda: 0.0)
    result = learning_curve(TwoGaussians(), LeastSquares(), [64], 29, bounds=[false])
    assert result.audit["verdict"].item() == "untested" and math.isnan(result.audit["p_value"].item())
    assert "1 untested" in str(result) and "a mean needs 30 trials" in str(result)
    assert verdicts(false, trials=30)["verdict"].item() == "violated"
    replayed = refute(false, LeastSquares(), TwoGaussians(), sizes=[64], trials=29, replay=True)
    assert replayed.documents["refutation"]["verdict"] == "not tested"


def test_trials_that_share_rows_get_no_p_value():
    x, y = TwoGaussians().sample(400, generator=torch.Generator().manual_seed(0))
    pool = Pool((x[:200], y[:200]), (x[200:], y[200:]))
    claims = [bound(mode=mode, name=mode)(lambda: -1.0) for mode in ("HP", "EXP")]
    audit = learning_curve(pool, LeastSquares(), [64], 40, bounds=claims).audit
    assert set(audit["verdict"]) == {"untested"} and audit["p_value"].isna().all()
    assert audit["reason"].str.contains("not independent").all()


def test_the_allowance_for_quadrature_covers_an_error_estimated_from_eight_values():
    estimates = np.random.default_rng(4).normal(size=(200_000, 8))
    missed, errors = np.abs(estimates.mean(1)), stats.sem(estimates, axis=1)
    assert (missed > allowance(errors, 1, "sample")).sum() > 200
    assert (missed > allowance(errors, 1, "quadrature")).sum() <= 2
    assert 2 * stats.t(7).sf(allowance(1.0, 50, "quadrature")) == pytest.approx(ESTIMATE_MISS / 50)


@pytest.mark.parametrize(("error", "verdict"), [(0.0, "violated"), (0.01, "consistent")])
def test_an_estimated_least_risk_convicts_no_bound_within_its_error(error, verdict):
    class Understated(ThresholdTarget):
        def bayes_risk(self, loss="zero_one"):
            return Estimate(self.noise - 0.03, error)

        def best_risk(self, hypothesis_class, loss="zero_one"):
            return self.bayes_risk()

    claims = [
        bound(mode="EXP", quantity="excess", name="excess")(lambda: 0.015),
        bound(mode="HP", name="bayes")(lambda bayes_risk: bayes_risk + 0.025),
    ]
    result = learning_curve(Understated(noise=0.1), ERM(Thresholds()), [512], 100, bounds=claims)
    assert result.audit["verdict"].tolist() == [verdict] * 2
