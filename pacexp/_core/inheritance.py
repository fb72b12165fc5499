"""Detect a subclass that replaces a method on which its parent's facts or shortcuts depend.

"Subclassing a built-in part" in docs/extending.md says what pacexp then does.
"""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def is_ours(definition: Any) -> bool:
    """Return whether pacexp defines this class or function."""
    return (getattr(definition, "__module__", None) or "").startswith("pacexp.")


def is_installed(file: str | Path) -> bool:
    """Return whether a file belongs to an installed library, and is therefore not the user's own."""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def author_of(cls: type, method: str) -> type:
    """Return the nearest class in the MRO that defines `method` or belongs to pacexp."""
    return next(each for each in cls.__mro__ if method in vars(each) or is_ours(each))


def is_stale(cls: type, method: str, sources: Sequence[str]) -> bool:
    """Return whether `cls` inherits `method` but replaces one of the `sources` that it was written for.

    If the first source is abstract where `method` is defined, `method` holds for every implementation.
    """
    author = author_of(cls, method)
    if not hasattr(author, sources[0]) or hasattr(getattr(author, sources[0]), "__isabstractmethod__"):
        return False
    return any(
        _definition(cls, name) is not _definition(author, name) for name in sources if hasattr(author, name)
    )


def _definition(cls: type, name: str) -> Any:
    """Return a method as it was written, without the guard that pacexp puts around samplers."""
    method = inspect.getattr_static(cls, name)
    return getattr(method, "unguarded", method)


def by_type(items: Sequence[object]) -> dict[type, list[int]]:
    """Group the items' positions by their type, since items of one type may share work."""
    groups: dict[type, list[int]] = {}
    for index, item in enumerate(items):
        groups.setdefault(type(item), []).append(index)
    return groups
