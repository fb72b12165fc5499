"""Fit binary samples without the warning that `Learner.fit` gives of unconverged trials."""

import torch

from pacexp.learners import Samples
from pacexp.tasks import BINARY


def train(learner, x, y):
    with torch.no_grad():
        return learner.train(Samples(x, y, BINARY, [0] * len(x)))


def assert_same_fit_on(device, learner, x, y):
    fit, expected = train(learner, x.to(device), y.to(device)), train(learner, x, y)
    assert {value.device.type for value in [*fit.facts.values(), *fit.model.parameters()]} == {device.type}
    torch.testing.assert_close(fit.facts, expected.facts, check_device=False)
