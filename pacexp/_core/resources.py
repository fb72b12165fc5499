"""The devices that pacexp computes on, their free memory, and the parts in which to stay within it."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.memory import free_host_memory, require_room

CPU = torch.device("cpu")
#: The multiply-adds in a step of training from which a GPU should gain. An estimate: the step's hundred
#: launches take about a millisecond, and so does this much arithmetic on a CPU.
GPU_STEP_WORK = 2**24
#: How CUDA's driver and libraries, and torch's allocator on the host, say that memory has run out.
_OUT_OF_MEMORY = re.compile(r"out.of.memory|ALLOC(ATION)?_FAILED|can't allocate memory", re.IGNORECASE)

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


def require_float64(name: str, device: torch.device) -> None:
    if device.type == "mps":
        raise InputError(
            f"{name}: Apple's mps has no float64, which the solvers and risks need; use the CPU. "
            "Only certify_model takes a module on mps"
        )


def without_autocast(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Make a function ignore its caller's `torch.autocast`, which rounds float32 products to 16 bits."""

    @functools.wraps(function)
    def at_full_precision(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
        for device_type in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device_type):
                with torch.autocast(device_type, enabled=False):
                    return at_full_precision(*arguments, **keywords)
        return function(*arguments, **keywords)

    return at_full_precision


@contextmanager
def without_tf32() -> Iterator[None]:
    """Compute float32 matrix products, convolutions and recurrent layers in full precision in the block.

    cuDNN uses TF32 by default, so a model could make other errors than it does on a CPU. torch's
    switches hold for the whole process.
    """
    backends: Any = torch.backends
    switches = [backends, backends.cudnn, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    switches += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    with ExitStack() as restoring:
        # torch has older switches too, which `torch.compile` reads. Reading one raises if the newer
        # ones disagree with it, so they go first, unless the caller has already made them disagree.
        with suppress(RuntimeError):
            if backends.cudnn.allow_tf32:
                restoring.callback(setattr, backends.cudnn, "allow_tf32", True)
                backends.cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                restoring.callback(torch.set_float32_matmul_precision, precision)
                torch.set_float32_matmul_precision("highest")
        for switch in switches:
            if switch.fp32_precision in ("tf32", "bf16"):
                restoring.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                switch.fp32_precision = "ieee"
        yield


def with_cpu_default(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Make a function ignore its caller's `torch.set_default_device` and `torch.autocast`."""

    @functools.wraps(function)
    def on_cpu(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
        # Under a device's context every operation passes through Python, so it is entered only at need.
        if torch.get_default_device() == CPU:
            return function(*arguments, **keywords)
        with CPU:
            return function(*arguments, **keywords)

    return without_autocast(on_cpu)


def free_memory(device: torch.device) -> int:
    """Return the free bytes on a device. On a GPU that includes what torch keeps cached."""
    if device.type != "cuda":
        return free_host_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether an error, or the one that caused it, says in any form that memory ran out."""
    if error is None:
        return False
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    says_so = isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error)) is not None
    return says_so or is_out_of_memory(error.__cause__)


def require_memory(what: str, needed: int, device: torch.device) -> None:
    require_room(what, needed, free_memory(device))


def reuse_freed_memory() -> None:
    """Have glibc keep large freed blocks, so that each chunk or step need not fault its pages in again.

    It keeps up to twice the largest block below 32 MB that was ever freed. This frees one, untouched.
    """
    np.empty(31 * 2**20, np.uint8)


def float64_copy(tensor: Tensor) -> Tensor:
    """Return a contiguous float64 copy."""
    if not tensor.is_cpu:
        return tensor.new_empty(tensor.shape, dtype=torch.float64).copy_(tensor)
    # NumPy asks for huge pages. Faulting in torch's small ones costs a large sample more than its arithmetic.
    return torch.from_numpy(np.empty(tensor.shape)).copy_(tensor)


def slices(count: int, at_once: int) -> list[slice]:
    """Cut an axis into at least one consecutive part. Unlike `Tensor.split`, this serves on any device."""
    step = max(1, at_once)
    return [slice(start, start + step) for start in range(0, max(1, count), step)]
