"""Labels whose noise does not depend on the input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor

from pacexp._core.fields import Between, Probability
from pacexp.distributions.base import Distribution, Nodes
from pacexp.distributions.linear_rules import coefficients, holds_polynomials
from pacexp.distributions.normal import normal_cdf
from pacexp.distributions.quadrature import cached, cube_nodes
from pacexp.distributions.registry import register
from pacexp.losses import HINGE, LOGISTIC, SQUARED, ZERO_ONE, Loss, as_loss, shipped_loss
from pacexp.models.base import Model, model_inputs
from pacexp.tasks import BINARY, as_inputs

#: The probability that a label is flipped.
FlipChance = Annotated[float, Between(0, 0.5)]

#: The mass of a standard normal on [−½, ½].
_MASS = math.erf(0.5 / math.sqrt(2))


def flipped_bayes_risk(flip: float, loss: str | Loss) -> float:
    """Return the Bayes risk where every input's label is flipped with the same probability, at most ½."""
    entropy = -sum(p * math.log(p) for p in (flip, 1 - flip) if p > 0)
    risks = {ZERO_ONE: flip, HINGE: 2 * flip, LOGISTIC: entropy, SQUARED: 4 * flip * (1 - flip)}
    return risks[shipped_loss(loss)]


def _quantile(uniform: Tensor) -> Tensor:
    """Invert the distribution function of a normal(½, 1) truncated to [0, 1]."""
    return 0.5 + torch.special.ndtri(0.5 + _MASS * (uniform - 0.5))


@register("constant_noise")
@dataclass(frozen=True)
class ConstantNoise(Distribution):
    """Draws x from a normal(½, 1) truncated to [0, 1], and y = +1 with probability `eta` whatever x is.

    The Bayes rule is constant, with risk min(eta, 1 − eta), while the nearest neighbour has expected risk
    2·eta·(1 − eta) at every sample size. A linear model's 0-1 risk is exact.

    >>> round(ConstantNoise().bayes_risk(), 12)
    0.1
    """

    eta: Probability = 0.9

    task = BINARY

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        position, coin = torch.rand(2, *batch, m, dtype=torch.float64, generator=generator)
        return _quantile(position).float().clamp(0, 1)[..., None], 2 * (coin < self.eta).float() - 1

    def facts(self) -> dict[str, Any]:
        variance = 1 - math.exp(-1 / 8) / math.sqrt(2 * math.pi) / _MASS
        return {"radius": 1.0, "mean_sq_norm": 0.25 + variance}

    def posterior(self, x: Tensor) -> Tensor:
        x = model_inputs(x := as_inputs(x), 1, x).double()
        return x.new_tensor([1 - self.eta, self.eta]).expand(*x.shape[:-1], 2)

    def bayes_risk(self, loss: str | Loss = "zero_one") -> float:
        return flipped_bayes_risk(min(self.eta, 1 - self.eta), loss)

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "zero_one") -> float | None:
        # On positive inputs, a halfspace through the origin gives either constant rule.
        holds_constants = holds_polynomials(hypothesis_class, 1, 0, through_origin=True)
        return self.bayes_risk() if as_loss(loss) == ZERO_ONE and holds_constants else None

    def risk(self, model: Model, loss: str | Loss = "zero_one") -> Tensor | None:
        """Return the exact 0-1 risk of a `Linear` model."""
        if as_loss(loss) != ZERO_ONE or (linear := coefficients(model, 1)) is None:
            return None
        w, b = linear[0][..., 0], linear[1]
        below = 0.5 + (normal_cdf((-b / torch.where(w == 0, 1.0, w)).clamp(0, 1) - 0.5) - 0.5) / _MASS
        positive = torch.where(w == 0, (b >= 0).double(), torch.where(w > 0, 1 - below, below)).clamp(0, 1)
        return positive * (1 - self.eta) + (1 - positive) * self.eta

    @cached
    def nodes(self) -> Nodes:
        return cube_nodes(_quantile, 1, posterior=self.posterior)
