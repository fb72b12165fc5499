"""Train a learner on some examples, and certify its model on others."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from pacexp._core.errors import InputError, NotApplicable, as_list, require_int
from pacexp._core.resources import require_memory
from pacexp._core.seeding import generator_for, seeds
from pacexp._core.wording import counted
from pacexp.bounds.budget import Budget
from pacexp.bounds.declaration import Bound, Bounds, select_bounds, under_losses
from pacexp.bounds.growth import Growth
from pacexp.bounds.least import certifies
from pacexp.certificates.terms import Scored, Terms
from pacexp.data.predictor import Predictor, scores_of_rows
from pacexp.engine.devices import Work
from pacexp.engine.measurement import observed_facts
from pacexp.engine.monitor import RunOptions, device_of, monitor_of, with_chosen_device
from pacexp.facts import Facts
from pacexp.learners.base import Fit, Learner, Samples, fit_all
from pacexp.losses import ZERO_ONE
from pacexp.models.base import Model
from pacexp.tasks import Task, as_examples

SAME_ROWS = "the preprocessing saw the training rows (reserve=0.2 learns it on others)"
_NOT_NAMED = "not tried, and it may not apply: name it in bounds= to try it, at the price of a share of δ"
#: The bounds that share δ under bounds="all". One more would raise all the others in released certificates.
_STANDING = (
    *("compression_binomial", "edge_count", "finite_class", "finite_class_binomial", "margin", "mdl"),
    *("finite_class_zero_error", "hypergeometric_vc", "mdl_textbook", "memorize_consistency", "occam_kl"),
    *("occam_binomial", "pac_bayes", "srm", "srm_oracle", "vapnik_relative", "vc_classic", "vc_markov"),
    *("vc_mcdiarmid", "vc_zero_error"),
)
_NO_BOUND = (
    "holdout=0: {} has no training-set bound here. Hold rows out, "
    "or wrap it in HeldOut, PickToLearn or PACBayes"
)

#: For inputs that were learnt from the sample: given the learner's known facts and a budget, the growth of
#: a fixed class that holds every resulting rule, if there is one, and that class's part of the budget.
Enclosing = Callable[[Facts, Budget], tuple[Growth | None, Budget]]


Pair = tuple[np.ndarray, np.ndarray]


class Split(NamedTuple):
    """Positions of rows. They depend on no cell, so each part is i.i.d."""

    held_out: np.ndarray
    reserved: np.ndarray
    train: np.ndarray

    @classmethod
    def of(cls, rows: int, holdout: float, reserve: float, seed: int) -> "Split":
        n = (
            max(1, round(holdout * rows))
            if 0 < holdout < 1
            else require_int("holdout, from 1 up,", holdout, 0)
        )
        aside = max(1, round(reserve * (rows - n))) if reserve else 0
        if n + aside >= rows:
            raise InputError(f"holdout and reserve leave none of the {counted(rows, 'row')} to train on")
        order = torch.randperm(rows, generator=generator_for(seed, "split")).numpy()
        return cls(order[:n], order[n : n + aside], order[n + aside :])


class Prepared(NamedTuple):
    """A source of examples, made ready. `predictor` lacks only its model.

    `inputs` gives the points at some positions, and `copies` marks the held-out rows that repeat another.
    `fields` and `notes` go into the certificate.
    """

    predictor: Predictor
    inputs: Callable[[np.ndarray], np.ndarray]
    enclosing: Enclosing | None
    copies: np.ndarray
    fields: dict[str, Any]
    notes: list[str]


class Certified(NamedTuple):
    """The trained model, how it does on the rows that its certificate rests on, and that certificate."""

    model: Model
    scored: Scored
    certificate: dict[str, Any]


@dataclass(frozen=True)
class Certifier:
    """Trains a learner and certifies its model. Examples are flat inputs, with class indices or values."""

    task: Task
    labels: tuple[Any, ...]
    train: Pair
    held_out: Pair
    test: Pair | None
    seed: int
    terms: Terms
    bounds: Bounds
    options: RunOptions
    enclosing: Enclosing | None = None

    def checked(self, learner: Learner, shape: tuple[int, ...]) -> Learner:
        """The learner for inputs of that shape, unless it can be refused before any training."""
        learner, (m, dim) = learner.for_inputs(shape) if len(shape) > 1 else learner, self.train[0].shape
        known = learner.facts(m, dim, self.task)
        if not len(self.held_out[1]) and not known and self.bounds == "all":
            raise InputError(_NO_BOUND.format(learner.label))
        require_memory(
            f"{learner.label} on {counted(m, 'row')}", learner.trial_bytes(m, dim), self._device(learner)
        )
        return learner

    def _device(self, learner: Learner) -> torch.device:
        # One fit runs here, whatever cluster is named.
        here = self.options | {"scheduler": None}
        return device_of(with_chosen_device(here, [Work([learner], *self.train[0].shape)]))

    @torch.no_grad()
    def __call__(self, learner: Learner) -> Certified:
        task, loss, device = self.task, self.terms.loss, self._device(learner)
        x, y, _ = as_examples(torch.from_numpy(self.train[0]), self.train[1], task)
        m, dim = x.shape
        known = learner.facts(m, dim, task) | {"m": m, "dim": dim, "task": task, "learner": learner}
        samples = Samples(x[None].to(device), y[None].to(device), task, seeds(0, 1, self.seed, "learner", m))
        (fit,) = fit_all([learner], samples)
        scores, guarantee = fit.model(samples.x), Facts(known).get("guarantee")

        def facts_at(delta: float) -> Facts:
            return observed_facts(Facts(known | {"delta": delta}), fit, samples, scores)

        training = Scored.of(scores[0], self.train[1], task, loss)
        rows = self._training_bounds(facts_at, guarantee)
        certificate: dict[str, Any] = {
            "seed": self.seed,
            "training_rows": m,
            "training_errors": training.total,
            "converged": bool(fit.converged.all()),
            "training_bounds": rows,
            "fit": {name: value.item() for name, value in fit.facts.items() if value.ndim == 1},
            "predictor": guarantee and guarantee.predictor,
            "assumptions": list(guarantee.assumptions) if guarantee else [],
        }
        if guarantee and self.enclosing is None and (others := self._other_predictors(facts_at, guarantee)):
            certificate["other_predictors"] = others
        model = fit.model[0].cpu()
        scored, headline = self._headline(learner, model, training, fit, rows)
        if self.terms.by_class:
            if headline["part"] != "held-out":
                raise InputError("by_class needs held-out rows: give holdout above 0, or a HeldOut learner")
            certificate["classes"] = scored.by_class(self.labels, self.terms)
        if self.test is not None:
            tested = self._scored(model, self.test)
            certificate |= {"test_error": tested.total / len(tested.truth), "test_rows": len(tested.truth)}
        monitor_of(self.options).advance(1, learner.label)
        return Certified(model, scored, headline | certificate)

    def _scored(self, model: Model, examples: Pair) -> Scored:
        return Scored.of(scores_of_rows(model, examples[0]), examples[1], self.task, self.terms.loss)

    def _headline(
        self, learner: Learner, model: Model, training: Scored, fit: Fit, rows: list[dict[str, Any]]
    ) -> tuple[Scored, dict[str, Any]]:
        """The held-out bound; or, with no row held out, the best training-set bound."""
        if len(self.held_out[1]):
            scored = self._scored(model, self.held_out)
            return scored, scored.held_out(self.terms)
        if not rows or rows[0]["upper"] is None:
            raise InputError(_NO_BOUND.format(learner.label))
        headline = {
            "upper": rows[0]["upper"],
            "method": rows[0]["title"],
            "part": "training",
            "by_training_bound": True,
        }
        if (unseen := fit.facts.get("held_out")) is not None and unseen.ndim == 2:
            training, headline["part"] = training.among(unseen[0].cpu().numpy()), "held-out"
        return training, headline | training.counts(self.terms.loss)

    def _other_predictors(self, facts_at: Callable[[float], Facts], guarantee: Any) -> list[dict[str, Any]]:
        """The bounds that a learner gives for predictors other than its own, each at the whole budget."""
        facts, rows = facts_at(self.terms.budget.delta), []
        for name, predictor in guarantee.beside.items():
            (bound,) = under_losses(select_bounds(name), [self.terms.loss])
            if bound.loss == self.terms.loss.name and not _refusal(bound, facts):
                upper = min(self.terms.loss.range[1], bound.evaluate(facts).item())
                rows.append({"bound": name, "predictor": predictor, "upper": upper})
        return rows

    def _training_bounds(self, facts_at: Callable[[float], Facts], guarantee: Any) -> list[dict[str, Any]]:
        """A row for each high-probability bound on the risk. Those that apply share the budget."""
        loss, budget = self.terms.loss, self.terms.budget
        everything = facts_at(budget.delta)
        growth, part = self.enclosing(everything, budget) if self.enclosing else (None, budget)

        def class_facts(delta: float) -> Facts:
            counting = {"m": everything["m"], "task": self.task, "delta": delta, "growth": growth}
            return Facts(counting).observe({name: everything[name] for name in ("train_scores", "y")})

        valid_at = class_facts if self.enclosing else facts_at
        listed = [
            each
            for each in under_losses(select_bounds(self.bounds), [loss])
            if certifies(each) and each.loss == loss.name
        ]
        wanted = {getattr(each, "name", each) for each in as_list(self.bounds)}
        if guarantee and not self.enclosing:
            wanted.add(guarantee.bound if loss == ZERO_ONE else guarantee.any_loss_bound)
        else:
            wanted.update(_STANDING)
        # Whether a bound applies does not depend on the sample, so neither does the number that share δ.
        valid = valid_at(budget.delta) if self.enclosing else everything
        given = [bound.name for bound in listed if bound.name in wanted and not _refusal(bound, valid)]
        if not given:
            wanted = {bound.name for bound in listed}
            given = [bound.name for bound in listed if not _refusal(bound, valid)]
        facts = valid_at(part.among(len(given)).delta)
        rows: list[dict[str, Any]] = []
        for bound in listed:
            row = {"bound": bound.name, "title": bound.title, "upper": None, "delta": None, "reason": ""}
            if bound.name in given:
                rows.append(
                    row | {"upper": min(loss.range[1], bound.on_risk(facts).item()), "delta": facts["delta"]}
                )
            else:
                reason = (_refusal(bound, everything) or SAME_ROWS) if bound.name in wanted else _NOT_NAMED
                rows.append(row | {"reason": reason})
        return sorted(rows, key=lambda row: math.inf if row["upper"] is None else row["upper"])


def _refusal(bound: Bound, facts: Facts) -> str:
    """Why the bound does not apply, or "" if it does."""
    try:
        bound.evaluate(facts)
    except NotApplicable as reason:
        return str(reason)
    return ""
