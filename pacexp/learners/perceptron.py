"""Rosenblatt's perceptron."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import torch

from pacexp._core.fields import Count
from pacexp.classes.halfspace_facts import halfspace_facts, norm_of
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.linear import Linear
from pacexp.solvers.perceptron import perceptron
from pacexp.tasks import Task


@dataclass(frozen=True)
class Perceptron(Learner):
    """Starts from w = 0, cycles through the sample in order, and adds y·x to w wherever y w·x ≤ 0.

    It stops when a whole pass makes no update, or after `max_updates`: such a trial is reported as not
    converged and keeps its last w. With `bias="penalized"` a constant 1 is appended to x; with "none"
    the boundary passes through the origin.

    A fit's facts are `updates`, `w_norm`, `support` (a mask of the points it updated on), `compression_size`,
    `compression_errors` and `stable_compression_size`. Removing any points outside `support` leaves the
    updates unchanged, which is what the compression bounds need. A trial that reaches `max_updates` has
    compression size m. In a `training_curve` a step is one update, and the `objective` is the perceptron's
    criterion, mean max(0, −y w·x).

    >>> fit = Perceptron(bias="none").fit([[1.0, 0.0], [2.0, 0.0], [0.0, 1.0]], [1, 1, -1])
    >>> fit.model.weight.tolist(), fit.facts["updates"].item()
    ([1.0, -1.0], 2)
    """

    _: KW_ONLY
    bias: Literal["penalized", "none"] = "penalized"
    max_updates: Count = 10_000

    unconverged: ClassVar[str] = "hit the cap `max_updates` (the sample has a small margin, or none)"

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        return halfspace_facts(dim, self.bias) | {"mistake_driven": True}

    def train(self, samples: Samples) -> Fit:
        return self._after(samples, self.max_updates)

    @property
    def last_step(self) -> int:
        return self.max_updates

    def trajectory(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        fits = [self._after(samples, step) for step in steps]
        for fit in fits:
            fit.facts["objective"] = (-samples.y * fit.model(samples.x)).relu().mean(-1)
        return fits

    def _after(self, samples: Samples, max_updates: int) -> Fit:
        x, y = samples.x, samples.y
        weights, counts, converged = perceptron(x, y, self.bias == "penalized", max_updates)
        dim, support = x.shape[-1], counts > 0
        model = Linear.of(
            weights[:, :dim].contiguous(), weights[:, dim] if self.bias == "penalized" else None
        )
        kept = torch.where(converged, support.sum(-1), y.shape[-1])
        facts = {
            "updates": counts.sum(-1),
            "w_norm": norm_of(model, self.bias),
            "support": support,
            "compression_size": kept,
            "stable_compression_size": kept,
            # A converged trial's last pass found no error, and a capped one keeps every point.
            "compression_errors": torch.zeros_like(counts[:, 0]),
        }
        return Fit(model, converged, facts)
