"""Invert declared bounds: the sample size from which each guarantees ε with probability 1 − δ."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pacexp.bounds.declaration import Bound, to_numpy
from pacexp.bounds.sample_complexity import (
    agnostic_lower_sizes,
    first_size,
    mdl_m,
    realizable_lower_sizes,
    within_for_every_count,
)
from pacexp.bounds.structural import oracle_slacks
from pacexp.errors import InputError, NotApplicable
from pacexp.facts import Facts
from pacexp.learners.base import Learner
from pacexp.learners.mdl import MDL

#: What a size guarantees.
GOALS = {
    "excess": "L_D ≤ best in the class + ε",
    "realizable": "L_D ≤ ε, given no training error",
    "gap": "|L_D − L_S| ≤ ε",
    "one_sided": "L_D ≤ L_S + ε",
    "nonuniform": "L_D ≤ L_D(h) + ε for that rule h",
    "risk": "L_D ≤ ε on this distribution",
}
#: The known facts at a sample size and a δ.
Setting = Callable[[int, float], Facts]

PROBE_SIZE = 64
_MOST_FOR_COUNTS = 1e10
_STEP = 1.02


@dataclass(frozen=True)
class Size:
    goal: str
    bound: str
    title: str
    m: int
    textbook: bool = False


def _applies(bound: Bound, facts: Facts) -> bool:
    try:
        bound.evaluate(facts)
    except NotApplicable:
        return False
    return True


def _with_errors(facts: Facts, errors: np.ndarray) -> Facts:
    return facts.observe({"errors": errors, "empirical_risk": errors / facts["m"]})


def _refusal_is_no(is_enough: Callable[[int], bool]) -> Callable[[int], bool]:
    def guarded(m: int) -> bool:
        try:
            return bool(is_enough(m))
        except (NotApplicable, InputError):
            return False

    return guarded


def _size_for_every_count(
    bound: Bound, setting: Setting, delta: float, width: Callable[[int], float]
) -> int | None:
    """A size, within about 4% of the least, at which the bound is within `width` of every training error."""

    def upper(m: int, errors: np.ndarray) -> np.ndarray:
        return bound.evaluate(_with_errors(setting(m, delta), errors))

    def at_some_counts(m: int) -> bool:
        errors = np.arange(9) * m // 10
        return bool((np.minimum(upper(m, errors), 1) <= errors / m + width(m)).all())

    def at_every_count(m: int) -> bool:
        return within_for_every_count(lambda errors: upper(m, errors), m, width(m), tolerance=1e-3)

    if (start := first_size(_refusal_is_no(at_some_counts), _MOST_FOR_COUNTS)) is None:
        return None
    # The proof for every count is cheap only where the bound has a little room to spare.
    sizes = (math.floor(start * _STEP**step) for step in range(1, 50))
    return next(filter(_refusal_is_no(at_every_count), sizes), None)


def _searches(
    bound: Bound, setting: Setting, eps: float, delta: float
) -> dict[str, Callable[[], int | None]]:
    """For each goal that the bound can serve, the search for its size."""
    probe, no_errors = setting(PROBE_SIZE, delta), np.zeros(1, dtype=np.int64)

    def below(limit: float, errors: np.ndarray | None = None) -> Callable[[], int | None]:
        def is_enough(m: int) -> bool:
            facts = setting(m, delta)
            return bound.evaluate(facts if errors is None else _with_errors(facts, errors)).max() <= limit

        return lambda: first_size(_refusal_is_no(is_enough), 1e100 if errors is None else _MOST_FOR_COUNTS)

    def less_hoeffding(m: int) -> float:
        # ERM's training error is at most the best rule's, which Hoeffding's bound covers with the other δ/2.
        return eps - math.sqrt(math.log(2 / delta) / (2 * m))

    if _applies(bound, probe):
        goal = {"supremum": "gap", "gap": "gap", "excess": "excess", "risk": "risk"}.get(bound.quantity)
        searches = {} if goal is None else {goal: below(eps)}
        if bound.quantity == "supremum" and probe.get("exact_erm"):
            searches["excess"] = below(eps / 2)
        return searches
    if bound.quantity != "risk" or not _applies(bound, _with_errors(probe, no_errors)):
        return {}
    searches = {
        "realizable": below(eps, no_errors),
        "one_sided": lambda: _size_for_every_count(bound, setting, delta, lambda m: eps),
    }
    if probe.get("exact_erm"):
        searches["excess"] = lambda: _size_for_every_count(bound, setting, delta / 2, less_hoeffding)
    return searches


def _nonuniform(learner: Learner, setting: Setting, eps: float, delta: float) -> Iterator[Size]:
    """The sizes with which SRM competes with each of its classes, and MDL with rules of some lengths."""

    def slacks(m: int) -> np.ndarray:
        facts = setting(m, delta)
        return oracle_slacks(facts["srm_gaps"], to_numpy(facts["srm_penalties"]))

    for n, _ in enumerate(setting(PROBE_SIZE, delta).get("srm_classes") or ()):
        if m := first_size(_refusal_is_no(lambda m, n=n: slacks(m)[n] <= eps)):  # type: ignore[misc]
            yield Size("nonuniform", f"srm_class_{n + 1}", f"h in class {n + 1}", m)
    if isinstance(learner, MDL) and learner.penalty == "mdl" and learner.delta <= delta:
        shortest, longest = learner.code.length_range
        lengths = np.geomspace(max(shortest, 1), max(min(longest, learner.max_bits or longest), 1), 5)
        for bits in dict.fromkeys(map(round, lengths.tolist())):
            yield Size("nonuniform", f"mdl_{bits}_bits", f"h of {bits} bits", mdl_m(bits, eps, learner.delta))


def guaranteed_sizes(
    learner: Learner,
    setting: Setting,
    bounds: Sequence[Bound],
    eps: float,
    delta: float,
    goals: Collection[str],
) -> list[Size]:
    """A size for each goal under each high-probability 0-1 bound that needs no data but the training error."""
    sizes = list(_nonuniform(learner, setting, eps, delta)) if "nonuniform" in goals else []
    for bound in bounds:
        if bound.mode == "HP" and bound.loss == "zero_one":
            for goal, search in _searches(bound, setting, eps, delta).items():
                if goal in goals and (m := search()) is not None:
                    sizes.append(Size(goal, bound.name, bound.title, m, bound.textbook))
    return sorted(sizes, key=lambda size: (list(GOALS).index(size.goal), size.m))


def lower_sizes(shattered: int, eps: float, delta: float) -> list[Size]:
    """With fewer examples, no learner meets the goal on every distribution, for a class of this VC dimension."""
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
