"""Decide whether a run may go on in the folder of an earlier attempt."""

import hashlib
import json
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pacexp._core.errors import InputError

#: Keys that say how a run is carried out, and may differ when it is resumed.
EXECUTION_KEYS = ("device", "workers", "scheduler", "resume")
#: Keys that change no number.
FREE_KEYS = (*EXECUTION_KEYS, "figures")


def slurm_task(arguments: Sequence[str]) -> str | None:
    """A name for this command in this Slurm job, which a requeue keeps."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    return f"{os.environ['SLURM_JOB_ID']}-{hashlib.sha256(ascii(list(arguments)).encode()).hexdigest()[:12]}"


def is_requeued() -> bool:
    return os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0")


def folder_before_requeue(arguments: Sequence[str], multirun: bool) -> Path | None:
    """Default folders are named by the time, so a requeued job has to look for the one that it began."""
    task = slurm_task(arguments)
    if task is None or not is_requeued():
        return None
    for path in sorted(Path().glob("multirun/*/*/**/run.json" if multirun else "outputs/*/*/run.json"))[::-1]:
        with suppress(OSError, ValueError):
            if json.loads(path.read_bytes()).get("slurm_task") == task:
                return Path(*path.parts[:3])
    return None


def _differences(before: Any, now: Any, written: Collection[str], key: str = "") -> Iterator[str]:
    """A later pacexp may have added keys, bounds and facts to conf/. Those count only if the user did."""
    if isinstance(before, dict) and isinstance(now, dict):
        for name in dict.fromkeys([*before, *now]):
            if (key or name not in FREE_KEYS) and (name in before or name in written):
                yield from _differences(before.get(name), now.get(name), written, f"{key}.{name}".lstrip("."))
    elif before != now:
        name = key.rpartition(".")[2]
        grown = isinstance(before, list) and isinstance(now, list) and all(each in now for each in before)
        if not (grown and name in ("bounds", "record") and name not in written):
            yield f"{key} was {before!r}, and is now {now!r}"


def resumed_config(
    folder: Path, record: dict[str, Any], config: dict[str, Any], written: Collection[str]
) -> dict[str, Any]:
    """The config that the run began with. `written` holds the words of the user's overrides and files."""
    # Through JSON, as the record went, so that keys are text.
    if differences := list(_differences(record["config"], json.loads(json.dumps(config)), written)):
        raise InputError(f"resume: the configuration differs from that of {folder}: {'; '.join(differences)}")
    return _without_additions(record["config"], config) | {key: config[key] for key in FREE_KEYS}


def _without_additions(before: Any, now: Any) -> Any:
    if not isinstance(before, dict) or not isinstance(now, dict):
        return before
    return {key: _without_additions(before[str(key)], now[key]) for key in now if str(key) in before}


def digests(files: dict[str, Path]) -> dict[str, str]:
    def digest(path: Path) -> str:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    return {name: digest(path) for name, path in files.items()}


def require_unchanged(record: dict[str, Any], files: dict[str, Path], now: dict[str, str]) -> None:
    """Trials from before and after an edit must not meet in one table."""
    if "user_files" not in record:
        if files and not record["finished"]:
            names = ", ".join(map(str, files.values()))
            _warn(f"this folder has no record of {names}; after an edit there, start a new run")
        return
    changed = {str(files[name]) for name in now if record["user_files"].get(name, now[name]) != now[name]}
    if changed and record["finished"]:
        _warn(f"{', '.join(sorted(changed))} changed after this run; these are the results from before")
    elif changed:
        raise InputError(
            f"resume: {', '.join(sorted(changed))} changed after the run began, so old and new trials "
            "would mix: start a new run, or undo the change"
        )


def _warn(message: str) -> None:
    print(f"pacexp: warning: {message}", file=sys.stderr)
