"""Find the runs and sweeps under TensorBoard's log folder. Nothing else is ever opened."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

#: Deep enough for multirun/DATE/TIME/JOB in a project's folder, without walking all of other people's logs.
_DEPTH = 5


@dataclass(frozen=True)
class Entry:
    """Names a run or a sweep in the tab's menu.

    The times in `written` change whenever there is more to show.
    """

    folder: Path
    label: str
    written: tuple[int, ...]


@dataclass(frozen=True)
class Run:
    folder: Path
    overrides: dict[str, Any]
    written: int


def _run_in(folder: Path) -> Run | None:
    """Return the run in a folder, if it has one. Other tools write a run.json too, so the content decides."""
    path = folder / "run.json"
    try:
        written, record = path.stat().st_mtime_ns, json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    if not (isinstance(record, dict) and {"format_version", "finished", "contents"} <= record.keys()):
        return None
    return Run(folder, record.get("command", {}).get("overrides", {}), written)


def _is_sweep(folder: Path) -> bool:
    return (folder / "multirun.yaml").is_file()


def root_of(logdir: str) -> Path:
    """Return the log folder, or the folder of the run or sweep whose events it holds."""
    folder = Path(logdir).resolve()
    owned = folder.name == "tensorboard" and (_run_in(folder.parent) or _is_sweep(folder.parent))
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
    return f"{name}: {' '.join(typed)}" if typed else name


def entries(root: Path) -> dict[str, Entry]:
    """Return the menu's entries by their paths, the latest first and each sweep ahead of its jobs."""
    groups: dict[Path, list[Run]] = defaultdict(list)
    for run in runs_under(root):
        sweeps = (each for each in run.folder.parents if each.is_relative_to(root) and _is_sweep(each))
        groups[next(sweeps, run.folder)].append(run)
    found = []
    for folder, runs in sorted(groups.items(), key=lambda group: -max(run.written for run in group[1])):
        name = root.name if folder == root else folder.relative_to(root).as_posix()
        if folder == runs[0].folder:
            found.append(Entry(folder, _label(name, runs[0], runs), (runs[0].written,)))
            continue
        # A job that fails before its first record changes only the sweep's folder.
        written = (folder.stat().st_mtime_ns, *(run.written for run in runs))
        found.append(Entry(folder, f"{name}: the whole sweep", written))
        for run in runs:
            job = run.folder.relative_to(folder).parts[0].partition("_")[0]
            found.append(Entry(run.folder, _label(f"– job {job}", run, runs), (run.written,)))
    return {entry.folder.relative_to(root).as_posix(): entry for entry in found}
