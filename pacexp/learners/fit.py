"""A learner is given `Samples`, and returns a `Fit`."""

import itertools
from dataclasses import dataclass, field

import torch
from torch import Tensor

from pacexp._core.fields import set_fields
from pacexp.models.base import Model
from pacexp.tasks import Task


@dataclass(frozen=True)
class Samples:
    """Holds the training samples that `Learner.train` is given, one for each trial.

    `x` is (trials, m, d) and `y` is (trials, m), with labels in the form that `task` describes. `seeds` holds
    a 32-bit seed for each trial.

    >>> Samples(torch.zeros(2, 5, 3), torch.ones(2, 5), Task(2), [0, 1]).x.shape
    torch.Size([2, 5, 3])
    """

    x: Tensor
    y: Tensor
    task: Task
    seeds: list[int]


@dataclass(frozen=True)
class Fit:
    """Holds the trained `model`, whether each trial `converged`, and the `facts` observed in each trial.

    Every tensor has the leading trial axes of the data. A run's tables record each fact that has one number
    for each trial. If `converged` is left out, every trial counts as converged.

    `train` may also give plain `nn.Module`s as the model: a list with one for each trial, or a single module,
    in which case `train` is called on one trial at a time.

    >>> from pacexp.models import Linear
    >>> Fit(Linear(dim=2, batch=(3,))).converged.tolist()
    [True, True, True]
    """

    model: Model
    converged: Tensor = None  # type: ignore[assignment]
    facts: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.converged is None and isinstance(self.model, Model):
            like = next(itertools.chain(self.model.parameters(), self.model.buffers()), torch.empty(0))
            set_fields(self, converged=like.new_ones(self.model.batch_shape, dtype=torch.bool))


def copy_of(samples: Samples, trials: slice = slice(None)) -> Samples:
    """Return a copy of some trials' samples, to which a user's code may write."""
    return Samples(samples.x[trials].clone(), samples.y[trials].clone(), samples.task, samples.seeds[trials])
