"""Losses as values: users' own, the bounds that they get, and the names and labels that are refused."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from pacexp import InputError, learning_curve, losses, refute
from pacexp.bounds import bound, finite_class_gap, kl_inverse
from pacexp.classes import Grid, Thresholds
from pacexp.distributions import (
    Discrete,
    Distribution,
    GaussianMixture,
    KGaussians,
    LinearGaussian,
    ThresholdTarget,
    TwoGaussians,
    registered,
)
from pacexp.learners import ERM, KNN, MDL, Fit, Learner, LeastSquares, Logistic
from pacexp.losses import Loss, cross_entropy, margins
from pacexp.models import Linear

COST = Loss("cost", lambda score, y: 1 + torch.where(y > 0, 4.0, 1.0) * ((score >= 0) != (y > 0)), (1, 5))
ABSOLUTE = Loss("absolute", lambda score, y: (score - y).abs(), tasks=["regression"])


@pytest.mark.parametrize("name", sorted(set(registered()) - {"table", "pool"}))
def test_every_distribution_refuses_an_unknown_loss(name):
    distribution = registered()[name]()
    if not type(distribution).__module__.startswith("pacexp."):
        pytest.skip("registered by another test")
    model = Linear(distribution.sample(1)[0].shape[-1])
    for ask in (
        lambda: distribution.bayes_risk("Hinge"),
        lambda: distribution.risk(model, "Hinge"),
        lambda: distribution.best_risk(Thresholds(), "Hinge"),
    ):
        with pytest.raises(InputError, match="not 'Hinge'"):
            ask()


def test_a_multiclass_task_never_swaps_the_loss():
    @dataclass(frozen=True)
    class Three(KGaussians):
        bayes_risk = Distribution.bayes_risk

    for distribution in (KGaussians(3), Three(3)):
        with pytest.raises(InputError, match="hinge loss is not defined on a multiclass task"):
            distribution.bayes_risk("hinge")
    with pytest.raises(InputError, match="not defined on a multiclass task"):
        learning_curve(KGaussians(3), KNN(), [8], 2, losses=["squared"])
    assert Discrete(2, noise=0.25).bayes_risk("hinge") == 0.5


@pytest.mark.parametrize("loss", [losses.hinge, losses.logistic, losses.zero_one])
def test_labels_0_and_1_are_signs_and_others_are_refused(loss):
    scores, signs = torch.tensor([0.3, -2.0, 1.5]), torch.tensor([1.0, -1.0, -1.0])
    for y in (signs > 0, (signs > 0).long(), (signs > 0).float(), (signs > 0).to(torch.uint8)):
        assert torch.equal(loss(scores, y), loss(scores, signs))
    assert torch.equal(torch.vmap(loss)(scores[None], signs[None])[0], loss(scores, signs))
    for y in ([1, 2, 2], [-1, 0, 1]):
        with pytest.raises(InputError, match="±1 or 0/1"):
            loss(scores, torch.tensor(y))


def test_a_bounded_loss_gets_the_counting_bounds_rescaled():
    result = learning_curve(
        ThresholdTarget(0.5, noise=0.1), ERM(Grid(Thresholds(), 16)), [64], 50, losses=[COST]
    )
    trials, audit = result.trials, result.audit.set_index("bound")
    width = 4 * finite_class_gap(64, math.exp(Grid(Thresholds(), 16).log_size), 0.05)
    assert trials["cost/bound/finite_class"].to_numpy() == pytest.approx(
        trials["cost/empirical_risk"] + width
    )
    assert list(audit.index[audit["verdict"] != "not_applicable"]) == ["finite_class"]
    # The best rule pays 4 on half of the flipped labels, and 1 on the others.
    assert trials["cost/test_risk"].min() == pytest.approx(1.25, abs=0.03)
    assert "cost loss" in repr(result)


def test_one_bound_is_audited_under_each_bounded_loss():
    result = learning_curve(
        ThresholdTarget(0.75), MDL(), [200], 5, losses=["zero_one", COST], bounds=["occam_kl"]
    )
    assert result.audit["loss"].tolist() == ["zero_one", "cost"]
    trials = result.trials
    cost = (trials["description_bits"] * math.log(2) + math.log(20)) / 200
    expected = 1 + 4 * kl_inverse((trials["cost/empirical_risk"] - 1) / 4, cost)
    assert trials["cost/bound/occam_kl"].to_numpy() == pytest.approx(expected)


def test_a_class_that_counts_only_signs_gives_no_bound_on_scores():
    class Scaled(Learner):
        def facts(self, m, dim, task):
            return {"log_class_size": math.log(2)}

        def train(self, samples):
            return Fit(Linear.of((samples.y[..., None] * samples.x).mean(-2)))

    ramp = Loss("ramp", lambda score, y: (1 - y * score).clamp(0, 1), (0, 1))
    audit = learning_curve(
        TwoGaussians(1), Scaled(), [16], 5, losses=["zero_one", ramp], bounds=["finite_class"]
    ).audit
    assert audit["verdict"].tolist() == ["consistent", "not_applicable"]


def test_a_users_regression_loss_is_not_summed_over_two_outcomes():
    # E|N(0, 1)| is 0.798, where the nodes' outcomes, the mean ± 1, would give 1.
    result = learning_curve(
        LinearGaussian(1, noise=1.0), LeastSquares(), [2000], 3, losses=[ABSOLUTE], bounds=[]
    )
    assert result.trials["absolute/test_risk"].mean() == pytest.approx(math.sqrt(2 / math.pi), abs=0.03)


def test_a_users_distribution_is_never_asked_for_a_users_loss():
    @dataclass(frozen=True)
    class Careless(TwoGaussians):
        def risk(self, model, loss="zero_one"):
            return super().risk(model, "zero_one" if loss == "zero_one" else "hinge")

    doubled = Loss("doubled", lambda score, y: 2 * losses.zero_one(score, y), (0, 2))
    trials = learning_curve(
        Careless(2), LeastSquares(), [32], 4, losses=["zero_one", doubled], bounds=[]
    ).trials
    assert trials["doubled/test_risk"].to_numpy() == pytest.approx(2 * trials["zero_one/test_risk"], abs=0.01)


def test_a_cost_matrix_serves_three_classes():
    costs = torch.tensor([[0, 1, 1], [1, 0, 1], [1, 1, 0.0]])
    mistakes = Loss("mistakes", lambda scores, y: costs[y, scores.argmax(-1)], (0, 1))
    trials = learning_curve(KGaussians(3), KNN(3), [20], 3, losses=["zero_one", mistakes], bounds=[]).trials
    for risk in ("empirical_risk", "test_risk"):
        assert trials[f"mistakes/{risk}"].to_numpy() == pytest.approx(trials[f"zero_one/{risk}"])


def test_a_bound_on_a_users_loss_reads_its_name_and_can_be_refuted():
    @bound(mode="HP", loss=COST)
    def hopeful(empirical_risk, loss):
        assert loss == "cost" and type(loss) is str
        return empirical_risk

    result = refute(hopeful, LeastSquares(), families=["pure_noise"], sizes=[8], trials=20, rounds=0)
    assert result.documents["refutation"]["verdict"] == "refuted"


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (Loss("wide", lambda score, y: (score - y).abs(), (0, 1)), r"outside its range \[0, 1\]"),
        (Loss("mean", lambda score, y: (score - y).abs().mean()), "one number an example"),
        (Loss("undefined", lambda score, y: score * np.nan), "gave nan"),
        (Loss("hinge", lambda score, y: score), "rename it"),
        (ABSOLUTE, "not defined on a binary task"),
    ],
)
def test_a_loss_that_breaks_its_declaration_is_refused(loss, message):
    with pytest.raises(InputError, match=message):
        learning_curve(TwoGaussians(), LeastSquares(), [8], 2, losses=[loss])


def test_many_class_losses_equal_torchs_and_are_measured_by_name():
    generator = torch.Generator().manual_seed(0)
    scores, y = torch.randn(2, 9, 4, generator=generator), torch.randint(4, (9,), generator=generator)
    expected = torch.nn.functional.cross_entropy(scores.mT, y.expand(2, -1), reduction="none")
    torch.testing.assert_close(cross_entropy(scores, y), expected)
    best, second = scores.topk(2).values.unbind(-1)
    own = scores[:, range(9), y]
    torch.testing.assert_close(margins(scores, y), own - torch.where(own == best, second, best))
    with pytest.raises(InputError, match="from 0 to 3"):
        margins(scores, y - 1)

    # Scores that are all near 0 have the cross-entropy ln 3 and the hinge loss 1.
    three = GaussianMixture([[0.0], [1.0], [2.0]], [0, 1, 2])
    names = ["cross_entropy", "multiclass_hinge"]
    trials = learning_curve(three, Logistic(lam=1e6), [9], 2, losses=names, bounds=[]).trials
    risks = trials[[f"{name}/test_risk" for name in names]].mean()
    assert risks.tolist() == pytest.approx([1.0986, 1], abs=1e-3)
