"""A class of real-valued functions serves for regression."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pacexp._core.errors import InputError
from pacexp._core.fields import CheckedFields, Count
from pacexp.bounds.growth import DEGREES


@dataclass(frozen=True)
class PolynomialFunctions(CheckedFields):
    """This class holds the real polynomials of total degree at most `degree` in `dim` variables.

    It serves for regression. With `bias=False` it holds the linear functions through the origin, and the
    degree must be 1.

    >>> PolynomialFunctions(degree=2, dim=3).parameters
    10
    """

    degree: Annotated[int, DEGREES] = 1
    dim: Count = 1
    bias: Literal[True, False] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.bias and self.degree != 1:
            raise InputError(f"the bias can be left out only at degree 1, not {self.degree}")

    @property
    def parameters(self) -> int:
        """Return the number of coefficients, which is the class's dimension as a vector space."""
        return math.comb(self.dim + self.degree, self.degree) - (not self.bias)
