"""Penalised logistic and softmax regression: the problem, and which method solves it for each shape.

Newton's method solves problems with few weights. For many, L-BFGS is faster where the device has a routine
for it, and Newton's method finishes the trials on which it stalls.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from pacexp._core.resources import require_memory, slices
from pacexp.backends.table import routine, tuning
from pacexp.classes.halfspace_facts import Bias
from pacexp.losses import LOGISTIC
from pacexp.solvers.linear_algebra import RowSpace, Whitened, dot, indicators, with_constant
from pacexp.solvers.newton import logistic_derivatives, newton, softmax_derivatives

#: Newton's method comes first up to this many weights for two classes, or where m · weights² is this small.
_FEW_WEIGHTS, _LITTLE_WORK = 24, 2**19
#: Beyond this many weights, Newton's method is too costly to take over from L-BFGS.
_MOST_NEWTON_WEIGHTS = 4096
_MOST_LBFGS_STEPS = 10_000
#: Finding the examples' span repays its cost above this many inputs for Newton's method, and up to this
#: many examples for each rule for L-BFGS.
_SPAN_DIMS, _SPAN_EXAMPLES = 64, 64
#: The score of a class that takes no part. The others' have mean 0, so its chance is below rounding.
_IMPOSSIBLE = -40.0


class Rules(NamedTuple):
    """Weights (trials, rules, d) and offsets (trials, rules) in float64. Two classes share one rule."""

    weights: Tensor
    offsets: Tensor
    converged: Tensor


@dataclass(frozen=True)
class LogisticRegression:
    """Minimise λ|w|² + the mean logistic loss or, for three or more `classes`, the mean cross-entropy.

    Inputs are (trials, m, d). Labels are (trials, m), and hold ±1 or class indices.
    """

    lam: float
    bias: Bias
    tol: float
    classes: int

    @property
    def _rules(self) -> int:
        return self.classes if self.classes > 2 else 1

    def solve(self, x: Tensor, y: Tensor, steps: Sequence[int] | None = None) -> list[Rules]:
        """Return the rules after each of the rising `steps` of Newton's method, or the minimiser alone."""
        if (rules := self._rules) == 1:
            return self._solve(x, y, steps)
        # The engine sizes its chunks of trials for one rule each, so these are cut further.
        m, dim = x.shape[-2:]
        at_once = tuning(x).hessian_tile // (rules * (m + rules * dim) * (dim + 1))
        parts = [self._solve(x[part], y[part], steps) for part in slices(len(x), at_once)]
        joined = [Rules(*map(torch.cat, zip(*each, strict=True))) for each in zip(*parts, strict=True)]
        possible = self._possible(y)
        return [each._replace(offsets=each.offsets.masked_fill(~possible, _IMPOSSIBLE)) for each in joined]

    def certify(self, x: Tensor, y: Tensor, weights: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the rules' objective, and |gradient|² / 4λ, which is the duality gap at the loss's slopes.

        There is no such gap with λ = 0 or a free bias.
        """
        x, weights, offsets, labels = x.double(), weights.double(), offsets.double(), y.unsqueeze(-2)
        scores = weights @ x.mT + offsets.unsqueeze(-1)
        if self.classes > 2:
            losses = -scores.log_softmax(-2).gather(-2, labels)
            slopes = scores.softmax(-2) - indicators(y, self.classes).double()
        else:
            losses, slopes = LOGISTIC(scores, labels), -labels * torch.sigmoid(-labels * scores)
        gradient = slopes @ x / x.shape[-2]
        if self.bias == "penalized":
            weights = torch.cat([weights, offsets.unsqueeze(-1)], -1)
            gradient = torch.cat([gradient, slopes.mean(-1, keepdim=True)], -1)
        objective = self.lam * weights.square().sum((-2, -1)) + losses.mean((-2, -1))
        if self.lam == 0 or self.bias == "free":
            return objective, None
        return objective, (gradient + 2 * self.lam * weights).square().sum((-2, -1)) / (4 * self.lam)

    def _solve(self, x: Tensor, y: Tensor, steps: Sequence[int] | None) -> list[Rules]:
        if self.lam == 0:
            white = Whitened.of(x, self.bias != "none")
            path = replace(self, bias="none")._newton(white.features, y, steps)
            return [Rules(*white.on_inputs(each.weights), each.converged) for each in path]
        (m, dim), rules = x.shape[-2:], self._rules
        few_weights = m * (rules * dim) ** 2 <= _LITTLE_WORK or (rules == 1 and dim <= _FEW_WEIGHTS)
        if few_weights or steps is not None or not (lbfgs := routine("lbfgs", x)):
            return self._newton_in_smaller_space(x, y, steps)
        if 2 * m <= dim and m <= _SPAN_EXAMPLES * rules:
            return self._in_span(x, lambda features: self._solve(features, y, None))

        size = rules * (min(2 * m, dim) + 1)
        # L-BFGS gets about the time of Newton's method, which poor conditioning does not slow.
        max_steps = max(300, 2 * size) if size <= _MOST_NEWTON_WEIGHTS else _MOST_LBFGS_STEPS
        weights, offsets, converged = lbfgs(x, y, self._possible(y), self.lam, self.bias, self.tol, max_steps)
        found = Rules(weights, offsets, converged & ~self._one_class_with_free_bias(y))
        if size > _MOST_NEWTON_WEIGHTS or not len(stalled := (~found.converged).nonzero()[:, 0]):
            return [found]
        (again,) = self._newton_in_smaller_space(x[stalled], y[stalled], None)
        return [Rules(*(old.index_copy(0, stalled, new) for old, new in zip(found, again, strict=True)))]

    def _in_span(self, x: Tensor, solve: Callable[[Tensor], list[Rules]]) -> list[Rules]:
        """Solve in the span of the m < d examples, where a penalised minimiser lies."""
        span = RowSpace.of(x, self.lam)
        return [each._replace(weights=span.on_inputs(each.weights)) for each in solve(span.features)]

    def _newton_in_smaller_space(self, x: Tensor, y: Tensor, steps: Sequence[int] | None) -> list[Rules]:
        m, dim = x.shape[-2:]
        if 2 * m <= dim and dim > _SPAN_DIMS:
            return self._in_span(x, lambda features: self._newton(features, y, steps))
        return self._newton(x, y, steps)

    def _newton(self, x: Tensor, y: Tensor, steps: Sequence[int] | None) -> list[Rules]:
        if steps is None and self._rules == 1 and (fast := routine("newton", x)):
            return [Rules(*fast(x, y, self.lam, self.bias, self.tol))]
        x, (trials, m, dim), rules = x.double(), x.shape, self._rules
        if (size := rules * (dim + 1)) > _MOST_NEWTON_WEIGHTS:
            what = f"Newton's method, which lam=0 and training curves use, on {size:,} weights"
            require_memory(what, 8 * trials * size * (5 * size + m), x.device)
        centre = x.mean(-2, keepdim=True) * (self.bias == "free")
        features = x if self.bias == "none" else with_constant(x - centre)
        bias_penalty = {"none": [], "free": [0.0], "penalized": [self.lam]}[self.bias]
        penalty = x.new_tensor(([self.lam] * dim + bias_penalty) * rules).expand(trials, -1)
        if rules == 1:
            derivatives, sample = logistic_derivatives, {"signed": features * y.unsqueeze(-1)}
        else:
            derivatives, own = softmax_derivatives, indicators(y, self.classes)
            sample = {"columns": features.mT.contiguous(), "own": own, "possible": self._possible(y)}
        unbounded = self._one_class_with_free_bias(y) | (self.lam == 0)
        path = []
        for flat, converged in newton(
            derivatives, sample, penalty, unbounded, self.lam == 0, self.tol, steps
        ):
            point = flat.reshape(trials, rules, -1)
            weights = point[..., :dim]
            path.append(Rules(weights, point[..., dim:].sum(-1) - dot(weights, centre), converged))
        return path

    def _possible(self, y: Tensor) -> Tensor:
        """Mark the rules that take part. An absent class is left out if its best score would be −∞."""
        if self._rules == 1:
            return torch.ones_like(y[:, :1], dtype=torch.bool)
        return indicators(y, self.classes).any(-1) | (self.lam > 0 and self.bias != "free")

    def _one_class_with_free_bias(self, y: Tensor) -> Tensor:
        return (y.amin(-1) == y.amax(-1)) & (self.bias == "free")
