"""Choose the form and the solver of logistic or softmax regression for the data's shape and device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pacexp._core.resources import require_memory, slices
from pacexp.classes.halfspace_facts import BIASES
from pacexp.solvers.design import RowSpace, Whitened, indicators, with_constant
from pacexp.solvers.newton import logistic, newton, softmax
from pacexp.solvers.problem import dot

#: Above this, forming the Hessian is a job for BLAS.
_MOST_COMPILED_DIMS = 64
#: Newton's method comes first up to this many weights for two classes, or where m · weights² is small.
_FEW_WEIGHTS = 24
_LITTLE_WORK = 2**19
#: Beyond this many unknowns, Newton's method does not take over from a quasi-Newton method that stalls.
_MOST_UNKNOWNS = 4096
_MOST_QUASI_STEPS = 10_000
#: Up to this many examples a rule, finding their span costs less than the passes that it saves.
_SPAN_EXAMPLES = 64
_NUMBERS_AT_ONCE = {"cpu": 2**23, "other": 2**27}
#: The score of a class that takes no part. The others' have mean 0, so its chance is below rounding.
_IMPOSSIBLE = -40.0


class Rules(NamedTuple):
    """In float64: weights (trials, rules, d) and offsets (trials, rules). Two classes have one rule."""

    weights: Tensor
    offsets: Tensor
    converged: Tensor


@dataclass(frozen=True)
class Likelihood:
    """Solves a batch of logistic regressions, with labels ±1 or, for three or more `classes`, indices."""

    lam: float
    bias: str
    tol: float
    classes: int

    @property
    def _rules(self) -> int:
        return self.classes if self.classes > 2 else 1

    def solve(self, x: Tensor, y: Tensor, steps: Sequence[int] | None = None) -> list[Rules]:
        """The rules after each of `steps` of Newton's method, or the minimiser alone."""
        m, dim = x.shape[-2:]
        # Chunks of trials are sized for one rule each.
        budget = _NUMBERS_AT_ONCE["cpu" if x.is_cpu else "other"]
        at_once = budget // (self._rules * (m + self._rules * dim) * (dim + 1)) if self._rules > 1 else len(x)
        parts = [self._solve(x[part], y[part], steps) for part in slices(len(x), at_once)]
        if self._rules == 1:
            return parts[0]
        joined = [Rules(*map(torch.cat, zip(*each, strict=True))) for each in zip(*parts, strict=True)]
        possible = self._possible(y)
        return [each._replace(offsets=each.offsets.masked_fill(~possible, _IMPOSSIBLE)) for each in joined]

    def _possible(self, y: Tensor) -> Tensor:
        """Unless it is penalised, an absent class's score has no best value but −∞, so it takes no part."""
        if self._rules == 1:
            return torch.ones_like(y[:, :1], dtype=torch.bool)
        return indicators(y, self.classes).any(-1) | (self.lam > 0 and self.bias != "free")

    def _solve(self, x: Tensor, y: Tensor, steps: Sequence[int] | None) -> list[Rules]:
        m, dim = x.shape[-2:]
        if self.lam == 0:
            white = Whitened.of(x, self.bias != "none")
            passed = replace(self, bias="none")._newton(white.features, y, steps)
            return [Rules(*white.on_inputs(each.weights), each.converged) for each in passed]
        rules = self._rules
        little = m * (rules * dim) ** 2 <= _LITTLE_WORK or (rules == 1 and dim <= _FEW_WEIGHTS)
        if little or steps is not None or not x.is_cpu:
            return self._exactly(x, y, steps)
        if 2 * m <= dim and m <= _SPAN_EXAMPLES * rules:
            span = RowSpace.of(x, self.lam)
            return [
                each._replace(weights=span.on_inputs(each.weights))
                for each in self._solve(span.features, y, None)
            ]
        return [self._quasi_newton(x, y)]

    def _exactly(self, x: Tensor, y: Tensor, steps: Sequence[int] | None) -> list[Rules]:
        """By Newton's method, in the examples' span where that is much the smaller."""
        m, dim = x.shape[-2:]
        if 2 * m > dim or dim <= _MOST_COMPILED_DIMS:
            return self._newton(x, y, steps)
        span = RowSpace.of(x, self.lam)
        return [
            each._replace(weights=span.on_inputs(each.weights))
            for each in self._newton(span.features, y, steps)
        ]

    def _quasi_newton(self, x: Tensor, y: Tensor) -> Rules:
        from pacexp.backends.cpu.quasi_newton import quasi_newton_all

        (trials, m, dim), rules = x.shape, self._rules
        unknowns = rules * (min(2 * m, dim) + 1)
        # It goes on for about as long as Newton's method would take, which no conditioning slows.
        steps = max(300, 2 * unknowns) if unknowns <= _MOST_UNKNOWNS else _MOST_QUASI_STEPS
        point, converged = (
            torch.zeros(trials, rules, dim + 1, dtype=torch.float64),
            torch.empty(trials, dtype=torch.bool),
        )
        tensors = x.double(), (y if rules > 1 else y.clamp_max(0)).long(), self._possible(y)
        inputs, labels, possible = (each.contiguous().numpy() for each in tensors)
        settings = self.lam, BIASES.index(self.bias), self.tol, steps
        quasi_newton_all(
            inputs, np.empty((m, dim), "f4"), labels, possible, *settings, point.numpy(), converged.numpy()
        )
        found = Rules(point[..., :-1], point[..., -1], converged & ~self._one_class_unbounded(y))
        if unknowns > _MOST_UNKNOWNS or not len(rest := (~found.converged).nonzero().squeeze(-1)):
            return found
        exact = self._exactly(x[rest], y[rest], None)[0]
        return Rules(*(old.index_copy(0, rest, new) for old, new in zip(found, exact, strict=True)))

    def _one_class_unbounded(self, y: Tensor) -> Tensor:
        return (y.amin(-1) == y.amax(-1)) & (self.bias == "free")

    def _newton(self, x: Tensor, y: Tensor, steps: Sequence[int] | None) -> list[Rules]:
        if steps is None and self._rules == 1 and x.is_cpu and x.shape[-1] <= _MOST_COMPILED_DIMS:
            return [self._newton_compiled(x, y)]
        return self._newton_in_torch(x, y, steps)

    def _newton_compiled(self, x: Tensor, y: Tensor) -> Rules:
        from pacexp.backends.cpu.newton import newton_all
        from pacexp.backends.cpu.passes import as_arrays

        point = torch.empty(len(x), x.shape[-1] + 1, dtype=torch.float64)
        converged, kind = torch.empty(len(x), dtype=torch.bool), BIASES.index(self.bias)
        newton_all(*as_arrays(x, y, kind), self.lam, kind, self.tol, point.numpy(), converged.numpy())
        return Rules(point[:, None, :-1], point[:, -1:], converged)

    def _newton_in_torch(self, x: Tensor, y: Tensor, steps: Sequence[int] | None) -> list[Rules]:
        x, (trials, m, dim), rules = x.double(), x.shape, self._rules
        if (unknowns := rules * (dim + 1)) > _MOST_UNKNOWNS:
            what = f"Newton's method, which lam=0 and training curves use, on {unknowns:,} weights"
            require_memory(what, 8 * trials * unknowns * (5 * unknowns + m), x.device)
        centre = x.mean(-2, keepdim=True) * (self.bias == "free")
        features = x if self.bias == "none" else with_constant(x - centre)
        of_bias = {"none": [], "free": [0.0], "penalized": [self.lam]}[self.bias]
        penalty = x.new_tensor(([self.lam] * dim + of_bias) * rules).expand(trials, -1)
        if rules == 1:
            derivatives, sample = logistic, {"signed": features * y.unsqueeze(-1)}
        else:
            own = indicators(y, self.classes)
            sample = {"columns": features.mT.contiguous(), "own": own, "possible": self._possible(y)}
            derivatives = softmax
        unbounded = self._one_class_unbounded(y) | (self.lam == 0)
        passed = []
        for flat, done in newton(derivatives, sample, penalty, unbounded, self.lam == 0, self.tol, steps):
            point = flat.reshape(trials, rules, -1)
            passed.append(
                Rules(point[..., :dim], point[..., dim:].sum(-1) - dot(point[..., :dim], centre), done)
            )
        return passed
