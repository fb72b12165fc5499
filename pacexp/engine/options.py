"""The options that every protocol takes: its device, its workers and its monitor."""

from collections.abc import Sequence
from typing import TypedDict

import torch

from pacexp._core.errors import require_choice
from pacexp._core.monitor import Monitor
from pacexp._core.resources import CPU
from pacexp.engine.devices import Work, choose_device, resolve_device


class RunOptions(TypedDict, total=False):
    """How a protocol runs; none of these changes its samples.

    `device` is "auto", "cpu" or "cuda"; "auto" takes a GPU only if it works and the learners should gain
    from it. `triton` says whether a GPU may run the Triton kernels; by default it may, unless "auto" chose
    it. Chunks run on as many threads as torch is set to use, unless `workers` asks for local processes or
    `scheduler` names a Dask cluster.
    """

    device: str
    triton: bool
    workers: int | None
    scheduler: str | None
    monitor: Monitor


def checked(options: RunOptions) -> RunOptions:
    for name in options:
        require_choice("a run option", name, RunOptions.__annotations__)
    return options


def with_chosen_device(options: RunOptions, work: Sequence[Work]) -> RunOptions:
    """Return the options with the device that is chosen for this work, and tell their monitor."""
    remote = checked(options).get("scheduler") is not None
    name = options.get("device", "auto")
    device, reason = choose_device(name, work, remote)
    monitor_of(options).device_chosen(device, reason)
    return options | {"device": device, "triton": allows_kernels(options)}


def allows_kernels(options: RunOptions) -> bool:
    """The Triton kernels have never run on a card, so only those who ask for CUDA get them."""
    return options.get("triton", options.get("device", "auto") != "auto")


def device_of(options: RunOptions) -> torch.device:
    """Return the device of this process, after `with_chosen_device`. A cluster's workers have their own."""
    name = checked(options).get("device", "auto")
    return CPU if name == "auto" or options.get("scheduler") is not None else resolve_device(name)


def monitor_of(options: RunOptions) -> Monitor:
    return checked(options).get("monitor") or Monitor()
