"""The one assessment: a model, its examples and the checked premises give the bounds on its risk."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError, NotApplicable, as_list
from pacexp._core.schema import MODES
from pacexp.bounds.budget import Budget
from pacexp.bounds.declaration import Bound, select_bounds, under_losses
from pacexp.bounds.inversions import betting_upper, clopper_pearson_upper
from pacexp.bounds.least import certifies
from pacexp.certificates.premises import HELD_OUT_SCALED, Premises, refutation
from pacexp.certificates.terms import Terms
from pacexp.certificates.trained_model import LabelledInputs, Scored, TrainedModel
from pacexp.certificates.training import Training
from pacexp.data.dependence import SCALED
from pacexp.data.examples import plain
from pacexp.facts import Facts, describe
from pacexp.losses import ZERO_ONE, Loss

SAME_ROWS = "the preprocessing saw the training rows (reserve=0.2 learns it on others)"
_NO_HELD_OUT = "needs examples that the model has never seen: give test=(x, y) or distribution="
#: The facts that only a known algorithm can give.
_OF_AN_ALGORITHM = (
    "learner",
    "exact_erm",
    "svm_lam",
    "compression_size",
    "stable_compression_size",
    "support_size",
    "mistake_driven",
    "least_squares",
    "neighbours",
    "fixed_k",
    "fits_every_sample",
    "memorize_default",
    "srm_gaps",
)


def _exact(losses: np.ndarray, delta: float) -> Any:
    """A rule with k errors on n examples that played no part in choosing it has L_D ≤ U(k, n, δ)."""
    return clopper_pearson_upper(losses.sum(-1), losses.shape[-1], delta)


def _betting(losses: np.ndarray, delta: float) -> Any:
    """The mean of a bounded loss is at most the betting limit of its values on independent held-out units."""
    return betting_upper(losses, delta)


#: The held-out bound under the 0-1 loss, under any other bounded loss, and for rows that come in groups.
EXACT = Bound("held_out", _exact, title="held-out, exact")
BETTING = Bound("held_out", _betting, title="held-out, betting")
BY_SUBJECT = Bound("held_out", _betting, title="held-out subjects, betting")


@dataclass(frozen=True)
class Claim:
    """One bound's value for each trial, at the probability `delta`, or else the reason that there is none."""

    bound: Bound
    upper: np.ndarray | None = None
    delta: float | None = None
    reason: str = ""
    #: How much of `upper` pays for copies among the rows.
    raised_by: float = 0.0
    refuted: bool = False

    def withheld(self, reason: str, refuted: bool = False) -> "Claim":
        """Return the claim without its value, if there is a reason."""
        if not reason or self.upper is None:
            return self
        return Claim(self.bound, reason=reason, refuted=refuted)

    def raised(self, share: float, loss: Loss) -> "Claim":
        """Return the claim that holds if this share of the rows are copies."""
        if not share or self.upper is None:
            return self
        return replace(self, upper=self.upper + share * loss.width, raised_by=share * loss.width)


@dataclass(frozen=True)
class Assessment:
    """A model's bounds, and how it does on its training, held-out and test examples."""

    terms: Terms
    premises: Premises
    held_out: Claim
    training: list[Claim]
    on_training: Scored | None
    on_held_out: Scored | None
    on_test: Scored | None
    #: A claim for the rows of each class, and for each predictor that a learner gives beside its own.
    classes: dict[Any, tuple[Scored, Claim]] = field(default_factory=dict)
    other_predictors: dict[str, Claim] = field(default_factory=dict)


def assess(
    model: TrainedModel,
    terms: Terms,
    premises: Premises,
    *,
    training: Training | None = None,
    held_out: LabelledInputs | None = None,
    test: LabelledInputs | None = None,
) -> Assessment:
    """Bound a model's risk from its training sample, from held-out examples, or from both.

    The `test` examples give no bound, but they can refute one. So can the held-out examples.
    """
    loss = terms.loss
    on_test = None if test is None else model.score(test, loss)

    on_held_out = None
    held_claim = Claim(EXACT, reason=premises.held_out_refusal or _NO_HELD_OUT)
    if held_out is not None:
        on_held_out = model.score(held_out, loss)
        held_claim = _held_out_claim(on_held_out, premises.subjects, loss, terms.held_out_budget)
        held_claim = held_claim.raised(premises.held_out_share, loss)
        if premises.held_out_scaled:
            held_claim = held_claim.withheld(HELD_OUT_SCALED)

    on_training, claims, others = None, [], {}
    if training is not None:
        scores = training.facts_at(terms.budget.delta)["train_scores"]
        on_training = Scored.of(scores, training.truth, model.task, loss)
        claims = _training_claims(training, terms, premises)
        claims = [each.raised(premises.training_share, loss) for each in claims]
        others = _other_predictors(training, terms, premises)

    # The δ of a withheld bound is never passed on to the others.
    against_held_out = _refutation([held_claim], loss, on_test, "test")
    against_training = (
        _refutation(claims, loss, on_held_out, "held-out")
        or _refutation(claims, loss, on_test, "test")
        or against_held_out
    )
    held_claim = held_claim.withheld(against_held_out, refuted=True)
    claims = [each.withheld(against_training, refuted=True) for each in claims]
    assessment = Assessment(terms, premises, held_claim, claims, on_training, on_held_out, on_test)
    if against_training:
        return assessment
    classes = _class_claims(model, assessment, training, held_out) if terms.by_class else {}
    return replace(assessment, classes=classes, other_predictors=others)


def _refutation(claims: list[Claim], loss: Loss, scored: Scored | None, rows: str) -> str:
    given = [each.upper for each in claims if each.upper is not None]
    if scored is None or not given or not loss.bounded:
        return ""
    return refutation(np.min(np.broadcast_arrays(*given), 0), scored, loss, rows)


def _held_out_claim(scored: Scored, subjects: np.ndarray | None, loss: Loss, budget: Budget) -> Claim:
    by_row = EXACT if loss == ZERO_ONE else BETTING
    bound = by_row if subjects is None else BY_SUBJECT
    if not loss.bounded:
        return Claim(bound, reason=f"needs a bounded loss, and the {loss.name} loss is not one")
    if not scored.rows:
        return Claim(bound, np.asarray(loss.range[1]), budget.delta)
    unit = ((scored.losses - loss.range[0]) / loss.width).clip(0, 1)
    if subjects is not None:
        unit = pd.DataFrame(np.atleast_2d(unit).T).groupby(subjects).mean().to_numpy().T.clip(0, 1)
    return Claim(bound, np.asarray(loss.range[0] + loss.width * bound(unit, budget.delta)), budget.delta)


def _class_claims(
    model: TrainedModel, assessment: Assessment, training: Training | None, held_out: LabelledInputs | None
) -> dict[Any, tuple[Scored, Claim]]:
    """Bound the risk within each class. Given their number, its held-out rows are a sample of it."""
    terms, premises, scored = assessment.terms, assessment.premises, assessment.on_held_out
    copied = premises.copied_held_out
    if scored is None:
        if training is None or training.held_out is None or assessment.on_training is None:
            raise InputError("by_class needs held-out rows: give holdout above 0, or a HeldOut learner")
        scored, copied = assessment.on_training.among(training.held_out), None
    labels = (model.codings[0] if held_out is None else model.labels_for(held_out.targets)).values
    claims = {}
    for index, label in enumerate(labels):
        rows = scored.truth == index
        subjects = None if premises.subjects is None else premises.subjects[rows]
        in_class = scored.among(rows)
        claim = _held_out_claim(in_class, subjects, terms.loss, terms.budget.among(len(labels)))
        # Oversampling puts all the copies in one class.
        share = copied[rows].mean() if copied is not None and rows.any() else 0.0
        claims[plain(label)] = in_class, claim.raised(max(share, premises.held_out_share), terms.loss)
    return claims


def _training_claims(training: Training, terms: Terms, premises: Premises) -> list[Claim]:
    """Return a claim for each bound that the terms list.

    All the bounds that apply share the budget equally. But where a learner is trained to earn one bound, that
    one takes it all, and shares it only with bounds that are listed by name. Whether a bound applies does not
    depend on the model that was fitted, so neither do the shares.
    """
    loss, budget = terms.loss, terms.budget
    facts_at, part, restriction = _valid_facts(training, budget, premises)
    everything = training.facts_at(budget.delta)
    valid = facts_at(budget.delta) if restriction else everything
    named = {getattr(each, "name", each) for each in as_list(terms.bounds)}
    own = None
    if guarantee := training.guarantee:
        own = guarantee.bound if loss == ZERO_ONE else guarantee.any_loss_bound

    claims = []
    for bound in under_losses(select_bounds(terms.bounds), [loss]):
        claim = _evaluated(bound, everything, training.algorithm_known, loss)
        claim = claim.withheld(premises.training_refusal)
        if restriction and claim.upper is not None:
            claim = _evaluated(bound, valid, training.algorithm_known, loss)
            if claim.upper is None:
                claim = Claim(bound, reason=restriction)
        if own and bound.name not in {own, *named}:
            claim = claim.withheld(
                f"all of δ goes to the learner's own bound, {own}; name this one in bounds= to share it"
            )
        claims.append(claim)

    given = [index for index, each in enumerate(claims) if each.upper is not None]
    share = part.among(len(given)) if terms.shared else part
    facts = valid if share == budget else facts_at(share.delta)
    for index in given:
        claim = claims[index]
        upper = claim.upper if share == budget else claim.bound.on_risk(facts)
        claims[index] = Claim(claim.bound, upper, share.delta)
    return claims


def _valid_facts(
    training: Training, budget: Budget, premises: Premises
) -> tuple[Callable[[float], Facts], Budget, str]:
    """Return the facts on which bounds may rest, their budget, and why they are fewer than all, if they are.

    Where the features depend on the sample, only the number of errors and the growth of a class that holds
    every such rule remain.
    """
    known = training.facts_at(budget.delta)
    if training.enclosing:
        growth, part = training.enclosing(known, budget)
        restriction = SAME_ROWS
    elif premises.scaled:
        affine_growth = known.get("affine_growth")
        growth = None if affine_growth is None else affine_growth(known["dim"])
        part, restriction = budget, SCALED
    else:
        return training.facts_at, budget, ""

    def class_facts(delta: float) -> Facts:
        facts = training.facts_at(delta)
        counting = {name: facts[name] for name in ("m", "task", "delta")} | {"growth": growth}
        return Facts(counting).observe({name: facts[name] for name in ("train_scores", "y")})

    return class_facts, part, restriction


def _evaluated(bound: Bound, facts: Facts, algorithm_known: bool, loss: Loss) -> Claim:
    """Return the bound on this one model's risk, or the reason that it gives none."""
    if not algorithm_known and (assumed := [name for name in bound.reads if name in _OF_AN_ALGORITHM]):
        reason = f"assumes an algorithm, and this model's is not known: needs {describe(assumed[0])}"
    elif bound.mode != "HP":
        reason = f"says nothing of one model's risk: {MODES[bound.mode]}"
    elif not certifies(bound) or bound.loss != loss.name:
        reason = f"speaks of the {bound.quantity} under the {bound.loss} loss, which is not measured"
    else:
        try:
            return Claim(bound, bound.on_risk(facts))
        except NotApplicable as refusal:
            reason = str(refusal)
    return Claim(bound, reason=reason)


def _other_predictors(training: Training, terms: Terms, premises: Premises) -> dict[str, Claim]:
    """Return the bounds that a learner gives for predictors other than its own, each at the whole budget."""
    if not training.guarantee or training.enclosing or premises.scaled or premises.training_refusal:
        return {}
    facts, claims = training.facts_at(terms.budget.delta), {}
    for name, predictor in training.guarantee.beside.items():
        (bound,) = under_losses(select_bounds(name), [terms.loss])
        if bound.loss == terms.loss.name:
            claim = Claim(bound, bound.evaluate(facts), terms.budget.delta)
            claims[predictor] = claim.raised(premises.training_share, terms.loss)
    return claims
