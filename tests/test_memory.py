import psutil
import pytest

from pacexp import InputError, learning_curve
from pacexp._core import memory
from pacexp.distributions import TwoGaussians
from pacexp.learners import Logistic

MB = 2**20
CONTAINER = {
    "proc/self/cgroup": "0::/\n",
    "sys/fs/cgroup/memory.max": 500 * MB,
    "sys/fs/cgroup/memory.current": 450 * MB,
    "sys/fs/cgroup/memory.stat": f"anon {400 * MB}\nactive_file {20 * MB}\ninactive_file {30 * MB}\n",
}
SLURM_STEP = {
    "proc/self/cgroup": "0::/slurm/job_7/step_0\n",
    "sys/fs/cgroup/slurm/job_7/step_0/memory.max": "max\n",
    "sys/fs/cgroup/slurm/job_7/memory.max": 300 * MB,
    "sys/fs/cgroup/slurm/job_7/memory.current": 200 * MB,
    "sys/fs/cgroup/slurm/job_7/memory.stat": "anon 1\n",
}
# A container mounts its own group at the top, under another name than the host's.
OLD_CONTAINER = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/ab\n4:memory:/docker/ab\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 500 * MB,
    "sys/fs/cgroup/memory/memory.usage_in_bytes": 440 * MB,
    "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {40 * MB}\n",
}


@pytest.mark.parametrize("files", [CONTAINER, SLURM_STEP, OLD_CONTAINER])
def test_a_control_groups_limit_refuses_a_run_that_the_host_has_room_for(files, tmp_path, monkeypatch):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    assert memory.free_host_memory() == 100 * MB
    with pytest.raises(InputError, match=r"and 0\.1 GB is free"):
        learning_curve(TwoGaussians(), Logistic(), [5_000_000], 1)


@pytest.mark.parametrize("name", ["SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"])
def test_slurms_megabytes_are_a_limit(name, monkeypatch):
    allowed = psutil.Process().memory_info().rss // MB + 100
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    monkeypatch.setenv(name, str(allowed if name.endswith("NODE") else allowed // 4))
    assert memory.free_host_memory() == pytest.approx(100 * MB, rel=0.2)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces these")
@pytest.mark.parametrize(("name", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_what_ulimit_leaves_is_what_can_be_had(name, used):
    process, kind = psutil.Process(), getattr(psutil, name)
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), used) + 500 * MB, before[1]))
    try:
        free = memory.free_host_memory()
        assert len(bytes(int(0.8 * free))) > 300 * MB
        with pytest.raises(MemoryError):
            bytes(2 * free)
    finally:
        process.rlimit(kind, before)


def test_a_dimension_too_large_to_sample_is_refused():
    assert TwoGaussians(dim=1e3).dim == 1000
    with pytest.raises(InputError, match="dim: a sample in 1,000,000,000,000 dimensions needs"):
        TwoGaussians(dim=1e12)
