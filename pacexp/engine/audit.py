"""Test each bound's claim against the trials of a point. docs/audit.md has the proofs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from pacexp._core.schema import BASELINES, FROM_TEST_RISK, LEAST_TRIALS_FOR_MEANS, MODES, UPPER_MODES, Column
from pacexp.bounds.declaration import Bound
from pacexp.distributions.quadrature import REPLICATES
from pacexp.facts import VOCABULARY

#: The chance, for one claim, that some trial's estimated risk is off by more than its allowance.
ESTIMATE_MISS = 1e-6
ROUNDING = 1e-9
#: The facts that a bound on each quantity can be audited against, the strictest test first.
_AUDITED = {"risk": ("test_risk",), "supremum": ("sup_gap", "gap"), "excess": ("excess_risk",)}
#: The facts that may rest on an estimated least risk, each with the one whose error they inherit.
_ESTIMATED = {
    "bayes_risk": "bayes_risk",
    "best_risk": "best_risk",
    "excess_risk": "best_risk",
    "srm_best_risks": "bayes_risk",
}
#: The estimated risks of other predictors than the model, each of which has a standard error of its own.
_WITH_OWN_ERROR = ("prior_risk", "randomised_risk")

Columns = Mapping[Column, np.ndarray]


def audit_row(
    bound: Bound, columns: Columns, reason: str, delta: float, dependence: str = ""
) -> dict[str, Any]:
    """Return the audit of one bound at one point. `judge` later marks the violations among all rows.

    `reason` says why the bound has no value, and `dependence` why the trials are not independent.
    """
    row: dict[str, Any] = {
        name: getattr(bound, name) for name in ("title", "loss", "quantity", "mode", "textbook")
    }
    row |= {"bound": bound.name, "audited": "", "trials": 0, "violations": 0}
    values = columns.get(bound.column("bound"))
    if reason and bound.mode not in UPPER_MODES:
        # The chunks that the bound refused hold ∞, which is a true value only for an upper bound.
        values = None
    if values is None or bound.mode == "ASY":
        return row | {"verdict": "not_applicable", "reason": MODES["ASY"] if values is not None else reason}

    claim = claim_of(bound, columns, delta)
    violations, (verdict, reason) = claim.violations, _verdict(bound, values, dependence)
    return row | {
        "verdict": verdict,
        "reason": reason,
        "audited": _audited_column(bound, columns).name,
        "trials": claim.trials,
        "violations": violations,
        "violation_rate": violations / claim.trials,
        "delta": delta if bound.mode == "HP" else math.nan,
        "p_value": math.nan if dependence else claim.p_value,
        "tightness": _tightness(bound, columns, claim),
    }


def _verdict(bound: Bound, values: np.ndarray, dependence: str) -> tuple[str, str]:
    """Return the verdict on a bound that applies, and its reason. `judge` may change it to a violation."""
    trivial = bound.measured_loss.trivial_risk if bound.bounds_risk else math.inf
    typical = values.mean() if bound.mode == "EXP" else np.median(values)
    if bound.mode in UPPER_MODES and typical >= trivial:
        return "vacuous", f"its typical value is not below {trivial:.3g}"
    if dependence:
        return "untested", f"the trials are not independent: {dependence}"
    if bound.mode not in ("HP", "SURE") and len(values) < LEAST_TRIALS_FOR_MEANS:
        return "untested", f"a mean needs {LEAST_TRIALS_FOR_MEANS} trials"
    return "consistent", ""


def _tightness(bound: Bound, columns: Columns, claim: "Claim") -> float:
    """Return the bound's mean slack divided by the mean of what that slack must cover."""
    slack, observed = claim.claimed, claim.measured
    if bound.mode in UPPER_MODES and bound.quantity == "risk":
        empirical = columns[Column("empirical_risk", bound.loss)]
        slack, observed = slack - empirical, np.abs(observed - empirical)
    return slack.mean() / observed.mean() if observed.mean() > claim.tolerance else math.nan


@dataclass(frozen=True)
class Claim:
    """A claim pairs a bound's value, `claimed`, with the quantity `measured`, in independent trials."""

    mode: str
    measured: np.ndarray
    claimed: np.ndarray
    delta: float = math.nan
    #: The standard error of `measured`, and the method by which it was estimated.
    error: np.ndarray | float = 0.0
    method: str = "exact"
    #: A difference that rounding, or an estimated least risk, could explain in any trial.
    tolerance: float = ROUNDING
    #: The range of `measured`.
    limits: tuple[float, float] = (-math.inf, math.inf)
    #: The size of a loss that a rare trial might have, or 0 where that depends on the units of y.
    loss_scale: float = 0.0
    #: Whether the bound's value was known before the data.
    fixed: bool = False

    @property
    def trials(self) -> int:
        return len(self.measured)

    @property
    def is_about_means(self) -> bool:
        return self.mode not in ("HP", "SURE")

    @property
    def overshoot(self) -> np.ndarray:
        """Return how far each trial is on the wrong side of the bound, or above an exact law."""
        return self.claimed - self.measured if self.mode == "LOW" else self.measured - self.claimed

    @cached_property
    def allowed(self) -> np.ndarray:
        """Return the overshoot that the test forgives in each trial."""
        return self._allowed(1 if self.is_about_means else self.trials)

    @property
    def violations(self) -> int:
        return int((self.overshoot > self._allowed(self.trials)).sum())

    @property
    def p_value(self) -> float:
        """Return the p-value of the claim, or NaN if these trials cannot test it."""
        if not self.is_about_means:
            if not (violations := self.violations):
                return 1.0
            return float(special.bdtrc(violations - 1, self.trials, self.delta)) if self.mode == "HP" else 0.0
        if self.mode == "ASY" or self.trials < LEAST_TRIALS_FOR_MEANS:
            return math.nan
        if self.mode == "EXACT":
            return min(1.0, 2 * min(self._p_value_of_side(True), self._p_value_of_side(False)))
        return self._p_value_of_side(self.mode == "EXP")

    def _allowed(self, estimates: int) -> np.ndarray:
        size = np.where(np.isfinite(self.claimed), np.abs(self.claimed), 0)
        return allowance(self.error, estimates, self.method) + self.tolerance + ROUNDING * size

    def _p_value_of_side(self, upper: bool) -> float:
        """Test that the mean of `measured` is at most that of `claimed` if `upper`, and else at least."""
        (low, high), allowed = self.limits, self.allowed
        gains = (self.measured - self.claimed) * (1 if upper else -1) - allowed
        worst_loss = high - low
        if self.fixed:
            worst_loss = float(self.claimed.max() - low if upper else high - self.claimed.min())
        if not math.isfinite(worst_loss):
            # Nothing limits the loss. The first trial sets the scale, and so cannot be bet on.
            worst_loss = max(self.loss_scale, 2 * abs(self.measured[0]), 2 * abs(self.claimed[0]))
            gains = gains[1:]
        return p_value_of_mean(gains, worst_loss + float(allowed.mean()))


def allowance(error: np.ndarray | float, estimates: int, method: str = "sample") -> np.ndarray:
    """Return how far estimated risks may lie from the truth. They share test points, hence a union bound.

    A quadrature's error is itself estimated from few replicates, so it has Student's heavy tails.
    """
    tail = ESTIMATE_MISS / (2 * estimates)
    return error * -(special.stdtrit(REPLICATES - 1, tail) if method == "quadrature" else special.ndtri(tail))


def p_value_of_mean(gains: np.ndarray, stake: float) -> float:
    """Test that the independent `gains` have a mean of at most 0. No gain should be below −`stake`.

    Bet b = 1/stake, 1/(2 stake), ... of one's wealth on each gain, and forfeit a bet if a trial costs it
    over half. The wealth has mean at most 1 if the gains' mean is at most 0, and Markov's inequality makes
    its inverse a p-value. A t-test would reject skewed, true claims a hundred times too often.
    """
    if not (mean := float(gains.mean())) > 0:
        return 1.0
    if math.isinf(mean) or stake <= 0:
        return 0.0
    halvings = 0.5 ** np.arange(2 + len(gains).bit_length() // 2)
    bets = halvings[halvings * -gains.min() <= stake / 2] / stake
    log_wealth = [-math.inf, *(special.log1p(bet * gains).sum() for bet in bets)]
    return math.exp(min(0.0, math.log(len(halvings)) - special.logsumexp(log_wealth)))


def claim_of(bound: Bound, columns: Columns, delta: float) -> Claim:
    """Read a bound's claim from the columns of a point."""
    audited, loss = _audited_column(bound, columns), bound.measured_loss
    claimed = columns[bound.column("slack" if BASELINES.get(bound.quantity) else "bound")]
    error, method = _error(audited.name, loss.name, columns)
    scale = loss.width if loss.bounded else loss.trivial_risk
    return Claim(
        bound.mode,
        np.asarray(columns[audited], dtype=np.float64),
        claimed,
        delta,
        error=error,
        method=method,
        tolerance=_tolerance(bound, columns, claimed),
        limits=_limits(bound, audited.name),
        loss_scale=scale if math.isfinite(scale) else 0.0,
        fixed=claimed.min() == claimed.max() and not any(_is_observed(name, columns) for name in bound.reads),
    )


def audited_facts(bound: Bound) -> tuple[str, ...]:
    """Return the facts that the bound can be tested against. A run takes the first that it has."""
    return _AUDITED.get(bound.quantity, (bound.quantity,))


def _least_risks(bound: Bound) -> list[str]:
    return sorted({_ESTIMATED[name] for name in (*bound.reads, *audited_facts(bound)) if name in _ESTIMATED})


def error_facts(bound: Bound) -> list[str]:
    """Return the facts that hold the errors of the two sides of a claim. A run keeps those that it has."""
    own = [bound.quantity] if bound.quantity in _WITH_OWN_ERROR else []
    return ["risk_rounding", *(f"{name}_error" for name in (*_least_risks(bound), *own))]


def _audited_column(bound: Bound, columns: Columns) -> Column:
    candidates = (Column(name, loss) for name in audited_facts(bound) for loss in (bound.loss, ""))
    return next(each for each in candidates if each in columns)


def _mean(columns: Columns, column: Column, default: float) -> float:
    return float(np.nan_to_num(columns.get(column, default), nan=default).mean())


def _tolerance(bound: Bound, columns: Columns, claimed: np.ndarray) -> float:
    """Return the overshoot that rounding and the errors of estimated least risks could explain."""
    tolerance = _mean(columns, Column("risk_rounding", bound.loss), ROUNDING)
    for name in _least_risks(bound):
        error = _mean(columns, Column(f"{name}_error", bound.loss), 0.0)
        least = _mean(columns, Column(name, bound.loss), 0.0)
        if name in bound.reads and least > 0:
            # A formula that multiplies the estimate multiplies its error.
            error *= np.abs(claimed[np.isfinite(claimed)]).max(initial=least) / least
        tolerance += float(allowance(error, 1, "quadrature"))
    return tolerance


def _limits(bound: Bound, audited: str) -> tuple[float, float]:
    if audited in ("test_risk", "empirical_risk"):
        return bound.measured_loss.range
    if audited in ("gap", "sup_gap", "excess_risk"):
        return 0.0, bound.measured_loss.width
    return -math.inf, math.inf


def _is_observed(name: str, columns: Columns) -> bool:
    return VOCABULARY[name].observed if name in VOCABULARY else Column(name) in columns


def _error(audited: str, loss: str, columns: Columns) -> tuple[np.ndarray | float, str]:
    """Return the standard error of the audited fact, and the method by which it was estimated."""
    if audited in _WITH_OWN_ERROR:
        return columns[Column(f"{audited}_error", loss)], "quadrature"
    if audited in (*FROM_TEST_RISK, "gap"):
        return columns[Column("test_risk_error", loss)], str(columns[Column("test_risk_method", loss)][0])
    return 0.0, "exact"
