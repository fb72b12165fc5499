"""Train one learner on the training rows of a split, and assess its predictor."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from pacexp._core.errors import InputError
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inheritance import is_ours
from pacexp._core.inputs import as_array, is_array, is_sparse, take_rows
from pacexp._core.resources import require_memory
from pacexp._core.seeding import seeds
from pacexp._core.wording import counted
from pacexp.backends.table import without_kernels
from pacexp.certificates.adapter import Outputs, as_model
from pacexp.certificates.assessment import SAME_ROWS, Claim, Part, assess
from pacexp.certificates.certificate import NO_BOUND, Certificate, certificate_of, labelled_only
from pacexp.certificates.disagreement import Reference, cover
from pacexp.certificates.premises import (
    HELD_OUT_SCALED,
    Premises,
    check_premises,
    refutation,
    suspect_columns_error,
)
from pacexp.certificates.preparation import Prepared, Split, prepare_as_given, prepare_table
from pacexp.certificates.rows import Rows
from pacexp.certificates.statement import id_note
from pacexp.certificates.terms import Terms
from pacexp.certificates.trained_model import TrainedModel
from pacexp.certificates.training import Training
from pacexp.data.dependence import SCALED, left_out_note
from pacexp.data.examples import Labels, read_examples, read_foreign_examples
from pacexp.data.given import given_examples
from pacexp.data.predictor import Predictor
from pacexp.data.reading.options import ReadOptions
from pacexp.engine.devices import Work
from pacexp.engine.options import RunOptions, allows_kernels, device_of, monitor_of, with_chosen_device
from pacexp.learners.base import Fit, Learner, Samples, fit_all
from pacexp.learners.wrapper import UNSEEN
from pacexp.tasks import Task, as_examples

_FIXED = "the learner, its settings, the seed and δ were fixed before the {} rows were seen"
_FORMAT = "the file's format (which columns are text, and which labels there are) is taken as given"


class Certified(NamedTuple):
    certificate: Certificate
    predictor: Predictor
    split: Split
    notes: list[str]
    #: The predictor that the disagreement bound compared it with, if any.
    reference: Predictor | None = None


@dataclass(frozen=True)
class Certifier:
    """Trains and certifies each learner on one split. `read` reads the rows again with another reader."""

    rows: Rows
    read: Callable[[Callable[..., Any]], Rows]
    labels: Labels
    split: Split
    seed: int
    terms: Terms
    copies: str
    scale: bool
    reading: ReadOptions
    test: tuple[Any, Any] | None
    options: RunOptions

    @cached_property
    def _premises(self) -> Premises:
        parts = np.concatenate([self.split.train, self.split.reserved]), self.split.held_out
        training, held_out = (take_rows(self.rows.compared, each) if len(each) else None for each in parts)
        subjects = (
            None
            if self.rows.subjects is None
            else (self.rows.subjects[parts[0]], self.rows.subjects[parts[1]])
        )
        return check_premises(training, held_out, copies=self.copies, subjects=subjects, split_here=True)

    def _premises_for(self, prepared: Prepared) -> Premises:
        return (
            replace(self._premises, scaled=False, held_out_scaled=False)
            if prepared.rescaled
            else self._premises
        )

    @cached_property
    def _table(self) -> Prepared:
        rows, examples = self.rows, self.rows.examples
        if rows.ordering:
            raise suspect_columns_error(rows.ordering, ids=False)
        features, ids = examples.features, rows.identifiers
        if not isinstance(features, pd.DataFrame):
            table = read_examples(
                as_array(features) if is_array(features) else features, examples.target, self.reading
            )
            features, ids = table.features, [table.columns[position] for position in ids]
            examples = replace(examples, columns=table.columns)
        examples = replace(examples, features=features.drop(columns=ids))
        prepared = prepare_table(examples, self.labels, self.split, self.scale, self.reading)
        suspects = prepared.details["id_like_columns"]
        notes = [*prepared.notes, *[left_out_note(ids)] * bool(ids), *id_note(suspects)]
        return replace(
            prepared, notes=notes, details=prepared.details | {"id_like_columns": [*ids, *suspects]}
        )

    def _prepared(self, learner: Learner) -> Prepared:
        examples = self.rows.examples
        if not isinstance(examples.features, pd.DataFrame):
            # Standardising on the training rows undoes any scaling that the held-out rows had a part in.
            rescale = self.scale and self._premises.held_out_scaled
            as_table = is_matrix(examples.features) and (
                rescale or not learner.takes_as_given(examples.features)
            )
            return self._table if as_table else prepare_as_given(examples, self.labels)
        if learner.takes_as_given(take_rows(examples.features, self.split.train)):
            frame = self.read(read_foreign_examples).examples.features
            if len(frame) == len(examples.target):
                return prepare_as_given(replace(examples, features=frame), self.labels)
        return self._table

    def checked(self, learner: Learner, needs_bound: bool = True) -> tuple[Learner, Prepared, Samples]:
        """Prepare a learner's sample, and refuse what can be refused before any training."""
        prepared, task = self._prepared(learner), Task(len(self.labels.values))
        if self._premises_for(prepared).held_out_scaled:
            raise InputError(f"there is no certificate, since {HELD_OUT_SCALED}")
        form, x = prepared.flat(self.split.train)
        x, y, _ = as_examples(x, self.labels.encode(self.rows.examples.target.iloc[self.split.train]), task)
        learner, (m, dim) = learner.for_inputs(form), x.shape
        unbounded = is_ours(type(learner)) and not learner.facts(m, dim, task)
        if needs_bound and unbounded and not len(self.split.held_out):
            raise InputError(NO_BOUND.format(learner.label, ""))
        # One fit runs here, whatever cluster is named.
        device = device_of(with_chosen_device(self.options | {"scheduler": None}, [Work([learner], m, dim)]))
        require_memory(f"{learner.label} on {counted(m, 'row')}", learner.trial_bytes(m, dim), device)
        return (
            learner,
            prepared,
            Samples(x[None].to(device), y[None].to(device), task, seeds(0, 1, self.seed, "learner", m)),
        )

    def _fit(self, learner: Learner, samples: Samples) -> Fit:
        with nullcontext() if allows_kernels(self.options) else without_kernels():
            return fit_all([learner], samples)[0]

    def _predictor(self, fit: Fit, prepared: Prepared) -> tuple[Predictor, TrainedModel]:
        split, rows = self.split, self.rows
        trained = np.sort(np.concatenate([split.train, split.reserved]))
        parts = {"trained_rows": trained, "held_out_rows": np.setdiff1d(split.held_out, trained)}
        seen = {name: fingerprints(prepared.inputs(each)) for name, each in parts.items() if len(each)}
        seen |= {} if rows.subjects is None else {"trained_subjects": np.unique(rows.subject_prints[trained])}
        predictor = replace(prepared.predictor, model=fit.model[0].cpu(), seen=seen)
        model = as_model(predictor, None, rows.examples.target, Outputs())
        if not predictor.preprocessing.steps and (rows.identifiers or rows.ordering):
            rows.require_no_leak(model, prepared.inputs(np.arange(len(rows.examples.target))))
        return predictor, model

    def _test_part(self, predictor: Predictor) -> Part | None:
        if self.test is None:
            return None
        return Part(
            inputs := predictor.inputs(self.test[0]),
            given_examples(inputs, self.test[1], self.reading).target,
        )

    def _described(self, what: str, predictor: Predictor, rows: int) -> str:
        what += " with its preprocessing" if predictor.preprocessing.steps else ""
        source = self.rows.examples.source
        return f"{what}, as trained on {counted(rows, 'row')} of {source} with seed {self.seed}"

    @torch.no_grad()
    def certify(self, learner: Learner, prepared: Prepared, samples: Samples) -> Certified:
        """Train the learner on what `checked` returned, and assess its predictor."""
        split, examples, targets = self.split, self.rows.examples, self.rows.examples.target
        fit = self._fit(learner, samples)
        predictor, model = self._predictor(fit, prepared)
        truth = self.labels.encode(targets.iloc[split.train])
        training, held_out = Training.of_fit(learner, fit, samples, truth, prepared.enclosing), None
        if len(split.held_out):
            held_out = Part(prepared.inputs(split.held_out), targets.iloc[split.held_out])
        elif training.held_out is not None:
            split = Split(split.train[training.held_out], split.reserved, split.train[~training.held_out])
        test = self._test_part(predictor)
        assessment = assess(
            model, self.terms, self._premises_for(prepared), training=training, held_out=held_out, test=test
        )
        monitor_of(self.options).advance(1, learner.label)

        guarantee = training.guarantee
        covered = self._described(
            guarantee.predictor if guarantee else repr(learner), predictor, len(split.train)
        )
        assumptions = [_FORMAT, _FIXED.format("held-out" if len(split.held_out) else "training")]
        assumptions += guarantee.assumptions if guarantee else [UNSEEN] * learner.takes_as_given([])
        assumptions += labelled_only(examples.unlabelled)
        certificate = certificate_of(assessment, learner.label, covered, assumptions, training.held_out)
        details = prepared.details | {
            "seed": self.seed,
            "converged": bool(fit.converged.all()),
            "fit": {name: value.item() for name, value in fit.facts.items() if value.ndim == 1},
            "rows": len(targets),
            "source": examples.source,
            "target": predictor.target,
            "labels": list(self.labels.values),
            "reserved_rows": len(split.reserved),
            "duplicates_across_split": self._premises.duplicates_across_split,
        }
        notes = [*prepared.notes, *self._premises.notes(), *_withheld_notes(assessment.training)]
        return Certified(replace(certificate, details=details), predictor, split, notes)

    @torch.no_grad()
    def ship(self, learner: Learner, reference: Certified, unlabelled: Any, delta: float) -> Certified:
        """Train the learner on all the rows, and cover that model by its disagreement with `reference`."""
        compared = Reference(reference.certificate, reference.predictor)
        # A user's training code might overwrite its earlier model.
        expected, rows = compared.predictions(unlabelled), np.arange(len(self.rows.examples.target))
        whole = (
            replace(self, split=Split(self.split.held_out, rows[:0], rows))
            if len(self.split.held_out)
            else self
        )
        learner, prepared, samples = whole.checked(learner, needs_bound=False)
        fit = self._fit(learner, samples)
        predictor, model = whole._predictor(fit, prepared)
        covered = self._described(repr(learner), predictor, samples.y.shape[1])
        certificate = cover(
            model, predictor.inputs(unlabelled), covered, compared, unlabelled, delta, self.copies, expected
        )
        if (test := self._test_part(predictor)) and certificate.upper is not None:
            scored = model.score(*test, self.terms.loss)
            certificate = replace(certificate, test_error=float(scored.losses.mean()), test_rows=scored.rows)
            if reason := refutation(np.asarray(certificate.upper), scored, self.terms.loss, "test"):
                certificate = replace(certificate, upper=None, withdrawn=reason)
        monitor_of(self.options).advance(1, learner.label)
        return Certified(certificate, predictor, reference.split, reference.notes, reference.predictor)


def _withheld_notes(claims: list[Claim]) -> list[str]:
    """Name the bounds that would apply, but for a premise that these rows break."""
    reasons = dict.fromkeys(
        each.reason for each in claims if each.refuted or each.reason in (SAME_ROWS, SCALED)
    )
    return [
        f"Not given: {', '.join(each.bound.name for each in claims if each.reason == reason)}, since "
        f"{reason}."
        for reason in reasons
    ]


def is_matrix(inputs: Any) -> bool:
    return is_sparse(inputs) or (is_array(inputs) and inputs.ndim <= 2)
