"""The main memory that this process may still take, under a container's, Slurm's or `ulimit`'s limit."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

from pacexp._core.errors import InputError, require_int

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
#: Before a run, a distribution is checked on two samples of 256 examples.
_BYTES_PER_DIMENSION = 2 * 256 * 8


@cache
def _limited_groups(root: Path) -> list[tuple[str, Path, int]]:
    """The version, folder and limit of each control group around this process. Slurm limits an outer one."""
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
    """Some clusters enforce a job's megabytes by watching it, with no control group."""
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
    """In bytes."""
    limits = [*_left_by_groups(), *_left_by_slurm(), *_left_by_ulimit()]
    return max(0, min([psutil.virtual_memory().available, *limits]))


def require_room(what: str, needed: int, free: int) -> None:
    if needed > free:
        raise InputError(f"{what} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free")


def require_dim(value: object, least: int = 1) -> int:
    """A distribution's `dim` as an int, refused before anything of that size is built if it cannot fit."""
    dim = require_int("dim", value, least)
    require_room(f"dim: a sample in {dim:,} dimensions", dim * _BYTES_PER_DIMENSION, free_host_memory())
    return dim
