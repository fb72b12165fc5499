"""What a class knows of itself does not pass to a subclass that changes the thing known."""

import inspect
from collections.abc import Sequence


def author_of(cls: type, method: str) -> type:
    """The nearest class that vouches for `method`: one that defines it, or any of pacexp's own."""
    return next(
        each for each in cls.__mro__ if method in vars(each) or each.__module__.startswith(f"{__package__}.")
    )


def is_stale(cls: type, method: str, sources: Sequence[str]) -> bool:
    """Whether `cls` inherits `method` from a class one of whose `sources` it has replaced.

    A class whose first source is abstract speaks for every way of completing it.
    """
    author = author_of(cls, method)
    if not hasattr(author, sources[0]) or hasattr(getattr(author, sources[0]), "__isabstractmethod__"):
        return False
    theirs = {name: inspect.getattr_static(author, name) for name in sources if hasattr(author, name)}
    return any(inspect.getattr_static(cls, name) is not each for name, each in theirs.items())
