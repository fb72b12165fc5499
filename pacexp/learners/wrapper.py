"""The base of the learners that wrap another, and the guarantee that some of them earn."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_instance
from pacexp._core.inheritance import is_stale
from pacexp._core.monitor import Monitor, training_reported_to
from pacexp._core.seeding import generator_for
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.input_form import InputForm
from pacexp.models.probes import require_deterministic
from pacexp.tasks import Task

UNSEEN = "no pretrained weights, scaler or other part of the learner was fitted to these examples beforehand"


@dataclass(frozen=True)
class Guarantee:
    """Names the shipped bound that a learner earns for its model, and says in words what that covers.

    `any_loss_bound` serves for other bounded losses. `beside` maps each bound that covers another predictor
    to a description of that predictor. Each such bound has a δ of its own.
    """

    bound: str
    any_loss_bound: str | None
    predictor: str
    assumptions: tuple[str, ...]
    beside: Mapping[str, str] = field(default_factory=dict)


class Wrapper(Learner):
    """Trains another learner, held in the field `learner`, and by default forwards every question to it."""

    learner: Learner

    def __post_init__(self) -> None:
        if isinstance(self.learner, torch.nn.Module) or hasattr(self.learner, "predict"):
            raise InputError("learner: wrap a module in ModuleLearner, and an estimator in EstimatorLearner")
        require_instance("learner", self.learner, Learner)
        super().__post_init__()

    @property
    def tasks(self) -> tuple[str, ...]:  # type: ignore[override]
        """Return the kinds of task that it solves, which are those of `learner`."""
        return self.learner.tasks

    @property
    def unconverged(self) -> str:  # type: ignore[override]
        """Return the words that describe a trial which did not converge."""
        return self.learner.unconverged

    @property
    def label(self) -> str:
        return self.learner.label

    @property
    def surrogate(self) -> str | None:
        return self.learner.surrogate

    def require_task(self, task: Task) -> None:
        super().require_task(task)
        self.learner.require_task(task)

    def takes_as_given(self, inputs: Any) -> bool:
        return self.learner.takes_as_given(inputs)

    def for_inputs(self, form: InputForm) -> Self:
        inner = self.learner.for_inputs(form)
        return self if inner is self.learner else replace(self, learner=inner)  # type: ignore[call-arg]

    def gains_from_gpu(self, m: int, dim: int, trials: int) -> bool:
        return self.learner.gains_from_gpu(m, dim, trials)

    def trial_bytes(self, m: int, dim: int) -> int:
        return self.learner.trial_bytes(m, dim) + 8 * m * dim


@dataclass(frozen=True)
class CertifyingWrapper(Wrapper):
    """Trains `learner` in a way that earns a `Guarantee`. None of that learner's own facts are passed on.

    BatchNorm's statistics, and any layer that sets itself up on data, see only the training part, the
    picked examples or the prior's examples. Augmentation, shuffling and dropout are seeded, come after the
    split, and are off when errors are counted. The length of the training is fixed beforehand.
    """

    learner: Learner

    @property
    def label(self) -> str:
        return f"{type(self).__name__}({self.learner.label})"

    @property
    def surrogate(self) -> None:
        return None

    @property
    def _continues(self) -> bool:
        """Return whether the learner can go on training one of its models, by `train_from`."""
        kind = type(self.learner)
        return hasattr(kind, "train_from") and not is_stale(kind, "train_from", ["train"])

    def _train_from(self, start: Any, samples: Samples, length: int) -> Fit:
        return self.learner.train_from(start, samples, length)  # type: ignore[attr-defined]

    def _refuse_early(self, samples: Samples) -> None:
        """Refuse a module that is not deterministic before its long training, and not after it."""
        if self._continues:
            first = rows_of(samples, 0, torch.arange(min(16, samples.y.shape[1])))
            with training_reported_to(Monitor()):
                require_deterministic(self._train_from(None, first, 0).model, first.x[0])


def rows_of(samples: Samples, trial: int, rows: Tensor) -> Samples:
    """Return some examples of one trial, as a sample of their own."""
    rows, own = rows.to(samples.x.device), slice(trial, trial + 1)
    return Samples(samples.x[own, rows], samples.y[own, rows], samples.task, samples.seeds[own])


def split(samples: Samples, kept: int) -> tuple[Samples, Tensor]:
    """Return `kept` examples of each trial, drawn by its seed alone, and a mask (trials, m) of the others."""
    m, dim = samples.x.shape[1:]
    orders = torch.stack(
        [torch.randperm(m, generator=generator_for(seed, "split")) for seed in samples.seeds]
    )
    rows, device = orders[:, :kept].to(samples.x.device), samples.x.device
    x, y = samples.x.gather(1, rows[..., None].expand(-1, -1, dim)), samples.y.gather(1, rows)
    return replace(samples, x=x, y=y), (orders.argsort(1) >= kept).to(device)
