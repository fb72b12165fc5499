"""The options every protocol takes, and the hooks through which a run is watched and kept."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
import torch

from pacexp._core.errors import require_choice
from pacexp._core.resources import CPU
from pacexp.engine.devices import Work, choose_device, resolve_device

Arrays = dict[str, np.ndarray]


class Monitor:
    """Hears of a run's progress and may keep its finished chunks. This one does nothing."""

    def device_chosen(self, device: str, reason: str) -> None:
        """The next trials run on that device. There is a reason if "auto" chose it."""

    def begin(self, trials: int) -> None:
        """That many more trials are about to run."""

    def advance(self, trials: int, label: str) -> None:
        """That many trials have finished."""

    def kept(self, key: str) -> dict[int, int]:
        """The start and stop of each chunk of the job `key` that an earlier attempt finished."""
        return {}

    def recall(self, key: str, start: int, stop: int) -> Arrays:
        raise NotImplementedError

    def keep(self, key: str, start: int, stop: int, arrays: Arrays) -> None:
        """A chunk has finished."""

    def wants_update(self, point_finished: bool) -> bool:
        """Whether to build the partial result now."""
        return False

    def update(self, partial: Any) -> None:
        """The `Result` so far."""


class RunOptions(TypedDict, total=False):
    """How a protocol runs; none of these changes its samples.

    `device` is "auto", "cpu" or "cuda"; "auto" takes a GPU only if it works and the learners should gain
    from it. Chunks run on as many threads as torch is set to use, unless `workers` asks for local
    processes or `scheduler` names a Dask cluster.
    """

    device: str
    workers: int | None
    scheduler: str | None
    monitor: Monitor


def checked(options: RunOptions) -> RunOptions:
    for name in options:
        require_choice("a run option", name, RunOptions.__annotations__)
    return options


def with_chosen_device(options: RunOptions, work: Sequence[Work]) -> RunOptions:
    """The options, with the device chosen for this work. Their monitor hears of it."""
    remote = checked(options).get("scheduler") is not None
    device, reason = choose_device(options.get("device", "auto"), work, remote)
    monitor_of(options).device_chosen(device, reason)
    return options | {"device": device}


def device_of(options: RunOptions) -> torch.device:
    """The device of this process, once the options are `placed`. A cluster's workers have their own."""
    name = checked(options).get("device", "auto")
    return CPU if name == "auto" or options.get("scheduler") is not None else resolve_device(name)


def monitor_of(options: RunOptions) -> Monitor:
    return checked(options).get("monitor") or Monitor()
