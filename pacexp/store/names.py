"""Name the folders of runs and sweeps, and find a job's sweep. This imports nothing heavy."""

import hashlib
import re
from pathlib import Path

import oslex

#: The file that marks a sweep's folder, and holds its Hydra config.
SWEEP_FILE = "multirun.yaml"
#: A job of a sweep that fails leaves its message in this file.
ERROR_FILE = "error.txt"
#: An unfinished run keeps the counts of its progress bar in this file.
PROGRESS_FILE = "progress.json"
_LONGEST_NAME = 80
#: The time of day with which a default folder's name begins.
_TIME = re.compile(r"^\d\d-\d\d-\d\d-\d{6}_")


def legal_name(text: str) -> str:
    """Shorten the text, and replace what may not stand in a folder's name on Windows or Linux.

    >>> legal_name("0_learner._target_=kit/mine.py:make")
    '0_learner._target_=kit_mine.py_make'
    """
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]\Z', "_", text[:_LONGEST_NAME])


def short_name(folder: Path) -> str:
    """Return the folder's name without its time, and a digest of its path that tells namesakes apart."""
    folder = folder.resolve()
    digest = hashlib.blake2b(bytes(folder), digest_size=3).hexdigest()
    return f"{_TIME.sub('', folder.name)} ({digest})"


def is_sweep(folder: Path) -> bool:
    return (folder / SWEEP_FILE).is_file()


def sweep_of(run: Path) -> Path | None:
    """Return the folder of the sweep whose job this is. In older sweeps, a swept path nests the job."""
    return next(filter(is_sweep, run.resolve().parents), None)


def resume_command(folder: Path) -> str:
    return oslex.join(["python", "-m", "pacexp", f"resume={folder}"])


def job_number(name: str) -> int:
    """Return the number with which the name of a job's folder begins, or −1 if it has none."""
    return int(digits[0]) if (digits := re.match(r"\d+", name)) else -1
