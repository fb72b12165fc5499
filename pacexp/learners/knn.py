"""The k-nearest-neighbour learner stores its sample."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Self

from pacexp._core.fields import Between, Count
from pacexp.facts import Unavailable
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.neighbours import Metric, Neighbours
from pacexp.tasks import Task


@dataclass(frozen=True)
class KNN(Learner):
    """Predicts the majority class, or the mean target, of the k nearest training examples.

    `metric` is "euclidean", "manhattan" or "chebyshev". With `power` in (0, 1), k grows to k·m^power,
    rounded, which makes the rule consistent. A k above m counts as m. A training example is its own nearest
    neighbour. Points tied at the k-th distance share the remaining votes, and a tied vote goes to the nearest
    of the tied classes: see `pacexp.models.Neighbours`. A sweep over k searches for the neighbours only once.

    >>> KNN(k=3).fit([[0.0], [1.0], [2.0], [9.0]], [1, 1, 0, 0]).model.predict([[1.9], [8.0]]).tolist()
    [1, 0]
    >>> KNN(k=1, power=0.5).neighbours(400)
    20
    """

    k: Count = 5
    _: KW_ONLY
    metric: Metric = "euclidean"
    power: Annotated[float, Between(0, 1, "[)")] = 0.0

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")

    @property
    def label(self) -> str:
        return f"{super().label} (k grows)" if self.power else super().label

    def neighbours(self, m: int) -> int:
        """Return how many of m examples vote."""
        return min(m, round(min(self.k, m) * m**self.power))

    def train(self, samples: Samples) -> Fit:
        return self.train_many([self], samples)[0]

    @classmethod
    def train_many(cls, learners: Sequence[Self], samples: Samples) -> list[Fit]:
        x, y, m = samples.x.clone(), samples.y.clone(), samples.x.shape[-2]
        return [Fit(Neighbours.of(x, y, each.neighbours(m), samples.task, each.metric)) for each in learners]

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        return {
            "hypothesis_class": Unavailable("nearest-neighbour rules have infinite VC dimension"),
            "neighbours": self.neighbours(m),
            "neighbour_metric": self.metric,
            "interpolates": self.neighbours(m) == 1,
            "fixed_k": Unavailable("is the limit for a fixed k, and k grows with m")
            if self.power
            else self.k,
        }

    def trial_bytes(self, m: int, dim: int) -> int:
        # A sweep holds the training scores of every k at once.
        return 16 * m * (dim + 8)
