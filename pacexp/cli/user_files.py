"""Find the user's own files behind a config: code by path or by module, what it imports, and data."""

import ast
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from pacexp._core.inheritance import is_installed

#: The keys whose values may be the address of a Python object.
_ADDRESSES = ("_target_", "protocol", "bound", "bounds", "losses", "loss", "record")


def user_files(config: dict[str, Any], imported: Iterable[str]) -> dict[str, Path]:
    """Return each file under its module's name or its path in the config, which survive a move.

    `imported` names the modules that building the run loaded. Those that a learner imports later,
    perhaps in a worker, are found from the import statements.
    """
    found: dict[str, Path] = {}

    def add(name: str, path: Path, package: str = "") -> None:
        if name not in found:
            found[name] = path
            if path.suffix == ".py" and not is_installed(path):
                add_modules(_imports_of(path, package))

    def add_modules(names: Iterable[str], libraries_too: bool = False) -> None:
        for name in names:
            for spec in _specs_along(name):
                if spec.has_location and spec.origin:
                    if is_installed(spec.origin) and not libraries_too:
                        break
                    add(spec.name, Path(spec.origin), spec.parent or "")

    for key, text in _texts("", config):
        location = text.rpartition(":")[0] if ".py:" in text else text
        # Unlike `Path.is_file`, it takes any text, however long.
        if os.path.isfile(path := os.path.expanduser(location)):  # noqa: PTH111, PTH113
            add(location, Path(path))
        elif key in _ADDRESSES and ("." in text or ":" in text):
            add_modules([text.partition(":")[0]], libraries_too=True)
    files = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in imported}
    add_modules(name for name, file in files.items() if file and not is_installed(file))
    return found


def _texts(key: str, node: Any) -> Iterator[tuple[str, str]]:
    if isinstance(node, str):
        yield key, node
    elif isinstance(node, dict | list):
        for name, value in node.items() if isinstance(node, dict) else ((key, item) for item in node):
            yield from _texts(name, value)


def _specs_along(name: str) -> Iterator[ModuleSpec]:
    """Yield the specs of a, a.b and so on, as far as a dotted name is a module. Nothing is imported."""
    top, *inner = name.split(".")
    spec = None
    if top != "pacexp" and top not in sys.stdlib_module_names:
        with suppress(ValueError):
            spec = importlib.util.find_spec(top)
    while spec is not None:
        yield spec
        if not inner:
            return
        child = f"{spec.name}.{inner.pop(0)}"
        finders = filter(None, map(pkgutil.get_importer, spec.submodule_search_locations or []))
        spec = next(filter(None, (finder.find_spec(child) for finder in finders)), None)


def _imports_of(path: Path, package: str) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{module}.{alias.name}" for alias in node.names)
