"""Each verdict on a true bound has a false-alarm rate of at most 0.001."""

import itertools
import math
import shlex
from types import SimpleNamespace

import pytest
from omegaconf import OmegaConf
from scipy import special, stats

from experiments.extensions import my_bound
from experiments.false_bounds import better_than_a_coin, fast_rate, free_bias, no_delta, unit_norm
from experiments.refute_shipped import refute_all
from pacexp import InputError, learning_curve, refute
from pacexp.bounds import bound, shipped_bounds
from pacexp.classes import AllFunctions, Thresholds
from pacexp.cli import main
from pacexp.cli.building import build
from pacexp.distributions import Discrete, ThresholdTarget, TwoGaussians
from pacexp.learners import ERM, KNN, Logistic, SoftSVM
from pacexp.refutation import cases
from pacexp.refutation.battery import BATTERY
from pacexp.refutation.protocol import plausible_guess
from pacexp.refutation.verdict import distribution_keys

OWN_FILE = """
from pacexp.bounds import bound

@bound(mode="HP")
def hopeful(empirical_risk, m):
    return empirical_risk + 0.2 / m
"""


def answer(*arguments, **options):
    return refute(*arguments, **options).documents["refutation"]


@pytest.fixture(scope="module")
def worked_example():
    return refute(sizes=[8, 32], trials=50, rounds=2, families=["pure_noise", "near_tie", "threshold"])


def test_the_logistic_bound_survives_easy_gaussians_and_is_refuted(worked_example):
    easy = learning_curve(TwoGaussians(2, 4.0), Logistic(), [64, 256], 300, bounds=[plausible_guess])
    assert set(easy.audit["verdict"]) == {"consistent"}
    found = worked_example.documents["refutation"]
    case = found["worst_case"]
    assert found["verdict"] == "refuted" and case["rate_low"] > found["delta"]
    assert special.bdtr(case["violations"], case["trials"], case["rate_high"]) == pytest.approx(0.025)
    assert special.bdtrc(case["violations"] - 1, case["trials"], case["rate_low"]) == pytest.approx(0.025)
    assert len(worked_example.plot().axes) == 2


def test_the_search_climbs_to_harder_cases(worked_example):
    hardest = worked_example.tables["search"].groupby("round")["multiplier"].max()
    assert hardest.iloc[1:].max() > hardest[0]


def test_the_python_replay_repeats_the_fresh_trials(worked_example):
    found = worked_example.documents["refutation"]
    again = eval(found["replay"]).documents["refutation"]
    # These depend on how many cases share the false-alarm rate.
    apart = dict.fromkeys(["family", "multiplier", "detectable"])
    assert again["worst_case"] | apart == found["worst_case"] | apart


def test_the_multiplier_is_the_least_that_survives():
    setting = {"distribution": TwoGaussians(4, 0.0), "sizes": [200], "trials": 500, "replay": True}

    def scaled(factor):
        return bound(mode="HP")(lambda empirical_risk, m: empirical_risk + factor / math.sqrt(m))

    least = answer(scaled(0.5), **setting)["multiplier"] * 0.5
    assert answer(scaled(least * 1.001), **setting)["verdict"] == "not refuted"
    assert answer(scaled(least * 0.999), **setting)["verdict"] == "refuted"


def test_the_search_cannot_manufacture_a_counterexample():
    """A bound that fails with probability exactly δ looks false in the worst of many searched cases."""
    tight = bound(mode="HP")(lambda seeds, delta: [(seed >= delta * 2**32) * 2 - 1 for seed in seeds])
    result = refute(tight, sizes=range(1, 31), trials=20, delta=0.3, families=[], distribution=Discrete(2))
    assert result.tables["search"]["p_value"].min() < 0.1
    assert result.documents["refutation"]["verdict"] == "not refuted"
    assert "no proof" in result.notes[0] and "Searched 30 cases" in result.notes[2]


@pytest.mark.parametrize(
    ("false", "learner"),
    [(unit_norm, SoftSVM(bias="none")), (free_bias, SoftSVM(1.0, bias="free"))],
    ids=["norm", "bias"],
)
def test_the_false_stability_bounds_are_refuted(false, learner):
    found = answer(false, learner, sizes=[32, 128], trials=50, families=["near_tie", "scaled_pair"])
    assert found["verdict"] == "refuted"
    assert found["worst_case"]["mean_measured"] > found["worst_case"]["mean_claimed"]


def test_a_uniform_bound_is_held_to_the_supremum():
    def verdict(quantity):
        hoeffding = bound(mode="EXP", quantity=quantity)(lambda m: 0.3 / math.sqrt(m))
        return answer(hoeffding, ERM(Thresholds()), ThresholdTarget(), sizes=[64], trials=200, replay=True)[
            "verdict"
        ]

    assert (verdict("gap"), verdict("supremum")) == ("not refuted", "refuted")


def assert_replays(found):
    again = eval(found["replay"]).documents["refutation"]
    for key in ("m", "delta", "test_size", "trials", "violations", "mean_measured"):
        assert again["worst_case"][key] == found["worst_case"][key]


def test_a_climbing_multiplier_is_followed_beyond_the_sizes():
    setting = (fast_rate, ERM(Thresholds()), ThresholdTarget(noise=0.5))
    effort = {"sizes": [64, 1024], "families": [], "trials": 50}
    found = answer(*setting, **effort)
    assert found["verdict"] == "refuted" and found["worst_case"]["m"] > 4096
    assert answer(*setting, **effort, extend=False)["verdict"] == "not refuted"


def test_a_bound_that_ignores_delta_fails_at_a_smaller_one():
    setting = (no_delta, ERM(Thresholds()), ThresholdTarget(noise=0.5))
    result = refute(*setting, sizes=[64], families=[])
    found = result.documents["refutation"]
    assert found["verdict"] == "refuted" and found["worst_case"]["delta"] <= 1e-3 < found["delta"]
    assert f"δ = {found['worst_case']['delta']:g}" in result.notes[0]
    assert_replays(found)
    assert answer(*setting, sizes=[64], families=[], extend=False)["verdict"] == "not refuted"


def test_an_error_that_the_test_sample_hides_is_confirmed_on_a_larger_one():
    setting, effort = (better_than_a_coin, KNN(k=1), TwoGaussians(3, 0.0)), {"sizes": [4], "trials": 20}
    hidden = refute(*setting, **effort, replay=True)
    assert "NOT REFUTED" in hidden.notes[0] and "no failure by less than 0.027" in hidden.notes[1]
    found = answer(*setting, **effort, families=[])
    assert found["verdict"] == "refuted" and found["worst_case"]["test_size"] > 10_000
    assert_replays(found)


@pytest.mark.parametrize("seed", range(3))
def test_following_up_an_exactly_tight_bound_convicts_it_at_no_delta(seed):
    # Every rule has the risk ½, and the seeds are uniform.
    tight = bound(mode="HP")(lambda seeds, delta: [0.5 + (each / 2**32 - delta) / 100 for each in seeds])
    result = refute(
        tight, ERM(Thresholds()), ThresholdTarget(noise=0.5), sizes=[2, 4], families=[], seed=seed
    )
    assert set(result.tables["follow_up"]["delta"]) == {0.5, 0.05, 1e-3, 1e-6}
    assert result.documents["refutation"]["verdict"] == "not refuted"


def test_what_could_have_been_detected_is_detected():
    setting = {"learner": ERM(Thresholds()), "distribution": ThresholdTarget(), "sizes": [64], "replay": True}
    case = answer(bound(mode="HP")(lambda: 0.5), **setting)["worst_case"]
    convicting = stats.binom.isf(1e-3, 200, 0.05)
    assert stats.binom.sf(convicting, 200, case["detectable"]) == pytest.approx(0.9)

    case = answer(bound(mode="EXP")(lambda: 0.5), **setting)["worst_case"]
    claims = (case["mean_measured"] - factor * case["detectable"] for factor in (1.01, 0.99))
    found = [answer(bound(mode="EXP")(lambda value=value: value), **setting)["verdict"] for value in claims]
    assert found == ["refuted", "not refuted"]


def test_a_survivor_is_told_what_was_dropped_and_that_it_was_vacuous():
    result = refute(
        bound(mode="HP")(lambda: 2.0), sizes=[4, 2**17], trials=10, families=["threshold"], rounds=0
    )
    found, notes = result.documents["refutation"], " ".join(result.notes)
    assert found["vacuous"] and not found["out_of_time"] and "It was vacuous" in notes
    assert found["dropped"] == len(result.tables["dropped"]) and "too costly: 8 cases at m = 131,072" in notes


@pytest.mark.parametrize(("budget", "verdict"), [(1e5, "refuted"), (1000, "refuted"), (20, "not tested")])
def test_the_time_budget_is_kept_by_a_clock_that_counts_trials(budget, verdict, monkeypatch):
    clock = []

    @bound(mode="HP")
    def slow(empirical_risk):
        clock.extend(empirical_risk)
        return empirical_risk

    setting = {"sizes": [4, 8, 16, 32], "trials": 60, "families": ["threshold", "near_tie"], "workers": 1}
    unhurried = answer(slow, ERM(Thresholds()), **setting, time_budget=math.inf)
    clock.clear()
    monkeypatch.setattr(cases, "time", SimpleNamespace(time=lambda: len(clock)))
    found = answer(slow, ERM(Thresholds()), **setting, time_budget=budget)
    assert found["verdict"] == verdict and len(clock) <= budget
    assert found == unhurried if budget == 1e5 else found["out_of_time"]


def test_a_bound_that_never_applies_is_not_tested():
    result = refute("vc_classic", KNN(k=1), sizes=[8], families=["pure_noise"])
    assert result.documents["refutation"]["verdict"] == "not tested"
    assert "VC dimension" in result.notes[0]


def test_cases_that_the_learner_cannot_read_are_skipped():
    found = answer(
        "finite_class",
        ERM(AllFunctions(16)),
        sizes=[4],
        trials=10,
        families=["threshold", "random_target"],
        distribution=Discrete(16),
    )
    assert (
        found["verdict"] == "not refuted"
        and "given" in found["families"]
        and "threshold" not in found["families"]
    )


def test_no_shipped_bound_is_refuted():
    effort = {"sizes": [16], "trials": 10, "rounds": 0, "families": ["near_tie"], "extend": False}
    verdicts = {found["bound"]: found["verdict"] for found in refute_all(**effort)}
    assert verdicts == {name: "not refuted" for name, each in shipped_bounds().items() if each.mode != "ASY"}


def test_every_case_of_the_battery_can_be_built():
    for family, m in itertools.product(BATTERY.values(), [1, 4096]):
        assert all(family.make(m, *values).task for values in itertools.product(*family.axes))


@pytest.mark.parametrize("family", BATTERY.values(), ids=BATTERY)
def test_a_replay_spells_out_the_same_distribution(family, capsys):
    distribution = family.make(4096, *(axis[1] for axis in family.axes))
    words = [f"{key}={value}" for key, value in distribution_keys(distribution).items()]
    assert main([*words, "--cfg", "job"]) == 0
    assert (
        build("distribution", OmegaConf.to_object(OmegaConf.create(capsys.readouterr().out).distribution))
        == distribution
    )


def test_a_users_file_is_refuted_from_its_own_folder_and_replayed(run_exp, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my theory.py").write_text(OWN_FILE)
    search = ["families=[minimax_agnostic]", "sizes=[16]", "trials=20", "sweep={lam:[0.001,0.1]}"]
    first = run_exp(
        "+exp=refute", "bound=my theory.py:hopeful", "distribution.distance=9", "delta=0.1", *search
    )
    found = first.documents["refutation"]
    assert found["verdict"] == "refuted" and found["worst_case"]["family"] == "minimax_agnostic"
    assert f"Replay: {found['replay']}\n" in capsys.readouterr().out
    again = run_exp(*shlex.split(found["replay"])[3:])
    assert again.documents["refutation"]["verdict"] == "refuted"
    risks = first.where(family="minimax_agnostic").trials["zero_one/test_risk"]
    assert again.trials["zero_one/test_risk"].tolist() == pytest.approx(risks.tolist())


def test_the_extension_example_passes_the_audit_and_falls_to_the_search():
    curve, search = my_bound.main(sizes=(512,), trials=20)
    assert curve.audit["verdict"].tolist() == ["consistent", "consistent"]
    assert search.documents["refutation"]["verdict"] == "refuted"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bound": "all"}, "must be one bound"),
        ({"bound": lambda m: 1}, "with the decorator"),
        ({"families": ["noise"]}, "each of families must be one of"),
        ({"families": []}, "give a distribution"),
        ({"replay": True}, "replay needs the distribution"),
        ({"bound": bound(mode="HP")(lambda m: math.nan), "sizes": [4]}, "gave NaN"),
        ({"rounds": -1}, "rounds must be"),
        ({"time_budget": 0}, "time_budget must be"),
        ({"test_size": 0.5}, "test_size must be"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        refute(**options)
