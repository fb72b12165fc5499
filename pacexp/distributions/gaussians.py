"""Named mixtures of Gaussians."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pacexp.distributions.base import register
from pacexp.distributions.mixture import Components, Mixture
from pacexp.distributions.normal import fast_bits, standard_normal
from pacexp.errors import require_int, require_number, settle
from pacexp.models.linear import Linear
from pacexp.tasks import BINARY, Task

__all__ = ["TwoGaussians", "bayes_two_gaussians"]


def bayes_two_gaussians(distance: float, prior1: float = 0.5) -> float:
    """The Bayes risk of two Gaussians with one covariance, at a Mahalanobis `distance`, P(y = +1) = prior1.

    It is Φ(−distance/2) at equal priors.

    >>> round(bayes_two_gaussians(2.0), 6)
    0.158655
    """
    distance = require_number("distance", distance, 0)
    prior1 = require_number("prior1", prior1, 0, 1)
    if distance == 0 or prior1 in (0, 1):
        return min(prior1, 1 - prior1)
    shift = math.log(prior1 / (1 - prior1)) / distance
    missed, false_alarm = (math.erfc((distance / 2 + side * shift) / math.sqrt(2)) / 2 for side in (1, -1))
    return prior1 * missed + (1 - prior1) * false_alarm


@register("two_gaussians")
@dataclass(frozen=True)
class TwoGaussians(Mixture):
    """y = +1 with probability `prior`, else −1, and x ~ N(y·distance/2·e₁, I) in `dim` dimensions.

    The Bayes rule is a halfspace, and a linear model's risk is exact under every loss. The inputs are
    unbounded, so bounds get E|x|² = dim + distance²/4 and no radius.

    >>> TwoGaussians(dim=5).sample(200)[0].shape, round(TwoGaussians(distance=2).bayes_risk(), 6)
    (torch.Size([200, 5]), 0.158655)
    """

    dim: int = 5
    distance: float = 2.0
    prior: float = 0.5

    def __post_init__(self) -> None:
        settle(
            self,
            dim=require_int("dim", self.dim),
            distance=require_number("distance", self.distance, 0),
            prior=require_number("prior", self.prior, 0, 1, "()"),
        )

    @property
    def task(self) -> Task:
        return BINARY

    def components(self) -> Components:
        means = torch.zeros(2, self.dim, dtype=torch.float64)
        means[0, 0], means[1, 0] = -self.distance / 2, self.distance / 2
        weights = means.new_tensor([1 - self.prior, self.prior])
        return Components(weights, torch.arange(2), means, means.new_ones(2))

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        bits, count = fast_bits(generator), math.prod(batch) * m
        x = standard_normal((*batch, m, self.dim), bits)
        words = bits.random_raw((count + 1) // 2).view(np.uint32)[:count]
        signs = (words < int(self.prior * 2**32)).view(np.int8) * 2 - 1
        y = torch.from_numpy(signs.astype(np.float32).reshape(*batch, m))
        x[..., 0].add_(y, alpha=self.distance / 2)
        return x, y

    def bayes_risk(self, loss: str = "zero_one") -> float:
        """In closed form, but for the squared loss."""
        if loss in ("zero_one", "hinge"):
            return bayes_two_gaussians(self.distance, self.prior) * (2 if loss == "hinge" else 1)
        if loss != "logistic":
            return super().bayes_risk(loss)
        # The log-odds, which minimise the logistic risk, are linear.
        w = 2 * self._parts.means[1]
        with torch.no_grad():
            risk = self.risk(Linear.of(w, w.new_tensor(math.log(self.prior / (1 - self.prior)))), loss)
        assert risk is not None
        return float(risk)
