"""Rademacher complexity against lists of labelings and of signs."""

import itertools
import math

import numpy as np
import pytest
import torch

from pacexp import learning_curve
from pacexp.bounds import bound, shipped_bounds
from pacexp.classes import Boxes, Coordinates, Grid, Halfspaces, Intervals, RuleTable, Thresholds
from pacexp.distributions import BooleanCube, BoxTarget, Discrete, ThresholdTarget, TwoGaussians
from pacexp.learners import ERM, KNN, SoftSVM
from pacexp.measures.rademacher import linear_rademacher_complexity, rademacher_complexity
from pacexp.models import FeatureMap
from pacexp.tasks import BINARY
from tests.bounds.trials import facts_of

NAMES = ["rademacher", "symmetrization", "massart"]
LINE = ThresholdTarget(noise=0.2)


def every_sign(m):
    return torch.tensor(list(itertools.product([-1.0, 1.0], repeat=m))).double()


@pytest.mark.parametrize(
    ("rules", "distribution"),
    [
        (Thresholds(), LINE),
        (Intervals(), Discrete(4)),
        (Grid(Intervals(), 4), LINE),
        (Coordinates(5), BooleanCube(5)),
        (Halfspaces(2), TwoGaussians(2)),
        (Boxes(2), TwoGaussians(2)),
    ],
    ids=repr,
)
def test_it_is_the_best_labeling_for_each_draw_of_signs(rules, distribution):
    facts = facts_of(distribution, ERM(rules), 7, trials=3, delta=0.1)
    for x, signs, found in zip(
        facts["x"], facts["random_signs"], facts["rademacher_complexity"], strict=True
    ):
        assert found == pytest.approx((signs @ rules.labelings(x).double().T).amax(-1).mean() / 7)
    expected = facts["empirical_risk"] + facts["rademacher_complexity"] + 3 * math.sqrt(math.log(10) / 14)
    np.testing.assert_allclose(shipped_bounds()["rademacher"].evaluate(facts), expected)


def test_the_three_are_in_order_over_every_sample_and_every_sign():
    m, rules, risks = 3, RuleTable([[0, 0], [0, 1], [1, 1]]), torch.tensor([0.55, 0.25, 0.45]).double()
    distribution = Discrete(2, target=[0.3, 0.8])
    chances = {(0, -1): 0.35, (0, 1): 0.15, (1, -1): 0.1, (1, 1): 0.4}
    samples = list(itertools.product(chances, repeat=m))
    weights = torch.tensor([math.prod(chances[each] for each in sample) for sample in samples]).double()
    x, y = torch.tensor(samples).double().unbind(-1)
    facts = facts_of(distribution, ERM(rules), m).assuming(x=x[..., None], y=y)
    labels = torch.tensor([[-1, -1], [-1, 1], [1, 1]])[:, x.long()]
    gaps = (risks[:, None] - (labels != y).double().mean(-1)).amax(0)
    torch.testing.assert_close(facts["one_sided_sup_gap"], gaps)
    complexity = rademacher_complexity(rules, x[..., None], every_sign(m).expand(len(x), -1, -1))
    massart = float(shipped_bounds()["massart"].evaluate(facts))
    assert weights @ gaps < weights @ complexity < massart == pytest.approx(math.sqrt(2 * math.log(3) / m))


def test_it_does_not_bound_the_two_sided_gap():
    facts = facts_of(Discrete(1, target=[0.5]), ERM(RuleTable([[1]])), 5, trials=50)
    assert facts["sup_gap"].min() >= 0.1 - 1e-9
    exact = rademacher_complexity(facts["exact_class"], facts["x"][:1], every_sign(5)[None])
    assert exact.item() == pytest.approx(0, abs=1e-12)


def test_signs_are_fair_and_belong_to_their_trial():
    """Four standard errors: a false-alarm rate of 6e-5 each."""
    many, few = (facts_of(LINE, ERM(Thresholds()), 50, trials) for trials in (100, 2))
    signs = many["random_signs"]
    assert torch.equal(signs[:2], few["random_signs"]) and len(signs.flatten(0, 1).unique(dim=0)) == 400
    assert max(signs.mean().abs(), (signs * many["y"][:, None]).mean().abs()) < 4 / math.sqrt(signs.numel())


def test_the_linear_complexity_is_a_norm_in_feature_space():
    x, signs = (
        torch.randn(2, 6, 3, generator=torch.Generator().manual_seed(0)),
        every_sign(6).expand(2, -1, -1),
    )
    features = torch.cat([x, torch.ones(2, 6, 1)], -1).double()
    expected = (signs @ features).norm(dim=-1).mean(-1) / 6
    kernel = SoftSVM(kernel="poly", degree=1, bias="none").facts(6, 3, BINARY)["feature_map"]
    for feature_map in (FeatureMap(None, True), kernel):
        torch.testing.assert_close(linear_rademacher_complexity(feature_map, x, signs), expected)


@pytest.mark.parametrize(
    ("learner", "distribution", "m", "bounds", "words"),
    [
        (SoftSVM(), TwoGaussians(3), 8, NAMES, "limited to dim ≤ 2"),
        (ERM(Boxes(3)), BoxTarget(3), 30, NAMES, "exact best fit to random signs"),
        (KNN(1), LINE, 8, NAMES, "infinite VC dimension"),
        (SoftSVM(), TwoGaussians(2), 8, "all", "name it in bounds="),
        (ERM(Thresholds()), LINE, 300, "all", "name it in bounds="),
        (SoftSVM(), TwoGaussians(2), 8, NAMES, ""),
    ],
)
def test_it_needs_an_exact_maximum(learner, distribution, m, bounds, words):
    row = (
        learning_curve(distribution, learner, [m], 2, bounds=bounds)
        .audit.set_index("bound")
        .loc["rademacher"]
    )
    assert (row["verdict"] == "not_applicable") == bool(words) and words in row["reason"]


def test_the_sample_does_not_decide_whether_it_applies():
    """A box in three dimensions fits most signs on four points, but not all."""
    learner, distribution = ERM(Boxes(3)), BoxTarget(3)
    facts = facts_of(distribution, learner, 4)
    for signs in every_sign(4):
        assert facts.assuming(random_signs=signs[None, None]).get("rademacher_complexity") is None


def test_a_users_bound_can_read_it_and_be_caught():
    @bound(mode="EXP", quantity="one_sided_sup_gap")
    def quarter(rademacher_complexity):
        return rademacher_complexity / 4

    result = learning_curve(
        ThresholdTarget(noise=0.5), ERM(Intervals()), [16], 400, bounds=[quarter, *NAMES[1:]]
    )
    assert result.audit["verdict"].tolist() == ["violated", "consistent", "consistent"]


def test_the_experiment_shows_the_three_in_order_for_each_class(run_exp):
    result = run_exp("+exp=rademacher", "sizes=[16,300]", "trials=30")
    means = result.summary.pivot_table("mean", ["study", "m"], "quantity", observed=True)
    ordered = means[["one_sided_sup_gap", "rademacher_complexity", "bound/massart"]]
    assert len(ordered) == 8 and (np.diff(ordered) > 0).all()
