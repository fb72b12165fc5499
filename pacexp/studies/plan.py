"""The plan under the protocols: which learners are fitted on which samples, and the result's common parts."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pacexp._core.errors import ConvergenceWarning, InputError, as_list, require_delta, require_int
from pacexp._core.resources import CPU, require_memory
from pacexp.bounds.declaration import Bound, Bounds, select_bounds, under_losses
from pacexp.distributions.base import Distribution
from pacexp.engine.chunks import run_jobs
from pacexp.engine.devices import Work
from pacexp.engine.jobs import Job
from pacexp.engine.measurement import Measurement, known_facts
from pacexp.engine.monitor import RunOptions, device_of, with_chosen_device
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import (
    Learners,
    Sweep,
    Variant,
    columns_of,
    distinct_learners,
    expand,
    labelled,
    parameters_of,
)
from pacexp.engine.tables import Point, frames, own_tables
from pacexp.facts import Facts
from pacexp.losses import Loss, as_loss, losses_of
from pacexp.report.arrangement import risk_figure
from pacexp.report.result import Result
from pacexp.studies.pictures import Pictures, with_pictures

Losses = Sequence[str | Loss] | None

_TABLE_BYTES_PER_TRIAL = 200


class Setting(NamedTuple):
    """What one point is measured on."""

    source: Source
    variant: Variant
    m: int

    def facts(self, delta: float = 0.05) -> Facts:
        return known_facts(self.source, self.variant.learner, self.m, delta)


@dataclass
class Plan:
    """Each learner, at each point of the sweep and each size, on `trials` samples.

    The learners of a group share its samples. `info` gathers the provenance that the result will carry.
    """

    groups: Sequence[tuple[Source, list[Variant]]]
    sizes: list[int]
    trials: int
    options: RunOptions
    info: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        distribution: Distribution,
        learner: Learners,
        sizes: Any,
        trials: Any,
        seed: Any,
        sweep: Sweep | None,
        options: RunOptions,
        taken: Sequence[str] = (),
    ) -> "Plan":
        """Check a protocol's arguments. `taken` are its own tables' columns, which no sweep may name."""
        sizes, trials, seed = checked_run(sizes, trials, seed)
        groups = [
            _suited(Source.of(each, seed), group)
            for each, group in expand(distribution, learner, sweep, taken)
        ]
        rows = trials * len(sizes) * sum(len(variants) for _, variants in groups)
        require_memory(f"trials: a table of {rows:,} rows", rows * _TABLE_BYTES_PER_TRIAL, CPU)
        work = [
            Work(distinct_learners(variants), m, source.dim, trials)
            for source, variants in groups
            for m in sizes
        ]
        options = with_chosen_device(options, work)
        for source, variants in groups:
            if sizes[-1] > (pool := source.distribution.pool_size or sizes[-1]):
                raise InputError(f"sizes: the pool has {pool:,} training rows, too few for m = {sizes[-1]:,}")
            needed = max(each.learner.trial_bytes(sizes[-1], source.dim) for each in variants)
            require_memory(f"sizes: one trial at m = {sizes[-1]:,}", needed, device_of(options))
        info = provenance(distribution, learner, sweep, options, taken) | {"trials": trials, "seed": seed}
        return cls(groups, sizes, trials, options, info)

    @property
    def settings(self) -> list[Setting]:
        """One for each point, in the order in which `run` returns them."""
        return [
            Setting(source, each, m) for source, group in self.groups for m in self.sizes for each in group
        ]

    def curves(self, points: Sequence[Point]) -> list[tuple[Setting, list[Point]]]:
        """Each learner's points over the sizes, at each point of the sweep, with the setting of the last."""
        curves: dict[int, tuple[Setting, list[Point]]] = {}
        for setting, point in zip(self.settings, points, strict=True):
            _, earlier = curves.get(id(setting.variant), (setting, []))
            curves[id(setting.variant)] = setting, [*earlier, point]
        return list(curves.values())

    def jobs(self, make: Callable[..., Job], *arguments: Any, **keywords: Any) -> list[Job]:
        return [
            make(source, variants, m, self.trials, *arguments, **keywords)
            for source, variants in self.groups
            for m in self.sizes
        ]

    def run(self, jobs: Sequence[Job], so_far: Callable[[list[Point]], Result] | None = None) -> list[Point]:
        """The jobs' points. The run's monitor is shown what `so_far` makes of those that are done."""
        partial = None if so_far is None else lambda points: replace(so_far(points), finished=False)
        return [point for points in run_jobs(jobs, self.options, partial) for point in points]

    def risks(
        self,
        losses: Losses = None,
        bounds: Bounds = (),
        delta: float = 0.05,
        record: Sequence[str] = (),
        test_size: int | None = None,
        job: Callable[..., Job] = Measurement,
    ) -> list[Point]:
        """Measure risks, the facts in `record` and bounds at every point."""
        measured = self._losses(losses)
        if test_size is not None:
            test_size = require_int("test_size", test_size)
            require_memory("test_size", 32 * test_size * (self.groups[0][0].dim + 1), CPU)
        audited, delta = under_losses(select_bounds(bounds), measured), require_delta(delta)
        self.info.update(described(bounds, audited, measured), delta=delta)
        jobs = self.jobs(
            job, measured, bounds=audited, delta=delta, record=as_list(record), test_size=test_size
        )
        return self.run(jobs, self.tabulate)

    def _losses(self, losses: Losses) -> list[Loss]:
        """By default, the task's loss and the learners' surrogates."""
        tasks = [source.task for source, _ in self.groups]
        if losses is None:
            # A sweep over the number of classes changes the task; a binary one has the others' losses.
            task = max(tasks, key=lambda each: each.classes)
            defined = [loss.name for loss in losses_of(task)]
            surrogates = (each.learner.surrogate for _, variants in self.groups for each in variants)
            losses = [task.loss, *(each for each in surrogates if each in defined)]
        try:
            measured = list(dict.fromkeys(map(as_loss, as_list(losses) or [None])))
            for loss in measured:
                for task in tasks:
                    loss.require_task(task)
        except InputError as error:
            raise InputError(f"losses: {error}") from None
        if len({loss.name for loss in measured}) < len(measured):
            raise InputError("losses: two of them have the same name")
        return measured

    def tabulate(self, points: Sequence[Point]) -> Result:
        """The points' tables, and the figure of their risks."""
        trials, summary, audit = frames(points)
        return Result(
            trials,
            summary,
            audit,
            tables=own_tables(points),
            figures=[risk_figure(summary)],
            info=dict(self.info),
        )

    def result(self, points: Sequence[Point], pictures: Pictures = False) -> Result:
        """`tabulate`, with the notes and the pictures of a finished run."""
        notes = self.groups[0][0].distribution.notes + _unconverged(self.settings, points)
        result = replace(self.tabulate(points), notes=notes)
        return with_pictures(result, self.groups, self.sizes, pictures) if pictures else result


def _suited(source: Source, variants: Sequence[Variant]) -> tuple[Source, list[Variant]]:
    learners = {id(each): source.learner_for_inputs(each) for each in distinct_learners(variants)}
    return source, [replace(each, learner=learners[id(each.learner)]) for each in variants]


def checked_sizes(sizes: Any) -> list[int]:
    if not as_list(sizes):
        raise InputError("sizes must hold at least one sample size, such as [16, 256]")
    return sorted({require_int("each of sizes", m) for m in as_list(sizes)})


def checked_run(sizes: Any, trials: Any, seed: Any) -> tuple[list[int], int, int]:
    return checked_sizes(sizes), require_int("trials", trials), require_int("seed", seed, 0)


def provenance(
    distribution: Distribution | None,
    learner: Learners,
    sweep: Sweep | None,
    options: RunOptions,
    taken: Sequence[str] = (),
) -> dict[str, Any]:
    """A result's `info`. The options are `placed`; without a distribution nothing runs on a device."""
    info: dict[str, Any] = {
        "learners": {label: repr(each) for label, each in labelled(learner).items()},
        "parameters": parameters_of(distribution, learner),
        "sweep": columns_of(sweep, taken),
    }
    if distribution is not None:
        info |= {"distribution": repr(distribution), "device": str(options.get("device"))}
    return info


def described(listed: Bounds, bounds: Sequence[Bound], losses: Sequence[Loss]) -> dict[str, Any]:
    """What `info` keeps of the bounds and losses, so that a run can be shown without their code."""
    return {
        "bounds": [getattr(each, "name", each) for each in as_list(listed) if each != "all"],
        "statements": {each.name: each.statement for each in bounds},
        "losses": {
            loss.name: {"title": loss.title, "trivial_risk": loss.trivial_risk}
            for loss in losses
            if not loss.shipped
        },
    }


def _unconverged(settings: Sequence[Setting], points: Sequence[Point]) -> list[str]:
    """Warn the protocol's caller of each learner whose trials did not all converge, and return the words."""
    flags: dict[tuple[str, str], list[np.ndarray]] = {}
    for setting, point in zip(settings, points, strict=True):
        if meaning := setting.variant.learner.unconverged:
            flags.setdefault((point.keys["learner"], meaning), []).append(point["converged"])
    notes = []
    for (label, meaning), parts in flags.items():
        if failed := sum(int((~part).sum()) for part in parts):
            notes.append(
                f"{label}: {failed:,} of {sum(map(len, parts)):,} trials {meaning}; see `converged`."
            )
            warnings.warn(notes[-1], ConvergenceWarning, stacklevel=5)
    return notes
