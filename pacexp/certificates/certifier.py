"""Train one learner on the training rows of a split, and assess its predictor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from pacexp._core.errors import InputError
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import as_array, is_array, is_sparse, take_rows
from pacexp._core.resources import require_memory
from pacexp._core.seeding import seeds
from pacexp._core.wording import counted, listed
from pacexp.certificates.adapter import Outputs, as_model
from pacexp.certificates.assessment import SAME_ROWS, Part, assess
from pacexp.certificates.certificate import NO_BOUND, Certificate, certificate_of, labelled_only
from pacexp.certificates.premises import SCALED, Premises, check_premises, require_no_use_of_identifiers
from pacexp.certificates.preparation import Prepared, Split, prepare_as_given, prepare_table
from pacexp.certificates.rows import Rows
from pacexp.certificates.statement import id_note
from pacexp.certificates.terms import Terms
from pacexp.certificates.training import Training
from pacexp.data.examples import Labels, read_examples, read_foreign_examples
from pacexp.data.given import given_examples
from pacexp.data.predictor import Predictor
from pacexp.data.reading.options import ReadOptions
from pacexp.engine.devices import Work
from pacexp.engine.options import RunOptions, device_of, monitor_of, with_chosen_device
from pacexp.learners.base import Learner, Samples, fit_all
from pacexp.learners.wrapper import UNSEEN
from pacexp.tasks import Task, as_examples

_FIXED = "the learner, its settings, the seed and δ were fixed before the {} rows were seen"
_FORMAT = "the file's format (which columns are text, and which labels there are) is taken as given"


class Certified(NamedTuple):
    certificate: Certificate
    predictor: Predictor
    split: Split
    notes: list[str]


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

    @cached_property
    def _table(self) -> Prepared:
        examples, ids = replace(self.rows.examples, features=self.rows.compared), self.rows.identifiers
        if not isinstance(examples.features, pd.DataFrame):
            matrix = as_array(examples.features) if is_array(examples.features) else examples.features
            table = read_examples(matrix, np.zeros(len(examples.target)), self.reading)
            examples = replace(examples, features=table.features, columns=table.columns)
        prepared = prepare_table(examples, self.labels, self.split, self.scale, self.reading)
        left_out = [
            f"Left out, since they identify the rows and could give away the labels: {listed(ids)}."
        ] * bool(ids)
        notes = [*prepared.notes, *left_out, *id_note(prepared.details["id_like_columns"])]
        return replace(
            prepared,
            notes=notes,
            details=prepared.details | {"id_like_columns": [*ids, *prepared.details["id_like_columns"]]},
        )

    def _prepared(self, learner: Learner) -> Prepared:
        examples = self.rows.examples
        if not isinstance(examples.features, pd.DataFrame):
            as_table = is_matrix(examples.features) and not learner.takes_as_given(examples.features)
            return self._table if as_table else prepare_as_given(examples, self.labels)
        if learner.takes_as_given(take_rows(examples.features, self.split.train)):
            frame = self.read(read_foreign_examples).examples.features
            if len(frame) == len(examples.target):
                return prepare_as_given(replace(examples, features=frame), self.labels)
        return self._table

    def checked(self, learner: Learner) -> tuple[Learner, Prepared, Samples]:
        """Prepare a learner's sample, and refuse what can be refused before any training."""
        prepared, task = self._prepared(learner), Task(len(self.labels.values))
        form, x = prepared.flat(self.split.train)
        x, y, _ = as_examples(x, self.labels.encode(self.rows.examples.target.iloc[self.split.train]), task)
        learner, (m, dim) = learner.for_inputs(form), x.shape
        if not len(self.split.held_out) and not learner.facts(m, dim, task) and self.terms.bounds == "all":
            raise InputError(NO_BOUND.format(learner.label, ""))
        # One fit runs here, whatever cluster is named.
        device = device_of(with_chosen_device(self.options | {"scheduler": None}, [Work([learner], m, dim)]))
        require_memory(f"{learner.label} on {counted(m, 'row')}", learner.trial_bytes(m, dim), device)
        return (
            learner,
            prepared,
            Samples(x[None].to(device), y[None].to(device), task, seeds(0, 1, self.seed, "learner", m)),
        )

    @torch.no_grad()
    def certify(self, learner: Learner, prepared: Prepared, samples: Samples) -> Certified:
        split, examples, targets = self.split, self.rows.examples, self.rows.examples.target
        (fit,) = fit_all([learner], samples)
        training = Training.of_fit(
            learner, fit, samples, self.labels.encode(targets.iloc[split.train]), prepared.enclosing
        )
        seen = np.sort(np.concatenate([split.train, split.reserved]))
        predictor = replace(
            prepared.predictor, model=fit.model[0].cpu(), trained_on=fingerprints(prepared.inputs(seen))
        )
        model = as_model(predictor, None, targets, Outputs())
        held_out = (
            Part(prepared.inputs(split.held_out), targets.iloc[split.held_out])
            if len(split.held_out)
            else None
        )
        if self.rows.identifiers:
            require_no_use_of_identifiers(model, prepared.inputs(np.arange(len(targets))))
        test = None
        if self.test is not None:
            test = Part(
                x := predictor.inputs(self.test[0]), given_examples(x, self.test[1], self.reading).target
            )
        assessment = assess(
            model, self.terms, self._premises, training=training, held_out=held_out, test=test
        )
        monitor_of(self.options).advance(1, learner.label)

        if held_out is None and training.held_out is not None:
            split = Split(split.train[training.held_out], split.reserved, split.train[~training.held_out])
        guarantee, tabled = training.guarantee, bool(predictor.preprocessing.steps)
        covered = (guarantee.predictor if guarantee else repr(learner)) + " with its preprocessing" * tabled
        covered += (
            f", as trained on {counted(len(split.train), 'row')} of {examples.source} with seed {self.seed}"
        )
        pretrained = [UNSEEN] if learner.takes_as_given([]) else []
        assumptions = [_FORMAT, _FIXED.format("held-out" if len(split.held_out) else "training")]
        assumptions += [
            *(guarantee.assumptions if guarantee else pretrained),
            *labelled_only(examples.unlabelled),
        ]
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
        notes = [*prepared.notes, *self._premises.notes()]
        for reason in dict.fromkeys(
            each.reason for each in assessment.training if each.refuted or each.reason in (SAME_ROWS, SCALED)
        ):
            names = [each.bound.name for each in assessment.training if each.reason == reason]
            notes.append(f"Not given: {', '.join(names)}, since {reason}.")
        return Certified(replace(certificate, details=details), predictor, split, notes)


def is_matrix(inputs: Any) -> bool:
    return is_sparse(inputs) or (is_array(inputs) and inputs.ndim <= 2)
