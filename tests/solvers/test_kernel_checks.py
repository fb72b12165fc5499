"""The margin, PAC-Bayes and stability bounds need a true kernel that is fixed before the data."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import RBF as ProcessKernel
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from pacexp import InputError, certify, learning_curve
from pacexp.distributions import BallHalfspace, Circles
from pacexp.learners import HardSVM, SoftSVM

SAMPLE = BallHalfspace(dim=2, margin=0.3).sample(40, generator=torch.Generator().manual_seed(0))


def sigmoid(a, b):
    return torch.tanh(0.5 * a @ b.mT - 1) + 0.77


def with_the_samples_bandwidth(a, b):
    squares = torch.cdist(a, b).square()
    return torch.exp(-squares / squares.mean())


@pytest.mark.parametrize("learner", [HardSVM, SoftSVM])
@pytest.mark.parametrize(
    ("kernel", "finding"), [(sigmoid, "semidefinite"), (with_the_samples_bandwidth, "fixed before the data")]
)
def test_a_function_that_is_no_fixed_kernel_is_refused(learner, kernel, finding):
    with pytest.raises(InputError, match=finding):
        learner(kernel=kernel).fit(*SAMPLE)


def test_a_kernel_that_rounds_in_single_precision_serves_the_soft_svm_only():
    def laplace(a, b):
        return torch.exp(-torch.cdist(a.float(), b.float()))

    assert SoftSVM(kernel=laplace).fit(*SAMPLE).converged
    with pytest.raises(InputError, match="HardSVM needs values in float64"):
        HardSVM(kernel=laplace).fit(*SAMPLE)


def in_torch_with_a_branch(a, b):
    squares = torch.cdist(a, b).square()
    return torch.exp(-squares) if squares.max() >= 0 else squares


def in_place(a, b):
    a *= 2
    b *= 2
    return np.exp(-cdist(a, b, "sqeuclidean") / 4)


#: Each is exp(−|a − b|²). With a trial axis, some would return the right shape and wrong values.
OF_TWO_MATRICES = {
    "torch": lambda a, b: torch.exp(2 * a @ b.T - a.square().sum(1)[:, None] - b.square().sum(1)),
    "columns": lambda a, b: torch.exp(-torch.cdist(a[:, :2], b[:, :2]).square()),
    "branch": in_torch_with_a_branch,
    "numpy": lambda a, b: np.exp(-np.sum((a[:, None] - b[None]) ** 2, axis=2)),
    "in place": in_place,
    "pairwise": lambda a, b: rbf_kernel(a, b, gamma=1),
    "object": ProcessKernel(0.5**0.5),
}


@pytest.mark.parametrize("learner", [HardSVM, SoftSVM])
@pytest.mark.parametrize("name", OF_TWO_MATRICES)
def test_a_kernel_of_two_matrices_gives_the_curve_of_its_built_in_twin(learner, name):
    def trials(kernel):
        result = learning_curve(
            Circles(), learner(kernel=kernel), [2, 12], 2, bounds=["margin"], test_size=50
        )
        return result.trials[["zero_one/test_risk", "zero_one/bound/margin"]].to_numpy()

    np.testing.assert_allclose(trials(OF_TWO_MATRICES[name]), trials("rbf"), rtol=1e-3)


def test_a_numpy_kernel_scores_as_in_scikit_learn_and_is_certified():
    def kernel(a, b):
        return (1 + np.dot(a, b.T)) ** 2

    x, y = (
        each.double().numpy() for each in Circles().sample(200, generator=torch.Generator().manual_seed(0))
    )
    scores = SoftSVM(1 / 400, bias="free", kernel=kernel, tol=1e-10).fit(x, y).model(x).detach()
    np.testing.assert_allclose(scores, SVC(kernel=kernel, tol=1e-8).fit(x, y).decision_function(x), atol=1e-3)
    own, built_in = (
        certify(x, y, SoftSVM(kernel=each, degree=2)).documents["certificate"] for each in (kernel, "poly")
    )
    assert own["upper"] == pytest.approx(built_in["upper"], rel=1e-2)


@pytest.mark.parametrize(
    ("kernel", "finding"),
    [(lambda a, b: (a * b).sum(-1), r"returned shape \(40,\)"), (lambda a: a, "TypeError")],
)
def test_a_function_that_gives_no_matrix_is_refused_in_one_line(kernel, finding):
    with pytest.raises(InputError, match=f"^kernel must map matrices.*{finding}.*$"):
        SoftSVM(kernel=kernel).fit(*SAMPLE)


@pytest.mark.parametrize("learner", [HardSVM, SoftSVM])
def test_a_degree_of_a_million_is_refused_at_once(learner):
    with pytest.raises(InputError, match="degree must be at most 1,000"):
        learner(kernel="poly", degree=10**6)
