"""The leave-one-out margins against real refits that leave each example out."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from pacexp import learning_curve
from pacexp.bounds import shipped_bounds
from pacexp.distributions import BallHalfspace, Discrete, Pool, RandomTarget, TwoGaussians
from pacexp.learners import SoftSVM, TunedLam
from pacexp.measures.left_out import _extra_examples
from tests.bounds.trials import facts_of

NAMES = ["leave_one_out_margins", "leave_one_out_hinge", "stability_halved"]
BALL = BallHalfspace(3, 0.1, 0.1)
TRAIN, TEST = zip(*BALL.sample(40, (2,), torch.Generator().manual_seed(0)), strict=True)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def refitted_margins(learner, x, y):
    """Each of m + 1 examples' margin under the exact solution on the others: the learner's own problem."""
    others = torch.tensor([[j for j in range(len(y)) if j != i] for i in range(len(y))])
    model = replace(learner, solver="dual", tol=1e-11).fit(x[others].double(), y[others]).model
    return y * model(x[:, None].double())[:, 0]


@pytest.mark.parametrize(
    ("learner", "distribution"),
    [
        (SoftSVM(0.05, tol=1e-7), BALL),
        (SoftSVM(0.05, tol=0.05), BALL),
        (SoftSVM(0.75, bias="none", tol=1e-9), BallHalfspace(1, 0.1, 0.3)),
        (SoftSVM(TunedLam(3, 1), bias="none", solver="dual"), TwoGaussians(2, 3.0)),
        (SoftSVM(0.03, kernel="rbf"), TwoGaussians(2, 3.0)),
        (SoftSVM(0.02, tol=1e-7), Discrete(3, target=[0.9, 0.2, 0.5], layout=[[0.0], [1.0], [-2.0]])),
    ],
    ids=["precise", "rough", "no refit", "unbounded", "kernel", "duplicates"],
)
def test_no_real_leave_one_out_margin_is_below_its_bound(learner, distribution):
    facts = facts_of(distribution, learner, 14, trials=8)
    extra_x, extra_y = _extra_examples(distribution, facts["spare_examples"], facts["seeds"], 14)
    for trial in range(8):
        x, y = torch.cat([facts["x"][trial], extra_x[trial]]), torch.cat([facts["y"][trial], extra_y[trial]])
        assert (refitted_margins(learner, x, y) >= facts["left_out_margins"].lower[trial] - 1e-4).all()


def test_the_bound_is_attained_by_orthogonal_examples():
    """Each is unseen when left out, so its margin is 0; with a = C it had the margin C·K."""
    facts = facts_of(
        Discrete(400, target="halves", layout="one_hot"), SoftSVM(0.2, bias="none", tol=1e-10), 5, 4
    )
    assert facts["left_out_margins"].lower.abs().max() < 1e-4
    np.testing.assert_allclose(shipped_bounds()["leave_one_out_hinge"].evaluate(facts), 1, atol=1e-4)
    np.testing.assert_allclose(shipped_bounds()["leave_one_out_margins"].evaluate(facts), 1)


def test_under_a_random_target_it_covers_the_worst_extra_example():
    learner = SoftSVM(0.7, bias="none", tol=1e-9)
    facts = facts_of(RandomTarget(1, "one_hot"), learner, 5)
    assert facts["spare_examples"] == ()
    extended = [
        (torch.cat([facts["x"][0], torch.ones(1, 1)]), torch.cat([facts["y"][0], torch.tensor([label])]))
        for label in (-1.0, 1.0)
    ]
    worst = torch.minimum(*(refitted_margins(learner, x, y)[:-1] for x, y in extended))
    torch.testing.assert_close(facts["left_out_margins"].lower[0], worst, atol=2e-4, rtol=0)


def test_an_inexact_solver_is_paid_for():
    facts = facts_of(BALL, SoftSVM(0.05, tol=1e-3), 60, 4)
    lower, norms = facts["left_out_margins"]
    share = (lower <= norms * (1e-3 / 0.05) ** 0.5).double().mean(-1)
    assert (
        torch.allclose(facts["left_out_error"], share) and share.sum() > (lower <= 0).double().mean(-1).sum()
    )
    reach = (facts["feature_mean_sq_norm"] * facts["objective_gap"] / 0.05).sqrt()
    hinge = shipped_bounds()["leave_one_out_hinge"].evaluate(facts)
    np.testing.assert_allclose(hinge, (1 - lower).relu().mean(-1) + reach)
    assert (facts_of(BALL, SoftSVM(0.001, max_steps=2), 60, 4)["left_out_error"] >= 1).all()


def test_the_halved_constant_equals_its_closed_form():
    # With u = 10, the hinge risk is 0 and λu² = 0.1; E|x|²/(2λm) = 0.005.
    pair = Discrete(2, target="halves", layout=[[-0.1], [0.1]])
    facts = facts_of(pair, SoftSVM(0.001, bias="none", solver="dual", tol=1e-10), 1000)
    assert 0.105 - 1e-12 <= shipped_bounds()["stability_halved"].evaluate(facts).item() <= 0.106


@dataclass(frozen=True)
class Rescaled(SoftSVM):
    def train(self, samples):
        return super().train(replace(samples, x=samples.x / samples.x.std()))


@dataclass(frozen=True)
class Shrinking(SoftSVM):
    def lam_at(self, m):
        return self.lam / m


@pytest.mark.parametrize(
    ("learner", "distribution", "words"),
    [
        (SoftSVM(bias="free"), BALL, "bias is free"),
        (Rescaled(), BALL, "changes how SoftSVM trains"),
        (Shrinking(), BALL, "needs a HardSVM or a SoftSVM"),
        (SoftSVM(), Pool(train=TRAIN, test=TEST), "finite pool"),
    ],
)
def test_it_is_refused_where_the_proof_fails(learner, distribution, words):
    audit = learning_curve(distribution, learner, [8], 2, bounds=NAMES[:2]).audit
    assert audit["reason"].str.contains(words).all()


def test_the_main_job_comes_close_to_the_true_risks():

    setting = BallHalfspace(10, 0.1, 0.1, profile="even"), SoftSVM(0.01, tol=1e-5)
    small, large = (
        learning_curve(*setting, [m], n, bounds=NAMES).trials for m, n in [(256, 400), (8192, 20)]
    )
    assert 0.11 < small["zero_one/bound/leave_one_out_margins"].mean() < 0.19
    assert 0.38 < small["hinge/bound/leave_one_out_hinge"].mean() < 0.57
    assert large["zero_one/bound/leave_one_out_margins"].mean() < 0.105


def test_trials_share_spare_examples_only_where_no_mean_could_show_it():
    spares, seeds = (torch.zeros(2**14, 3), torch.ones(2**14)), list(range(5))
    assert _extra_examples(BALL, spares, seeds, 1)[0].unique(dim=0).shape[:2] == (5, 1)
    assert _extra_examples(BALL, spares, seeds, 64)[0].tolist() == [[[0, 0, 0]]] * 5
