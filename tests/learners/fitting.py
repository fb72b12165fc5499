"""Helpers for the tests of learners."""

import torch

from pacexp.backends.table import ROUTINES
from pacexp.learners import Samples
from pacexp.tasks import BINARY

#: These routines draw samples, and have no twin in torch.
DRAWS = {"standard_normal", "labelled_normals", "into_ball"}


def without_routines(monkeypatch, *methods):
    """Take these methods' fast routines, or all that have torch code, out of the table."""
    for method in methods or ROUTINES.keys() - DRAWS:
        assert method in ROUTINES
        monkeypatch.setitem(ROUTINES, method, {})


def train(learner, x, y):
    """Fit binary samples without the warning that `Learner.fit` gives of unconverged trials."""
    with torch.no_grad():
        return learner.train(Samples(x, y, BINARY, [0] * len(x)))


def assert_same_fit_on(device, learner, x, y):
    fit, expected = train(learner, x.to(device), y.to(device)), train(learner, x, y)
    assert {value.device.type for value in [*fit.facts.values(), *fit.model.parameters()]} == {device.type}
    torch.testing.assert_close(fit.facts, expected.facts, check_device=False)
