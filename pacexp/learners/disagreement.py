"""Any learner, trained on its whole sample, with a bound from unlabelled inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pacexp._core.fields import Count, Fraction
from pacexp._core.resources import slices
from pacexp._core.seeding import generator_for
from pacexp.facts import derived
from pacexp.learners.base import Fit, Learner, Samples, fit_all
from pacexp.learners.wrapper import Wrapper, split
from pacexp.models.base import Model
from pacexp.tasks import Task, as_inputs, as_tensor

_NUMBERS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Disagreement(Wrapper):
    """Trains `learner` on the whole sample, and bounds that model's risk with the help of unlabelled inputs.

    The same learner also trains a reference model on a random `fraction` of the sample, and the remaining
    examples give that model a held-out bound. The bound `disagreement` adds to it a bound on how often the
    two models differ. They are compared on `unlabelled` fresh inputs from the distribution, or on a pool's
    test inputs, so this bound uses data that no other bound does. The trained model is exactly the one that
    `learner` gives, and keeps its other bounds.

    >>> from pacexp import learning_curve
    >>> from pacexp.distributions import TwoGaussians
    >>> from pacexp.learners import KNN
    >>> trials = learning_curve(TwoGaussians(distance=6.0), Disagreement(KNN(5)), [400], 2).trials
    >>> bool((trials["zero_one/bound/disagreement"] < 0.05).all())
    True
    """

    learner: Learner
    unlabelled: Count = 10_000
    fraction: Fraction = 0.375

    @property
    def tasks(self) -> tuple[str, ...]:  # type: ignore[override]
        """Return the kinds of classification task that `learner` solves."""
        return tuple(kind for kind in self.learner.tasks if kind != "regression")

    def reference_size(self, m: int) -> int:
        """:meta private:"""
        return max(1, int(self.fraction * m))

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        self.learner.facts(self.reference_size(m), dim, task)
        # The bounds that refit a learner are to refit the one inside.
        return self.learner.facts(m, dim, task) | {"disagreement_learner": self, "learner": self.learner}

    def trial_bytes(self, m: int, dim: int) -> int:
        return 2 * self.learner.trial_bytes(m, dim)

    def train(self, samples: Samples) -> Fit:
        return fit_all([self.learner], samples)[0]


class _Reference(NamedTuple):
    """Each trial's reference model, and a mask (trials, m) of the examples that were held out from it."""

    model: Model
    held_out: Tensor


@derived(observed=True)
def disagreement_reference(
    disagreement_learner: Disagreement, x: Tensor, y: Tensor, task: Task, seeds: Sequence[int]
) -> _Reference:
    """The reference models of `Disagreement`, each trained on a part of its sample."""
    part, held_out = split(Samples(x, y, task, list(seeds)), disagreement_learner.reference_size(y.shape[1]))
    return _Reference(fit_all([disagreement_learner.learner], part)[0].model, held_out)


@derived(observed=True)
def reference_held_out_rows(disagreement_reference: _Reference) -> Tensor:
    """The number of examples that were held out from the reference model."""
    return disagreement_reference.held_out.sum(-1)


@derived(observed=True)
def reference_held_out_errors(disagreement_reference: _Reference, x: Tensor, y: Tensor, task: Task) -> Tensor:
    """The reference model's errors on the examples that were held out from it."""
    model, held_out = disagreement_reference
    return ((task.decide(model(x)) != y) & held_out).sum(-1)


@derived(observed=True)
def unlabelled_rows(disagreement_learner: Disagreement, distribution: Any, y: Tensor) -> Tensor:
    """The number of unlabelled inputs on which the model is compared with its reference model."""
    count = len(distribution.nodes().x) if distribution.pool_size else disagreement_learner.unlabelled
    return y.new_full(y.shape[:1], count, dtype=torch.int64)


@derived(observed=True)
def disagreements(
    disagreement_reference: _Reference,
    unlabelled_rows: Tensor,
    distribution: Any,
    model: Model,
    x: Tensor,
    task: Task,
    seeds: Sequence[int],
) -> Tensor:
    """The number of unlabelled inputs on which the model and its reference model differ."""
    count, counts = int(unlabelled_rows[0]), []

    def inputs_of(seed: int) -> Tensor:
        if distribution.pool_size:
            return distribution.nodes().x
        # Each trial has inputs of its own, so that the audit's trials are independent.
        drawn = distribution.draw(count, (), generator_for(seed, "unlabelled"))[0]
        return as_inputs(as_tensor("x", drawn).flatten(1))

    for trials in slices(len(x), _NUMBERS_AT_ONCE // (count * x.shape[-1])):
        inputs = torch.stack([inputs_of(seed) for seed in seeds[trials]]).to(x.device)
        own, reference = (task.decide(each[trials](inputs)) for each in (model, disagreement_reference.model))
        counts.append((own != reference).sum(-1))
    return torch.cat(counts)
