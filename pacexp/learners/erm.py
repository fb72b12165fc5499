"""Exact empirical risk minimisation finds a rule with the least 0-1 training error."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pacexp._core.errors import InputError
from pacexp._core.inheritance import author_of, is_ours
from pacexp.classes.base import HypothesisClass
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.tasks import Task


@dataclass(frozen=True)
class ERM(Learner):
    """Returns a rule of `hypothesis_class` with the fewest training errors, found by an exact search.

    Each class's documentation says how it breaks ties and what the search costs. Where exact ERM is out of
    reach, an `InputError` names the limit.

    >>> from pacexp.classes import Intervals
    >>> rule = ERM(Intervals()).fit([[1], [2], [3], [4], [5], [6]], [0, 1, 1, 0, 1, 0]).model
    >>> rule.low.item(), rule.high.item()
    (2.0, 3.0)
    """

    hypothesis_class: HypothesisClass

    unconverged: ClassVar[str] = "had points so nearly in line that rounding lost the least training error"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.hypothesis_class, HypothesisClass):
            raise InputError(
                "hypothesis_class must be an instance of pacexp.classes.HypothesisClass, "
                f"such as Intervals(), not {self.hypothesis_class!r}"
            )

    @property
    def label(self) -> str:
        return f"ERM({type(self.hypothesis_class).__name__})"

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        self.hypothesis_class.require_erm(m, dim)
        # pacexp's minimisers return one fixed model for each rule, so a finite class also fixes the scores.
        counted = is_ours(author_of(type(self.hypothesis_class), "minimize"))
        return {"hypothesis_class": self.hypothesis_class, "exact_erm": True, "counted_scores": counted}

    def trial_bytes(self, m: int, dim: int) -> int:
        return max(super().trial_bytes(m, dim), self.hypothesis_class.trial_bytes(m))

    def train(self, samples: Samples) -> Fit:
        self.hypothesis_class.require_erm(*samples.x.shape[1:])
        best = self.hypothesis_class.minimize(samples.x, samples.y)
        if best.attained is None:
            return Fit(best.model, facts=best.facts)
        return Fit(best.model, best.attained, best.facts)
