"""Refuse a misspelt key or name, or a key that nothing reads. Nothing here imports torch."""

import difflib
from collections.abc import Callable, Collection
from typing import Any

from pacexp._core.errors import InputError, as_list, require_choice
from pacexp.cli import declared
from pacexp.cli.locating import callable_at, is_address, parameters_of

#: The keys that name bounds or losses, with what lists ours.
_NAMES = {
    "bound": declared.bound_names,
    "bounds": declared.bound_names,
    "loss": declared.loss_names,
    "losses": declared.loss_names,
}
#: Keys that the command line reads itself.
_WIRING = ("protocol", "studies", "figures", "resume", "device", "workers", "scheduler")
#: A study that sets one of these keeps it when the user types another value.
_DEFINE_A_STUDY = ("learner", "distribution", "compare", "sweep", "protocol")


def _holds(value: Any, container: type, kind: Any) -> bool:
    """Whether it is a `container` of items of that kind. Any empty value stands for an empty one."""
    items = value.values() if isinstance(value, dict) else as_list(value)
    return not value or (
        isinstance(value, container) and all(not each or isinstance(each, kind) for each in items)
    )


#: The keys with a structure: a test of it, and an example.
_FORMS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "studies": (lambda value: _holds(value, dict, dict), "studies={small:{sizes:[16]},large:{sizes:[1024]}}"),
    "compare": (lambda value: _holds(value, dict, dict), "+learner@compare.other=logistic"),
    "figures": (lambda value: _holds(value, list, dict), "figures=[{name:risk,panels:[{title:Risk}]}]"),
    "pictures": (
        lambda value: value is True or _holds(value, list, dict),
        "pictures=true or pictures=[{m:64}]",
    ),
    "record": (lambda value: _holds(as_list(value), list, str), "record=[gap,excess_risk]"),
}


def _check_forms(config: dict[str, Any]) -> None:
    for key, (fits, example) in _FORMS.items():
        if not fits(config.get(key)):
            raise InputError(f"{key} cannot be {config[key]!r}; write it as in {example}")


def unknown_key(key: str, reader: str, allowed: Collection[str]) -> InputError:
    close = difflib.get_close_matches(key.rpartition(".")[2], allowed, 1, cutoff=0.75)
    hint = f" Did you mean {close[0]}?" if close else ""
    return InputError(f"{key}: {reader} has no such key.{hint} It takes: {', '.join(allowed) or 'nothing'}")


def _keys_of(protocol: Any) -> list[str]:
    if "." in str(protocol):
        return list(parameters_of(callable_at("protocol", protocol))[0])
    require_choice("protocol", protocol, declared.protocol_names())
    return declared.parameters(f"pacexp.{protocol}") or []


def _check_targets(key: str, node: Any) -> None:
    """The keys of pacexp's own classes. Those of a user's are checked once it is imported."""
    if not isinstance(node, dict):
        return
    target = str(node.get("_target_"))
    allowed = None if node.get("_partial_") else declared.parameters(target)
    for name, value in node.items():
        if allowed is not None and name not in (*allowed, "_target_", "_args_", "_partial_"):
            raise unknown_key(f"{key}.{name}", target.rpartition(".")[2], allowed)
        _check_targets(f"{key}.{name}", value)


def _check_names(key: str, entries: Any) -> None:
    for entry in as_list(entries):
        if isinstance(entry, str) and not is_address(entry) and (key, entry) != ("bounds", "all"):
            require_choice(f"{key} (or your own, as file.py:name)", entry, _NAMES[key]())


def checked_studies(
    config: dict[str, Any], typed: Collection[str], optional: Collection[str]
) -> dict[str, dict[str, Any]]:
    """The config of each study, or of the study "" if there are none.

    `typed` holds the keys on the command line, and `optional` those that a protocol may leave unread.
    """
    roots = {key.partition(".")[0] for key in typed}
    _check_forms(config)
    if (device := str(config["device"]).partition(":")[0]) not in ("mps", "lazy"):  # Left to the engine.
        require_choice("device", device, ("auto", "cpu", "cuda"))
    given = config["studies"] or {"": {}}
    studies = {str(name): study or {} for name, study in given.items() if study not in (None, False)}
    if not studies:
        raise InputError("studies: at least one must be left")
    configs = {}
    for name, study in studies.items():
        forced = [key for key in roots if key not in _DEFINE_A_STUDY and f"studies.{name}.{key}" not in typed]
        configs[name] = config | {key: value for key, value in study.items() if key not in forced}
        _check_forms(configs[name])

    read = list(dict.fromkeys(key for each in configs.values() for key in _keys_of(each["protocol"])))
    if "learner" in read:
        read.append("compare")
    for key in {key for each in configs.values() for key in each} - {*read, *_WIRING, *optional}:
        raise unknown_key(key, "this experiment", [*read, "device", "workers", "scheduler", "resume"])
    for key in roots.intersection(_DEFINE_A_STUDY):
        if all(key in study for study in studies.values()):
            raise InputError(
                f"{key}: each study here sets its own; change studies.NAME.{key} for {', '.join(studies)}"
            )
    for key in read:
        for each in configs.values():
            _check_targets(key, each.get(key))
            if key in roots and key in _NAMES:
                _check_names(key, each.get(key))
    return configs
