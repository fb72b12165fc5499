"""The main memory that this process may still take, under a container's, Slurm's or `ulimit`'s limit."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

from pacexp._core.errors import InputError

#: For each version of control groups: its folder, the files of its limit and its use, and the entries of
#: memory.stat that count cached files, which the kernel gives back.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
_ROOT = Path("/")


@cache
def _limited_groups(root: Path) -> list[tuple[str, Path, int]]:
    """List the version, folder and limit of each control group around this process.

    psutil reports only the host's memory, and Slurm puts its limit on an outer group.
    """
    membership, groups = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, inner = line.split(":", 2)
        for version in _CGROUPS.keys() & controllers.split(","):
            mount, limit_file, *_ = _CGROUPS[version]
            for group in (Path(inner), *Path(inner).parents):
                path = root / mount / group.relative_to("/") / limit_file
                limit = path.read_text().strip() if os.access(path, os.R_OK) else "max"
                if limit != "max" and int(limit) < psutil.virtual_memory().total:
                    groups.append((version, path.parent, int(limit)))
    return groups


def _left_by_groups() -> Iterator[int]:
    for version, folder, limit in _limited_groups(_ROOT):
        *_, usage_file, cached = _CGROUPS[version]
        counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        yield limit - int((folder / usage_file).read_text()) + sum(int(counts.get(key, 0)) for key in cached)


def _left_by_slurm() -> Iterator[int]:
    """Yield what Slurm still allows, for clusters that enforce their limit without a control group."""
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or per_cpu:
        yield megabytes * 2**20 - psutil.Process().memory_info().rss


def _left_by_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        import resource

        for kind, used in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - getattr(psutil.Process().memory_info(), used)


def free_host_memory() -> int:
    """Return the bytes that this process may still allocate under the tightest of its limits."""
    limits = [*_left_by_groups(), *_left_by_slurm(), *_left_by_ulimit()]
    return max(0, min([psutil.virtual_memory().available, *limits]))


def require_room(what: str, needed: int, free: int) -> None:
    if needed > free:
        raise InputError(f"{what} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free")
