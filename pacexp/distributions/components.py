"""The weighted, labelled Gaussians of a mixture: their samples and densities."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pacexp._core.resources import slices
from pacexp.tasks import Task

_MOST_FLOAT32_DEVIATIONS = 2**13
_NUMBERS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Components:
    """K Gaussians: weights (K,), class indices (K,), means (K, d), and the covariances' square roots.

    `roots` holds standard deviations (K,) if all are spherical, or else Cholesky factors (K, d, d).
    """

    weights: Tensor
    classes: Tensor
    means: Tensor
    roots: Tensor

    @classmethod
    def spherical(cls, means: Tensor, classes: Sequence[int], spread: float) -> "Components":
        """Return equally likely spherical components with one standard deviation."""
        ones = torch.ones(len(means), dtype=torch.float64)
        return cls(ones / len(means), torch.tensor(classes), means.double(), spread * ones)

    @property
    def task(self) -> Task:
        return Task(max(int(self.classes.max()) + 1, 2))

    def variances(self) -> Tensor:
        """Return each component's variance along each axis, (K, d)."""
        if self.roots.ndim == 1:
            return self.roots.square()[:, None].expand_as(self.means)
        return self.roots.square().sum(-1)

    @property
    def dtype(self) -> torch.dtype:
        """Samples are float32, unless that would round a distant component to a few values."""
        coarse = (self.means.square() > _MOST_FLOAT32_DEVIATIONS**2 * self.variances()).any()
        return torch.float64 if coarse else torch.float32

    def from_normals(self, chosen: Tensor, noise: Tensor) -> Tensor:
        """Turn standard normals (..., d), in place, into draws from the components `chosen` (...)."""
        roots = self.roots.to(noise.dtype)
        if roots.ndim == 1:
            noise *= roots[chosen, None]
        else:
            for index, root in enumerate(roots):
                noise[chosen == index] @= root.T
        return noise.add_(self.means.to(noise.dtype)[chosen])

    def choose(self, uniform: Tensor) -> Tensor:
        """Turn uniform numbers into component indices, each with its weight as its probability."""
        return torch.bucketize(uniform.contiguous(), self.weights.cumsum(0)[:-1], right=True)

    def from_cube(self, cube: Tensor) -> Tensor:
        """Turn uniform points (n, d) into draws from the mixture. The first axis also picks the component."""
        chosen, within = self.choose(cube[:, 0]), cube.clone()
        within[:, 0] = 1 - (self.weights.cumsum(0)[chosen] - cube[:, 0]) / self.weights[chosen]
        return self.from_normals(chosen, torch.special.ndtri(within.clamp(1e-15, 1 - 1e-15)))

    def log_volumes(self) -> Tensor:
        """Return half the logarithm of each covariance's determinant."""
        if self.roots.ndim == 1:
            return self.means.shape[-1] * self.roots.log()
        return self.roots.diagonal(dim1=-2, dim2=-1).log().sum(-1)

    def log_densities(self, x: Tensor, power: float = 1.0) -> Tensor:
        """Return ln P(class, x), (..., n, classes), up to one constant, for x (..., n, d) in float64.

        Each component's term in it is raised to `power`.
        """
        members = [(self.classes == index).nonzero()[:, 0] for index in range(self.task.classes)]
        rows = x.reshape(-1, x.shape[-1])
        blocks = (rows[part] for part in slices(len(rows), _NUMBERS_AT_ONCE // len(self.means)))
        totals = [
            torch.stack([joint[:, member.to(x.device)].logsumexp(-1) for member in members], -1)
            for joint in (power * self.log_joint(block) for block in blocks)
        ]
        return torch.cat(totals).reshape(*x.shape[:-1], -1)

    def log_joint(self, x: Tensor) -> Tensor:
        """Return ln P(component, x), (n, K), up to the same constant, for x (n, d)."""
        means, roots = self.means.to(x), self.roots.to(x)
        if roots.ndim == 1:
            squares = torch.cdist(x, means, compute_mode="donot_use_mm_for_euclid_dist").div(roots).square()
        else:
            whiten = self.roots.inverse().to(x)
            offsets = ((x - means[index]) @ whiten[index].T for index in range(len(means)))
            squares = torch.stack([offset.square().sum(-1) for offset in offsets], -1)
        return (self.weights.log() - self.log_volumes()).to(x) - squares / 2
