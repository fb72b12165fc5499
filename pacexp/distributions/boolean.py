"""Fair bits labelled by a conjunction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.fields import AtLeast, ListOf, set_fields
from pacexp.classes.base import HypothesisClass
from pacexp.classes.boolean import Conjunctions, conjunction
from pacexp.classes.boxes import Boxes
from pacexp.classes.linear import Halfspaces, PolynomialSigns
from pacexp.distributions.base import Dimension, Nodes
from pacexp.distributions.linear_rules import box_sides
from pacexp.distributions.noise import FlipChance
from pacexp.distributions.noisy_target import NoisyTarget
from pacexp.distributions.quadrature import cached
from pacexp.distributions.registry import register
from pacexp.models.base import Model
from pacexp.models.regions import Box

_MOST_LISTED_BITS = 14


@register("boolean_cube")
@dataclass(frozen=True)
class BooleanCube(NoisyTarget):
    """Draws x uniformly from {0, 1}^dim, and labels it +1 if all the `literals` hold.

    Each label is flipped with probability `noise`. The literal j asks that bit j, counted from 1, be set, and
    −j that it be clear. The risk of a conjunction is exact in any dimension, and that of any model up to 14
    bits. With noise = ½, the losses of the rules in `Coordinates` are independent fair coins.

    >>> BooleanCube(dim=5, literals=[1, -3]).risk(Box(dim=5)).item()
    0.25
    """

    dim: Dimension = 8
    literals: Sequence[int] = (1, -2)
    noise: FlipChance = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        literals = ListOf(AtLeast(-self.dim)).check("literals", self.literals)
        if len({abs(each) for each in literals if 1 <= abs(each) <= self.dim}) != len(literals):
            raise InputError(
                f"literals must list different bits from 1 to dim = {self.dim}, negated or not, "
                f"not {self.literals!r}"
            )
        set_fields(self, literals=literals)

    def target(self) -> Box:
        signs = torch.zeros(self.dim)
        for literal in self.literals:
            signs[abs(literal) - 1] = literal
        return conjunction(signs > 0, signs < 0)

    def _inputs(self, shape: Sequence[int], generator: torch.Generator | None) -> Tensor:
        return torch.randint(2, (*shape, self.dim), generator=generator, dtype=torch.float32)

    def facts(self) -> dict[str, Any]:
        return {"radius": math.sqrt(self.dim), "mean_sq_norm": self.dim / 2}

    @cached
    def nodes(self) -> Nodes | None:
        if self.dim > _MOST_LISTED_BITS:
            return None
        x = (torch.arange(2**self.dim)[:, None] >> torch.arange(self.dim) & 1).float()
        return Nodes(x, torch.tensor([[-1.0], [1.0]]).expand(2, len(x)), self.posterior(x).T / len(x))

    def _disagreement(self, model: Model) -> Tensor | None:
        if (sides := box_sides(model, self.dim)) is None:
            return None

        def mass(low: Tensor, high: Tensor) -> Tensor:
            clear, set_ = (((low <= bit) & (high >= bit)).double() for bit in (0, 1))
            return ((clear + set_) / 2).prod(-1)

        own = self.target().to(sides[0].device)
        shared = mass(torch.maximum(sides[0], own.low), torch.minimum(sides[1], own.high))
        return mass(*sides) + 0.5 ** len(self.literals) - 2 * shared

    def _least_disagreement(self, hypothesis_class: HypothesisClass) -> float | None:
        if hypothesis_class == PolynomialSigns(0, self.dim):
            return min(0.5 ** len(self.literals), 1 - 0.5 ** len(self.literals))
        # A conjunction is a box, and also the halfspace that counts its literals.
        holds_target = type(hypothesis_class) in (Conjunctions, Boxes, PolynomialSigns)
        if holds_target or hypothesis_class == Halfspaces(self.dim):
            return 0.0
        return None
