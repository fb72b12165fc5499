"""The network experiments, and the protocol behind one of them."""

import pytest

from pacexp import InputError, capacity
from pacexp.classes import Thresholds
from pacexp.distributions import KGaussians, ThresholdTarget
from pacexp.learners import ERM, KNN, Network


def means(result, quantity, by):
    return result.summary[result.summary["quantity"] == quantity].set_index(by)["mean"]


def test_thresholds_fit_their_exact_share_of_random_labelings():
    """Four standard errors at three sizes: a false alarm once in 5,000 seeds."""
    result = capacity(ThresholdTarget(), ERM(Thresholds()), [4], 2000, bounds=[], random_sizes=[1, 2, 4, 6])
    for m, share in result.tables["random_labels"][["points", "fitted"]].values:
        exact = (m + 1) / 2**m
        assert share == pytest.approx(exact, abs=4 * (exact * (1 - exact) / 2000) ** 0.5)
    assert result.tables["capacity"][["largest_fitted", "vc_bound"]].values.tolist() == [[2, 1]]


def test_a_learner_that_fits_every_size_tried_is_noted_and_has_no_vc_bound():
    result = capacity(ThresholdTarget(), KNN(k=1), [4], 3, bounds=[], random_sizes=[2, 8])
    assert result.tables["capacity"]["vc_bound"].isna().all() and "still fitted at 8" in result.notes[-1]


def test_bad_input_is_named():
    with pytest.raises(InputError, match="binary task"):
        capacity(KGaussians(), Network())
    with pytest.raises(InputError, match="random_sizes"):
        capacity(ThresholdTarget(), Network(), random_sizes=[])


def test_network_size_shows_that_more_edges_widen_the_gap_and_fit_more_noise(run_exp):
    result = run_exp(
        "+exp=network_size", "sizes=[512]", "trials=5", "sweep.hidden=[1,16]", "random_sizes=[2,32,256]"
    )
    gap, table = means(result, "gap", "hidden"), result.tables["capacity"]
    assert 3 * gap[1] < gap[16] < means(result, "slack/edge_count", "hidden")[16]
    assert table[["num_edges", "largest_fitted"]].values.tolist() == [[8, 2], [113, 32]]
    assert (table["largest_fitted"] < table["vc_bound"]).all()


def test_network_shows_each_activation_under_its_own_bounds_over_m_and_steps(run_exp):
    result = run_exp(
        "+exp=network",
        "trials=3",
        "studies.size.sizes=[16,2048]",
        "studies.steps.sizes=[64]",
        "studies.steps.sweep.steps=[1,300]",
        "bounds=[edge_count,hypergeometric_vc,occam_binomial]",
    )
    verdicts = result.where(study="size", m=2048).audit.set_index(["learner", "bound"])["verdict"]
    assert (
        verdicts["SignNetwork", "edge_count"] == verdicts["SigmoidNetwork", "occam_binomial"] == "consistent"
    )
    assert verdicts["SigmoidNetwork", "edge_count"] == "not_applicable"
    by_size = means(result.where(study="size"), "test_risk", ["m", "learner"])
    by_steps = means(result.where(study="steps"), "empirical_risk", ["steps", "learner"])
    assert (by_size[2048] < 0.07).all() and (by_size[16] > 0.08).all()
    assert (by_steps[300] < by_steps[1] / 2).all()
