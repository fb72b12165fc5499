"""The command that runs a counterexample again."""

import dataclasses
import json
import shlex
from typing import Any

from pacexp.bounds.declaration import Bound, shipped_bounds
from pacexp.distributions.base import registered
from pacexp.engine.monitor import RunOptions
from pacexp.protocols.refutation.search import Case

#: What the search chose, or no longer needs.
_REPLACED = ("sizes", "trials", "seed", "sweep", "families", "rounds", "replay")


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


def replay_command(case: Case, bound: Bound, trials: int, own: bool, options: RunOptions) -> str:
    """A shell command if the run began as one, else a Python call. `own` marks the user's distribution."""
    seed, delta = case.source.seed, case.known["delta"]
    # Only the command line knows where the user's bound and learner came from.
    command = getattr(options.get("monitor"), "info", {}).get("command")
    if command is None:
        name = repr(bound.name) if shipped_bounds().get(bound.name) == bound else bound.name
        subject = f"{name}, {case.variant.learner!r}, {case.source.distribution!r}"
        return (
            f"refute({subject}, sizes=[{case.m}], trials={trials}, seed={seed}, delta={delta}, replay=True)"
        )

    dropped = _REPLACED if own else (*_REPLACED, "distribution")
    keys = {key: value for key, value in command["overrides"].items() if key.partition(".")[0] not in dropped}
    if "bound" in keys:
        keys["bound"] = keys["bound"].strip("'")
    keys |= {} if own else distribution_keys(case.source.distribution)
    keys |= {"sweep": _typed(_swept(case))} if _swept(case) else {}
    keys |= {"sizes": f"[{case.m}]", "trials": trials, "seed": seed, "replay": "true"}
    words = [f"{'+' * (key == 'exp')}{key}={value}" for key, value in keys.items()]
    return shlex.join(
        ["python", "-m", "pacexp", *words, *(f"--config-dir={each}" for each in command["config_dirs"])]
    )
