"""Expand a sweep over parameters into concrete distributions and labelled learners."""

import copy
import dataclasses
import functools
import inspect
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pacexp._core.errors import InputError, as_list, unwrapped
from pacexp._core.schema import AUDIT_COLUMNS, STATISTICS
from pacexp.distributions.base import Distribution
from pacexp.learners.base import Learner

Learners = Learner | Sequence[Learner] | Mapping[str, Learner]
Sweep = Mapping[str, Sequence[Any]]
#: The names that lead from a learner or a distribution to one of its parameters.
_Path = tuple[str, ...]
#: A function that returns an object's parameters by name: `_fields` or `_parameters`.
_Lister = Callable[[Any], dict[str, Any]]

MAX_POINTS = 100_000
_LONGEST_LIST = 32
_COLUMNS = ("learner", "m", "trial", *STATISTICS, *AUDIT_COLUMNS)


@dataclass(frozen=True)
class Variant:
    """A learner at one point of a sweep. `keys` holds its label and the swept values, by column name."""

    learner: Learner
    keys: dict[str, Any]

    def keys_at(self, m: int) -> dict[str, Any]:
        """Return `keys` with the sample size, in the order of the tables' columns."""
        return {"learner": self.keys["learner"], "m": m} | self.keys


def distinct_learners(variants: Sequence[Variant]) -> list[Learner]:
    """Return each learner once. One that lacks the swept parameter recurs along the sweep."""
    return list({id(variant.learner): variant.learner for variant in variants}.values())


def expand(
    distribution: Distribution, learners: Learners, sweep: Sweep | None, reserved: Sequence[str] = ()
) -> list[tuple[Distribution, list[Variant]]]:
    """Return every combination of the swept values, grouped by the distribution that they sample.

    A bare name is set wherever it occurs; "learner.name" and "distribution.name" choose one side. A name
    that is no field is looked for among factories' arguments and estimators' parameters, and
    "factory.width" or "svc__C" says where. `reserved` lists further columns that no swept name may take.
    """
    named, columns = labelled(learners), sweep_columns(sweep, reserved)
    require_few_points("sweep", math.prod(max(1, count_values(each)) for each in (sweep or {}).values()))
    owners: dict[str, list[Any]] = {"distribution": [distribution], "learner": list(named.values())}
    axes = [_Axis.of(key, values, owners) for key, values in (sweep or {}).items()]
    for one, other in itertools.combinations(axes, 2):
        overlap = min(len(one.path), len(other.path))
        if set(one.sides) & set(other.sides) and one.path[-overlap:] == other.path[-overlap:]:
            raise InputError(f"sweep: give {one.path[-1]} once")

    groups: dict[tuple[Any, ...], tuple[Distribution, list[Variant]]] = {}
    for cells in itertools.product(*(axis.values for axis in axes)):
        varied = dict(owners)
        for axis, cell in zip(axes, cells, strict=True):
            for side in axis.sides:
                varied[side] = [
                    _with_parameter(owner, axis.path, axis.values[cell], axis.lister)
                    for owner in varied[side]
                ]
        group = tuple(cell for axis, cell in zip(axes, cells, strict=True) if "distribution" in axis.sides)
        swept = dict(zip(columns, cells, strict=True))
        groups.setdefault(group, (varied["distribution"][0], []))[1].extend(
            Variant(learner, {"learner": label} | swept)
            for label, learner in zip(named, varied["learner"], strict=True)
        )
    return list(groups.values())


def count_values(values: Any) -> int:
    """Return the length of `as_list(values)` without building it, since a range or an array may be huge."""
    if isinstance(values, range):
        # `len` overflows past 2⁶³.
        return (values[-1] - values[0]) // values.step + 1 if values else 0
    return len(values) if getattr(values, "ndim", 0) else len(as_list(values))


def require_few_points(name: str, points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"{name}: a run has at most {MAX_POINTS:,} points, and this gives {points:,}")


def labelled(learners: Learners) -> dict[str, Learner]:
    """Return the learners by label. Those that share a label are told apart by the parameters that differ."""
    members = list(learners.values()) if isinstance(learners, Mapping) else as_list(learners)
    if not members or not all(isinstance(member, Learner) for member in members):
        raise InputError(
            f"learner must be one or more instances of pacexp.learners.Learner, not {learners!r}"
        )
    if isinstance(learners, Mapping):
        return {str(label): learner for label, learner in learners.items()}
    members, labels = _without_repeats(members), []
    for learner in members:
        namesakes = [_fields(other) for other in members if other.label == learner.label]
        differing = [
            f"{key}={value}"
            for key, value in _fields(learner).items()
            if any(repr(other.get(key)) != repr(value) for other in namesakes)
        ]
        labels.append(f"{learner.label}({', '.join(differing)})" if differing else learner.label)
    return dict(zip(_numbered(labels), members, strict=True))


def sweep_columns(sweep: Sweep | None, reserved: Sequence[str] = ()) -> list[str]:
    """Return the column of each swept key: its last part, or the whole key where that would clash."""
    if not isinstance(sweep or {}, Mapping):
        raise InputError(
            f"sweep must map parameters to their values, as in {{lam:[0.01,0.1]}}, not {sweep!r}"
        )
    names = [str(key).rpartition(".")[2] for key in sweep or {}]
    columns = [
        str(key) if names.count(name) > 1 or name in (*_COLUMNS, *reserved) else name
        for key, name in zip(sweep or {}, names, strict=True)
    ]
    if clashes := [name for name in columns if name in (*_COLUMNS, *reserved)]:
        raise InputError(
            f"sweep: the results have a column {clashes[0]!r} of their own; if it is a parameter, "
            f"write learner.{clashes[0]} or distribution.{clashes[0]}"
        )
    return columns


def parameters_of(distribution: Distribution | None, learners: Learners) -> dict[str, Any]:
    """Return the plain values that a run could sweep, by their full keys, such as "learner.factory.width"."""
    first, *others = labelled(learners).values()
    owners = {"distribution": distribution, "learner": first}
    owners |= {f"compare.{index}": learner for index, learner in enumerate(others)}

    def plain(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return len(value) <= _LONGEST_LIST and all(map(plain, value))
        return value is None or isinstance(value, Real | str)

    paths = (pair for name, owner in owners.items() for pair in _walk(owner, _parameters, (name,)))
    return {".".join(path): value for path, value in paths if plain(value)}


@dataclass(frozen=True)
class _Axis:
    """One swept parameter. It is set at `path` in the learners, the distribution or both: its `sides`."""

    sides: list[str]
    path: _Path
    lister: _Lister
    #: Each value, under the cell that stands for it in the tables.
    values: dict[Any, Any]

    @classmethod
    def of(cls, key: str, values: Any, owners: Mapping[str, Sequence[Any]]) -> "_Axis":
        head, *rest = str(key).replace("__", ".").split(".")
        sides, path = ([head], tuple(rest)) if head in owners and rest else (list(owners), (head, *rest))
        if not (values := _without_repeats(as_list(values))):
            raise InputError(f"sweep: give {key} at least one value")
        # Fields come first, so that a factory's `dim` or an estimator's `degree` never takes a field's sweep.
        for lister in (_fields, _parameters):
            if found := [side for side in sides if any(_has(each, path, lister) for each in owners[side])]:
                return cls(found, path, lister, _by_cell(values))
        everyone = [*owners["learner"], *owners["distribution"]]
        choices = dict.fromkeys(own[-1] for owner in everyone for own, _ in _walk(owner, _parameters))
        raise InputError(
            f"sweep: neither the learner nor the distribution has {key!r}; "
            f"they have {', '.join(choices) or 'none'}. Give another sweep, or sweep=null"
        )


def _by_cell(values: list[Any]) -> dict[Any, Any]:
    """Key each value by its own cell: the number itself if a numeric column tells all apart, else its text.

    To scikit-learn, max_features=1 and max_features=1.0 differ, and a numeric column would merge them.
    """
    if all(isinstance(value, Real) for value in values) and len(set(values)) == len(values):
        return {value: value for value in sorted(values)}
    return dict(zip(_numbered(map(str, values)), values, strict=True))


def _numbered(labels: Iterable[str]) -> Iterator[str]:
    """Yield the labels without memory addresses, adding " #2", " #3" and so on to those that recur."""
    seen: Counter[str] = Counter()
    for label in labels:
        seen[label := re.sub(r" at 0x[0-9a-fA-F]+", "", label)] += 1
        yield label if seen[label] == 1 else f"{label} #{seen[label]}"


def _without_repeats(values: list[Any]) -> list[Any]:
    """Drop the values that surely equal another. Two modules can print alike and hold different weights."""

    def identity(value: Any) -> Hashable:
        if value is None or isinstance(value, Real | str):
            return repr(unwrapped(value))
        if isinstance(value, list | tuple):
            return type(value), *map(identity, value)
        if isinstance(value, dict):
            return tuple((name, identity(each)) for name, each in value.items())
        if dataclasses.is_dataclass(value) and not isinstance(value, type) and hasattr(value, "__dict__"):
            return type(value), identity(vars(value))
        return id(value)

    return list({identity(value): value for value in values}.values())


def _fields(owner: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(owner) or isinstance(owner, type):
        return {}
    return {field.name: getattr(owner, field.name) for field in dataclasses.fields(owner) if field.init}


def _is_factory(owner: Any) -> bool:
    return isinstance(owner, type | functools.partial) or inspect.isroutine(owner)


def _parameters(owner: Any) -> dict[str, Any]:
    """Return a dataclass's fields, an estimator's parameters and steps, or a factory's optional arguments."""
    if _is_factory(owner):
        with suppress(ValueError):  # A function written in C may have no signature.
            arguments = inspect.signature(owner).parameters.values()
            defaults = {each.name: each.default for each in arguments if each.default is not each.empty}
            return defaults | getattr(owner, "keywords", {})
    elif hasattr(owner, "get_params") and hasattr(owner, "set_params"):
        return {name: value for name, value in owner.get_params().items() if "__" not in name}
    return _fields(owner)


def _walk(owner: Any, lister: _Lister, prefix: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """Yield the path and the value of each parameter, and of each parameter nested in it."""
    for name, value in lister(owner).items():
        yield (*prefix, name), value
        yield from _walk(value, lister, (*prefix, name))


def _has(owner: Any, path: _Path, lister: _Lister) -> bool:
    return any(own[-len(path) :] == path for own, _ in _walk(owner, lister))


def _with_parameter(owner: Any, path: _Path, value: Any, lister: _Lister) -> Any:
    """Return a copy of `owner` with `value` for the outermost parameters whose paths end in `path`.

    An owner that has no such parameter is returned itself.
    """
    own = lister(owner)
    if len(path) == 1 and path[0] in own:
        return _replaced(owner, {path[0]: value})
    changes = {
        name: _with_parameter(part, rest, value, lister)
        for name, part in own.items()
        if _has(part, rest := path[1:] if name == path[0] else path, lister)
    }
    return _replaced(owner, changes) if changes else owner


def _replaced(owner: Any, changes: dict[str, Any]) -> Any:
    if _fields(owner):
        return dataclasses.replace(owner, **changes)
    if _is_factory(owner):
        return functools.partial(owner, **changes)
    return copy.deepcopy(owner).set_params(**changes)
