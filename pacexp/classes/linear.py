"""Halfspaces and the signs of polynomials are both linear rules, over the inputs or their monomials."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.fields import CheckedFields, Count
from pacexp.bounds.growth import DEGREES, Growth, sauer
from pacexp.classes.base import MOST_LABELS_LISTED, HypothesisClass, Minimizer
from pacexp.classes.changes import Changes
from pacexp.classes.plane import best_halfplane, best_ray, best_through_origin
from pacexp.models.base import Model
from pacexp.models.linear import Linear
from pacexp.models.polynomial import Polynomial, legendre_features
from pacexp.models.regions import SignChanges
from pacexp.tasks import BINARY

_MOST_PLANAR_POINTS = 4096
_MOST_MONOMIALS = 5000
_MOST_TESTS = 2**18


def _centre_and_scale(x: Tensor, centred: bool = True) -> tuple[Tensor, Tensor]:
    """Return the centre and scale (dim,) that map the points into [−1, 1] on each axis."""
    x = x.double()
    centre = (x.amin(0) / 2 + x.amax(0) / 2) * centred
    reach = (x - centre).abs().amax(0)
    return centre, torch.exp2(reach.masked_fill(reach == 0, 1).log2().ceil())


class _LinearInFeatures(HypothesisClass, CheckedFields):
    """The signs of linear functions of some features. Labelings are decided without ERM, in any dimension."""

    vc_dim_is_exact = True

    @property
    def _boundary_matters(self) -> bool:
        """Whether points on the boundary give labelings that no other rule gives."""
        return False

    def _features(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _rules(self, x: Tensor, weights: Tensor) -> Model:
        raise NotImplementedError

    def _separate(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        from pacexp.classes.separation import separators

        weights, found = separators(
            self._features(x).cpu().numpy(), y.double().cpu().numpy(), self._boundary_matters
        )
        return torch.from_numpy(weights).to(x.device), torch.from_numpy(found).to(x.device)

    def _fit_labelings(self, x: Tensor, y: Tensor) -> Model:
        return super()._fit_labelings(x, y) if self.on_line() else self._rules(x, self._separate(x, y)[0])

    def _realizes_each(self, x: Tensor, y: Tensor) -> Tensor:
        return super()._realizes_each(x, y) if self.on_line() else self._separate(x, y)[1]

    def labelings(self, x: Any) -> Tensor:
        from pacexp.classes.separation import general_labelings

        x = self._points(x)
        if self.on_line():
            return super().labelings(x)
        features = self._features(x).cpu().numpy()
        if (found := general_labelings(features, self._boundary_matters, 8 * MOST_LABELS_LISTED)) is not None:
            return 2 * torch.from_numpy(found).to(x) - 1
        # Each further point costs two tests of separability for each labeling of the earlier ones.
        rank = int(np.linalg.matrix_rank(features))
        if (needed := 4 * sauer(len(x), rank)) > _MOST_TESTS:
            raise InputError(
                f"x: too many labelings to list; its {len(x)} points may need {needed:,} tests of "
                f"separability, and the limit is {_MOST_TESTS:,}"
            )
        return super().labelings(x)

    def _known_count(self, x: Tensor) -> int | None:
        return super()._known_count(x) or (2 ** len(x) if self.shatters(x) else None)

    def unrealizable_labeling(self, x: Any) -> Tensor | None:
        """Return a labeling that no rule gives the points, or None if they are shattered.

        The labels are the signs of a linear dependence among the points' features.
        """
        from pacexp.classes.separation import dependence

        x = self._points(x)
        if self.on_line():
            return super().unrealizable_labeling(x)
        null = dependence(self._features(x).cpu().numpy())
        return None if null is None else torch.from_numpy(2.0 * (null >= 0) - 1).to(x)


@dataclass(frozen=True)
class Halfspaces(_LinearInFeatures):
    """This class holds the rules sign(w·x + b) on R^dim, with sign(0) = +1. With `bias=False`, b is 0.

    The VC dimension is dim + 1, and τ(m) is Cover's count 2 Σ_{i≤dim} C(m−1, i). Through the origin they are
    dim and at most 2 Σ_{i<dim} C(m−1, i) + 1. `realizes` and `labelings` work in any dimension, though a
    margin below about 1e-7 of the points' spread may count as none.

    Exact ERM is NP-hard as dim grows, and is refused above two dimensions. It takes O(m log m) on the line
    and O(m² log m) in the plane, for m up to 4,096, where points within 1e-14 of their size of a common line
    count as lying on it. Ties go to a constant rule, then to the line that can turn furthest about a positive
    example, moved halfway to the nearest example on its negative side.

    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> Halfspaces(dim=2).count_labelings(square), Halfspaces(dim=2).realizes(square, [1, -1, -1, 1])
    (14, False)
    """

    dim: Count = 2
    bias: Literal[True, False] = True

    @property
    def vc_dim(self) -> int:
        return self.dim + bool(self.bias)

    @property
    def growth(self) -> Growth:
        return Growth("halfspaces" if self.bias else "homogeneous", self.dim)

    def on_line(self) -> Changes | None:
        return Changes(1, signed=True) if self.dim == 1 and self.bias else None

    def borders_near(self, t: Tensor) -> Tensor | None:
        return t.new_zeros(len(t), 1) if self.dim == 1 and not self.bias else super().borders_near(t)

    def max_correlation(self, x: Tensor, weights: Tensor) -> Tensor | None:
        if self.dim > 1 or self.bias:
            return super().max_correlation(x, weights)
        sums = [torch.where(w * x[..., 0] >= 0, weights, -weights).sum(-1) for w in (-1, 0, 1)]
        return torch.stack(sums).amax(0)

    def require_erm(self, m: int, dim: int) -> None:
        self._require_dim(dim)
        if dim > 2 or (dim == 2 and m > _MOST_PLANAR_POINTS):
            raise InputError(
                f"exact ERM over halfspaces is limited to dim ≤ 2, and m ≤ {_MOST_PLANAR_POINTS:,} in the "
                f"plane; here dim = {dim} and m = {m:,}. SoftSVM and Logistic minimise a convex loss instead"
            )

    def trial_bytes(self, m: int) -> int:
        return super().trial_bytes(m) * (1 if self.dim == 1 else 4)

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        self._require_samples(x, y)
        if not self.bias:
            return best_through_origin(x, y)
        return best_ray(x, y) if self.dim == 1 else best_halfplane(x, y)

    @property
    def _boundary_matters(self) -> bool:
        return not self.bias

    def _features(self, x: Tensor) -> Tensor:
        centre, scale = _centre_and_scale(x, self.bias)
        z = (x - centre) / scale
        return torch.cat([z, torch.ones_like(z[:, :1])], -1) if self.bias else z

    def _rules(self, x: Tensor, weights: Tensor) -> Linear:
        centre, scale = _centre_and_scale(x, self.bias)
        weight = weights[:, : self.dim] / scale
        return Linear.of(weight, weights[:, -1] - weight @ centre if self.bias else None)


@dataclass(frozen=True)
class PolynomialSigns(_LinearInFeatures):
    """This class holds the signs of polynomials of at most this `degree` in `dim` variables.

    As everywhere, sign(0) = +1. With p = C(dim + degree, degree), the VC dimension is p and τ(m) = 2 Σ_{i<p}
    C(m−1, i). The degree is at most 10,000.

    In one variable these are the rules with at most `degree` sign changes, and ERM is a dynamic
    programme in O(m log m + m·degree). Ties go to the fewest sign changes, then to −1 on the far left,
    then to the leftmost cuts; each lies midway between two examples. In more variables labelings are
    decided as for `Halfspaces`, and ERM is refused.

    >>> x = [[0.0], [1.0], [2.0], [3.0], [4.0]]
    >>> PolynomialSigns(degree=3).shatters(x[:4]), PolynomialSigns(degree=3).count_labelings(x)
    (True, 30)
    """

    degree: Annotated[int, DEGREES] = 3
    dim: Count = 1

    @property
    def vc_dim(self) -> int:
        return math.comb(self.dim + self.degree, self.degree)

    @property
    def growth(self) -> Growth:
        return Growth("halfspaces", self.vc_dim - 1)

    def on_line(self) -> Changes | None:
        return Changes(self.degree, signed=True) if self.dim == 1 else None

    def require_erm(self, m: int, dim: int) -> None:
        self._require_dim(dim)
        if dim > 1:
            raise InputError(f"exact ERM over polynomial signs is limited to dim = 1; here dim = {dim}")

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        self._require_samples(x, y)
        best = Changes(self.degree, signed=True).best_rule(x[..., 0], y)
        return Minimizer(SignChanges.of(best.midpoints(), best.first))

    def _features(self, x: Tensor) -> Tensor:
        if self.vc_dim > _MOST_MONOMIALS:
            raise InputError(f"{self!r} has too many monomials, and the limit is {_MOST_MONOMIALS:,}")
        return legendre_features(x.double(), *_centre_and_scale(x), self.degree).T

    def _rules(self, x: Tensor, weights: Tensor) -> Polynomial:
        centre, radius = (each.repeat(len(weights), 1) for each in _centre_and_scale(x))
        return Polynomial.of(weights, centre, radius, self.degree, BINARY)
