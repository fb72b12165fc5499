"""The training-set bounds that hold for a learner together with its preprocessing.

Preprocessing learnt on other rows is a fixed map, and every bound keeps its premises. Learnt on the
sample itself, it makes the features depend on the sample. Norms, margins, priors, codes and
compression then lose their meaning, and only a class that contains every possible pipeline serves:

- Rescaling is affine, so it keeps halfspaces, polynomial signs and dense networks in their class.
- A filled column is affine in two fixed coordinates: its value or 0, and whether it has a gap. The
  j columns with a gap in the sample are one of C(d, j) sets. A gap elsewhere is counted as an error,
  which can only raise the risk and leaves the training errors as they are.
- A one-hot code picks k of the at most m values among m points, in at most Σ_{i≤k} C(m, i) ways.

The numbers j and k are seen in the sample, so δ is shared over them: 1/((j + 1)(j + 2)) for j, and
equally for each column's k.
"""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from pacexp.bounds.declaration import Bound
from pacexp.bounds.growth import Growth
from pacexp.bounds.inversions import log_choose
from pacexp.classes.linear import Halfspaces, PolynomialSigns
from pacexp.data.preprocessing import MOST_LEVELS, OneHot, Preprocessing
from pacexp.engine.measurement import observed_facts
from pacexp.errors import NotApplicable
from pacexp.facts import Facts, Unavailable
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.network import Network

SAME_ROWS = "the preprocessing saw the training rows (reserve=0.2 learns it on others)"


def _class_growth(learner: Learner, known: Facts, dim: int) -> Growth | None:
    """The growth of the learner's rules after any affine map from R^dim, where that is known."""
    rules = known.get("hypothesis_class")
    if type(rules) is Halfspaces:
        return Growth("halfspaces", dim)
    if type(rules) is PolynomialSigns:
        return Growth("halfspaces", math.comb(dim + rules.degree, dim) - 1)
    if type(learner) is Network and learner.masks is None:
        growth = learner.facts(known["m"], dim, known["task"])["growth"]
        return None if isinstance(growth, Unavailable) else growth
    return None


def pipeline_class(
    learner: Learner, known: Facts, preprocessing: Preprocessing, features: pd.DataFrame
) -> tuple[Growth | None, float]:
    """The growth of a fixed class that holds the whole pipeline, and that class's share of δ."""
    codes = [step for step in preprocessing.steps if isinstance(step, OneHot)]
    numeric = [step.name for step in preprocessing.steps if not isinstance(step, OneHot)]
    gaps = sum(features[name].hasnans for name in numeric)
    share = (MOST_LEVELS + 1.0) ** -len(codes) / ((gaps + 1) * (gaps + 2))
    if (growth := _class_growth(learner, known, preprocessing.dim + gaps)) is None or share < 1e-200:
        return None, 1.0
    choices = [Growth("sauer", code.width) for code in codes]
    choices += [Growth("finite", float(log_choose(len(numeric), gaps)))] if 0 < gaps < len(numeric) else []
    return Growth("product", [growth, *choices]) if choices else growth, share


def _risk_bound(bound: Bound, facts: Facts) -> float:
    value = float(bound.evaluate(facts).reshape(()))
    return value if bound.quantity == "risk" else value + float(facts.under("zero_one")["empirical_risk"])


def _refusal(bound: Bound, facts: Facts) -> str:
    try:
        bound.evaluate(facts)
    except NotApplicable as refusal:
        return str(refusal)
    return ""


def training_bounds(
    bounds: Sequence[Bound],
    learner: Learner,
    fit: Fit,
    samples: Samples,
    delta: float,
    learnt_on_sample: tuple[Preprocessing, pd.DataFrame] | None,
) -> list[dict[str, Any]]:
    """A row for each high-probability bound on the 0-1 risk. Those that apply hold together at `delta`."""
    (_, m, dim), task = samples.x.shape, samples.task
    setting = {"m": m, "task": task}
    known = learner.facts(m, dim, task) | setting | {"dim": dim, "learner": learner}
    scores = fit.model(samples.x)

    def all_facts(level: float) -> Facts:
        return observed_facts(Facts(known | {"delta": level}), fit, samples, scores)

    growth, share = (
        pipeline_class(learner, Facts(known), *learnt_on_sample) if learnt_on_sample else (None, 1)
    )

    def class_facts(level: float) -> Facts:
        counting = setting | {"delta": level} | ({} if growth is None else {"growth": growth})
        return Facts(counting).observe({"train_scores": scores, "y": samples.y})

    valid_facts = class_facts if learnt_on_sample else all_facts
    on_risk = ("risk", "gap", "supremum")
    bounds = [b for b in bounds if b.mode == "HP" and b.loss == "zero_one" and b.quantity in on_risk]
    # Whether a bound applies does not depend on the sample, so neither does the number that share δ.
    valid, everything = valid_facts(delta), all_facts(delta)
    reasons = {bound.name: _refusal(bound, valid) for bound in bounds}
    level = delta * share / max(1, sum(not reason for reason in reasons.values()))
    facts = valid_facts(level)
    rows: list[dict[str, Any]] = []
    for bound in bounds:
        row = {"bound": bound.name, "title": bound.title, "upper": None, "delta": None, "reason": ""}
        if reasons[bound.name]:
            rows.append(row | {"reason": _refusal(bound, everything) or SAME_ROWS})
        else:
            rows.append(row | {"upper": min(1.0, _risk_bound(bound, facts)), "delta": level})
    return sorted(rows, key=lambda row: math.inf if row["upper"] is None else row["upper"])
