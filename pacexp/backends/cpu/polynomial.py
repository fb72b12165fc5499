"""Polynomials of one variable on the CPU, by Clenshaw's recurrence, without storing their basis."""

import numpy as np
import torch
from torch import Tensor

from pacexp.backends.cpu.jit import cached

_POINTS_AT_ONCE = 512


@cached(nogil=True, fastmath={"contract"})
def _clenshaw(
    weight: np.ndarray, centre: np.ndarray, radius: np.ndarray, x: np.ndarray, values: np.ndarray
) -> None:
    degree, n = weight.shape[1] - 1, x.shape[1]
    t, later = np.empty(_POINTS_AT_ONCE), np.empty(_POINTS_AT_ONCE)
    orders = np.arange(1.0, degree + 2)
    rise, fall = 2 - 1 / orders, orders / (orders + 1)
    for trial in range(len(weight)):
        shift, scale, highest = centre[trial, 0], 1 / radius[trial, 0], weight[trial, degree]
        for start in range(0, n, _POINTS_AT_ONCE):
            points = x[trial if len(x) > 1 else 0, start : start + _POINTS_AT_ONCE]
            current = values[trial, start : start + _POINTS_AT_ONCE]
            for i in range(len(points)):
                t[i], current[i], later[i] = (points[i] - shift) * scale, highest, 0.0
            for j in range(degree - 1, -1, -1):
                term, up, down = weight[trial, j], rise[j], fall[j]
                for i in range(len(points)):
                    current[i], later[i] = term + up * t[i] * current[i] - down * later[i], current[i]


def evaluate(weight: Tensor, centre: Tensor, radius: Tensor, x: Tensor) -> Tensor:
    """Return Σ_j weight_j P_j((x − centre) / radius) at x (..., n, 1), in float64."""
    batch = np.broadcast_shapes(weight.shape[:-1], x.shape[:-2])

    def rows(values: Tensor, shape: tuple[int, ...] = batch) -> np.ndarray:
        return values.detach().double().expand(*shape, -1).unsqueeze(0).flatten(0, -2).contiguous().numpy()

    points = rows(x[..., 0], () if x.ndim == 2 else batch)
    values = torch.empty(*batch, x.shape[-2], dtype=torch.float64)
    _clenshaw(rows(weight), rows(centre), rows(radius), points, rows(values))
    return values
