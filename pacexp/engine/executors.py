"""The executors that run chunks: threads, local processes or a Dask cluster."""

import functools
import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from pacexp._core.errors import InputError, require_int

_CONNECT_SECONDS = 4
# Finding the loaded libraries takes milliseconds, so it is done once.
_native_pools = functools.cache(ThreadpoolController)


class WorkersLost(ConnectionError):
    """A worker process or the scheduler went away. The chunks that had finished can be resumed."""


class _Inline(Executor):
    """Runs each call at once in the caller's thread, where profilers and debuggers see it."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*arguments, **keywords))
        return future


class _OnCluster(Executor):
    """Hands out Dask's own futures. Those of `Client.get_executor` wait forever on a lost scheduler."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return self._client.submit(function, *arguments, pure=False, **keywords)


@contextmanager
def _threads(count: int) -> Iterator[tuple[Executor, int]]:
    # Whole chunks share the cores better than the small operations inside them do.
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(count)
    try:
        # NumPy's own threads would spin on the cores that the chunks need.
        with _native_pools().limit(limits=1, user_api="blas"):
            yield pool, count
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        torch.set_num_threads(count)


@contextmanager
def _drawing_thread() -> Iterator[tuple[Executor, int]]:
    pool = ThreadPoolExecutor(1)
    try:
        yield pool, 1
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _processes(count: int) -> Iterator[tuple[Executor, int]]:
    # loky sends classes defined in a script or notebook by value, and keeps its workers between runs.
    from joblib.externals.loky import get_reusable_executor

    single_threaded = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    pool = get_reusable_executor(max_workers=count, env=single_threaded)
    try:
        yield pool, count
    except KeyboardInterrupt:
        pool.shutdown(wait=False, kill_workers=True)
        raise
    except BrokenExecutor as error:
        raise WorkersLost("a worker process was killed, perhaps for lack of memory") from error


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
        from distributed.utils import silence_logging_cmgr
    except ImportError as error:
        raise InputError('scheduler needs Dask: install the extra, pip install ".[dask]"') from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"scheduler: no Dask scheduler answers at {address} (as tcp://host:port)") from error
    with client:
        try:
            if not client.nthreads():
                print(f"pacexp: waiting for a worker to join the Dask cluster at {address}", file=sys.stderr)
                client.wait_for_workers(1)
            yield _OnCluster(client), max(2, sum(client.nthreads().values()))
        except KilledWorker as error:
            raise WorkersLost("one chunk killed several Dask workers, perhaps for lack of memory") from error
        except Exception as error:
            # Dask's error depends on what the client was doing at the time.
            if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
                with silence_logging_cmgr(logging.CRITICAL):
                    client.close()
                raise WorkersLost(f"the Dask scheduler at {address} was lost") from error
            raise


@contextmanager
def executor_for(
    device: torch.device, workers: int | None, scheduler: str | None
) -> Iterator[tuple[Executor, int]]:
    """Yield an executor and how many chunks it runs at once. Beside a GPU, its one thread draws samples."""
    if scheduler is not None and workers is not None:
        raise InputError("give workers (local processes) or scheduler (a Dask cluster), not both")
    if scheduler is not None:
        context = _cluster(scheduler)
    elif workers is not None and require_int("workers", workers) > 1:
        context = _processes(int(workers))
    elif workers is None and device.type == "cpu" and torch.get_num_threads() > 1:
        context = _threads(torch.get_num_threads())
    elif workers is None and device.type != "cpu":
        context = _drawing_thread()
    else:
        yield _Inline(), 1
        return
    with context as running:
        yield running
