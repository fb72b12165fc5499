"""Distributions that know their own truth."""

from pacexp.distributions.base import Distribution, Nodes, make, register, registered
from pacexp.distributions.gaussians import TwoGaussians, bayes_two_gaussians
from pacexp.distributions.mixture import GaussianMixture
from pacexp.distributions.quadrature import cube_nodes, density_nodes

__all__ = [
    "Distribution",
    "GaussianMixture",
    "Nodes",
    "TwoGaussians",
    "bayes_two_gaussians",
    "cube_nodes",
    "density_nodes",
    "make",
    "register",
    "registered",
]
