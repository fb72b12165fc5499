"""The numba options and cache that the fused loops share, and an exponential that vectorises."""

import hashlib
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy import float32, float64, int32, int64

# numba's annotations lack the options that skip wrappers.
_njit: Any = numba.njit


def _inputs(namespace: dict[str, Any], seen: set[str]) -> Iterator[bytes]:
    """What a module's compiled code is made from: its file, its constants, and those of our helpers."""
    seen.add(namespace["__name__"])
    yield Path(namespace["__file__"]).read_bytes()
    package = namespace["__name__"].partition(".")[0]
    for name, value in namespace.items():
        if isinstance(value, int | float | str | tuple | np.generic | np.ndarray):
            if not name.startswith("__"):
                yield repr(value.tolist() if isinstance(value, np.ndarray) else value).encode()
            continue
        function = getattr(value, "__dict__", {}).get("py_func", value)
        home = vars(value) if inspect.ismodule(value) else getattr(function, "__globals__", {})
        if home.get("__name__", "").partition(".")[0] == package and home["__name__"] not in seen:
            yield from _inputs(home, seen)


def cached(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit`, with the machine code kept on disk where there is a writable place for it."""

    def decorate(function: Any) -> Any:
        # numba checks only the function's own file, but it names the cache after the function.
        inputs = b"".join(_inputs(function.__globals__, set()))
        function.__qualname__ += f"_{hashlib.blake2b(inputs, digest_size=6).hexdigest()}"
        dispatcher = _njit(**options)(function)
        # With a read-only install and no home, each process compiles for itself.
        with suppress(RuntimeError):
            if dispatcher is not function:  # NUMBA_DISABLE_JIT leaves it as it is.
                dispatcher.enable_caching()
        return dispatcher

    return decorate


# Sums may be reordered and multiplications fused, which lets loops vectorise; NaN keeps its meaning.
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}
#: For a function that Python calls.
compiled = cached(nogil=True, **_OPTIONS)
#: For one that only compiled code calls. Each literal int or bool argument compiles it anew.
inner = _njit(no_cpython_wrapper=True, **_OPTIONS)
#: For one with a single caller. Every level of calls optimises all the code below it again.
merged = _njit(inline="always", **_OPTIONS)
#: For one that must round alike on every processor.
reproducible = cached(nogil=True, **_OPTIONS | {"fastmath": False})

_LOG2_E = 1 / math.log(2)
_TAYLOR = tuple(math.log(2) ** k / math.factorial(k) for k in range(13, -1, -1))
_TAYLOR32 = tuple(float32(term) for term in _TAYLOR[-7:])


@inner
def exp_minus(value: float) -> float:
    """exp(−value) for value ≥ 0. Unlike libm's it vectorises; it levels off near 1e-301."""
    power = min(value * _LOG2_E, 1000.0)
    whole = np.rint(power)
    total = 0.0
    for term in _TAYLOR:
        total = total * (whole - power) + term
    return total * int64(int64(1023 - int32(whole)) << 52).view(float64)


@inner
def exp_minus32(value: float32) -> float32:
    """`exp_minus` in float32; it levels off near 1e-30."""
    power = min(value * float32(_LOG2_E), float32(100))
    whole = np.rint(power)
    total = float32(0)
    for term in _TAYLOR32:
        total = total * (whole - power) + term
    return total * int32((int32(127) - int32(whole)) << 23).view(float32)
