"""Run jobs in chunks of trials, in bounded memory, skipping what an earlier attempt finished."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import torch

from pacexp.distributions.base import Distribution
from pacexp.engine.executors import executor_for
from pacexp.engine.monitor import Arrays, RunOptions, device_of, monitor_of
from pacexp.engine.sampling import Source
from pacexp.learners.base import Samples
from pacexp.resources import CPU, free_memory, require_memory

_CPU_CHUNK_BYTES = 2**25
#: Bounds the memory that does not grow with m, and is within the batch limit of CUDA's solvers, 65,535.
_CHUNK_TRIALS = 2**14
_CHUNKS_A_WORKER = 8
#: The torch solvers hold up to ten times a `trial_bytes`, and copy it all as trials finish.
_GPU_HEADROOM = 32


@dataclass(frozen=True)
class Job:
    """Apply `measure` to `trials` samples of size m. `identity` describes all else it depends on."""

    source: Source
    m: int
    trials: int
    measure: Callable[[Samples, Distribution], Arrays]
    trial_bytes: int
    identity: str

    @property
    def key(self) -> str:
        text = re.sub(r" at 0x[0-9a-f]+", "", repr((self.source, self.m, self.trials, self.identity)))
        return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


@dataclass(frozen=True)
class Chunk:
    """What `measure` returned for trials start to stop − 1 of the job at position `job`."""

    job: int
    start: int
    stop: int
    arrays: Arrays


def _chunk_size(job: Job, device: torch.device, parallel: int, run_bytes: int) -> int:
    if device.type == "cuda":
        # Samples are drawn on the host, so a chunk must fit there too.
        room = min(free_memory(device) // _GPU_HEADROOM, free_memory(CPU) // 4) // parallel
    else:
        room = _CPU_CHUNK_BYTES
    size = min(room // job.trial_bytes, _CHUNK_TRIALS)
    if parallel > 1:
        # No chunk is so large a share of the run that the other workers wait for it.
        size = min(size, -(-run_bytes // (_CHUNKS_A_WORKER * parallel * job.trial_bytes)))
    block = job.source.block_size(job.m)
    return max(1, size - size % block if size > block else size)


def _spans(trials: int, size: int, kept: dict[int, int]) -> Iterator[tuple[int, int]]:
    start, edges = 0, deque(sorted([*kept, trials]))
    while start < trials:
        while edges[0] <= start:
            edges.popleft()
        stop = kept.get(start, min(start + size, edges[0]))
        yield start, stop
        start = stop


def _run_chunk(job: Job, start: int, stop: int, device: torch.device) -> Arrays:
    with torch.no_grad():
        return job.measure(*job.source.draw(job.m, start, stop, device))


def run_jobs(jobs: Sequence[Job], options: RunOptions) -> Iterator[Chunk]:
    """Yield every chunk of every job, in order."""
    device = device_of(options)
    monitor = monitor_of(options)
    for job in jobs:
        require_memory(f"sizes: one trial at m = {job.m:,}", job.trial_bytes, device)
    keys, run_bytes = [job.key for job in jobs], sum(job.trials * job.trial_bytes for job in jobs)
    pending: deque[tuple[int, int, int, Future[Arrays] | None]] = deque()

    def finish_oldest() -> Chunk:
        index, start, stop, future = pending.popleft()
        arrays = monitor.recall(keys[index], start, stop) if future is None else future.result()
        if future is not None:
            monitor.keep(keys[index], start, stop, arrays)
        monitor.advance(stop - start, f"m = {jobs[index].m:,}")
        return Chunk(index, start, stop, arrays)

    with executor_for(device, options.get("workers"), options.get("scheduler")) as (executor, parallel):
        monitor.begin(sum(job.trials for job in jobs))
        for index, job in enumerate(jobs):
            kept = monitor.kept(keys[index])
            # A few chunks ahead keep every worker busy, unless that many would not fit in memory.
            fitting = free_memory(device) // job.trial_bytes
            ahead = 1 if parallel == 1 else 4 * parallel if fitting > parallel else max(1, fitting)
            for start, stop in _spans(job.trials, _chunk_size(job, device, parallel, run_bytes), kept):
                future = None if start in kept else executor.submit(_run_chunk, job, start, stop, device)
                pending.append((index, start, stop, future))
                while len(pending) >= ahead:
                    yield finish_oldest()
        while pending:
            yield finish_oldest()


def finished_jobs(jobs: Sequence[Job], options: RunOptions) -> Iterator[list[Chunk]]:
    """Yield each job's chunks together, in order."""
    chunks: list[Chunk] = []
    for chunk in run_jobs(jobs, options) if jobs else ():
        chunks.append(chunk)
        if chunk.stop == jobs[chunk.job].trials:
            yield chunks
            chunks = []
