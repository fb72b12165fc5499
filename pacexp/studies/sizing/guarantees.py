"""Find the sample size from which each bound guarantees ε with probability 1 − δ."""

import functools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pacexp._core.errors import InputError, NotApplicable
from pacexp.bounds.declaration import Bound, to_numpy
from pacexp.bounds.sample_complexity import (
    agnostic_lower_sizes,
    first_size,
    mdl_m,
    realizable_lower_sizes,
    size_for_every_count,
)
from pacexp.bounds.structural import oracle_slacks
from pacexp.classes.base import HypothesisClass
from pacexp.classes.search import search_shattered
from pacexp.facts import Facts

#: What a size guarantees.
GOALS = {
    "excess": "risk within ε of the best in the class",
    "realizable": "risk at most ε, given no training error",
    "gap": "risk within ε of the training error",
    "one_sided": "risk at most ε above the training error",
    "nonuniform": "risk within ε of that of a given rule",
    "risk": "risk at most ε on this distribution",
}
#: A function that returns the known facts at a sample size and a δ.
FactsAt = Callable[[int, float], Facts]

#: The sample size at which a bound is tried, to see whether it applies at all.
PROBE_SIZE = 64
#: The sizes up to which a bound that reads the training error is inverted: at no error, and at every count.
_MOST_WITHOUT_ERRORS, _MOST_AT_EVERY_COUNT = 1e12, 1e7


@dataclass(frozen=True)
class Size:
    """The sample size m that one bound gives for one of the `GOALS`."""

    goal: str
    bound: str
    title: str
    m: int
    textbook: bool = False


def _value(bound: Bound, facts_at: FactsAt, m: int, delta: float, errors: np.ndarray | None = None) -> Any:
    """Evaluate the bound on the known facts and the counts of `errors`; None if it does not apply."""
    try:
        facts = facts_at(m, delta)
        if errors is not None:
            facts = facts.observe({"errors": errors, "empirical_risk": errors / m})
        return bound.evaluate(facts)
    except NotApplicable:
        return None


def _searches(
    bound: Bound, facts_at: FactsAt, eps: float, delta: float
) -> dict[str, Callable[[], int | None]]:
    """Return, for each goal that the bound can serve, a function that searches for its sample size."""
    no_errors, exact_erm = np.zeros(1, dtype=np.int64), facts_at(PROBE_SIZE, delta).get("exact_erm")

    def upper(errors: np.ndarray | None, m: int, delta: float = delta) -> np.ndarray:
        value = _value(bound, facts_at, m, delta, errors)
        return np.asarray(math.inf) if value is None else value

    def less_hoeffding(m: int) -> float:
        # ERM's training error is at most the best rule's, which Hoeffding's bound covers with the other δ/2.
        return eps - math.sqrt(math.log(2 / delta) / (2 * m))

    if _value(bound, facts_at, PROBE_SIZE, delta) is not None:
        goal = {"supremum": "gap", "gap": "gap", "excess": "excess", "risk": "risk"}.get(bound.quantity)
        searches = {} if goal is None else {goal: lambda: first_size(lambda m: upper(None, m).max() <= eps)}
        if bound.quantity == "supremum" and exact_erm:
            searches["excess"] = lambda: first_size(lambda m: 2 * upper(None, m).max() <= eps)
        return searches
    if bound.quantity != "risk" or _value(bound, facts_at, PROBE_SIZE, delta, no_errors) is None:
        return {}
    searches = {
        "realizable": lambda: first_size(lambda m: upper(no_errors, m).max() <= eps, _MOST_WITHOUT_ERRORS),
        "one_sided": lambda: size_for_every_count(upper, lambda _: eps, _MOST_AT_EVERY_COUNT),
    }
    if exact_erm:
        halved = functools.partial(upper, delta=delta / 2)
        searches["excess"] = lambda: size_for_every_count(halved, less_hoeffding, _MOST_AT_EVERY_COUNT)
    return searches


def _nonuniform(facts_at: FactsAt, eps: float, delta: float) -> Iterator[Size]:
    """Yield the sizes with which SRM competes with each class, and MDL with rules of some lengths."""

    def competes(position: int, m: int) -> bool:
        try:
            facts = facts_at(m, delta)
        except NotApplicable:
            return False
        return oracle_slacks(facts["srm_gaps"], to_numpy(facts["srm_penalties"]))[position] <= eps

    for position in range(len(facts_at(PROBE_SIZE, delta).get("srm_classes") or ())):
        if m := first_size(functools.partial(competes, position)):
            yield Size("nonuniform", f"srm_class_{position + 1}", f"a rule of class {position + 1}", m)
    known = facts_at(PROBE_SIZE, delta)
    if (own_delta := known.get("mdl_delta")) is not None and own_delta <= delta:
        shortest, longest = known["mdl_lengths"]
        lengths = np.geomspace(max(shortest, 1), max(longest, 1), 5)
        for bits in dict.fromkeys(map(round, lengths.tolist())):
            yield Size(
                "nonuniform", f"mdl_{bits}_bits", f"a rule of {bits} bits", mdl_m(bits, eps, own_delta)
            )


def guaranteed_sizes(
    facts_at: FactsAt,
    bounds: Sequence[Bound],
    eps: float,
    delta: float,
    goals: Collection[str],
) -> list[Size]:
    """Return each goal's size under each high-probability 0-1 bound that reads only the training error."""
    sizes = list(_nonuniform(facts_at, eps, delta)) if "nonuniform" in goals else []
    for bound in bounds:
        if bound.mode == "HP" and bound.loss == "zero_one":
            for goal, search in _searches(bound, facts_at, eps, delta).items():
                if goal in goals and (m := search()) is not None:
                    sizes.append(Size(goal, bound.name, bound.title, m, bound.textbook))
    return sorted(sizes, key=lambda size: (list(GOALS).index(size.goal), size.m))


def points_shattered(hypothesis_class: object) -> int:
    """Return a lower bound on the VC dimension. The class's `vc_dim` is in general an upper bound."""
    if not isinstance(hypothesis_class, HypothesisClass):
        return 0
    if hypothesis_class.vc_dim_is_exact:
        return hypothesis_class.vc_dim or 0
    try:
        return search_shattered(hypothesis_class, steps=100, most=8).vc_dim_at_least
    except InputError:
        return 0


def lower_sizes(shattered: int, eps: float, delta: float) -> list[Size]:
    """Return the sizes below which every learner fails somewhere, if the class shatters `shattered`."""
    noiseless, noisy = (
        realizable_lower_sizes(shattered, eps, delta),
        agnostic_lower_sizes(shattered, eps, delta),
    )
    titles = {"minimax": "minimax family", "one_point": "one hard point"}
    # The noiseless families are among the distributions that an agnostic learner faces.
    noisy = {name: max(m, noiseless.get(name, 1)) for name, m in noisy.items()}
    return [
        Size(goal, name, titles[name], m)
        for goal, sizes in (("excess", noisy), ("realizable", noiseless))
        for name, m in sizes.items()
    ]
