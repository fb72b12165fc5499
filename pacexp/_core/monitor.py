"""The one observer of a run. It hears of progress, and may keep finished work for a later attempt."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from pacexp._core.memory import free_host_memory, require_room

Arrays = dict[str, np.ndarray]
#: The tensors and plain values from which a stage of a training can continue.
State = dict[str, Any]


class Monitor:
    """Observes a run. This base class ignores everything, and keeps nothing."""

    def device_chosen(self, device: str, reason: str) -> None:
        """The next trials run on this device. There is a reason if "auto" chose it."""

    def require_room_for_models(self, size: int) -> None:
        """Refuse a run that is about to keep models of this many bytes, if they would not fit."""
        # A point's models are held twice while they are packed into their file.
        require_room("keep_models: keeping every trial's model", 2 * size, free_host_memory())

    def begin(self, trials: int) -> None:
        """This many more trials are about to run."""

    def advance(self, trials: int, label: str) -> None:
        """This many more trials have finished."""

    def kept(self, key: str) -> dict[int, int]:
        """Return the start and stop of each chunk of the job `key` that an earlier attempt finished."""
        return {}

    def recall(self, key: str, start: int, stop: int) -> Arrays:
        """Return the arrays of a chunk that `kept` listed."""
        raise NotImplementedError

    def keep(self, key: str, start: int, stop: int, arrays: Arrays) -> None:
        """A chunk has finished, with these arrays."""

    def wants_update(self, point_finished: bool) -> bool:
        """Return whether the partial result should be built now."""
        return False

    def update(self, partial: Any) -> None:
        """Receive the `Result` of the trials that have finished."""

    def begin_stage(self, stage: str, total: int, identity: tuple[Any, ...]) -> State | None:
        """One model starts a stage of `total` steps. Return what an attempt with this `identity` kept."""
        return None

    def advance_stage(self, done: int, state: Callable[[], State], **measured: Any) -> None:
        """The stage has finished `done` of its steps, and `state()` would let it continue from here."""


class _ProgressBar(Monitor):
    """Shows a line for each stage of a training, in a `rich.progress.Progress`."""

    def __init__(self, progress: Any) -> None:
        self.progress = progress
        self._tasks: dict[str, int] = {}

    def begin_stage(self, stage: str, total: int, identity: tuple[Any, ...]) -> State | None:
        if stage not in self._tasks:
            self._tasks[stage] = self.progress.add_task(stage)
        self._task = self._tasks[stage]
        self.progress.reset(self._task, total=total)
        return None

    def advance_stage(self, done: int, state: Callable[[], State], **measured: Any) -> None:
        self.progress.update(self._task, completed=done)


_OF_TRAINING: ContextVar[Monitor | None] = ContextVar("training_monitor", default=None)


def is_training_monitored() -> bool:
    return _OF_TRAINING.get() is not None


def training_monitor() -> Monitor:
    return _OF_TRAINING.get() or Monitor()


@contextmanager
def training_reported_to(monitor: Monitor) -> Iterator[None]:
    """Report the stages of whatever this thread trains in the block to `monitor`."""
    token = _OF_TRAINING.set(monitor)
    try:
        yield
    finally:
        _OF_TRAINING.reset(token)


@contextmanager
def progress_bar(wanted: bool) -> Iterator[None]:
    """Show the training's progress on the standard error stream, unless it already has a monitor."""
    if not wanted or is_training_monitored():
        yield
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
    with progress, training_reported_to(_ProgressBar(progress)):
        yield
