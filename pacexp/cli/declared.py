"""The names that pacexp's own code accepts, read from its source, since importing it would import torch."""

import ast
import functools
from pathlib import Path

import pacexp

_PACKAGE = Path(__file__).resolve().parents[1]
_NOT_ARGUMENTS = ("ClassVar", "KW_ONLY", "init=False")


@functools.cache
def _statements(module: str) -> list[ast.stmt]:
    top, *inner = module.split(".")
    path = _PACKAGE.joinpath(*inner)
    source = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(source.read_bytes()).body if top == "pacexp" and source.is_file() else []


def _arguments(function: ast.FunctionDef) -> list[str] | None:
    given = function.args
    if given.kwarg and "RunOptions" not in ast.unparse(given.kwarg):
        return None
    return [each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs) if each.arg != "self"]


def _constructor(module: str, definition: ast.ClassDef) -> list[str] | None:
    for statement in definition.body:
        if isinstance(statement, ast.FunctionDef) and statement.name == "__init__":
            return _arguments(statement)
    inherited = [parameters(f"{module}.{ast.unparse(base)}") for base in definition.bases]
    if not any(ast.unparse(each).startswith("dataclass") for each in definition.decorator_list):
        return next(iter(inherited), None)
    taken = dict.fromkeys((name for names in inherited for name in names or []), True)
    for field in definition.body:
        if isinstance(field, ast.AnnAssign):
            text = ast.unparse(field)
            taken[ast.unparse(field.target)] = not any(mark in text for mark in _NOT_ARGUMENTS)
    return [name for name in taken if taken[name]]


def parameters(address: str) -> list[str] | None:
    """The named parameters of the function or class at "pacexp.module.name".

    None if it is not ours, or may take any keyword.
    """
    module, _, name = address.rpartition(".")
    if module == "pacexp" and name in pacexp._DEFINED_IN:
        module = f"pacexp.{pacexp._DEFINED_IN[name]}"
    for statement in _statements(module):
        match statement:
            case ast.ImportFrom() if any(alias.name == name for alias in statement.names):
                return parameters(f"{statement.module}.{name}")
            case ast.FunctionDef() if statement.name == name:
                return _arguments(statement)
            case ast.ClassDef() if statement.name == name:
                return _constructor(module, statement)
    return None


def protocol_names() -> list[str]:
    others = ("Result", "RiskLogger", "draw_test", "draw_training", "evaluate", "load")
    return sorted(name for name in pacexp._DEFINED_IN if name not in others)


def _calls(statement: ast.stmt) -> list[ast.Call]:
    """A function's decorators, or the calls in any other statement."""
    nodes = statement.decorator_list if isinstance(statement, ast.FunctionDef) else ast.walk(statement)
    return [node for node in nodes if isinstance(node, ast.Call)]


def loss_names() -> list[str]:
    calls = [call for statement in _statements("pacexp.losses") for call in _calls(statement)]
    return [ast.literal_eval(call.args[0]) for call in calls if ast.unparse(call.func) == "Loss"]


def bound_names() -> list[str]:
    """A declaration is known by its `mode` or `title`, since some go through a `partial` of `bound`."""
    names = set()
    for path in (_PACKAGE / "bounds").glob("*.py"):
        for statement in _statements(f"pacexp.bounds.{path.stem}"):
            for call in _calls(statement):
                if not (given := {each.arg: each.value for each in call.keywords}).keys() & {"mode", "title"}:
                    continue
                if "name" in given:
                    names.add(ast.literal_eval(given["name"]))
                elif isinstance(statement, ast.FunctionDef):
                    names.add(statement.name.lstrip("_"))
    return sorted(names)
