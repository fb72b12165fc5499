"""The three steps that the studies share: plan the trials, measure them, and assemble the result."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pacexp._core.errors import ConvergenceWarning, InputError, as_list, require_delta, require_int
from pacexp._core.resources import CPU, require_memory
from pacexp.bounds.declaration import Bound, Bounds, select_bounds, under_losses
from pacexp.distributions.base import Distribution
from pacexp.engine.chunks import Job, run_jobs
from pacexp.engine.devices import Work
from pacexp.engine.measurement import Measurement, estimate_model_bytes, known_facts, require_recordable
from pacexp.engine.options import RunOptions, device_of, monitor_of, with_chosen_device
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import (
    Learners,
    Sweep,
    Variant,
    count_values,
    distinct_learners,
    expand,
    labelled,
    parameters_of,
    require_few_points,
    sweep_columns,
)
from pacexp.engine.tables import Point, frames, study_tables
from pacexp.facts import Facts
from pacexp.learners.base import Learner
from pacexp.losses import Loss, as_loss, losses_of
from pacexp.report.arrangement import risk_figure
from pacexp.report.result import Result
from pacexp.studies.pictures import Pictures, with_pictures

Losses = Sequence[str | Loss] | None

MAX_SIZE = 10**12
MAX_TRIALS = 10**8
_TABLE_BYTES_PER_TRIAL = 200


class Setting(NamedTuple):
    """The distribution, the learner and the sample size of one point."""

    source: Source
    variant: Variant
    m: int

    def facts(self, delta: float = 0.05) -> Facts:
        return known_facts(self.source, self.variant.learner, self.m, delta)


@dataclass
class Plan:
    """A plan fits each learner on `trials` samples, at each point of the sweep and each sample size.

    Each of `groups` pairs a seeded distribution with the learners that share its samples. `info` gathers
    the provenance that the result will carry.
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
        reserved: Sequence[str] = (),
    ) -> "Plan":
        """Check a study's arguments, expand its sweep, seed its distributions and choose its device.

        `reserved` lists the columns of the study's own tables, whose names no swept parameter may take.
        """
        sizes, trials, seed = checked_sizes(sizes), checked_trials(trials), require_int("seed", seed, 0)
        expanded = expand(distribution, learner, sweep, reserved)
        points = len(sizes) * sum(len(variants) for _, variants in expanded)
        require_few_points("sizes × sweep × learners", points)
        rows = trials * points
        require_memory(f"trials: a table of {rows:,} rows", rows * _TABLE_BYTES_PER_TRIAL, CPU)

        groups = [
            group for each, variants in expanded for group in _by_input_form(Source.of(each, seed), variants)
        ]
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
        info = provenance(distribution, learner, sweep, options, reserved) | {"trials": trials, "seed": seed}
        return cls(groups, sizes, trials, options, info)

    def measure(
        self,
        losses: Losses = None,
        bounds: Bounds = (),
        delta: float = 0.05,
        record: Sequence[str] = (),
        test_size: int | None = None,
        job: Callable[..., Measurement] = Measurement,
        *,
        keep_models: bool = False,
    ) -> list[Point]:
        """Run a `job` for each distribution and sample size, and return the points.

        A name in `record` that would yield no column is refused, unless it ends in "?".
        """
        if not isinstance(keep_models, bool):
            raise InputError(f"keep_models must be true or false, not {keep_models!r}")
        measured, record = self._checked_losses(losses), [str(name) for name in as_list(record)]
        if test_size is not None:
            test_size = require_int("test_size", test_size)
            require_memory("test_size", 32 * test_size * (self.groups[0][0].dim + 1), CPU)
        audited, delta = under_losses(select_bounds(bounds), measured), require_delta(delta)
        self.info.update(described(bounds, audited, measured), delta=delta)
        jobs = [
            job(
                *(source, variants, m, self.trials, measured),
                bounds=audited,
                delta=delta,
                record=[name.removesuffix("?") for name in record],
                test_size=test_size,
                keep_models=keep_models,
            )
            for source, variants in self.groups
            for m in self.sizes
        ]
        require_recordable(record, jobs, device_of(self.options))
        if keep_models:
            size = estimate_model_bytes(jobs, device_of(self.options))
            monitor_of(self.options).require_room_for_models(size)
        return self.run(jobs, self.tabulate)

    def run(
        self, jobs: Sequence[Job], tabulate: Callable[[list[Point]], Result] | None = None
    ) -> list[Point]:
        """Run the jobs and return their points. Meanwhile the monitor gets `tabulate` of those so far."""
        partial = None if tabulate is None else lambda points: replace(tabulate(points), finished=False)
        return [point for points in run_jobs(jobs, self.options, partial) for point in points]

    def result(self, points: Sequence[Point], pictures: Pictures = False) -> Result:
        """Return the result of a finished run: the tables and the figure, with notes and pictures."""
        notes = self.groups[0][0].distribution.notes + _warn_unconverged(self.settings, points)
        result = replace(self.tabulate(points), notes=notes)
        return with_pictures(result, self.groups, self.sizes, pictures) if pictures else result

    def tabulate(self, points: Sequence[Point]) -> Result:
        """Return the points' tables, with the description of a figure of their risks."""
        trials, summary, audit = frames(points)
        return Result(
            trials,
            summary,
            audit,
            tables=study_tables(points),
            model_files={name: file for point in points for name, file in point.model_files.items()},
            figures=[risk_figure(summary)],
            info=dict(self.info),
        )

    @property
    def settings(self) -> list[Setting]:
        """Return the setting of each point, in the order in which `measure` returns the points."""
        return [
            Setting(source, each, m) for source, group in self.groups for m in self.sizes for each in group
        ]

    def curves(self, points: Sequence[Point]) -> list[tuple[Setting, list[Point]]]:
        """Group the points that differ only in m. Each curve comes with the setting of its largest m."""
        curves: dict[int, tuple[Setting, list[Point]]] = {}
        for setting, point in zip(self.settings, points, strict=True):
            _, earlier = curves.get(id(setting.variant), (setting, []))
            curves[id(setting.variant)] = setting, [*earlier, point]
        return list(curves.values())

    def _checked_losses(self, losses: Losses) -> list[Loss]:
        """Return the losses to measure, which by default are the task's and the learners' surrogates."""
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


def _by_input_form(source: Source, variants: Sequence[Variant]) -> list[tuple[Source, list[Variant]]]:
    """Group the learners by whether they take a user's rows untouched. The groups draw the same rows."""
    sources: dict[bool, Source] = {}
    learners: dict[int, tuple[bool, Learner]] = {}
    for learner in distinct_learners(variants):
        presented = source.presented_for(learner)
        presented = sources.setdefault(presented.form.numbered, presented)
        learners[id(learner)] = presented.form.numbered, presented.learner_for_inputs(learner)
    return [
        (
            presented,
            [
                replace(each, learner=learners[id(each.learner)][1])
                for each in variants
                if learners[id(each.learner)][0] == numbered
            ],
        )
        for numbered, presented in sources.items()
    ]


def checked_sizes(sizes: Any, name: str = "sizes") -> list[int]:
    """Return the distinct sample sizes in increasing order. `name` is the argument's, for messages."""
    if not (count := count_values(sizes)):
        raise InputError(f"{name} must hold at least one sample size, such as [16, 256]")
    require_few_points(name, count)
    checked = sorted({require_int(f"each of {name}", m) for m in as_list(sizes)})
    if checked[-1] > MAX_SIZE:
        raise InputError(f"{name}: a sample holds at most {MAX_SIZE:,} examples, not {checked[-1]:,}")
    return checked


def checked_trials(trials: Any, least: int = 1) -> int:
    if (count := require_int("trials", trials, least)) > MAX_TRIALS:
        raise InputError(f"trials must be at most {MAX_TRIALS:,}, not {count:,}")
    return count


def provenance(
    distribution: Distribution | None,
    learner: Learners,
    sweep: Sweep | None,
    options: RunOptions,
    reserved: Sequence[str] = (),
) -> dict[str, Any]:
    """Return the entries of a result's `info` that say what ran, and on which device if it drew samples."""
    info: dict[str, Any] = {
        "learners": {label: repr(each) for label, each in labelled(learner).items()},
        "parameters": parameters_of(distribution, learner),
        "sweep": sweep_columns(sweep, reserved),
    }
    if distribution is not None:
        info |= {"distribution": repr(distribution), "device": str(options.get("device"))}
    return info


def described(listed: Bounds, bounds: Sequence[Bound], losses: Sequence[Loss]) -> dict[str, Any]:
    """Return the entries of `info` that let a run show its bounds and losses without their code.

    `listed` is the user's `bounds` argument, and `bounds` are those that it selects.
    """
    return {
        "bounds": [getattr(each, "name", each) for each in as_list(listed) if each != "all"],
        "statements": {each.name: each.statement for each in bounds},
        "losses": {
            loss.name: {"title": loss.title, "trivial_risk": loss.trivial_risk}
            for loss in losses
            if not loss.shipped
        },
    }


def _warn_unconverged(settings: Sequence[Setting], points: Sequence[Point]) -> list[str]:
    """Warn the study's caller of each learner whose trials did not all converge, and return the messages."""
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
