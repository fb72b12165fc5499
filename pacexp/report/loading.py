"""Open a run folder, a sweep's folder or a list of runs as one `Result`."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from pacexp._core.errors import InputError
from pacexp.report.joining import Job, join_runs
from pacexp.report.result import Result
from pacexp.store.folder import read_run

#: A job of a sweep that fails leaves its message in this file.
ERROR_FILE = "error.txt"
_PLAN_FILE = "multirun.yaml"


def load(folder: str | Path | Iterable[str | Path | Result]) -> Result:
    """Read a run folder. That of an interrupted run gives what was done, with `finished` False.

    A sweep's folder, or a list of run folders or results, is joined into one result. Each setting
    in which the runs differ becomes a column, named as `sweep=` names it. `tables["runs"]` lists
    the runs, with the `status` of each, and `finished` says whether all of them did.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     load(Result(notes=["Nothing to report."]).save(folder)).notes
    ['Nothing to report.']
    """
    if not isinstance(folder, str | os.PathLike):
        return join_runs(_listed_jobs(folder))
    path = Path(folder).expanduser()
    if not (path / "run.json").exists() and (jobs := _jobs_in(path)):
        return join_runs(jobs)
    return Result(**vars(read_run(path)))


def _listed_jobs(sources: Any) -> list[Job]:
    sources = list(sources) if isinstance(sources, Iterable) else []
    if not sources or not all(isinstance(each, str | os.PathLike | Result) for each in sources):
        raise InputError("load takes a folder, or a list of one or more folders or results")
    paths = [Path(each).expanduser().resolve() for each in sources if not isinstance(each, Result)]
    if len(set(paths)) < len(paths):
        raise InputError(f"load: {next(path for path in paths if paths.count(path) > 1)} is listed twice")
    common = Path(os.path.commonpath([path.parent for path in paths])) if paths else Path()
    jobs, remaining = [], iter(paths)
    for position, source in enumerate(sources):
        if isinstance(source, Result):
            jobs.append(Job(str(position), source))
            continue
        path = next(remaining)
        name = path.relative_to(common).as_posix()
        inner = [] if (path / "run.json").exists() else _jobs_in(path, f"{name}/")
        if not inner and not any((path / file).exists() for file in ("run.json", ERROR_FILE)):
            raise InputError(f"{source} is not a run folder: it has no run.json")
        jobs += inner or [_job(path, name)]
    return jobs


def _job(path: Path, name: str, overrides: dict[str, Any] | None = None) -> Job:
    error = (path / ERROR_FILE).read_text("utf-8", "replace").strip() if (path / ERROR_FILE).exists() else ""
    if not (path / "run.json").exists():
        typed = " ".join(f"{key}={value}" for key, value in (overrides or {}).items())
        detail = error or f"no results for {typed or 'it'}: it was refused, or has not started"
        return Job(name, None, "failed" if error else "missing", detail, overrides or {})
    try:
        result = Result(**vars(read_run(path)))
    except InputError as damage:
        return Job(name, None, "damaged", str(damage), overrides or {})
    if result.finished:
        return Job(name, result)
    advice = f"the tables hold the trials that were done, and resume={path} does the rest"
    return Job(name, result, "failed" if error else "unfinished", error or advice)


def _jobs_in(folder: Path, prefix: str = "") -> list[Job]:
    """The runs in a folder, in the order of their jobs, and the planned jobs that left none."""
    swept = (folder / _PLAN_FILE).exists()
    # A swept path puts slashes in a job's name.
    found = {
        path.parent
        for name in ("run.json", ERROR_FILE)
        for path in folder.glob(f"{'**' if swept else '*'}/{name}")
    }
    names = [path.relative_to(folder).as_posix() for path in found - {folder}]
    planned = _planned(folder / _PLAN_FILE) if swept else []

    def number(name: str) -> int:
        return int(digits[0]) if (digits := re.match(r"\d+", name)) else -1

    names += [str(index) for index in set(range(len(planned))) - set(map(number, names))]
    overrides = dict(enumerate(planned))
    ordered = sorted(names, key=lambda name: (number(name), name))
    return [_job(folder / name, prefix + name, overrides.get(number(name))) for name in ordered]


def _planned(plan: Path) -> list[dict[str, Any]]:
    """The swept overrides of each job, if the jobs' folders begin with their numbers."""
    from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    # Another sweeper, or a glob(), has jobs that only Hydra itself can list.
    with suppress(HydraException, yaml.YAMLError, KeyError, TypeError):
        hydra, parser = yaml.safe_load(plan.read_bytes())["hydra"], OverridesParser.create()
        numbered = hydra["sweep"]["subdir"].startswith("${hydra.job.num}")
        if numbered and hydra["sweeper"]["_target_"].endswith("BasicSweeper"):
            typed = [f"{key}={value}" for key, value in (hydra["sweeper"]["params"] or {}).items()]
            parsed = parser.parse_overrides(typed + hydra["overrides"]["task"])
            swept = [each for each in parsed if each.is_sweep_override()]
            jobs = [parser.parse_overrides(job) for job in BasicSweeper.split_arguments(swept, None)[0]]
            return [{each.key_or_group: each.value() for each in job} for job in jobs]
    return []
