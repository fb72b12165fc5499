"""How much data is needed: guaranteed, unavoidable and simulated sample sizes."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from pacexp.bounds.declaration import Bound, select_bounds
from pacexp.bounds.sample_complexity import LEAST_EPS, held_out_m
from pacexp.classes.base import HypothesisClass
from pacexp.distributions.base import Distribution
from pacexp.engine.monitor import Monitor, RunOptions, checked
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Learners, Sweep, Variant, expand
from pacexp.errors import InputError, require_int, require_number
from pacexp.facts import Facts
from pacexp.learners.base import Learner
from pacexp.learners.erm import ERM
from pacexp.protocols.curve import checked_sizes, learning_curve
from pacexp.protocols.guarantees import GOALS, PROBE_SIZE, Setting, guaranteed_sizes, lower_sizes
from pacexp.protocols.size_report import Answer, report
from pacexp.protocols.size_search import simulate
from pacexp.protocols.stacking import stacked
from pacexp.report.result import Result
from pacexp.tasks import BINARY

__all__ = ["sample_size"]

_USUAL_ERROR_RATES = (0.0, 0.01, 0.05, 0.1, 0.25)


def sample_size(
    learner: HypothesisClass | Learners,
    eps: float = 0.05,
    delta: float = 0.05,
    distribution: Distribution | None = None,
    *,
    dim: int | None = None,
    width: float | None = None,
    error_rate: float | None = None,
    trials: int = 1000,
    seed: int = 0,
    sizes: Sequence[int] | None = None,
    max_size: int = 2**14,
    bounds: str | Bound | Sequence[str | Bound] = "all",
    sweep: Sweep | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """The examples needed for accuracy ε with probability 1 − δ, in the 0-1 loss.

    `learner` is a learner, several, or a hypothesis class, which stands for exact ERM in it. `dim` is
    the input dimension, where neither a class nor a distribution gives it. The result's tables are:

    - `guaranteed`: m under each high-probability bound that applies, for each goal. "excess" (the PAC
      size) needs exact ERM; "realizable" is for a rule with no training error; "gap" is uniform convergence;
      "one_sided" is L_D ≤ L_S + ε; "nonuniform" is for SRM and MDL. Each m serves its own bound at δ.
    - `lower`: with fewer examples, every learner of the class fails on some distribution.
    - `answers` and `failures`, given a `distribution`: the m from which the risk is within ε of the best
      in the class (else of the Bayes risk, else of 0), with a 95% interval. The search runs up to
      `max_size`, or tries just `sizes`. The bounds are then audited at that m.
    - `held_out`: the rows that bring a certificate within `width` (by default ε) of the held-out
      error, at `error_rate` if given, at some usual rates, and at any rate.

    With a `sweep`, only the goal that each distribution is held to is worked out.

    >>> from pacexp.classes import Thresholds
    >>> answer = sample_size(Thresholds(), eps=0.1, bounds=["vc_classic"]).documents["sample_size"]
    >>> answer["answers"][0]["guaranteed"]["gap"], answer["held_out"]["0"]
    ({'vc_classic': 11549}, 29)
    """
    eps, delta = require_number("eps", eps, LEAST_EPS, 1, "[)"), require_number("delta", delta, 0, 1, "()")
    trials, seed = require_int("trials", trials), require_int("seed", seed, 0)
    max_size, selected = require_int("max_size", max_size), select_bounds(bounds)
    sizes = None if sizes is None else checked_sizes(sizes)
    width = eps if width is None else width
    rates = [*_USUAL_ERROR_RATES, None] if error_rate is None else [error_rate, None]
    held_out = {rate: held_out_m(width, delta, rate) for rate in rates}
    # One audited point is no picture of the whole run, so the monitor is not shown it.
    unwatched: RunOptions = {**checked(options), "monitor": Monitor()}

    answers, curves = [], []
    learners = ERM(learner) if isinstance(learner, HypothesisClass) else learner
    for varied, variants in expand(distribution, learners, sweep):  # type: ignore[arg-type]
        source = None if varied is None else Source.of(varied, seed)
        for variant in variants:
            answer = _in_theory(variant, source, dim, selected, eps, delta, every_goal=not sweep)
            if source is not None and not answer.refusal:
                allowed = answer.least_risk + eps
                found = simulate(source, variant.learner, allowed, delta, trials, sizes, max_size, options)
                answer = replace(answer, simulation=found)
                named, at = {variant.keys["learner"]: variant.learner}, found.m or found.failures["m"].max()
                curve = learning_curve(
                    varied, named, [at], trials, seed, delta=delta, bounds=selected, **unwatched
                )
                curves.append(_with_keys(curve, variant.keys))
            answers.append(answer)
    return report(stacked(curves), answers, held_out, eps, delta, width)


def _setting(learner: Learner, source: Source | None, dim: int | None) -> tuple[Setting, int]:
    """The known facts at any size, less those that need the distribution itself, and the dimension."""
    own_class = learner.hypothesis_class if isinstance(learner, ERM) else None
    dims = {
        "dim": None if dim is None else require_int("dim", dim),
        "the distribution": source and source.dim,
        "the class": own_class and own_class.input_dim,
    }
    stated = {name: value for name, value in dims.items() if isinstance(value, int)}
    if not stated and own_class is None:
        raise InputError(f"dim: give the input dimension, or a distribution, to size {learner.label}")
    if len(set(stated.values())) > 1:
        found = ", ".join(f"{name} says {value}" for name, value in stated.items())
        raise InputError(f"dim: the input dimensions differ; {found}")
    inputs, task = next(iter(stated.values()), 1), BINARY if source is None else source.task
    if not task.classes:
        raise InputError("distribution: sample sizes are for the 0-1 loss, and this is a regression task")
    learner.require_task(task)
    given = {} if source is None else source.distribution.facts()

    @functools.lru_cache(maxsize=8)
    def setting(m: int, delta: float) -> Facts:
        # The theory of exact ERM holds beyond the sizes at which it can be run.
        own = (
            {"hypothesis_class": own_class, "exact_erm": True}
            if own_class
            else learner.facts(m, inputs, task)
        )
        return Facts(given | own | {"m": m, "delta": delta, "dim": inputs, "task": task})

    return setting, inputs


def _in_theory(
    variant: Variant,
    source: Source | None,
    dim: int | None,
    bounds: Sequence[Bound],
    eps: float,
    delta: float,
    every_goal: bool,
) -> Answer:
    """All that needs no simulation."""
    setting, inputs = _setting(variant.learner, source, dim)
    known = setting(PROBE_SIZE, delta)
    own_class, exact_erm = known.get("hypothesis_class"), bool(known.get("exact_erm"))
    against, least, refusal = "0", 0.0, ""
    if source is not None:
        best = None if own_class is None else source.distribution.best_risk(own_class, "zero_one")
        if best is not None:
            against, least = "the best in the class", best
        elif (bayes := source.distribution.bayes_risk("zero_one")) is not None:
            against, least = "the Bayes risk", bayes
        try:
            variant.learner.facts(1, inputs, source.task)
        except InputError as limit:
            refusal = str(limit)
    goal = "realizable" if exact_erm and against == "the best in the class" and least == 0 else "excess"
    goals = GOALS if every_goal or source is None else (goal, "risk")
    guaranteed = guaranteed_sizes(variant.learner, setting, bounds, eps, delta, goals)
    lower = [] if own_class is None else lower_sizes(own_class.vc_at_least or 0, eps, delta)
    return Answer(variant.keys, exact_erm, goal, guaranteed, lower, against, least, refusal)


def _with_keys(curve: Result, keys: Mapping[str, Any]) -> Result:
    """Name the point by its swept values too."""
    tables = {name: getattr(curve, name).copy() for name in ("trials", "summary", "audit")}
    for table in tables.values():
        for place, key in enumerate([key for key in keys if key != "learner"], 2):
            # A fact may repeat a swept parameter; the key wins.
            table.drop(columns=key, errors="ignore", inplace=True)
            table.insert(place, key, keys[key])
    return replace(curve, **tables)
