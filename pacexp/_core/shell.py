"""Commands that a user can paste into their shell."""

import re
import shlex
import sys
from collections.abc import Iterable


def _quoted_for_windows(word: str) -> str:
    """cmd knows only double quotes, and PowerShell needs them around commas and braces as well."""
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # Backslashes are literal, except before a quotation mark.
    return '"' + re.sub(r'(\\*)("|$)', lambda found: 2 * found[1] + 2 * found[2], word) + '"'


def shell_command(words: Iterable[object]) -> str:
    """The words as one command line, for cmd and PowerShell on Windows and a POSIX shell elsewhere."""
    quoted = _quoted_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(quoted(str(word)) for word in words)
