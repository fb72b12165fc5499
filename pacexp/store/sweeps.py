"""Read the runs of a sweep's folder, including the jobs that failed or never started."""

import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from pacexp._core.errors import InputError
from pacexp.store.data import ResultData
from pacexp.store.folder import read_run
from pacexp.store.locks import is_being_written
from pacexp.store.names import ERROR_FILE, SWEEP_FILE, is_sweep, job_number


@dataclass(frozen=True)
class RunOutcome:
    """Says what became of one run of several. One without a `result` has its planned `overrides`."""

    name: str
    result: ResultData | None
    status: str = "finished"
    detail: str = ""
    overrides: Mapping[str, Any] = field(default_factory=dict)


def read_outcome(path: Path, name: str, overrides: Mapping[str, Any], sweeping: bool = False) -> RunOutcome:
    """Read one run's folder, and report any failure in the outcome instead of raising it.

    `sweeping` says that the run's sweep is still going.
    """
    error = (path / ERROR_FILE).read_text("utf-8", "replace").strip() if (path / ERROR_FILE).exists() else ""
    if not (path / "run.json").exists():
        typed = " ".join(f"{key}={value}" for key, value in overrides.items())
        if sweeping and not error:
            return RunOutcome(name, None, "queued", f"the sweep has not reached {typed or 'it'}", overrides)
        detail = error or f"no results for {typed or 'it'}: it was refused, or has not started"
        return RunOutcome(name, None, "failed" if error else "missing", detail, overrides)
    try:
        result = read_run(path)
    except InputError as damage:
        return RunOutcome(name, None, "damaged", str(damage), overrides)
    if result.finished:
        return RunOutcome(name, result)
    if is_being_written(path):
        return RunOutcome(name, result, "running", "the tables hold the trials that are done")
    advice = f"the tables hold the trials that were done, and resume={path} does the rest"
    return RunOutcome(name, result, "failed" if error else "unfinished", error or advice)


def read_sweep(folder: Path, prefix: str = "") -> list[RunOutcome]:
    """Return the outcome of each run in a folder, in the sweep's order, with `prefix` before its name."""
    swept = is_sweep(folder)
    # In older sweeps, a swept path put slashes in a run's name.
    pattern = "**" if swept else "*"
    found = {path.parent for name in ("run.json", ERROR_FILE) for path in folder.glob(f"{pattern}/{name}")}
    names = [path.relative_to(folder).as_posix() for path in found - {folder}]
    planned = dict(enumerate(planned_overrides(folder) if swept else []))
    names += [str(index) for index in set(planned) - set(map(job_number, names))]
    sweeping = is_being_written(folder)
    return [
        read_outcome(folder / name, prefix + name, planned.get(job_number(name), {}), sweeping)
        for name in sorted(names, key=lambda name: (job_number(name), name))
    ]


def planned_overrides(sweep: Path) -> list[dict[str, Any]]:
    """Return the swept values of each run in multirun.yaml, if the runs' folders begin with their numbers."""
    # Hydra is slow to load, and a single run does not need it.
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    # Only Hydra itself can list the runs of another sweeper, or of a glob().
    with suppress(HydraException, yaml.YAMLError, KeyError, TypeError):
        hydra, parser = yaml.safe_load((sweep / SWEEP_FILE).read_bytes())["hydra"], OverridesParser.create()
        numbered = hydra["sweep"]["subdir"].startswith("${hydra.job.num}")
        if numbered and hydra["sweeper"]["_target_"].endswith("BasicSweeper"):
            in_config = [f"{key}={value}" for key, value in (hydra["sweeper"]["params"] or {}).items()]
            # A key's last override counts, in the place of its first.
            last = {
                each.get_key_element(): each
                for each in parser.parse_overrides(in_config + hydra["overrides"]["task"])
            }
            axes = [
                [parser.parse_override(f"{key}={value}") for value in each.sweep_string_iterator()]
                for key, each in last.items()
                if each.is_sweep_override()
            ]
            return [{each.key_or_group: each.value() for each in run} for run in itertools.product(*axes)]
    return []
