"""Open a run folder, a sweep's folder or a list of runs as one `Result`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pacexp._core.errors import InputError
from pacexp.report.joining import join_runs
from pacexp.report.result import Result
from pacexp.store.folder import read_run
from pacexp.store.names import ERROR_FILE
from pacexp.store.sweeps import RunOutcome, read_outcome, read_sweep


def load(folder: str | Path | Iterable[str | Path | Result]) -> Result:
    """Open a run folder as a `Result`, without recomputing anything.

    An interrupted run gives the trials that it had done, and its `finished` is False.

    A sweep's folder, or a list of run folders or results, is joined into one result. Each setting in which
    the runs differ becomes a column, such as `lam` or `seed`. `tables["runs"]` lists the runs with the
    `status` of each, and `finished` is True only if all of them finished.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     load(Result(notes=["Nothing to report."]).save(folder)).notes
    ['Nothing to report.']
    """
    if not isinstance(folder, str | os.PathLike):
        return join_runs(_read_listed(folder))
    path = Path(folder).expanduser()
    if not (path / "run.json").exists() and (outcomes := read_sweep(path)):
        return join_runs(outcomes)
    return Result(**vars(read_run(path)))


def _read_listed(sources: Any) -> list[RunOutcome]:
    sources = list(sources) if isinstance(sources, Iterable) else []
    if not sources or not all(isinstance(each, str | os.PathLike | Result) for each in sources):
        raise InputError("load takes a folder, or a list of one or more folders or results")
    paths = [Path(each).expanduser().resolve() for each in sources if not isinstance(each, Result)]
    if len(set(paths)) < len(paths):
        raise InputError(f"load: {next(path for path in paths if paths.count(path) > 1)} is listed twice")
    common = Path(os.path.commonpath([path.parent for path in paths])) if paths else Path()
    outcomes, remaining = [], iter(paths)
    for position, source in enumerate(sources):
        if isinstance(source, Result):
            outcomes.append(RunOutcome(str(position), source))
            continue
        path = next(remaining)
        name = path.relative_to(common).as_posix()
        inner = [] if (path / "run.json").exists() else read_sweep(path, f"{name}/")
        if not inner and not any((path / file).exists() for file in ("run.json", ERROR_FILE)):
            raise InputError(f"{source} is not a run folder: it has no run.json")
        outcomes += inner or [read_outcome(path, name, {})]
    return outcomes
