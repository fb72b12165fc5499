"""The inheritance guard: what pacexp knows of a class is not assumed of a subclass that changes it.

"Subclassing a built-in part" in docs/extending.md lists its three reactions.
"""

import inspect
from collections.abc import Sequence
from typing import Any


def is_ours(definition: Any) -> bool:
    """Whether pacexp defines this class or function."""
    return (getattr(definition, "__module__", None) or "").startswith("pacexp.")


def author_of(cls: type, method: str) -> type:
    """The nearest class that vouches for `method`: one that defines it, or any of pacexp's own."""
    return next(each for each in cls.__mro__ if method in vars(each) or is_ours(each))


def is_stale(cls: type, method: str, sources: Sequence[str]) -> bool:
    """Whether `cls` inherits `method` from a class one of whose `sources` it has replaced.

    A class whose first source is abstract speaks for every way of completing it.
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
    """The positions of the items of each type, which may share work."""
    groups: dict[type, list[int]] = {}
    for index, item in enumerate(items):
        groups.setdefault(type(item), []).append(index)
    return groups
