"""Any learner, trained on a part of the sample and judged on the rest."""

from dataclasses import dataclass
from typing import Any

from pacexp._core.fields import Fraction
from pacexp.learners.base import Fit, Samples, fit_all
from pacexp.learners.wrapper import UNSEEN, CertifyingWrapper, Guarantee, split
from pacexp.models.probes import require_deterministic
from pacexp.tasks import Task


@dataclass(frozen=True)
class HeldOut(CertifyingWrapper):
    """Trains `learner` on part of the sample, and bounds its risk by its loss on the rest.

    A random `fraction` of the examples is held out. The bound is `held_out_binomial` under the 0-1 loss, and
    `held_out_betting` for any other bounded loss. At least one example is used for training, and from m = 2
    on at least one is held out. The observed fact `held_out` marks the held-out examples.

    >>> from pacexp.learners import Logistic
    >>> fit = HeldOut(Logistic(), fraction=0.25).fit([[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1])
    >>> fit.facts["held_out"].sum().item()
    1
    """

    fraction: Fraction = 0.3

    def _kept(self, m: int) -> int:
        return max(1, m - max(1, round(self.fraction * m)))

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        kept = self._kept(m)
        self.learner.facts(kept, dim, task)
        words = f"the model of HeldOut (which learns from {kept:,} examples and is judged on {m - kept:,})"
        return {"guarantee": Guarantee("held_out_binomial", "held_out_betting", words, (UNSEEN,))}

    def train(self, samples: Samples) -> Fit:
        kept, held_out = split(samples, self._kept(samples.y.shape[1]))
        self._refuse_early(kept)
        (fit,) = fit_all([self.learner], kept)
        require_deterministic(fit.model[0], kept.x[0])
        return Fit(fit.model, fit.converged, {"held_out": held_out})
