"""Mixtures of labelled Gaussians, on which a linear model's risk has a closed form."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.fields import set_fields
from pacexp._core.resources import CPU, require_memory, with_cpu_default
from pacexp._core.seeding import generator_for
from pacexp.distributions.base import Distribution, Nodes
from pacexp.distributions.components import Components
from pacexp.distributions.estimate import Estimate
from pacexp.distributions.linear_rules import coefficients, holds_polynomials
from pacexp.distributions.normal import fast_bits, margin_risk, standard_normal
from pacexp.distributions.overlap import least_risk
from pacexp.distributions.quadrature import cached, density_nodes, labelled_nodes, lattices
from pacexp.distributions.registry import register
from pacexp.losses import HINGE, ZERO_ONE, Loss, as_loss, shipped_loss
from pacexp.models.base import Model, model_inputs
from pacexp.tasks import BINARY, Task, as_inputs, as_tensor, require_finite

_BOX_DEVIATIONS = 5.5
_WIDEST_BOX = 40
#: A light component is given about this many test points, unless a test sample would hold as many anyway.
_POINTS_OF_A_LIGHT_COMPONENT = 128


def require_classes_fit(name: str, classes: int, dim: int) -> None:
    """Refuse so many classes that their means, or their posterior on quadrature nodes, would not fit."""
    require_memory(f"{name}: a mixture of {classes:,} classes", 8 * classes * max(dim, 2**14), CPU)


class Mixture(Distribution):
    """A mixture of labelled Gaussians, whose risks follow from the `components` that a subclass defines."""

    @cached_property
    def _components(self) -> Components:
        return self.components()

    @abstractmethod
    def components(self) -> Components:
        """Return the Gaussians that are mixed.

        :meta private:
        """

    @property
    def task(self) -> Task:
        return self._components.task

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        parts = self._components
        chosen = parts.choose(torch.rand(*batch, m, dtype=torch.float64, generator=generator))
        noise = standard_normal((*batch, m, parts.means.shape[-1]), fast_bits(generator))
        x = parts.from_normals(chosen, noise.to(parts.dtype))
        y = parts.classes[chosen]
        return x, 2 * y.float() - 1 if self.task.classes == 2 else y

    def facts(self) -> dict[str, Any]:
        parts = self._components
        return {"mean_sq_norm": float(parts.weights @ (parts.means.square() + parts.variances()).sum(-1))}

    def posterior(self, x: Tensor) -> Tensor:
        parts = self._components
        x = model_inputs(x := as_inputs(x), parts.means.shape[-1], x).double()
        return parts.log_densities(x).softmax(-1)

    def risk(self, model: Model, loss: str | Loss = "zero_one") -> Tensor | None:
        """Return a `Linear` model's exact risk, which is differentiable in its parameters."""
        parts, loss = self._components, as_loss(loss)
        if self.task != BINARY or not loss.shipped:
            return None
        if (linear := coefficients(model, parts.means.shape[-1])) is None:
            return None
        w, b = linear
        labels, roots = (2.0 * parts.classes - 1).to(w), parts.roots.to(w)
        mean = labels * (w @ parts.means.T.to(w) + b[..., None])
        if roots.ndim == 1:
            variance = w.square().sum(-1, keepdim=True) * roots.square()
        else:
            variance = (w[..., None, None, :] @ roots).square().sum((-2, -1))
        return margin_risk(loss, mean, variance, labels > 0) @ parts.weights.to(w)

    @cached
    def bayes_risk(self, loss: str | Loss = "zero_one") -> float:
        """Return the Bayes risk, which is an `Estimate` unless it can be computed exactly."""
        loss = shipped_loss(loss, self.task)
        if loss not in (ZERO_ONE, HINGE):
            return least_risk(self._components, loss)
        risk, factor = self._bayes_error(), 2 if loss == HINGE else 1
        return Estimate(factor * risk, factor * risk.error) if isinstance(risk, Estimate) else factor * risk

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "zero_one") -> float | None:
        """Return the Bayes risk if the class is known to hold the Bayes rule, and otherwise None."""
        degree, dim = self._bayes_degree(), self._components.means.shape[-1]
        if (
            as_loss(loss) == ZERO_ONE
            and degree is not None
            and holds_polynomials(hypothesis_class, dim, degree)
        ):
            return self.bayes_risk()
        return None

    def _bayes_degree(self) -> int | None:
        """Return the degree of a polynomial whose sign is the Bayes rule, if one is known."""
        roots = self._components.roots
        if len(roots) != 2 or self.task.classes != 2:
            return None
        return 1 if torch.equal(roots[0], roots[1]) else 2

    @cached
    def _bayes_error(self) -> float:
        return least_risk(self._components, ZERO_ONE)

    def _raised_weights(self) -> Tensor:
        """Return the weights with the light ones raised, since a distant one can decide a risk."""
        weights, raised = self._components.weights, 0.25 / len(self._components.weights)
        return torch.where(weights < min(0.01, raised), raised, weights)

    @cached
    def nodes(self) -> Nodes | None:
        parts, shares = self._components, self._raised_weights()
        if (dim := parts.means.shape[-1]) > 2:
            return None
        reach = _BOX_DEVIATIONS * parts.variances().sqrt()
        low, high = (parts.means - reach).amin(0), (parts.means + reach).amax(0)
        narrowest = (parts.roots if parts.roots.ndim == 1 else torch.linalg.svdvals(parts.roots)).min()
        # One rule for the whole density is the more accurate, unless its grid could miss a component.
        if dim == 2 and narrowest >= (high - low).max() / _WIDEST_BOX and shares.equal(parts.weights):
            box = list(zip(low.tolist(), high.tolist(), strict=True))
            return density_nodes(
                lambda x: parts.log_densities(x).exp().sum(-1),
                box,
                posterior=self.posterior,
                dtype=parts.dtype,
            )
        drawn = replace(parts, weights=shares / shares.sum())
        x = drawn.from_cube(lattices(dim)).to(parts.dtype)
        mass = parts.log_densities(x.double()).logsumexp(-1) - drawn.log_densities(x.double()).logsumexp(-1)
        return labelled_nodes(x, mass.exp(), self.posterior, None)

    def covering(self, sample: Nodes, seed: int) -> Nodes:
        """Add points of each light component, and give every point its importance weight."""
        parts, size = self._components, len(sample.x)
        light = (self._raised_weights() > parts.weights) & (
            size * parts.weights < _POINTS_OF_A_LIGHT_COMPONENT
        )
        if not light.any():
            return sample
        counts = light * _POINTS_OF_A_LIGHT_COMPONENT
        chosen, generator = torch.repeat_interleave(counts), generator_for(seed, "light components")
        noise = torch.randn(len(chosen), sample.x.shape[-1], dtype=torch.float64, generator=generator)
        labels = 2 * parts.classes[chosen] - 1 if self.task == BINARY else parts.classes[chosen]
        x = torch.cat([sample.x, parts.from_normals(chosen, noise).to(sample.x)])
        y = torch.cat([sample.y[0], labels.to(sample.y)])
        drawn = replace(parts, weights=size * parts.weights + counts)
        ratios = parts.log_densities(x.double()) - drawn.log_densities(x.double())
        weights = ratios.gather(-1, y.long().clamp_min(0)[:, None]).T.softmax(-1)
        return Nodes(x, y[None], weights, "sample")


def _finite_tensor(name: str, values: Any) -> Tensor:
    numbers = as_tensor(name, values).double()
    require_finite(name, numbers)
    return numbers


def _nested_tuples(values: Any) -> Any:
    return tuple(map(_nested_tuples, values)) if isinstance(values, list) else values


@register("gaussian_mixture")
@dataclass(frozen=True)
class GaussianMixture(Mixture):
    """Picks component k with probability weights[k], draws x from its Gaussian, and labels it labels[k].

    `means` is (K, d). `labels` are ±1, or class indices from 0. `covariances` is one variance, K
    variances, one (d, d) matrix or K of them. `weights` are equal unless given. A linear model's 0-1,
    hinge, logistic and squared risks are exact; other models get quadrature in one or two dimensions.

    >>> from pacexp.models import Linear
    >>> mixture = GaussianMixture(means=[[0, 0], [2, 0]], labels=[-1, 1], covariances=1)
    >>> round(mixture.risk(Linear.of(torch.tensor([1.0, 0.0]), torch.tensor(-1.0))).item(), 6)
    0.158655
    """

    means: Sequence[Sequence[float]] = ((-1.5, 0.0), (1.0, 1.5), (1.0, -1.5))
    labels: Sequence[int] = (-1, 1, 1)
    covariances: Any = 1.0
    weights: Sequence[float] | None = None

    @with_cpu_default
    def __post_init__(self) -> None:
        means, labels = _finite_tensor("means", self.means), _finite_tensor("labels", self.labels)
        if means.ndim != 2 or 0 in means.shape:
            raise InputError(f"means must have shape (components, dim), not {tuple(means.shape)}")
        indices = (labels >= 0) & (labels == labels.round())
        if labels.shape != means.shape[:1] or not (indices.all() or (labels.abs() == 1).all()):
            raise InputError(
                f"labels must be {len(means)} signs ±1 or class indices from 0, not {self.labels}"
            )
        require_classes_fit("labels", int(labels.max()) + 1, means.shape[-1])
        if self.weights is not None:
            weights = _finite_tensor("weights", self.weights)
            if weights.shape != labels.shape or (weights <= 0).any() or abs(weights.sum() - 1) > 1e-6:
                raise InputError(
                    f"weights must be {len(means)} positive numbers that sum to 1, not {self.weights}"
                )
            set_fields(self, weights=_nested_tuples(weights.tolist()))
        covariances = _nested_tuples(_finite_tensor("covariances", self.covariances).tolist())
        set_fields(self, means=_nested_tuples(means.tolist()), labels=_nested_tuples(labels.long().tolist()))
        set_fields(self, covariances=covariances, _components=self.components())

    def components(self) -> Components:
        means, covariances = (
            _finite_tensor("means", self.means),
            _finite_tensor("covariances", self.covariances),
        )
        count, dim = means.shape
        weights = _finite_tensor("weights", self.weights or [1.0] * count)
        classes = torch.tensor(self.labels).clamp_min(0)
        if covariances.shape in ((), (count,)) and (covariances > 0).all():
            return Components(weights / weights.sum(), classes, means, covariances.sqrt().expand(count))
        if covariances.shape in ((dim, dim), (count, dim, dim)) and covariances.allclose(covariances.mT):
            roots, failed = torch.linalg.cholesky_ex(covariances.expand(count, dim, dim))
            if not failed.any():
                return Components(weights / weights.sum(), classes, means, roots)
        raise InputError(
            f"covariances must be one positive variance or {count}, or one symmetric positive definite "
            f"({dim}, {dim}) matrix or {count}, not {self.covariances}"
        )
