"""Mixtures of labelled Gaussians, on which a linear model's risk has a closed form."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pacexp.distributions.base import Distribution, Nodes, register
from pacexp.distributions.normal import fast_bits, margin_risk, standard_normal
from pacexp.distributions.quadrature import cached, density_nodes
from pacexp.errors import InputError, require_choice, settle
from pacexp.losses import losses_of
from pacexp.models.base import Model, model_inputs
from pacexp.models.linear import Linear
from pacexp.tasks import Task, as_inputs, as_tensor, require_finite

__all__ = ["GaussianMixture"]

_BOX_DEVIATIONS = 5.5
_SOBOL_POINTS = 2**18


@dataclass(frozen=True)
class Components:
    """K Gaussians: weights (K,), class indices (K,), means (K, d), and the covariances' square roots.

    `roots` holds standard deviations (K,) where every component is round, else Cholesky factors (K, d, d).
    """

    weights: Tensor
    classes: Tensor
    means: Tensor
    roots: Tensor

    @classmethod
    def round(cls, means: Tensor, classes: Sequence[int], spread: float) -> "Components":
        """Equally likely components with one standard deviation."""
        ones = torch.ones(len(means), dtype=torch.float64)
        return cls(ones / len(means), torch.tensor(classes), means.double(), spread * ones)

    def variances(self) -> Tensor:
        """Each component's variance along each axis, (K, d)."""
        if self.roots.ndim == 1:
            return self.roots.square()[:, None].expand_as(self.means)
        return self.roots.square().sum(-1)

    def place(self, index: int, noise: Tensor) -> Tensor:
        """Carry standard normals (n, d) to one component."""
        root = self.roots[index].to(noise.dtype)
        return self.means[index].to(noise.dtype) + (noise @ root.mT if root.ndim else noise * root)

    def log_joint(self, x: Tensor) -> Tensor:
        """ln(weight · density) of each component at x (..., n, d), up to one constant: (..., n, K)."""
        terms = []
        for weight, mean, root in zip(self.weights.tolist(), self.means, self.roots, strict=True):
            offset = x - mean.to(x.device)
            white = offset @ root.inverse().mT.to(x.device) if root.ndim else offset / float(root)
            log_volume = root.diagonal().log().sum() if root.ndim else root.log() * x.shape[-1]
            terms.append(
                float(torch.tensor(weight, dtype=x.dtype).log() - log_volume) - white.square().sum(-1) / 2
            )
        return torch.stack(terms, -1)


def is_linear(model: Model) -> bool:
    """Whether the scores are surely w·x + b: a subclass may compute anything."""
    return isinstance(model, Linear) and type(model).forward is Linear.forward


def coefficients(model: Any, dim: int) -> tuple[Tensor, Tensor]:
    """A linear model's w and b in float64."""
    if model.weight.shape[-1] != dim:
        raise InputError(f"the model takes {model.weight.shape[-1]} inputs, but the distribution has {dim}")
    return model.weight.double(), model.bias.double()


class Mixture(Distribution):
    """What every mixture of labelled Gaussians knows. A subclass gives its `components`."""

    @cached_property
    def _parts(self) -> Components:
        return self.components()

    @abstractmethod
    def components(self) -> Components:
        """The Gaussians that it mixes."""

    @property
    def task(self) -> Task:
        return Task(max(int(self._parts.classes.max()) + 1, 2))

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        parts = self._parts
        x = standard_normal((*batch, m, parts.means.shape[-1]), fast_bits(generator))
        uniform = torch.rand(*batch, m, dtype=torch.float64, generator=generator)
        chosen = torch.bucketize(uniform, parts.weights.cumsum(0)[:-1], right=True)
        if parts.roots.ndim == 1:
            x.mul_(parts.roots.float()[chosen, None]).add_(parts.means.float()[chosen])
        else:
            for index in range(len(parts.means)):
                x[chosen == index] = parts.place(index, x[chosen == index])
        y = parts.classes[chosen]
        return x, 2 * y.float() - 1 if self.task.classes == 2 else y

    def facts(self) -> dict[str, Any]:
        parts = self._parts
        return {"mean_sq_norm": float(parts.weights @ (parts.means.square() + parts.variances()).sum(-1))}

    def posterior(self, x: Tensor) -> Tensor:
        parts = self._parts
        x = model_inputs(x := as_inputs(x), parts.means.shape[-1], x).double()
        membership = torch.nn.functional.one_hot(parts.classes, self.task.classes).to(x.device, x.dtype)
        return parts.log_joint(x).softmax(-1) @ membership

    def risk(self, model: Model, loss: str = "zero_one") -> Tensor | None:
        """Exact for a `Linear` model, and differentiable in its parameters."""
        if not is_linear(model) or self.task.classes != 2:
            return None
        require_choice("loss", loss, losses_of(self.task))
        parts = self._parts
        w, b = coefficients(model, parts.means.shape[-1])
        labels, roots = (2.0 * parts.classes - 1).to(w), parts.roots.to(w)
        mean = labels * (w @ parts.means.T.to(w) + b[..., None])
        if roots.ndim == 1:
            variance = w.square().sum(-1, keepdim=True) * roots.square()
        else:
            variance = (w[..., None, None, :] @ roots).square().sum((-2, -1))
        return margin_risk(loss, mean, variance, labels > 0) @ parts.weights.to(w)

    @cached
    def bayes_risk(self, loss: str = "zero_one") -> float:
        """By quasi-Monte Carlo over the components: to about 1e-5 in two dimensions, 1e-4 in many."""
        require_choice("loss", loss, losses_of(self.task))
        posterior, mass = self._posterior_sample()
        if loss == "logistic":
            least = torch.special.entr(posterior).sum(-1)
        elif loss == "squared":
            least = 4 * posterior.prod(-1)
        else:
            least = (1 - posterior.amax(-1)) * (2 if loss == "hinge" else 1)
        return float(least @ mass)

    def _posterior_sample(self) -> tuple[Tensor, Tensor]:
        parts = self._parts
        count, dim = parts.means.shape
        each = 1 << max(10, (_SOBOL_POINTS // max(count, dim // 8)).bit_length() - 1)
        engine = torch.quasirandom.SobolEngine(dim, scramble=True, seed=0)
        posteriors = []
        for index in range(count):
            noise = torch.special.ndtri(engine.draw(each, dtype=torch.float64) + 2.0**-31)
            posteriors.append(self.posterior(parts.place(index, noise)))
        return torch.cat(posteriors), parts.weights.repeat_interleave(each) / each

    @cached
    def nodes(self) -> Nodes | None:
        parts = self._parts
        if parts.means.shape[-1] > 2:
            return None
        reach = _BOX_DEVIATIONS * parts.variances().sqrt()
        box = torch.stack([(parts.means - reach).amin(0), (parts.means + reach).amax(0)], -1).tolist()
        return density_nodes(lambda x: parts.log_joint(x).exp().sum(-1), box, posterior=self.posterior)


def _numbers(name: str, values: Any) -> Tensor:
    numbers = as_tensor(name, values).double()
    require_finite(name, numbers)
    return numbers


def _frozen(values: Any) -> Any:
    return tuple(map(_frozen, values)) if isinstance(values, list) else values


@register("gaussian_mixture")
@dataclass(frozen=True)
class GaussianMixture(Mixture):
    """Component k is chosen with probability weights[k]; then x ~ N(means[k], covariances[k]), y = labels[k].

    `means` is (K, d). `labels` are ±1, or class indices from 0. `covariances` is one variance, K
    variances, one (d, d) matrix or K of them. `weights` are equal unless given. A linear model's 0-1,
    hinge, logistic and squared risks are exact; other models get quadrature in one or two dimensions.

    >>> mixture = GaussianMixture(means=[[0, 0], [2, 0]], labels=[-1, 1], covariances=1)
    >>> round(mixture.risk(Linear.of(torch.tensor([1.0, 0.0]), torch.tensor(-1.0))).item(), 6)
    0.158655
    """

    means: Sequence[Sequence[float]] = ((-1.5, 0.0), (1.0, 1.5), (1.0, -1.5))
    labels: Sequence[int] = (-1, 1, 1)
    covariances: Any = 1.0
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        means, labels = _numbers("means", self.means), _numbers("labels", self.labels)
        if means.ndim != 2 or 0 in means.shape:
            raise InputError(f"means must have shape (components, dim), not {tuple(means.shape)}")
        indices = (labels >= 0) & (labels == labels.round())
        if labels.shape != means.shape[:1] or not (indices.all() or (labels.abs() == 1).all()):
            raise InputError(
                f"labels must be {len(means)} signs ±1 or class indices from 0, not {self.labels}"
            )
        if self.weights is not None:
            weights = _numbers("weights", self.weights)
            if weights.shape != labels.shape or (weights <= 0).any() or abs(weights.sum() - 1) > 1e-6:
                raise InputError(
                    f"weights must be {len(means)} positive numbers that sum to 1, not {self.weights}"
                )
            settle(self, weights=_frozen(weights.tolist()))
        covariances = _frozen(_numbers("covariances", self.covariances).tolist())
        settle(self, means=_frozen(means.tolist()), labels=_frozen(labels.long().tolist()))
        settle(self, covariances=covariances, _parts=self.components())

    def components(self) -> Components:
        means, covariances = _numbers("means", self.means), _numbers("covariances", self.covariances)
        count, dim = means.shape
        weights = _numbers("weights", self.weights or [1.0] * count)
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
