"""Choose the soft-SVM's form (features or Gram matrix) and solver for the data and the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.resources import free_memory, slices
from pacexp.classes.halfspace_facts import BIASES
from pacexp.models.kernels import FeatureMap, Kernel
from pacexp.solvers.descent import gradient_descent
from pacexp.solvers.design import with_constant
from pacexp.solvers.interior import interior_point
from pacexp.solvers.kernel_checks import is_users, require_semidefinite
from pacexp.solvers.problem import Features, Gram, Problem, Solution, dot, matvec

#: The Gram matrix and, at the interior-point method's peak, three more of its size, in float64.
_BYTES_PER_GRAM_ENTRY = 32
_CPU_GRAM_ENTRIES = 2**20
_DEVICE_GRAM_ENTRIES = 2**25
#: With more examples, forming a linear Gram matrix takes the CPU longer than sweeping the features.
_GRAM_EXAMPLES_A_LABELING = 1024
#: Up to this many numbers, a copy of the inputs for each labeling costs less than a call for each.
_MOST_REPEATED = 2**17

#: A solution, and under a kernel its norm in feature space.
Solved = tuple[Solution, Tensor | None]


def gram_bytes(m: int) -> int:
    """The memory that a trial's Gram matrix adds. Small ones take turns in a fixed space, so count as 0."""
    return _BYTES_PER_GRAM_ENTRY * m * m if m * m > _CPU_GRAM_ENTRIES else 0


def _gram_parts(x: Tensor) -> list[slice]:
    """The trials whose Gram matrices are held at once."""
    m = x.shape[-2]
    if (needed := gram_bytes(m)) and needed > (free := free_memory(x.device)):
        raise InputError(
            f"the Gram matrix of m = {m:,} examples takes {8 * m * m / 1e9:,.1f} GB and solving needs "
            f"{needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB of memory is free; "
            "use fewer examples, or no kernel"
        )
    return slices(len(x), (_CPU_GRAM_ENTRIES if x.is_cpu else _DEVICE_GRAM_ENTRIES) // (m * m))


def _joined(pieces: Sequence[tuple[Tensor, ...]]) -> tuple[Solution, Tensor]:
    *fields, norm = (torch.cat(parts) for parts in zip(*pieces, strict=True))
    return Solution(*fields), norm


@dataclass(frozen=True)
class SoftMargin:
    """Solves a batch of soft-SVMs. A solution's `bias` is the rule's whole offset, of whichever kind.

    `compiled` chooses the CPU's compiled solvers; the torch ones run on any device.
    """

    lam: float
    bias: str
    solver: str
    tol: float
    max_steps: int
    compiled: bool

    def solve(self, x: Tensor, labelings: Sequence[Tensor], kernel: Kernel | None) -> Sequence[Solved]:
        """For each labeling of x: weights (trials, d), or under a kernel coefficients (trials, m)."""
        if kernel is not None:
            return self._on_gram(x, labelings, kernel)
        m, dim = x.shape[-2:]
        few = not self.compiled or m <= _GRAM_EXAMPLES_A_LABELING * min(len(labelings), 4)
        if self.solver == "dual" and m < dim and few:
            return [(found, None) for found in self._linear_on_gram(x, labelings)]
        if (count := len(labelings)) > 1 and x.is_cpu and count * x.numel() <= _MOST_REPEATED:
            together = self.linear(x.repeat(count, 1, 1), torch.cat(list(labelings)))
            parts = (field.unflatten(0, (count, -1)).unbind() for field in together)
            return [(Solution(*fields), None) for fields in zip(*parts, strict=True)]
        return [(self.linear(x, y), None) for y in labelings]

    def linear(self, x: Tensor, y: Tensor) -> Solution:
        """The solution on the features themselves."""
        if not self.compiled:
            return self._linear_in_torch(x, y)
        found = self._linear_compiled(x, y)
        if self.solver == "gd" or not len(stalled := (~found.meets(self.tol)).nonzero().squeeze(-1)):
            return found
        x, y = x[stalled], y[stalled]
        again = self._linear_on_gram(x, [y])[0] if x.shape[-2] < x.shape[-1] else self._linear_in_torch(x, y)
        return found.improved_at(stalled, again)

    def _linear_on_gram(self, x: Tensor, labelings: Sequence[Tensor]) -> list[Solution]:
        (x, centre), solutions = self._centred(x), []
        for found, _ in self._on_gram(x, labelings, None):
            weights = matvec(x.mT, found.weights)
            solutions.append(found._replace(weights=weights, bias=found.bias - dot(weights, centre)))
        return solutions

    def _on_gram(
        self, x: Tensor, labelings: Sequence[Tensor], kernel: Kernel | None
    ) -> list[tuple[Solution, Tensor]]:
        solver = self._gram_compiled if self.compiled and self.solver == "dual" else self._in_torch
        pieces = []
        for part in _gram_parts(x):
            gram = self._gram(x[part], kernel)
            problems = (self._gram_problem(gram, y[part]) for y in labelings)
            pieces.append([self._with_norm(problem, solver(problem)) for problem in problems])
            del gram
        return [_joined(each) for each in zip(*pieces, strict=True)]

    def _in_torch(self, problem: Problem) -> Solution:
        if self.solver == "gd":
            return gradient_descent(problem, self.tol, [self.max_steps])[0]
        return interior_point(problem, self.tol)

    def descent(self, x: Tensor, y: Tensor, kernel: Kernel | None, steps: Sequence[int]) -> Sequence[Solved]:
        """What `solve` would give by gradient descent from each of `steps` gradients."""
        if kernel is None:
            problem, centre = self._features(x, y)
            return [
                (self._on_inputs(each, centre), None) for each in gradient_descent(problem, self.tol, steps)
            ]
        pieces = []
        for part in _gram_parts(x):
            gram = self._gram_problem(self._gram(x[part], kernel), y[part])
            pieces.append([self._with_norm(gram, each) for each in gradient_descent(gram, self.tol, steps)])
        return [_joined(each) for each in zip(*pieces, strict=True)]

    def _centred(self, x: Tensor) -> tuple[Tensor, Tensor]:
        centre = x.double().mean(-2) * (self.bias == "free")
        return x - centre.unsqueeze(-2), centre

    def _features(self, x: Tensor, y: Tensor) -> tuple[Features, Tensor]:
        x, centre = self._centred(x)
        data = with_constant(x) if self.bias == "penalized" else x
        return Features(data, y.double(), self.lam, self.bias == "free"), centre

    def _on_inputs(self, found: Solution, centre: Tensor) -> Solution:
        if self.bias == "penalized":
            return found._replace(weights=found.weights[:, :-1], bias=found.weights[:, -1])
        return found._replace(bias=found.bias - dot(found.weights, centre))

    def _linear_in_torch(self, x: Tensor, y: Tensor) -> Solution:
        problem, centre = self._features(x, y)
        return self._on_inputs(self._in_torch(problem), centre)

    def _linear_compiled(self, x: Tensor, y: Tensor) -> Solution:
        from pacexp.backends.cpu.passes import as_arrays

        trials, m, dim = x.shape
        weights, values = (torch.empty(trials, width, dtype=torch.float64) for width in (dim + 1, 2))
        dual = values.new_zeros(trials, m if self.solver == "dual" else 0)
        bias = BIASES.index(self.bias)
        problem = *as_arrays(x, y, bias), self.lam, bias, self.tol
        if self.solver == "gd":
            from pacexp.backends.cpu.descent import descend_all

            descend_all(*problem, self.max_steps, weights.numpy(), values.numpy())
        else:
            from pacexp.backends.cpu.coordinates import ascend_all

            ascend_all(*problem, weights.numpy(), values.numpy(), dual.numpy())
        return Solution(weights[:, :-1], weights[:, -1], values[:, 0], dual, values[:, 1])

    def _gram(self, x: Tensor, kernel: Kernel | None) -> Tensor:
        gram = FeatureMap(kernel, self.bias == "penalized").gram(x)
        if is_users(kernel):
            require_semidefinite(gram)
        elif not gram.diagonal(dim1=-2, dim2=-1).isfinite().all():
            raise InputError(
                "the kernel overflows on these inputs; standardise them, or lower gamma or degree"
            )
        return gram

    def _gram_problem(self, gram: Tensor, y: Tensor) -> Gram:
        return Gram(gram, y.double().contiguous(), self.lam, self.bias == "free")

    def _with_norm(self, problem: Gram, found: Solution) -> tuple[Tensor, ...]:
        # Rounded up: too small a norm would overstate the margins that the bounds read.
        sq_norm = (
            problem.inner(found.weights, found.weights).clamp_min(0) + problem.rounding(found.weights)[0]
        )
        norm = sq_norm.sqrt()
        return *(found._replace(bias=found.weights.sum(-1)) if self.bias == "penalized" else found), norm

    def _gram_compiled(self, problem: Gram) -> Solution:
        from pacexp.backends.cpu.gram import solve_all

        gram, y = problem.data.contiguous(), problem.y
        coefficients, offset = torch.zeros_like(y), y.new_zeros(len(y))
        # The solver's running gap drifts by rounding, so it aims below `tol` and is certified afresh.
        solve_all(
            gram.numpy(),
            y.numpy(),
            self.lam,
            problem.free_bias,
            0.9 * self.tol,
            coefficients.numpy(),
            offset.numpy(),
        )
        dual = (coefficients.abs() * (2 * self.lam * y.shape[-1])).clamp_max(1)
        found = problem.constant().improved_by(problem.certify(coefficients, offset, dual))
        if not len(stalled := (~found.meets(self.tol)).nonzero().squeeze(-1)):
            return found
        rest = problem if len(stalled) == len(y) else problem.within({"data": gram[stalled], "y": y[stalled]})
        return found.improved_at(stalled, interior_point(rest, self.tol))
