"""A small paper's own distribution, SGD learner and bound.

exp/paper.yaml describes the experiment. The first command runs it at two levels of noise, and the second
writes the paper's figure, table and weights:

    python -m pacexp --config-dir experiments/extensions +exp=paper -m distribution.noise=0.05,0.2 \
        hydra.sweep.dir=multirun/paper
    python experiments/extensions/paper_outputs.py multirun/paper
"""

import math
from dataclasses import dataclass

import torch

from pacexp import NotApplicable
from pacexp.bounds import bound
from pacexp.distributions import Distribution, cube_nodes, register
from pacexp.learners import Fit, Learner
from pacexp.losses import logistic
from pacexp.models import Linear


@register("noisy_square")
@dataclass(frozen=True)  # The fields of a frozen dataclass can be swept.
class NoisySquare(Distribution):
    """x is uniform on [−1, 1]², and y is the sign of x₁ + x₂, flipped with probability `noise`."""

    noise: float = 0.1

    def sample(self, m, batch=(), generator=None):
        x = 2 * torch.rand(*batch, m, 2, generator=generator) - 1
        positive = torch.rand(*batch, m, generator=generator) < self.posterior(x)[..., 1]
        return x, 2 * positive.float() - 1

    def posterior(self, x):
        positive = self.noise + (1 - 2 * self.noise) * (x.sum(-1) >= 0).double()
        return torch.stack([1 - positive, positive], -1)

    def nodes(self):
        # This is optional. It gives the Bayes risk, and true risks by quadrature instead of a test sample.
        return cube_nodes(lambda unit: 2 * unit - 1, dim=2, posterior=self.posterior)

    def facts(self):
        # This is optional too. Bounds trust these facts, so state only what is sure.
        return {"radius": math.sqrt(2)}


@dataclass(frozen=True)
class OnePassSGD(Learner):
    """Trains a halfspace on the logistic loss, by one pass of SGD over the sample."""

    lr: float = 0.1
    batch_size: int = 8

    def train(self, samples):
        x, y = samples.x, samples.y  # Their shapes are (trials, m, dim) and (trials, m).
        model = Linear(x.shape[-1], batch=(len(x),)).to(x)
        optimizer = torch.optim.SGD(model.parameters(), lr=self.lr)
        for inputs, labels in zip(x.split(self.batch_size, 1), y.split(self.batch_size, 1), strict=True):
            optimizer.zero_grad()
            # Summing the trials' mean losses gives each trial the gradient that it would have alone.
            logistic(model(inputs), labels).mean(-1).sum().backward()
            optimizer.step()
        return Fit(model)


@bound(mode="HP", quantity="risk", loss="zero_one", needs=["binary_task"], title="our bound")
def massart_sauer(empirical_risk, vc_dim, m, delta):
    """L_D ≤ L_S + √(2d ln(em/d)/m) + √(ln(1/δ)/2m), by Massart's lemma and Sauer's."""
    if m < vc_dim:
        raise NotApplicable("needs at least as many examples as the VC dimension")
    complexity = math.sqrt(2 * vc_dim * math.log(math.e * m / vc_dim) / m)
    return empirical_risk + complexity + math.sqrt(math.log(1 / delta) / (2 * m))
