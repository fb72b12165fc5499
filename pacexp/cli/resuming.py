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
from pacexp.store.moved_names import current_name

#: Keys that say how a run is carried out, and may differ when it is resumed.
EXECUTION_KEYS = ("device", "workers", "scheduler", "resume")
#: Keys that change no number.
FREE_KEYS = (*EXECUTION_KEYS, "figures")


def slurm_task(arguments: Sequence[str]) -> str | None:
    """Return a name for this command in this Slurm job, which a requeue keeps, or None outside Slurm."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    return f"{os.environ['SLURM_JOB_ID']}-{hashlib.sha256(ascii(list(arguments)).encode()).hexdigest()[:12]}"


def is_requeued() -> bool:
    return os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0")


def folder_before_requeue(arguments: Sequence[str], multirun: bool) -> Path | None:
    """Find the folder that a requeued job began, since a default folder is named by the time."""
    task = slurm_task(arguments)
    if task is None or not is_requeued():
        return None
    for path in sorted(Path().glob("multirun/*/*/**/run.json" if multirun else "outputs/*/*/run.json"))[::-1]:
        with suppress(OSError, ValueError):
            if json.loads(path.read_bytes()).get("slurm_task") == task:
                return Path(*path.parts[:3])
    return None


def _with_current_names(node: Any) -> Any:
    """Return a config in which every dotted name of pacexp's is today's."""
    if isinstance(node, dict):
        return {key: _with_current_names(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_current_names(value) for value in node]
    return current_name(node) if isinstance(node, str) else node


def _differences(before: Any, now: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the full key, the old value and the new value of each setting that differs."""
    if isinstance(before, dict) and isinstance(now, dict):
        for name in dict.fromkeys([*before, *now]):
            if key or name not in FREE_KEYS:
                yield from _differences(before.get(name), now.get(name), f"{key}.{name}".lstrip("."))
    elif before != now:
        yield key, before, now


def resumed_config(
    folder: Path, record: dict[str, Any], config: dict[str, Any], written: Collection[str]
) -> dict[str, Any]:
    """Return the config that the run began with, or refuse if the user has changed it.

    `config` is composed from today's files, and `written` holds the words of the user's overrides and files.
    """
    from pacexp.store.folder import is_from_another_version  # pandas is slow to load.

    stored, config = _with_current_names(record["config"]), _with_current_names(config)
    upgraded = is_from_another_version(record)

    def is_users_change(key: str, before: Any) -> bool:
        # Another version of pacexp has other defaults and further keys, which the stored config overrules.
        name = key.rpartition(".")[2]
        return name in written or name == "_target_" or not (upgraded or before is None)

    # The record went through JSON, which makes every key text.
    changes = [
        f"{key} was {before!r}, and is now {now!r}"
        for key, before, now in _differences(stored, json.loads(json.dumps(config)))
        if is_users_change(key, before)
    ]
    if changes:
        raise InputError(f"resume: the configuration differs from that of {folder}: {'; '.join(changes)}")
    if upgraded and not record["finished"]:
        _warn("another version of pacexp began this run, so all its trials are computed again")
    return _stored_values(stored, config) | {key: config[key] for key in FREE_KEYS}


def _stored_values(stored: Any, config: Any) -> Any:
    """Return the stored value of each key that both configs have."""
    if not isinstance(stored, dict) or not isinstance(config, dict):
        return stored
    return {key: _stored_values(stored[str(key)], config[key]) for key in config if str(key) in stored}


def digests(files: dict[str, Path]) -> dict[str, str]:
    def digest(path: Path) -> str:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    return {name: digest(path) for name, path in files.items()}


def require_unchanged(record: dict[str, Any], files: dict[str, Path], now: dict[str, str]) -> None:
    """Refuse to go on if a file of the user's has changed, since old and new trials would mix."""
    before = record.get("user_files", {})
    changed = {str(files[name]) for name in now if before.get(name, now[name]) != now[name]}
    if changed and record["finished"]:
        _warn(f"{', '.join(sorted(changed))} changed after this run; these are the results from before")
    elif changed:
        raise InputError(
            f"resume: {', '.join(sorted(changed))} changed after the run began, so old and new trials "
            "would mix: start a new run, or undo the change"
        )


def _warn(message: str) -> None:
    print(f"pacexp: warning: {message}", file=sys.stderr)
