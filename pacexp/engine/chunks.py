"""Run jobs in chunks of trials, in bounded memory, skipping what an earlier attempt finished."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

from pacexp._core.resources import CPU, free_memory, require_memory, with_cpu_default
from pacexp.distributions.base import Distribution
from pacexp.engine.devices import Work, resolve_device
from pacexp.engine.executors import executor_for
from pacexp.engine.jobs import Job, Measured
from pacexp.engine.monitor import RunOptions, device_of, monitor_of, with_chosen_device
from pacexp.engine.tables import Point
from pacexp.learners.base import Samples

_Drawn = tuple[Samples, Distribution]

#: Large enough that Python's fixed cost for a chunk is small beside its fits.
_CPU_CHUNK_BYTES = 2**26
#: Bounds the memory that does not grow with m, and is within the batch limit of CUDA's solvers, 65,535.
_CHUNK_TRIALS = 2**14
_CHUNKS_A_WORKER = 8
#: The torch solvers hold up to ten times a `trial_bytes`, and copy it all as trials finish.
_GPU_HEADROOM = 32


def _chunk_size(job: Job, device: torch.device, parallel: int, run_bytes: int) -> int:
    if device.type == "cuda":
        # Samples are drawn on the host, so a chunk and the next must fit there too.
        room = min(free_memory(device) // _GPU_HEADROOM, free_memory(CPU) // 4) // parallel
    else:
        room = _CPU_CHUNK_BYTES
    size = min(room // job.trial_bytes, _CHUNK_TRIALS)
    if parallel > 1:
        # No chunk is so large a share of the run that the other workers wait for it.
        size = min(size, -(-run_bytes // (_CHUNKS_A_WORKER * parallel * job.trial_bytes)))
    block = job.source.block_size(job.m)
    return max(1, size - size % block if size > block else size)


def _spans(trials: int, size: Callable[[], int], kept: dict[int, int]) -> Iterator[tuple[int, int]]:
    start, edges = 0, deque(sorted([*kept, trials]))
    while start < trials:
        while edges[0] <= start:
            edges.popleft()
        stop = kept.get(start, min(start + size(), edges[0]))
        yield start, stop
        start = stop


@torch.no_grad()
@with_cpu_default
def _draw(job: Job, start: int, stop: int) -> _Drawn:
    return job.source.draw(job.m, start, stop, CPU)


@torch.no_grad()
@with_cpu_default
def _run_chunk(job: Job, start: int, stop: int, name: str, drawing: Future[_Drawn] | None = None) -> Measured:
    """This runs on a worker, which finds the device of that name for itself."""
    samples, truth = _draw(job, start, stop) if drawing is None else drawing.result()
    device = resolve_device(name)
    return job.measure(replace(samples, x=samples.x.to(device), y=samples.y.to(device)), truth)


class _Chunk(NamedTuple):
    job: Job
    key: str
    start: int
    stop: int
    #: Waits for its numbers. None if an earlier attempt kept them.
    result: Callable[[], Measured] | None


class _Queue:
    """The chunks that are under way, in order. One that exhausts a GPU's memory is run again in halves."""

    def __init__(self, options: RunOptions, executor: Executor, parallel: int) -> None:
        self._device, self._monitor, self._executor = options["device"], monitor_of(options), executor
        #: Whether the executor only draws, so that the next samples are ready when a GPU has fitted these.
        self.draws_ahead = parallel == 1 and self._device != "cpu"
        self.pending: deque[_Chunk] = deque()
        #: The most trials in a chunk of each job.
        self.sizes: dict[str, int] = {}

    def started(self, job: Job, key: str, start: int, stop: int) -> _Chunk:
        arguments = job, start, stop, self._device
        if self.draws_ahead:
            drawing = self._executor.submit(_draw, job, start, stop)
            return _Chunk(job, key, start, stop, partial(_run_chunk, *arguments, drawing))
        return _Chunk(job, key, start, stop, self._executor.submit(_run_chunk, *arguments).result)

    def finished(self, leaving: int) -> Iterator[tuple[Job, int, Measured]]:
        """The oldest chunks, until only so many are under way."""
        while len(self.pending) > leaving:
            job, key, start, stop, result = self.pending.popleft()
            if result is None:
                measured = Measured.restored(self._monitor.recall(key, start, stop), len(job.learners))
            else:
                try:
                    measured = result()
                except torch.OutOfMemoryError:
                    if self._device == "cpu" or stop - start == 1:
                        raise
                    half = (stop - start + 1) // 2
                    self.sizes[key] = min(self.sizes[key], half)
                    first = self.started(job, key, start, start + half)
                    self.pending.extendleft([self.started(job, key, start + half, stop), first])
                    continue
                self._monitor.keep(key, start, stop, measured.stored())
            self._monitor.advance(stop - start, f"m = {job.m:,}")
            yield job, stop - start, measured


def _chunks(jobs: Sequence[Job], options: RunOptions) -> Iterator[tuple[Job, int, Measured]]:
    """Every chunk of every job, in order, with its number of trials."""
    options = with_chosen_device(
        options, [Work(job.learners, job.m, job.source.dim, job.trials) for job in jobs]
    )
    device, monitor = device_of(options), monitor_of(options)
    for job in jobs:
        require_memory(f"sizes: one trial at m = {job.m:,}", job.trial_bytes, device)
    run_bytes = sum(job.trials * job.trial_bytes for job in jobs)
    with executor_for(device, options.get("workers"), options.get("scheduler")) as (executor, parallel):
        queue = _Queue(options, executor, parallel)
        monitor.begin(sum(job.trials for job in jobs))
        for job in jobs:
            kept = monitor.kept(key := job.key)
            # A few chunks ahead keep every worker busy, unless that many would not fit in memory.
            fitting = free_memory(device) // job.trial_bytes
            ahead = 1 if parallel == 1 else 4 * parallel if fitting > parallel else max(1, fitting)
            queue.sizes[key] = _chunk_size(job, device, parallel, run_bytes)
            for start, stop in _spans(job.trials, partial(queue.sizes.__getitem__, key), kept):
                span = job, key, start, stop
                queue.pending.append(_Chunk(*span, None) if start in kept else queue.started(*span))
                yield from queue.finished(leaving=1 if queue.draws_ahead else ahead - 1)
        yield from queue.finished(leaving=0)


def run_jobs(
    jobs: Sequence[Job], options: RunOptions, so_far: Callable[[list[Point]], Any] | None = None
) -> Iterator[list[Point]]:
    """Yield each job's points, in order. The monitor is shown what `so_far` makes of the trials so far."""
    monitor = monitor_of(options)
    done: list[Point] = []
    chunks: list[Measured] = []
    lengths: list[int] = []
    totals = None
    for job, length, measured in _chunks(jobs, options) if jobs else ():
        totals = job.add_sums(totals, measured.sums)
        chunks.append(Measured(measured.columns, {}))
        lengths.append(length)
        if sum(lengths) == job.trials:
            points = job.points(chunks, lengths, totals)
            chunks, lengths, totals = [], [], None
            done += points if so_far else []
            yield points
        # Totals may mean nothing until they are whole.
        if so_far and totals is None and monitor.wants_update(point_finished=not chunks):
            monitor.update(so_far(done + (job.points(chunks, lengths, None) if chunks else [])))
