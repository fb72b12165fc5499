"""Extend a reference model's certificate to the model that is shipped, by unlabelled inputs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.inputs import take_rows
from pacexp._core.wording import counted
from pacexp.bounds.held_out import REFERENCE_SHARE, disagreement_bound
from pacexp.bounds.inversions import clopper_pearson_upper
from pacexp.certificates.certificate import Certificate
from pacexp.certificates.premises import Sample, check_premises
from pacexp.certificates.trained_model import TrainedModel
from pacexp.data.dependence import first_of_each_input
from pacexp.data.predictor import Predictor

TITLE = "disagreement, with unlabelled inputs"
_ASSUMPTIONS = [
    "the unlabelled inputs are independent draws from it too, and neither model depends on them",
    "the reference model was not distilled from the covered model, nor started from its weights",
]


@dataclass(frozen=True)
class Reference:
    """A certified predictor, against which another model is compared."""

    certificate: Certificate
    predictor: Predictor

    def predictions(self, unlabelled: Any) -> pd.Series:
        return pd.Series(self.predictor.predict(unlabelled))

    def at(self, delta: float) -> "Reference":
        """Return the reference with a certificate that leaves a part of δ for the unlabelled inputs."""
        certificate, part = self.certificate, REFERENCE_SHARE * delta
        if certificate.loss != "zero_one" or certificate.subjects is not None or certificate.reference:
            raise InputError("reference must be a certificate of an error rate, without groups or unlabelled")
        if certificate.upper is None:
            raise InputError(f"reference: its certificate was withdrawn, since {certificate.withdrawn}")
        if certificate.by_training_bound:
            if certificate.delta >= delta:
                raise InputError(
                    f"delta must exceed {certificate.delta:g}, which the reference's bound spends"
                )
            return self
        each_learner = part / max(1, len(certificate.learners or []))
        limit = float(clopper_pearson_upper(certificate.errors, certificate.n, each_learner))
        upper = min(1.0, limit + certificate.raised_by)
        return replace(self, certificate=replace(certificate, upper=upper, delta=part))


def cover(
    model: TrainedModel,
    inputs: Any,
    covered: str,
    reference: Reference,
    unlabelled: Any,
    delta: float,
    copies: str,
    expected: pd.Series | None = None,
) -> Certificate:
    """Bound the risk of `model` by the reference's, plus the rate at which the two differ.

    `inputs` is `unlabelled` as the model takes it. The comparison spends what the reference leaves of δ.
    `expected` holds the reference's predictions, if they were taken before the model was trained.
    """
    predictor, theirs = reference.predictor, reference.certificate
    if theirs.upper is None:
        return theirs
    own_inputs = predictor.inputs(unlabelled)
    if expected is None:
        expected = reference.predictions(unlabelled)
    differ = ~model.agrees(inputs, expected)
    if copies == "drop":
        first = first_of_each_input(own_inputs)
        own_inputs, differ = take_rows(own_inputs, first), differ[first]
    rows, remaining = len(differ), delta - theirs.delta
    if_independent = float(disagreement_bound(theirs.upper - theirs.raised_by, differ.sum(), rows, remaining))
    sample = Sample.of(own_inputs)
    # A model may have memorised the label of an input that it was trained on.
    if copies != "independent":
        differ |= np.isin(sample.prints, predictor.labelled_rows)
    count = int(differ.sum())
    share = check_premises(held_out=sample, copies=copies).held_out_share
    upper = min(1.0, float(disagreement_bound(theirs.upper, count, rows, remaining)) + share)
    return replace(
        theirs,
        upper=upper,
        title=TITLE,
        method=f"disagreement on {counted(rows, 'unlabelled input')} with a reference model",
        predictor=covered,
        assumptions=[*theirs.assumptions, *_ASSUMPTIONS],
        delta=delta,
        raised_by=upper - if_independent,
        upper_if_independent=if_independent if if_independent < upper else None,
        reference={
            "predictor": theirs.predictor,
            "title": theirs.title,
            "upper": theirs.upper,
            "delta": theirs.delta,
            "test_error": theirs.test_error,
        },
        disagreements=count,
        unlabelled_rows=rows,
        training_bounds=None,
        learners=None,
        classes=None,
        other_predictors=None,
        test_error=None,
        test_rows=None,
    )
