"""Any learner behind a fixed feature map."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import pandas as pd
import torch

from pacexp._core.errors import InputError, NotApplicable
from pacexp._core.inputs import is_sparse
from pacexp.facts import Facts, Unavailable
from pacexp.learners.base import Fit, Learner, Samples, fit_all, guarded
from pacexp.learners.trajectory import last_step_of
from pacexp.learners.wrapper import Wrapper
from pacexp.models.input_form import FLAT, InputForm
from pacexp.models.kernels import FeatureMap
from pacexp.models.mapped import FixedMap, MappedKernel, MappedModel
from pacexp.tasks import Task

#: What stays true of a learner behind a fixed map: its capacity and its algorithm, but not its class.
_KEPT = (
    *("growth", "vc_dim", "log_class_size", "sign_edges", "counted_scores"),
    *("svm_lam", "comparator_norm", "mistake_driven", "retrained", "guarantee"),
)
_ON_INPUTS = Unavailable("speaks of rules on the inputs themselves, and this learner sees their features")


@dataclass(frozen=True)
class Mapped(Wrapper):
    """Trains `learner` on the features φ(x), where `phi` is fixed before the sample is seen.

    `phi` maps n inputs, as they were given, to features (n, ...). It is a function, `RandomFourier`, or a
    frozen `nn.Module`, which runs in evaluation mode. A `phi` that is random, or whose result for one row
    depends on the other rows, is refused. Every bound assumes that it was not fitted to the same examples,
    which cannot be checked.

    The learner keeps its VC, finite-class, margin, PAC-Bayes, Occam and compression bounds, in the features'
    dimension. Its stability bounds need `phi.radius`, a number that |φ(x)| never exceeds. Bounds that
    compare with the best rule of a class on the inputs do not apply.

    >>> from pacexp.learners import Logistic
    >>> x, y = [[-2.0], [0.0], [2.0]], [1, -1, 1]
    >>> Mapped(torch.square, Logistic()).fit(x, y).model.predict(x).tolist()
    [1.0, -1.0, 1.0]
    """

    phi: Callable[..., Any]
    learner: Learner
    _: KW_ONLY
    form: InputForm = field(default=FLAT, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.phi):
            raise InputError(f"phi must be a function or a module from inputs to features, not {self.phi!r}")

    @functools.cached_property
    def _features(self) -> FixedMap:
        return FixedMap(self.phi, self.form)

    def _width(self, dim: int) -> int:
        fractions = not self.form.numbered and (self.form.dtype or torch.float32).is_floating_point
        return self._features(torch.full((2, dim), 0.5 if fractions else 0.0)).shape[-1]

    @property
    def label(self) -> str:
        name = getattr(self.phi, "__name__", type(self.phi).__name__).replace("<lambda>", "features")
        return f"{self.learner.label} on {name}"

    @property
    def last_step(self) -> int | None:
        return None if self.learner.last_step is None else last_step_of(self.learner)

    def takes_as_given(self, inputs: Any) -> bool:
        return not (isinstance(inputs, pd.DataFrame) or is_sparse(inputs))

    def for_inputs(self, form: InputForm) -> Self:
        inner = self.learner.for_inputs(InputForm(labels=form.labels)) if form.labels else self.learner
        return self if form is self.form else replace(self, learner=inner, form=form)

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        given = self.learner.facts(m, self._width(dim), task)
        inner = Facts(given)
        known: dict[str, Any] = dict.fromkeys([*given, "hypothesis_class"], _ON_INPUTS)
        for name in (*_KEPT, "feature_map"):
            try:
                known[name] = inner[name]
            except NotApplicable as refusal:
                known[name] = Unavailable(str(refusal))
        if isinstance(linear := known["feature_map"], FeatureMap):
            kernel = MappedKernel(self._features, linear.kernel, getattr(self.phi, "radius", None))
            known["feature_map"] = FeatureMap(kernel, linear.bias)
        return known

    def trial_bytes(self, m: int, dim: int) -> int:
        return Learner.trial_bytes(self, m, dim) + self.learner.trial_bytes(m, self._width(dim))

    def gains_from_gpu(self, m: int, dim: int, trials: int) -> bool:
        return self.learner.gains_from_gpu(m, self._width(dim), trials)

    def train(self, samples: Samples) -> Fit:
        return self._behind_map(fit_all([self.learner], self._mapped(samples))[0])

    def trajectory(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        fits = self.learner.trajectory(guarded(self.learner, self._mapped(samples)), steps)
        return list(map(self._behind_map, fits))

    def _mapped(self, samples: Samples) -> Samples:
        features = self._features(samples.x)
        self._features.require_fixed(samples.x.flatten(0, 1)[:256])
        return replace(samples, x=features)

    def _behind_map(self, fit: Fit) -> Fit:
        return replace(fit, model=MappedModel(self._features, fit.model))
