"""Uniform inputs on the unit interval or cube, labelled by a threshold, interval, polynomial or box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from pacexp._core.errors import InputError, require_number, unwrapped
from pacexp._core.fields import Between, ListOf, Probability, set_fields
from pacexp._core.inheritance import is_stale
from pacexp.classes.base import HypothesisClass
from pacexp.classes.boxes import Boxes
from pacexp.distributions.base import MOST_DEGREE, SAMPLING, Dimension, Nodes
from pacexp.distributions.linear_rules import box_sides, coefficients, scores_like
from pacexp.distributions.noise import FlipChance
from pacexp.distributions.noisy_target import NoisyTarget
from pacexp.distributions.quadrature import cached, cube_nodes
from pacexp.distributions.registry import register
from pacexp.models.base import Model
from pacexp.models.regions import Box, SignChanges


def _doubles(values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


def _sign_changes(model: Model) -> tuple[Tensor, Tensor] | None:
    """Return where a rule on the line changes sign, and its label left of the first such cut."""
    if scores_like(model, SignChanges):
        return model.cuts.double(), model.first.double()
    if (sides := box_sides(model, 1)) is not None:
        low, high = sides
        return torch.cat([low, torch.maximum(low, high)], -1), -torch.ones_like(low[..., 0])
    if (linear := coefficients(model, 1)) is not None:
        w, b = linear[0].detach()[..., 0], linear[1].detach()
        first = torch.where(w == 0, b >= 0, w < 0).double() * 2 - 1
        return torch.where(w == 0, math.inf, -b / w)[..., None], first
    return None


def _piece_lengths(cuts: Tensor) -> tuple[Tensor, Tensor]:
    """Return the left ends and the lengths of the pieces into which the cuts divide [0, 1]."""
    ends = pad(pad(cuts.clamp(0, 1).sort(-1).values, (1, 0)), (0, 1), value=1)
    return ends[..., :-1], ends.diff()


def _positive_share(w: Tensor, b: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return the share of a rectangle on which w·x + b ≥ 0, from the law of a sum of two uniforms."""
    spans = w.abs() * (high - low)
    wide, narrow = spans.amax(-1), spans.amin(-1)
    top = b + torch.maximum(w * low, w * high).sum(-1)

    def ramp_integral(t: Tensor) -> Tensor:
        rise = torch.minimum(t.clamp_min(0), narrow)
        return torch.where(narrow > 0, rise * (rise / narrow) / 2, 0) + (t - narrow).clamp_min(0)

    depth = torch.minimum(top, wide + narrow)
    return torch.where(
        wide > 0, (ramp_integral(depth) - ramp_integral(depth - wide)) / wide, (top >= 0).double()
    )


class UniformTarget(NoisyTarget):
    """Inputs uniform on [0, 1]^dim, drawn in float64."""

    def _inputs(self, shape: Sequence[int], generator: torch.Generator | None) -> Tensor:
        return torch.rand(*shape, self.dim, dtype=torch.float64, generator=generator)

    def facts(self) -> dict[str, Any]:
        return {"radius": math.sqrt(self.dim), "mean_sq_norm": self.dim / 3}

    @cached
    def nodes(self) -> Nodes | None:
        if self.dim > 2:
            return None
        return cube_nodes(lambda u: u, self.dim, posterior=self.posterior, dtype=torch.float64)

    def _target_sign_changes(self, device: torch.device) -> tuple[Tensor, float]:
        changes = _sign_changes(self.target())
        assert changes is not None
        return changes[0].to(device), float(changes[1])

    def _disagreement(self, model: Model) -> Tensor | None:
        if (changes := _sign_changes(model)) is None:
            return None
        cuts, first = changes
        target_cuts, target_first = self._target_sign_changes(cuts.device)
        # Agreement changes at every cut of either rule.
        lengths = _piece_lengths(torch.cat([cuts, target_cuts.expand(*first.shape, -1)], -1))[1]
        return torch.where(first == target_first, lengths[..., 1::2].sum(-1), lengths[..., ::2].sum(-1))

    def pieces(self, hypothesis_class: HypothesisClass, t: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return the middles (trials, n, 1) of pieces of [0, 1], and each length times the target's label.

        [0, 1] is divided at the points t (trials, m), at the target's cuts and at the class's borders.
        The target is constant on each piece, so the rules of a class on the line that have the least
        risk or the largest gap cut only between pieces. Return None for a class whose rules may cut anywhere.

        :meta private:
        """
        if self.dim > 1 or is_stale(type(self), "pieces", SAMPLING):
            return None
        knots = torch.cat([t.double(), self._target_sign_changes(t.device)[0].expand(len(t), -1)], -1)
        if (borders := hypothesis_class.borders_near(knots)) is None:
            return None
        starts, lengths = _piece_lengths(torch.cat([knots, borders], -1))
        middles = (starts + lengths / 2)[..., None]
        return middles, lengths * self.target().to(t.device)(middles)

    def _least_disagreement(self, hypothesis_class: HypothesisClass) -> float | None:
        pieces = self.pieces(hypothesis_class, torch.empty(1, 0))
        if pieces is None or (agreement := hypothesis_class.max_correlation(*pieces)) is None:
            return None
        least = float(pieces[1].abs().sum() - agreement) / 2
        return least if least > 1e-14 else 0.0


@register("threshold")
@dataclass(frozen=True)
class ThresholdTarget(UniformTarget):
    """Draws x uniformly from [0, 1], and labels it +1 if x ≥ threshold.

    Each label is flipped with probability `noise`. The risks of thresholds, intervals, polynomial signs and
    linear rules are exact, and so are the least risk and the largest gap over those classes and their grids.
    Other models get quadrature.

    >>> rule = SignChanges.of(torch.tensor([0.75]), torch.tensor(-1))
    >>> round(ThresholdTarget(0.5, noise=0.1).risk(rule).item(), 12)
    0.3
    """

    threshold: Probability = 0.5
    noise: FlipChance = 0.0
    dim = 1

    def target(self) -> SignChanges:
        return SignChanges.of(_doubles([self.threshold]), _doubles(-1))


@register("interval")
@dataclass(frozen=True)
class IntervalTarget(UniformTarget):
    """Draws x uniformly from [0, 1], and labels it +1 if low ≤ x ≤ high.

    Each label is flipped with probability `noise`. The same risks are exact as for `ThresholdTarget`.

    >>> from pacexp.classes import Thresholds
    >>> IntervalTarget(0.25, 0.875).best_risk(Thresholds())
    0.125
    """

    low: Probability = 0.3
    high: Probability = 0.7
    noise: FlipChance = 0.0
    dim = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("high", self.high, self.low, 1)

    def target(self) -> Box:
        return Box.of(_doubles([self.low]), _doubles([self.high]))


@register("polynomial_target")
@dataclass(frozen=True)
class PolynomialTarget(UniformTarget):
    """Draws x uniformly from [0, 1], and labels it by the sign of Π (x − root) over the `roots`.

    Each label is flipped with probability `noise`. The same risks are exact as for `ThresholdTarget`.

    >>> from pacexp.classes import PolynomialSigns
    >>> target = PolynomialTarget(roots=[0.25, 0.5, 0.625], noise=0)
    >>> [target.best_risk(PolynomialSigns(degree)) for degree in range(4)]
    [0.375, 0.125, 0.125, 0.0]
    """

    roots: Annotated[Sequence[float], ListOf(Between(0, 1), longest=MOST_DEGREE)] = (0.2, 0.5, 0.75)
    noise: FlipChance = 0.1
    dim = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(self, roots=tuple(sorted(self.roots)))

    def target(self) -> SignChanges:
        return SignChanges.of(_doubles(self.roots), _doubles((-1) ** len(self.roots)))


@register("box")
@dataclass(frozen=True)
class BoxTarget(UniformTarget):
    """Draws x uniformly from [0, 1]^dim, and labels it +1 if low ≤ x ≤ high on every axis.

    Each label is flipped with probability `noise`. `low` and `high` are each one number, or one for each
    axis. The risk of a box is exact in any dimension, and that of a linear rule in one or two.

    >>> BoxTarget(dim=3, low=0.25, high=0.75).risk(Box(dim=3)).item()
    0.125
    """

    dim: Dimension = 2
    low: float | Sequence[float] = 0.15
    high: float | Sequence[float] = 0.85
    noise: FlipChance = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(self, low=self._checked_side("low", self.low), high=self._checked_side("high", self.high))
        if (_doubles(self.low) > _doubles(self.high)).any():
            raise InputError(f"high must be at least low on every axis, not {self.high} against {self.low}")

    def _checked_side(self, key: str, value: Any) -> float | tuple[float, ...]:
        value = unwrapped(value)
        if not isinstance(value, list | tuple):
            return require_number(key, value, 0, 1)
        if len(value) != self.dim:
            raise InputError(f"{key} must be one number or dim = {self.dim} of them, not {len(value)}")
        return ListOf(Between(0, 1)).check(key, value)

    def target(self) -> Box:
        return Box.of(
            _doubles(self.low).expand(self.dim).clone(), _doubles(self.high).expand(self.dim).clone()
        )

    def _disagreement(self, model: Model) -> Tensor | None:
        if self.dim == 1:
            return super()._disagreement(model)

        def volume(low: Tensor, high: Tensor) -> Tensor:
            return (high.clamp(0, 1) - low.clamp(0, 1)).clamp_min(0).prod(-1)

        if (sides := box_sides(model, self.dim)) is not None:
            own = self.target().to(sides[0].device)
            labelled = volume(*sides)
            shared = volume(torch.maximum(sides[0], own.low), torch.minimum(sides[1], own.high))
        elif self.dim == 2 and (linear := coefficients(model, 2)) is not None:
            w, b = linear[0].detach(), linear[1].detach()
            own = self.target().to(w.device)
            labelled = _positive_share(w, b, w.new_zeros(2), w.new_ones(2))
            shared = _positive_share(w, b, own.low, own.high) * volume(own.low, own.high)
        else:
            return None
        return labelled + volume(own.low, own.high) - 2 * shared

    def _least_disagreement(self, hypothesis_class: HypothesisClass) -> float | None:
        return 0.0 if type(hypothesis_class) is Boxes else super()._least_disagreement(hypothesis_class)
