"""Distributions that know their own truth."""

from pacexp.distributions.base import Distribution, Nodes, make, register, registered

__all__ = ["Distribution", "Nodes", "make", "register", "registered"]
