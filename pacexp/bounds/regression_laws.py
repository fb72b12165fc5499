"""Exact expected risks of least squares."""

from typing import Any

from pacexp._core.errors import NotApplicable, require_int, require_number
from pacexp.bounds.declaration import bound

#: The risk has moments only of order below (|m − d| + 1) / 2, and a test of its mean needs several.
_LEAST_SPARE_EXAMPLES = 12


def ols_expected_risks(m: int, d: int, noise_var: float, intercept: bool) -> tuple[float, float]:
    """The expected training and true squared error of well-specified least squares on d Gaussian features.

    They are σ²(1 − d/m) and σ²(1 + d/(m − d − 1)). With an intercept they are σ²(1 − (d + 1)/m) and
    σ²(1 + 1/m)(m − 2)/(m − d − 2). m must be at least the number of parameters; with fewer than two
    examples to spare, the expected true error under noise is infinite.

    >>> [round(risk, 4) for risk in ols_expected_risks(50, 10, 1.0, False)]
    [0.8, 1.2564]
    """
    parameters = require_int("d", d) + bool(intercept)
    m, noise_var = require_int("m", m, parameters), require_number("noise_var", noise_var, 0)
    training = noise_var * (1 - parameters / m)
    if m < parameters + 2:
        return training, float("inf") if noise_var else 0.0
    inflation = (1 + 1 / m) * (m - 2) if intercept else m - 1
    return training, noise_var * inflation / (m - parameters - 1)


def min_norm_expected_risk(m: int, d: int, noise_var: float, beta_sq_norm: float) -> float:
    """σ² + |β|²(1 − m/d) + σ²m/(d − m − 1): the expected squared error of the minimum-norm interpolator.

    It needs x ~ N(0, I_d), y = β·x + noise of variance σ², no intercept, and d ≥ m + 2.

    >>> round(min_norm_expected_risk(20, 50, 0.25, 1.0), 4)
    1.0224
    """
    m = require_int("m", m)
    d, noise_var = require_int("d", d, m + 2), require_number("noise_var", noise_var, 0)
    return noise_var * (1 + m / (d - m - 1)) + require_number("beta_sq_norm", beta_sq_norm, 0) * (1 - m / d)


def _require_linear(least_squares: Any, target_offset: float) -> None:
    if least_squares.degree != 1:
        raise NotApplicable("speaks of least squares at degree 1")
    if target_offset and not least_squares.bias:
        raise NotApplicable("needs a target in the class, and this one has an offset")


def _require_light_tails(spare: int, relation: str) -> None:
    if spare < _LEAST_SPARE_EXAMPLES:
        why = ": nearer, the risk is too heavy-tailed for a mean to be tested" if spare > 0 else ""
        raise NotApplicable(f"needs {relation} by at least {_LEAST_SPARE_EXAMPLES}{why}")


@bound(mode="EXACT", loss="squared", needs=["beta_sq_norm"], title="Least-squares law", textbook=True)
def _ols_risk(least_squares: Any, noise_var: float, target_offset: float, m: int, dim: int) -> float:
    """E L_D = σ²(1 + d/(m − d − 1)), or σ²(1 + 1/m)(m − 2)/(m − d − 2) with an intercept.

    For unpenalised least squares on d Gaussian features, a linear target and constant noise. It is
    audited where m exceeds the number of parameters by 12, as the risk is heavy-tailed nearer.
    """
    _require_linear(least_squares, target_offset)
    _require_light_tails(m - least_squares.parameters, "m above the number of parameters")
    return ols_expected_risks(m, dim, noise_var, least_squares.bias)[1]


@bound(mode="EXACT", loss="squared", title="Minimum-norm law", textbook=True)
def _min_norm_risk(
    least_squares: Any, noise_var: float, beta_sq_norm: float, target_offset: float, m: int, dim: int
) -> float:
    """E L_D = σ² + |β|²(1 − m/d) + σ²m/(d − m − 1).

    For the minimum-norm interpolator without an intercept, on d standard normal features, a linear
    target and constant noise. It is audited where d exceeds m by 12, as the risk is heavy-tailed nearer.
    """
    _require_linear(least_squares, target_offset)
    if least_squares.bias:
        raise NotApplicable("speaks of least squares with bias=none")
    _require_light_tails(dim - m, "the dimension above m")
    return min_norm_expected_risk(m, dim, noise_var, beta_sq_norm)


@bound(
    mode="EXACT",
    quantity="empirical_risk",
    loss="squared",
    needs=["has_density"],
    title="Least-squares training law",
)
def _ols_training_risk(least_squares: Any, noise_var: float, best_risk: float, m: int) -> float:
    """E L_S = σ²(1 − p/m).

    For unpenalised least squares with p < m parameters, a target in its class, constant noise, and
    inputs with a density.
    """
    if best_risk > noise_var * (1 + 1e-12) + 1e-24:
        raise NotApplicable("needs a target in the class")
    if m <= least_squares.parameters:
        raise NotApplicable("needs more examples than parameters")
    if least_squares.degree > 10 and m < least_squares.degree**2:
        raise NotApplicable("needs full rank, which rounding can deny at this degree")
    return noise_var * (1 - least_squares.parameters / m)
