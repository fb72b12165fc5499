"""The soft-margin support vector machine, linear or with a kernel."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from pacexp._core.errors import require_choice, require_int, require_number
from pacexp._core.fields import set_fields
from pacexp.classes.halfspace_facts import BIASES, FREE_BIAS, MANY_CLASSES, halfspace_facts, norm_of
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.base import Model
from pacexp.models.kernel_model import KernelModel
from pacexp.models.kernels import Kernel, KernelFunction, make_kernel
from pacexp.models.linear import Linear, MulticlassLinear
from pacexp.solvers.design import indicators
from pacexp.solvers.kernel_checks import probe_kernel
from pacexp.solvers.problem import Solution
from pacexp.solvers.soft_margin import SoftMargin, Solved, gram_bytes
from pacexp.tasks import Task

_DEFAULT_TOL = {"gd": 1e-3, "dual": 1e-4}
_FLOAT32_TOL = 1e-5
_MOST_DESCENT_DIMS = 32
#: From this m the kernel's values, not the launches, should take a GPU's time.
_GPU_KERNEL_SIZE = 2048


@dataclass(frozen=True)
class TunedLam:
    """The λ = √(2ρ² / (B² m)) that minimises the soft-SVM's stability bound at each sample size.

    `B` is the norm of the rules to compete with, and `rho` bounds the norm of the features, the
    constant of a penalised bias included. Both are fixed before the data.

    >>> TunedLam(B=2.0, rho=1.0).at(50)
    0.1
    """

    B: float
    rho: float

    def __post_init__(self) -> None:
        set_fields(
            self, **{name: require_number(name, getattr(self, name), 0, ends="(]") for name in ("B", "rho")}
        )

    def at(self, m: int) -> float:
        return math.sqrt(2 / m) * self.rho / self.B


@dataclass(frozen=True, repr=False)
class SoftSVM(Learner):
    """Minimise λ|w|² + mean max(0, 1 − y (w·φ(x) + b)). In libsvm's terms, C = 1 / (2λm).

    `lam` is a positive number, or a `TunedLam` that follows m. `bias` is "penalized" (λb² is added, as
    if a constant 1 were a feature), "free" (as in libsvm; bounds that need |w| then do not apply) or
    "none". `kernel` is None, "rbf" for exp(−γ|x − x′|²), "poly" for (1 + γ x·x′)^degree, or a positive
    semidefinite function from tensors (..., n, d) and (..., k, d) to (..., n, k).

    `solver` is "gd" (accelerated gradient descent on a less and less smoothed hinge, for at most
    `max_steps` gradients), "dual" (coordinate descent on the CPU, an interior-point method elsewhere
    and where that stalls), or "auto": "gd" without a kernel and "dual" with one. A trial converges
    when its duality gap, in float64, proves its objective within a factor 1 + `tol` of the least.
    `tol` defaults to 1e-3 for "gd" and 1e-4 for "dual". Above 32 inputs on the CPU, "auto" leaves the
    work of "gd" to the dual solver, which is then much the faster, unless `max_steps` is changed.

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
    bias: str = "penalized"
    solver: str = "auto"
    tol: float | None = None
    kernel: str | KernelFunction | None = None
    gamma: float = 1.0
    degree: int = 3
    max_steps: int = 20_000

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass")
    unconverged: ClassVar[str] = (
        "did not reach the duality gap `tol` (standardise the inputs, raise lam, or use solver=dual)"
    )

    def __post_init__(self) -> None:
        require_choice("bias", self.bias, BIASES)
        require_choice("solver", self.solver, ("auto", *_DEFAULT_TOL))
        set_fields(
            self,
            lam=self.lam if isinstance(self.lam, TunedLam) else require_number("lam", self.lam, 0, ends="(]"),
            tol=None if self.tol is None else require_number("tol", self.tol, 0, 1, "()"),
            gamma=require_number("gamma", self.gamma, 0, ends="(]"),
            degree=require_int("degree", self.degree),
            max_steps=require_int("max_steps", self.max_steps),
        )
        make_kernel(self.kernel)

    def __repr__(self) -> str:
        shown = {
            name: value
            for name, value in vars(self).items()
            if name == "lam" or value != getattr(SoftSVM, name)
        }
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    @property
    def _kernel(self) -> Kernel | None:
        return make_kernel(self.kernel, self.gamma, self.degree)

    @property
    def surrogate(self) -> str:
        return "hinge"

    def lam_at(self, m: int) -> float:
        """The λ used on samples of size m."""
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
        return super().trial_bytes(m, dim) + (0 if self._kernel is None else gram_bytes(m))

    def gains_from_gpu(self, m: int, dim: int, trials: int) -> bool:
        return self.kernel is not None and m >= _GPU_KERNEL_SIZE

    @property
    def _solver(self) -> str:
        return self.solver if self.solver != "auto" else "gd" if self.kernel is None else "dual"

    @property
    def tolerance(self) -> float:
        """`tol`, or the solver's default.

        :meta private:
        """
        return self.tol or _DEFAULT_TOL[self._solver]

    @property
    def last_step(self) -> int | None:
        # A step is judged by the gradient after it.
        return self.max_steps - 1 if self._solver == "gd" else None

    def train(self, samples: Samples) -> Fit:
        x, solve = samples.x, self._problem(samples.x)
        unspecified = self.solver == "auto" and self.max_steps == SoftSVM.max_steps
        if unspecified and x.is_cpu and x.shape[-1] > _MOST_DESCENT_DIMS:
            solve = replace(solve, solver="dual", tol=self.tol or _DEFAULT_TOL["dual"])
        return self._as_fit(x, solve.solve(x, _labelings(samples), self._kernel))

    def trajectory(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        x, solve, gradients = samples.x, self._problem(samples.x), [step + 1 for step in steps]
        passed = [solve.descent(x, y, self._kernel, gradients) for y in _labelings(samples)]
        return [self._as_fit(x, rules) for rules in zip(*passed, strict=True)]

    def _problem(self, x: Tensor) -> SoftMargin:
        probe_kernel(self._kernel, x)
        lam, tol = self.lam_at(x.shape[-2]), self.tolerance
        return SoftMargin(lam, self.bias, self._solver, tol, self.max_steps, compiled=x.is_cpu)

    def _as_fit(self, x: Tensor, rules: Sequence[Solved]) -> Fit:
        """From one solution for two classes, or one for each of more."""
        (found, norm), several = rules[0], len(rules) > 1
        if several:
            found = Solution(
                *(torch.stack(each, 1) for each in zip(*(rule for rule, _ in rules), strict=True))
            )
        gap, model = (found.objective - found.lower).clamp_min(0), self._model(found, x)
        if isinstance(model, Linear | MulticlassLinear):
            norm = norm_of(model, self.bias)
            if model.weight.dtype != torch.float64:
                gap = gap + _cost_of_rounding(found, model, x, self.lam_at(x.shape[-2]) * norm)
        if several:
            facts = {"objective": found.objective.sum(-1), "objective_gap": gap.sum(-1)}
            return Fit(model, found.meets(self.tolerance).all(-1), facts)
        assert norm is not None
        facts = {"w_norm": norm, "objective": found.objective, "objective_gap": gap}
        if self._solver == "dual":
            facts["support_size"] = torch.count_nonzero(found.dual, -1)
        return Fit(model, found.meets(self.tolerance), facts)

    def _model(self, found: Solution, x: Tensor) -> Model:
        if (kernel := self._kernel) is not None:
            return KernelModel.of_support(kernel, x, found.weights, found.bias)
        dtype = x.dtype if self.tolerance >= _FLOAT32_TOL else torch.float64
        if found.bias.ndim > 1:
            return MulticlassLinear.of(found.weights.to(dtype), found.bias.to(dtype))
        return Linear.of(found.weights.to(dtype), None if self.bias == "none" else found.bias.to(dtype))


def _labelings(samples: Samples) -> Sequence[Tensor]:
    """The labels ±1 of each binary problem: the sample's own, or each class against the rest."""
    if samples.task.classes <= 2:
        return [samples.y]
    signs = indicators(samples.y, samples.task.classes).to(samples.x.dtype) * 2 - 1
    return [signs[:, label] for label in range(samples.task.classes)]


def _cost_of_rounding(
    found: Solution, model: Linear | MulticlassLinear, x: Tensor, lam_times_norm: Tensor
) -> Tensor:
    """How much storing the solution in the model's dtype can have raised its objective."""
    in_weight, in_bias = (model.weight - found.weights).norm(dim=-1), (model.bias - found.bias).abs()
    typical_norm = torch.linalg.vector_norm(x, dim=(-2, -1)) / math.sqrt(x.shape[-2])
    typical_norm = typical_norm.unsqueeze(-1) if in_bias.ndim > 1 else typical_norm
    return in_weight * typical_norm + in_bias + 2 * lam_times_norm * (in_weight + in_bias)
