"""Measure how near a bound comes to failing on a case, and how small a fault the trials could show."""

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
    """Bisect for the least positive number at which `is_past` holds; 0 or ∞ if that is out of range."""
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
    """The trials of one case. The bound's slack is its value less `base`: the empirical risk, or 0."""

    case: Case
    claim: Claim
    base: np.ndarray | float

    @classmethod
    def of(cls, bound: Bound, case: Case, point: Point) -> "Evidence":
        base = point["empirical_risk"] if bound.quantity == "risk" else 0.0
        return cls(case, claim_of(bound, point.columns, case.delta), base)

    def multiplier(self, level: float) -> float:
        """Return the least multiple of the slack that the audit's test does not reject at `level`."""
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
    def standardised_overshoot(self) -> float:
        """Return the mean overshoot, in standard deviations of one trial's."""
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
        """Return the key that ranks cases, larger where the bound does worse: multiplier, then overshoot."""
        return self.multiplier(
            _RANKING_LEVEL
        ) if self.claim.mode in UPPER_MODES else 0.0, self.standardised_overshoot

    @cached_property
    def z_score(self) -> float:
        """Return by how many standard errors the bound fails, if estimated risks are taken as exact."""
        if self.claim.is_about_means:
            return self.standardised_overshoot * math.sqrt(self.claim.trials)
        return -float(special.ndtri(replace(self.claim, error=0.0).p_value))

    def slack_used(self, delta: float) -> float:
        """Return the share of the bound's slack that all but δ of the trials stay within."""
        slack, used = self.claim.claimed - self.base, self.claim.measured - self.base
        shares = np.divide(used, slack, out=np.where(used > slack, math.inf, 0.0), where=slack > 0)
        return float(np.quantile(shares, 1 - delta, method="inverted_cdf"))

    def detectable(self, level: float) -> float:
        """Return the least rate of failure, or error in a mean, that these trials could have shown."""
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

    def confirmation_row(self, level: float) -> dict[str, Any]:
        """Return the row of the table `confirmation`, for fresh trials that are tested at `level`."""
        return self.row() | {
            "multiplier": self.multiplier(level),
            "detectable": self.detectable(level),
            "allowance": float(self.claim.allowed.mean()),
        }
