"""The numba options and the disk cache that the compiled loops share, and an exponential that vectorises."""

import hashlib
import inspect
import math
import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, event, serialize
from numba.core.runtime import rtsys
from numpy import float32, float64, int32, int64

from pacexp._core.inheritance import is_ours

# numba's annotations lack the options that skip wrappers.
_njit: Any = numba.njit


def _sources(namespace: dict[str, Any], seen: set[str]) -> Iterator[bytes]:
    """Yield what a module's machine code depends on: its file, its constants, and those of its helpers."""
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
            yield from _sources(home, seen)


class _Checksummed(caching.CompileResultCacheImpl):
    """Stores machine code with zlib's checksum, since damaged code would crash the process that loads it."""

    def reduce(self, cres: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(cres)), level=0)

    def rebuild(self, target_context: Any, payload: bytes) -> Any:
        return super().rebuild(target_context, pickle.loads(zlib.decompress(payload)))


class _OptionalCache(caching.FunctionCache):
    """numba's cache, except that a file which cannot be read or written only costs a compilation."""

    _impl_class = _Checksummed

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's own method first imports all that compiling needs. Loading needs only the allocator.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            self._remove_index()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            # The index is written first, and may now name an old file that holds code for other types.
            self._remove_index()

    def _remove_index(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


def cached(**options: Any) -> Callable[[Any], Any]:
    """Return `numba.njit` with these options, keeping the machine code on disk where that is possible."""

    def decorate(function: Any) -> Any:
        # numba checks only the function's own file, but it names the cache after the function.
        sources = b"".join(_sources(function.__globals__, set()))
        function.__qualname__ += f"_{hashlib.blake2b(sources, digest_size=6).hexdigest()}"
        dispatcher = _njit(**options)(function)
        # With a read-only install and no home, each process compiles for itself.
        with suppress(RuntimeError):
            if dispatcher is not function:  # NUMBA_DISABLE_JIT leaves it as it is.
                dispatcher._cache = _OptionalCache(function)
        return dispatcher

    return decorate


class _FirstCompilation(event.Listener):
    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback, self.called = callback, False

    def on_start(self, event: Any) -> None:
        if not self.called and is_ours(event.data["dispatcher"].py_func):
            self.called = True
            self.callback()

    def on_end(self, event: Any) -> None:
        pass


def on_first_compile(callback: Callable[[], object]) -> AbstractContextManager[None]:
    """Return a context that calls `callback` once, when a routine that the cache lacks starts to compile."""
    return event.install_listener("numba:compile", _FirstCompilation(callback))


# Sums may be reordered and multiplications fused, which lets loops vectorise; NaN keeps its meaning.
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}
#: Compiles a function that Python calls.
compiled = cached(nogil=True, **_OPTIONS)
#: Compiles a function that only compiled code calls. Each literal int or bool argument compiles it anew.
inner = _njit(no_cpython_wrapper=True, **_OPTIONS)
#: Inlines a function with one caller, since each level of calls optimises all the code below it again.
merged = _njit(inline="always", **_OPTIONS)
#: Compiles a function that must round alike on every processor.
reproducible = cached(nogil=True, **_OPTIONS | {"fastmath": False})

_LOG2_E = 1 / math.log(2)
_TAYLOR = tuple(math.log(2) ** k / math.factorial(k) for k in range(13, -1, -1))
_TAYLOR32 = tuple(float32(term) for term in _TAYLOR[-7:])


@inner
def exp_minus(value: float) -> float:
    """Return exp(−value) for value ≥ 0. Unlike libm's it vectorises; it levels off near 1e-301."""
    power = min(value * _LOG2_E, 1000.0)
    whole = np.rint(power)
    total = 0.0
    for term in _TAYLOR:
        total = total * (whole - power) + term
    return total * int64(int64(1023 - int32(whole)) << 52).view(float64)


@inner
def exp_minus32(value: float32) -> float32:
    """Return `exp_minus` in float32; it levels off near 1e-30."""
    power = min(value * float32(_LOG2_E), float32(100))
    whole = np.rint(power)
    total = float32(0)
    for term in _TAYLOR32:
        total = total * (whole - power) + term
    return total * int32((int32(127) - int32(whole)) << 23).view(float32)
