"""Your own learner, which gets the VC, margin and PAC-Bayes bounds because it returns a halfspace.

The folders learner/, distribution/ and exp/ beside this file offer it to the command line:

    python -m pacexp --config-dir experiments/extensions +exp=my_experiment
"""

from dataclasses import dataclass

import torch

from pacexp.learners import Fit, Learner, Samples
from pacexp.models import Linear


@dataclass(frozen=True)  # The fields of a frozen dataclass can be swept.
class ShrunkenMean(Learner):
    """The halfspace through 0 whose weights are the mean of y·x, each moved towards 0 by `shrinkage`."""

    shrinkage: float = 0.0

    def train(self, samples: Samples) -> Fit:
        # x is (trials, m, dim) and y is (trials, m). Reduce over examples, and never over trials.
        mean = (samples.y[..., None] * samples.x).mean(-2)
        weight = torch.nn.functional.softshrink(mean, self.shrinkage)
        # A fact with one number a trial becomes a column of the run's tables.
        return Fit(Linear.of(weight), facts={"nonzero_weights": (weight != 0).sum(-1)})
