"""Train each learner on the training rows of a split, and assess its predictor."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from pacexp._core.errors import InputError
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inheritance import is_ours
from pacexp._core.resources import require_memory
from pacexp._core.seeding import seeds
from pacexp._core.wording import counted
from pacexp.backends.table import without_kernels
from pacexp.bounds.held_out import REFERENCE_SHARE
from pacexp.certificates.adapter import OutputSpec, as_model
from pacexp.certificates.assessment import SAME_ROWS, Claim, assess
from pacexp.certificates.certificate import NO_BOUND, Certificate, certificate_of, labelled_only
from pacexp.certificates.disagreement import Reference, cover
from pacexp.certificates.premises import Premises, check_premises, refutation
from pacexp.certificates.preparation import Prepared, Split, prepare_as_given, prepare_table
from pacexp.certificates.terms import Terms
from pacexp.certificates.trained_model import LabelledInputs, TrainedModel
from pacexp.certificates.training import Training
from pacexp.certificates.user_data import UserData
from pacexp.data.dependence import SCALED
from pacexp.data.examples import Examples, Labels
from pacexp.data.given import given_examples, read_unlabelled
from pacexp.data.predictor import Predictor
from pacexp.engine.devices import Work
from pacexp.engine.options import RunOptions, allows_kernels, device_of, monitor_of, with_chosen_device
from pacexp.learners.base import Fit, Learner, Samples, fit_all
from pacexp.learners.wrapper import UNSEEN, CertifyingWrapper
from pacexp.losses import ZERO_ONE
from pacexp.tasks import Task, as_examples

_FIXED = "the learner, its settings, the seed and δ were fixed before the {} rows were seen"
_FORMAT = "the file's format (which columns are text, and which labels there are) is taken as given"


class Certified(NamedTuple):
    """A learner's predictor with its certificate, and the split that it came from."""

    certificate: Certificate
    predictor: Predictor
    split: Split
    notes: list[str]
    #: The predictor that the disagreement bound compared it with, if any.
    reference: Predictor | None = None


class _Setup(NamedTuple):
    """A learner that is ready to train, with the examples in its form, and its sample on its device."""

    learner: Learner
    prepared: Prepared
    samples: Samples


@dataclass(frozen=True)
class Certifier:
    """Trains and certifies learners on one split of the user's data."""

    data: UserData
    labels: Labels
    split: Split
    seed: int
    test: tuple[Any, Any] | None
    options: RunOptions

    def certify_each(
        self, learners: dict[str, Learner], terms: Terms, unlabelled: Any
    ) -> dict[str, Certified]:
        """Certify each of J learners at δ/J. With `unlabelled` inputs, each is then trained on all rows."""
        setups = {name: self._set_up(each) for name, each in learners.items()}
        delta, monitor = terms.budget.among(len(learners)).delta, monitor_of(self.options)
        if unlabelled is None:
            monitor.begin(len(learners))
            return {name: self._certify(each, terms.at(delta)) for name, each in setups.items()}

        unlabelled = read_unlabelled(unlabelled)
        # Inputs of the wrong form are refused before any training.
        for each in setups.values():
            each.prepared.predictor.inputs(unlabelled)
        monitor.begin(2 * len(learners))
        reference_terms = terms.at(delta * REFERENCE_SHARE)
        references = {name: self._certify(each, reference_terms) for name, each in setups.items()}
        return {
            name: self._certify_on_all_rows(learner, references[name], unlabelled, delta)
            for name, learner in learners.items()
        }

    def _set_up(self, learner: Learner, needs_bound: bool = True) -> _Setup:
        """Prepare a learner's sample, and refuse what can be refused before any training."""
        given = self.data.as_given_to(learner, self.split.train, self._premises.held_out_scaled)
        prepared = self._preprocessed if given is None else prepare_as_given(given, self.labels)
        self._premises_for(prepared).require_unscaled_held_out()
        task = Task(len(self.labels.values))
        form, x = prepared.flat(self.split.train)
        x, y, _ = as_examples(x, self._training_truth, task)
        learner = learner.for_inputs(form)
        m, dim = x.shape
        unbounded = is_ours(type(learner)) and not learner.facts(m, dim, task)
        if needs_bound and unbounded and not len(self.split.held_out):
            raise InputError(NO_BOUND.format(learner.label, ""))
        # One fit runs here, whatever cluster is named.
        device = device_of(with_chosen_device(self.options | {"scheduler": None}, [Work([learner], m, dim)]))
        require_memory(f"{learner.label} on {counted(m, 'row')}", learner.trial_bytes(m, dim), device)
        samples = Samples(x[None].to(device), y[None].to(device), task, seeds(0, 1, self.seed, "learner", m))
        return _Setup(learner, prepared, samples)

    @torch.no_grad()
    def _certify(self, setup: _Setup, terms: Terms) -> Certified:
        """Train the learner, and assess its predictor."""
        learner, prepared, samples = setup
        split = self.split
        fit, predictor, model = self._train(setup)
        training = Training.of_fit(learner, fit, samples, self._training_truth, prepared.enclosing)
        held_out = None
        if len(split.held_out):
            held_out = LabelledInputs(
                prepared.inputs(split.held_out), self._examples.target.iloc[split.held_out]
            )
        elif training.held_out is not None:
            split = Split(split.train[training.held_out], split.reserved, split.train[~training.held_out])
        premises, test = self._premises_for(prepared), self._test_for(predictor)
        assessment = assess(model, terms, premises, training=training, held_out=held_out, test=test)
        monitor_of(self.options).advance(1, learner.label)

        assumptions = [_FORMAT, _FIXED.format("held-out" if len(split.held_out) else "training")]
        if training.guarantee:
            assumptions += training.guarantee.assumptions
        elif learner.takes_as_given([]):
            assumptions.append(UNSEEN)  # Only a user's own code takes a plain list, and it may be pretrained.
        assumptions += labelled_only(self._examples.unlabelled)
        what = training.guarantee.predictor if training.guarantee else repr(learner)
        covered = self._described(what, predictor, len(split.train))
        certificate = certificate_of(assessment, learner.label, covered, assumptions, training.held_out)
        certificate = replace(certificate, details=prepared.details | self._details(fit, predictor))
        notes = [*prepared.notes, *premises.notes(), *_withheld_notes(assessment.training)]
        return Certified(certificate, predictor, split, notes)

    @torch.no_grad()
    def _certify_on_all_rows(
        self, learner: Learner, first: Certified, unlabelled: Any, delta: float
    ) -> Certified:
        """Train the learner on all the rows, and cover that model by its disagreement with the `first`."""
        if isinstance(learner, CertifyingWrapper):
            learner = learner.learner
        reference = Reference(first.certificate, first.predictor)
        # A user's training code might overwrite its earlier model.
        expected = reference.predictions(unlabelled)
        whole = self
        if len(self.split.held_out):
            rows = np.arange(len(self._examples.target))
            whole = replace(self, split=Split(self.split.held_out, reserved=rows[:0], train=rows))
        setup = whole._set_up(learner, needs_bound=False)
        _, predictor, model = whole._train(setup)
        covered = self._described(repr(setup.learner), predictor, len(whole.split.train))
        inputs = predictor.inputs(unlabelled)
        certificate = cover(model, inputs, covered, reference, unlabelled, delta, self.data.copies, expected)
        test = self._test_for(predictor)
        if test is not None and certificate.upper is not None:
            scored = model.score(test, ZERO_ONE)
            certificate = replace(certificate, test_error=float(scored.losses.mean()), test_rows=scored.rows)
            if reason := refutation(np.asarray(certificate.upper), scored, ZERO_ONE, "test"):
                certificate = replace(certificate, upper=None, withdrawn=reason)
        monitor_of(self.options).advance(1, setup.learner.label)
        return Certified(certificate, predictor, first.split, first.notes, first.predictor)

    def _train(self, setup: _Setup) -> tuple[Fit, Predictor, TrainedModel]:
        """Return the fit, the predictor to save, and that predictor as the assessment takes it."""
        learner, prepared, samples = setup
        with nullcontext() if allows_kernels(self.options) else without_kernels():
            fit = fit_all([learner], samples)[0]
        seen = self._fingerprints(prepared)
        predictor = replace(prepared.predictor, model=fit.model[0].cpu(), seen=seen)
        screened, targets = self.data.screened, self._examples.target
        model = as_model(predictor, None, targets, OutputSpec())
        if not predictor.preprocessing.steps and (screened.identifiers or screened.ordering):
            screened.require_no_leak(model, prepared.inputs(np.arange(len(targets))))
        return fit, predictor, model

    def _fingerprints(self, prepared: Prepared) -> dict[str, np.ndarray]:
        """Return what a saved predictor keeps of its rows and subjects, by which it knows them again."""
        trained, screened = np.sort(self.split.seen), self.data.screened
        parts = {"trained_rows": trained, "held_out_rows": np.setdiff1d(self.split.held_out, trained)}
        seen = {name: fingerprints(prepared.inputs(rows)) for name, rows in parts.items() if len(rows)}
        if screened.subjects is not None:
            seen["trained_subjects"] = np.unique(screened.subject_prints[trained])
        return seen

    @property
    def _examples(self) -> Examples:
        return self.data.screened.examples

    @property
    def _training_truth(self) -> np.ndarray:
        return self.labels.encode(self._examples.target.iloc[self.split.train])

    @cached_property
    def _preprocessed(self) -> Prepared:
        return prepare_table(self.data.screened, self.labels, self.split, self.data.scales, self.data.reading)

    @cached_property
    def _premises(self) -> Premises:
        screened = self.data.screened
        training, held_out = screened.sample(self.split.seen), screened.sample(self.split.held_out)
        return check_premises(training, held_out, copies=self.data.copies, split_here=True)

    def _premises_for(self, prepared: Prepared) -> Premises:
        if prepared.rescaled:
            return replace(self._premises, scaled=False, held_out_scaled=False)
        return self._premises

    def _test_for(self, predictor: Predictor) -> LabelledInputs | None:
        if self.test is None:
            return None
        x, y = self.test
        inputs = predictor.inputs(x)
        return LabelledInputs(inputs, given_examples(inputs, y, self.data.reading).target)

    def _described(self, what: str, predictor: Predictor, rows: int) -> str:
        if predictor.preprocessing.steps:
            what += " with its preprocessing"
        return (
            f"{what}, as trained on {counted(rows, 'row')} of {self._examples.source} with seed {self.seed}"
        )

    def _details(self, fit: Fit, predictor: Predictor) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "converged": bool(fit.converged.all()),
            "fit": {name: value.item() for name, value in fit.facts.items() if value.ndim == 1},
            "rows": len(self._examples.target),
            "source": self._examples.source,
            "target": predictor.target,
            "labels": list(self.labels.values),
            "reserved_rows": len(self.split.reserved),
            "duplicates_across_split": self._premises.duplicates_across_split,
        }


def _withheld_notes(claims: list[Claim]) -> list[str]:
    """Name the bounds that would apply, but for a premise that these rows break."""
    reasons = dict.fromkeys(
        each.reason for each in claims if each.refuted or each.reason in (SAME_ROWS, SCALED)
    )
    notes = []
    for reason in reasons:
        names = ", ".join(each.bound.name for each in claims if each.reason == reason)
        notes.append(f"Not given: {names}, since {reason}.")
    return notes
