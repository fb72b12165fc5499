"""Memorize remembers its sample and generalises to nothing else."""

from dataclasses import dataclass
from typing import Any, Literal

from pacexp.facts import Unavailable
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.memory import Memory
from pacexp.tasks import Task


@dataclass(frozen=True)
class Memorize(Learner):
    """Predicts the majority label seen at x, and `default` (±1) on ties and at unseen points.

    It is consistent on a countable domain, though at no uniform rate. On a continuous domain its
    training error is 0 and it never learns. Inputs of any dimension are compared exactly.

    >>> Memorize().fit([[0], [0], [0], [3]], [1, 1, 0, 1]).model.predict([[0], [1], [3]]).tolist()
    [1, 0, 1]
    """

    default: Literal[-1, 1] = -1

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        return {
            "hypothesis_class": Unavailable("Memorize can fit any labels: its VC dimension is infinite"),
            "interpolates": True,
            "memorize_default": self.default,
        }

    def trial_bytes(self, m: int, dim: int) -> int:
        return 16 * m * (dim + 6)

    def train(self, samples: Samples) -> Fit:
        return Fit(Memory.of(samples.x, samples.y, self.default))
