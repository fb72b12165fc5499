"""The risks of a model from one's own training loop, beside every bound that is valid for it."""

from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from pacexp._core.errors import require_delta
from pacexp._core.resources import with_cpu_default
from pacexp._core.schema import AUDIT_COLUMNS, Column
from pacexp.bounds.budget import Budget
from pacexp.bounds.declaration import Bounds
from pacexp.certificates.evaluator import HELD_OUT, Evaluation, Evaluator
from pacexp.distributions.base import Distribution
from pacexp.engine.audit import audit_row
from pacexp.engine.tables import Point, frames
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.plan import described


@with_cpu_default
def evaluate(
    model: nn.Module,
    x: Any,
    y: Any,
    distribution: Distribution | None = None,
    test: Any = None,
    *,
    delta: float = 0.05,
    bounds: Bounds = "all",
) -> Result:
    """A trained model's risks, and the bounds on its risk that hold however it was trained.

    `model` is one of `pacexp.models`, or any `nn.Module` that maps inputs (n, ...) to one score or to one
    for each class. It is run in evaluation mode and left as it was. `x` and `y` are its sample, with
    labels 0/1, ±1 or class indices. The true risk comes from `distribution`, exactly where that knows it,
    or else from `test`, a pair (x, y) that had no effect on the weights.

    Any classifier gets the held-out bound, on `test` or on 10,000 draws from `distribution` (of a `Pool`,
    its test rows). An `nn.Linear` with one or two outputs is a halfspace, also after `Flatten` or before a
    sigmoid or softmax, and gets the VC, margin and PAC-Bayes bounds too. pacexp's models get those of their
    class. Bounds that assume an algorithm, or that speak of the mean over samples, are never given.

    Each bound holds by itself with probability 1 − delta. They are in `tables["bounds"]`, and `audit` says
    why each other one does not apply. To read many checkpoints, use `RiskLogger`.

    >>> from pacexp import draw_training
    >>> from pacexp.distributions import TwoGaussians
    >>> model = nn.Linear(2, 1, bias=False)
    >>> _ = nn.init.eye_(model.weight)
    >>> (x,), (y,) = draw_training(TwoGaussians(dim=2, distance=2.0), 1000, trials=1)
    >>> trial = evaluate(model, x, y, TwoGaussians(dim=2, distance=2.0)).trials.iloc[0]
    >>> f"{trial['zero_one/test_risk']:.4f} ≤ {trial['zero_one/bound/hypergeometric_vc']:.1f}"
    '0.1587 ≤ 0.2'
    """
    budget = Budget(require_delta(delta))
    reading = Evaluator(distribution, test, bounds).read(model, x, y, budget, budget)
    keys, loss = {"learner": reading.subject.name, "m": reading.m}, reading.subject.model.task.loss
    columns = {Column(name, loss): values for name, values in reading.risks.items()}
    columns |= {Column(bound.name, loss, "bound"): values for bound, values in reading.bounds.items()}
    columns = {
        name: np.broadcast_to(each, reading.subject.model.batch_shape) for name, each in columns.items()
    }
    trials, summary, _ = frames([Point(keys, columns, loss)])
    info: dict[str, Any] = {"delta": budget.delta, "trials": len(trials), "tightest": False}
    info |= described(bounds, [*reading.bounds, *reading.reasons], [])
    info |= {} if distribution is None else {"distribution": repr(distribution)}
    title = f"{reading.subject.name}: each bound holds by itself at δ = {budget.delta:g}"
    return Result(
        trials,
        summary,
        pd.DataFrame([keys | row for row in _audit(reading, budget)], columns=[*keys, *AUDIT_COLUMNS]),
        tables={"bounds": _bounds_table(reading, budget)},
        figures=[Figure("bounds", [Panel("certificate", options={"most": 5})], title)]
        if reading.bounds
        else [],
        notes=reading.account() + _confidence(reading, budget),
        info=info | {"show": ["bounds"] if reading.bounds else []},
    )


def _audit(reading: Evaluation, budget: Budget) -> list[dict[str, Any]]:
    """One model is no test of a claim about all samples, so no bound is called consistent."""
    rows = []
    for bound, values in reading.bounds.items():
        verdict = {"verdict": "untested", "reason": "it applies, but one model cannot test it"}
        if np.median(values) >= 1:
            verdict = {"verdict": "vacuous", "reason": "its value is not below 1"}
        rows.append(audit_row(bound, {}, "", budget.delta) | verdict | {"delta": budget.delta})
    return rows + [audit_row(bound, {}, reason, budget.delta) for bound, reason in reading.reasons.items()]


def _bounds_table(reading: Evaluation, budget: Budget) -> pd.DataFrame:
    """As a certificate's. Several trials give their means."""
    rows = []
    for bound, values in reading.bounds.items():
        part, n, risk = (
            ("held-out", reading.n, "held_out_risk")
            if bound is HELD_OUT
            else ("training", reading.m, "empirical_risk")
        )
        errors = round(n * float(reading.risks[risk].mean()))
        rows.append([bound.title, part, n, errors, budget.delta, float(np.minimum(values, 1).mean())])
    table = pd.DataFrame(rows, columns=["bound", "part", "rows", "errors", "delta", "upper"])
    return table.sort_values(["part", "upper"], ignore_index=True)


def _confidence(reading: Evaluation, budget: Budget) -> list[str]:
    count, words = len(reading.bounds), []
    if not reading.family.name and not reading.bounds.keys() - {HELD_OUT}:
        words.append(
            f"No bound from the sample: no fixed class is known that holds this {reading.subject.name}."
        )
    if HELD_OUT in reading.reasons:
        words.append(f"No held-out bound: {reading.reasons[HELD_OUT]}.")
    if count:
        words.append(f"Each bound holds by itself with probability at least 1 − δ, for δ = {budget.delta:g}.")
    if count > 1:
        words[-1] += (
            f" The least of the {count} does not: to quote it at this δ, evaluate with "
            f"delta={budget.delta:g}/{count}."
        )
    if HELD_OUT in reading.bounds:
        words.append(
            "Keeping the best of several checkpoints voids the held-out bound; RiskLogger pays for that."
        )
    return words
