"""The Triton kernels, and the checks that stand between them and a run."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from pacexp import learning_curve
from pacexp.backends import table
from pacexp.backends.cpu.network import train as train_compiled
from pacexp.distributions import Moons
from pacexp.engine import devices
from pacexp.learners import Network, SoftSVM
from pacexp.solvers import network_kernel
from pacexp.solvers.duality import Features
from pacexp.solvers.gradient_descent import _descend
from tests.backends import kernel_cases
from tests.learners.fitting import without_routines

needs_triton = pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs Triton")
X, Y = Moons().sample(20, (3,), torch.Generator().manual_seed(0))
LEARNERS = {"gradient_descent": SoftSVM(0.5, bias="free"), "network_adam": Network([3], steps=4)}
every_method = pytest.mark.parametrize("method", LEARNERS)


@needs_triton
@pytest.mark.parametrize("check", ["interpret", "compile"])
def test_the_kernels_agree_with_the_solvers_and_compile_for_two_cards(check, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-m", kernel_cases.__name__, check]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)


@needs_triton
@pytest.mark.cuda
@pytest.mark.parametrize("case", kernel_cases.SVMS)
def test_the_svms_kernel_on_a_gpu(case):
    kernel_cases.compare_svm("cuda", *case)


@needs_triton
@pytest.mark.cuda
@pytest.mark.parametrize("case", [*kernel_cases.NETWORKS, ([10, 64, 64, 1], "tanh", 2, None)])
def test_the_networks_kernel_on_a_gpu(case):
    kernel_cases.compare_network("cuda", *case)


def descend_in_torch(features, y, lam, free, square, constant_objective, tol, max_steps):
    return _descend(Features(features, y, lam, free), tol, [max_steps])[0]


SOUND = {"gradient_descent": descend_in_torch, "network_adam": train_compiled}


@pytest.fixture
def use_as_kernel(monkeypatch):
    """Make a function the CPU's kernel for a method, and return the list of its calls."""
    without_routines(monkeypatch, *LEARNERS)
    monkeypatch.setattr(table, "_FAILED", set())
    monkeypatch.setattr(network_kernel, "_AGREED", set())

    def use(method, function):
        entry, calls = table.Routine("", table.KERNELS[method]["cuda"].serves), []
        vars(entry)["function"] = lambda *given: calls.append(given) or function(*given)
        monkeypatch.setitem(table.KERNELS[method], "cpu", entry)
        return calls

    return use


@pytest.mark.parametrize(("method", "launches"), [("gradient_descent", 2), ("network_adam", 3)])
def test_a_sound_kernel_is_used_and_a_networks_is_probed_once(method, launches, use_as_kernel):
    expected, calls = LEARNERS[method].fit(X, Y).model(X), use_as_kernel(method, SOUND[method])
    for _ in range(2):
        torch.testing.assert_close(LEARNERS[method].fit(X, Y).model(X), expected, atol=1e-4, rtol=0)
    assert len(calls) == launches


def without_triton(*given):
    raise ModuleNotFoundError("No module named 'triton'")


def with_wrong_weights(*given):
    found = descend_in_torch(*given)
    return found._replace(weights=1.01 * found.weights)


def with_an_infeasible_dual_point(features, y, lam, free, *rest):
    found = descend_in_torch(features, y, lam, free, *rest)
    return Features(features, y, lam, free).certify(found.weights, found.bias, 1.01 * found.dual)


@pytest.mark.parametrize(
    ("method", "kernel", "cause"),
    [
        ("gradient_descent", without_triton, "No module named 'triton'"),
        ("gradient_descent", with_wrong_weights, "duality gap"),
        ("gradient_descent", with_an_infeasible_dual_point, "duality gap"),
        ("network_adam", without_triton, "No module named 'triton'"),
        ("network_adam", lambda *given: train_compiled(*given[:4], 0.0, given[5]), "on a probe"),
        ("network_adam", lambda *given: [each * torch.nan for each in train_compiled(*given)], "on a probe"),
    ],
)
def test_a_faulty_kernel_gives_way_to_torch_with_one_warning(method, kernel, cause, use_as_kernel):
    expected, calls = LEARNERS[method].fit(X, Y).model(X), use_as_kernel(method, kernel)
    with pytest.warns(RuntimeWarning, match=f"{cause}.*torch code runs instead"):
        first = LEARNERS[method].fit(X, Y)
    assert torch.equal(first.model(X), expected)
    assert torch.equal(LEARNERS[method].fit(X, Y).model(X), expected)
    assert len(calls) == 1


@every_method
def test_a_lack_of_memory_is_not_held_against_a_kernel(method, use_as_kernel):
    def cramped(*given):
        raise RuntimeError("Triton Error [CUDA]: out of memory")

    use_as_kernel(method, cramped)
    with pytest.raises(RuntimeError, match="out of memory"):
        LEARNERS[method].fit(X, Y)
    assert not table._FAILED


def test_a_network_too_wide_for_the_kernel_is_left_to_torch(use_as_kernel):
    calls = use_as_kernel("network_adam", train_compiled)
    Network([256], steps=1).fit(X, Y)
    assert not calls


@every_method
def test_auto_takes_a_gpu_without_its_kernels(method, use_as_kernel, monkeypatch):
    monkeypatch.setattr(devices, "_GPU", torch.device("cpu", 0))
    monkeypatch.setattr(devices, "_gpu_fault", lambda gpu: "")
    monkeypatch.setattr(devices, "_should_gain", lambda work: True)
    calls = use_as_kernel(method, SOUND[method])
    for device, used in (("auto", False), ("cpu:0", True)):
        result = learning_curve(Moons(), LEARNERS[method], [8], 2, bounds=[], test_size=10, device=device)
        assert result.info["device"] == "cpu:0" and bool(calls) == used
