"""Find the Python objects that a config names."""

import inspect
import pkgutil
import runpy
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from pacexp._core.errors import InputError


def is_address(entry: Any) -> bool:
    """Whether it says where an object is, and is not the name of one of ours."""
    return isinstance(entry, str) and ("." in entry or ":" in entry)


@lru_cache(maxsize=32)
def _defined_in(path: Path, content: bytes) -> dict[str, Any]:
    """A file runs once, so that a loss and a bound on it, both named from there, belong together."""
    # It stays out of sys.modules, so its classes travel to workers by value, and it hides no real module.
    return runpy.run_path(str(path), run_name=f"{path.stem}_by_path")


def locate(key: str, address: Any) -> Any:
    """The object at "package.module.name" or "path/to/file.py:name"."""
    location, _, name = str(address).rpartition(":")
    if not location.endswith(".py"):
        try:
            return pkgutil.resolve_name(str(address))
        except (ImportError, AttributeError, ValueError) as error:
            advice = "write module:name or file.py:name"
            raise InputError(f"{key}: cannot import {address!r} ({error}); {advice}") from error
    path = Path(location).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"{key}: there is no file {location}")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    defined = _defined_in(path, path.read_bytes())
    if name not in defined:
        raise InputError(f"{key}: {path} defines no {name!r}")
    return defined[name]


def callable_at(key: str, address: Any) -> Callable[..., Any]:
    if not callable(found := locate(key, address)):
        raise InputError(f"{key} must name a class or a function, and {address} is {found!r}")
    return found


def parameters_of(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """Its named parameters, and whether it takes any other keyword."""
    parameters = inspect.signature(function).parameters.values()
    named = {
        each.name: each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }
    return named, any(each.kind is each.VAR_KEYWORD for each in parameters)
