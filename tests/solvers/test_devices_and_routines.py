"""The torch solvers against the fast routines, on another device, and inside a caller's autocast."""

import subprocess
import sys

import pytest
import torch
from torch.overrides import TorchFunctionMode

from pacexp import learning_curve
from pacexp.backends.table import ROUTINES, routine
from pacexp.classes import Boxes
from pacexp.distributions import KGaussians, Moons, NoisySine, TwoGaussians
from pacexp.learners import (
    ERM,
    KNN,
    HardSVM,
    HingeMinimizer,
    LeastSquares,
    Logistic,
    ModuleLearner,
    Network,
    Perceptron,
    SoftSVM,
)
from pacexp.learners.module import tanh_network
from pacexp.models import LayeredNetwork, Linear
from pacexp.models.kernels import RBF, FeatureMap
from pacexp.solvers import batching, interior_point, newton
from pacexp.solvers.dual import solve_dual
from pacexp.solvers.gradient_descent import gradient_descent
from pacexp.solvers.logistic import LogisticRegression
from pacexp.solvers.soft_margin import SoftMargin
from tests.learners.fitting import DRAWS, train, without_routines

every_bias = pytest.mark.parametrize("bias", ["penalized", "free", "none"])


def draw(m, dim):
    return TwoGaussians(dim=dim).sample(m, (3,), torch.Generator().manual_seed(m))


@every_bias
@pytest.mark.parametrize(("solver", "tol"), [(gradient_descent, 1e-3), (solve_dual, 1e-8)])
@pytest.mark.parametrize(
    ("m", "dim", "kernel"), [(1, 2, None), (8, 20, None), (100, 3, None), (30, 2, RBF())]
)
def test_the_two_paths_certify_each_other(bias, solver, tol, m, dim, kernel, monkeypatch):
    x, y = draw(m, dim)
    svm = SoftMargin(x, [y], 0.05, bias, kernel)
    compiled = solver(svm, tol, 20_000)[0].solution
    without_routines(monkeypatch)
    portable = solver(svm, tol, 20_000)[0].solution
    for one, other in ((portable, compiled), (compiled, portable)):
        assert one.meets(tol).all()
        assert (one.lower <= other.objective + 1e-13).all()


@every_bias
def test_descent_from_a_subsample_is_certified_on_the_whole_sample(bias):
    x, y = (each[:2] for each in draw(200_000, 1))
    y[1, ::8] *= -1  # Its subsample says the opposite.
    found, exact = (
        solver(SoftMargin(x, [y], 0.05, bias), 1e-3, 500)[0].solution
        for solver in (gradient_descent, solve_dual)
    )
    hinge = torch.relu(1 - y * (x[..., 0] * found.weights + found.bias[:, None])).mean(-1)
    sq_norm = found.weights[:, 0].square() + found.bias.square() * (bias == "penalized")
    torch.testing.assert_close(found.objective, hinge + 0.05 * sq_norm)
    assert found.meets(1e-3).all()
    assert (found.lower <= exact.objective).all()


@every_bias
def test_the_two_newton_methods_agree(bias, monkeypatch):
    problem, (x, y) = LogisticRegression(0.01, bias, 1e-8, 2), draw(400, 3)
    compiled = problem.solve(x, y)
    without_routines(monkeypatch)
    torch.testing.assert_close(problem.solve(x, y), compiled)


#: For each method in the table: a learner and a sample that reach it, and how close the scores must be.
USES = {
    "gradient_descent": (SoftSVM(1.0, tol=1e-6), TwoGaussians(2), 30, 5e-3),
    "coordinate_descent": (SoftSVM(1.0, solver="dual", tol=1e-9), TwoGaussians(2), 30, 2e-4),
    "gram_descent": (SoftSVM(1.0, kernel="rbf", tol=1e-9), Moons(), 30, 2e-4),
    "active_set": (HardSVM(kernel="rbf", gamma=4), Moons(), 15, 1e-5),
    "active_set_on_features": (HardSVM(), TwoGaussians(20), 15, 1e-6),
    "newton": (Logistic(0.5), TwoGaussians(2), 30, 1e-5),
    "lbfgs": (Logistic(0.1, tol=1e-12), KGaussians(3, dim=30), 100, 1e-4),
    "perceptron": (Perceptron(), TwoGaussians(20), 15, 1e-6),
    "network_adam": (Network([3], steps=5), Moons(), 30, 1e-3),
    "gram": (LeastSquares(lam=0.1), TwoGaussians(64), 70, 1e-5),
    "rbf_gram": (SoftSVM(1.0, kernel="rbf", tol=1e-9), Moons(), 30, 2e-4),
    "rbf_sums": (SoftSVM(kernel="rbf"), Moons(), 30, 1e-4),
    "polynomial_sums": (SoftSVM(kernel="poly"), Moons(), 30, 1e-9),
    "legendre_series": (LeastSquares(5), NoisySine(), 30, 1e-6),
    "neighbour_votes": (KNN(4), KGaussians(3), 30, 1e-6),
    "stacked_product": (ModuleLearner(tanh_network, steps=5), Moons(), 40, 1e-5),
    "stacked_tanh": (ModuleLearner(tanh_network, steps=5), Moons(), 40, 1e-5),
    "best_strips": (ERM(Boxes(2)), Moons(), 30, 0),
}


# tests/distributions checks the laws of the draws. No fit reaches the norms, which the next test covers.
@pytest.mark.parametrize("method", sorted(ROUTINES.keys() - DRAWS - {"sq_norms"}))
@torch.no_grad()
def test_each_fast_routine_is_reached_and_agrees_with_the_torch_code(method, monkeypatch):
    learner, distribution, m, tolerance = USES[method]
    x, y = distribution.sample(m, (3,), torch.Generator().manual_seed(0))
    entry, calls = ROUTINES[method]["cpu"], []
    function = entry.function

    def counted(*given):
        calls.append(1)
        return function(*given)

    monkeypatch.setitem(vars(entry), "function", counted)
    fast = learner.fit(x, y).model(x)
    assert calls
    without_routines(monkeypatch, method)
    torch.testing.assert_close(learner.fit(x, y).model(x), fast, atol=tolerance, rtol=0)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("shape", [(3, 200, 7), (2000, 1), (2, 2, 1, 1100)])
def test_the_norms_of_float32_inputs_are_summed_in_float64(bias, shape):
    # Their squares range beyond float32.
    x = 1e12 * torch.randn(shape, generator=torch.Generator().manual_seed(0)) ** 21
    for inputs in (x, x.mT.contiguous().mT):
        assert routine("sq_norms", inputs)
        expected = inputs.double().square().sum(-1) + bias
        torch.testing.assert_close(FeatureMap(bias=bias).sq_norms(inputs), expected, rtol=1e-14, atol=0)


def test_numba_is_not_imported_before_a_routine_runs():
    code = "import sys, pacexp.learners, pacexp.distributions; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def in_single_precision(a, b):
    return (1 + a.float() @ b.float().T) ** 2


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(
    "learner",
    [
        SoftSVM(0.1),
        SoftSVM(0.1, kernel="rbf"),
        SoftSVM(0.1, kernel=in_single_precision),
        HardSVM(kernel="poly"),
        HingeMinimizer(),
        Logistic(),
        Perceptron(max_updates=20),
        Network([3], steps=5),
        LeastSquares(),
        LeastSquares(3),
        KNN(3),
    ],
    ids=lambda learner: learner.label,
)
def test_a_callers_autocast_changes_nothing(learner, fast, monkeypatch):
    if not fast:
        without_routines(monkeypatch)
    # Rounded inputs tie distances, which sends k-NN through its float32 products.
    x, y = draw(20, 2)
    x = x.round(decimals=1) if isinstance(learner, KNN) else x
    expected = train(learner, x, y)
    with torch.autocast("cpu"):
        fit = train(learner, x, y)
        scores = fit.model(x)
    torch.testing.assert_close((scores, fit.facts), (expected.model(x), expected.facts), atol=0, rtol=0)


def test_a_run_ignores_a_callers_autocast():
    def trials():
        return learning_curve(Moons(), Logistic(), [20], 3, bounds=[], workers=1, test_size=500).trials

    with torch.autocast("cpu"):
        inside = trials()
    assert inside["logistic/test_risk"].tolist() == trials()["logistic/test_risk"].tolist()


@pytest.mark.parametrize(
    ("learner", "tolerance"),
    [
        (SoftSVM(1.0, bias="penalized", solver="gd", tol=1e-6, max_steps=20_000), 5e-3),
        (SoftSVM(1.0, bias="penalized", solver="dual", tol=1e-9), 2e-4),
        (SoftSVM(1.0, bias="none", kernel="rbf", tol=1e-9), 2e-4),
        (Logistic(0.5, bias="free"), 1e-5),
    ],
    ids=repr,
)
def test_a_learner_scores_alike_with_the_torch_and_the_compiled_solver(learner, tolerance, monkeypatch):
    x, y = draw(30, 2)
    compiled = learner.fit(x, y).model(x)
    without_routines(monkeypatch)
    torch.testing.assert_close(learner.fit(x, y).model(x), compiled, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    "learner",
    [
        SoftSVM(1.0, bias="free", solver="gd", max_steps=2),
        SoftSVM(1.0, bias="penalized", solver="dual"),
        SoftSVM(1.0, bias="free", kernel="rbf"),
        Logistic(0.5, bias="free"),
        HingeMinimizer(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::pacexp._core.errors.ConvergenceWarning")
def test_no_tensor_strays_to_the_cpu(learner, lazy_device, monkeypatch):
    """It shows that the device changes nothing. The tests above show that the torch solvers are right."""
    # The lazy device's time grows steeply with the steps, and all steps run the same code.
    monkeypatch.setattr(interior_point, "_MAX_STEPS", 1)
    monkeypatch.setattr(newton, "NEWTON_STEPS", 2)
    without_routines(monkeypatch)
    x, y = draw(30, 2)
    moved = learner.fit(x.to(lazy_device), y.to(lazy_device))
    scores = moved.model(x.to(lazy_device))
    assert {each.device.type for each in (scores, moved.converged, *moved.facts.values())} == {"lazy"}
    torch.testing.assert_close(scores.cpu(), learner.fit(x, y).model(x))


class Products(TorchFunctionMode):
    """Notes the dtypes of matrix products."""

    dtypes = frozenset()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        self.dtypes |= {arguments[0].dtype} if function.__name__ == "matmul" else set()
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("build", [lambda: Linear(2), lambda: LayeredNetwork([2, 3, 1])])
def test_scores_stay_out_of_tf32_when_it_is_switched_on(build, lazy_device):
    model, x = build().to(lazy_device), draw(5, 2)[0]
    with torch.backends.flags(fp32_precision="tf32"), Products() as products:
        assert model(x).dtype == torch.float32
    assert products.dtypes == {torch.float64}


class Waits(TorchFunctionMode):
    """Counts the calls that make the host wait for a device."""

    count = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        waiting = ("item", "tolist", "nonzero", "numpy", "cpu", "__bool__", "__int__", "__float__")
        self.count += function.__name__ in waiting
        return function(*arguments, **keywords or {})


def test_gradient_descent_waits_for_the_device_once_in_eight_steps(monkeypatch):
    without_routines(monkeypatch)
    x, y = draw(30, 2)
    with Waits() as waits:
        gradient_descent(SoftMargin(x, [y], 1e-9, "free"), 1e-9, 80)
    assert waits.count == 10


def test_a_finished_trial_keeps_its_result_between_checks():
    def count_down(state):
        return {"left": state["left"] - 1, "done": state["left"] == 1}

    state = {"left": torch.tensor([1, 5, 11, 99]), "done": torch.zeros(4, dtype=torch.bool)}
    final = batching.iterate(count_down, state, ["left"], max_steps=13, check_every=4)
    assert final["left"].tolist() == [0, 0, 0, 86]
    assert final["done"].tolist() == [True, True, True, False]
