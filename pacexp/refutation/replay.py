"""The command that runs a counterexample again."""

import dataclasses
import json
from typing import Any

from pacexp._core.shell import shell_command
from pacexp.bounds.declaration import Bound, shipped_bounds
from pacexp.distributions.base import registered
from pacexp.engine.monitor import RunOptions
from pacexp.refutation.battery import GIVEN
from pacexp.refutation.cases import Case

#: What the search chose, or no longer needs.
_REPLACED = ("sizes", "trials", "seed", "sweep", "families", "rounds", "replay", "extend", "time_budget")


def _typed(value: Any) -> str:
    """A value in the command line's grammar."""
    return json.dumps(value, separators=(",", ":")).replace('"', "")


def _swept(case: Case) -> dict[str, list[Any]]:
    return {key: [value] for key, value in case.variant.keys.items() if key != "learner"}


def distribution_keys(distribution: Any) -> dict[str, str]:
    """The overrides that select a registered distribution."""
    name = next(name for name, kind in registered().items() if kind is type(distribution))
    # Every field is spelt out, as an option file's defaults need not be those of its class.
    values = dataclasses.asdict(distribution)
    return {"distribution": name} | {f"distribution.{key}": _typed(value) for key, value in values.items()}


def replay_command(case: Case, bound: Bound, trials: int, options: RunOptions) -> str:
    """A shell command if the run began as one, else a Python call."""
    own = case.family == GIVEN
    settings = {"sizes": [case.m], "trials": trials, "seed": case.source.seed, "delta": case.delta}
    settings |= {"test_size": case.test_size, "replay": True} if case.test_size else {"replay": True}
    # Only the command line knows where the user's bound and learner came from.
    command = getattr(options.get("monitor"), "info", {}).get("command")
    if command is None:
        name = repr(bound.name) if shipped_bounds().get(bound.name) == bound else bound.name
        subject = f"{name}, {case.variant.learner!r}, {case.source.distribution!r}"
        return f"refute({subject}, {', '.join(f'{key}={value}' for key, value in settings.items())})"

    dropped = _REPLACED if own else (*_REPLACED, "distribution")
    keys = {key: value for key, value in command["overrides"].items() if key.partition(".")[0] not in dropped}
    if "bound" in keys:
        keys["bound"] = keys["bound"].strip("'")
    keys |= {} if own else distribution_keys(case.source.distribution)
    keys |= {"sweep": _typed(_swept(case))} if _swept(case) else {}
    keys |= {key: _typed(value) for key, value in settings.items()}
    words = [f"{'+' * (key == 'exp')}{key}={value}" for key, value in keys.items()]
    return shell_command(
        ["python", "-m", "pacexp", *words, *(f"--config-dir={each}" for each in command["config_dirs"])]
    )
