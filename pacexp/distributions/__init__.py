"""A distribution draws labelled examples. Most also know their Bayes risk and some exact risks."""

from pacexp.distributions.ball import BallHalfspace
from pacexp.distributions.base import Distribution, Nodes
from pacexp.distributions.boolean import BooleanCube
from pacexp.distributions.discrete import Discrete
from pacexp.distributions.estimate import Estimate
from pacexp.distributions.gaussians import ESLMixture, KGaussians, TwoGaussians
from pacexp.distributions.glyphs import Glyphs
from pacexp.distributions.hard_families import MinimaxAgnostic, MinimaxRealizable, RandomTarget
from pacexp.distributions.mixture import GaussianMixture
from pacexp.distributions.noise import ConstantNoise
from pacexp.distributions.pool import Pool
from pacexp.distributions.quadrature import cube_nodes, density_nodes
from pacexp.distributions.registry import make, register, registered
from pacexp.distributions.regression import LinearGaussian, NoisyPolynomial, NoisySine, RankedFeatures
from pacexp.distributions.shapes import XOR, Circles, Moons
from pacexp.distributions.table import Table
from pacexp.distributions.targets import BoxTarget, IntervalTarget, PolynomialTarget, ThresholdTarget

__all__ = [
    "XOR",
    "BallHalfspace",
    "BooleanCube",
    "BoxTarget",
    "Circles",
    "ConstantNoise",
    "Discrete",
    "Distribution",
    "ESLMixture",
    "Estimate",
    "GaussianMixture",
    "Glyphs",
    "IntervalTarget",
    "KGaussians",
    "LinearGaussian",
    "MinimaxAgnostic",
    "MinimaxRealizable",
    "Moons",
    "Nodes",
    "NoisyPolynomial",
    "NoisySine",
    "PolynomialTarget",
    "Pool",
    "RandomTarget",
    "RankedFeatures",
    "Table",
    "ThresholdTarget",
    "TwoGaussians",
    "cube_nodes",
    "density_nodes",
    "make",
    "register",
    "registered",
]
