"""Logistic regression, and softmax regression for three or more classes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from pacexp._core.errors import require_choice, require_number
from pacexp._core.fields import set_fields
from pacexp.classes.halfspace_facts import BIASES, MANY_CLASSES, halfspace_facts, norm_of
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.losses import LOGISTIC
from pacexp.models.linear import Linear, MulticlassLinear
from pacexp.solvers.design import indicators
from pacexp.solvers.likelihood import Likelihood, Rules
from pacexp.solvers.newton import MAX_STEPS
from pacexp.tasks import Task


@dataclass(frozen=True)
class Logistic(Learner):
    """Minimise λ|w|² + mean ln(1 + exp(−y (w·x + b))); scikit-learn's C is 1 / (2λm).

    Three or more classes each get a score w_k·x + b_k, and the objective is λ Σ|w_k|² plus the mean
    cross-entropy of their softmax, as in scikit-learn. No bound for halfspaces then applies. With a free
    bias or `lam=0`, a class that is absent from the sample is left out of the fit and never predicted.

    `bias` is "penalized" (λb² is added), "free" or "none". Few weights are found by Newton's method, and
    a trial converges when its estimate of the objective's relative excess is at most `tol`; one more
    step is then taken. Many are found by L-BFGS, until |gradient|² / 4λ, which bounds the excess unless
    the bias is free, is that small. There is no minimiser on a separable sample with `lam=0`, nor on a
    one-class sample with a free bias. Such a trial returns the first iterate that makes no training
    error, and is reported as not converged.

    >>> fit = Logistic(lam=0, bias="free").fit([[0.0]] * 4, [1, 1, 1, 0])
    >>> round(fit.model.bias.sigmoid().item(), 6)
    0.75
    """

    lam: float = 1e-3
    _: KW_ONLY
    bias: str = "penalized"
    tol: float = 1e-8

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass")
    unconverged: ClassVar[str] = (
        "found no minimiser (a separable sample has none with lam=0, nor a one-class sample with a free bias)"
    )

    def __post_init__(self) -> None:
        require_choice("bias", self.bias, BIASES)
        set_fields(
            self, lam=require_number("lam", self.lam, 0), tol=require_number("tol", self.tol, 1e-14, 1, "[)")
        )

    @property
    def surrogate(self) -> str:
        return "logistic"

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        return dict(MANY_CLASSES) if task.classes > 2 else halfspace_facts(dim, self.bias)

    def trial_bytes(self, m: int, dim: int) -> int:
        return super().trial_bytes(m, dim) + 32 * min(dim, max(m, 1024), 4096) ** 2

    @property
    def last_step(self) -> int:
        return MAX_STEPS - 1

    def train(self, samples: Samples) -> Fit:
        return self._as_fit(self._solve(samples, None)[0], samples)

    def trajectory(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        """The steps are always Newton's."""
        fits = [(self._as_fit(rules, samples), rules) for rules in self._solve(samples, steps)]
        return [replace(fit, facts=fit.facts | self._progress(rules, samples)) for fit, rules in fits]

    def _solve(self, samples: Samples, steps: Sequence[int] | None) -> list[Rules]:
        return Likelihood(self.lam, self.bias, self.tol, samples.task.classes).solve(
            samples.x, samples.y, steps
        )

    def _as_fit(self, rules: Rules, samples: Samples) -> Fit:
        weights, offsets = (each.to(samples.x.dtype).contiguous() for each in (rules.weights, rules.offsets))
        if samples.task.classes > 2:
            return Fit(MulticlassLinear.of(weights, offsets), rules.converged)
        model = Linear.of(weights[:, 0], None if self.bias == "none" else offsets[:, 0])
        return Fit(model, rules.converged, {"w_norm": norm_of(model, self.bias)})

    def _progress(self, rules: Rules, samples: Samples) -> dict[str, Tensor]:
        """The objective and the duality gap of the rules as the model stores them."""
        x, y, classes = samples.x.double(), samples.y.unsqueeze(-2), samples.task.classes
        weights, offsets = (each.to(samples.x.dtype).double() for each in (rules.weights, rules.offsets))
        scores = weights @ x.mT + offsets.unsqueeze(-1)
        if classes > 2:
            losses = -scores.log_softmax(-2).gather(-2, y)
            slopes = scores.softmax(-2) - indicators(samples.y, classes).double()
        else:
            losses, slopes = LOGISTIC(scores, y), -y * torch.sigmoid(-y * scores)
        gradient = slopes @ x / x.shape[-2]
        if self.bias == "penalized":
            weights = torch.cat([weights, offsets.unsqueeze(-1)], -1)
            gradient = torch.cat([gradient, slopes.mean(-1, keepdim=True)], -1)
        facts = {"objective": self.lam * weights.square().sum((-2, -1)) + losses.mean((-2, -1))}
        if self.lam and self.bias != "free":
            # The duality gap at the dual point that the loss's slopes give.
            facts["objective_gap"] = (gradient + 2 * self.lam * weights).square().sum((-2, -1)) / (
                4 * self.lam
            )
        return facts
