"""Keep two processes from writing to one folder at the same time."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from pacexp._core.errors import InputError

#: Some cluster file systems answer every request for a lock with one of these.
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lock file `path` during the block. On a file system without locks, the block runs unlocked.

    If another holds the lock, this waits for it, or raises `InputError` when `wait` is false.
    The lock is not reentrant.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(path, blocking=wait))
        except filelock.Timeout:
            raise InputError(f"another run is writing to {path.parent}") from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
        yield
