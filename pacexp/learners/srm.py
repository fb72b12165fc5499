"""Structural risk minimisation chooses among a sequence of classes by a penalised training error."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import torch

from pacexp._core.errors import InputError, require_choice, require_number, unwrapped
from pacexp._core.fields import Fraction, NonNegative, Within, set_fields
from pacexp.bounds.structural import class_gap
from pacexp.classes import PolynomialSigns
from pacexp.classes.base import HypothesisClass
from pacexp.facts import Unavailable
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.erm import ERM
from pacexp.models.selected import select
from pacexp.tasks import Task


@dataclass(frozen=True)
class SRM(Learner):
    """Chooses among several hypothesis `classes` by structural risk minimisation.

    It runs exact ERM in each class H_n, and returns the rule h with the least L_S(h) + scale·ε_n(m, w(n)δ).
    ε_n is `vc_mcdiarmid_gap` of H_n, or `finite_class_gap` where that is smaller, and is not clipped. The
    classes need not be nested. `weights` gives the w(n), and is "inverse_square" (6/(πn)²), "uniform", or a
    list of positive numbers that sum to at most 1. Ties go to the earliest class. A `scale` below 1 favours
    larger classes. The bounds stay valid whatever `scale` and `delta` are, since they use the run's own δ.
    Each trial records `srm_index` (n, from 1) and `penalized_risk`.

    >>> x = torch.linspace(0, 1, 400)[:, None]
    >>> SRM.polynomial_signs(max_degree=5).fit(x, (x[:, 0] - 0.5).abs() < 0.25).facts["srm_index"].item()
    3
    """

    classes: Sequence[HypothesisClass]
    weights: str | Sequence[float] = "inverse_square"
    _: KW_ONLY
    delta: Fraction = 0.05
    scale: NonNegative = 1.0

    unconverged: ClassVar[str] = ERM.unconverged

    def __post_init__(self) -> None:
        super().__post_init__()
        classes = tuple(self.classes) if isinstance(self.classes, Sequence) else ()
        if not classes or not all(isinstance(each, HypothesisClass) for each in classes):
            raise InputError(
                f"classes must be a list of one or more hypothesis classes, not {self.classes!r}"
            )
        for each in classes:
            if each.growth is None and each.log_size is None:
                raise InputError(
                    f"classes: {each!r} has no bound on its growth, so SRM has no penalty for it"
                )
        set_fields(self, classes=classes, weights=_checked_weights(self.weights, len(classes)))

    @classmethod
    def polynomial_signs(
        cls,
        max_degree: int = 10,
        *,
        weights: str | Sequence[float] = "inverse_square",
        delta: float = 0.05,
        scale: float = 1.0,
    ) -> Self:
        """Build SRM over the signs of one-variable polynomials of degree 0, 1, ..., `max_degree` ≤ 1,000."""
        degrees = range(Within(0, 1000).check("max_degree", max_degree) + 1)
        return cls([PolynomialSigns(degree=degree) for degree in degrees], weights, delta=delta, scale=scale)

    @property
    def class_weights(self) -> list[float]:
        """Return the weights w(1), w(2), ... as numbers."""
        if not isinstance(self.weights, str):
            return list(self.weights)
        count, uniform = len(self.classes), self.weights == "uniform"
        return [1 / count if uniform else 6 / (math.pi * n) ** 2 for n in range(1, count + 1)]

    def penalties(self, m: int) -> list[float]:
        """Return what is added to each class's least training error on m examples."""
        pairs = zip(self.classes, self.class_weights, strict=True)
        return [self.scale * class_gap(m, each.growth, each.log_size, w * self.delta) for each, w in pairs]

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        for each in self.classes:
            each.require_erm(m, dim)
        return {
            "hypothesis_class": Unavailable("SRM chooses its class after seeing the data"),
            "srm_classes": self.classes,
            "srm_weights": self.class_weights,
            "srm_penalties": torch.tensor(self.penalties(m), dtype=torch.float64),
        }

    def trial_bytes(self, m: int, dim: int) -> int:
        return max(ERM(each).trial_bytes(m, dim) for each in self.classes)

    def train(self, samples: Samples) -> Fit:
        x, y = samples.x, samples.y
        fits = [ERM(each).train(samples) for each in self.classes]
        errors = torch.stack([(fit.model.predict(x) != y).sum(-1) for fit in fits], -1).double()
        penalized = errors / y.shape[-1] + errors.new_tensor(self.penalties(y.shape[-1]))
        index = penalized.argmin(-1)
        facts = {"srm_index": index + 1, "penalized_risk": penalized.amin(-1)}
        converged = torch.stack([fit.converged for fit in fits]).all(0)
        return Fit(select([fit.model for fit in fits], index), converged, facts)


def _checked_weights(weights: Any, count: int) -> str | tuple[float, ...]:
    weights = unwrapped(weights)
    if not isinstance(weights, list | tuple):
        require_choice("weights, unless it is a list,", weights, ["inverse_square", "uniform"])
        return weights
    if len(weights) != count:
        raise InputError(f"weights must hold one number for each of the {count} classes, not {len(weights)}")
    weights = tuple(require_number("each of weights", each, 0, 1, "(]") for each in weights)
    if (total := math.fsum(weights)) > 1 + 1e-12:
        raise InputError(f"weights must sum to at most 1, since they share out δ, but sum to {total:.12g}")
    return weights
