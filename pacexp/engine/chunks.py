"""Run jobs in chunks of trials, in bounded memory, and join each job's chunks into points.

`run_jobs` and `_run_chunk` are the path of a trial. The code below them only decides how large a chunk
is and when it runs, and skips the chunks that an interrupted run has saved.
"""

import hashlib
import math
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pacexp._core.resources import (
    CPU,
    free_memory,
    is_out_of_memory,
    require_memory,
    reuse_freed_memory,
    with_cpu_default,
)
from pacexp._core.schema import Column
from pacexp.backends.table import without_kernels
from pacexp.distributions.base import Distribution
from pacexp.engine.devices import Work, resolve_device
from pacexp.engine.executors import executor_for
from pacexp.engine.options import RunOptions, device_of, monitor_of, with_chosen_device
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Variant, distinct_learners
from pacexp.engine.tables import Point, concatenate
from pacexp.learners.base import Learner, Samples
from pacexp.learners.together.groups import planned_trials

_Drawn = tuple[Samples, Distribution]

#: Large enough that Python's fixed cost for a chunk is small beside its fits.
_CPU_CHUNK_BYTES = 2**26
#: These bound the memory that does not grow with m. CUDA's solvers take batches of at most 65,535.
_CHUNK_TRIALS, _GPU_CHUNK_TRIALS = 2**12, 2**14
_FEWEST_TOGETHER = 256
_CHUNKS_PER_WORKER = 8
#: The torch solvers hold up to ten times a `trial_bytes`, and copy it all as trials finish.
_GPU_HEADROOM = 32


class Measured(NamedTuple):
    """The numbers measured on one chunk of trials.

    `columns` holds a dict for each learner, whose arrays have a value for each trial or one value for all.
    `sums` holds totals over the chunk, for quantities that are too large to keep trial by trial.
    """

    columns: list[dict[Column, np.ndarray]]
    sums: dict[str, np.ndarray]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Flatten the numbers into named arrays, which a monitor can save."""
        return self.sums | {
            f"{position}|{column.label}": values
            for position, columns in enumerate(self.columns)
            for column, values in columns.items()
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], learners: int) -> "Measured":
        measured = cls([{} for _ in range(learners)], {})
        for name, values in arrays.items():
            position, bar, label = name.partition("|")
            if bar:
                measured.columns[int(position)][Column.parse(label)] = values
            else:
                measured.sums[name] = values
        return measured


@dataclass(frozen=True)
class Job(ABC):
    """A job fits several learners on the same `trials` samples of size m. A subclass says what to measure."""

    source: Source
    variants: Sequence[Variant]
    m: int
    trials: int

    @abstractmethod
    def measure(self, samples: Samples, truth: Distribution) -> Measured:
        """Fit `learners` on the samples of one chunk, and measure them. This runs on a worker."""

    def add_sums(self, totals: Any, sums: dict[str, np.ndarray]) -> Any:
        """Add a chunk's sums to the totals so far, which begin as None, and return the new totals."""
        return None

    def complete_point(self, point: Point, position: int, totals: Any) -> Point:
        """Return the point of `learners[position]`, with whatever the job knows beyond its columns."""
        return point

    @property
    def learners(self) -> list[Learner]:
        return distinct_learners(self.variants)

    @property
    def trial_bytes(self) -> int:
        return max(each.trial_bytes(self.m, self.source.dim) for each in self.learners)

    @property
    def cpu_chunk_bytes(self) -> int:
        return _CPU_CHUNK_BYTES

    @property
    def parameters(self) -> tuple[Any, ...]:
        """Return the subclass's own fields that change the measured numbers."""
        return ()

    @property
    def key(self) -> str:
        """Return a hash of all that the numbers depend on. A resumed run finds the job's chunks by it."""
        job = type(self).__name__, self.source, self.variants, self.m, self.trials, self.parameters
        text = re.sub(r" at 0x[0-9a-f]+", "", repr(job))
        return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def run_jobs(
    jobs: Sequence[Job], options: RunOptions, partial_result: Callable[[list[Point]], Any] | None = None
) -> Iterator[list[Point]]:
    """Run the jobs, and yield the points of each in turn: one point for each of its variants.

    `partial_result` turns the points so far into what the monitor saves while the run goes on.
    """
    monitor = monitor_of(options)
    done: list[Point] = []
    chunks: list[Measured] = []
    lengths: list[int] = []
    totals = None
    for job, length, measured in _run_chunks(jobs, options) if jobs else ():
        totals = job.add_sums(totals, measured.sums)
        chunks.append(Measured(measured.columns, {}))
        lengths.append(length)
        if sum(lengths) == job.trials:
            points = _join_chunks(job, chunks, lengths, totals)
            chunks, lengths, totals = [], [], None
            done += points if partial_result else []
            yield points
        # A job that keeps totals has no partial points: the totals may mean nothing until they are whole.
        if partial_result and totals is None and monitor.wants_update(point_finished=not chunks):
            unfinished = _join_chunks(job, chunks, lengths, None) if chunks else []
            monitor.update(partial_result(done + unfinished))


@torch.no_grad()
@with_cpu_default
def _run_chunk(
    job: Job, start: int, stop: int, device_name: str, drawing: Future[_Drawn] | None = None
) -> Measured:
    """Draw the samples of trials start to stop − 1, unless `drawing` has them, and measure the job on them.

    The device comes by name, because a remote worker must look for it on its own machine.
    """
    samples, truth = _draw(job, start, stop) if drawing is None else drawing.result()
    device = resolve_device(device_name)
    with planned_trials(job.trials):
        return job.measure(replace(samples, x=samples.x.to(device), y=samples.y.to(device)), truth)


def _run_chunk_without_kernels(*arguments: Any) -> Measured:
    with without_kernels():
        return _run_chunk(*arguments)


@torch.no_grad()
@with_cpu_default
def _draw(job: Job, start: int, stop: int) -> _Drawn:
    return job.source.draw(job.m, start, stop, CPU)


def _join_chunks(job: Job, chunks: Sequence[Measured], lengths: Sequence[int], totals: Any) -> list[Point]:
    """Return a point for each of the job's variants. `lengths` counts the trials in each chunk."""
    positions = {id(each): position for position, each in enumerate(job.learners)}
    points = []
    for variant in job.variants:
        position = positions[id(variant.learner)]
        own_chunks = [chunk.columns[position] for chunk in chunks]
        columns, reasons = {}, {}
        for column in dict.fromkeys(column for chunk in own_chunks for column in chunk):
            # A bound that refused only some chunks gets the trivial value there: no trial is dropped.
            filler = np.asarray(math.inf if column.kind else math.nan)
            parts = [chunk.get(column, filler) for chunk in own_chunks]
            if column.kind == "reason":
                reasons[column] = next(str(part) for part in parts if part is not filler)
            elif all(part.ndim == 0 and part == parts[0] for part in parts):
                columns[column] = np.broadcast_to(parts[0], sum(lengths))
            else:
                columns[column] = concatenate(parts, lengths)
        point = Point(variant.keys_at(job.m), columns, job.source.task.loss, reasons=reasons)
        points.append(job.complete_point(point, position, totals))
    return points


def _run_chunks(jobs: Sequence[Job], options: RunOptions) -> Iterator[tuple[Job, int, Measured]]:
    """Run every chunk of every job, and yield them in order, each with its job and its number of trials."""
    work = [Work(job.learners, job.m, job.source.dim, job.trials) for job in jobs]
    options = with_chosen_device(options, work)
    device, monitor = device_of(options), monitor_of(options)
    for job in jobs:
        require_memory(f"sizes: one trial at m = {job.m:,}", job.trial_bytes, device)
    reuse_freed_memory()
    run_bytes = sum(job.trials * job.trial_bytes for job in jobs)
    with executor_for(device, options.get("workers"), options.get("scheduler"), jobs) as (executor, parallel):
        queue = _Queue(options, executor, parallel)
        monitor.begin(sum(job.trials for job in jobs))
        for job in jobs:
            saved = monitor.kept(key := job.key)
            # A few chunks ahead keep every worker busy, unless that many would not fit in memory.
            fitting = free_memory(device) // job.trial_bytes
            ahead = 1 if parallel == 1 else 4 * parallel if fitting > parallel else max(1, fitting)
            queue.chunk_sizes[key] = _chunk_size(job, device, parallel, run_bytes)
            for start, stop in _spans(job.trials, partial(queue.chunk_sizes.__getitem__, key), saved):
                span = job, key, start, stop
                queue.pending.append(_Chunk(*span, None) if start in saved else queue.start(*span))
                yield from queue.collect(leaving=1 if queue.draws_ahead else ahead - 1)
        yield from queue.collect(leaving=0)


def _chunk_size(job: Job, device: torch.device, parallel: int, run_bytes: int) -> int:
    if device.type == "cuda":
        # Samples are drawn on the host, so a chunk and the next must fit there too.
        room = min(free_memory(device) // _GPU_HEADROOM, free_memory(CPU) // 4) // parallel
        size = min(room // job.trial_bytes, _GPU_CHUNK_TRIALS)
    else:
        size = min(job.cpu_chunk_bytes // job.trial_bytes, _CHUNK_TRIALS)
    if parallel > 1:
        # No chunk is so large a share of the run that the other workers wait for it.
        share = -(-run_bytes // (_CHUNKS_PER_WORKER * parallel * job.trial_bytes))
        # But a chunk of few trials spends much of its time in Python, where threads wait for each other.
        rounds = -(-job.trials // (_FEWEST_TOGETHER * parallel))
        if share <= (even := -(-job.trials // (rounds * parallel))) <= size:
            return even
        size = min(size, max(share, even))
    block = job.source.block_size(job.m)
    return max(1, size - size % block if size > block else size)


def _spans(trials: int, size: Callable[[], int], saved: dict[int, int]) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of each chunk: the saved ones, and new ones of at most `size()` trials."""
    start, edges = 0, deque(sorted([*saved, trials]))
    while start < trials:
        while edges[0] <= start:
            edges.popleft()
        stop = saved.get(start, min(start + size(), edges[0]))
        yield start, stop
        start = stop


class _Chunk(NamedTuple):
    job: Job
    key: str
    start: int
    stop: int
    #: Waits for the chunk's numbers. It is None if an interrupted run has saved them.
    result: Callable[[], Measured] | None


class _Queue:
    """Holds the chunks that are under way. One that exhausts a GPU's memory is run again in halves."""

    def __init__(self, options: RunOptions, executor: Executor, parallel: int) -> None:
        self._device, self._monitor, self._executor = options["device"], monitor_of(options), executor
        self._run: Callable[..., Measured] = _run_chunk if options["triton"] else _run_chunk_without_kernels
        #: Whether the executor only draws, so that the next samples are ready when a GPU has fitted these.
        self.draws_ahead = parallel == 1 and self._device != "cpu"
        self.pending: deque[_Chunk] = deque()
        #: The most trials in a chunk, by the job's key.
        self.chunk_sizes: dict[str, int] = {}

    def start(self, job: Job, key: str, start: int, stop: int) -> _Chunk:
        arguments = job, start, stop, self._device
        if self.draws_ahead:
            drawing = self._executor.submit(_draw, job, start, stop)
            return _Chunk(job, key, start, stop, partial(self._run, *arguments, drawing))
        return _Chunk(job, key, start, stop, self._executor.submit(self._run, *arguments).result)

    def collect(self, leaving: int) -> Iterator[tuple[Job, int, Measured]]:
        """Wait for the oldest chunks, save them and yield them, until only `leaving` are under way."""
        while len(self.pending) > leaving:
            job, key, start, stop, result = self.pending.popleft()
            if result is None:
                measured = Measured.from_arrays(self._monitor.recall(key, start, stop), len(job.learners))
            else:
                try:
                    measured = result()
                except Exception as error:
                    if self._device == "cpu" or stop - start == 1 or not is_out_of_memory(error):
                        raise
                    half = (stop - start + 1) // 2
                    self.chunk_sizes[key] = min(self.chunk_sizes[key], half)
                    first = self.start(job, key, start, start + half)
                    self.pending.extendleft([self.start(job, key, start + half, stop), first])
                    continue
                self._monitor.keep(key, start, stop, measured.to_arrays())
            self._monitor.advance(stop - start, f"m = {job.m:,}")
            yield job, stop - start, measured
