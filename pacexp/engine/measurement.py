"""The job that most studies run: fit the learners, and measure their risks, facts and bounds."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.fields import set_fields
from pacexp._core.schema import BASELINES, Column
from pacexp.bounds.declaration import Bound, to_numpy
from pacexp.distributions.base import Distribution, Nodes
from pacexp.engine.audit import audited_facts, error_facts
from pacexp.engine.chunks import Job, Measured
from pacexp.engine.kept_models import KeptModels, bytes_per_trial, chunk_arrays
from pacexp.engine.sampling import Source
from pacexp.engine.tables import Point
from pacexp.facts import VOCABULARY, Facts, Unavailable, suggestion
from pacexp.learners.base import Fit, Learner, Samples, fit_all
from pacexp.losses import Loss
from pacexp.measures.model_facts import declared_facts, facts_of_fit
from pacexp.measures.risk import scores_of, true_risks
from pacexp.store.models import FILE_COLUMN, TABLE

DEFAULT_TEST_SIZE = 10_000

_RISKS = ("empirical_risk", "test_risk", "bayes_risk", "bayes_risk_error")


def known_facts(source: Source, learner: Learner, m: int, delta: float = 0.05) -> Facts:
    """Return the facts that the distribution and the learner state before any sample is drawn."""
    learner.require_task(source.task)
    setting = {"m": m, "delta": delta, "dim": source.dim, "task": source.task}
    objects = {"distribution": source.distribution, "learner": learner}
    stated = source.distribution.facts() | learner.facts(m, source.dim, source.task)
    return declared_facts(Facts(objects | stated | setting))


def observed_facts(known: Facts, fit: Fit, samples: Samples, train_scores: Tensor, **more: Any) -> Facts:
    """Return the known facts together with those observed in the samples, the fit and its model."""
    known, of_fit = facts_of_fit(known, fit, train_scores, samples.y)
    given = {"x": samples.x, "y": samples.y, "seeds": samples.seeds, "train_scores": train_scores}
    given |= {"model": fit.model, "converged": fit.converged}
    # A subclass that overrides training may break what its parent's fit reports, so bounds may not read it.
    reason = known.get("retrained")
    withheld = {name: Unavailable(reason) for name in fit.facts if reason and name in VOCABULARY}
    return known.observe(of_fit | withheld | given | more)


@dataclass(frozen=True)
class Measurement(Job):
    """Measures each learner's risks under `losses`, the facts in `record`, and the bounds.

    With `keep_models`, each chunk returns its trained models as `sums`, which a resumed run finds again.
    `known` holds each learner's known facts. They are derived here, once for all chunks, unless given.
    """

    losses: Sequence[Loss]
    _: KW_ONLY
    bounds: Sequence[Bound] = ()
    delta: float = 0.05
    record: Sequence[str] = ()
    test_size: int | None = None
    keep_models: bool = False
    known: Sequence[Facts] = ()

    def __post_init__(self) -> None:
        if not self.known:
            set_fields(
                self, known=[known_facts(self.source, each, self.m, self.delta) for each in self.learners]
            )
        for known in self.known:
            for loss in self.losses:
                for name in ("bayes_risk", *self.record):
                    known.under(loss).prepare([name])
            for bound in self.bounds:
                if bound.measured_loss in self.losses:
                    known.under(bound.measured_loss).prepare([*bound.reads, audited_facts(bound)[-1]])

    def measure(self, samples: Samples, truth: Distribution) -> Measured:
        measured, models = Measured([], {}), []
        for fit, facts in self._fit(samples, truth):
            models.append(fit.model)
            columns = self._risk_columns(facts) | {Column("converged"): fit.converged}
            columns |= {Column(name): value for name, value in fit.facts.items() if value.ndim == 1}
            for bound in self.bounds:
                columns |= self._bound_columns(bound, facts, columns)
            measured.columns.append({column: np.asarray(to_numpy(each)) for column, each in columns.items()})
        return Measured(measured.columns, chunk_arrays(models)) if self.keep_models else measured

    def add_sums(self, totals: Any, sums: dict[str, np.ndarray]) -> Any:
        return (totals or KeptModels()).add(sums) if self.keep_models else None

    def _fit(self, samples: Samples, truth: Distribution) -> Iterator[tuple[Fit, Facts]]:
        """Fit every learner, and yield each fit with all its facts, the true risks among them."""
        fits = fit_all(self.learners, samples)
        models, exact = [fit.model for fit in fits], truth if self.test_size is None else None
        risks = true_risks(
            models, self.losses, samples.task, exact, lambda: self._test_points(truth), samples.x.device
        )
        for fit, known, scores, own in zip(
            fits, self.known, scores_of(models, samples.x), risks, strict=True
        ):
            yield fit, observed_facts(known, fit, samples, scores, truth=truth, test_risks=own)

    def _test_points(self, truth: Distribution) -> Nodes:
        """Return the points on which a risk without a closed form is measured."""
        # A regression's nodes have the targets' mean and variance, which determine only the squared loss.
        suitable = self.source.task.classes or truth.pool_size or all(loss.shipped for loss in self.losses)
        nodes = truth.nodes() if self.test_size is None and suitable else None
        return nodes or self.source.test_sample(self.test_size or DEFAULT_TEST_SIZE)

    def _risk_columns(self, facts: Facts) -> dict[Column, Any]:
        """Return the risks under each loss, and the facts in `record` under the first loss."""
        columns: dict[Column, Any] = {}
        for loss in self.losses:
            risk = facts["test_risks"][loss.name]
            if risk.value.isnan().any():
                raise InputError(f"{facts['learner'].label} gave a model whose {loss.name} risk is NaN")
            names = [*_RISKS, *facts["distribution"].recorded]
            names += self.record if loss == self.losses[0] else []
            values = {name: facts.under(loss).get(name) for name in names}
            values |= {"test_risk_error": risk.error, "test_risk_method": risk.method}
            columns |= {Column(name, loss.name): value for name, value in values.items() if value is not None}
        return columns

    def _bound_columns(self, bound: Bound, facts: Facts, present: dict[Column, Any]) -> dict[Column, Any]:
        """Return the bound's values and what its audit will need, or else the reason it does not apply."""
        facts = facts.under(bound.measured_loss)
        try:
            if bound.measured_loss not in self.losses:
                raise NotApplicable(f"speaks of the {bound.loss} loss, which this run does not measure")
            value = bound.evaluate(facts)
            *preferred, last = audited_facts(bound)
            audited = next((name for name in preferred if facts.get(name) is not None), last)
            measured = facts[audited]
        except NotApplicable as refusal:
            return {bound.column("reason"): str(refusal)}
        if value.shape not in ((), (len(facts["train_scores"]),)):
            raise InputError(f"the bound {bound.name} must give one number a trial, not shape {value.shape}")
        columns = {} if Column(audited) in present else {Column(audited, bound.loss): measured}
        errors = {Column(name, bound.loss): facts.get(name) for name in error_facts(bound)}
        columns |= {column: error for column, error in errors.items() if error is not None}
        if BASELINES.get(bound.quantity):
            columns[bound.column("slack")] = value
        return columns | {bound.column("bound"): bound.on_risk(facts, value)}

    def complete_point(self, point: Point, position: int, totals: Any) -> Point:
        if self.keep_models:
            name, content = totals.file(position)
            point = replace(point, tables={TABLE: {FILE_COLUMN: name}}, model_files={name: content})
        dependence = "they share a pool's rows" if self.source.distribution.pool_size else ""
        return replace(
            point, loss=self.losses[0].name, bounds=self.bounds, delta=self.delta, dependence=dependence
        )

    @property
    def cpu_chunk_bytes(self) -> int:
        """Double the chunks of a job with bounds, which spend about ten milliseconds of each in Python."""
        return super().cpu_chunk_bytes * (2 if self.bounds else 1)

    @property
    def parameters(self) -> tuple[Any, ...]:
        losses = [loss.name if loss.shipped else loss for loss in self.losses]
        bounds = [each.name for each in self.bounds]
        return losses, bounds, list(self.record), self.test_size, self.delta, self.keep_models


@torch.no_grad()
def estimate_model_bytes(jobs: Sequence[Measurement], device: torch.device) -> int:
    """Estimate the size of all the jobs' models, and refuse a model that cannot be saved.

    Each learner is fitted once at its least m and once at its largest, and sizes between are interpolated.
    """
    curves: dict[int, list[Measurement]] = {}
    for job in jobs:
        curves.setdefault(id(job.variants), []).append(job)
    total = 0.0
    for curve in curves.values():
        ends = {}
        for job in {each.m: each for each in (curve[0], curve[-1])}.values():
            fits = fit_all(job.learners, job.source.draw(job.m, 0, 1, device)[0])
            ends[job.m] = sum(bytes_per_trial(fit.model) for fit in fits)
        total += sum(job.trials * np.interp(job.m, list(ends), list(ends.values())) for job in curve)
    return int(total)


@torch.no_grad()
def require_recordable(names: Sequence[str], jobs: Sequence[Measurement], device: torch.device) -> None:
    """Refuse, before the run, each named fact that would have a value at no point, unless it ends in "?".

    Only a fit can tell whether an observed fact has a value, so one trial of each job is fitted until
    every name has one. The first job nearly always settles it.
    """
    for name in (each.removesuffix("?") for each in names):
        if name not in VOCABULARY and all(known.get(name) is None for job in jobs for known in job.known):
            raise InputError(f"record: there is no fact named {name!r}{suggestion(name)}")
    reasons = {name: "" for name in names if not name.endswith("?")}
    for job in jobs:
        candidates = job.known
        if any(job.known[0].is_observed(name) for name in reasons):
            candidates = [facts for _, facts in job._fit(*job.source.draw(job.m, 0, 1, device))]
        for facts in candidates:
            for name in list(reasons):
                try:
                    _require_one_value(name, facts.under(job.losses[0]))
                    del reasons[name]
                except NotApplicable as refusal:
                    reasons[name] = reasons[name] or str(refusal)
    for name, reason in reasons.items():
        raise InputError(f"record: {name} has no value in this run: {reason}")


def _require_one_value(name: str, facts: Facts) -> None:
    """Check that a fact of a single trial fits in one cell of a table."""
    value, shapes = facts[name], [(), (1,)] if facts.is_observed(name) else [()]
    if not isinstance(value, Real | str) and not (
        isinstance(value, Tensor | np.ndarray) and value.shape in shapes
    ):
        raise InputError(f"record: {name} is not one number for each trial, so no column can hold it")
