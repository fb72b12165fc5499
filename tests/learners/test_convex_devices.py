"""The torch solvers, which serve every device but the CPU, against the compiled ones."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from pacexp.distributions import TwoGaussians
from pacexp.learners import HingeMinimizer, Logistic, SoftSVM, svm
from pacexp.models import LayeredNetwork, Linear
from pacexp.models.kernels import RBF
from pacexp.solvers import batching, interior, newton
from pacexp.solvers.likelihood import Likelihood
from pacexp.solvers.soft_margin import SoftMargin

every_bias = pytest.mark.parametrize("bias", ["penalized", "free", "none"])


def draw(m, dim):
    return TwoGaussians(dim=dim).sample(m, (3,), torch.Generator().manual_seed(m))


@every_bias
@pytest.mark.parametrize(("solver", "tol"), [("gd", 1e-3), ("dual", 1e-8)])
@pytest.mark.parametrize(
    ("m", "dim", "kernel"), [(1, 2, None), (8, 20, None), (100, 3, None), (30, 2, RBF())]
)
def test_the_two_paths_certify_each_other(bias, solver, tol, m, dim, kernel):
    x, y = draw(m, dim)
    solvers = [SoftMargin(0.05, bias, solver, tol, 20_000, compiled) for compiled in (False, True)]
    portable, compiled = (each.solve(x, [y], kernel)[0][0] for each in solvers)
    for one, other in ((portable, compiled), (compiled, portable)):
        assert one.meets(tol).all()
        assert (one.lower <= other.objective + 1e-13).all()


@every_bias
def test_descent_from_a_subsample_is_certified_on_the_whole_sample(bias):
    x, y = (each[:2] for each in draw(200_000, 1))
    y[1, ::8] *= -1  # Its subsample says the opposite.
    found, exact = (SoftMargin(0.05, bias, name, 1e-3, 500, True).linear(x, y) for name in ("gd", "dual"))
    hinge = torch.relu(1 - y * (x[..., 0] * found.weights + found.bias[:, None])).mean(-1)
    sq_norm = found.weights[:, 0].square() + found.bias.square() * (bias == "penalized")
    torch.testing.assert_close(found.objective, hinge + 0.05 * sq_norm)
    assert found.meets(1e-3).all()
    assert (found.lower <= exact.objective).all()


@every_bias
def test_the_two_newton_methods_agree(bias):
    solver, (x, y) = Likelihood(0.01, bias, 1e-8, 2), draw(400, 3)
    torch.testing.assert_close(solver._newton_in_torch(x, y, None), [solver._newton_compiled(x, y)])


def use_the_torch_solvers(monkeypatch):
    monkeypatch.setattr(svm, "SoftMargin", lambda *settings, compiled: SoftMargin(*settings, compiled=False))
    monkeypatch.setattr(Likelihood, "_newton", Likelihood._newton_in_torch)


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
    use_the_torch_solvers(monkeypatch)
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
    monkeypatch.setattr(interior, "_MAX_STEPS", 1)
    monkeypatch.setattr(newton, "MAX_STEPS", 2)
    use_the_torch_solvers(monkeypatch)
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


def test_gradient_descent_waits_for_the_device_once_in_eight_steps():
    x, y = draw(30, 2)
    with Waits() as waits:
        SoftMargin(1e-9, "free", "gd", 1e-9, 80, compiled=False).linear(x, y)
    assert waits.count == 10


def test_a_finished_trial_keeps_its_result_between_checks():
    def count_down(state):
        return {"left": state["left"] - 1, "done": state["left"] == 1}

    state = {"left": torch.tensor([1, 5, 11, 99]), "done": torch.zeros(4, dtype=torch.bool)}
    final = batching.iterate(count_down, state, ["left"], max_steps=13, check_every=4)
    assert final["left"].tolist() == [0, 0, 0, 86]
    assert final["done"].tolist() == [True, True, True, False]
