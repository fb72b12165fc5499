"""Polynomials, in a basis that stays accurate at high degree and far from the origin."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, require_int
from pacexp._core.resources import slices
from pacexp.backends.table import routine, tuning
from pacexp.models.base import Model, model_inputs
from pacexp.tasks import Task, as_tensor

_MOST_TERMS = 1_000_000


def count_terms(dim: int, degree: int, most: int = _MOST_TERMS) -> int:
    """Return C(dim + degree, degree), and refuse more than `most` terms above degree 1."""
    # There are at least 2^min(dim, degree) terms, and a huge count would take minutes to compute.
    huge = degree > 1 and min(dim, degree) >= most.bit_length()
    if huge or ((terms := math.comb(dim + degree, degree)) > most and degree > 1):
        raise InputError(f"degree {degree:,} in {dim:,} variables has more than {most:,} terms; lower it")
    return terms


@functools.lru_cache(maxsize=64)
def _terms(dim: int, degree: int) -> list[list[tuple[int, int]]]:
    """Return the (variable, degree) factors of each basis function after the constant, by total degree."""
    terms: list[list[tuple[int, int]]] = []
    newest = [[(variable, 1)] for variable in range(dim)]
    for total in range(1, degree + 1):
        terms += newest
        if total < degree:
            newest = [_times(term, variable) for term in newest for variable in range(term[-1][0], dim)]
    return terms


def _times(term: list[tuple[int, int]], variable: int) -> list[tuple[int, int]]:
    last, power = term[-1]
    return [*term[:-1], (last, power + 1)] if variable == last else [*term, (variable, 1)]


def legendre_features(x: Tensor, centre: Tensor, radius: Tensor, degree: int) -> Tensor:
    """Return the basis of `Polynomial` at x (..., n, dim), as (..., terms, n)."""
    t = (x.mT - centre[..., None]) / radius[..., None]
    legendre = [torch.ones_like(t), t]
    for j in range(1, degree):
        legendre.append(torch.addcmul(legendre[-2] * (-j / (j + 1)), t, legendre[-1], value=2 - 1 / (j + 1)))
    products = [
        functools.reduce(torch.mul, [legendre[power][..., variable, :] for variable, power in factors])
        for factors in _terms(x.shape[-1], degree)
    ]
    return torch.stack([legendre[0][..., 0, :], *products], -2)


class Polynomial(Model):
    """Scores x by a polynomial of total degree at most `degree`. Its weights start at zero.

    Its basis is the products of Legendre polynomials in (x − centre) / radius, ordered by total degree.
    `weight` is `(*batch, terms)`, or `(*batch, classes, terms)` for three or more classes; the buffers
    `centre` and `radius` are `(*batch, dim)`. `classes` is 0 for regression. It computes in float64, since an
    interpolating fit has large weights that cancel, and returns scores in the dtype of x. Above degree 1 it
    may have up to a million terms.

    >>> model = Polynomial(dim=1, degree=2, classes=0)
    >>> _ = model.weight.data.copy_(torch.tensor([0.5, 0.0, 1.0]))
    >>> model(torch.tensor([[2.0]])).tolist()
    [6.0]
    """

    centre: Tensor
    radius: Tensor

    def __init__(self, dim: int, degree: int, *, classes: int = 0, batch: Sequence[int] = ()) -> None:
        super().__init__()
        self.degree, self.task = require_int("degree", degree, 0), Task(classes)
        terms = count_terms(require_int("dim", dim), self.degree)
        outputs = (classes,) if classes > 2 else ()
        self.weight = nn.Parameter(torch.zeros(*batch, *outputs, terms, dtype=torch.float64))
        self.register_buffer("centre", torch.zeros(*batch, dim, dtype=torch.float64))
        self.register_buffer("radius", torch.ones(*batch, dim, dtype=torch.float64))

    @classmethod
    def of(cls, weight: Tensor, centre: Tensor, radius: Tensor, degree: int, task: Task) -> "Polynomial":
        """Return the model that holds these tensors, on their device."""
        model = cls(centre.shape[-1], degree, classes=task.classes)
        model.weight, model.centre, model.radius = nn.Parameter(weight), centre, radius
        return model

    @property
    def batch_shape(self) -> torch.Size:
        return self.centre.shape[:-1]

    def config(self) -> dict[str, Any]:
        shape = {"dim": self.centre.shape[-1], "batch": list(self.batch_shape)}
        return shape | {"degree": self.degree, "classes": self.task.classes}

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        given = as_tensor("x", x)
        x, several = model_inputs(given, self.centre.shape[-1], self.weight), self.task.classes > 2
        dtype = given.dtype if given.is_floating_point() else x.dtype
        if not several and (fast := routine("legendre_series", x)):
            return fast(self.weight, self.centre, self.radius, x).to(dtype)
        weight = self.weight if several else self.weight.unsqueeze(-2)
        per_point = torch.broadcast_shapes(self.batch_shape, x.shape[:-2]).numel() * weight.shape[-1]
        step = tuning(x).polynomial_tile // max(1, per_point)
        parts = [self._scores(weight, x[..., part, :]) for part in slices(x.shape[-2], step)]
        scores = torch.cat(parts, -1).mT.to(dtype)
        return scores if several else scores.squeeze(-1)

    def _scores(self, weight: Tensor, x: Tensor) -> Tensor:
        if self.degree != 1:
            return weight @ legendre_features(x, self.centre, self.radius, self.degree)
        slopes = weight[..., 1:] / self.radius.unsqueeze(-2)
        return slopes @ (x - self.centre.unsqueeze(-2)).mT + weight[..., :1]
