import numpy as np
import pytest
import torch
from scipy import optimize
from sklearn.svm import SVC

from pacexp import learning_curve
from pacexp._core.errors import ConvergenceWarning, InputError
from pacexp.distributions import BallHalfspace, Circles, KGaussians, Moons, TwoGaussians
from pacexp.facts import Unavailable
from pacexp.learners import HardSVM
from pacexp.tasks import BINARY
from tests.learners.fitting import assert_same_fit_on, train, without_routines

BIASES = ["penalized", "free", "none"]


@pytest.fixture(params=["whole", "working sets"])
def either_method(request, monkeypatch):
    """These samples are small, so left alone they would never reach the working sets."""
    if request.param == "working sets":
        without_routines(monkeypatch, "active_set_on_features")


def draw(distribution, m, trials):
    x, y = distribution.sample(m, (trials,), torch.Generator().manual_seed(0))
    return x.double(), y.double()


@pytest.mark.parametrize(
    ("distribution", "settings"),
    [
        (BallHalfspace(5), {"kernel": "linear"}),
        (TwoGaussians(150), {"kernel": "linear"}),
        (Moons(0.1), {"kernel": "rbf", "gamma": 2.0}),
        (Circles(0.05), {"kernel": "poly", "gamma": 1.0, "degree": 2}),
    ],
)
def test_it_agrees_with_libsvm(distribution, settings):
    x, y = draw(distribution, 100, 3)
    fit = train(HardSVM(bias="free", **settings), x, y)
    for trial in range(3):
        peer = SVC(C=1e9, tol=1e-9, coef0=1, **settings).fit(x[trial], y[trial])
        assert fit.facts["support"][trial].nonzero()[:, 0].tolist() == sorted(peer.support_)
        scores = fit.model[trial](x[trial]).detach().numpy()
        assert scores == pytest.approx(peer.decision_function(x[trial]), abs=1e-3)
        assert fit.facts["w_norm"][trial] ** 2 == pytest.approx(abs(peer.dual_coef_).sum(), rel=1e-3)


@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.parametrize(
    ("dim", "m", "margin"), [(1, 30, 0.1), (4, 500, 0.0), (300, 120, 0.1), (40, 2000, 0.05)]
)
@pytest.mark.usefixtures("either_method")
def test_the_optimality_conditions_hold(bias, dim, m, margin):
    x, y = draw(BallHalfspace(dim, margin), m, 2)
    fit = train(HardSVM(bias=bias), x, y)
    margins = (y * fit.model(x)).detach()
    assert fit.converged.all() and margins.min() > 1 - 1e-7
    assert (margins[fit.facts["support"]] < 1 + 1e-7).all()
    torch.testing.assert_close(fit.facts["sample_margin"], 1 / fit.facts["w_norm"])
    for trial, support in enumerate(fit.facts["support"]):
        # w, and b as the bias mode has it, is a positive combination of the signed support vectors.
        rows = torch.cat([x[trial], torch.full((m, 1), float(bias != "none"))], -1) * y[trial, :, None]
        model = fit.model[trial]
        target = torch.cat([model.weight, model.bias[None] * (bias == "penalized")]).detach()
        multipliers, residual = optimize.nnls(rows[support].T, target)
        assert (multipliers > 0).all() and residual < 1e-8 * target.norm()


@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.usefixtures("either_method")
def test_separability_agrees_with_a_linear_programme(bias):
    x, y = draw(TwoGaussians(3, 1.5), 12, 60)
    fit = train(HardSVM(bias=bias), x, y)
    rows = torch.cat([x, torch.full((60, 12, 1), float(bias != "none"))], -1) * y[..., None]
    feasible = [
        optimize.linprog(np.zeros(4), -each, -np.ones(12), bounds=(None, None)).success
        for each in rows.numpy()
    ]
    assert fit.facts["separable"].tolist() == fit.converged.tolist() == feasible
    assert 10 < sum(feasible) < 50


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_a_sample_that_is_not_separable_is_said_to_be_so(kernel):
    with pytest.warns(ConvergenceWarning, match="1 of 1 trials were not separable"):
        fit = HardSVM(kernel=kernel).fit([[0.0], [1.0], [1.0]], [-1, 1, -1])
    assert fit.model([[0.0], [5.0]]).tolist() == [0, 0]
    assert (fit.facts["compression_size"], fit.facts["sample_margin"], fit.facts["w_norm"]) == (3, 0, 0)


@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_the_retained_points_alone_give_the_same_rule_in_any_order(bias, kernel):
    learner, (x, y) = HardSVM(bias=bias, kernel=kernel), draw(BallHalfspace(3, 0.02), 200, 3)
    fit = train(learner, x, y)
    assert torch.equal(fit.facts["compression_size"], fit.facts["support"].sum(-1))
    assert not fit.facts["compression_errors"].any()
    for trial, kept in enumerate(fit.facts["support"]):
        refit = learner.fit(x[trial, kept].flip(0), y[trial, kept].flip(0))
        torch.testing.assert_close(refit.model(x[trial]), fit.model[trial](x[trial]))


@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.usefixtures("either_method")
def test_batched_equals_looped_even_with_ties(bias):
    x = torch.randint(-2, 3, (8, 60, 4), generator=torch.Generator().manual_seed(0)).double()
    x[..., 0] += 0.5
    y = x[..., 0].sign()
    y[1, :30] *= -1
    fit = train(HardSVM(bias=bias), x, y)
    assert fit.converged.tolist() == [trial != 1 for trial in range(8)]
    for trial in range(8):
        alone = train(HardSVM(bias=bias), x[trial, None], y[trial, None])
        assert alone.facts["support_size"][0] == fit.facts["support_size"][trial]
        torch.testing.assert_close(alone.model.weight[0], fit.model.weight[trial])


@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.parametrize("m", [1, 2, 4])
@pytest.mark.parametrize("label", [-1, 1])
@pytest.mark.usefixtures("either_method")
def test_one_class_and_repeated_points_have_a_defined_fit(bias, m, label):
    fit = HardSVM(bias=bias).fit(torch.ones(m, 3), torch.full((m,), label))
    assert fit.model(torch.ones(1, 3)).item() == pytest.approx(label)
    assert fit.facts["compression_size"] == 1 and fit.facts["sample_margin"] > 0


@pytest.mark.parametrize("bias", BIASES)
def test_a_run_keeps_tiny_and_inseparable_samples_and_its_bounds_hold(bias):
    """False-alarm rate: 1e-3."""
    with pytest.warns(ConvergenceWarning, match="were not separable"):
        result = learning_curve(TwoGaussians(2, 3.0), HardSVM(bias=bias), [1, 2, 24], 60)
    trials = result.trials
    assert len(trials) == 180 and trials["zero_one/test_risk"].notna().all()
    assert "violated" not in set(result.audit["verdict"])
    inseparable = trials[~trials["converged"]]
    assert not inseparable["separable"].any() and (inseparable["zero_one/test_risk"] == 0.5).all()
    assert (inseparable[["zero_one/bound/compression_binomial", "zero_one/bound/leave_one_out"]] == 1).all(
        axis=None
    )


def test_only_a_kernel_of_finite_dimension_has_a_class():
    assert HardSVM(kernel="poly", degree=2).facts(9, 2, BINARY)["hypothesis_class"].vc_dim == 6
    assert isinstance(HardSVM(kernel="rbf").facts(9, 2, BINARY)["hypothesis_class"], Unavailable)


@pytest.mark.usefixtures("either_method")
def test_a_free_bias_follows_a_shift_and_a_scale():
    x, y = draw(BallHalfspace(3), 100, 2)
    plain = train(HardSVM(bias="free"), x, y)
    for moved in (x + 1e6, x * 1e-9, x * 1e9):
        fit = train(HardSVM(bias="free"), moved, y)
        assert torch.equal(fit.facts["support"], plain.facts["support"])
        torch.testing.assert_close(fit.model(moved), plain.model(x), rtol=0, atol=1e-6)


def test_a_polynomial_kernel_on_huge_values_ends_and_says_so():
    x, y = draw(Moons(), 200, 2)
    with pytest.warns(ConvergenceWarning):
        fit = HardSVM(kernel="poly").fit(x + 1e5, y)
    assert fit.model(x).isfinite().all()
    with pytest.raises(InputError, match="overflows"):
        HardSVM(kernel="poly", degree=99).fit(x + 1e5, y)


@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.parametrize(
    ("distribution", "m"), [(BallHalfspace(8, 0.0), 150), (TwoGaussians(3), 10), (TwoGaussians(1), 2)]
)
def test_working_sets_compiled_or_in_torch_equal_the_whole_solution(monkeypatch, bias, distribution, m):
    x, y = draw(distribution, m, 12)
    whole = train(HardSVM(bias=bias), x, y)
    for method in ("active_set_on_features", "active_set"):
        without_routines(monkeypatch, method)
        fit = train(HardSVM(bias=bias), x, y)
        torch.testing.assert_close(fit.facts, whole.facts)
        torch.testing.assert_close(fit.model(x), whole.model(x))


@pytest.mark.parametrize("learner", [HardSVM(bias="free"), HardSVM(kernel="rbf")])
def test_no_tensor_strays_from_the_device(lazy_device, learner):
    assert_same_fit_on(lazy_device, learner, *draw(BallHalfspace(2), 4, 2))


@pytest.mark.cuda
@pytest.mark.parametrize("learner", [HardSVM(bias="free"), HardSVM(kernel="rbf")])
def test_cuda_equals_the_cpu(learner):
    assert_same_fit_on(torch.device("cuda"), learner, *draw(BallHalfspace(5), 200, 20))


def test_bad_input_names_its_key():
    for bad in ({"bias": True}, {"kernel": "sigmoid"}, {"gamma": 0}, {"degree": 0}):
        with pytest.raises(InputError, match=next(iter(bad))):
            HardSVM(**bad)
    with pytest.raises(InputError, match="has 3 classes"):
        HardSVM().fit(*KGaussians(3).sample(50, generator=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_a_sample_sorted_by_label_is_separated_under_a_free_bias(kernel):
    y = torch.tensor([-1.0, 1.0]).repeat_interleave(50)
    x = torch.randn(100, 2, generator=torch.Generator().manual_seed(0)) + 5 * y[:, None]
    assert torch.equal(HardSVM(bias="free", kernel=kernel, gamma=0.01).fit(x, y).model.predict(x), y)
