"""The least of several high-probability bounds is valid if they share δ between them."""

import functools
import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pacexp._core.errors import InputError, NotApplicable
from pacexp.bounds.budget import Budget
from pacexp.bounds.declaration import Bound, select_bounds
from pacexp.facts import VOCABULARY, Facts, Unavailable, arguments_of


def _spends_delta(name: str) -> bool:
    """Say whether a derived fact reads δ. `least_of` is given such a fact at the whole δ, not at a share."""
    # PAC-Bayes holds for every μ, so choosing μ at the whole δ spends none of it.
    if name == "posterior_scale" or name not in VOCABULARY or (derive := VOCABULARY[name].derive) is None:
        return False
    return any(each == "delta" or _spends_delta(each) for each in arguments_of(derive))


def _is_observed(name: str, value: Any) -> bool:
    return VOCABULARY[name].observed if name in VOCABULARY else isinstance(value, np.ndarray)


def certifies(bound: Bound) -> bool:
    """Say whether the bound is a high-probability bound on the risk, the gap or the supremum."""
    return bound.mode == "HP" and bound.bounds_risk and bound.quantity != "excess"


def least_of(bounds: Sequence[str | Bound], name: str = "least") -> Bound:
    """Return a bound that takes the least of J bounds in each trial, each computed at δ/J.

    The result therefore holds at δ. `bounds` are shipped names or `Bound` objects: high-probability bounds on
    the risk, the gap or the supremum, under one loss. One that does not apply still takes its share of δ.

    >>> least_of(["hypergeometric_vc", "pac_bayes"]).title
    'least of 2'
    """
    members = select_bounds(bounds)
    if len({member.loss for member in members}) != 1:
        raise InputError("least_of takes one or more bounds that speak of the same loss")
    for member in members:
        if not certifies(member):
            raise InputError(
                f"least_of takes HP bounds on the risk, gap or supremum; {member.name} is not one"
            )
        if "delta" not in arguments_of(member.formula) or any(map(_spends_delta, member.reads)):
            raise InputError(f"least_of: {member.name} must read δ through its own argument `delta` alone")

    names = dict.fromkeys(["empirical_risk", *(each for member in members for each in member.reads)])

    def least(**given: Any) -> np.ndarray:
        given = dict.fromkeys(names, Unavailable("")) | given
        given["delta"] = Budget(given["delta"]).among(len(members)).delta
        seen = {each: given.pop(each) for each in names if _is_observed(each, given[each])}
        facts, values = Facts(given).observe(seen), []
        for member in members:
            with suppress(NotApplicable):
                values.append(member.on_risk(facts))
        if not values:
            raise NotApplicable(f"none of {', '.join(member.name for member in members)} applies")
        return functools.reduce(np.minimum, values)

    optional = [inspect.Parameter(each, inspect.Parameter.KEYWORD_ONLY, default=None) for each in names]
    least.__signature__ = inspect.Signature(optional)  # type: ignore[attr-defined]
    least.__doc__ = f"The least of {', '.join(member.name for member in members)}, each at δ/{len(members)}."
    loss = members[0].measured_loss
    return Bound(name, least, loss=loss.name, measured_loss=loss, title=f"least of {len(members)}")
