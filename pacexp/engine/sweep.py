"""Expand a sweep over parameters into concrete distributions and labelled learners."""

import copy
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pacexp._core.errors import InputError, as_list
from pacexp._core.schema import AUDIT_COLUMNS, STATISTICS
from pacexp.distributions.base import Distribution
from pacexp.learners.base import Learner

Learners = Learner | Sequence[Learner] | Mapping[str, Learner]
Sweep = Mapping[str, Sequence[Any]]
#: The names that lead from a learner or a distribution to one of its parameters.
_Path = tuple[str, ...]
#: Lists an object's parameters.
_Reach = Callable[[Any], dict[str, Any]]
_LONGEST_LIST = 32
_COLUMNS = ("learner", "m", "trial", *STATISTICS, *AUDIT_COLUMNS)


@dataclass(frozen=True)
class Variant:
    """A learner at one setting. `keys` are its columns in the tables: its label and the swept values."""

    learner: Learner
    keys: dict[str, Any]

    def keys_at(self, m: int) -> dict[str, Any]:
        """The columns that name its point at that sample size, in the tables' order."""
        return {"learner": self.keys["learner"], "m": m} | self.keys


def distinct_learners(variants: Sequence[Variant]) -> list[Learner]:
    """A learner that lacks the swept parameter recurs along the sweep, and is fitted once."""
    return list({id(variant.learner): variant.learner for variant in variants}.values())


def _fields(owner: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(owner) or isinstance(owner, type):
        return {}
    return {field.name: getattr(owner, field.name) for field in dataclasses.fields(owner) if field.init}


def _is_factory(owner: Any) -> bool:
    return isinstance(owner, type | functools.partial) or inspect.isroutine(owner)


def _parameters(owner: Any) -> dict[str, Any]:
    """A dataclass's fields, an estimator's parameters and steps, or a factory's optional arguments."""
    if _is_factory(owner):
        with suppress(ValueError):  # A function written in C may have no signature.
            arguments = inspect.signature(owner).parameters.values()
            defaults = {each.name: each.default for each in arguments if each.default is not each.empty}
            return defaults | getattr(owner, "keywords", {})
    elif hasattr(owner, "get_params") and hasattr(owner, "set_params"):
        return {name: value for name, value in owner.get_params().items() if "__" not in name}
    return _fields(owner)


def _replaced(owner: Any, changes: dict[str, Any]) -> Any:
    if _fields(owner):
        return dataclasses.replace(owner, **changes)
    if _is_factory(owner):
        return functools.partial(owner, **changes)
    return copy.deepcopy(owner).set_params(**changes)


def _walk(owner: Any, parameters: _Reach, prefix: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    for name, value in parameters(owner).items():
        yield (*prefix, name), value
        yield from _walk(value, parameters, (*prefix, name))


def _has(owner: Any, path: _Path, parameters: _Reach) -> bool:
    return any(own[-len(path) :] == path for own, _ in _walk(owner, parameters))


def _with_parameter(owner: Any, path: _Path, value: Any, parameters: _Reach) -> Any:
    """`owner` with the outermost parameters whose paths end in `path` replaced; itself if it has none."""
    own = parameters(owner)
    if len(path) == 1 and path[0] in own:
        return _replaced(owner, {path[0]: value})
    changes = {
        name: _with_parameter(part, rest, value, parameters)
        for name, part in own.items()
        if _has(part, rest := path[1:] if name == path[0] else path, parameters)
    }
    return _replaced(owner, changes) if changes else owner


def parameters_of(distribution: Distribution | None, learners: Learners) -> dict[str, Any]:
    """The plain values that a run could sweep, by their full keys, such as "learner.factory.width"."""
    first, *others = labelled(learners).values()
    owners = {"distribution": distribution, "learner": first}
    owners |= {f"compare.{index}": learner for index, learner in enumerate(others)}

    def plain(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return len(value) <= _LONGEST_LIST and all(map(plain, value))
        return value is None or isinstance(value, Real | str)

    paths = (pair for name, owner in owners.items() for pair in _walk(owner, _parameters, (name,)))
    return {".".join(path): value for path, value in paths if plain(value)}


def labelled(learners: Learners) -> dict[str, Learner]:
    """Name each learner. Those that share a label are told apart by the parameters that differ."""
    members = list(learners.values()) if isinstance(learners, Mapping) else as_list(learners)
    if not members or not all(isinstance(member, Learner) for member in members):
        raise InputError(
            f"learner must be one or more instances of pacexp.learners.Learner, not {learners!r}"
        )
    if isinstance(learners, Mapping):
        return {str(label): learner for label, learner in learners.items()}
    named: dict[str, Learner] = {}
    for learner in members:
        twins = [_fields(other) for other in members if other.label == learner.label]
        differing = [
            f"{key}={value}"
            for key, value in _fields(learner).items()
            if any(repr(twin.get(key)) != repr(value) for twin in twins)
        ]
        named[f"{learner.label}({', '.join(differing)})" if differing else learner.label] = learner
    return named


@dataclass(frozen=True)
class _Axis:
    """One swept parameter: where it is set, and its values."""

    sides: list[str]
    path: _Path
    reach: _Reach
    values: list[Any]

    @classmethod
    def of(cls, key: str, values: Any, owners: Mapping[str, Sequence[Any]]) -> "_Axis":
        head, *rest = str(key).replace("__", ".").split(".")
        sides, path = ([head], tuple(rest)) if head in owners and rest else (list(owners), (head, *rest))
        values = list({repr(value): value for value in as_list(values)}.values())
        if not values:
            raise InputError(f"sweep: give {key} at least one value")
        # Fields come first, so that a factory's `dim` or an estimator's `degree` never takes a field's sweep.
        for reach in (_fields, _parameters):
            if found := [side for side in sides if any(_has(each, path, reach) for each in owners[side])]:
                return cls(found, path, reach, sorted(values) if _all_numbers(values) else values)
        everyone = [*owners["learner"], *owners["distribution"]]
        choices = dict.fromkeys(own[-1] for owner in everyone for own, _ in _walk(owner, _parameters))
        raise InputError(
            f"sweep: neither the learner nor the distribution has {key!r}; "
            f"they have {', '.join(choices) or 'none'}. Give another sweep, or sweep=null"
        )

    def cell(self, value: Any) -> Any:
        return value if _all_numbers(self.values) else str(value)


def _all_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Real) for value in values)


def columns_of(sweep: Sweep | None, taken: Sequence[str] = ()) -> list[str]:
    """Each swept key's column: its last part, or the whole key where that would clash."""
    if not isinstance(sweep or {}, Mapping):
        raise InputError(
            f"sweep must map parameters to their values, as in {{lam:[0.01,0.1]}}, not {sweep!r}"
        )
    names = [str(key).rpartition(".")[2] for key in sweep or {}]
    columns = [
        str(key) if names.count(name) > 1 or name in (*_COLUMNS, *taken) else name
        for key, name in zip(sweep or {}, names, strict=True)
    ]
    if clashes := [name for name in columns if name in (*_COLUMNS, *taken)]:
        raise InputError(
            f"sweep: the results have a column {clashes[0]!r} of their own; if it is a parameter, "
            f"write learner.{clashes[0]} or distribution.{clashes[0]}"
        )
    return columns


def expand(
    distribution: Distribution, learners: Learners, sweep: Sweep | None, taken: Sequence[str] = ()
) -> list[tuple[Distribution, list[Variant]]]:
    """Every combination of the swept values, grouped so that a group's learners share their samples.

    A bare name is set wherever it occurs; "learner.name" and "distribution.name" choose one side. A name
    that is no field is looked for among factories' arguments and estimators' parameters, and
    "factory.width" or "svc__C" says where. A column cannot be one that the tables have, or that is `taken`.
    """
    named, columns = labelled(learners), columns_of(sweep, taken)
    owners: dict[str, list[Any]] = {"distribution": [distribution], "learner": list(named.values())}
    axes = [_Axis.of(key, values, owners) for key, values in (sweep or {}).items()]
    for one, other in itertools.combinations(axes, 2):
        overlap = min(len(one.path), len(other.path))
        if set(one.sides) & set(other.sides) and one.path[-overlap:] == other.path[-overlap:]:
            raise InputError(f"sweep: give {one.path[-1]} once")

    groups: dict[str, tuple[Distribution, list[Variant]]] = {}
    for combination in itertools.product(*(axis.values for axis in axes)):
        setting, varied = list(zip(axes, combination, strict=True)), dict(owners)
        for axis, value in setting:
            for side in axis.sides:
                varied[side] = [
                    _with_parameter(owner, axis.path, value, axis.reach) for owner in varied[side]
                ]
        group = repr([value for axis, value in setting if "distribution" in axis.sides])
        cells = {name: axis.cell(value) for name, (axis, value) in zip(columns, setting, strict=True)}
        groups.setdefault(group, (varied["distribution"][0], []))[1].extend(
            Variant(learner, {"learner": label} | cells)
            for label, learner in zip(named, varied["learner"], strict=True)
        )
    return list(groups.values())
