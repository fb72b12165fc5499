"""Read each bound's claim from the columns of a point, and give it a verdict."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pacexp._core.schema import BASELINES, FROM_TEST_RISK, MODES, UPPER_MODES, Column
from pacexp.bounds.declaration import Bound
from pacexp.engine.claims import LEAST_TRIALS_FOR_MEANS, ROUNDING, Claim, allowance
from pacexp.facts import VOCABULARY

#: The facts that a bound on each quantity can be audited against, hardest first.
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


def audited_facts(bound: Bound) -> tuple[str, ...]:
    return _AUDITED.get(bound.quantity, (bound.quantity,))


def _least_risks(bound: Bound) -> list[str]:
    return sorted({_ESTIMATED[name] for name in (*bound.reads, *audited_facts(bound)) if name in _ESTIMATED})


def doubt_facts(bound: Bound) -> list[str]:
    """The facts that say how far off the two sides of a claim may be. A run keeps those that it has."""
    own = [bound.quantity] if bound.quantity in _WITH_OWN_ERROR else []
    return ["risk_rounding", *(f"{name}_error" for name in (*_least_risks(bound), *own))]


def audited_column(bound: Bound, columns: Columns) -> Column:
    candidates = (Column(name, loss) for name in audited_facts(bound) for loss in (bound.loss, ""))
    return next(each for each in candidates if each in columns)


def _mean(columns: Columns, column: Column, default: float) -> float:
    return float(np.nan_to_num(columns.get(column, default), nan=default).mean())


def _doubt(bound: Bound, columns: Columns, claimed: np.ndarray) -> float:
    doubt = _mean(columns, Column("risk_rounding", bound.loss), ROUNDING)
    for name in _least_risks(bound):
        error = _mean(columns, Column(f"{name}_error", bound.loss), 0.0)
        least = _mean(columns, Column(name, bound.loss), 0.0)
        if name in bound.reads and least > 0:
            # A formula that multiplies the estimate multiplies its error.
            error *= np.abs(claimed[np.isfinite(claimed)]).max(initial=least) / least
        doubt += float(allowance(error, 1, "quadrature"))
    return doubt


def _limits(bound: Bound, audited: str) -> tuple[float, float]:
    if audited in ("test_risk", "empirical_risk"):
        return bound.measured_loss.range
    if audited in ("gap", "sup_gap", "excess_risk"):
        return 0.0, bound.measured_loss.width
    return -math.inf, math.inf


def _is_observed(name: str, columns: Columns) -> bool:
    return VOCABULARY[name].observed if name in VOCABULARY else Column(name) in columns


def _error(audited: str, loss: str, columns: Columns) -> tuple[np.ndarray | float, str]:
    """The standard error of what is audited, and the method that says how heavy its tails are."""
    if audited in _WITH_OWN_ERROR:
        return columns[Column(f"{audited}_error", loss)], "quadrature"
    if audited in (*FROM_TEST_RISK, "gap"):
        return columns[Column("test_risk_error", loss)], str(columns[Column("test_risk_method", loss)][0])
    return 0.0, "exact"


def claim_of(bound: Bound, columns: Columns, delta: float) -> Claim:
    audited, loss = audited_column(bound, columns), bound.measured_loss
    claimed = columns[bound.column("slack" if BASELINES.get(bound.quantity) else "bound")]
    error, method = _error(audited.name, loss.name, columns)
    unit = loss.width if loss.bounded else loss.trivial_risk
    return Claim(
        bound.mode,
        np.asarray(columns[audited], dtype=np.float64),
        claimed,
        delta,
        error=error,
        method=method,
        doubt=_doubt(bound, columns, claimed),
        limits=_limits(bound, audited.name),
        unit=unit if math.isfinite(unit) else 0.0,
        fixed=claimed.min() == claimed.max() and not any(_is_observed(name, columns) for name in bound.reads),
    )


def _tightness(bound: Bound, columns: Columns, claim: Claim) -> float:
    slack, observed = claim.claimed, claim.measured
    if bound.mode in UPPER_MODES and bound.quantity == "risk":
        empirical = columns[Column("empirical_risk", bound.loss)]
        slack, observed = slack - empirical, np.abs(observed - empirical)
    return slack.mean() / observed.mean() if observed.mean() > claim.doubt else math.nan


def _verdict(bound: Bound, values: np.ndarray, dependence: str) -> tuple[str, str]:
    """The verdict of a bound that applies, unless the run's p-values convict it."""
    trivial = bound.measured_loss.trivial_risk if bound.bounds_risk else math.inf
    typical = values.mean() if bound.mode == "EXP" else np.median(values)
    if bound.mode in UPPER_MODES and typical >= trivial:
        return "vacuous", f"its typical value is not below {trivial:.3g}"
    if dependence:
        return "untested", f"the trials are not independent: {dependence}"
    if bound.mode not in ("HP", "SURE") and len(values) < LEAST_TRIALS_FOR_MEANS:
        return "untested", f"a mean needs {LEAST_TRIALS_FOR_MEANS} trials"
    return "consistent", ""


def audit_row(
    bound: Bound, columns: Columns, reason: str, delta: float, dependence: str = ""
) -> dict[str, Any]:
    """One bound at one point. `judge` then finds the violations among all of a run's rows.

    `reason` says why the bound has no value, and `dependence` why the trials are not independent.
    """
    row: dict[str, Any] = {
        name: getattr(bound, name) for name in ("title", "loss", "quantity", "mode", "textbook")
    }
    row |= {"bound": bound.name, "audited": "", "trials": 0, "violations": 0}
    values = columns.get(bound.column("bound"))
    if reason and bound.mode not in UPPER_MODES:
        # Chunks that it refused hold ∞, which is trivial only from above.
        values = None
    if values is None or bound.mode == "ASY":
        return row | {"verdict": "not_applicable", "reason": MODES["ASY"] if values is not None else reason}

    claim = claim_of(bound, columns, delta)
    violations, (verdict, reason) = claim.violations, _verdict(bound, values, dependence)
    return row | {
        "verdict": verdict,
        "reason": reason,
        "audited": audited_column(bound, columns).name,
        "trials": claim.trials,
        "violations": violations,
        "violation_rate": violations / claim.trials,
        "delta": delta if bound.mode == "HP" else math.nan,
        "p_value": math.nan if dependence else claim.p_value,
        "tightness": _tightness(bound, columns, claim),
    }
