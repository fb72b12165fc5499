"""Write a command that a user can paste into a shell."""

from collections.abc import Iterable

import oslex


def shell_command(words: Iterable[object]) -> str:
    """Join the words into one command line, for cmd on Windows and for a POSIX shell elsewhere."""
    return oslex.join(list(map(str, words)))
