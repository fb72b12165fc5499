import numpy as np
import pytest

from pacexp import InputError, learning_curve
from pacexp.bounds import bound, least_of, shipped_bounds
from pacexp.distributions import TwoGaussians
from pacexp.learners import KNN, Logistic

MEMBERS = ["vc_classic", "hypergeometric_vc", "pac_bayes", "finite_class"]


def run(chosen, learner=None, **options):
    learner = learner or Logistic(lam=0.01)
    return learning_curve(
        TwoGaussians(dim=12, distance=5.0), learner, [32, 2048], 8, bounds=chosen, **options
    )


def test_the_least_bound_gives_each_member_its_share_of_delta():
    found = run([least_of(MEMBERS)], delta=0.2).trials["zero_one/bound/least"]
    # The member that does not apply takes its share too.
    members = run(MEMBERS, delta=0.05).trials.filter(like="/bound/")
    assert members.shape[1] == 3 and members.idxmin(axis=1).nunique() > 1
    # PAC-Bayes may settle on another μ, as it chooses one at the whole δ.
    np.testing.assert_allclose(found, members.min(axis=1), rtol=5e-3)
    counted = run([least_of(MEMBERS[:2])], delta=0.1).trials["zero_one/bound/least"]
    np.testing.assert_allclose(counted, members.iloc[:, :2].min(axis=1), rtol=1e-12)


def test_a_gap_counts_from_the_empirical_risk_in_the_least_bound():
    trials = run([least_of(["vc_classic"]), "vc_classic"]).trials
    assert (trials["zero_one/bound/least"] == trials["zero_one/bound/vc_classic"]).all()


def test_the_least_bound_says_when_no_member_applies():
    assert set(run([least_of(MEMBERS[:2])], KNN(k=1)).audit["reason"]) == {
        "none of vc_classic, hypergeometric_vc applies"
    }


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([], "one or more"),
        (["vc_classic", "stability"], "same loss"),
        (["vc_classic", "vc_expected"], "vc_expected is not one"),
        (["vc_classic", "vc_excess"], "vc_excess is not one"),
        (["vc_classic", "srm"], "srm must read δ"),
    ],
)
def test_the_least_bound_refuses_what_it_could_not_make_valid(members, cause):
    with pytest.raises(InputError, match=cause):
        least_of(members)


def test_a_users_bound_is_not_shipped_and_names_the_fact_it_lacks():
    @bound(mode="HP")
    def mine(empirical_risk, luck):
        return empirical_risk + luck

    assert "mine" not in shipped_bounds()
    assert run([mine]).audit["reason"].str.startswith("needs luck").all()


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        (lambda: bound(mode="PAC")(lambda m: 1), "mode must be one of"),
        (lambda: bound(mode="HP", loss="absolute")(lambda m: 1), "loss must be one of"),
        (lambda: bound(mode="HP")(lambda m: np.nan), "gave NaN"),
        (lambda: bound(mode="HP")(lambda m: np.ones(3)), "one number a trial"),
        (lambda: [bound(mode="HP", name="margin")(lambda m: 1), "all"], "two bounds are named margin"),
        (lambda: lambda m: 1, "with the decorator"),
        (lambda: "vc_clasic", "must be one of"),
    ],
)
def test_a_badly_declared_bound_is_refused(chosen, cause):
    with pytest.raises(InputError, match=cause):
        run(chosen())
