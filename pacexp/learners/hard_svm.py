"""The hard-margin support vector machine, linear or with a kernel."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from pacexp._core.fields import Count, Positive
from pacexp.classes.halfspace_facts import Bias, halfspace_facts, norm_of
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.base import Model
from pacexp.models.kernel_model import KernelModel
from pacexp.models.kernels import FeatureMap, Kernel, KernelFunction, kernel_settings, make_kernel
from pacexp.models.linear import Linear
from pacexp.solvers.batching import rows_at
from pacexp.solvers.hard_margin import LEAST_NEWCOMERS, Separator, largest_margin
from pacexp.solvers.kernel_checks import probe_kernel, require_double
from pacexp.solvers.linear_algebra import dot
from pacexp.tasks import Task

#: Points that lie this close to the margin are treated as on it.
ON_MARGIN = 1e-6
_ERROR_FACTOR = 100


@dataclass(frozen=True)
class HardSVM(Learner):
    """Finds the separating rule with the widest margin, which is the hard-margin SVM.

    It minimises |w|² subject to y_i (w·φ(x_i) + b) ≥ 1 for every i, and the margin is 1 / |w|. `bias`,
    `kernel`, `gamma` and `degree` are as for `SoftSVM`. An active-set method finds the support vectors and
    solves their equations in float64, so the rule is a function of them alone, as the compression bound
    requires. Where several sets of points give the same rule, it keeps a linearly independent one.

    A sample that has no margin above a millionth of its radius in feature space is not separable. It
    has no hard SVM: the trial is reported as not converged, its rule is w = 0, which says +1 everywhere,
    and its compression size is m.

    A fit's facts are `separable`, `sample_margin`, `w_norm`, `support` (a mask over the sample),
    `support_size`, `compression_size`, `compression_errors` and `stable_compression_size`. The last counts
    every distinct example on the margin, since a choice among tied ones would not be stable.

    >>> fit = HardSVM(bias="free").fit([[0.0], [1.0], [3.0], [7.0]], [-1, -1, 1, 1])
    >>> round(fit.facts["sample_margin"].item(), 9), fit.facts["support"].tolist()
    (1.0, [False, True, True, False])
    """

    _: KW_ONLY
    bias: Bias = "penalized"
    kernel: str | KernelFunction | None = None
    gamma: Positive = 1.0
    degree: Count = 3

    unconverged: ClassVar[str] = (
        "were not separable (no margin above a millionth of the radius) and got the rule w = 0; "
        "SoftSVM handles such samples"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        make_kernel(self.kernel, self.gamma, self.degree)

    def _governing(self) -> dict[str, bool]:
        return kernel_settings(self.kernel)

    @property
    def _kernel(self) -> Kernel | None:
        return make_kernel(self.kernel, self.gamma, self.degree)

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        return halfspace_facts(dim, self.bias, self._kernel)

    def trial_bytes(self, m: int, dim: int) -> int:
        working = min(m, 2 * (dim + 2) + LEAST_NEWCOMERS) if self._kernel is None else m
        return super().trial_bytes(m, dim) + 96 * m + 24 * working**2

    def train(self, samples: Samples) -> Fit:
        x, y, kernel = samples.x, samples.y, self._kernel
        probe_kernel(kernel, x)
        require_double(kernel, x)
        features = FeatureMap(kernel, self.bias == "penalized")
        found = largest_margin(x, y, features, free_bias=self.bias == "free")
        model: Model
        if kernel is None:
            model = Linear.of(found.weight, None if self.bias == "none" else found.bias)
            norm = norm_of(model, self.bias)
        else:
            model = KernelModel.of_support(kernel, x, found.coefficients, found.bias)
            norm = dot(found.coefficients, found.margins * y).clamp_min(0).sqrt()
        support = (found.coefficients != 0) | ~found.solved[:, None]
        # One class under a free bias has no support vector, but one point must be kept for its label.
        first = torch.arange(y.shape[-1], device=y.device) == 0
        support = support | (first & ~support.any(-1, keepdim=True))
        facts = {
            "separable": found.separable,
            "sample_margin": torch.where(found.solved, found.margins.amin(-1) / norm, 0.0),
            "w_norm": norm,
            "support": support,
            "support_size": support.sum(-1),
            "compression_size": support.sum(-1),
            "compression_errors": ((found.margins <= 0) & ~support).sum(-1),
            "stable_compression_size": _stable_size(x, y, found, support),
        }
        return Fit(model, found.solved, facts)


def _stable_size(x: Tensor, y: Tensor, found: Separator, support: Tensor) -> Tensor:
    """Bound the number of distinct examples on the margin from above. It is m for an unseparated sample."""
    # The support's margins should be exactly 1, so they show how accurate the others are.
    error = ((found.margins - 1).abs() * support).amax(-1, keepdim=True)
    on_margin = found.margins <= 1 + ON_MARGIN + _ERROR_FACTOR * error
    # One class under a free bias gives a constant rule, which its first example fixes.
    on_margin = torch.where((found.coefficients != 0).any(-1, keepdim=True), on_margin, support)
    size = on_margin.sum(-1)
    if len(tied := (size > support.sum(-1)).nonzero()[:, 0]):
        parts = (each.index_select(0, tied) for each in (x, y, on_margin))
        size = size.index_copy(0, tied, _count_distinct(*parts))
    return size


def _count_distinct(x: Tensor, y: Tensor, marked: Tensor) -> Tensor:
    """Count the distinct marked examples, by sorting on a projection. A collision can only overcount."""
    rows = torch.cat([x, y[..., None].to(x.dtype)], -1)
    direction = torch.arange(1, rows.shape[-1] + 1, device=x.device).double().sin()
    order = (rows * direction).sum(-1).masked_fill(~marked, math.inf).argsort(-1)
    order = order[:, : int(marked.sum(-1).max())]
    rows, marked = rows_at(rows, order), marked.gather(-1, order)
    return 1 + ((rows[:, 1:] != rows[:, :-1]).any(-1) & marked[:, 1:]).sum(-1)
