"""Expand a sweep over parameters into concrete distributions and labelled learners."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pacexp.distributions.base import Distribution
from pacexp.engine import audit
from pacexp.engine.tables import STATISTICS
from pacexp.errors import InputError, as_list
from pacexp.learners.base import Learner

Learners = Learner | Sequence[Learner] | Mapping[str, Learner]
Sweep = Mapping[str, Sequence[Any]]
_COLUMNS = ("learner", "m", "trial", *STATISTICS, *audit.COLUMNS)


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


def _parameters(owner: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(owner) or isinstance(owner, type):
        return {}
    return {field.name: getattr(owner, field.name) for field in dataclasses.fields(owner) if field.init}


def _names(owner: Any) -> list[str]:
    return [name for key, value in _parameters(owner).items() for name in (key, *_names(value))]


def with_parameter(owner: Any, name: str, value: Any) -> Any:
    """`owner` with its field `name`, or that of a dataclass inside it, replaced; itself if it has none."""
    parameters = _parameters(owner)
    if name in parameters:
        return dataclasses.replace(owner, **{name: value})
    changes = {
        key: with_parameter(part, name, value) for key, part in parameters.items() if name in _names(part)
    }
    return dataclasses.replace(owner, **changes) if changes else owner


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
        twins = [_parameters(other) for other in members if other.label == learner.label]
        differing = [
            f"{key}={value}"
            for key, value in _parameters(learner).items()
            if any(repr(twin.get(key)) != repr(value) for twin in twins)
        ]
        named[f"{learner.label}({', '.join(differing)})" if differing else learner.label] = learner
    return named


def _all_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Real) for value in values)


def expand(
    distribution: Distribution, learners: Learners, sweep: Sweep | None, taken: Sequence[str] = ()
) -> list[tuple[Distribution, list[Variant]]]:
    """Every combination of the swept values, grouped so that a group's learners share their samples.

    A bare name is set wherever it occurs; "learner.name" and "distribution.name" choose one side.
    A swept name becomes a column, so it cannot be one that the tables have, or that is `taken`.
    """
    named = labelled(learners)
    allowed = {
        "distribution": _names(distribution),
        "learner": [name for learner in named.values() for name in _names(learner)],
    }
    axes: dict[str, list[Any]] = {}
    sides: dict[str, list[str]] = {}
    for key, values in (sweep or {}).items():
        side, _, name = key.rpartition(".")
        sides[name] = [each for each, names in allowed.items() if name in names and side in ("", each)]
        if not sides[name]:
            choices = ", ".join(dict.fromkeys(allowed["learner"] + allowed["distribution"])) or "none"
            raise InputError(
                f"sweep: neither the learner nor the distribution has {key!r}; they have {choices}. "
                "Give another sweep, or sweep=null"
            )
        if name in (*_COLUMNS, *taken):
            raise InputError(
                f"sweep: the results have a column {name!r} of their own; make a run for each value, "
                "or give a list of learners"
            )
        values = list({repr(value): value for value in as_list(values)}.values())
        if not values or name in axes:
            raise InputError(f"sweep: give {name} once, with at least one value")
        axes[name] = sorted(values) if _all_numbers(values) else values

    groups: dict[str, tuple[Distribution, list[Variant]]] = {}
    for combination in itertools.product(*axes.values()):
        setting = dict(zip(axes, combination, strict=True))
        varied: dict[str, list[Any]] = {"distribution": [distribution], "learner": list(named.values())}
        for name, value in setting.items():
            for side in sides[name]:
                varied[side] = [with_parameter(owner, name, value) for owner in varied[side]]
        group = repr([value for name, value in setting.items() if "distribution" in sides[name]])
        cells = {name: value if _all_numbers(axes[name]) else str(value) for name, value in setting.items()}
        groups.setdefault(group, (varied["distribution"][0], []))[1].extend(
            Variant(learner, {"learner": label} | cells)
            for label, learner in zip(named, varied["learner"], strict=True)
        )
    return list(groups.values())
