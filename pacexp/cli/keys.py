"""Check a config before torch is imported, so that a misspelt key is refused at once.

Any other unknown key is refused by `building`, against the signature of what would receive it.
"""

import difflib
import functools
import re
from collections.abc import Callable, Collection
from typing import Any

import pacexp
from pacexp._core.errors import InputError, as_list, require_choice
from pacexp.cli.catalogue import built_in_folder

#: The keys that the command line reads itself.
COMMAND_KEYS = ("protocol", "studies", "figures", "resume", "device", "workers", "scheduler")
#: The package's public functions that run an experiment.
PROTOCOLS = [
    name
    for name in pacexp.__all__
    if name.islower() and name not in ("draw_test", "draw_training", "evaluate", "load")
]
#: A study that sets one of these keeps it when the user types another value.
_DEFINE_A_STUDY = ("learner", "distribution", "compare", "sweep", "protocol")


def _holds(value: Any, container: type, kind: Any) -> bool:
    """Tell whether a value is a `container` of items of the given kind. Any empty value passes."""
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


def _nearest(key: str, others: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(key, others, 1, cutoff=0.75)), None)


def unknown_key(
    key: str, reader: str, allowed: Collection[str] | None, meant: str | None = None
) -> InputError:
    meant = meant or _nearest(key.rpartition(".")[2], allowed or ())
    return InputError(
        f"{key}: {reader} has no such key."
        + (f" Did you mean {meant}?" if meant else "")
        + ("" if allowed is None else f" It takes: {', '.join(allowed) or 'nothing'}")
    )


@functools.cache
def shipped_keys() -> set[str]:
    """Return every key that occurs in a shipped config file."""
    texts = (path.read_text("utf-8") for path in built_in_folder().rglob("*.yaml"))
    return set(re.findall(r"(\w+):", re.sub(r"#.*", "", "\n".join(texts))))


def misspelling_of(key: str, neighbours: Collection[str]) -> str | None:
    """Return the shipped key among `neighbours` that `key` misspells, unless `key` is itself shipped."""
    if key in shipped_keys():
        return None
    known = [each for each in neighbours if each in shipped_keys()]
    return _nearest(key, known) or next((each for each in known if sorted(each) == sorted(key)), None)


def _refuse_misspellings(prefix: str, node: dict[Any, Any], reader: str, optional: Collection[str]) -> None:
    """Check a config of one of pacexp's own protocols or classes, and those of the classes within it."""
    for key, value in node.items():
        if key not in optional and (meant := misspelling_of(str(key), node)):
            raise unknown_key(f"{prefix}{key}", reader, None, meant)
        target = value.get("_target_") if isinstance(value, dict) else None
        if shipped := re.fullmatch(r"pacexp\.\w+\.([A-Z]\w*)", str(target)):
            _refuse_misspellings(f"{prefix}{key}.", value, shipped[1], ())


def checked_studies(
    config: dict[str, Any], typed: Collection[str], optional: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Return the config of each study. A config without studies is the one study "".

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
    shipped = [each for each in configs.values() if "." not in str(each["protocol"])]
    for each in shipped:
        require_choice("protocol", each["protocol"], PROTOCOLS)
        if len(shipped) == len(configs):  # A user's protocol may take any key.
            _refuse_misspellings("", each, "this experiment", optional)
    for key in roots.intersection(_DEFINE_A_STUDY):
        if all(key in study for study in studies.values()):
            raise InputError(
                f"{key}: each study here sets its own; change studies.NAME.{key} for {', '.join(studies)}"
            )
    return configs
