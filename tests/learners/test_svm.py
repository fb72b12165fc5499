"""SoftSVM against liblinear, libsvm and closed forms."""

import math
import warnings

import numpy as np
import pytest
import torch
from sklearn.svm import SVC, LinearSVC

from pacexp import learning_curve
from pacexp._core.errors import ConvergenceWarning, InputError, NotApplicable
from pacexp.classes import Halfspaces, PolynomialSigns
from pacexp.distributions import BallHalfspace, Moons, TwoGaussians
from pacexp.engine.measurement import known_facts
from pacexp.engine.sampling import Source
from pacexp.learners import SoftSVM, TunedLam
from pacexp.models import Kernel

LAM = 0.01
every_bias = pytest.mark.parametrize("bias", ["penalized", "free", "none"])
every_solver = pytest.mark.parametrize("solver", ["gd", "dual"])


def draw(m, dim=5, trials=3):
    return TwoGaussians(dim=dim).sample(m, (trials,), torch.Generator().manual_seed(m + dim))


def objective(w, b, x, y, bias, lam=LAM):
    w, b, x, y = (np.asarray(part, dtype=float) for part in (w, b, x, y))
    return lam * (w @ w + b * b * (bias == "penalized")) + np.maximum(0, 1 - y * (x @ w + b)).mean()


def peer_objective(x, y, bias, lam=LAM):
    """libsvm's under a free bias, else liblinear's, which penalises its bias."""
    cost = 1 / (2 * lam * len(y))
    if bias == "free":
        peer = SVC(C=cost, kernel="linear", tol=1e-10)
    else:
        options = {"tol": 1e-10, "max_iter": 10**7, "random_state": 0}
        peer = LinearSVC(C=cost, loss="hinge", fit_intercept=bias == "penalized", **options)
    peer.fit(x.double().numpy(), y.numpy())
    return objective(peer.coef_[0], np.ravel(peer.intercept_)[0], x, y, bias, lam)


def objectives(fit, x, y, bias, lam=LAM):
    parts = zip(fit.model.weight.detach(), fit.model.bias.detach(), x, y, strict=True)
    return np.array([objective(*part, bias, lam) for part in parts])


def laplace(a, b):
    return torch.exp(-(a.unsqueeze(-2) - b.unsqueeze(-3)).abs().sum(-1))


@every_bias
@pytest.mark.parametrize(
    ("solver", "tol", "gap"), [("gd", None, 1e-3), ("dual", None, 1e-4), ("dual", 1e-8, 1e-8)]
)
@pytest.mark.parametrize(("m", "dim"), [(12, 40), (24, 5), (1100, 5), (100, 1)])
def test_the_objective_is_the_peers_within_the_certified_gap(bias, solver, tol, gap, m, dim):
    x, y = draw(m, dim)
    fit = SoftSVM(LAM, bias=bias, solver=solver, tol=tol).fit(x, y)
    ours, claimed = objectives(fit, x, y, bias), fit.facts["objective_gap"].numpy()
    peers = np.array([peer_objective(*sample, bias) for sample in zip(x, y, strict=True)])
    assert (ours <= peers * (1 + gap) + 1e-7 * (tol is None)).all()
    assert (ours - claimed <= peers + 1e-14).all()
    assert (claimed <= gap * ours + 1e-6 * (tol is None)).all()
    # libsvm keeps its kernel values in float32.
    assert (ours >= peers - 1e-5).all()
    np.testing.assert_allclose(fit.facts["objective"], ours, atol=1e-6)
    penalised = torch.cat([fit.model.weight, fit.model.bias[:, None] * (bias == "penalized")], -1)
    np.testing.assert_allclose(fit.facts["w_norm"], penalised.detach().double().norm(dim=-1), rtol=1e-12)


@pytest.mark.parametrize(("m", "dim"), [(20, 200), (150, 40)])
def test_with_many_inputs_the_default_solver_is_the_duals_with_the_facts_of_gd(m, dim):
    x, y = draw(m, dim)
    auto, dual, gd = (SoftSVM(solver=solver).fit(x, y).facts for solver in ("auto", "dual", "gd"))
    assert auto.keys() == gd.keys()
    torch.testing.assert_close(auto, {name: dual[name] for name in auto})
    with pytest.warns(ConvergenceWarning):
        SoftSVM(max_steps=2).fit(x, y)


@every_bias
@every_solver
@pytest.mark.parametrize("m", [1, 2, 4])
@pytest.mark.parametrize("one_class", [False, True])
def test_tiny_samples_reach_the_optimum(bias, solver, m, one_class):
    x, _ = draw(m, 3)
    y = torch.tensor([-1.0, -1.0 if one_class else 1.0] * 2)[:m].expand(3, m)
    found = objectives(SoftSVM(LAM, bias=bias, solver=solver).fit(x, y), x, y, bias)
    if bias == "free" and (one_class or m == 1):
        assert (found == 0).all()
        return
    if bias == "free":
        peers = [peer_objective(*sample, bias) for sample in zip(x, y, strict=True)]
    else:
        # The peers refuse one class. Without a free bias, mirroring the sample changes no objective.
        features = torch.cat([x, torch.full((3, m, 1), float(bias == "penalized"))], -1)
        mirrored = zip(torch.cat([features, -features], 1), torch.cat([y, -y], 1), strict=True)
        peers = [peer_objective(*sample, "none") for sample in mirrored]
    np.testing.assert_allclose(found, peers, rtol=1.1e-3 if solver == "gd" else 2e-4)


@pytest.mark.parametrize(
    ("kernel", "peer"),
    [
        ("linear", {"kernel": "linear"}),
        ("rbf", {"kernel": "rbf", "gamma": 0.7}),
        ("poly", {"kernel": "poly", "gamma": 0.7, "degree": 4, "coef0": 1}),
        (laplace, {"kernel": lambda a, b: laplace(torch.as_tensor(a), torch.as_tensor(b)).numpy()}),
    ],
)
def test_decision_values_are_libsvms(kernel, peer):
    x, y = Moons().sample(150, generator=torch.Generator().manual_seed(0))
    (x, points), y = x.double().split(100), y[:100]
    fit = SoftSVM(LAM, bias="free", solver="dual", tol=1e-8, kernel=kernel, gamma=0.7, degree=4).fit(x, y)
    libsvm = SVC(C=1 / (2 * LAM * 100), tol=1e-10, **peer).fit(x.numpy(), y.numpy())
    wanted = libsvm.decision_function(points.numpy())
    np.testing.assert_allclose(fit.model(points).detach(), wanted, atol=2e-3)
    assert fit.facts["support_size"] == len(libsvm.support_)


@every_solver
@pytest.mark.parametrize("bias", ["penalized", "none"])
@pytest.mark.parametrize("kernel", ["rbf", "poly", laplace])
def test_a_kernel_without_a_free_bias_is_liblinear_on_its_features(solver, bias, kernel):
    x, y = Moons().sample(40, generator=torch.Generator().manual_seed(1))
    fit = SoftSVM(LAM, bias=bias, solver=solver, kernel=kernel).fit(x, y)
    gram = fit.model.kernel(x.double(), x.double())
    values, vectors = torch.linalg.eigh(gram)
    least = peer_objective(vectors * values.clamp_min(0).sqrt(), y, bias)
    c, stored, b = fit.model.coefficients.detach(), fit.model.points, fit.model.bias.item()
    sq_norm = (c @ fit.model.kernel(stored, stored) @ c).item() + b * b
    ours = LAM * sq_norm + torch.relu(1 - y * fit.model(x)).mean().item()
    assert least - 1e-8 <= ours <= least * (1.001 if solver == "gd" else 1.0001)
    assert ours - least <= fit.facts["objective_gap"] + 1e-12
    assert math.sqrt(sq_norm) - 1e-12 <= fit.facts["w_norm"] <= math.sqrt(sq_norm) + 1e-9
    assert b == 0 or bias == "penalized"


@every_solver
@every_bias
@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_a_batch_equals_a_loop(solver, bias, kernel):
    x, y = draw(48, 2, trials=4)
    x = x * torch.tensor([1.0, 0.1, 3.0, 1.0])[:, None, None]
    learner = SoftSVM(LAM, bias=bias, solver=solver, kernel=kernel)
    batch = learner.fit(x.view(2, 2, 48, 2), y.view(2, 2, 48))
    for trial in (1, 2):
        alone, at = learner.fit(x[trial], y[trial]), divmod(trial, 2)
        torch.testing.assert_close(batch.model[at](x[0]), alone.model(x[0]))
        torch.testing.assert_close({name: value[at] for name, value in batch.facts.items()}, alone.facts)


@every_solver
@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_a_free_bias_follows_a_shift(solver, kernel):
    x, y = draw(64, 2)
    learner = SoftSVM(LAM, bias="free", solver=solver, kernel=kernel)
    near, far = learner.fit(x.double(), y), learner.fit(x.double() + 1000, y)
    torch.testing.assert_close(far.facts["objective"], near.facts["objective"], rtol=1e-3, atol=0)


@every_bias
@pytest.mark.parametrize(("m", "dim"), [(3, 30), (4, 5), (32, 100)])
def test_gradient_descent_converges_on_separable_samples_at_a_small_lam(bias, m, dim):
    assert SoftSVM(1e-4, bias=bias, solver="gd").fit(*draw(m, dim, trials=50)).converged.all()


def test_the_gap_covers_rounding_to_float32():
    x, y = draw(64, 2)
    x = x + 1e5
    fit = SoftSVM(LAM, bias="free", solver="dual").fit(x, y)
    least = np.array(
        [peer_objective(each.double() - 1e5, labels, "free") for each, labels in zip(x, y, strict=True)]
    )
    assert (objectives(fit, x, y, "free") - least <= fit.facts["objective_gap"].numpy()).all()


@every_bias
def test_the_dual_solver_finishes_badly_scaled_problems(bias):
    x, y = draw(60, 3)
    x = x * torch.tensor([1e3, 1.0, 1e-3])
    fit = SoftSVM(1e-6, bias=bias, solver="dual", tol=1e-6).fit(x, y)
    assert (fit.facts["objective_gap"].numpy() <= 1.01e-6 * objectives(fit, x, y, bias, 1e-6)).all()


@pytest.mark.parametrize(
    ("learner", "scale"),
    [
        (SoftSVM(LAM, kernel="poly"), 1e5),
        (SoftSVM(LAM, bias="free", kernel="poly"), 1e5),
        (SoftSVM(1e-40, solver="gd", max_steps=500), 1),
        (SoftSVM(1e-40, solver="dual"), 1),
        (SoftSVM(LAM, solver="gd", max_steps=2), 1),
    ],
)
def test_a_hopeless_problem_ends_and_is_reported(learner, scale):
    x, y = draw(50, 2, trials=2)
    with pytest.warns(ConvergenceWarning, match="2 of 2 trials did not reach the duality gap"):
        fit = learner.fit(scale * x, y)
    assert not fit.converged.any()
    assert fit.model(scale * x).isfinite().all()
    assert ((fit.facts["objective_gap"] > 0) & (fit.facts["objective"] <= 1)).all()


@every_solver
@every_bias
@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_inputs_of_zero_give_the_best_constant(solver, bias, kernel):
    y = torch.tensor([1.0, 1, 1, -1])
    fit = SoftSVM(1.0, bias=bias, solver=solver, kernel=kernel).fit(torch.zeros(4, 2), y)
    # The score f costs λf²/K for K = |φ(0)|², and has mean hinge 1 − f/2 up to f = 1.
    size = (kernel == "rbf") + (bias == "penalized")
    assert fit.facts["objective"].item() == pytest.approx(0.5 if bias == "free" else 1 - size / 16, rel=1e-3)


def test_a_gram_matrix_that_cannot_fit_is_refused_with_its_size():
    x, y = draw(1_000_000, 1, trials=1)
    with pytest.raises(InputError, match=r"m = 1,000,000 examples takes 8,000.0 GB"):
        SoftSVM(kernel="rbf").fit(x, y)
    with pytest.raises(InputError, match=r"m = 1,000,000 needs 32,000.\d GB"):
        learning_curve(Moons(), SoftSVM(kernel="rbf"), [1_000_000], trials=1)


def test_the_gram_matrices_of_a_batch_are_formed_a_few_at_a_time():
    entries = []

    class Counting(Kernel):
        def __call__(self, a, b):
            entries.append(a.shape[:-1].numel() * b.shape[-2])
            return a @ b.mT

    x, y = draw(300, 2, trials=13)
    found = SoftSVM(0.1, kernel=Counting()).fit(x, y).facts["objective"]
    assert max(entries) <= 2**20 < sum(entries)
    wanted = SoftSVM(0.1, solver="dual").fit(x, y).facts["objective"]
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lam": -1}, "lam must be"),
        ({"lam": 0}, "lam must be"),
        ({"bias": True}, "penalized, free, none"),
        ({"solver": "sgd"}, "gd, dual"),
        ({"tol": 0}, "tol must be"),
        ({"kernel": "sigmoid"}, "rbf, poly"),
        ({"degree": 2.5}, "degree must be"),
        ({"kernel": lambda a, b: -laplace(a, b)}, "positive semidefinite"),
        ({"kernel": lambda a, b: (a * b).sum(-1)}, r"K \(n, k\)"),
        ({"kernel": "poly", "degree": 1000, "gamma": 10}, "overflows"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        SoftSVM(**settings).fit(*draw(10, 2))


def known(learner, distribution, m=100):
    return known_facts(Source.of(distribution, 0), learner, m, 0.05)


@pytest.mark.parametrize(
    ("settings", "rules", "sq_radius"),
    [
        ({"bias": "none"}, Halfspaces(3, bias=False), 1),
        ({"bias": "penalized"}, Halfspaces(3), 2),
        ({"bias": "free"}, Halfspaces(3), None),
        ({"kernel": "poly", "gamma": 2.0, "bias": "none"}, PolynomialSigns(degree=3, dim=3), 27),
        ({"kernel": "poly", "degree": 2}, PolynomialSigns(degree=2, dim=3), 5),
        ({"kernel": "rbf"}, None, 2),
        ({"kernel": "rbf", "bias": "none"}, None, 1),
        ({"kernel": laplace}, None, None),
    ],
)
def test_the_class_and_the_radius_follow_the_kernel_and_the_bias(settings, rules, sq_radius):
    facts = known(SoftSVM(**settings), BallHalfspace(dim=3))
    assert facts.get("hypothesis_class") == rules
    assert facts.get("feature_sq_radius") == (sq_radius and pytest.approx(sq_radius, rel=1e-5))
    assert not facts.get("exact_erm")


def test_only_the_rbf_kernel_bounds_unbounded_inputs():
    assert known(SoftSVM(kernel="rbf"), Moons())["feature_sq_radius"] == 2
    assert known(SoftSVM(), TwoGaussians(5, 2.0))["feature_mean_sq_norm"] == 7
    for name in ("feature_sq_radius", "feature_mean_sq_norm"):
        with pytest.raises(NotApplicable):
            known(SoftSVM(kernel="poly"), Moons())[name]


def test_a_free_bias_keeps_the_vc_bounds_and_loses_those_that_need_a_norm():
    result = learning_curve(BallHalfspace(), SoftSVM(bias="free", solver="dual"), [64], trials=3)
    audit = result.audit.set_index("bound")
    assert audit.at["hypergeometric_vc", "verdict"] == "consistent"
    for name in ("stability", "stability_empirical_sharp", "margin", "pac_bayes", "leave_one_out"):
        assert audit.at[name, "verdict"] == "not_applicable"
        assert "free" in audit.at[name, "reason"]


def test_the_stability_bound_charges_the_kernel_and_the_solver():
    learner, m = SoftSVM(0.5, kernel="poly", degree=2, solver="gd", max_steps=2), 32
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        trials = learning_curve(BallHalfspace(), learner, [m], trials=3, bounds=["stability"]).trials
    facts = known(learner, BallHalfspace(), m)
    slack = np.sqrt(facts["feature_mean_sq_norm"] * trials["objective_gap"] / 0.5)
    assert slack.min() > 0.01
    wanted = facts["svm_comparator"] + 2 * 5 / (0.5 * m) + slack
    np.testing.assert_allclose(trials["hinge/bound/stability"], wanted, rtol=1e-5)


def test_a_tuned_lam_follows_the_sample_size():
    x, y = draw(50)
    tuned = SoftSVM(TunedLam(B=2.0, rho=1.0))
    assert known(tuned, TwoGaussians(), 50)["svm_lam"] == pytest.approx(0.1)
    torch.testing.assert_close(tuned.fit(x, y).model.weight, SoftSVM(0.1).fit(x, y).model.weight)
