"""What SRM's bounds need to know of each class in its sequence."""

from collections.abc import Sequence

import numpy as np

from pacexp._core.errors import NotApplicable
from pacexp.bounds.structural import class_gap
from pacexp.classes.base import HypothesisClass
from pacexp.distributions.base import Distribution
from pacexp.facts import derived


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
