"""The leave-one-out bound, against fits that really leave each point out."""

import pytest
import torch

from pacexp import learning_curve
from pacexp.distributions import BallHalfspace, Moons, RandomTarget, TwoGaussians
from pacexp.engine.measurement import known_facts, observed_facts
from pacexp.engine.sampling import Source
from pacexp.learners import HardSVM, Samples, SoftSVM
from pacexp.tasks import BINARY


@torch.no_grad()
def observe(distribution, learner, m, start, stop):
    source = Source.of(distribution, 0)
    samples, truth = source.draw(m, start, stop, torch.device("cpu"))
    fit = learner.train(samples)
    return observed_facts(
        known_facts(source, learner, m, 0.05), fit, samples, fit.model(samples.x), truth=truth
    )


@pytest.mark.parametrize(
    ("distribution", "learner"),
    [
        (BallHalfspace(3, 0.0), HardSVM()),
        (TwoGaussians(2, 3.0), HardSVM(bias="free")),
        (Moons(0.1), HardSVM(kernel="rbf")),
        (TwoGaussians(2, 3.0), SoftSVM(lam=0.02, solver="dual")),
        (Moons(), SoftSVM(lam=0.01, kernel="rbf")),
    ],
)
@torch.no_grad()
def test_the_count_is_the_support_and_covers_the_leave_one_out_errors(distribution, learner):
    m, trials = 12, 30
    facts = observe(distribution, learner, m, 0, trials)
    counts, more = facts["support_with_one_more"], facts["one_more"]
    others = torch.arange(m + 1).expand(m + 1, -1)[~torch.eye(m + 1, dtype=torch.bool)].view(m + 1, m)
    x, y = more.x[:, others].flatten(0, 1), more.y[:, others].flatten(0, 1)
    rules = learner.train(Samples(x, y, BINARY, [0] * len(x))).model
    errors = (rules.predict(more.x.flatten(0, 1)[:, None]).view(trials, -1) != more.y).sum(-1)
    assert errors.sum() > 10 and (errors <= counts).all()

    if isinstance(learner, HardSVM):
        assert torch.equal(counts, learner.train(more).facts["support_size"])
    else:
        exact = SoftSVM(learner.lam * m / (m + 1), solver="dual", kernel=learner.kernel, tol=1e-10).train(
            more
        )
        on_or_inside = (more.y * exact.model(more.x) < 1 + 1e-4).sum(-1)
        assert (counts >= on_or_inside).all() and counts.sum() < 1.05 * on_or_inside.sum()


def test_the_extra_point_is_new_and_depends_only_on_its_trial():
    whole, part = (observe(BallHalfspace(), HardSVM(), 8, *span)["one_more"] for span in [(0, 10), (7, 8)])
    assert torch.equal(whole.x[7], part.x[0]) and torch.equal(whole.y[7], part.y[0])
    assert len(whole.x.flatten(0, 1).unique(dim=0)) == 10 * 9


def test_the_bound_holds_and_is_not_vacuous():
    result = learning_curve(BallHalfspace(3, 0.0), HardSVM(), [40], 300, bounds=["leave_one_out"])
    means = result.summary.set_index("quantity")["mean"]
    assert result.audit["verdict"].tolist() == ["consistent"]
    assert 0.02 < means["test_risk"] < means["bound/leave_one_out"] <= 4 / 41


@pytest.mark.parametrize(
    ("distribution", "learner", "reason"),
    [
        (TwoGaussians(), SoftSVM(solver="gd"), "dual solver"),
        (TwoGaussians(), SoftSVM(solver="dual", bias="free"), "bias is free"),
        (RandomTarget(), SoftSVM(solver="dual"), "random target"),
    ],
)
def test_it_says_why_it_does_not_apply(distribution, learner, reason):
    (row,) = learning_curve(distribution, learner, [8], 2, bounds=["leave_one_out"]).audit.itertuples()
    assert row.verdict == "not_applicable" and reason in row.reason
