"""The margin, PAC-Bayes and stability bounds need a true kernel that is fixed before the data."""

import pytest
import torch

from pacexp import InputError
from pacexp.distributions import BallHalfspace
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
