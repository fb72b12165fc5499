"""The exceptions pacexp raises, and the argument checks that raise them."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause; the command line prints it without a traceback."""


class NotApplicable(Exception):
    """A bound or a fact does not apply here. The message says why."""


class ConvergenceWarning(UserWarning):
    """Some trials ended before their solver's stopping rule was met."""


def _is_finite_number(value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return isinstance(value, int) or math.isfinite(value)


def require_int(name: str, value: Any, least: int = 1) -> int:
    """Return `value` as an int. A whole float passes, since `1e3` is read as one."""
    if not _is_finite_number(value) or value != int(value) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def require_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[]"
) -> float:
    """Return `value` as a finite float in an interval. `ends` is "[]", "()", "[)" or "(]"."""
    if _is_finite_number(value):
        above = value >= low if ends[0] == "[" else value > low
        below = value <= high if ends[1] == "]" else value < high
        if above and below:
            return float(value)
    left = "(-∞" if math.isinf(low) else f"{ends[0]}{low:g}"
    right = "∞)" if math.isinf(high) else f"{high:g}{ends[1]}"
    raise InputError(f"{name} must be a number in {left}, {right}, not {value!r}")


def require_delta(delta: Any) -> float:
    return require_number("delta", delta, 0, 1, "()")


def require_instance(name: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        public = f"{kind.__module__.rpartition('.')[0]}.{kind.__name__}"
        raise InputError(f"{name} must be an instance of {public}, not {value!r}")


def require_choice(name: str, value: Any, allowed: Collection[Any]) -> None:
    if value not in list(allowed):
        raise InputError(f"{name} must be one of {', '.join(map(str, allowed))}, not {value!r}")


def unwrapped(value: Any) -> Any:
    """Convert an array or a tensor to nested lists, and return anything else as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


def as_list(values: Any) -> list[Any]:
    """Make a list from a sequence, a range, an array or a single value."""
    values = unwrapped(values)
    return list(values) if isinstance(values, list | tuple | range) else [values]
