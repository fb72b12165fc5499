"""A certificate: the headline of an assessment, with what it covers and assumes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from pacexp._core.errors import InputError
from pacexp._core.wording import counted
from pacexp.bounds.least import certifies
from pacexp.certificates.assessment import BETTING, BY_SUBJECT, EXACT, Assessment, Claim
from pacexp.certificates.trained_model import Scored
from pacexp.data.dependence import SCALED
from pacexp.losses import ZERO_ONE, Loss

FORMAT_VERSION = 1
NO_BOUND = (
    "holdout=0: {} has no training-set bound here{}. "
    "Hold rows out, or wrap it in HeldOut, PickToLearn or PACBayes"
)
_METHODS = {
    EXACT.title: "Clopper-Pearson, one-sided, on held-out rows",
    BETTING.title: "the betting bound, one-sided, on held-out rows",
    BY_SUBJECT.title: "the betting bound, one-sided, on held-out subjects",
}


@dataclass(frozen=True)
class BoundRow:
    """One training-set bound, or the reason that it is not given."""

    bound: str
    title: str
    upper: float | None
    delta: float | None
    reason: str


@dataclass(frozen=True)
class Certificate:
    """With probability 1 − `delta`, the risk of `predictor` is at most `upper`, given the `assumptions`.

    `upper` is None if the certificate was `withdrawn`. It rests on `errors`, the summed loss, over the `n`
    rows of one `part` of the examples. A field that is None does not apply, and is left out of the document.
    """

    upper: float | None
    method: str
    title: str
    part: str
    errors: float
    n: int
    loss: str
    loss_range: list[float]
    predictor: str
    assumptions: list[str]
    delta: float
    by_training_bound: bool | None = None
    withdrawn: str | None = None
    #: What `upper` would be under copies="independent", and how many rows were taken for copies.
    upper_if_independent: float | None = None
    copied_rows: int = 0
    raised_by: float = 0.0
    subjects: int | None = None
    majority_errors: int | None = None
    constant_predictions: bool | None = None
    training_rows: int | None = None
    training_errors: float | None = None
    training_bounds: list[BoundRow] | None = None
    test_error: float | None = None
    test_rows: int | None = None
    classes: list[dict[str, Any]] | None = None
    other_predictors: list[dict[str, Any]] | None = None
    learners: list[dict[str, Any]] | None = None
    #: For the disagreement bound: the reference model's own certificate, to which `errors` and `n` belong.
    reference: dict[str, Any] | None = None
    disagreements: int | None = None
    unlabelled_rows: int | None = None
    #: What the front records of the data and the training, such as `rows`, `seed` and `labels`.
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def given_bounds(self) -> list[BoundRow]:
        return [row for row in self.training_bounds or [] if row.upper is not None]

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Certificate":
        """Read the headline of a stored certificate, without its lists of further bounds."""
        names = {each.name for each in fields(cls)} - {"training_bounds"}
        return cls(**{"title": document["method"]} | {key: document[key] for key in names if key in document})

    def as_document(self) -> dict[str, Any]:
        present = {key: value for key, value in asdict(self).items() if value is not None or key == "upper"}
        return {"format_version": FORMAT_VERSION} | present.pop("details") | present


def _at_most(claim: Claim, loss: Loss, less: float = 0.0) -> float | None:
    return None if claim.upper is None else min(loss.range[1], claim.upper.item() - less)


def _total(scored: Scored) -> float:
    return scored.losses.sum().item()


def _independence(assessment: Assessment) -> str:
    """Return the assumption on which every bound rests."""
    units = "rows" if assessment.premises.subjects is None else "subjects"
    return (
        f"the {units} are independent draws from one distribution, and future {units} come from the same one"
    )


def labelled_only(left_out: int) -> list[str]:
    """Return the assumption that is needed if rows without a target were left out."""
    return [f"the {counted(left_out, 'row')} without a target lost it at random"] if left_out else []


def certificate_of(
    assessment: Assessment,
    name: str,
    predictor: str,
    assumptions: Sequence[str],
    inner_held_out: np.ndarray | None = None,
) -> Certificate:
    """Take the held-out bound as the headline, or the best training-set bound if no rows were held out.

    `inner_held_out` marks the training rows that the learner itself held out.
    """
    loss, premises = assessment.terms.loss, assessment.premises
    claims = [each for each in assessment.training if certifies(each.bound) and each.bound.loss == loss.name]
    claims.sort(key=lambda each: np.inf if each.upper is None else min(loss.range[1], each.upper.item()))
    if assessment.on_held_out is not None:
        headline, scored, part = assessment.held_out, assessment.on_held_out, "held-out"
        method = _METHODS[headline.bound.title]
    else:
        assert assessment.on_training is not None
        headline, scored, part = _best_training_claim(claims, name), assessment.on_training, "training"
        method = headline.bound.title
        if inner_held_out is not None:
            scored, part = scored.among(inner_held_out), "held-out"

    certificate = Certificate(
        upper=_at_most(headline, loss),
        method=method,
        title=headline.bound.title,
        part=part,
        errors=_total(scored),
        n=scored.rows,
        loss=loss.name,
        loss_range=list(loss.range),
        predictor=predictor,
        assumptions=[_independence(assessment), *assumptions],
        delta=assessment.terms.budget.delta,
        by_training_bound=True if assessment.on_held_out is None else None,
        withdrawn=headline.reason or None,
        upper_if_independent=_at_most(headline, loss, headline.raised_by) if headline.raised_by else None,
        copied_rows=premises.copied_rows,
        raised_by=headline.raised_by,
        subjects=None if premises.subjects is None else int(premises.subjects.max()) + 1,
    )
    if loss == ZERO_ONE:
        certificate = _with_majority_rule(certificate, scored)
    return _with_further_claims(certificate, assessment, claims)


def _with_majority_rule(certificate: Certificate, scored: Scored) -> Certificate:
    truth, predicted = scored.truth.ravel(), scored.predicted.ravel()
    commonest = int(np.bincount(truth[truth >= 0], minlength=1).max())
    constant = bool((predicted == predicted[0]).all())
    return replace(certificate, majority_errors=len(truth) - commonest, constant_predictions=constant)


def _with_further_claims(
    certificate: Certificate, assessment: Assessment, claims: list[Claim]
) -> Certificate:
    """Add the training-set `claims`, the test error, and the bounds for classes and other predictors."""
    loss = assessment.terms.loss
    if (trained := assessment.on_training) is not None:
        bounds = [
            BoundRow(each.bound.name, each.bound.title, _at_most(each, loss), each.delta, each.reason)
            for each in claims
        ]
        certificate = replace(
            certificate, training_rows=trained.rows, training_errors=_total(trained), training_bounds=bounds
        )
    if (tested := assessment.on_test) is not None:
        certificate = replace(certificate, test_error=_total(tested) / tested.rows, test_rows=tested.rows)
    classes = [
        {
            "label": label,
            "rows": scored.rows,
            "errors": _total(scored),
            "delta": claim.delta,
            "upper": _at_most(claim, loss),
        }
        for label, (scored, claim) in assessment.classes.items()
    ]
    others = [
        {"bound": claim.bound.name, "predictor": predictor, "upper": _at_most(claim, loss)}
        for predictor, claim in assessment.other_predictors.items()
    ]
    return replace(certificate, classes=classes or None, other_predictors=others or None)


def _best_training_claim(claims: list[Claim], name: str) -> Claim:
    if claims and claims[0].upper is not None:
        return claims[0]
    if refuted := [each for each in claims if each.refuted]:
        return refuted[0]
    cause = f", since {SCALED}" if any(each.reason == SCALED for each in claims) else ""
    raise InputError(NO_BOUND.format(name, cause))
