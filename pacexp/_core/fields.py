"""Declare the allowed values of a frozen dataclass's field in its annotation.

>>> from dataclasses import dataclass
>>> @dataclass(frozen=True)
... class Schedule(CheckedFields):
...     steps: Count = 10
...     rate: Annotated[float, Between(0, 1, "(]")] | None = None
>>> Schedule(steps=1e3)
Schedule(steps=1000, rate=None)
>>> Schedule(rate=2)
Traceback (most recent call last):
pacexp._core.errors.InputError: rate must be a number in (0, 1], not 2
"""

import functools
import inspect
import math
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pacexp._core.errors import InputError, require_choice, require_int, require_number, unwrapped


@dataclass(frozen=True)
class AtLeast:
    """Allows whole numbers from `least` on."""

    least: int

    def check(self, name: str, value: Any) -> int:
        return require_int(name, value, self.least)


@dataclass(frozen=True)
class Within(AtLeast):
    """Allows whole numbers from `least` to `most`."""

    most: int

    def check(self, name: str, value: Any) -> int:
        if (number := super().check(name, value)) > self.most:
            raise InputError(f"{name} must be at most {self.most:,}, not {value!r}")
        return number


@dataclass(frozen=True)
class Between:
    """Allows finite numbers in an interval, whose `ends` are "[]", "()", "[)" or "(]"."""

    low: float = -math.inf
    high: float = math.inf
    ends: str = "[]"

    def check(self, name: str, value: Any) -> float:
        return require_number(name, value, self.low, self.high, self.ends)


@dataclass(frozen=True)
class ListOf:
    """Allows a list, tuple or array of `shortest` to `longest` values in one range, and stores a tuple."""

    each: AtLeast | Between
    shortest: int = 0
    longest: float = math.inf

    def check(self, name: str, value: Any) -> tuple[Any, ...]:
        values = unwrapped(value)
        if not isinstance(values, list | tuple):
            raise InputError(f"{name} must be a list of numbers, not {value!r}")
        if not self.shortest <= len(values) <= self.longest:
            limit = (
                f"at least {self.shortest:,}" if len(values) < self.shortest else f"at most {self.longest:,}"
            )
            raise InputError(f"{name} must be a list whose length is {limit}, not {len(values):,}")
        return tuple(self.each.check(f"each of {name}", each) for each in values)


@dataclass(frozen=True)
class _OneOf:
    """Allows the values of a `Literal` annotation."""

    choices: tuple[Any, ...]

    def check(self, name: str, value: Any) -> Any:
        require_choice(name, value, self.choices)
        return value


Count = Annotated[int, AtLeast(1)]
Natural = Annotated[int, AtLeast(0)]
Finite = Annotated[float, Between()]
Positive = Annotated[float, Between(0, ends="(]")]
NonNegative = Annotated[float, Between(0)]
Probability = Annotated[float, Between(0, 1)]
Fraction = Annotated[float, Between(0, 1, "()")]

_Range = AtLeast | Between | ListOf | _OneOf


def _range_of(annotation: Any) -> tuple[_Range, bool] | None:
    """Return the range that an annotation declares, and whether it also allows None."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return _OneOf(arguments), False
    if origin is Annotated and isinstance(arguments[1], _Range):
        return arguments[1], False
    if origin is Union and arguments[1:] == (NoneType,) and (inner := _range_of(arguments[0])):
        return inner[0], True
    return None


@functools.cache
def _declared_ranges(cls: type) -> dict[str, tuple[_Range, bool]]:
    """Return each field's range. A subclass that only changes a field's default keeps the range."""
    ranges = {}
    for owner in reversed(cls.__mro__):
        for name, annotation in inspect.get_annotations(owner).items():
            if declared := _range_of(annotation):
                ranges[name] = declared
    return ranges


class CheckedFields:
    """A base for frozen dataclasses that checks each field against its annotation.

    A subclass with a `__post_init__` of its own calls this one first.
    """

    def __post_init__(self) -> None:
        cls: type = type(self)
        for name, (allowed, optional) in _declared_ranges(cls).items():
            value = getattr(self, name)
            if value is not None or not optional:
                object.__setattr__(self, name, allowed.check(name, value))


def set_fields(frozen: object, **values: Any) -> None:
    """Store converted or derived values on a frozen dataclass, from its `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)
