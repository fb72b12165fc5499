"""The base class of distributions whose labels follow one rule and are then flipped at random."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pacexp._core.resources import CPU
from pacexp.classes.base import HypothesisClass
from pacexp.classes.finite import FiniteClass
from pacexp.distributions.base import Distribution
from pacexp.distributions.linear_rules import scores_like
from pacexp.distributions.noise import flipped_bayes_risk
from pacexp.losses import ZERO_ONE, Loss, as_loss
from pacexp.models.base import Model
from pacexp.models.regions import Box, SignChanges
from pacexp.tasks import BINARY, as_inputs


def listed_risks(distribution: Distribution, rules: FiniteClass, device: torch.device) -> Tensor | None:
    """Return the exact 0-1 risk of every rule in a finite class, if the distribution knows them."""
    risks = []
    for part in rules.in_parts(2**12, device):
        if (risk := distribution.risk(part, "zero_one")) is None:
            return None
        risks.append(risk)
    return torch.cat(risks, -1)


class NoisyTarget(Distribution):
    """Inputs labelled by a target rule, each label then flipped with probability `noise` ≤ ½.

    A rule that disagrees with the target with probability q has risk noise + (1 − 2·noise)·q.
    """

    dim: int
    noise: float

    task = BINARY

    @abstractmethod
    def target(self) -> Model:
        """Return the rule that labels the inputs before the noise, which is a Bayes rule."""

    @abstractmethod
    def _inputs(self, shape: Sequence[int], generator: torch.Generator | None) -> Tensor:
        """Draw inputs (*shape, dim)."""

    @abstractmethod
    def _disagreement(self, model: Model) -> Tensor | None:
        """Return the probability that the model's label is not the target's, where it has a closed form."""

    @abstractmethod
    def _least_disagreement(self, hypothesis_class: HypothesisClass) -> float | None:
        """Return the infimum of `_disagreement` over a class, where it has a closed form."""

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        x = self._inputs((*batch, m), generator)
        clean = self.target()(x).to(x.dtype)
        flipped = torch.rand(clean.shape, dtype=torch.float64, generator=generator) < self.noise
        return x, torch.where(flipped, -clean, clean)

    def posterior(self, x: Tensor) -> Tensor:
        x = as_inputs(x)
        positive = self.target().to(x.device)(x)[..., None] > 0
        rates = x.new_tensor([self.noise, 1 - self.noise], dtype=torch.float64)
        return torch.where(positive, rates, rates.flip(0))

    def bayes_risk(self, loss: str | Loss = "zero_one") -> float:
        return flipped_bayes_risk(self.noise, loss)

    def risk(self, model: Model, loss: str | Loss = "zero_one") -> Tensor | None:
        loss = as_loss(loss)
        gives_signs = scores_like(model, Box) or scores_like(model, SignChanges)
        if not loss.shipped or (loss != ZERO_ONE and not gives_signs):
            return None
        if (disagreement := self._disagreement(model)) is None:
            return None
        # These models score ±1, and a shipped loss treats the two labels alike.
        scores = torch.tensor([1.0, -1.0], dtype=torch.float64)
        right, wrong = loss(scores, scores.abs()).tolist()
        return right + (wrong - right) * (self.noise + (1 - 2 * self.noise) * disagreement.clamp(0, 1))

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "zero_one") -> float | None:
        if as_loss(loss) != ZERO_ONE or not isinstance(hypothesis_class, HypothesisClass):
            return None
        if hypothesis_class.input_dim not in (None, self.dim):
            return None
        if self.noise == 0.5:
            return 0.5
        if (least := self._least_disagreement(hypothesis_class)) is not None:
            return self.noise + (1 - 2 * self.noise) * least
        if isinstance(hypothesis_class, FiniteClass) and hypothesis_class.listable:
            risks = listed_risks(self, hypothesis_class, CPU)
            return None if risks is None else float(risks.min())
        return None
