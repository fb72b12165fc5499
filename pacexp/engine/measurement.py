"""The job that most protocols run: fit the learners, and measure their risks, facts and bounds."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.fields import set_fields
from pacexp._core.schema import BASELINES, Column
from pacexp.bounds.declaration import Bound, to_numpy
from pacexp.distributions.base import Distribution, Nodes
from pacexp.engine.audit import audited_facts, doubt_facts
from pacexp.engine.jobs import Job, Measured
from pacexp.engine.sampling import Source
from pacexp.engine.tables import Point
from pacexp.facts import VOCABULARY, Facts, Unavailable, suggestion
from pacexp.learners.base import Fit, Learner, Samples, fit_all
from pacexp.losses import Loss
from pacexp.measures.risk import scores_of, true_risks

DEFAULT_TEST_SIZE = 10_000


def known_facts(source: Source, learner: Learner, m: int, delta: float = 0.05) -> Facts:
    learner.require_task(source.task)
    setting = {"m": m, "delta": delta, "dim": source.dim, "task": source.task}
    objects = {"distribution": source.distribution, "learner": learner}
    return Facts(source.distribution.facts() | learner.facts(m, source.dim, source.task) | setting | objects)


def observed_facts(known: Facts, fit: Fit, samples: Samples, train_scores: Tensor, **more: Any) -> Facts:
    given = {"x": samples.x, "y": samples.y, "seeds": samples.seeds, "train_scores": train_scores}
    given |= {"model": fit.model, "converged": fit.converged}
    reason = known.get("retrained")
    withheld = {name: Unavailable(reason) for name in fit.facts if reason and name in VOCABULARY}
    return known.observe(fit.facts | withheld | given | more)


@dataclass(frozen=True)
class Measurement(Job):
    """Each learner's risks under `losses`, the facts in `record`, and each bound or why it does not apply.

    `known` holds each learner's known facts, which are worked out here unless they are given.
    """

    losses: Sequence[Loss]
    _: KW_ONLY
    bounds: Sequence[Bound] = ()
    delta: float = 0.05
    record: Sequence[str] = ()
    test_size: int | None = None
    known: Sequence[Facts] = ()

    def __post_init__(self) -> None:
        if not self.known:
            set_fields(
                self, known=[known_facts(self.source, each, self.m, self.delta) for each in self.learners]
            )
        for name in self.record:
            if name not in VOCABULARY and all(known.get(name) is None for known in self.known):
                raise InputError(f"record: there is no fact named {name!r}{suggestion(name)}")
        for known in self.known:
            for loss in self.losses:
                for name in ("bayes_risk", *self.record):
                    known.under(loss).prepare([name])
            for bound in self.bounds:
                if bound.measured_loss in self.losses:
                    known.under(bound.measured_loss).prepare([*bound.reads, audited_facts(bound)[-1]])

    @property
    def identity(self) -> tuple[Any, ...]:
        losses = [loss.name if loss.shipped else loss for loss in self.losses]
        names = [each.name for each in self.bounds]
        return self.learners, losses, names, list(self.record), self.test_size, self.delta

    def measure(self, samples: Samples, truth: Distribution) -> Measured:
        fits = fit_all(self.learners, samples)
        return Measured(list(self.columns_of(fits, self.known, samples, truth)), {})

    def columns_of(
        self, fits: Sequence[Fit], known: Sequence[Facts], samples: Samples, truth: Distribution
    ) -> Iterator[dict[Column, np.ndarray]]:
        models, exact = [fit.model for fit in fits], truth if self.test_size is None else None
        risks = true_risks(
            models, self.losses, samples.task, exact, lambda: self._nodes(truth), samples.x.device
        )
        for fit, given, scores, own in zip(fits, known, scores_of(models, samples.x), risks, strict=True):
            facts = observed_facts(given, fit, samples, scores, truth=truth, test_risks=own)
            columns = risk_columns(facts, self.losses, self.record) | {Column("converged"): fit.converged}
            columns |= {Column(name): value for name, value in fit.facts.items() if value.ndim == 1}
            for bound in self.bounds:
                columns |= bound_columns(bound, facts, self.losses, columns)
            yield {column: np.asarray(to_numpy(value)) for column, value in columns.items()}

    def complete(self, point: Point, position: int, totals: Any) -> Point:
        dependence = "they share a pool's rows" if self.source.distribution.pool_size else ""
        return replace(
            point, loss=self.losses[0].name, bounds=self.bounds, delta=self.delta, dependence=dependence
        )

    def _nodes(self, truth: Distribution) -> Nodes:
        # A regression's nodes have the targets' mean and variance, which settle the squared loss alone.
        suitable = self.source.task.classes or truth.pool_size or all(loss.shipped for loss in self.losses)
        nodes = truth.nodes() if self.test_size is None and suitable else None
        return nodes or self.source.test_sample(self.test_size or DEFAULT_TEST_SIZE)


def risk_columns(facts: Facts, losses: Sequence[Loss], record: Sequence[str] = ()) -> dict[Column, Any]:
    """The risks and the distribution's `recorded` facts under each loss, and `record` under the first."""
    columns: dict[Column, Any] = {}
    for loss in losses:
        risk = facts["test_risks"][loss.name]
        if risk.value.isnan().any():
            raise InputError(f"{facts['learner'].label} gave a model whose {loss.name} risk is NaN")
        names = [
            "empirical_risk",
            "test_risk",
            "bayes_risk",
            "bayes_risk_error",
            *facts["distribution"].recorded,
        ]
        names += record if loss == losses[0] else []
        values = {name: facts.under(loss).get(name) for name in names}
        values |= {"test_risk_error": risk.error, "test_risk_method": risk.method}
        columns |= {Column(name, loss.name): value for name, value in values.items() if value is not None}
    return columns


def bound_columns(
    bound: Bound, facts: Facts, losses: Sequence[Loss], present: dict[Column, Any]
) -> dict[Column, Any]:
    """The bound's values with what it is audited against, unless that is `present`; or else the reason."""
    facts = facts.under(bound.measured_loss)
    try:
        if bound.measured_loss not in losses:
            raise NotApplicable(f"speaks of the {bound.loss} loss, which this run does not measure")
        value = bound.evaluate(facts)
        *harder, last = audited_facts(bound)
        audited = next((name for name in harder if facts.get(name) is not None), last)
        measured = facts[audited]
    except NotApplicable as refusal:
        return {bound.column("reason"): str(refusal)}
    if value.shape not in ((), (len(facts["train_scores"]),)):
        raise InputError(f"the bound {bound.name} must give one number a trial, not shape {value.shape}")
    columns = {} if Column(audited) in present else {Column(audited, bound.loss): measured}
    doubts = {Column(name, bound.loss): facts.get(name) for name in doubt_facts(bound)}
    columns |= {column: doubt for column, doubt in doubts.items() if doubt is not None}
    if BASELINES.get(bound.quantity):
        columns[bound.column("slack")] = value
    return columns | {bound.column("bound"): bound.on_risk(facts, value)}
