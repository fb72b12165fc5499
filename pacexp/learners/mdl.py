"""Minimum description length chooses a rule by its training error and the length of its code word."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

import torch

from pacexp._core.errors import InputError, require_int
from pacexp._core.fields import Fraction, Natural
from pacexp._core.inheritance import author_of, is_ours
from pacexp.classes.codes import Candidates, DyadicTrees, PrefixCode
from pacexp.facts import Unavailable
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.tasks import Task

_NATS_PER_BIT = {"mdl": math.log(2), "textbook": 1.0}


@dataclass(frozen=True)
class MDL(Learner):
    """Chooses a rule by minimum description length, among the rules of a prefix-free code.

    It minimises L_S(h) + √((|h| ln 2 + ln(2/δ))/(2m)) exactly. `code` is `DyadicTrees` or a `Codebook`, and
    |h| is a rule's length in it. `penalty` is "mdl" (as above), "textbook" (|h| in place of |h| ln 2) or
    "none", which is ERM. Ties go to the shortest rule, and rules longer than `max_bits` are left out. Each
    trial records `description_bits`, which the Occam bounds read, and `penalized_risk`.

    >>> x = torch.linspace(0, 1, 200)[:, None]
    >>> fit = MDL(DyadicTrees(depth=6)).fit(x, x[:, 0] >= 0.75)
    >>> fit.model.cuts.tolist(), fit.facts["description_bits"].item()
    ([0.75], 8)
    """

    code: PrefixCode = field(default_factory=DyadicTrees)
    _: KW_ONLY
    penalty: Literal["mdl", "textbook", "none"] = "mdl"
    delta: Fraction = 0.05
    max_bits: Natural | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.code, PrefixCode):
            raise InputError(
                f"code must be DyadicTrees or a Codebook, from pacexp.classes, not {self.code!r}"
            )
        if (total := self.code.kraft_sum) > 1 + 1e-12:
            raise InputError(f"code: Kraft's sum is {total:g}, and no prefix-free code has one above 1")
        if self.max_bits is not None:
            require_int("max_bits", self.max_bits, self.code.length_range[0])

    def _governing(self) -> dict[str, bool]:
        return {"delta": self.penalty != "none"}

    @property
    def label(self) -> str:
        return "shortest ERM" if self.penalty == "none" else "MDL"

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        self.code.require_search(m, dim)
        shortest, longest = self.code.length_range
        return {
            "hypothesis_class": Unavailable("its rules are charged by their length, and not as a class"),
            "counted_scores": is_ours(author_of(type(self.code), "search")),
            "mdl_lengths": (shortest, min(longest, self.max_bits or longest)),
            "mdl_delta": self.delta if self.penalty == "mdl" else None,
        }

    def trial_bytes(self, m: int, dim: int) -> int:
        return max(super().trial_bytes(m, dim), self.code.trial_bytes(m))

    def train(self, samples: Samples) -> Fit:
        return self.train_many([self], samples)[0]

    @classmethod
    def train_many(cls, learners: Sequence[Self], samples: Samples) -> list[Fit]:
        m, dim = samples.x.shape[1:]
        fits: dict[int, Fit] = {}
        for code in dict.fromkeys(learner.code for learner in learners):
            code.require_search(m, dim)
            candidates = code.search(samples.x, samples.y)
            fits |= {i: each._choose(candidates, m) for i, each in enumerate(learners) if each.code == code}
        return [fits[i] for i in range(len(learners))]

    def _choose(self, candidates: Candidates, m: int) -> Fit:
        bits = candidates.bits.double()
        penalties = torch.zeros_like(bits)
        if self.penalty != "none":
            penalties = ((bits * _NATS_PER_BIT[self.penalty] + math.log(2 / self.delta)) / (2 * m)).sqrt()
        if self.max_bits is not None:
            penalties = penalties.masked_fill(bits > float(self.max_bits), math.inf)
        penalized = candidates.errors.double() / m + penalties
        best = penalized.argmin(-1)
        facts = {"description_bits": candidates.bits[best], "penalized_risk": penalized.amin(-1)}
        return Fit(candidates.rule(best), facts=facts)
