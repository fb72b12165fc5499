"""Choose the device of a run."""

import functools
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import torch

from pacexp._core.errors import InputError
from pacexp._core.resources import CPU, free_memory, require_float64
from pacexp.learners.base import Learner

_GPU = torch.device("cuda")


class Work(NamedTuple):
    """Learners that are fitted on the same `trials` samples of m points."""

    learners: Sequence[Learner]
    m: int
    dim: int
    trials: int = 1


@functools.cache
def _gpu_fault(gpu: torch.device) -> str:
    """Return why this process cannot use this GPU, or "" if it can."""
    # torch calls a card available even if its build has no code for it, and only warns.
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return "torch finds no GPU"
        try:
            factor = torch.tensor([[2.0, 0.0], [1.0, 3.0]], dtype=torch.float64, device=CPU)
            moved = factor.to(gpu)
            found = torch.linalg.cholesky(moved @ moved.mT).abs().cpu()
        except Exception as error:  # The driver, cuBLAS and cuSOLVER each fail in their own way.
            return f"the GPU fails a test ({str(error).strip().partition(chr(10))[0]})"
    return "" if torch.allclose(found, factor) else "the GPU fails a test (it gives a wrong result)"


def _parse(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    # "lazy" computes on a distinct device without a GPU, which is how stray CPU tensors are caught.
    if device is None or device.type not in ("cpu", "cuda", "lazy", "mps"):
        raise InputError(f"device must be one of auto, cpu, cuda, not {name!r}")
    require_float64("device", device)
    return device


def resolve_device(name: str | torch.device) -> torch.device:
    """Return this process's device of that name. Here "auto" means a GPU if one works, for any job."""
    if name == "auto":
        return CPU if _gpu_fault(_GPU) else _GPU
    device = _parse(name)
    if device.type == "cuda":
        absent = (device.index or 0) >= torch.cuda.device_count()
        if fault := "torch finds no such GPU here" if absent else _gpu_fault(device):
            raise InputError(f"device={name}: {fault}; use device=cpu or device=auto")
    return device


def gpus_for_workers(device: torch.device) -> tuple[int, ...]:
    """Return the GPUs that local workers spread over: all that work if the device is plain "cuda"."""
    if device.type != "cuda" or device.index is not None:
        return ()
    return tuple(i for i in range(torch.cuda.device_count()) if not _gpu_fault(torch.device("cuda", i)))


def _should_gain(work: Sequence[Work]) -> bool:
    """Return whether every learner gains on the samples that hold most of the run's examples."""
    gaining = [
        each
        for each in work
        if all(learner.gains_from_gpu(each.m, each.dim, each.trials) for learner in each.learners)
    ]
    return 2 * sum(each.m * each.trials for each in gaining) > sum(each.m * each.trials for each in work)


def choose_device(name: str | torch.device, work: Sequence[Work], remote: bool) -> tuple[str, str]:
    """Return the device's name and, if "auto" chose it, why. `remote` workers resolve the name themselves."""
    if name != "auto":
        return str(_parse(name) if remote else resolve_device(name)), ""
    if not _should_gain(work):
        return "cpu", "this work would not gain from a GPU"
    if remote:
        return "auto", "each worker takes its GPU if it has one that works"
    if fault := _gpu_fault(_GPU):
        return "cpu", fault
    needed = max(learner.trial_bytes(each.m, each.dim) for each in work for learner in each.learners)
    if needed > free_memory(_GPU):
        return "cpu", "one trial would not fit in the GPU's memory"
    return str(_GPU), "this work should gain from a GPU"
