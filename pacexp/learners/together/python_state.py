"""Take a snapshot of the Python values that a module and a loss can read, besides the module's own tensors.

Trials that run together share one copy of those values, and a replayed step does not read them again. So they
must be the same in all trials and at all steps, which equal snapshots show.
"""

import functools
import io
import pickle
import sys
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn

from pacexp._core.inheritance import is_installed
from pacexp.learners.together.checks import Unsuited


def python_state(module: nn.Module, loss: Any = None, with_globals: bool = True) -> bytes:
    """Return a snapshot that covers attributes, closures, generators and the globals of the user's code."""
    stream = io.BytesIO()
    try:
        _Snapshot(stream, module, with_globals).dump((module, loss))
    except Exception as error:  # Each kind of object refuses to be pickled in its own way.
        raise Unsuited("the module or the loss holds an object whose state cannot be read") from error
    return stream.getvalue()


class _Snapshot(pickle.Pickler):
    """Pickles code by what it can read, and not by its name. Nothing ever loads the result."""

    def __init__(self, stream: io.BytesIO, module: nn.Module, with_globals: bool) -> None:
        super().__init__(stream)
        self.own, self.with_globals = set(map(id, [*module.parameters(), *module.buffers()])), with_globals

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return tuple, (() if id(obj) in self.own else (id(obj), obj._version),)
        if isinstance(obj, nn.Module):
            # Hooks are filed under numbers that differ from module to module.
            parts = [type(obj), *(_values(each) for each in vars(obj).values())]
        elif isinstance(obj, FunctionType):
            parts = [obj.__qualname__, obj.__defaults__, obj.__kwdefaults__, vars(obj)]
            parts += [cell.cell_contents for cell in obj.__closure__ or ()]
            parts += _globals_read(obj) if self.with_globals else []
        elif isinstance(obj, type) and obj.__module__ != "builtins":
            parts = [obj.__qualname__, *_members(obj)]
        elif isinstance(obj, property | functools.cached_property | staticmethod | classmethod):
            parts = [getattr(obj, name, None) for name in ("fget", "func", "__func__")]
        elif isinstance(obj, ModuleType):
            parts = []
        else:
            return NotImplemented
        # Items that are appended to a list may refer back to that list.
        return list, (), None, iter(parts)


def _values(attribute: Any) -> Any:
    return tuple(attribute.values()) if type(attribute) is OrderedDict else attribute


def _is_users(namespace: Mapping[str, Any]) -> bool:
    """Return whether these are the globals of the user's own file, script or notebook."""
    package, file = namespace.get("__name__", "").partition(".")[0], namespace.get("__file__")
    return (
        package != "pacexp" and package not in sys.stdlib_module_names and not (file and is_installed(file))
    )


def _members(cls: type) -> list[Any]:
    """List the bases, methods and class attributes of a user's class. A library's class has none listed."""
    if not _is_users(getattr(sys.modules.get(cls.__module__), "__dict__", {})):
        return []
    members = [
        each for name, each in vars(cls).items() if callable(each) or not name.startswith(("__", "_abc"))
    ]
    return [*cls.__bases__, *members]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _globals_read(function: FunctionType) -> list[Any]:
    """List the globals that a user's function names, also those of the user's modules that it names."""
    names, found, namespaces = list(_names_in(function.__code__)), [], [function.__globals__]
    for namespace in filter(_is_users, namespaces):
        for value in (namespace[name] for name in names if name in namespace):
            found.append(value)
            if isinstance(value, ModuleType) and all(vars(value) is not each for each in namespaces):
                namespaces.append(vars(value))
    return found
