"""The settings in which runs differ, named as the columns of their joint tables."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from pacexp._core.schema import AUDIT_COLUMNS, STATISTICS
from pacexp.store.data import ResultData

Settings = dict[str, Any]

#: Keys that change no number, or whose values the tables have already.
_NO_SETTINGS = ("device", "workers", "scheduler", "resume", "figures", "pictures", "sizes", "sweep")
_OWN_COLUMNS = {"study", "learner", "m", "trial", "run", "status", "detail", *STATISTICS, *AUDIT_COLUMNS} - {
    "delta"
}


def _flattened(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if key == "_target_":
            yield prefix[:-1], str(value).replace(":", ".").rpartition(".")[2]
        elif isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.") if key not in _NO_SETTINGS else ()
        elif key != "_partial_" and not (key in _NO_SETTINGS and prefix.partition(".")[0] in ("", "studies")):
            yield f"{prefix}{key}", value


def _arguments(text: str) -> Any:
    """A repr such as "SVC(C=10)" in the form of a config. Release 1 kept no more of a run from Python."""
    with suppress(SyntaxError, ValueError):
        node = ast.parse(text, mode="eval").body
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        named = {each.arg: each.value for each in node.keywords}
        named |= {f"argument {index + 1}": each for index, each in enumerate(node.args)}
        return {"_target_": ast.unparse(node.func)} | {
            k: _arguments(ast.unparse(v)) for k, v in named.items()
        }
    return text


def _from_python(info: Mapping[str, Any]) -> Settings:
    first = next(iter(info.get("learners", {}).values()), None)
    described = {"distribution": info.get("distribution"), "learner": first}
    objects = dict(_flattened({name: _arguments(text) for name, text in described.items() if text}))
    if "parameters" in info:
        objects = {name: objects[name] for name in described if name in objects} | info["parameters"]
    return objects | {key: info[key] for key in ("seed", "delta", "trials", "eps") if key in info}


def settings_of(runs: Sequence[ResultData]) -> list[Settings]:
    """Each run's settings by their full keys, such as "learner.lam". Those that were typed come first."""
    if not all(run.info.get("config") for run in runs):
        return [_from_python(run.info) for run in runs]
    settings = []
    for run in runs:
        typed, config = run.info.get("command", {}).get("overrides", {}), dict(_flattened(run.info["config"]))
        first = {key: config.get(key) for key in ("exp", "distribution", *typed)} | {"exp": typed.get("exp")}
        settings.append({key: value for key, value in first.items() if value is not None} | config)
    return settings


def _contradicts(run: ResultData, name: str, value: Any) -> bool:
    """Whether the run has a column of that name which means something else."""
    tables = [run.trials, run.audit, *run.tables.values()]
    return name not in run.keys and any(
        (table[name].dropna() != value).any() for table in tables if name in table
    )


def _differing(
    runs: Sequence[ResultData], settings: Sequence[Settings], planned: Sequence[Settings]
) -> list[str]:
    # Between two kinds of learner, a key that only one of them has is no difference of its own.
    alike = (
        len({repr([own.get(key) for key in ("protocol", "learner", "distribution")]) for own in settings})
        == 1
    )
    keys = []
    for key in dict.fromkeys(key for own in settings for key in own if key != "learner"):
        values = {repr(own.get(key)) for own in settings if alike or key in own}
        values |= {repr(own[key]) for own in planned if key in own}
        swept = {key.rpartition(".")[2] in run.keys for run in runs}
        if len(values) > 1 or len(swept) > 1:
            keys.append(key)
    return keys


def columns_of(runs: Sequence[ResultData], planned: Sequence[Settings] = ()) -> list[Settings]:
    """For each run, and then each job that was only `planned`, its value in each new column.

    A column is named as `sweep=` names it, and has its group only in a clash: "learner.degree", "run.trials".
    """
    settings = settings_of(runs)
    keys = _differing(runs, settings, planned)
    uses = Counter(key.rpartition(".")[2] for key in keys)
    rows: list[Settings] = [{} for _ in [*runs, *planned]]
    for key in keys:
        name, values = key.rpartition(".")[2], [own.get(key) for own in [*settings, *planned]]
        if not all(isinstance(own[key], Real) for own in [*settings, *planned] if key in own):
            values = [str(value) for value in values]
        clash = uses[name] > 1 or name in _OWN_COLUMNS or all(name in run.keys for run in runs)
        if clash or any(_contradicts(run, name, value) for run, value in zip(runs, values, strict=False)):
            name = key if "." in key else f"run.{key}"
        for row, own, value in zip(rows, [*settings, *planned], values, strict=True):
            row |= {name: value} if key in own else {}
    return rows
