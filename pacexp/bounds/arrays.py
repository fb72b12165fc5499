"""These helpers check the formulas' arguments, which are numbers, arrays or tensors, and give float64."""

import math
from typing import Any

import numpy as np

from pacexp._core.errors import InputError
from pacexp.bounds.declaration import to_numpy

#: A number, or an array or tensor with one for each trial.
Numbers = Any

_ROUNDING = 1e-9


def _quoted(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def numbers(
    name: str, values: Numbers, low: float = 0, high: float = math.inf, ends: str = "[]"
) -> np.ndarray:
    """Return `values` in float64, and refuse any outside the interval. `ends` is "[]", "()", "[)" or "(]"."""
    try:
        array = np.asarray(to_numpy(values), dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a number or an array of numbers, not {values!r}") from error
    inside = (array >= low if ends[0] == "[" else array > low) & (
        array <= high if ends[1] == "]" else array < high
    )
    if not inside.all():
        interval = f"{ends[0]}{round(low, 6) + 0.0:g}, " + (
            "∞)" if math.isinf(high) else f"{high:g}{ends[1]}"
        )
        raise InputError(f"{name} must be in {interval}, not {_quoted(array[~inside][0])}")
    return array


def positive(name: str, values: Numbers) -> np.ndarray:
    return numbers(name, values, ends="()")


def counts(name: str, values: Numbers, least: int = 1) -> np.ndarray:
    """Return whole numbers in float64. A rounding error, as in (1 − 0.93)·100, is forgiven."""
    array = numbers(name, values, least - _ROUNDING, ends="[)")
    whole = np.abs(np.round(array))
    near = np.abs(array - whole) <= np.clip(_ROUNDING * whole, _ROUNDING, 1e-3)
    if not near.all():
        raise InputError(f"{name} must be a whole number, not {_quoted(array[~near][0])}")
    return np.asarray(whole)


def part_of(name: str, part: Numbers, m: Numbers, whole: str = "m") -> np.ndarray:
    """Return `part` as whole numbers from 0 to m. `whole` is the name of m in the error message."""
    array = counts(name, part, 0)
    if (array > m).any():
        raise InputError(f"{name} must not exceed {whole}")
    return array


def log_inverse(delta: Numbers) -> np.ndarray:
    """Check δ and return ln(1/δ)."""
    return -np.log(numbers("delta", delta, 0, 1, "()"))


def plain(values: Numbers) -> Numbers:
    """Turn an array with no axes into a float, and leave other arrays as they are."""
    return float(values) if np.ndim(values) == 0 else values
