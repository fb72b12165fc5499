"""A subclass that changes how its parent samples or trains must not keep the parent's truths."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from pacexp import InputError, NotApplicable, certify, draw_training, learning_curve, sample_size
from pacexp.classes import Conjunctions, FiniteClass, Halfspaces, HypothesisClass, Intervals, Thresholds
from pacexp.distributions import Discrete, NoisyPolynomial, ThresholdTarget, TwoGaussians
from pacexp.learners import ERM, KNN, MDL, Fit, Learner, LeastSquares, Memorize
from pacexp.measures import supremum_gap
from pacexp.models import Linear, Neighbours


def with_flipped_labels(parent, **body):
    def sample(self, m, batch=(), generator=None):
        x, y = parent.sample(self, m, batch, generator)
        return x, torch.where(torch.rand(y.shape, generator=generator) < 0.3, -y, y)

    return type("Flipped", (parent,), {"sample": sample, "__module__": __name__} | body)


def contrary(parent, **body):
    def train(self, samples):
        return parent.train(self, replace(samples, y=-samples.y))

    return type("Contrary", (parent,), {"train": train, "__module__": __name__} | body)


def test_a_new_sampler_is_not_given_its_parents_exact_risk():
    trials = learning_curve(with_flipped_labels(TwoGaussians)(), LeastSquares(), [4000], 2, bounds=[]).trials
    assert set(trials["zero_one/test_risk_method"]) == {"sample"}
    assert "zero_one/bayes_risk" not in trials
    # Five standard errors of the test sample; the parent's risk is 0.16.
    assert np.allclose(trials["zero_one/test_risk"], 0.3 + 0.4 * TwoGaussians().bayes_risk(), atol=0.027)


def test_a_new_sampler_keeps_what_it_restates():
    flipped = with_flipped_labels(TwoGaussians, facts=TwoGaussians.facts)()
    assert flipped.facts() == TwoGaussians().facts()
    assert flipped.risk(Linear(5)) is None


def test_a_new_sampler_has_no_exact_largest_gap():
    with pytest.raises(NotApplicable):
        supremum_gap(Thresholds(), with_flipped_labels(ThresholdTarget)(), [[0.2], [0.7]], [-1, 1])


def test_a_sampler_that_runs_would_pass_over_is_refused():
    with pytest.raises(InputError, match="subclass Distribution"):
        with_flipped_labels(Discrete)


def test_noise_from_the_global_generator_in_a_subclass_is_fixed_by_the_seed():
    class HeavyTailed(NoisyPolynomial):
        def sample_targets(self, x, generator=None):
            return self.target(x) + torch.distributions.StudentT(5.0).sample(x.shape[:-1])

    first, again, other = (draw_training(HeavyTailed(), 8, 2, seed=seed)[1] for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_a_new_regression_target_is_integrated_afresh():
    class Wave(NoisyPolynomial):
        def target(self, x):
            return torch.sin(2 * torch.pi * x[..., 0])

    trials = learning_curve(Wave(noise=0), LeastSquares(0), [10_000], 2, bounds=[]).trials
    assert np.allclose(trials["squared/test_risk"], 0.5, atol=2e-3)


@pytest.mark.parametrize(
    ("parent", "arguments"), [(Memorize, ()), (KNN, (1,)), (MDL, ()), (ERM, (Thresholds(),))]
)
def test_a_new_training_rule_is_run_and_gets_none_of_its_parents_bounds(parent, arguments):
    points = Discrete(2, target="halves", layout=[[0.25], [0.75]])
    result = learning_curve(points, contrary(parent)(*arguments), [200], 3)
    assert (result.trials["zero_one/test_risk"] >= 0.5).all()
    assert set(result.audit["verdict"]) == {"not_applicable"}
    assert result.audit["reason"].str.contains("must define `facts`").any()


def test_a_new_training_rule_is_promised_no_sample_size_and_no_training_bound():
    for learner in (contrary(ERM)(Thresholds()), contrary(MDL)()):
        assert sample_size(learner, dim=1).tables["guaranteed"].empty
    certificate = certify(learner=contrary(LeastSquares)()).documents["certificate"]
    assert {row["upper"] for row in certificate["training_bounds"]} == {None}


def test_facts_that_are_restated_or_written_for_any_training_rule_are_kept():
    @dataclass(frozen=True)
    class AnyHalfspace(Learner):
        def facts(self, m, dim, task):
            return {"hypothesis_class": Halfspaces(dim)}

    class Zero(AnyHalfspace):
        def train(self, samples):
            return Fit(Linear.of(samples.x[:, 0] * 0), torch.ones(len(samples.x), dtype=torch.bool))

    learners = [Zero(), contrary(LeastSquares, facts=LeastSquares.facts)()]
    audit = learning_curve(TwoGaussians(), learners, [16], 2, bounds=["vc_classic"]).audit
    assert audit["verdict"].tolist() == ["vacuous", "vacuous"]


@pytest.mark.parametrize(
    ("parent", "member"),
    [(Intervals, "minimize"), (Halfspaces, "realizes"), (Conjunctions, "rules"), (Conjunctions, "size")],
)
def test_new_rules_under_a_parents_capacity_are_refused(parent, member):
    with pytest.raises(InputError, match=f"changes the rules of {parent.__name__}, whose `vc_dim`"):
        type("Richer", (parent,), {member: lambda self, *arguments: None, "__module__": __name__})


def test_a_class_whose_capacity_follows_its_rules_may_change_them():
    class Two(FiniteClass):
        size = 2

        def rules(self, indices):
            return Linear.of(2.0 * indices[..., None] - 1)

    class Eight(Two):
        size = 8

    class Own(HypothesisClass):
        def minimize(self, x, y):
            return Intervals().minimize(x, y)

    class Narrower(Own):
        def minimize(self, x, y):
            return Thresholds().minimize(x, y)

    assert (Two().vc_dim, Eight().vc_dim, Narrower().vc_dim) == (1, 3, None)


def test_a_models_own_forward_is_not_passed_over():
    class Negated(Neighbours):
        def forward(self, x):
            return -super().forward(x)

    class Wrong(Learner):
        def train(self, samples):
            fit = KNN(1).train(samples)
            fit.model.__class__ = Negated
            return fit

    trials = learning_curve(Discrete(2), Wrong(), [50], 2, bounds=[]).trials
    assert (trials["zero_one/test_risk"] == 1).all()
