"""The hard cases on which `refute` tries a bound: families of distributions, each with axes to search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pacexp.distributions.ball import BallHalfspace
from pacexp.distributions.base import Distribution
from pacexp.distributions.discrete import Discrete
from pacexp.distributions.gaussians import KGaussians, TwoGaussians
from pacexp.distributions.hard_families import MinimaxAgnostic, MinimaxRealizable, RandomTarget
from pacexp.distributions.regression import LinearGaussian, NoisySine
from pacexp.distributions.targets import ThresholdTarget

#: The family that holds the user's own distribution.
GIVEN = "given"
_DIMS = (1, 2, 3, 5, 8, 16, 32, 64, 128)
_POINTS = (2, 4, 8, 16, 32, 64, 128)
_NOISES = (0.0, 0.05, 0.2, 0.5)
_SCALES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_LAYOUTS = ("one_hot", "integers")


@dataclass(frozen=True)
class Family:
    """`make(m, *values)` builds a distribution from one value of each axis. Adjacent values are alike."""

    make: Callable[..., Distribution]
    axes: Sequence[Sequence[Any]] = ()
    task: str = "binary"


def _rounded(value: float) -> float:
    """Round to three digits, so that a counterexample is easy to read and to type."""
    return float(f"{value:.3g}")


def _near_tie(m: int, deviations: float, position: float) -> Distribution:
    """Return a distribution on one point, whose majority label a sample of size m can barely tell."""
    edge = max(-0.9, min(0.9, deviations / math.sqrt(m)))
    return Discrete(1, target=[_rounded((1 + edge) / 2)], layout=[[position]])


def _scaled_pair(m: int, scale: float, noise: float) -> Distribution:
    return Discrete(2, target="halves", noise=noise, layout=[[-scale], [scale]])


def _rare_outlier(m: int, expected_count: float, distance: float) -> Distribution:
    """Return a distribution with a far, mislabelled point that a sample of size m may well miss."""
    mass = _rounded(min(0.25, expected_count / m))
    masses = [(1 - mass) / 2, (1 - mass) / 2, mass]
    return Discrete(3, masses, target=[0, 1, 0], layout=[[-1.0], [1.0], [distance]])


def _random_target(m: int, points: int, layout: str) -> Distribution:
    return RandomTarget(points, layout if points <= max(_DIMS) else "integers")


def _minimax_realizable(m: int, points: int, weight: float, layout: str) -> Distribution:
    return MinimaxRealizable(points, _rounded(min(1, weight * (points - 1) / (m + 1))), layout)


def _minimax_agnostic(m: int, points: int, deviations: float, layout: str) -> Distribution:
    return MinimaxAgnostic(points, _rounded(min(1, deviations * math.sqrt(points / m))), layout)


BATTERY: dict[str, Family] = {
    "pure_noise": Family(lambda m, dim: TwoGaussians(dim, distance=0), [_DIMS]),
    "gaussians": Family(
        lambda m, *values: TwoGaussians(*values), [_DIMS, (0.5, 1, 2, 4, 8), (0.5, 0.8, 0.97)]
    ),
    "near_tie": Family(_near_tie, [(-2, -1, -0.5, 0, 0.5, 1, 2), (0.0, 0.1, 1.0)]),
    "scaled_pair": Family(_scaled_pair, [_SCALES, _NOISES]),
    "rare_outlier": Family(_rare_outlier, [(0.1, 0.3, 1, 2, 4), (2.0, 10.0, 100.0)]),
    "random_target": Family(_random_target, [(*_POINTS, 512, 2048), _LAYOUTS]),
    "minimax_realizable": Family(_minimax_realizable, [_POINTS, (0.5, 1, 2, 4), _LAYOUTS]),
    "minimax_agnostic": Family(_minimax_agnostic, [_POINTS, (0, 0.4, 0.75, 1.5), _LAYOUTS]),
    "halfspace": Family(lambda m, *values: BallHalfspace(*values), [_DIMS, (0, 0.1, 0.5), _NOISES]),
    "threshold": Family(lambda m, *values: ThresholdTarget(*values), [(0.1, 0.5), _NOISES]),
    "many_classes": Family(lambda m, *values: KGaussians(*values), [(3, 10), (2, 8), (0, 2)], "multiclass"),
    "regression": Family(
        lambda m, dim, noise: LinearGaussian(dim, noise=noise), [_DIMS, (0, 0.5, 2)], "regression"
    ),
    "sine": Family(lambda m, *values: NoisySine(*values), [(1, 4), (0, 0.3, 2)], "regression"),
}
