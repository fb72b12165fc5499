"""A distribution of your own, written outside the package: a disc inside a square, with noisy labels.

Only `sample` is required. Each further method sharpens a run, as its comment says.

    python -m experiments.extensions.my_distribution
"""

import math
from dataclasses import dataclass

import torch

from pacexp import learning_curve
from pacexp.distributions import Distribution, cube_nodes, make, register
from pacexp.learners import SoftSVM


@register("noisy_disc")
@dataclass(frozen=True)  # The fields of a frozen dataclass can be swept.
class NoisyDisc(Distribution):
    """x is uniform on [−1, 1]²; y is +1 in a disc of half its area, flipped with probability `noise`."""

    noise: float = 0.1

    def sample(self, m, batch=(), generator=None):
        # Every draw takes the generator, so that runs repeat.
        x = 2 * torch.rand(*batch, m, 2, generator=generator) - 1
        positive = torch.rand(*batch, m, generator=generator) < self.posterior(x)[..., 1]
        return x, 2 * positive.float() - 1

    def posterior(self, x):
        # This gives the Bayes rule, which pictures draw.
        inside = (x.square().sum(-1) <= 2 / math.pi).double()
        positive = self.noise + (1 - 2 * self.noise) * inside
        return torch.stack([1 - positive, positive], -1)

    def nodes(self):
        # This gives the Bayes risk, and any model's risk by quadrature rather than from a test sample.
        return cube_nodes(lambda unit: 2 * unit - 1, dim=2, posterior=self.posterior)

    def facts(self):
        # Bounds trust these, so state only what is sure.
        return {"radius": math.sqrt(2), "mean_sq_norm": 2 / 3}


def main(sizes=(32, 128, 512), trials=50):
    learner = SoftSVM(lam=0.001, kernel="poly", degree=2)
    result = learning_curve(make("noisy_disc"), learner, sizes, trials, sweep={"noise": [0.05, 0.2]})
    risks = result.summary.query("loss == 'zero_one' and quantity in ['test_risk', 'bayes_risk']")
    print(risks.pivot(index=["noise", "m"], columns="quantity", values="mean").round(3))
    return result


if __name__ == "__main__":
    main()
