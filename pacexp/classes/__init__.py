"""A hypothesis class gives its VC dimension, growth function, labelings and exact ERM."""

from pacexp.classes.base import HypothesisClass, Minimizer
from pacexp.classes.boolean import Conjunctions, Coordinates
from pacexp.classes.boxes import Boxes, Intervals
from pacexp.classes.codes import Codebook, DyadicTrees, kraft_sum
from pacexp.classes.finite import AllFunctions, FiniteClass, RuleTable
from pacexp.classes.functions import PolynomialFunctions
from pacexp.classes.line import Grid, Thresholds
from pacexp.classes.linear import Halfspaces, PolynomialSigns
from pacexp.classes.search import ShatteredSet, search_shattered

__all__ = [
    "AllFunctions",
    "Boxes",
    "Codebook",
    "Conjunctions",
    "Coordinates",
    "DyadicTrees",
    "FiniteClass",
    "Grid",
    "Halfspaces",
    "HypothesisClass",
    "Intervals",
    "Minimizer",
    "PolynomialFunctions",
    "PolynomialSigns",
    "RuleTable",
    "ShatteredSet",
    "Thresholds",
    "kraft_sum",
    "search_shattered",
]
