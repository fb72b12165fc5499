"""One row of the benchmark: the same job done by pacexp and by a peer."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    """Each side takes a number of trials, does the whole job, and returns its mean accuracy figure.

    The ratio compares time per trial, so a slow peer may run fewer trials. `ours` also takes the
    device. `same_test_set` is our side with the peer's way of testing, where that differs: it
    tells how much of the ratio comes from exact risk rather than from fitting.
    """

    name: str
    peer_name: str
    floor: float
    #: What the sides return, such as "test risk" or "objective"; lower is better.
    accuracy: str
    ours: Callable[[int, str], float]
    peer: Callable[[int], float]
    trials: int
    peer_trials: int
    same_test_set: Callable[[int, str], float] | None = None
    #: Whether a side compiles for its number of trials, so that it must warm up on all of them.
    compiles: bool = False
