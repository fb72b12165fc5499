"""Each verdict on a true bound has a false-alarm rate of at most 0.001."""

import itertools
import math
import shlex

import pytest
from omegaconf import OmegaConf
from scipy import special

from experiments.extensions import my_bound
from experiments.false_bounds import free_bias, unit_norm
from experiments.refute_shipped import refute_all
from pacexp import InputError, learning_curve, refute
from pacexp.bounds import bound, shipped_bounds
from pacexp.classes import AllFunctions, Thresholds
from pacexp.cli import main
from pacexp.cli.building import build
from pacexp.distributions import Discrete, ThresholdTarget, TwoGaussians
from pacexp.learners import ERM, KNN, Logistic, SoftSVM
from pacexp.protocols.refutation.battery import BATTERY
from pacexp.protocols.refutation.protocol import plausible_guess
from pacexp.protocols.refutation.replay import distribution_keys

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
    assert again["worst_case"] | {"family": "", "multiplier": 0} == found["worst_case"] | {
        "family": "",
        "multiplier": 0,
    }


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
    effort = {"sizes": [16], "trials": 10, "rounds": 0, "families": ["near_tie"]}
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
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        refute(**options)
