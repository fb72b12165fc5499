"""Your own learner, which gets the VC, margin and PAC-Bayes bounds because it returns a halfspace.

    python experiments/extensions/my_learner.py

The folders learner/, distribution/ and exp/ beside this file offer it to the command line:

    python -m pacexp --config-dir experiments/extensions +exp=my_experiment
"""

from dataclasses import dataclass

import torch

from pacexp import Result, learning_curve
from pacexp.distributions import TwoGaussians
from pacexp.learners import Fit, Learner, Logistic, Samples
from pacexp.models import Linear
from pacexp.testing import check_learner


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


def main(sizes: tuple[int, ...] = (16, 64, 256, 1024), trials: int = 1000) -> Result:
    check_learner(ShrunkenMean(0.1))
    return learning_curve(TwoGaussians(dim=20), [ShrunkenMean(), Logistic()], sizes, trials)


if __name__ == "__main__":
    print(main())
