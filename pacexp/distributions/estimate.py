"""A number that is known only up to an error."""

from typing import Self


class Estimate(float):
    """An estimate is a float with a standard `error` and a `method`, "quadrature" or "sample".

    A distribution's `bayes_risk` and `best_risk` return one where they are not exact. A run then records
    the error, and its audit allows for it. Arithmetic gives plain floats.

    >>> risk = Estimate(0.25, 1e-4)
    >>> risk, 2 * risk
    (Estimate(0.25, error=0.0001), 0.5)
    """

    error: float
    method: str

    def __new__(cls, value: float, error: float = 0.0, method: str = "quadrature") -> Self:
        estimate = super().__new__(cls, value)
        estimate.error, estimate.method = float(error), method
        return estimate

    def __repr__(self) -> str:
        return f"Estimate({float(self)!r}, error={self.error:.2g})"

    def __str__(self) -> str:
        return str(float(self))
