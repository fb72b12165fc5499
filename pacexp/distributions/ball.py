"""A halfspace on the unit ball, with a margin and label noise."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

import numpy as np
import torch
from scipy import special
from torch import Tensor

from pacexp._core.fields import Between
from pacexp.backends.table import cpu_routine
from pacexp.distributions.base import Dimension, Distribution, Nodes
from pacexp.distributions.linear_rules import coefficients, holds_polynomials
from pacexp.distributions.noise import FlipChance, flipped_bayes_risk
from pacexp.distributions.normal import fast_bits, standard_normal
from pacexp.distributions.quadrature import cached, cube_nodes
from pacexp.distributions.registry import register
from pacexp.losses import HINGE, ZERO_ONE, Loss, as_loss
from pacexp.models.base import Model, model_inputs
from pacexp.tasks import BINARY, as_inputs

#: The risk's integral over |x₁| is split where the log-density of |x₁| has fallen by these amounts.
_DENSITY_FALLS = np.array([0.0, 3.0, 12.0, 36.0])
#: It is also split where the rule's boundary is this many standard deviations off the centre of a slice.
_DEVIATIONS = np.array([-8.0, -3.0, 0.0, 3.0, 8.0])
#: Gauss's rule on each piece.
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(16)
#: The mass beyond the last fall, which the integral leaves out. A smaller risk has no correct digit.
_NEGLIGIBLE = math.exp(-_DENSITY_FALLS[-1])


@register("ball_halfspace")
@dataclass(frozen=True)
class BallHalfspace(Distribution):
    """Draws x from the unit ball with |x₁| ≥ margin, and labels it y = sign(x₁).

    Each label is flipped with probability `noise`. With `profile="ball"`, x is uniform on that set; in many
    dimensions nearly every point then lies at the margin. With "even", |x₁| is uniform on [margin, 1] in
    every dimension, and x is uniform on its slice of the ball. The Bayes risk is `noise`, and bounds get the
    margin only if that is 0. A linear model's 0-1 and hinge risks are exact to about 1e-8.

    >>> x, y = BallHalfspace(dim=1000, margin=0.5).sample(100)
    >>> bool((y * x[:, 0] >= 0.5).all()), bool((x.norm(dim=-1) <= 1).all())
    (True, True)
    """

    dim: Dimension = 5
    margin: Annotated[float, Between(0, 0.999)] = 0.1
    noise: FlipChance = 0.0
    _: KW_ONLY
    profile: Literal["ball", "even"] = "ball"

    task = BINARY

    @property
    def _power(self) -> int:
        """The angle θ = arcsin |x₁| has density ∝ cos(θ) to this power."""
        return self.dim if self.profile == "ball" else 1

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        bits, count = fast_bits(generator), math.prod(batch) * m
        random = np.random.Generator(bits)
        distances, sides = self._draw_distances(count, random), random.random(count)
        x = standard_normal((*batch, m, self.dim), bits)
        exponentials, flips = random.standard_exponential(count), random.random(count)
        draws = distances, sides, exponentials, flips
        return x, cpu_routine("into_ball")(x, *draws, self.margin, self.noise)

    def _draw_distances(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Draw |x₁| by rejection from whichever of two proposals keeps at least half of its draws."""
        if self._power == 1:
            return random.uniform(self.margin, 1, count)
        shape, kept = (self.dim + 1) / 2, np.empty(0)
        while (missing := count - len(kept)) > 0:
            if self.margin**2 * shape < 0.2:
                drawn = np.sqrt(random.beta(0.5, shape, 2 * missing))
                accepted = drawn >= self.margin
            else:
                drawn = np.sqrt(1 - (1 - self.margin**2) * random.random(2 * missing) ** (1 / shape))
                accepted = random.random(2 * missing) * drawn < self.margin
            kept = np.concatenate([kept, drawn[accepted][:missing]])
        return kept

    def facts(self) -> dict[str, Any]:
        angle, mass = self._angle_quadrature(np.empty(0))
        along = float(mass @ np.sin(angle) ** 2)
        facts = {"radius": 1.0, "mean_sq_norm": along + (1 - along) * (self.dim - 1) / (self.dim + 1)}
        return facts | ({"margin": self.margin} if self.margin > 0 and self.noise == 0 else {})

    def posterior(self, x: Tensor) -> Tensor:
        x = model_inputs(x := as_inputs(x), self.dim, x).double()
        positive = self.noise + (1 - 2 * self.noise) * (x[..., 0] >= 0).double()
        return torch.stack([1 - positive, positive], -1)

    def bayes_risk(self, loss: str | Loss = "zero_one") -> float:
        return flipped_bayes_risk(self.noise, loss)

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "zero_one") -> float | None:
        holds_target = holds_polynomials(hypothesis_class, self.dim, 1, through_origin=True)
        return self.noise if as_loss(loss) == ZERO_ONE and holds_target else None

    @cached
    def nodes(self) -> Nodes | None:
        def from_cube(cube: Tensor) -> Tensor:
            signed, shape = 2 * cube.numpy() - 1, (self._power + 1) / 2
            beyond = special.betainc(shape, 0.5, 1 - self.margin**2) * (1 - np.abs(signed[:, :1]))
            height = special.betaincinv(shape, 0.5, beyond)
            along = np.copysign(np.sqrt(1 - height), signed[:, :1])
            return torch.from_numpy(np.hstack([along, np.sqrt(height) * signed[:, 1:]]))

        return cube_nodes(from_cube, self.dim, posterior=self.posterior) if self.dim <= 2 else None

    def risk(self, model: Model, loss: str | Loss = "zero_one") -> Tensor | None:
        """Return a `Linear` model's risk, by integrating each slice's closed form over x₁ on the CPU."""
        if as_loss(loss) not in (ZERO_ONE, HINGE) or (linear := coefficients(model, self.dim)) is None:
            return None
        w, b = linear
        # On either side, the clean label's margin is w₁|x₁| ± b + |w_rest| · (a coordinate of the slice).
        sides = torch.tensor([-1.0, 1.0], dtype=w.dtype)
        along, across = w[..., :1].cpu(), torch.linalg.vector_norm(w[..., 1:], dim=-1, keepdim=True).cpu()
        offset = b[..., None].cpu() * sides
        if as_loss(loss) == ZERO_ONE:
            wrong = self._negative_part(along, offset, across)[0]
            wrong = torch.where(wrong < _NEGLIGIBLE, 0.0, wrong)
            # The zero rule says +1: it errs on one side of the two.
            wrong = torch.where((along == 0) & (offset == 0) & (across == 0), 0.5, wrong)
            risk = self.noise + (1 - 2 * self.noise) * wrong
        else:
            risk = (1 - self.noise) * self._negative_part(along, offset - 1, across)[1]
            if self.noise:
                risk = risk + self.noise * self._negative_part(-along, -offset - 1, across)[1]
        return risk.mean(-1).to(w.device)

    def _negative_part(self, along: Tensor, offset: Tensor, across: Tensor) -> tuple[Tensor, Tensor]:
        """Return P(Z < 0) and E max(0, −Z), for Z = along·|x₁| + offset + across·x₂."""
        a, b, c = (value.detach().numpy()[..., None] for value in (along, offset, across))
        levels = c * np.unique(np.clip(_DEVIATIONS / math.sqrt(self.dim + 1), -1, 1))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            # The roots of a·sin θ + level·cos θ + b, where the integrand bends or is steep.
            rise, phase = np.arcsin(np.clip(-b / np.hypot(a, levels), -1, 1)), np.arctan2(levels, a)
            roots = np.concatenate([rise - phase, np.pi - rise - phase], -1) % (2 * np.pi)
            angle, mass = self._angle_quadrature(np.nan_to_num(roots))
            sine, cosine = np.sin(angle), np.cos(angle)
            # `fmax` turns 0/0 into −1.
            cut = np.fmax(-(a * sine + b) / (c * cosine), -1).clip(max=1)
        # On a slice of radius 1, x₂ has density ∝ (1 − v²)^(dim/2 − 1).
        half = self.dim / 2
        below = mass * special.betainc(half, half, (1 + cut) / 2)
        moment = mass * cosine * (1 - cut**2) ** half / (self.dim * special.beta(0.5, half))
        wrong, depth, width = (torch.from_numpy(part.sum(-1)) for part in (below, below * sine, moment))
        # The three sums are also the derivatives, so holding them constant leaves the gradient right.
        return wrong, across * width - along * depth - offset * wrong

    def _angle_quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Gauss's points and masses (..., n) for θ = arcsin |x₁|, split at `breaks` (..., k)."""
        top = math.sqrt(1 - self.margin**2)
        falls = np.arccos(top * np.exp(-_DENSITY_FALLS / self._power))
        falls[0] = math.asin(self.margin)
        ends = np.broadcast_to(falls, (*breaks.shape[:-1], len(falls)))
        ends = np.sort(np.concatenate([ends, breaks.clip(falls[0], falls[-1])], -1))
        # Most breaks fall outside the range, and their empty pieces are dropped.
        widths = np.diff(ends)
        pieces = np.argsort(widths == 0, kind="stable")[..., : (widths > 0).sum(-1).max()]
        start, width = (np.take_along_axis(each, pieces, -1)[..., None] for each in (ends, widths))
        # The sine crowds points at the ends of a piece, where the integrand may have a square root.
        angle = start + width * (1 + np.sin(_POINTS * np.pi / 2)) / 2
        mass = width * _WEIGHTS * np.cos(_POINTS * np.pi / 2) * (np.cos(angle) / top) ** self._power
        angle, mass = (each.reshape(*breaks.shape[:-1], -1) for each in (angle, mass))
        return angle, mass / mass.sum(-1, keepdims=True)
