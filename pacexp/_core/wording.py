"""Word users' values, counts and rates for messages."""

import decimal
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

_LISTED = 8


def quoted(value: Any) -> str:
    """Quote a user's value for a message: short, on one line, and with control characters spelt out."""
    value = value.item() if isinstance(value, np.generic) else value
    return repr(value if not isinstance(value, str) or len(value) <= 60 else value[:57] + "...")


def listed(values: Iterable[Any]) -> str:
    values = list(values)
    more = f" and {len(values) - _LISTED:,} more" if len(values) > _LISTED else ""
    return ", ".join(map(quoted, values[:_LISTED])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(value: float) -> str:
    """Write a percentage rounded up to three significant digits, so that the printed bound still holds."""
    if value <= 0:
        return "0%"
    unit = 10.0 ** (math.floor(math.log10(100 * value)) - 2)
    return f"{math.ceil(100 * value / unit - 1e-9) * unit:.3g}%"


def rounded_up(value: float) -> str:
    """Round up to four significant digits, so that the printed bound still holds."""
    return f"{decimal.Context(4, decimal.ROUND_CEILING).create_decimal(repr(value)):g}"
