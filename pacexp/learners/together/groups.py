"""Decide whether trials are trained together, in groups of what size, and whether under a compiler."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import nn

from pacexp._core.monitor import is_training_monitored
from pacexp._core.resources import reuse_freed_memory, slices
from pacexp.learners.base import Samples
from pacexp.learners.steps import Objective, Steps, snapshot
from pacexp.learners.together.trainer import State, Trainer, loaded
from pacexp.learners.training_loss import TrainingLoss
from pacexp.models.adapters import ModuleModel
from pacexp.models.calling import CALL_FAILURES

_PLANNED_TRIALS: ContextVar[int] = ContextVar("planned_trials", default=0)

#: Fewer trials do not repay the probes and the recording.
_LEAST_GROUP = 3
#: The activations and weights of one group on a CPU. Larger groups fall out of the cache.
_GROUP_NUMBERS = 3 * 2**20
#: Rough costs on a CPU: of a step, of each number in it, and of a job that repays compiling from cold.
_STEP_SECONDS, _NUMBER_SECONDS, _COMPILED_FROM_SECONDS = 3e-4, 5e-10, 60


@contextmanager
def planned_trials(count: int) -> Iterator[None]:
    """Say that the trials which this thread fits in the block are one chunk of a job of `count` trials."""
    token = _PLANNED_TRIALS.set(count)
    try:
        yield
    finally:
        _PLANNED_TRIALS.reset(token)


def train_together(
    model: ModuleModel,
    samples: Samples,
    steps: Steps,
    objective: Objective,
    stops: Sequence[int],
    loss: TrainingLoss,
    compile: bool | None,
) -> list[list[nn.Module]] | None:
    """Train the model's modules, and return each trial's module at each of the rising `stops`.

    Return None, and leave the modules as they were, if the trials must or had better run one by one.
    `loss` is the user's part of the objective. With `compile=None`, the step is compiled if the job is long
    enough to repay that.
    """
    modules, trials = list(model.members), len(samples.x)
    numbers = steps.activations + 4 * sum(weight.numel() for weight in modules[0].parameters())
    most = _GROUP_NUMBERS // numbers if samples.x.is_cpu else trials
    # A monitor follows, and may keep, the training of one module at a time.
    if min(most, trials) < _LEAST_GROUP or not stops[-1] or is_training_monitored():
        return None
    size = math.ceil(trials / math.ceil(trials / most))
    if compile is None:
        work = max(trials, _PLANNED_TRIALS.get()) * stops[-1]
        seconds = work * (_STEP_SECONDS / size + _NUMBER_SECONDS * numbers)
        compile = samples.x.is_cpu and seconds >= _COMPILED_FROM_SECONDS
    reuse_freed_memory()
    paths: list[list[State]] = []
    try:
        with torch.enable_grad():
            trainer = Trainer(model, steps, objective, loss, compile)
            for part in slices(trials, size):
                # A recorded step has one shape, so the last group trains a few trials again.
                own = slice(min(part.start, trials - size), part.stop)
                group = Samples(samples.x[own], samples.y[own], samples.task, samples.seeds[own])
                paths[own.start :] = trainer.train(modules[own], group, stops)
    except (*CALL_FAILURES, AttributeError, UserWarning):
        # A fault that is not vmap's own recurs in the loop, with a plainer traceback.
        return None
    return [
        [*(loaded(snapshot(module), state) for state in path[:-1]), loaded(module, path[-1])]
        for module, path in zip(modules, paths, strict=True)
    ]
