"""Measure a model's risks, and the bounds that hold however it was trained."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.schema import MODES
from pacexp._core.seeding import generator_for, seeds
from pacexp._core.wording import counted
from pacexp.bounds.budget import Budget
from pacexp.bounds.declaration import Bound, Bounds, select_bounds, to_numpy
from pacexp.bounds.inversions import clopper_pearson_upper
from pacexp.bounds.least import certifies
from pacexp.certificates.model_facts import Family, family_of
from pacexp.certificates.overlap import are_copies, fingerprints
from pacexp.certificates.own_model import Sample, Subject, subject_of
from pacexp.distributions.base import Distribution, Nodes
from pacexp.engine.measurement import DEFAULT_TEST_SIZE
from pacexp.engine.sampling import Source
from pacexp.facts import Facts, describe
from pacexp.losses import as_loss
from pacexp.measures.risk import risks_on_nodes, true_risks
from pacexp.models.base import Model
from pacexp.models.foreign import SCORES, isolated
from pacexp.tasks import as_tensor

#: The facts that only a known algorithm can give.
_OF_AN_ALGORITHM = (
    *("exact_erm", "svm_lam", "compression_size", "support_size", "mistake_driven", "least_squares"),
    *(
        "neighbours",
        "fixed_k",
        "fits_every_sample",
        "memorize_default",
        "srm_gaps",
        "stable_compression_size",
    ),
    "learner",
)
_COPIES = "the test examples include training examples, more often than chance would have it"
_NO_TEST = "needs examples that the model has never seen: give test=(x, y) or distribution="


def _held_out(held_out_errors: np.ndarray, held_out_rows: int, delta: float) -> np.ndarray:
    """A rule with k errors on n examples that played no part in choosing it has L_D ≤ U(k, n, δ)."""
    return clopper_pearson_upper(held_out_errors, held_out_rows, delta)


HELD_OUT = Bound("held_out", _held_out, title="held-out, exact")


@dataclass
class Evaluation:
    """One reading of a model. Each risk and bound has a value for each trial."""

    subject: Subject
    family: Family
    m: int
    risks: dict[str, np.ndarray] = field(default_factory=dict)
    bounds: dict[Bound, np.ndarray] = field(default_factory=dict)
    reasons: dict[Bound, str] = field(default_factory=dict)
    #: The number of held-out examples, and of those that are also in the sample.
    n: int = 0
    repeats: int = 0

    def account(self) -> list[str]:
        """How the model was read, and what its bounds assume."""
        name, words = self.subject.name, []
        if self.subject.kind != SCORES:
            words.append(
                f"The {name}'s outputs are {self.subject.kind}, and the likeliest class is predicted."
            )
        if self.bounds.keys() - {HELD_OUT}:
            words.append(
                f"The sample's bounds hold for all {self.family.name or 'rules of its kind'}, however this "
                f"{name} was trained. Assumed: the {counted(self.m, 'example')} are independent draws, and "
                "neither the model's form nor any scaling or feature of its inputs was chosen from them."
            )
        if HELD_OUT in self.bounds:
            words.append(
                f"The held-out bound assumes that its {counted(self.n, 'example')} are independent draws "
                "that had no effect on the weights."
            )
        if self.repeats:
            words.append(
                f"{self.repeats:,} of them are also in the sample. That is harmless if such examples recur "
                "by nature, but if they are copies the bound is too low."
            )
        return words


class Evaluator:
    """Reads models against one distribution or test set, and keeps what the readings share."""

    def __init__(self, distribution: Distribution | None, test: Any, bounds: Bounds) -> None:
        self.source = None if distribution is None else Source.of(distribution, seed=0)
        if distribution is not None and distribution.draw(1, (), generator_for("probe"))[2] is not None:
            raise InputError(
                "distribution: each of its samples has a random target, so a model has no one risk"
            )
        if test is not None and (not isinstance(test, tuple | list) or len(test) != 2):
            raise InputError(f"test must be a pair (x, y) of inputs and labels, not {type(test).__name__}")
        self.test = None if test is None else [as_tensor("test", each) for each in test]
        self.bounds = select_bounds(bounds)
        if HELD_OUT.name in [bound.name for bound in self.bounds]:
            raise InputError(f"bounds: {HELD_OUT.name} names the held-out bound; rename yours")
        #: Whether the test examples were ever seen in training, and whether the sample ever changed.
        self.leaked = self.resampled = False
        self._given: tuple[Any, Any] = (None, None)
        self._prints = self._test_prints = np.empty(0, np.uint64)

    @torch.no_grad()
    def read(self, model: nn.Module, x: Any, y: Any, budget: Budget, held_out: Budget) -> Evaluation:
        """Each of the sample's bounds spends `budget`, and the held-out bound `held_out`."""
        with isolated(0):
            subject = subject_of(model, x, y, None if self.source is None else self.source.task)
            self._require_match(subject)
            sample = subject.sample("x", x, y, tuple(model.batch_shape) if isinstance(model, Model) else ())
            test = None if self.test is None else subject.sample("test", self.test[0], self.test[1])
            if x is not self._given[0] or y is not self._given[1]:
                self._compare(sample, test)
                self._given = (x, y)
            reading = Evaluation(subject, family_of(subject.model, subject.name), sample.y.shape[-1])
            facts = self._facts(reading, sample, budget)
            reading.risks["empirical_risk"] = to_numpy(facts.under(subject.model.task.loss)["empirical_risk"])
            self._measure_risk(reading, None if self.leaked else test, held_out)
            for bound in self.bounds:
                try:
                    reading.bounds[bound] = _uniform_bound(bound, facts)
                except NotApplicable as refusal:
                    reading.reasons[bound] = str(refusal)
        return reading

    def _require_match(self, subject: Subject) -> None:
        if self.source is None:
            return
        if (own := subject.model.task) != (task := self.source.task):
            found, wanted = (
                f"{each.classes} classes" if each.classes else "real targets" for each in (own, task)
            )
            raise InputError(f"the model predicts {found}, but the distribution has {wanted}")
        if subject.shape.numel() != self.source.dim:
            raise InputError(
                f"x has {subject.shape.numel()} numbers a row, but the distribution {self.source.dim}"
            )

    def _compare(self, sample: Sample, test: Sample | None) -> None:
        """Note whether this sample is another than the last, and whether it holds the test examples."""
        prints = fingerprints(sample.x.flatten(0, -2), sample.y.flatten())
        if len(self._prints):
            self.resampled |= not np.array_equal(np.sort(prints), np.sort(self._prints))
        self._prints = prints
        if self.source and self.source.distribution.pool_size and are_copies(prints, self._pool_prints):
            raise InputError(
                "x holds test rows of the pool, which then measure nothing; train on pool.sample(m)"
            )
        if test is not None and not self.leaked:
            self._test_prints = self._test_prints if len(self._test_prints) else fingerprints(*test)
            self.leaked = are_copies(prints, self._test_prints)
            if self.leaked:
                warnings.warn(f"test is not used: {_COPIES}", stacklevel=6)

    def _facts(self, reading: Evaluation, sample: Sample, budget: Budget) -> Facts:
        model, family, device = reading.subject.model, reading.family, reading.subject.device
        trials, (m, dim) = model.batch_shape[0], sample.x.shape[-2:]
        x, y = sample.x.to(device).expand(trials, m, dim), sample.y.to(device).expand(trials, m)
        if (scores := model(x)).isnan().any():
            raise InputError("the model gives NaN on some of x, so it predicts nothing there")
        known = {} if self.source is None else self.source.distribution.facts()
        known = known | family.known | {"m": m, "dim": dim, "task": model.task}
        known["delta"] = (budget if family.rank is None else budget.nth(family.rank)).delta
        signs = {"seeds": seeds(0, trials, self._seed, "learner", m)}
        return Facts(known).observe(
            family.observed | signs | {"x": x, "y": y, "train_scores": scores, "model": model}
        )

    def _measure_risk(self, reading: Evaluation, test: Sample | None, budget: Budget) -> None:
        """The true risk from the distribution or else from `test`; the held-out bound the other way round."""
        model, device = reading.subject.model, reading.subject.device
        loss, risks = as_loss(model.task.loss), reading.risks
        if test is not None:
            weights = torch.full((1, len(test.y)), 1 / len(test.y), dtype=torch.float64)
            unseen = Nodes(test.x, test.y[None], weights, "sample")
            reading.repeats = int(np.isin(self._test_prints, self._prints).sum())
        elif self.source is not None:
            unseen = self._drawn
        else:
            reading.reasons[HELD_OUT] = _COPIES if self.leaked else _NO_TEST
            return
        risk = held = risks_on_nodes([model], [loss], model.task, unseen, device)[0][loss.name]
        if self.source is not None:
            truth = self.source.distribution
            risk = true_risks([model], [loss], model.task, truth, lambda: self._nodes, device)[0][loss.name]
            if self._bayes_risk is not None:
                risks["bayes_risk"] = np.asarray(self._bayes_risk)
        risks |= {"test_risk": to_numpy(risk.value), "test_risk_error": to_numpy(risk.error)}
        risks |= {"test_risk_method": np.asarray(risk.method), "held_out_risk": to_numpy(held.value)}
        if not model.task.classes:
            reading.reasons[HELD_OUT] = "needs a bounded loss, and the squared loss is not one"
            return
        reading.n = len(unseen.x)
        reading.bounds[HELD_OUT] = HELD_OUT(
            np.rint(risks["held_out_risk"] * reading.n), reading.n, budget.delta
        )

    @cached_property
    def _seed(self) -> int:
        """A hash of the first sample. With one seed for all, an unlucky draw would fail everyone's bound."""
        return int(self._prints.sum())

    @cached_property
    def _drawn(self) -> Nodes:
        assert self.source is not None
        drawn = replace(self.source, seed=self._seed).plain_test_sample(DEFAULT_TEST_SIZE)
        if len(drawn.y) == 1:
            return drawn
        # A noisy pool weighs each row's labels, and the binomial bound needs one drawn label a row.
        picked = torch.multinomial(drawn.weights.T, 1, generator=generator_for(self._seed, "labels")).T
        return Nodes(drawn.x, drawn.y.gather(0, picked), drawn.weights.sum(0, keepdim=True), "sample")

    @cached_property
    def _pool_prints(self) -> np.ndarray:
        return fingerprints(self._nodes.x, self._nodes.y[0])

    @cached_property
    def _nodes(self) -> Nodes:
        assert self.source is not None
        return self.source.distribution.nodes() or replace(self.source, seed=self._seed).test_sample(
            DEFAULT_TEST_SIZE
        )

    @cached_property
    def _bayes_risk(self) -> float | None:
        assert self.source is not None
        return self.source.distribution.bayes_risk(self.source.task.loss)


def _uniform_bound(bound: Bound, facts: Facts) -> np.ndarray:
    """Its value on the risk, if it holds for one model whatever chose it. Else `NotApplicable`."""
    if assumed := [name for name in bound.reads if name in _OF_AN_ALGORITHM]:
        raise NotApplicable(
            f"assumes an algorithm, and this model's is not known: needs {describe(assumed[0])}"
        )
    if bound.mode != "HP":
        raise NotApplicable(f"says nothing of one model's risk: {MODES[bound.mode]}")
    if not certifies(bound) or bound.loss != facts["task"].loss:
        raise NotApplicable(
            f"speaks of the {bound.quantity} under the {bound.loss} loss, which is not measured"
        )
    return bound.on_risk(facts)
