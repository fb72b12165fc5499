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

    @property
    def task(self) -> Task:
        return Task(max(int(self.classes.max()) + 1, 2))

    def variances(self) -> Tensor:
        """Each component's variance along each axis, (K, d)."""
        if self.roots.ndim == 1:
            return self.roots.square()[:, None].expand_as(self.means)
        return self.roots.square().sum(-1)

    @property
    def dtype(self) -> torch.dtype:
        """float32, unless it would round a component far from the origin to a few values."""
        coarse = (self.means.square() > _MOST_FLOAT32_DEVIATIONS**2 * self.variances()).any()
        return torch.float64 if coarse else torch.float32

    def place(self, chosen: Tensor, noise: Tensor) -> Tensor:
        """Carry standard normals (..., d), in place, to the components `chosen` (...)."""
        roots = self.roots.to(noise.dtype)
        if roots.ndim == 1:
            noise *= roots[chosen, None]
        else:
            for index, root in enumerate(roots):
                noise[chosen == index] @= root.T
        return noise.add_(self.means.to(noise.dtype)[chosen])

    def choose(self, uniform: Tensor) -> Tensor:
        return torch.bucketize(uniform.contiguous(), self.weights.cumsum(0)[:-1], right=True)

    def from_cube(self, cube: Tensor) -> Tensor:
        """Carry uniform points (n, d) to the mixture: the first axis picks the component too."""
        chosen, within = self.choose(cube[:, 0]), cube.clone()
        within[:, 0] = 1 - (self.weights.cumsum(0)[chosen] - cube[:, 0]) / self.weights[chosen]
        return self.place(chosen, torch.special.ndtri(within.clamp(1e-15, 1 - 1e-15)))

    def log_volumes(self) -> Tensor:
        """Half the logarithm of each covariance's determinant."""
        if self.roots.ndim == 1:
            return self.means.shape[-1] * self.roots.log()
        return self.roots.diagonal(dim1=-2, dim2=-1).log().sum(-1)

    def log_densities(self, x: Tensor, power: float = 1.0) -> Tensor:
        """ln P(class, x) for x (..., n, d) in float64, up to one constant: (..., n, classes).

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
        """ln P(component, x) for x (n, d), up to the same constant: (n, K)."""
        means, roots = self.means.to(x), self.roots.to(x)
        if roots.ndim == 1:
            squares = torch.cdist(x, means, compute_mode="donot_use_mm_for_euclid_dist").div(roots).square()
        else:
            whiten = self.roots.inverse().to(x)
            offsets = ((x - means[index]) @ whiten[index].T for index in range(len(means)))
            squares = torch.stack([offset.square().sum(-1) for offset in offsets], -1)
        return (self.weights.log() - self.log_volumes()).to(x) - squares / 2
