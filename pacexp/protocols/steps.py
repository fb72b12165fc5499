"""The steps that protocols share: checking arguments, recording provenance and reporting on solvers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pacexp.distributions.base import Distribution
from pacexp.engine.monitor import RunOptions, device_of
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Learners, Sweep, Variant, expand, labelled
from pacexp.engine.tables import Point
from pacexp.errors import ConvergenceWarning, InputError, as_list, require_int
from pacexp.learners.base import Learner


def checked_sizes(sizes: Any) -> list[int]:
    if not as_list(sizes):
        raise InputError("sizes must hold at least one sample size, such as [16, 256]")
    return sorted({require_int("each of sizes", m) for m in as_list(sizes)})


def checked_run(sizes: Any, trials: Any, seed: Any, least_trials: int = 1) -> tuple[list[int], int, int]:
    return checked_sizes(sizes), require_int("trials", trials, least_trials), require_int("seed", seed, 0)


def settings_of(
    distribution: Distribution, learner: Learners, sweep: Sweep | None, seed: int, taken: Sequence[str] = ()
) -> list[tuple[Source, Variant]]:
    """Each learner at each point of the sweep, with the source of its samples."""
    groups = [
        (Source.of(each, seed), variants) for each, variants in expand(distribution, learner, sweep, taken)
    ]
    return [(source, variant) for source, variants in groups for variant in variants]


def provenance(
    distribution: Distribution | None,
    learner: Learners,
    sweep: Sweep | None,
    options: RunOptions,
    **more: Any,
) -> dict[str, Any]:
    """A result's `info`. Without a distribution nothing runs, so it names no device."""
    info: dict[str, Any] = {
        "learners": {label: repr(each) for label, each in labelled(learner).items()},
        "sweep": [key.rpartition(".")[2] for key in sweep or {}],
    }
    if distribution is not None:
        info |= {"distribution": repr(distribution), "device": str(device_of(options))}
    return info | more


def warn_of_unconverged(points: Sequence[Point], learners: Mapping[str, Learner]) -> list[str]:
    """Warn the protocol's caller of each learner whose trials did not all converge, and return the words."""
    notes = []
    for label, learner in learners.items():
        own = [point for point in points if point.keys["learner"] == label]
        if failed := sum(int((~point.columns["converged"]).sum()) for point in own):
            total = sum(point.trials for point in own)
            notes.append(f"{label}: {failed:,} of {total:,} trials {learner.unconverged}; see `converged`.")
            warnings.warn(notes[-1], ConvergenceWarning, stacklevel=3)
    return notes
