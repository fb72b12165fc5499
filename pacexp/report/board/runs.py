"""Find the runs and sweeps under TensorBoard's log folder. Nothing else is ever opened."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pacexp.store.locks import is_being_written
from pacexp.store.names import PROGRESS_FILE, is_sweep, short_name

#: Deep enough for multirun/DATE/TIME/JOB in a project's folder, without walking all of other people's logs.
_DEPTH = 5


@dataclass(frozen=True)
class Run:
    folder: Path
    overrides: dict[str, Any] = field(compare=False)
    written: int
    finished: bool
    running: bool

    @property
    def progress(self) -> dict[str, Any]:
        """Return the trials that are `done`, their `total` and a `label`, once the run has counted any."""
        with suppress(OSError, ValueError):
            return json.loads((self.folder / PROGRESS_FILE).read_bytes())
        return {}


@dataclass(frozen=True)
class Entry:
    """Names a run or a sweep in the tab's menu. Two are equal until the folder has more to show."""

    folder: Path
    label: str
    runs: tuple[Run, ...]
    running: bool
    #: When a sweep's folder last changed, which is all that a job that is refused changes.
    written: int = 0


def _run_in(folder: Path) -> Run | None:
    """Return the run in a folder, if it has one. Other tools write a run.json too, so the content decides."""
    path = folder / "run.json"
    try:
        written, record = path.stat().st_mtime_ns, json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    if not (isinstance(record, dict) and {"format_version", "finished", "contents"} <= record.keys()):
        return None
    overrides, finished = record.get("command", {}).get("overrides", {}), bool(record["finished"])
    return Run(folder, overrides, written, finished, not finished and is_being_written(folder))


def root_of(logdir: str) -> Path:
    """Return the log folder, or the folder of the run or sweep whose events it holds."""
    folder = Path(logdir).resolve()
    owned = folder.name == "tensorboard" and (_run_in(folder.parent) or is_sweep(folder.parent))
    return folder.parent if owned else folder


def runs_under(root: Path) -> Iterator[Run]:
    """Yield the runs under a folder. Links to folders are not followed, since they may lead anywhere."""
    for parent, children, files in os.walk(root):
        folder = Path(parent)
        run = _run_in(folder) if "run.json" in files else None
        if run:
            yield run
        deeper = not run and len(folder.relative_to(root).parts) < _DEPTH
        visible = [name for name in children if deeper and not name.startswith(".")]
        # Job 10 comes after job 9.
        children[:] = sorted(visible, key=lambda name: (len(name.partition("_")[0]), name))


def _label(name: str, run: Run, beside: list[Run]) -> str:
    """Add the run's overrides to its name, except those that all the runs `beside` it share."""
    typed = [
        f"{key}={value}"
        for key, value in run.overrides.items()
        if len(beside) == 1 or any(other.overrides.get(key) != value for other in beside)
    ]
    state = "" if run.finished else " (running)" if run.running else " (stopped)"
    return f"{name}{state}: {' '.join(typed)}" if typed else name + state


def entries(root: Path) -> dict[str, Entry]:
    """Return the menu's entries by their paths, the latest first and each sweep ahead of its jobs."""
    groups: dict[Path, list[Run]] = defaultdict(list)
    for run in runs_under(root):
        sweeps = (each for each in run.folder.parents if each.is_relative_to(root) and is_sweep(each))
        groups[next(sweeps, run.folder)].append(run)
    found = []
    for folder, runs in sorted(groups.items(), key=lambda group: -max(run.written for run in group[1])):
        # The menu cuts a label short, so the name that the run's cards have comes before the path.
        name = short_name(folder)
        path = "" if folder == root else f" · {folder.relative_to(root).as_posix()}"
        if folder == runs[0].folder:
            found.append(Entry(folder, _label(name, runs[0], runs) + path, tuple(runs), runs[0].running))
            continue
        running = is_being_written(folder) or any(run.running for run in runs)
        label = f"{name}{' (running)' if running else ''}: the whole sweep{path}"
        found.append(Entry(folder, label, tuple(runs), running, folder.stat().st_mtime_ns))
        for run in runs:
            job = run.folder.relative_to(folder).parts[0].partition("_")[0]
            found.append(Entry(run.folder, _label(f"– job {job}", run, runs), (run,), run.running))
    return {entry.folder.relative_to(root).as_posix(): entry for entry in found}
