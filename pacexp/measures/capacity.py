"""These facts describe a learner's class, or each of SRM's classes: its capacity and its least risk."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from pacexp._core.errors import NotApplicable
from pacexp.bounds.growth import Growth
from pacexp.bounds.structural import class_gap
from pacexp.classes.base import HypothesisClass
from pacexp.classes.linear import Halfspaces, PolynomialSigns
from pacexp.distributions.base import Distribution
from pacexp.facts import derived


@derived(observed=False)
def vc_dim(hypothesis_class: object) -> int:
    """An upper bound on the VC dimension of the learner's class."""
    # A class of real-valued functions has no such attribute, hence `getattr` here and below.
    if (dimension := getattr(hypothesis_class, "vc_dim", None)) is None:
        raise NotApplicable(f"no finite VC dimension is proven for {type(hypothesis_class).__name__}")
    return dimension


@derived(observed=False)
def growth(hypothesis_class: object = None, vc_dim: int | None = None) -> Growth:
    """An upper bound on the growth function of the learner's class."""
    if (own := getattr(hypothesis_class, "growth", None)) is not None:
        return own
    if vc_dim is None:
        raise NotApplicable(
            "needs a class of finite VC dimension that holds every rule the learner can return"
        )
    return Growth("sauer", vc_dim)


def _polynomial_growth(degree: int, dim: int) -> Growth:
    return Growth("halfspaces", math.comb(dim + degree, dim) - 1)


@derived(observed=False)
def affine_growth(hypothesis_class: object) -> Callable[[int], Growth]:
    """A function of n that gives the growth of the learner's rules composed with any affine map from R^n."""
    if type(hypothesis_class) is Halfspaces:
        return functools.partial(Growth, "halfspaces")
    if type(hypothesis_class) is PolynomialSigns:
        return functools.partial(_polynomial_growth, hypothesis_class.degree)
    raise NotApplicable("an affine map of the inputs can take a rule out of its class")


@derived(observed=False)
def log_class_size(hypothesis_class: object) -> float:
    """The natural logarithm of the number of rules in a finite class."""
    if (log_size := getattr(hypothesis_class, "log_size", None)) is None:
        raise NotApplicable(f"needs a finite class, and {type(hypothesis_class).__name__} is not one")
    return log_size


@derived(observed=False)
def realizable(distribution: Distribution, hypothesis_class: object) -> bool:
    """A rule in the class with no true risk."""
    if not isinstance(hypothesis_class, HypothesisClass):
        raise NotApplicable("needs a class of binary rules")
    if (least := distribution.best_risk(hypothesis_class, "zero_one")) is not None:
        return bool(least == 0)
    # An estimated Bayes risk near 0 would prove nothing either way.
    if (distribution.bayes_risk("zero_one") or 0) > 1e-9:
        return False
    raise NotApplicable("the distribution does not know whether some rule in this class has no risk")


@derived(observed=False)
def srm_gaps(
    srm_classes: Sequence[HypothesisClass], srm_weights: Sequence[float], m: int, delta: float
) -> np.ndarray:
    """The bound ε_n(m, w(n)δ) on the gaps of each of SRM's classes."""
    pairs = zip(srm_classes, srm_weights, strict=True)
    return np.array([class_gap(m, each.growth, each.log_size, weight * delta) for each, weight in pairs])


@derived(observed=False)
def srm_best_risks(srm_classes: Sequence[HypothesisClass], distribution: Distribution) -> np.ndarray:
    """The least 0-1 risk in each of SRM's classes, and infinity where that is not known."""
    risks = [distribution.best_risk(each, "zero_one") for each in srm_classes]
    if all(risk is None for risk in risks):
        raise NotApplicable("the distribution does not know the least risk in any of SRM's classes")
    return np.array([np.inf if risk is None else risk for risk in risks])
