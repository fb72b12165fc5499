"""Keep two processes from writing to one folder at the same time, and tell readers whether one is writing."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from pacexp._core.errors import InputError

#: Some cluster file systems answer every request for a lock with one of these.
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)
_LOCK_FILE = ".lock"
#: `is_being_written` holds a free lock for an instant, which must not turn a writer away.
_SECONDS_OF_PATIENCE = 0.25


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lock file `path` during the block. On a file system without locks, the block runs unlocked.

    If another holds the lock, this waits for it, or raises `InputError` when `wait` is false.
    The lock is not reentrant.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(path, timeout=-1 if wait else _SECONDS_OF_PATIENCE))
        except filelock.Timeout:
            raise InputError(f"another run is writing to {path.parent}") from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
        yield


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Make the folder of a run or a sweep, and be its only writer during the block."""
    lock = ExitStack()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.enter_context(locked(folder / _LOCK_FILE, wait=False))
    except OSError as error:
        raise InputError(f"cannot write to the run folder {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.close()
        (folder / _LOCK_FILE).unlink(missing_ok=True)


def is_being_written(folder: Path) -> bool:
    """Return whether a live process is writing to the folder. A killed one leaves its lock file unlocked."""
    if not (folder / _LOCK_FILE).exists():
        return False
    try:
        with filelock.FileLock(folder / _LOCK_FILE, blocking=False):
            return False
    except OSError:
        # The lock is held, or cannot be tried, and then only the file can tell.
        return True
