"""The command that runs a counterexample again."""

import dataclasses
import json
import shlex
from typing import Any

from pacexp.distributions.base import registered
from pacexp.engine.monitor import RunOptions
from pacexp.protocols.refute_search import Case

#: What the search chose, or no longer needs.
_REPLACED = ("sizes", "trials", "seed", "sweep", "families", "rounds", "replay")


def _typed(value: Any) -> str:
    """A value in the command line's grammar."""
    return json.dumps(value, separators=(",", ":")).replace('"', "")


def _swept(case: Case) -> dict[str, list[Any]]:
    return {key: [value] for key, value in case.variant.keys.items() if key != "learner"}


def _distribution_keys(case: Case) -> dict[str, str]:
    distribution: Any = case.source.distribution
    name = next(name for name, kind in registered().items() if kind is type(distribution))
    values = {field.name: getattr(distribution, field.name) for field in dataclasses.fields(distribution)}
    defaults = {field.name: field.default for field in dataclasses.fields(distribution)}
    return {"distribution": name} | {
        f"distribution.{key}": _typed(value) for key, value in values.items() if value != defaults[key]
    }


def replay_command(case: Case, bound_name: str, trials: int, own: bool, options: RunOptions) -> str:
    """A shell command if the run began as one, else a Python call. `own` marks the user's distribution."""
    seed, delta = case.source.seed, case.known["delta"]
    # Only the command line knows where the user's bound and learner came from.
    command = getattr(options.get("monitor"), "info", {}).get("command")
    if command is None:
        subject = f"{bound_name}, {case.variant.learner!r}, {case.source.distribution!r}"
        return (
            f"refute({subject}, sizes=[{case.m}], trials={trials}, seed={seed}, delta={delta}, replay=True)"
        )

    dropped = _REPLACED if own else (*_REPLACED, "distribution")
    keys = {key: value for key, value in command["overrides"].items() if key.partition(".")[0] not in dropped}
    if "bound" in keys:
        keys["bound"] = keys["bound"].strip("'")
    keys |= {} if own else _distribution_keys(case)
    keys |= {"sweep": _typed(_swept(case))} if _swept(case) else {}
    keys |= {"sizes": f"[{case.m}]", "trials": trials, "seed": seed, "replay": "true"}
    words = [f"{'+' * (key == 'exp')}{key}={value}" for key, value in keys.items()]
    return shlex.join(
        ["python", "-m", "pacexp", *words, *(f"--config-dir={each}" for each in command["config_dirs"])]
    )
