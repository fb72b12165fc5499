"""SRM and MDL over classes and codes that no config file selects."""

import pytest
import torch

from pacexp.classes import AllFunctions, Codebook, Halfspaces, RuleTable, Thresholds
from pacexp.distributions import Discrete, TwoGaussians
from pacexp.learners import MDL, SRM
from pacexp.testing import check_learner

TABLE = RuleTable([[0, 0, 1], [1, 1, 0], [0, 1, 0]])
CASES = {
    "codebook": (MDL(Codebook(TABLE, ["0", "10", "11"])), Discrete(3, noise=0.2)),
    "mixed": (SRM([Thresholds(), TABLE, AllFunctions(3)], scale=0.1), Discrete(3, noise=0.2)),
    "alike": (SRM([Halfspaces(2, bias=False), Halfspaces(2)], scale=0.01), TwoGaussians(dim=2)),
}


@pytest.mark.parametrize("name", CASES)
def test_they_conform_on_the_cpu_and_on_another_device(name, lazy_device):
    check_learner(*CASES[name])
    check_learner(*CASES[name], device=lazy_device)


@pytest.mark.cuda
@pytest.mark.parametrize("name", CASES)
def test_they_conform_on_cuda(name):
    check_learner(*CASES[name], device=torch.device("cuda"))
