"""Each upper bound applies exactly where its theorem does, and says why elsewhere."""

from contextlib import suppress
from dataclasses import replace

import pytest
import torch

from pacexp import ConvergenceWarning, learning_curve
from pacexp._core.errors import NotApplicable
from pacexp.bounds import shipped_bounds
from pacexp.bounds.least import certifies
from pacexp.classes import Conjunctions, DyadicTrees, Grid, Intervals, Thresholds
from pacexp.distributions import (
    BallHalfspace,
    KGaussians,
    LinearGaussian,
    RandomTarget,
    ThresholdTarget,
    TwoGaussians,
)
from pacexp.engine.measurement import observed_facts
from pacexp.facts import Facts
from pacexp.learners import (
    ERM,
    KNN,
    MDL,
    SRM,
    HardSVM,
    HeldOut,
    LeastSquares,
    Logistic,
    Network,
    Perceptron,
    SoftSVM,
    TunedLam,
)
from pacexp.learners.base import Samples
from pacexp.tasks import BINARY

VC = {"vc_classic", "vc_expected", "vc_markov", "vc_mcdiarmid", "vc_zero_error"}
VC |= {"vapnik_relative", "hypergeometric_vc", "reference_rule"}
FINITE = {"finite_class", "finite_class_binomial", "finite_class_zero_error"}
EXCESS = {"vc_excess", "vc_expected_excess", "erm_excess"}
OCCAM = {"mdl", "mdl_textbook", "occam_binomial", "occam_kl"}
NORM = {"margin", "pac_bayes", "shifted_pac_bayes", "pac_bayes_learnt_prior", "reference_pac_bayes"}
SHARP = {"stability_sharp", "stability_sharp_zero_one", "stability_empirical_sharp"}
SHARP |= {"stability_halved", "leave_one_out_margins", "leave_one_out_hinge"}
RHO = {"stability", "stability_zero_one", "stability_empirical"}
COMPRESSION = {"compression_binomial", "stable_compression"}
ALONE = {"finite_class_excess", "stability_tuned", "edge_count", "leave_one_out", "perceptron_updates"}
EVERY = sorted(VC | FINITE | EXCESS | OCCAM | NORM | SHARP | RHO | COMPRESSION | ALONE)

BALL, GAUSSIANS, LINE = BallHalfspace(dim=3, margin=0.3), TwoGaussians(dim=3), ThresholdTarget(noise=0.1)
FREE = dict.fromkeys(NORM | SHARP | RHO, "bias is free")
NO_RHO = dict.fromkeys(RHO, "needs a ρ")

#: The learner, the distribution, the bounds that apply, and words from the reasons of some that do not.
TABLE = {
    "svm": (SoftSVM(), BALL, VC | NORM | SHARP | RHO, dict.fromkeys(EXCESS, "exactly minimises the 0-1")),
    "a sample's largest norm is not rho": (SoftSVM(), GAUSSIANS, VC | NORM | SHARP, NO_RHO),
    "free bias": (SoftSVM(bias="free"), BALL, VC, FREE),
    "free bias, dual": (SoftSVM(bias="free", solver="dual"), BALL, VC, {"leave_one_out": "bias is free"}),
    "dual": (SoftSVM(solver="dual"), BALL, VC | NORM | SHARP | RHO | {"leave_one_out"}, {}),
    "tuned": (SoftSVM(TunedLam(2, 1), bias="none"), BALL, VC | NORM | SHARP | RHO | {"stability_tuned"}, {}),
    "rbf bounds its own features": (
        SoftSVM(kernel="rbf"),
        GAUSSIANS,
        NORM | SHARP | RHO | {"leave_one_out"},
        dict.fromkeys(VC, "finite VC dimension"),
    ),
    "polynomial kernel, unbounded inputs": (
        SoftSVM(kernel="poly", degree=2),
        GAUSSIANS,
        VC | NORM | {"leave_one_out", "leave_one_out_margins"},
        NO_RHO | dict.fromkeys(SHARP - {"leave_one_out_margins"}, "E|φ(x)|²"),
    ),
    "random targets have no fixed comparator": (
        SoftSVM(),
        RandomTarget(4, "one_hot"),
        VC
        | NORM
        | {
            "stability_empirical",
            "stability_empirical_sharp",
            "leave_one_out_margins",
            "leave_one_out_hinge",
        },
        {"stability": "random target"},
    ),
    "logistic is not ERM": (Logistic(lam=0.01), BALL, VC | NORM, {"vc_excess": "exactly minimises"}),
    "logistic, free bias": (Logistic(0.01, bias="free"), BALL, VC, dict.fromkeys(NORM, "bias is free")),
    "hard svm": (HardSVM(bias="penalized"), BALL, VC | NORM | COMPRESSION | {"leave_one_out"}, {}),
    "hard svm, free bias": (HardSVM(bias="free"), BALL, VC | COMPRESSION | {"leave_one_out"}, {}),
    "perceptron": (Perceptron(), BALL, VC | NORM | COMPRESSION | {"perceptron_updates"}, {}),
    "erm": (
        ERM(Thresholds()),
        LINE,
        VC | EXCESS | COMPRESSION,
        dict.fromkeys(FINITE, "needs a finite class"),
    ),
    "finite erm": (ERM(Grid(Thresholds())), LINE, VC | EXCESS | FINITE | {"finite_class_excess"}, {}),
    "mdl": (MDL(DyadicTrees(depth=3)), LINE, OCCAM, {}),
    "sign network": (Network([2], "sign", steps=2), GAUSSIANS, VC | FINITE | OCCAM | {"edge_count"}, {}),
    "sigmoid network": (Network([2], steps=2), GAUSSIANS, FINITE | OCCAM, dict.fromkeys(VC, "not sigmoid")),
    "nearest neighbour": (KNN(k=1), GAUSSIANS, set(), dict.fromkeys(VC, "VC dimension")),
    "least squares, two classes": (LeastSquares(), GAUSSIANS, VC, {"vc_excess": "exactly minimises"}),
    "three classes": (LeastSquares(), KGaussians(classes=3), set(), dict.fromkeys(VC, "two classes")),
    "regression": (LeastSquares(), LinearGaussian(dim=2), set(), {"vc_classic": "zero_one loss"}),
}


@pytest.mark.parametrize(("learner", "distribution", "applying", "reasons"), TABLE.values(), ids=TABLE)
def test_bounds_apply_exactly_where_their_theorems_do(learner, distribution, applying, reasons):
    audit = learning_curve(distribution, learner, [12], trials=3, bounds=EVERY).audit.set_index("bound")
    refused = audit.loc[audit["verdict"] == "not_applicable", "reason"]
    assert set(EVERY) - set(refused.index) == applying
    assert (refused.str.len() > 20).all()
    assert {name: refused[name] for name, words in reasons.items() if words not in refused[name]} == {}


def test_a_failed_premise_gives_that_trial_the_trivial_bound():
    names = ["vc_zero_error", "finite_class_zero_error"]
    trials = learning_curve(
        ThresholdTarget(noise=0.02), ERM(Grid(Thresholds())), [40], 50, bounds=names
    ).trials
    erred = trials["zero_one/empirical_risk"] > 0
    assert 0 < erred.sum() < len(trials) == 50
    for name in names:
        assert ((trials[f"zero_one/bound/{name}"] == 1) == erred).all()


def test_a_trial_that_misses_the_least_training_error_gets_no_excess_bound():
    class MissesOnce(ERM):
        facts = ERM.facts

        def train(self, samples):
            return replace(super().train(samples), converged=torch.arange(len(samples.x)) > 0)

    names = [*EXCESS, "finite_class_excess"]
    with pytest.warns(ConvergenceWarning):
        trials = learning_curve(LINE, MissesOnce(Grid(Thresholds())), [500], 3, bounds=names).trials
    assert (trials.filter(like="/bound/") >= 1).sum(axis=1).tolist() == [4, 0, 0]


SHARING = [SoftSVM(), SoftSVM(kernel="rbf"), HardSVM(), Perceptron(max_updates=50), Logistic(0.01)]
SHARING += [ERM(Thresholds()), ERM(Grid(Intervals())), ERM(Conjunctions(1)), MDL(DyadicTrees(3))]
SHARING += [LeastSquares(), SRM.polynomial_signs(2), HeldOut(Logistic(0.01)), Network([2], "sign", steps=2)]


def certificates(learner, x, y, delta):
    """Return the high-probability bounds on the risk that apply to a sample of unknown origin."""
    (m, dim), samples = x.shape, Samples(x[None], y[None], BINARY, [0])
    known = learner.facts(m, dim, BINARY) | {"m": m, "dim": dim, "task": BINARY, "learner": learner}
    with torch.no_grad():
        fit = learner.train(samples)
        facts = observed_facts(Facts(known | {"delta": delta}), fit, samples, fit.model(samples.x))
    found = {}
    for bound in filter(certifies, shipped_bounds().values()):
        with suppress(NotApplicable):
            found[bound.name] = bound.on_risk(facts).item()
    return found


@pytest.mark.parametrize("learner", SHARING, ids=lambda learner: learner.label)
def test_the_bounds_that_share_delta_do_not_depend_on_the_sample(learner):
    x = torch.rand(200, 1, generator=torch.Generator().manual_seed(0))
    y, ones = (x[:, 0] - 0.5).sign(), torch.ones(200)
    found = certificates(learner, x, y, 0.05)
    assert found
    for other in [(x, ones), (x, -ones), (x, y.flip(0)), (0 * x, y), (0 * x, ones), (x, y.sort().values)]:
        assert certificates(learner, *other, 0.05).keys() == found.keys()
    # Each pays for a smaller δ, unless it is trivial already.
    shared = certificates(learner, x, y, 0.05 / 20)
    assert [name for name, value in found.items() if value < 1 and shared[name] <= value] == []


def test_a_sorted_sample_of_unknown_origin_is_shuffled_for_the_reference_rule():
    """A quarter of the labels are coin flips, so no rule's risk is below 1/8. They are listed first."""
    generator = torch.Generator().manual_seed(0)
    y = 2.0 * torch.randint(2, (4000,), generator=generator) - 1
    x = torch.randn(4000, generator=generator).abs() * y
    y[:1000] *= 2 * torch.randint(2, (1000,), generator=generator) - 1
    found = certificates(Logistic(0.01, bias="none"), x[:, None], y, 0.05)
    assert min(found.values()) > 1 / 8
