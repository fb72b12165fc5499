"""The executors that run chunks: threads, local processes or a Dask cluster."""

import functools
import logging
import multiprocessing
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from threadpoolctl import ThreadpoolController

from pacexp._core.errors import InputError, require_int
from pacexp.engine.devices import gpus_for_workers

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


class _Sharing(Executor):
    """Runs calls on workers that already hold the `shared` objects, which they get from `load()`.

    If a call's first argument is one of those, only its position travels.
    """

    def __init__(self, executor: Executor, shared: Sequence[Any], load: Callable[[], Sequence[Any]]) -> None:
        self._executor, self._load = executor, load
        self._positions = {id(each): position for position, each in enumerate(shared)}

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        if arguments and (position := self._positions.get(id(arguments[0]))) is not None:
            function = functools.partial(_call_on_shared, function, self._load, position)
            arguments = arguments[1:]
        return self._executor.submit(function, *arguments, **keywords)


def _call_on_shared(
    function: Callable[..., Any], load: Callable[[], Sequence[Any]], position: int, *rest: Any, **named: Any
) -> Any:
    return function(load()[position], *rest, **named)


@functools.lru_cache(maxsize=1)
def _load_from_file(path: Path) -> Sequence[Any]:
    return pickle.loads(path.read_bytes())


def _load_from_plugin(name: str) -> Sequence[Any]:
    from distributed import get_worker

    # Loading waits for a task, so that a module which the worker lacks is that task's error.
    plugin: Any = get_worker().plugins[name]
    if plugin.shared is None:
        plugin.shared = pickle.loads(plugin.pickled)
    return plugin.shared


@contextmanager
def _sent_to_cluster(client: Any, shared: Sequence[Any]) -> Iterator[Callable[[], Sequence[Any]]]:
    """Give the objects to every Dask worker for the length of the block, and yield the way to load them.

    Unlike scattered data, a plugin also reaches the workers that join or restart later.
    """
    from distributed import WorkerPlugin

    class Shared(WorkerPlugin):
        def __init__(self, pickled: bytes) -> None:
            self.pickled, self.shared = pickled, None

    name = f"pacexp-{uuid.uuid4().hex}"
    client.register_plugin(Shared(cloudpickle.dumps(shared)), name=name)
    try:
        yield functools.partial(_load_from_plugin, name)
    finally:
        if client.status == "running":
            with suppress(OSError):  # A lost scheduler or worker holds nothing to remove.
                client.unregister_worker_plugin(name)


def _take_gpu(gpus: Sequence[int]) -> None:
    """Give this worker process one of the GPUs in turn. Workers are numbered in the order that they start."""
    number = int(multiprocessing.current_process().name.rpartition("-")[2].rpartition(":")[2])
    torch.cuda.set_device(gpus[(number - 1) % len(gpus)])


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
def _processes(count: int, gpus: Sequence[int], shared: Sequence[Any]) -> Iterator[tuple[Executor, int]]:
    # loky sends classes defined in a script or notebook by value, and keeps its workers between runs.
    from joblib.externals.loky import get_reusable_executor

    single_threaded = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    on_start = {"initializer": _take_gpu, "initargs": (gpus,)} if gpus else {}
    pool = get_reusable_executor(max_workers=count, env=single_threaded, **on_start)
    try:
        with tempfile.TemporaryDirectory(prefix="pacexp-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, "shared.pickle")
            path.write_bytes(cloudpickle.dumps(shared))
            yield _Sharing(pool, shared, functools.partial(_load_from_file, path)), count
    except KeyboardInterrupt:
        pool.shutdown(wait=False, kill_workers=True)
        raise
    except BrokenExecutor as error:
        raise WorkersLost("a worker process was killed, perhaps for lack of memory") from error


@contextmanager
def _cluster(address: str, shared: Sequence[Any]) -> Iterator[tuple[Executor, int]]:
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
            with _sent_to_cluster(client, shared) as load:
                yield _Sharing(_OnCluster(client), shared, load), max(2, sum(client.nthreads().values()))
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
    device: torch.device, workers: int | None, scheduler: str | None, shared: Sequence[Any] = ()
) -> Iterator[tuple[Executor, int]]:
    """Yield an executor and how many chunks it runs at once. Beside a GPU, its one thread draws samples.

    The `shared` objects, which may hold whole tables, go to each worker once and not with every call.
    """
    if scheduler is not None and workers is not None:
        raise InputError("give workers (local processes) or scheduler (a Dask cluster), not both")
    if scheduler is not None:
        context = _cluster(scheduler, shared)
    elif workers is not None and require_int("workers", workers) > 1:
        context = _processes(int(workers), gpus_for_workers(device), shared)
    elif workers is None and device.type == "cpu" and torch.get_num_threads() > 1:
        context = _threads(torch.get_num_threads())
    elif workers is None and device.type != "cpu":
        context = _drawing_thread()
    else:
        yield _Inline(), 1
        return
    with context as running:
        yield running
