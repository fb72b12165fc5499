"""Classes of real-valued functions, for regression."""

import math
from dataclasses import dataclass

from pacexp._core.errors import InputError, require_choice, require_int
from pacexp._core.fields import set_fields


@dataclass(frozen=True)
class PolynomialFunctions:
    """The real polynomials of total degree at most `degree` in `dim` variables.

    Without `bias` it is the linear functions through the origin, and the degree must be 1.

    >>> PolynomialFunctions(degree=2, dim=3).parameters
    10
    """

    degree: int = 1
    dim: int = 1
    bias: bool = True

    def __post_init__(self) -> None:
        set_fields(self, degree=require_int("degree", self.degree, 0), dim=require_int("dim", self.dim))
        require_choice("bias", self.bias, [True, False])
        if not self.bias and self.degree != 1:
            raise InputError(f"the bias can be left out only at degree 1, not {self.degree}")

    @property
    def parameters(self) -> int:
        """Its dimension as a vector space."""
        return math.comb(self.dim + self.degree, self.degree) - (not self.bias)
