"""What a case's trials say of a bound: how near it is to failing, and what the test could have shown."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from pacexp._core.schema import UPPER_MODES
from pacexp.bounds.declaration import Bound
from pacexp.bounds.inversions import clopper_pearson_lower, clopper_pearson_upper
from pacexp.engine.audit import Claim, claim_of
from pacexp.engine.tables import Point
from pacexp.refutation.cases import Case

#: Cases are ranked by what they show at this level, so that a lucky trial or two does not lead the climb.
_RANKING_LEVEL = 0.1
#: The chance with which a `detectable` rate of failure is detected.
POWER = 0.9
_INTERVAL_MISS = 0.05


def _crossing(is_past: Callable[[float], bool]) -> float:
    """The least positive number that is past some point, or 0 or ∞ if that is out of range."""
    low, high = 2.0**-20, 2.0**20
    if is_past(low):
        return 0.0
    if not is_past(high):
        return math.inf
    for _ in range(18):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_past(middle) else (middle, high)
    return high


@dataclass(frozen=True)
class Evidence:
    """The bound's slack in a trial is its value less `base`: the empirical risk, or 0."""

    case: Case
    claim: Claim
    base: np.ndarray | float

    @classmethod
    def of(cls, bound: Bound, case: Case, point: Point) -> "Evidence":
        base = point["empirical_risk"] if bound.quantity == "risk" else 0.0
        return cls(case, claim_of(bound, point.columns, case.delta), base)

    def multiplier(self, level: float) -> float:
        """The least multiple of the slack that the audit's test does not reject at `level`."""
        claim = self.claim
        if claim.mode not in UPPER_MODES:
            return math.nan
        slack = claim.claimed - self.base
        scalable = np.isfinite(slack) & (slack > 0)
        slack, fixed = np.where(scalable, slack, 0), np.where(scalable, self.base, claim.claimed)
        return _crossing(
            lambda multiple: not replace(claim, claimed=fixed + multiple * slack).p_value <= level
        )

    @cached_property
    def deviations(self) -> float:
        """The mean overshoot, in standard deviations of one trial's."""
        overshoot = self.claim.overshoot
        if not np.isfinite(overshoot).all():
            return -math.inf
        least_spread = (
            1e-3 * (self.claim.loss_scale or np.abs(self.claim.measured).mean()) + self.claim.tolerance
        )
        signed = float(overshoot.mean() / (overshoot.std() + least_spread or 1))
        return abs(signed) if self.claim.mode == "EXACT" else signed

    @cached_property
    def severity(self) -> tuple[float, float]:
        """Larger where the bound does worse: the multiplier, then the mean overshoot."""
        return self.multiplier(_RANKING_LEVEL) if self.claim.mode in UPPER_MODES else 0.0, self.deviations

    @cached_property
    def suspicion(self) -> float:
        """How false the bound looks, in standard errors, if estimated risks are taken as exact."""
        if self.claim.is_about_means:
            return self.deviations * math.sqrt(self.claim.trials)
        return -float(special.ndtri(replace(self.claim, error=0.0).p_value))

    def slack_used(self, delta: float) -> float:
        """The share of its slack that all but δ of the trials stay within."""
        slack, used = self.claim.claimed - self.base, self.claim.measured - self.base
        shares = np.divide(used, slack, out=np.where(used > slack, math.inf, 0.0), where=slack > 0)
        return float(np.quantile(shares, 1 - delta, method="inverted_cdf"))

    def detectable(self, level: float) -> float:
        """The least rate of failure, or the least error in a mean, that these trials could have shown."""
        claim = self.claim
        if not claim.is_about_means:
            counts = np.arange(claim.trials)
            tails = special.bdtrc(counts, claim.trials, claim.delta) if claim.mode == "HP" else 0 * counts
            survives = int((tails > level).sum())
            return (
                1.0 if survives == claim.trials else clopper_pearson_upper(survives, claim.trials, 1 - POWER)
            )
        if not np.isfinite(claim.overshoot).all():
            return math.inf
        tight = claim.claimed + (claim.measured - claim.claimed).mean()
        scale = float(np.abs(claim.measured).mean()) or claim.loss_scale or claim.tolerance
        signs = {"EXP": [-1], "LOW": [1], "EXACT": [-1, 1]}[claim.mode]

        def is_shown(error: float) -> bool:
            shifted = (replace(claim, claimed=tight + sign * scale * error) for sign in signs)
            return all(each.p_value <= level for each in shifted)

        return scale * _crossing(is_shown)

    def row(self) -> dict[str, Any]:
        case, claim = self.case, self.claim
        violations, trials = claim.violations, claim.trials
        return case.keys | {
            "distribution": repr(case.source.distribution),
            "trials": trials,
            "violations": violations,
            "violation_rate": violations / trials,
            "rate_low": clopper_pearson_lower(violations, trials, _INTERVAL_MISS / 2),
            "rate_high": clopper_pearson_upper(violations, trials, _INTERVAL_MISS / 2),
            "mean_measured": float(claim.measured.mean()),
            "mean_claimed": float(claim.claimed.mean()),
            "p_value": claim.p_value,
            "multiplier": self.severity[0] if claim.mode in UPPER_MODES else math.nan,
            "delta": case.delta,
            "test_size": case.test_size or 0,
        }

    def deciding_row(self, level: float) -> dict[str, Any]:
        """The row of fresh trials that are tested at `level`."""
        return self.row() | {
            "multiplier": self.multiplier(level),
            "detectable": self.detectable(level),
            "allowance": float(self.claim.allowed.mean()),
        }
