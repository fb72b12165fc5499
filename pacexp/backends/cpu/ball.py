"""Turn random draws into the labelled examples of `BallHalfspace`, in one pass."""

import numpy as np
import torch
from numpy import float32, float64, ndarray
from torch import Tensor

from pacexp.backends.cpu.jit import reproducible

#: Keeps float32 rounding from carrying a point out of the ball.
_INSIDE = 1 - 1e-6


@reproducible
def _place(
    x: ndarray, distances: ndarray, sides: ndarray, exponentials: ndarray, flips: ndarray,
    margin: float, noise: float, y: ndarray,
) -> None:  # fmt: skip
    least = np.nextafter(float32(margin), float32(1))
    for i in range(len(x)):
        # For a standard normal z, z / √(|z|² + χ²₂) is uniform in the ball, here that of a slice.
        squares, distance = 0.0, max(float32(distances[i]), least)
        for j in range(1, x.shape[1]):
            squares += float64(x[i, j]) ** 2
        scale = float32(_INSIDE * np.sqrt((1 - float64(distance) ** 2) / (squares + 2 * exponentials[i])))
        for j in range(1, x.shape[1]):
            x[i, j] *= scale
        side = float32(2 * (sides[i] < 0.5) - 1)
        x[i, 0], y[i] = side * distance, side * float32(2 * (flips[i] >= noise) - 1)


def into_ball(
    x: Tensor,
    distances: ndarray,
    sides: ndarray,
    exponentials: ndarray,
    flips: ndarray,
    margin: float,
    noise: float,
) -> Tensor:
    """Move the standard normals x (..., d) into the unit ball, with |x₁| at `distances`, and return labels.

    `sides` and `flips` are uniform on [0, 1). They choose the sign of x₁, and whether the label differs.
    """
    points, y = x.numpy().reshape(-1, x.shape[-1]), np.empty(len(distances), float32)
    _place(points, distances, sides, exponentials, flips, float(margin), float(noise), y)
    return torch.from_numpy(y.reshape(x.shape[:-1]))
