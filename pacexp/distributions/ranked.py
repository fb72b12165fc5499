"""A linear target of which the learner sees only some features: the setting of double descent."""

import math
from dataclasses import dataclass, field

import numpy as np

from pacexp._core.errors import InputError, require_int, require_number
from pacexp._core.fields import set_fields
from pacexp.distributions.base import register
from pacexp.distributions.regression import LinearGaussian


@register("ranked_features")
@dataclass(frozen=True, kw_only=True)
class RankedFeatures(LinearGaussian):
    """y = β·x + noise over `total` standard normal features, of which only the first `dim` are seen.

    |β| = 1, and β_j² is proportional to j^−decay. The unseen features add to the noise, so this is
    `LinearGaussian` with the `signal` and `noise` that follow, up to a rotation of the inputs.

    >>> seen = RankedFeatures(dim=50, total=200, decay=0, label_noise=0)
    >>> round(seen.signal, 6), round(seen.bayes_risk(), 6)
    (0.5, 0.75)
    """

    total: int = 160
    decay: float = 0.5
    label_noise: float = 0.1
    signal: float = field(init=False, repr=False, default=1.0)
    noise: float = field(init=False, repr=False, default=0.0)

    def __post_init__(self) -> None:
        dim, total = require_int("dim", self.dim), require_int("total", self.total)
        if dim > total:
            raise InputError(f"dim, the features seen, must be at most total = {total:,}, not {dim:,}")
        shares = np.arange(1.0, total + 1) ** -require_number("decay", self.decay, 0)
        unseen = shares[dim:].sum() / shares.sum()
        noise = math.sqrt(unseen + require_number("label_noise", self.label_noise, 0) ** 2)
        set_fields(self, total=total, signal=math.sqrt(1 - unseen), noise=noise)
        super().__post_init__()
