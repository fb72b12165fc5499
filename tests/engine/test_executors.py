import os
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass

import pandas as pd
import pytest
import torch

from pacexp import InputError, learning_curve
from pacexp._core.monitor import Monitor
from pacexp.bounds import bound
from pacexp.distributions import Distribution, TwoGaussians
from pacexp.engine.executors import WorkersLost, executor_for
from pacexp.learners import Logistic, SoftSVM


@pytest.fixture(scope="module")
def study():
    """A run with a user's own classes, which no worker could import."""

    sent = []

    @dataclass(frozen=True)
    class Shifted(Distribution):
        def __getstate__(self):
            sent.append(1)
            return {}

        def sample(self, m, batch=(), generator=None):
            y = torch.randint(2, (*batch, m), generator=generator)
            return torch.randn(*batch, m, 3, generator=generator) + y[..., None], y

    mine = bound(mode="HP", name="mine")(lambda empirical_risk, m: empirical_risk + 4 / m**0.5)

    def run(**options):
        sizes, bounds = [8, 16, 32, 64, 128, 256], [mine, "vc_classic"]
        sent.clear()
        result = learning_curve(
            Shifted(), Logistic(lam=0.01), sizes, 40, bounds=bounds, device="cpu", **options
        )
        # A distribution may hold a whole table, so it is packed once however many chunks there are.
        assert len(sent) == ("scheduler" in options or options.get("workers", 1) > 1)
        return result

    return run


def assert_same(result, other):
    pd.testing.assert_frame_equal(result.trials, other.trials, rtol=1e-4, atol=2e-4)
    assert result.audit["verdict"].tolist() == other.audit["verdict"].tolist()


def test_threads_equal_a_serial_run_and_leave_torchs_setting_alone(study):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        threaded = study()
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
    assert_same(threaded, study(workers=1))


def test_processes_equal_a_serial_run(study):
    assert_same(study(workers=2), study(workers=1))


def test_a_cluster_that_loses_a_worker_equals_a_serial_run(study):
    distributed = pytest.importorskip("distributed")
    settings = {
        "host": "127.0.0.1",
        "processes": True,
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": 50,
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        victim = cluster.workers[0].pid

        class KillsAWorker(Monitor):
            done = 0

            def advance(self, trials, label):
                if not self.done:
                    os.kill(victim, signal.SIGKILL)
                self.done += trials

        monitor = KillsAWorker()
        result = study(scheduler=cluster.scheduler_address, monitor=monitor)
        assert cluster.workers[0].pid != victim
        assert not [name for name in cluster.scheduler.worker_plugins if "pacexp" in name]
    assert monitor.done == 240
    assert_same(result, study(workers=1))


def test_a_killed_worker_process_is_named_and_the_next_run_gets_new_ones():
    cpu = torch.device("cpu")
    with pytest.raises(WorkersLost, match="was killed"), executor_for(cpu, 2, None) as (executor, _):
        executor.submit(signal.raise_signal, signal.SIGKILL).result()
    with executor_for(cpu, 2, None) as (executor, _):
        assert executor.submit(abs, -1).result() == 1


CLUSTER_IN_ONE_PROCESS = """
import distributed
local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
local["scheduler_kwargs"] = {"dashboard": False}
cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local)
input(cluster.scheduler_address + "\\n")
"""


def test_a_lost_scheduler_is_named_and_an_error_of_the_work_is_not_blamed_on_it():
    pytest.importorskip("distributed")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER_IN_ONE_PROCESS], **pipes) as cluster:
        place = torch.device("cpu"), None, cluster.stdout.readline().strip()
        with pytest.raises(ZeroDivisionError), executor_for(*place) as (executor, _):
            executor.submit(divmod, 1, 0).result()
        with pytest.raises(WorkersLost, match="was lost"), executor_for(*place) as (executor, _):
            first, second = executor.submit(abs, -1), executor.submit(abs, -2)
            assert first.result(timeout=60) == 1
            cluster.kill()
            cluster.wait()
            second.result(timeout=60)


def test_a_cluster_without_workers_says_that_the_run_is_waiting(capsys, monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    local["scheduler_kwargs"] = {"dashboard": False}
    wait = distributed.Client.wait_for_workers
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **local) as cluster:

        def joined_late(client, count):
            assert "waiting for a worker" in capsys.readouterr().err
            cluster.scale(1)
            wait(client, count, timeout=60)

        monkeypatch.setattr(distributed.Client, "wait_for_workers", joined_late)
        with executor_for(torch.device("cpu"), None, cluster.scheduler_address) as (executor, _):
            assert executor.submit(abs, -1).result(timeout=60) == 1


def test_an_unreachable_scheduler_is_named(study):
    pytest.importorskip("distributed")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"):
            study(scheduler=address)


def run_on(device):
    return learning_curve(TwoGaussians(dim=2), SoftSVM(lam=0.5), [12], 3, device=device)


def assert_close_to_cpu(result):
    cpu = run_on("cpu")
    assert result.audit["verdict"].tolist() == cpu.audit["verdict"].tolist()
    for column in ("hinge/test_risk", "hinge/empirical_risk", "zero_one/test_risk"):
        assert result.trials[column].tolist() == pytest.approx(cpu.trials[column].tolist(), abs=0.02)


def test_a_whole_run_leaves_no_tensor_on_the_cpu(lazy_device):
    assert_close_to_cpu(run_on("lazy"))


@pytest.mark.cuda
def test_a_whole_run_on_cuda_agrees_with_the_cpu():
    assert_close_to_cpu(run_on("cuda"))
