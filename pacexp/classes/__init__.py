"""Hypothesis classes: VC dimension, growth, labelings and exact ERM."""

from pacexp.classes.functions import PolynomialFunctions

__all__ = ["PolynomialFunctions"]
