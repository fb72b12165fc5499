"""Small noisy pictures of four shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from pacexp._core.fields import AtLeast, NonNegative, Probability
from pacexp.distributions.base import Distribution, require_probe_fits
from pacexp.distributions.registry import register
from pacexp.tasks import Task

_CLASSES = 4


@register("glyphs")
@dataclass(frozen=True)
class Glyphs(Distribution):
    """Draws grey images (1, side, side) of four classes: a lying bar, a standing bar, a cross and a ring.

    Each has a random place, size and tilt, and Gaussian `noise` on pixels between 0 and 1. `label_noise` is
    the chance that a label is replaced by one of the others; at 0.75 the labels are random.

    >>> x, y = Glyphs().sample(5)
    >>> x.shape, y.shape
    (torch.Size([5, 1, 12, 12]), torch.Size([5]))
    """

    side: Annotated[int, AtLeast(4)] = 12
    noise: NonNegative = 0.3
    label_noise: Probability = 0.0

    task = Task(_CLASSES)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_probe_fits("side", self.side**2)

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        shape = torch.randint(_CLASSES, (*batch, m), generator=generator)
        across, down, size, tilt = 2 * torch.rand(4, *batch, m, 1, 1, 1, generator=generator) - 1
        line, radius, angle = torch.linspace(-1, 1, self.side), 0.5 + 0.15 * size, 0.3 * tilt
        u, v = line - 0.3 * across, line[:, None] - 0.3 * down
        u, v = u * angle.cos() + v * angle.sin(), v * angle.cos() - u * angle.sin()
        # Each pixel's distance from each shape.
        lying, standing = torch.hypot((u.abs() - radius).relu(), v), torch.hypot(u, (v.abs() - radius).relu())
        distances = torch.stack(
            [lying, standing, lying.minimum(standing), (torch.hypot(u, v) - radius).abs()]
        )
        distance = distances.take_along_dim(shape[None, ..., None, None, None], 0)[0]
        ink = (-(distance / 0.18).square()).exp()
        x = ink + self.noise * torch.randn(ink.shape, generator=generator)
        flipped = torch.rand(shape.shape, generator=generator) < self.label_noise
        return x, (shape + flipped * torch.randint(1, _CLASSES, shape.shape, generator=generator)) % _CLASSES
