"""Find how much data is needed: the guaranteed, the unavoidable and the simulated sample sizes."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from pacexp._core.errors import InputError, NotApplicable, require_delta, require_int, require_number
from pacexp._core.resources import with_cpu_default
from pacexp.bounds.declaration import Bound, Bounds, select_bounds
from pacexp.bounds.sample_complexity import LEAST_EPS, held_out_m
from pacexp.classes.base import HypothesisClass
from pacexp.distributions.base import Distribution
from pacexp.engine.options import RunOptions, with_chosen_device
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Learners, Sweep, Variant, expand
from pacexp.facts import Facts
from pacexp.learners.base import Learner
from pacexp.learners.erm import ERM
from pacexp.report.result import Result
from pacexp.studies.plan import checked_sizes, checked_trials, described, provenance
from pacexp.studies.sizing.answers import Answer, as_result
from pacexp.studies.sizing.guarantees import (
    GOALS,
    PROBE_SIZE,
    FactsAt,
    guaranteed_sizes,
    lower_sizes,
    points_shattered,
)
from pacexp.studies.sizing.simulation import simulate
from pacexp.tasks import BINARY

_USUAL_ERROR_RATES = (0.0, 0.01, 0.1)


@with_cpu_default
def sample_size(
    learner: HypothesisClass | Learners,
    eps: float = 0.05,
    delta: float = 0.05,
    *,
    distribution: Distribution | None = None,
    dim: int | None = None,
    width: float | None = None,
    error_rate: float | None = None,
    trials: int = 1000,
    seed: int = 0,
    sizes: Sequence[int] | None = None,
    max_size: int = 2**14,
    bounds: Bounds = "all",
    sweep: Sweep | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """Find the number of examples needed for accuracy ε with probability 1 − δ, in the 0-1 loss.

    `learner` is one learner, several, or a hypothesis class, which stands for exact ERM in that class. Give
    the input dimension `dim` if neither a class nor a distribution determines it. Printing the result gives
    the answer in words. Its tables are:

    - `guaranteed` holds the least m at which each applicable high-probability bound meets each goal. The goal
      "excess" is the PAC sample size, and needs exact ERM; "realizable" is for a rule with no training error;
      "gap" is uniform convergence; "one_sided" is L_D ≤ L_S + ε; and "nonuniform" is for SRM and MDL. If a
      bound must be checked at every training error, a size above 20,000 is rounded up by about 2%, and one
      above 10⁷ is left out.
    - `lower` holds sizes below which every learner of the class fails on some distribution.
    - `answers` and `failures` need a `distribution`. They give the simulated m from which the risk is within
      ε of the best in the class, with a 95% interval. If that best risk is unknown, the Bayes risk stands in
      for it, or else 0. The search runs up to `max_size`, or tries only `sizes`, and the bounds are then
      audited at the m that it finds.
    - `held_out` holds the number of held-out rows that bring a certificate within `width` of the held-out
      error, where `width` is ε by default. It gives the number that suffices at any error rate, and the
      number at `error_rate`, or at some usual rates if you give none.

    With a `sweep` and a distribution, only two goals are worked out. One is "risk". The other is "realizable"
    for exact ERM in a class that holds a rule of zero risk, and "excess" otherwise.

    >>> from pacexp.classes import Thresholds
    >>> answer = sample_size(Thresholds(), eps=0.1, bounds=["vc_classic"]).documents["sample_size"]
    >>> answer["answers"][0]["guaranteed"]["gap"], answer["held_out"]["0"]
    ({'vc_classic': 11544}, 29)
    """
    eps, delta = require_number("eps", eps, LEAST_EPS, 1, "[)"), require_delta(delta)
    trials, seed = checked_trials(trials), require_int("seed", seed, 0)
    max_size, selected = require_int("max_size", max_size), select_bounds(bounds)
    dim = None if dim is None else require_int("dim", dim)
    sizes = None if sizes is None else checked_sizes(sizes)
    width = eps if width is None else width
    rates = [*_USUAL_ERROR_RATES, None] if error_rate is None else [error_rate, None]
    held_out = {rate: held_out_m(width, delta, rate) for rate in rates}
    search: dict[str, Any] = {"delta": delta, "trials": trials, "sizes": sizes, "max_size": max_size}
    # The search runs many small batches in turn, which would not gain from a GPU.
    options = with_chosen_device(options, [])

    answers = []
    learners = ERM(learner) if isinstance(learner, HypothesisClass) else learner
    for varied, variants in expand(distribution, learners, sweep, ["low", "high"]):  # type: ignore[arg-type]
        drawn = None if varied is None else Source.of(varied, seed)
        for variant in variants:
            source = drawn and drawn.presented_for(variant.learner)
            if source is not None:
                variant = replace(variant, learner=source.learner_for_inputs(variant.learner))
            answer = _theoretical_answer(variant, source, dim, selected, eps, delta, every_goal=not sweep)
            if source is not None and not answer.why_not_simulated:
                allowed = answer.least_risk + eps
                found = simulate(source, variant, allowed, selected, options, **search)
                answer = replace(answer, simulation=found)
            answers.append(answer)
    info = provenance(distribution, learners, sweep, options) | described(bounds, selected, [])
    info |= {"eps": eps, "delta": delta, "width": width, "trials": trials, "seed": seed}
    return as_result(answers, held_out, info)


def _input_dim(learner: Learner, source: Source | None, dim: int | None) -> int:
    own = learner.hypothesis_class.input_dim if isinstance(learner, ERM) else None
    if own is not None and dim not in (None, own):
        raise InputError(f"dim is {dim}, but {learner.label} takes inputs of dimension {own}")
    if dim is None and source is None and not isinstance(learner, ERM):
        raise InputError(f"dim: give the input dimension, or a distribution, to size {learner.label}")
    return own or dim or (1 if source is None else source.dim)


def _facts_by_size(learner: Learner, source: Source | None, inputs: int) -> FactsAt:
    """Return a function of m and δ that gives the known facts, less those that need the distribution."""
    task = BINARY if source is None else source.task
    if not task.classes:
        raise InputError("distribution: sample sizes are for the 0-1 loss, and this is a regression task")
    learner.require_task(task)
    given = {} if source is None else source.distribution.facts()

    def own_facts(m: int) -> dict[str, Any]:
        # The theory of exact ERM holds beyond the sizes at which it can be run.
        if isinstance(learner, ERM) and type(learner).facts is ERM.facts:
            return {"hypothesis_class": learner.hypothesis_class, "exact_erm": True}
        return learner.facts(m, inputs, task)

    # A refusal at this size is bad input. One at a larger size only ends a search.
    own_facts(PROBE_SIZE)

    @functools.lru_cache(maxsize=8)
    def facts_at(m: int, delta: float) -> Facts:
        try:
            own = own_facts(m)
        except InputError as limit:
            raise NotApplicable(str(limit)) from limit
        return Facts(given | own | {"m": m, "delta": delta, "dim": inputs, "task": task})

    return facts_at


def _theoretical_answer(
    variant: Variant,
    source: Source | None,
    dim: int | None,
    bounds: Sequence[Bound],
    eps: float,
    delta: float,
    every_goal: bool,
) -> Answer:
    """Return the guaranteed and the lower sizes, and the risk that a simulation should aim for."""
    inputs, refusal = _input_dim(variant.learner, source, dim), ""
    if source is not None and source.dim != inputs:
        refusal = f"the distribution's inputs have dimension {source.dim}, and not {inputs}"
        source = None
    elif source is not None and source.distribution.pool_size:
        refusal = "a pool's samples share rows, so their failures cannot be counted as independent"
    facts_at = _facts_by_size(variant.learner, source, inputs)
    known = facts_at(PROBE_SIZE, delta)
    own_class, exact_erm = known.get("hypothesis_class"), bool(known.get("exact_erm"))
    against, least = "0", 0.0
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
    guaranteed = guaranteed_sizes(facts_at, bounds, eps, delta, goals)
    shattered = points_shattered(own_class)
    lower = lower_sizes(shattered, eps, delta)
    return Answer(variant.keys, exact_erm, shattered, goal, guaranteed, lower, against, least, refusal)
