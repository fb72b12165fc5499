"""The experiments finite, uniform_convergence and shattering, each at a small size."""

import math

import numpy as np
import pytest

from pacexp import shattering, uniform_convergence
from pacexp._core.errors import InputError
from pacexp.bounds import sauer, vc_classic_m
from pacexp.classes import AllFunctions, Boxes, Grid, Halfspaces, Intervals, RuleTable
from pacexp.distributions import BoxTarget
from pacexp.learners import ERM


def means(result, quantity):
    return result.summary[result.summary["quantity"] == quantity]["mean"].to_numpy()


def test_finite_shows_both_rates_and_the_price_of_a_larger_class(run_exp):
    """Each margin is over four standard errors: a false alarm less than once in 1,000 seeds."""
    result = run_exp(
        "+exp=finite",
        "trials=200",
        "sizes=[16,256]",
        "studies.noisy.sweep.noise=[0.25,0.44]",
        "studies.class_size.sizes=[64]",
        "studies.class_size.sweep.dim=[2,128]",
    )
    assert "violated" not in set(result.audit["verdict"])
    clean = means(result.where(study="realizable"), "test_risk")
    worst = [means(result.where(study="noisy", m=m), "excess_risk").max() for m in (16, 256)]
    assert worst[0] / worst[1] < 8 < clean[0] / clean[1]
    few, many = means(result.where(study="class_size"), "excess_risk")
    assert many > few + 0.02
    assert set(result.audit[result.audit["bound"] == "finite_class"]["audited"]) == {"sup_gap"}


def test_uniform_convergence_sets_the_measured_share_beside_each_promise(run_exp):
    result = run_exp("+exp=uniform_convergence", "trials=40", "eps=0.15", "sizes=[8,64,2048]")
    table, gaps = result.tables["representative"], result.trials.groupby("m")["zero_one/sup_gap"]
    assert table["share"].tolist() == gaps.agg(lambda each: (each <= 0.15).mean()).tolist()
    assert table["share"].iloc[0] < 0.1 and table["share"].iloc[-1] == 1
    assert (result.trials["zero_one/gap"] <= result.trials["zero_one/sup_gap"] + 1e-12).all()
    assert "violated" not in set(result.audit["verdict"])
    # A share of 0.92 gives 40 good samples out of 40 in one run in 28.
    assert "do not show that 95% of samples" in " ".join(result.notes)

    # Each bound solved for δ by hand.
    expected = math.sqrt(2 * math.log(2 * sauer(2048, 2)) / 2048)
    assert f" {expected:.4f} " in repr(result), "the bound is printed on the gap, not on the risk"
    promised = table.iloc[-1][[f"guaranteed/vc_{name}" for name in ("classic", "markov", "mcdiarmid")]]
    wanted = [0, 1 - expected / 0.15, 1 - math.exp(-2 * 2048 * (0.15 - expected) ** 2)]
    assert promised.tolist() == pytest.approx(wanted, abs=1e-4) and (promised <= wanted).all()
    assert f"vc_classic promises that from m = {vc_classic_m(('sauer', 2), 0.15, 0.05):,}" in result.notes[0]


def test_uniform_convergence_refuses_a_class_with_no_exact_gap():
    with pytest.raises(InputError, match="no exact largest gap"):
        uniform_convergence(BoxTarget(2), ERM(Boxes(2)))


def test_shattering_counts_all_labelings_up_to_the_vc_dimension_and_fewer_beyond(run_exp):
    dropped = [f"classes.{name}=null" for name in ("thresholds", "polynomials", "conjunctions", "boxes")]
    result = run_exp("+exp=shattering", "sizes=[2,3,4,9]", *dropped)
    dimensions = result.tables["vc_dimensions"].set_index("class")
    assert dimensions["vc_dim"].tolist() == dimensions["vc_dim_at_least"].tolist() == [2, 3]
    table = result.tables["labelings"]
    assert table["counted"].tolist() == [4, 7, 11, 46, 4, 8, 14, 74]
    beyond = table["m"] >= table["class"].map(dimensions["vc_dim"])
    assert (table["counted"] <= table["sauer"]).all() and (table["sauer"] <= table["all"]).all()
    assert (table["sauer"] <= table["sauer_exp"]).tolist() == beyond.tolist()


@pytest.mark.parametrize("rules", [Intervals(), Halfspaces(2), Boxes(2)], ids=repr)
def test_each_pictured_rule_gives_its_tile_its_labels(rules):
    tables = shattering(rules, sizes=[1]).tables
    points, regions = tables["shattered_points"], tables["shattered_rules"]
    axes, shown = [name for name in ("x1", "x2") if name in points], set()
    for tile, own in points[points["realized"]].groupby("tile"):
        region = regions[regions["tile"] == tile]
        nearest = np.abs(own[axes].to_numpy()[:, None] - region[axes].to_numpy()).sum(-1).argmin(-1)
        assert (region["score"].to_numpy()[nearest] >= 0).tolist() == (own["label"] > 0).tolist()
        shown.add(tuple(own["label"]))
    failure = points[~points["realized"]]
    assert len(shown) == 2**rules.vc_dim
    assert not rules.realizes(failure[axes].to_numpy(), failure["label"].to_numpy())


def test_shattering_takes_finite_domains_and_large_sizes():
    classes = [AllFunctions(3), Grid(Intervals(), 5), RuleTable([[0, 1], [1, 1], [1, 0]])]
    result = shattering(classes, sizes=[100], trials=1)
    assert result.tables["labelings"]["counted"].tolist() == [8, 16, 3] and not result.notes
    with pytest.raises(InputError, match=r"sizes: .* at m = 900: .*too many labelings"):
        shattering(Halfspaces(4), sizes=[3, 900])
