"""Build the protocol calls and the figures that a config describes, from the objects that it names."""

import importlib.machinery
import inspect
import pkgutil
import runpy
import sys
from collections.abc import Callable, Collection
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Unpack, get_args, get_origin

import pacexp
from pacexp._core.errors import InputError, as_list, require_choice, require_int
from pacexp.bounds import shipped_bounds
from pacexp.cli.keys import COMMAND_KEYS, unknown_key
from pacexp.engine.options import RunOptions
from pacexp.facts import VOCABULARY
from pacexp.report.canvas import drawing_of
from pacexp.store.layout import Figure


def is_address(entry: Any) -> bool:
    """Tell an address, such as file.py:name or package.name, from the name of a shipped part."""
    return isinstance(entry, str) and ("." in entry or ":" in entry)


@lru_cache(maxsize=32)
def _defined_in(path: Path, content: bytes) -> dict[str, Any]:
    """Run a file once for each content, so that a loss and a bound from that file belong together."""
    # It stays out of sys.modules, so its classes travel to workers by value, and it hides no real module.
    spec = importlib.machinery.PathFinder.find_spec(path.stem)
    # Under its own name, a file that is also imported registers the same distributions twice without a clash.
    importable = spec is not None and spec.origin == str(path) and path.stem not in sys.builtin_module_names
    return runpy.run_path(str(path), run_name=path.stem if importable else f"{path.stem}_by_path")


def locate(key: str, address: Any) -> Any:
    """Return the object at "package.module.name" or "path/to/file.py:name"."""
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
    """Return a function's keywords, and whether it takes any other. `**keys: Unpack[Keys]` names its own."""
    named: dict[str, inspect.Parameter] = {}
    takes_any = False
    for each in inspect.signature(function).parameters.values():
        if get_origin(each.annotation) is Unpack and each.kind is each.VAR_KEYWORD:
            keys = get_args(each.annotation)[0].__annotations__
            named |= {key: inspect.Parameter(key, each.KEYWORD_ONLY, default=None) for key in keys}
        elif each.kind is each.VAR_KEYWORD:
            takes_any = True
        elif each.kind is not each.VAR_POSITIONAL:
            named[each.name] = each
    return named, takes_any


def _require_given(prefix: str, named: dict[str, inspect.Parameter], given: Collection[str]) -> None:
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in given:
            raise InputError(f"{prefix}{name} needs a value")


def build(key: str, node: Any) -> Any:
    """Instantiate each `_target_` in a config. Unlike Hydra's own, errors keep their type and traceback."""
    if isinstance(node, list):
        return [build(f"{key}.{index}", item) for index, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    arguments = {name: build(f"{key}.{name}", value) for name, value in node.items()}
    if "_target_" not in arguments:
        return arguments
    target = callable_at(f"{key}._target_", arguments.pop("_target_"))
    positional = as_list(arguments.pop("_args_", []))
    if arguments.pop("_partial_", False):
        return partial(target, *positional, **arguments)
    named, takes_any = parameters_of(target)
    for name in arguments:
        if name not in named and not takes_any:
            raise unknown_key(f"{key}.{name}", target.__name__, named)
    by_position = list(named)[: len(positional)]
    if twice := [
        name for name in by_position if name in arguments and named[name].kind is not named[name].KEYWORD_ONLY
    ]:
        raise InputError(f"{key}.{twice[0]} is given in _args_ too")
    _require_given(f"{key}.", named, [*by_position, *arguments])
    try:
        return target(*positional, **arguments)
    except InputError as error:
        raise InputError(f"{key}: {error}") from error


def _bound(key: str, entry: Any) -> Any:
    if not isinstance(entry, str) or (key == "bounds" and entry == "all"):
        return entry
    if is_address(entry):
        return locate(key, entry)
    require_choice(f"{key} (or your own, as file.py:name)", entry, shipped_bounds())
    return shipped_bounds()[entry]


def _loss(key: str, entry: Any) -> Any:
    return locate(key, entry) if is_address(entry) else entry


def _fact(entry: str) -> str:
    """Return a fact's name. The file or module at an address is run, which defines the fact."""
    if not is_address(address := entry.removesuffix("?")):
        return entry
    name = getattr(locate("record", address), "__name__", None)
    if name not in VOCABULARY:
        raise InputError(f"record: {address} is not a fact; put @derived, from pacexp.facts, above it")
    return f"{name}{entry.removeprefix(address)}"


def _protocol(name: Any) -> Callable[..., Any]:
    return callable_at("protocol", name) if "." in str(name) else getattr(pacexp, name)


def _keys_of(protocol: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters that a config may set. The run options are passed when the run starts."""
    named, _ = parameters_of(protocol)
    return {key: each for key, each in named.items() if key not in RunOptions.__annotations__}


def protocol_calls(configs: dict[str, dict[str, Any]], optional: Collection[str]) -> dict[str, partial[Any]]:
    """Build each study's call. A key that no study's protocol takes is refused, unless it is `optional`."""
    protocols = {name: _protocol(config["protocol"]) for name, config in configs.items()}
    taken = list(dict.fromkeys(key for protocol in protocols.values() for key in _keys_of(protocol)))
    taken += ["compare"] if "learner" in taken else []
    for config in configs.values():
        for key in config:
            if key not in (*taken, *COMMAND_KEYS, *optional):
                raise unknown_key(
                    key, "this experiment", [*taken, "device", "workers", "scheduler", "resume"]
                )
    return {name: _call(protocols[name], config) for name, config in configs.items()}


def _call(protocol: Callable[..., Any], config: dict[str, Any]) -> partial[Any]:
    named = _keys_of(protocol)
    given = {key: build(key, value) for key, value in config.items() if key in named and value is not None}
    if "learner" in named and (others := [each for each in (config["compare"] or {}).values() if each]):
        first = [given["learner"]] if "learner" in given else []
        given["learner"] = first + build("compare", others)
    if isinstance(given.get("sweep"), dict):
        given["sweep"] = _flattened(given["sweep"])
    if "bound" in given:
        given["bound"] = _bound("bound", given["bound"])
    if "bounds" in given:
        given["bounds"] = [_bound("bounds", entry) for entry in as_list(given["bounds"])]
    if "record" in given:
        given["record"] = [_fact(entry) for entry in as_list(given["record"])]
    if "measures" in given:
        entries = as_list(given["measures"])
        given["measures"] = [locate("measures", each) if is_address(each) else each for each in entries]
    if "losses" in given:
        given["losses"] = [_loss("losses", entry) for entry in as_list(given["losses"])]
    if "loss" in given:
        given["loss"] = _loss("loss", given["loss"])
    _require_given("", named, given)
    return partial(protocol, **given)


def _flattened(sweep: dict[str, Any]) -> dict[str, Any]:
    """Join nested keys with dots, since Hydra nests sweep.learner.lam=[...]."""
    flat: dict[str, Any] = {}
    for key, values in sweep.items():
        if isinstance(values, dict):
            flat |= {f"{key}.{name}": each for name, each in _flattened(values).items()}
        elif values is not None:
            flat[str(key)] = values
    return flat


def figures(descriptions: Any, titled: bool) -> list[Figure]:
    """Build and check the figures before the run, so that a mistake in one does not waste it."""
    built = [Figure.of(description) for description in descriptions or []]
    for figure in built:
        if figure.columns is not None:
            require_int("figures: columns", figure.columns)
        for panel in figure.panels:
            if not isinstance(panel.where, dict) or not isinstance(panel.options, dict):
                raise InputError("figures: a panel's where and options are mappings, as in where:{m:64}")
            drawing_of(panel)
    return built if titled else [figure.untitled() for figure in built]
