"""Hypothesis classes: VC dimension, growth, labelings and exact ERM."""

from pacexp.classes.base import HypothesisClass
from pacexp.classes.boxes import Boxes, Intervals
from pacexp.classes.finite import AllFunctions, FiniteClass, RuleTable
from pacexp.classes.functions import PolynomialFunctions
from pacexp.classes.line import Grid, Thresholds
from pacexp.classes.linear import Halfspaces, PolynomialSigns

__all__ = [
    "AllFunctions",
    "Boxes",
    "FiniteClass",
    "Grid",
    "Halfspaces",
    "HypothesisClass",
    "Intervals",
    "PolynomialFunctions",
    "PolynomialSigns",
    "RuleTable",
    "Thresholds",
]
