"""`AtStep` stops a learner early, so that the engine can measure each step as a learner of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pacexp._core.errors import InputError
from pacexp._core.inheritance import is_stale
from pacexp.facts import Unavailable
from pacexp.learners.base import Fit, Learner, Samples, guarded
from pacexp.learners.wrapper import Wrapper
from pacexp.tasks import Task

#: A chunk holds the models and the scores of all its recorded steps.
_MEMORY_FACTOR = 8
#: Every iterate keeps to the learner's class, but these facts speak of its final answer.
_OF_THE_ANSWER = ("exact_erm", "interpolates", "least_squares")
_EARLY = Unavailable("speaks of the learner's final answer, and this is an earlier step")


def last_step_of(learner: Learner) -> int:
    if learner.last_step is None or is_stale(type(learner), "trajectory", ["train"]):
        raise InputError(
            f"learner: {learner.label} has no steps to watch. SoftSVM with solver=gd or subgradient, "
            "Perceptron, Logistic, Network and ModuleLearner have, and so has a learner that defines "
            "`last_step` and `trajectory`"
        )
    return learner.last_step


@dataclass(frozen=True)
class AtStep(Wrapper):
    """Stops `learner` after `step` steps. All the steps of one learner are fitted in one pass."""

    learner: Learner
    step: int

    @property
    def unconverged(self) -> str:  # type: ignore[override]
        return self.learner.unconverged if self.step == self.learner.last_step else ""

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        known = self.learner.facts(m, dim, task)
        if self.step != self.learner.last_step:
            known = known | dict.fromkeys(known.keys() & _OF_THE_ANSWER, _EARLY)
        return known

    def trial_bytes(self, m: int, dim: int) -> int:
        return _MEMORY_FACTOR * self.learner.trial_bytes(m, dim)

    def train(self, samples: Samples) -> Fit:
        return self.train_many([self], samples)[0]

    @classmethod
    def train_many(cls, learners: Sequence[Self], samples: Samples) -> list[Fit]:
        fits: dict[tuple[int, int], Fit] = {}
        for learner in {id(each.learner): each.learner for each in learners}.values():
            steps = sorted({each.step for each in learners if each.learner is learner})
            passed = zip(steps, learner.trajectory(guarded(learner, samples), steps), strict=True)
            fits |= {(id(learner), step): fit for step, fit in passed}
        return [fits[id(each.learner), each.step] for each in learners]
