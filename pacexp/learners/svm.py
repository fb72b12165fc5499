"""The soft-margin support vector machine, linear or with a kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_number
from pacexp._core.fields import CheckedFields, Count, Fraction, Positive, set_fields
from pacexp.backends.table import tuning
from pacexp.classes.halfspace_facts import FREE_BIAS, MANY_CLASSES, Bias, halfspace_facts, norm_of
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.base import Model
from pacexp.models.kernel_model import KernelModel
from pacexp.models.kernels import Kernel, KernelFunction, kernel_settings, make_kernel
from pacexp.models.linear import Linear, MulticlassLinear
from pacexp.solvers.dual import solve_dual
from pacexp.solvers.duality import Solution
from pacexp.solvers.gradient_descent import descent_path, gradient_descent
from pacexp.solvers.kernel_checks import probe_kernel
from pacexp.solvers.linear_algebra import indicators
from pacexp.solvers.soft_margin import SoftMargin, Solved, gram_bytes
from pacexp.solvers.subgradient import POSITIONS_AT_ONCE, subgradient_path
from pacexp.tasks import Task


class _Solver(NamedTuple):
    #: Takes the problem, `tol` and `max_steps`.
    solve: Callable[[SoftMargin, float, int], list[Solved]]
    default_tol: float
    #: Gives the solutions along the way, if a training curve can show them.
    path: Callable[[SoftMargin, float, Sequence[int]], list[list[Solved]]] | None = None
    finds_support: bool = False


_SOLVERS = {
    "gd": _Solver(gradient_descent, default_tol=1e-3, path=descent_path),
    "dual": _Solver(solve_dual, default_tol=1e-4, finds_support=True),
}
_SUBGRADIENT_TOL = 1e-2
#: The subgradient descent is compared with a solution of this relative duality gap.
_OPTIMUM_TOL = 1e-6
#: Float32 weights cannot hold a solution to a tighter tolerance than this.
_FLOAT32_TOL = 1e-5
#: From this m the kernel's values, not the launches, should take a GPU's time.
_GPU_KERNEL_SIZE = 2048


@dataclass(frozen=True)
class TunedLam(CheckedFields):
    """Sets a `SoftSVM`'s λ to √(2ρ² / (B² m)), which minimises its stability bound at each sample size.

    `B` is the norm of the rules to compete with, and `rho` bounds the norm of the features, the
    constant of a penalised bias included. Both are fixed before the data.

    >>> TunedLam(B=2.0, rho=1.0).at(50)
    0.1
    """

    B: Positive
    rho: Positive

    def at(self, m: int) -> float:
        """Return λ for samples of size m."""
        return math.sqrt(2 / m) * self.rho / self.B


@dataclass(frozen=True)
class SoftSVM(Learner):
    """Fits the soft-margin SVM by minimising λ|w|² + mean max(0, 1 − y (w·φ(x) + b)).

    λ is `lam`: a positive number, or a `TunedLam` that changes with m. In libsvm's terms, C = 1 / (2λm).
    `bias` is "penalized" (λb² is added, as if a constant 1 were a feature), "free" (as in libsvm; bounds that
    need |w| then do not apply) or "none". `kernel` is None, "rbf" for exp(−γ|x − x′|²), "poly" for (1 + γ
    x·x′)^degree with a degree up to 1,000, or a positive semidefinite function from matrices (n, d) and
    (k, d) to (n, k), written in torch or, as scikit-learn's `SVC` takes it, in NumPy.

    `solver` is "gd" (accelerated gradient descent on a hinge loss that is smoothed less and less, for at most
    `max_steps` gradients), "dual" (coordinate descent on the CPU, an interior-point method elsewhere and
    where that stalls), or "auto": "gd" without a kernel and "dual" with one. A trial converges when its
    duality gap, in float64, proves its objective within a factor 1 + `tol` of the least. `tol` defaults to
    1e-3 for "gd" and 1e-4 for "dual". Above 32 inputs on the CPU, "auto" uses the dual solver without a
    kernel too, since it is then much faster, unless you change `max_steps`.

    `solver="subgradient"` is the textbook's descent, which is far slower. From w = 0 it steps along a
    subgradient with step size 1/(2λt), and returns the mean of its `max_steps` iterates. With a `batch_size`,
    each step sees that many examples, drawn with replacement. It takes no kernel and no free bias. It never
    stops early, so `tol`, 1e-2 by default, only decides whether it has converged. Its duality gap is measured
    against a solution from the dual solver.

    A fit's facts are `w_norm`, `objective`, `objective_gap` (a proven bound on the objective's
    excess) and, from the dual solver, `support_size`. A linear model has the inputs' dtype, or
    float64 if `tol` is below 1e-5.

    Three or more classes are each fitted against the rest, as by scikit-learn's `LinearSVC` or
    `OneVsRestClassifier(SVC())`, and the largest score wins. The only facts are then `objective` and
    `objective_gap`, summed over the classes, and no bound for halfspaces applies.

    >>> fit = SoftSVM(lam=0.25, bias="none", solver="dual").fit([[2.0], [-2.0]], [1, -1])
    >>> round(fit.model.weight.item(), 3), round(fit.facts["objective"].item(), 4)
    (0.5, 0.0625)
    """

    lam: float | TunedLam = 0.01
    _: KW_ONLY
    bias: Bias = "penalized"
    solver: Literal["auto", "gd", "dual", "subgradient"] = "auto"
    tol: Fraction | None = None
    kernel: str | KernelFunction | None = None
    gamma: Positive = 1.0
    degree: Count = 3
    max_steps: Count = 20_000
    batch_size: Count | None = None

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass")
    unconverged: ClassVar[str] = (
        "did not reach the duality gap `tol` "
        "(standardise the inputs, raise lam or max_steps, or use solver=dual)"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.lam, TunedLam):
            set_fields(self, lam=require_number("lam", self.lam, 0, ends="(]"))
        make_kernel(self.kernel, self.gamma, self.degree)
        if self.solver != "subgradient":
            if self.batch_size is not None:
                raise InputError(f"batch_size needs solver='subgradient', and the solver is {self.solver!r}")
        elif self.bias == "free" or self._kernel is not None:
            raise InputError("solver='subgradient' takes no kernel, and needs bias='penalized' or 'none'")

    def train(self, samples: Samples) -> Fit:
        if self.solver == "subgradient":
            return self._descend(samples, [self.max_steps])[0]
        problem, solver = self._problem(samples), self._solver(samples.x)
        return self._as_fit(problem, solver.solve(problem, self.tol or solver.default_tol, self.max_steps))

    def _descend(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        """Return the subgradient descent's fits, with the facts that its guarantee reads."""
        # The first iterate is w = 0, so it also stands for step 0.
        problem, stops = self._problem(samples), [max(1, step) for step in steps]
        optima, fits = solve_dual(problem, _OPTIMUM_TOL, self.max_steps), []
        path = subgradient_path(problem, optima, stops, self.batch_size, samples.seeds)
        for stop, rules in zip(stops, path, strict=True):
            fits.append(fit := self._as_fit(problem, rules))
            if len(rules) == 1:
                excess = (fit.facts["objective"] - optima[0].solution.objective).clamp_min(0)
                fit.facts["gap_slack"] = (fit.facts["objective_gap"] - excess).clamp_min(0)
                name = "descent_steps" if self.batch_size is None else "minibatch_steps"
                fit.facts[name] = torch.full_like(excess, stop, dtype=torch.int64)
        return fits

    def _solver(self, x: Tensor | None = None) -> _Solver:
        """Decide "auto". Given the inputs, it may pass descent's work to the faster dual solver."""
        if self.solver != "auto":
            return _SOLVERS[self.solver]
        wide = x is not None and x.shape[-1] > tuning(x).most_descent_dims
        dual = self.kernel is not None or (wide and self.max_steps == SoftSVM.max_steps)
        return _SOLVERS["dual" if dual else "gd"]

    def _problem(self, samples: Samples) -> SoftMargin:
        x, classes, labelings = samples.x, samples.task.classes, [samples.y]
        probe_kernel(self._kernel, x)
        if classes > 2:
            signs = indicators(samples.y, classes).to(x.dtype) * 2 - 1
            labelings = [signs[:, label] for label in range(classes)]
        return SoftMargin(x, labelings, self.lam_at(x.shape[-2]), self.bias, self._kernel)

    def _governing(self) -> dict[str, bool]:
        return kernel_settings(self.kernel) | ({"max_steps": True} if self.solver == "subgradient" else {})

    @property
    def _kernel(self) -> Kernel | None:
        return make_kernel(self.kernel, self.gamma, self.degree)

    @property
    def label(self) -> str:
        return f"{super().label}(subgradient)" if self.solver == "subgradient" else super().label

    @property
    def surrogate(self) -> str:
        return "hinge"

    def lam_at(self, m: int) -> float:
        """Return the λ used on samples of size m."""
        return self.lam.at(m) if isinstance(self.lam, TunedLam) else self.lam

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        if task.classes > 2:
            return MANY_CLASSES | {"svm_lam": MANY_CLASSES["feature_map"]}
        known = halfspace_facts(dim, self.bias, self._kernel)
        known["svm_lam"] = FREE_BIAS if self.bias == "free" else self.lam_at(m)
        if isinstance(self.lam, TunedLam):
            known["comparator_norm"] = self.lam.B
        return known

    def trial_bytes(self, m: int, dim: int) -> int:
        if self.solver == "subgradient":
            rows = self.batch_size or m
            return super().trial_bytes(m, dim) + 8 * rows * (2 * dim + 8) + 16 * POSITIONS_AT_ONCE
        return super().trial_bytes(m, dim) + (0 if self._kernel is None else gram_bytes(m))

    def gains_from_gpu(self, m: int, dim: int, trials: int) -> bool:
        return self.kernel is not None and m >= _GPU_KERNEL_SIZE

    @property
    def tolerance(self) -> float:
        """Return `tol`, or the solver's default.

        :meta private:
        """
        return self.tol or (_SUBGRADIENT_TOL if self.solver == "subgradient" else self._solver().default_tol)

    @property
    def last_step(self) -> int | None:
        if self.solver == "subgradient":
            return self.max_steps
        # A step's objective is known only once the next gradient has been computed.
        return self.max_steps - 1 if self._solver().path else None

    def trajectory(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        if self.solver == "subgradient":
            return self._descend(samples, steps)
        if (path := self._solver().path) is None:
            return super().trajectory(samples, steps)
        problem, gradients = self._problem(samples), [step + 1 for step in steps]
        return [self._as_fit(problem, rules) for rules in path(problem, self.tolerance, gradients)]

    def _as_fit(self, problem: SoftMargin, rules: Sequence[Solved]) -> Fit:
        """Build the model and its facts from one solution for two classes, or one for each of more."""
        (found, norm), several = rules[0], len(rules) > 1
        if several:
            fields = zip(*(rule.solution for rule in rules), strict=True)
            found = Solution(*(torch.stack(field, 1) for field in fields))
        gap, model = (found.objective - found.lower).clamp_min(0), self._model(found, problem.x)
        if isinstance(model, Linear | MulticlassLinear):
            norm = norm_of(model, self.bias)
            if model.weight.dtype != torch.float64:
                gap = gap + problem.cost_of_rounding(found, model.weight, model.bias, norm)
        if several:
            facts = {"objective": found.objective.sum(-1), "objective_gap": gap.sum(-1)}
            return Fit(model, found.meets(self.tolerance).all(-1), facts)
        assert norm is not None
        facts = {"w_norm": norm, "objective": found.objective, "objective_gap": gap}
        if self.solver != "subgradient" and self._solver().finds_support:
            facts["support_size"] = torch.count_nonzero(found.dual, -1)
        return Fit(model, found.meets(self.tolerance), facts)

    def _model(self, found: Solution, x: Tensor) -> Model:
        if (kernel := self._kernel) is not None:
            return KernelModel.of_support(kernel, x, found.weights, found.bias)
        dtype = x.dtype if self.tolerance >= _FLOAT32_TOL else torch.float64
        if found.bias.ndim > 1:
            return MulticlassLinear.of(found.weights.to(dtype), found.bias.to(dtype))
        return Linear.of(found.weights.to(dtype), None if self.bias == "none" else found.bias.to(dtype))
