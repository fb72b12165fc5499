"""What the training-set bounds may know of a model, from its learner or from its form alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.resources import without_tf32
from pacexp._core.seeding import seeds
from pacexp.bounds.budget import Budget
from pacexp.bounds.growth import Growth
from pacexp.engine.measurement import observed_facts
from pacexp.facts import Facts
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.wrapper import Guarantee
from pacexp.measures.model_facts import Family
from pacexp.models.base import Model

#: For features that were learnt from the sample. Given the known facts and a budget, it returns the growth of
#: a fixed class that holds every resulting rule, if there is one, and that class's part of the budget.
Enclosing = Callable[[Facts, Budget], tuple[Growth | None, Budget]]


@dataclass(frozen=True)
class Training:
    """A model's training sample, as the facts that bounds read at a given δ, and its classes or values."""

    facts_at: Callable[[float], Facts]
    truth: np.ndarray
    #: Whether the algorithm is known, as the bounds that assume one require.
    algorithm_known: bool
    enclosing: Enclosing | None = None
    guarantee: Guarantee | None = None
    #: The rows that a `HeldOut` learner kept from its training.
    held_out: np.ndarray | None = None

    @classmethod
    def of_fit(
        cls, learner: Learner, fit: Fit, samples: Samples, truth: np.ndarray, enclosing: Enclosing | None
    ) -> "Training":
        (_, m, dim), task = samples.x.shape, samples.task
        with without_tf32():
            scores = fit.model(samples.x)
        known = {"learner": learner} | learner.facts(m, dim, task) | {"m": m, "dim": dim, "task": task}

        def facts_at(delta: float) -> Facts:
            return observed_facts(Facts(known | {"delta": delta}), fit, samples, scores)

        unseen = fit.facts.get("held_out")
        held_out = unseen[0].cpu().numpy() if unseen is not None and unseen.ndim == 2 else None
        return cls(facts_at, truth, True, enclosing, Facts(known).get("guarantee"), held_out)

    @classmethod
    def of_model(
        cls, model: Model, family: Family, x: Tensor, truth: np.ndarray, known: dict[str, Any], seed: int
    ) -> "Training":
        """The model has one trial axis, and x (trials, m, dim) is on its device."""
        (trials, m, dim), task = x.shape, model.task
        y = torch.tensor(2 * truth - 1 if task.classes == 2 else truth).to(x.device).expand(trials, m)
        known = known | family.known | {"m": m, "dim": dim, "task": task}
        observed = {
            "x": x,
            "y": y if task.classes > 2 else y.to(x.dtype),
            "train_scores": model(x),
            "model": model,
        }
        observed |= family.observed | {"seeds": seeds(0, trials, seed, "learner", m)}

        def facts_at(delta: float) -> Facts:
            part = Budget(delta) if family.rank is None else Budget(delta).nth(family.rank)
            return Facts(known | {"delta": part.delta}).observe(observed)

        return cls(facts_at, truth, algorithm_known=False)
