"""The names under which distributions can be built."""

from collections.abc import Callable
from typing import Any, TypeVar

from pacexp._core.errors import InputError, require_choice
from pacexp.distributions.base import Distribution

_REGISTRY: dict[str, type[Distribution]] = {}
Registered = TypeVar("Registered", bound=type[Distribution])


def register(name: str) -> Callable[[Registered], Registered]:
    """Return a class decorator that makes a distribution available to `make` under `name`.

    >>> register("two_gaussians")(Distribution)
    Traceback (most recent call last):
    pacexp._core.errors.InputError: the name 'two_gaussians' is taken by TwoGaussians
    """

    def add(cls: Registered) -> Registered:
        # A notebook cell that runs twice defines its class twice.
        holder = _REGISTRY.get(name, cls)
        if (holder.__module__, holder.__qualname__) != (cls.__module__, cls.__qualname__):
            raise InputError(f"the name {name!r} is taken by {holder.__name__}")
        _REGISTRY[name] = cls
        return cls

    return add


def registered() -> dict[str, type[Distribution]]:
    """Return every registered distribution, by name.

    >>> registered()["two_gaussians"].__name__
    'TwoGaussians'
    """
    return dict(sorted(_REGISTRY.items()))


def make(name: str, /, **parameters: Any) -> Distribution:
    """Build a registered distribution.

    >>> make("two_gaussians", dim=3).sample(8)[0].shape
    torch.Size([8, 3])
    """
    require_choice("distribution", name, registered())
    return _REGISTRY[name](**parameters)
