"""Seeds that depend on what is drawn, never on the order of the work."""

import hashlib
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch

_GLOBAL_GENERATOR = threading.RLock()
_FOLLOWED: ContextVar[torch.Generator | None] = ContextVar("followed", default=None)


def seeds(start: int, stop: int, *key: int | str) -> list[int]:
    """Return seeds number start to stop − 1 of the stream that `key` names.

    A CPU generator reads 32 bits of its seed, so hashed seeds would collide within a large run.
    An odd stride modulo 2³² never repeats.
    """
    digest = hashlib.blake2b(repr(key).encode(), digest_size=8).digest()
    offset, stride = int.from_bytes(digest[:4]), int.from_bytes(digest[4:]) | 1
    return [(offset + stride * number) % 2**32 for number in range(start, stop)]


def generator_for(*key: int | str) -> torch.Generator:
    """Return a CPU generator for the stream that `key` names."""
    return torch.Generator().manual_seed(seeds(0, 1, *key)[0])


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seed torch's global generators for code that takes no generator, one thread at a time."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=devices):
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.cuda.manual_seed_all(seed)
        yield


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run a user's code one thread at a time, with torch's, NumPy's and Python's global generators seeded."""
    with global_seed(seed):
        numpy_state, python_state = np.random.get_state(), random.getstate()
        np.random.seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def global_states() -> tuple[object, ...]:
    _, words, *position = np.random.get_state()
    return torch.get_rng_state().numpy().tobytes(), np.asarray(words).tobytes(), position, random.getstate()


@contextmanager
def globals_follow(generator: torch.Generator | None) -> Iterator[None]:
    """Make the global generators' draws a function of `generator`'s state, and independent of its draws."""
    # A sampler that calls another must not have its streams started again.
    if generator is None or generator is _FOLLOWED.get():
        yield
        return
    seed, numpy_seed = torch.randint(2**32, (2,), generator=generator.clone_state(), device="cpu").tolist()
    with isolated(seed):
        # From one seed, torch and NumPy would produce the same bits.
        np.random.seed(numpy_seed)
        before, token = global_states(), _FOLLOWED.set(generator)
        try:
            yield
        finally:
            _FOLLOWED.reset(token)
        if global_states() != before:
            # Without this step, the next call with this generator could repeat the draws.
            torch.randint(2**32, (2,), generator=generator, device="cpu")
