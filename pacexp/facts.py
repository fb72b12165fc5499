"""Distributions and learners tell bounds what they may assume through named facts.

A fact is either *known* before the data is drawn, or *observed* in a trial. The run, the distribution, the
learner and its fit give some facts directly. Others are derived when they are needed, by a function whose
arguments name other facts.
"""

import copy
import difflib
import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from torch import Tensor

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.inheritance import is_ours
from pacexp._core.vocabulary import KNOWN, OBSERVED
from pacexp.losses import Loss, as_loss

__all__ = ["Unavailable", "derived"]

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Unavailable:
    """Stands in for a fact's value, so that the bounds that need it can say why they do not apply.

    >>> Unavailable("the bias is not penalised").reason
    'the bias is not penalised'
    """

    reason: str


@dataclass(frozen=True)
class Fact:
    meaning: str
    observed: bool
    derive: Callable[..., Any] | None = None

    @property
    def shipped(self) -> bool:
        # The doctest of `derived` runs as this module, and defines a user's fact.
        return self.derive is None or (is_ours(self.derive) and self.derive.__module__ != __name__)


VOCABULARY = {name: Fact(meaning, name in OBSERVED) for name, meaning in (KNOWN | OBSERVED).items()}
#: Users' facts that a shipped one replaced, because its module was imported later. The next `Facts`
#: refuses them, since an error during that import would leave pacexp half loaded.
_displaced: list[str] = []


def _name_is_taken(name: str) -> InputError:
    return InputError(f"{describe(name)} is a shipped fact that bounds rely on: rename yours")


def derived(*, observed: bool) -> Callable[[Function], Function]:
    """Return a decorator that defines a fact as a function of the facts that its arguments name.

    The fact takes the function's name, and a value that a learner or distribution gives under that name takes
    precedence. Set `observed` if it depends on the sample, since a known fact cannot read an observed one.
    Observed facts are tensors with a leading trial axis. The function may raise `NotApplicable`; an argument
    with a default is optional. The docstring's first line is the fact's meaning. The name of a shipped fact
    is refused.

    >>> @derived(observed=False)
    ... def examples_per_dimension(m, dim):
    ...     "The sample size over the input dimension."
    ...     return m / dim
    >>> Facts({"m": 10, "dim": 4})["examples_per_dimension"]
    2.5
    >>> del VOCABULARY["examples_per_dimension"]
    """

    def register(function: Function) -> Function:
        line = (inspect.getdoc(function) or function.__name__).splitlines()[0].rstrip(".")
        name, fact = function.__name__, Fact(line[0].lower() + line[1:], observed, function)
        if name in VOCABULARY and VOCABULARY[name].shipped != fact.shipped:
            if not fact.shipped:
                raise _name_is_taken(name)
            _displaced.append(name)
        VOCABULARY[name] = fact
        return function

    return register


@functools.lru_cache(maxsize=1024)
def arguments_of(function: Callable[..., Any]) -> dict[str, bool]:
    """Map each fact that a function reads to whether it is required."""
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name: parameter.default is parameter.empty for parameter in parameters}


def describe(name: str) -> str:
    return f"{name} ({VOCABULARY[name].meaning})" if name in VOCABULARY else name


def suggestion(name: str, others: Iterable[str] = ()) -> str:
    """Return a clause that offers the nearest fact's name, or nothing if none is near."""
    near = difflib.get_close_matches(name, [*VOCABULARY, *others], 1, cutoff=0.75)
    return f" (did you mean {near[0]}?)" if near else ""


def is_flag(value: Any) -> bool:
    """Tell whether a value is a NumPy or torch boolean, or an array of them."""
    return str(getattr(value, "dtype", "")).endswith("bool")


def _plain(value: Any) -> Any:
    return bool(value) if is_flag(value) and value.ndim == 0 else value


def _copied(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.clone()
    return value.copy() if isinstance(value, np.ndarray) else value


def copies(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Copy the arrays among the arguments, since a user's function may write to them."""
    return {name: _copied(each) for name, each in arguments.items()}


def _depends_on(name: str, sources: Collection[str]) -> bool:
    """Return whether the fact is one of the `sources`, or is derived from one."""
    derive = VOCABULARY[name].derive if name in VOCABULARY else None
    return name in sources or (
        derive is not None and any(_depends_on(each, sources) for each in arguments_of(derive))
    )


class Facts:
    """Holds the facts of one learner at one point of a sweep and, after `observe`, of a chunk of trials."""

    def __init__(self, known: Mapping[str, Any]) -> None:
        if _displaced:
            raise _name_is_taken(_displaced.pop())
        self._require_kind(known, observed=False)
        self._known = {name: _plain(value) for name, value in known.items()}
        self._observed: dict[str, Any] = {}
        self._loss: Loss | None = None
        self._known_cache: dict[tuple[str, Loss | None], Any] = {}
        self._observed_cache: dict[tuple[str, Loss | None], Any] = {}

    @staticmethod
    def _require_kind(names: Iterable[str], observed: bool) -> None:
        for name in names:
            if name in VOCABULARY and VOCABULARY[name].observed != observed:
                kind = "known before the data" if observed else "observed in the data"
                raise InputError(f"the fact {describe(name)} is {kind}; give this value another name")

    def __getstate__(self) -> Any:
        """Take the user's facts along, since a worker has not run the file that defines them."""
        return vars(self), {name: fact for name, fact in VOCABULARY.items() if not fact.shipped}

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state[0])
        VOCABULARY.update(state[1])

    def __copy__(self) -> "Facts":
        facts = object.__new__(type(self))
        vars(facts).update(vars(self))
        return facts

    def observe(self, observed: Mapping[str, Any]) -> "Facts":
        self._require_kind(observed, observed=True)
        if shared := sorted(self._known.keys() & observed.keys()):
            raise InputError(f"{', '.join(shared)}: a fact cannot be both known beforehand and observed")
        facts = copy.copy(self)
        facts._observed, facts._observed_cache = {name: _plain(value) for name, value in observed.items()}, {}
        return facts

    def with_defaults(self, known: Mapping[str, Any]) -> "Facts":
        """Return the same facts, with these known ones added where none of that name is given."""
        if not (added := {name: value for name, value in known.items() if self._known.get(name) is None}):
            return self
        facts = Facts(self._known | added)
        # Other threads may be filling the cache, so it is copied before it is read.
        cached = self._known_cache.copy()
        facts._known_cache = {key: value for key, value in cached.items() if not _depends_on(key[0], added)}
        return facts

    def under(self, loss: str | Loss) -> "Facts":
        """Return the same facts, with the risks and what derives from them measured in `loss`."""
        facts = copy.copy(self)
        facts._loss = as_loss(loss)
        return facts

    def assuming(self, **observed: Any) -> "Facts":
        """Return the same facts, with the given values in place of the observed ones."""
        return self.observe(self._observed | observed)

    def is_observed(self, name: str) -> bool:
        return name in self._observed or (name in VOCABULARY and VOCABULARY[name].observed)

    def __getitem__(self, name: str) -> Any:
        value = self._lookup(name)
        if isinstance(value, Unavailable):
            raise NotApplicable(value.reason)
        return value

    def get(self, name: str) -> Any:
        """Return the fact's value, or None where it does not apply."""
        value = self._lookup(name)
        return None if isinstance(value, Unavailable) else value

    def arguments(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Return the values of the facts that `function` names."""
        values = {
            name: self[name] if required else self.get(name)
            for name, required in arguments_of(function).items()
        }
        return {name: value for name, value in values.items() if value is not None}

    def prepare(self, names: Iterable[str]) -> None:
        """Derive the known facts behind `names` now, so that no chunk derives them again."""
        for name in names:
            fact = VOCABULARY.get(name)
            if fact is not None and fact.derive is not None and fact.observed:
                self.prepare(arguments_of(fact.derive))
            elif (
                fact is not None
                and not fact.observed
                and ((value := self.get(name)) is None or value is False)
            ):
                return

    def _lookup(self, name: str) -> Any:
        if name in ("loss", "measured_loss") and self._loss is not None:
            return self._loss.name if name == "loss" else self._loss
        for given in (self._observed, self._known):
            if given.get(name) is not None:
                return given[name]
        if (fact := VOCABULARY.get(name)) is None:
            near = suggestion(name, [*self._known, *self._observed])
            return Unavailable(f"needs {name}, but no fact here has that name{near}")
        if fact.derive is None:
            return Unavailable(f"needs {describe(name)}, which this learner and distribution do not give")
        cache = self._observed_cache if fact.observed else self._known_cache
        if (name, self._loss) in cache:
            return cache[name, self._loss]
        key = (name, self._loss if _depends_on(name, ("loss", "measured_loss")) else None)
        if key not in cache:
            try:
                arguments = (self if fact.observed else self.observe({})).arguments(fact.derive)
                cache[key] = _plain(fact.derive(**arguments if fact.shipped else copies(arguments)))
            except NotApplicable as refusal:
                cache[key] = Unavailable(str(refusal))
        return cache.setdefault((name, self._loss), cache[key])
