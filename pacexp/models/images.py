"""A small convolutional network and an augmentation, for images of any size."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pacexp._core.errors import as_list, require_int, require_number

_MOST_COLOURS = 4
#: The first layer's stride brings an image's side to about this.
_WORKING_SIDE = 14


def _colours_last(shape: Sequence[int]) -> bool:
    return len(shape) == 3 and shape[2] <= _MOST_COLOURS < shape[0]


def _as_images(x: Tensor) -> Tensor:
    """View images as (n, channels, height, width), whether they are grey or have channels first or last."""
    return x[:, None] if x.ndim == 3 else x.movedim(-1, 1) if _colours_last(x.shape[1:]) else x


class EachImageStandardised(nn.Module):
    """Gives each image mean 0 and variance 1. It learns nothing, so a certificate need not pay for it."""

    def forward(self, x: Tensor) -> Tensor:
        images = nn.functional.group_norm(_as_images(x), 1)
        # On the CPU, convolutions and pooling take half the time in this memory format.
        return images.to(memory_format=torch.channels_last)


def convnet(
    dim: int,
    outputs: int,
    input_shape: Sequence[int] = (),
    channels: Sequence[int] = (16, 32, 48, 64),
    batch_norm: bool = True,
) -> nn.Module:
    """Build a small convolutional network, as a factory for `ModuleLearner`.

    It has a convolution for each of `channels`, and then a linear layer. Pixels may have any scale, and their
    channels may come first or last. Inputs that are not images get one hidden layer in place of the
    convolutions.

    >>> convnet(784, 10, (28, 28))(torch.rand(5, 28, 28)).shape
    torch.Size([5, 10])
    """
    widths = [require_int("each of channels", each) for each in as_list(channels) or [None]]
    if len(input_shape) not in (2, 3):
        return nn.Sequential(
            nn.Flatten(), nn.Linear(dim, widths[-1]), nn.ReLU(), nn.Linear(widths[-1], outputs)
        )
    before, *sides = _as_images(torch.empty(0, *input_shape)).shape[1:]
    stride = min(4, max(1, round(min(sides) / _WORKING_SIDE)))
    layers: list[nn.Module] = [EachImageStandardised()]
    side = -(-min(sides) // stride)
    for index, width in enumerate(widths):
        if index == 0:
            layers.append(nn.Conv2d(before, width, 5, stride, 2, bias=not batch_norm))
        else:
            # The second and the last trim the border, where the image has one to spare.
            trims = index in (1, len(widths) - 1) and side >= 5
            layers.append(nn.Conv2d(before, width, 3, padding=0 if trims else 1, bias=not batch_norm))
            side = side - 2 if trims else side
        if index == 1:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
            side = -(-side // 2)
        layers += [nn.BatchNorm2d(width), nn.ReLU(True)] if batch_norm else [nn.ReLU(True)]
        before = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * before, outputs))


def plain_convnet(
    dim: int, outputs: int, input_shape: Sequence[int] = (), channels: Sequence[int] = (8, 16, 24)
) -> nn.Module:
    """Build a `convnet` with few weights and no BatchNorm, which keeps the KL term of `PACBayes` small."""
    return convnet(dim, outputs, input_shape, channels, batch_norm=False)


@dataclass(frozen=True)
class RandomAffine:
    """Stretches, shears and moves each image of a batch at random, as a `ModuleLearner`'s `augment`.

    `stretch` and `shear` are the greatest changes to the entries of the identity matrix, and `shift` is the
    greatest move as a share of the side. Inputs that are not images pass unchanged.

    >>> RandomAffine()(torch.rand(5, 3, 8, 8)).shape
    torch.Size([5, 3, 8, 8])
    """

    stretch: float = 0.13
    shear: float = 0.18
    shift: float = 0.06

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_number(name, value, 0, 1)

    def __call__(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            return x
        if not x.is_floating_point():
            return self(x.float()).round().to(x.dtype)
        images, move = _as_images(x), 2 * self.shift
        reach = torch.tensor([[self.stretch, self.shear, move], [self.shear, self.stretch, move]])
        maps = (torch.eye(2, 3) + reach * torch.empty(len(x), 2, 3).uniform_(-1, 1)).to(x)
        grid = nn.functional.affine_grid(maps, list(images.shape), align_corners=False)
        moved = nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
        return moved.movedim(1, -1) if _colours_last(x.shape[1:]) else moved.reshape(x.shape)
