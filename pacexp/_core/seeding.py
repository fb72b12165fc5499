"""Seeds that depend on what is drawn, never on the order of the work."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_GLOBAL_GENERATOR = threading.RLock()


def seeds(start: int, stop: int, *key: int | str) -> list[int]:
    """Seeds number start to stop − 1 of the stream that `key` names.

    A CPU generator reads 32 bits of its seed, so hashed seeds would collide within a large run.
    An odd stride modulo 2³² never repeats.
    """
    digest = hashlib.blake2b(repr(key).encode(), digest_size=8).digest()
    offset, stride = int.from_bytes(digest[:4]), int.from_bytes(digest[4:]) | 1
    return ((offset + stride * np.arange(start, stop, dtype=np.uint64)) % 2**32).tolist()


def generator_for(*key: int | str) -> torch.Generator:
    """A CPU generator for the stream that `key` names."""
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
