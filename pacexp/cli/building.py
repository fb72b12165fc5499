"""Build the protocol calls and the figures that a checked config describes."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import pacexp
from pacexp._core.errors import InputError, as_list, require_choice, require_int
from pacexp.bounds import shipped_bounds
from pacexp.cli.keys import unknown_key
from pacexp.cli.locating import callable_at, is_address, locate, parameters_of
from pacexp.report.canvas import drawing_of
from pacexp.store.layout import Figure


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


def _protocol(name: Any) -> Callable[..., Any]:
    return callable_at("protocol", name) if "." in str(name) else getattr(pacexp, name)


def call(config: dict[str, Any]) -> partial[Any]:
    """The protocol call of one study."""
    protocol = _protocol(config["protocol"])
    named, _ = parameters_of(protocol)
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
    if "losses" in given:
        given["losses"] = [_loss("losses", entry) for entry in as_list(given["losses"])]
    if "loss" in given:
        given["loss"] = _loss("loss", given["loss"])
    _require_given("", named, given)
    return partial(protocol, **given)


def _flattened(sweep: dict[str, Any]) -> dict[str, Any]:
    """Hydra reads sweep.learner.lam=[...] as nested keys."""
    flat: dict[str, Any] = {}
    for key, values in sweep.items():
        if isinstance(values, dict):
            flat |= {f"{key}.{name}": each for name, each in _flattened(values).items()}
        elif values is not None:
            flat[str(key)] = values
    return flat


def figures(descriptions: Any, titled: bool) -> list[Figure]:
    """Checked before the run, so that a slip in one does not come to light after it."""
    built = [Figure.of(description) for description in descriptions or []]
    for figure in built:
        if figure.columns is not None:
            require_int("figures: columns", figure.columns)
        for panel in figure.panels:
            if not isinstance(panel.where, dict) or not isinstance(panel.options, dict):
                raise InputError("figures: a panel's where and options are mappings, as in where:{m:64}")
            drawing_of(panel)
    return built if titled else [figure.untitled() for figure in built]
