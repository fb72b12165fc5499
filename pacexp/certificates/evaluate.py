"""The risks of a model from one's own training loop, beside every bound that is valid for it."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from pacexp._core.errors import require_delta
from pacexp._core.resources import with_cpu_default
from pacexp._core.schema import AUDIT_COLUMNS, Column
from pacexp.bounds.budget import Budget
from pacexp.bounds.declaration import Bounds
from pacexp.certificates.assessment import Claim
from pacexp.certificates.evaluator import Evaluation, Evaluator
from pacexp.certificates.premises import LEAKED
from pacexp.data.dependence import SCALED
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
    groups: Any = None,
    copies: str = "detect",
) -> Result:
    """Return a trained model's risks, and the bounds on its risk that hold however it was trained.

    `model` is one of `pacexp.models`, or any `nn.Module` that maps inputs (n, ...) to one score or to one
    for each class. It is run in evaluation mode and left as it was. `x` and `y` are its training sample, with
    labels 0/1, ±1 or class indices, or with real targets for a regression. The true risk comes from
    `distribution`, and is exact where the distribution has a formula for it. Without one it is estimated on
    `test`, which is a pair (x, y) or a torch data set that had no effect on the weights.

    Any classifier gets the held-out bound, on `test` or else on 10,000 draws from `distribution`. A `Pool`
    gives its test rows instead. An `nn.Linear` with one or two outputs is a halfspace, also after `Flatten`
    or before a sigmoid or softmax, and gets the VC, margin and PAC-Bayes bounds too. pacexp's models get the
    bounds of their class. Bounds that assume an algorithm, or that speak of the mean over samples, are never
    given.

    Copied rows raise every bound unless `copies` is "independent", and `groups` names the subject of each
    test row, as for `certify`. The sample's bounds are withheld if the test examples refute them.

    Each bound holds by itself with probability 1 − delta. They are in `tables["bounds"]`, and `audit` says
    why each other one does not apply. To evaluate many checkpoints, use `RiskLogger`.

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
    evaluator = Evaluator(distribution, test, bounds, groups, copies)
    evaluation = evaluator.evaluate(evaluator.check(model, x, y), budget, budget)
    if evaluation.assessment.held_out.reason == LEAKED:
        warnings.warn(f"test is not used: {LEAKED}", stacklevel=3)
    return _as_result(evaluation, budget, bounds, distribution)


def _as_result(
    evaluation: Evaluation, budget: Budget, bounds: Bounds, distribution: Distribution | None
) -> Result:
    name, loss = evaluation.model.name, evaluation.model.task.loss
    keys = {"learner": name, "m": evaluation.m}
    given = [each for each in evaluation.claims if each.upper is not None]
    columns = {Column(quantity, loss): values for quantity, values in evaluation.risks.items()}
    columns |= {Column(each.bound.name, loss, "bound"): np.asarray(each.upper) for each in given}
    shape = evaluation.risks["empirical_risk"].shape
    columns = {column: np.broadcast_to(values, shape) for column, values in columns.items()}
    trials, summary, _ = frames([Point(keys, columns, loss)])
    audit = [keys | _audit_row(each, budget) for each in evaluation.claims]

    info: dict[str, Any] = {"delta": budget.delta, "trials": len(trials), "tightest": False}
    info |= described(bounds, [each.bound for each in evaluation.claims], [])
    if distribution is not None:
        info["distribution"] = repr(distribution)
    title = f"{name}: each bound holds by itself at δ = {budget.delta:g}"
    return Result(
        trials,
        summary,
        pd.DataFrame(audit, columns=[*keys, *AUDIT_COLUMNS]),
        tables={"bounds": _bounds_table(evaluation, given)},
        figures=[Figure("bounds", [Panel("certificate", options={"most": 5})], title)] if given else [],
        notes=evaluation.account() + _confidence(evaluation, len(given), budget),
        info=info | {"show": ["bounds"] if given else []},
    )


def _audit_row(claim: Claim, budget: Budget) -> dict[str, Any]:
    """One model is no test of a claim about all samples, so no bound is called consistent."""
    row = audit_row(claim.bound, {}, claim.reason, budget.delta)
    if claim.upper is None:
        return row
    if np.median(claim.upper) >= 1:
        return row | {"verdict": "vacuous", "reason": "its value is not below 1", "delta": budget.delta}
    return row | {
        "verdict": "untested",
        "reason": "it applies, but one model cannot test it",
        "delta": budget.delta,
    }


def _bounds_table(evaluation: Evaluation, given: list[Claim]) -> pd.DataFrame:
    """List the bounds as a certificate does. Several trials give their means."""
    rows, assessment = [], evaluation.assessment
    for claim in given:
        if claim is assessment.held_out:
            part, scored = "held-out", assessment.on_held_out
        else:
            part, scored = "training", assessment.on_training
        assert scored is not None and claim.upper is not None
        errors = round(float(scored.losses.sum(-1).mean()))
        upper = float(np.minimum(claim.upper, 1).mean())
        rows.append([claim.bound.title, part, scored.rows, errors, claim.delta, upper])
    table = pd.DataFrame(rows, columns=["bound", "part", "rows", "errors", "delta", "upper"])
    return table.sort_values(["part", "upper"], ignore_index=True)


def _confidence(evaluation: Evaluation, count: int, budget: Budget) -> list[str]:
    held_out, training, words = evaluation.assessment.held_out, evaluation.assessment.training, []
    if not evaluation.family.name and all(each.upper is None for each in training):
        words.append(
            f"No bound from the sample: no fixed class is known that holds this {evaluation.model.name}."
        )
    if scaled := [each.bound.name for each in training if each.reason == SCALED]:
        words.append(f"Not given: {', '.join(scaled)}, since {SCALED}.")
    if held_out.upper is None:
        words.append(f"No held-out bound: {held_out.reason}.")
    if count:
        words.append(f"Each bound holds by itself with probability at least 1 − δ, for δ = {budget.delta:g}.")
    if count > 1:
        words[-1] += (
            f" The least of the {count} does not: to quote it at this δ, evaluate with "
            f"delta={budget.delta:g}/{count}."
        )
    if held_out.upper is not None:
        words.append(
            "Keeping the best of several checkpoints voids the held-out bound; RiskLogger pays for that."
        )
    return words
