"""Distributions that know their own truth."""

from pacexp.distributions.base import Distribution, Nodes, make, register, registered
from pacexp.distributions.discrete import Discrete
from pacexp.distributions.gaussians import TwoGaussians, bayes_two_gaussians
from pacexp.distributions.hard_families import MinimaxAgnostic, MinimaxRealizable, RandomTarget
from pacexp.distributions.mixture import GaussianMixture
from pacexp.distributions.quadrature import cube_nodes, density_nodes

__all__ = [
    "Discrete",
    "Distribution",
    "GaussianMixture",
    "MinimaxAgnostic",
    "MinimaxRealizable",
    "Nodes",
    "RandomTarget",
    "TwoGaussians",
    "bayes_two_gaussians",
    "cube_nodes",
    "density_nodes",
    "make",
    "register",
    "registered",
]
