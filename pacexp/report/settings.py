"""Find the settings in which runs differ, and name them as columns of their joint tables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from pacexp._core.schema import AUDIT_COLUMNS, STATISTICS
from pacexp.store.data import ResultData

Settings = dict[str, Any]

#: Config keys that change no number, or whose values the tables have already.
_NOT_SETTINGS = (
    "device",
    "workers",
    "scheduler",
    "resume",
    "figures",
    "pictures",
    "sizes",
    "sweep",
    "keep_models",
)
_OWN_COLUMNS = {"study", "learner", "m", "trial", "run", "status", "detail", *STATISTICS, *AUDIT_COLUMNS} - {
    "delta"
}


def _flattened(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if key == "_target_":
            yield prefix[:-1], str(value).replace(":", ".").rpartition(".")[2]
        elif isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.") if key not in _NOT_SETTINGS else ()
        elif key != "_partial_" and not (
            key in _NOT_SETTINGS and prefix.partition(".")[0] in ("", "studies")
        ):
            yield f"{prefix}{key}", value


def _settings_from_python(info: Mapping[str, Any]) -> Settings:
    """Return the settings of a run without a config: its classes, their parameters and its arguments."""
    first = next(iter(info.get("learners", {}).values()), None)
    reprs = {"distribution": info.get("distribution"), "learner": first}
    classes = {name: text.partition("(")[0] for name, text in reprs.items() if text}
    arguments = {key: info[key] for key in ("seed", "delta", "trials", "eps") if key in info}
    return classes | info.get("parameters", {}) | arguments


def _settings_of(runs: Sequence[ResultData]) -> list[Settings]:
    """Return each run's settings by their full keys, such as "learner.lam", with the typed ones first."""
    if not all(run.info.get("config") for run in runs):
        return [_settings_from_python(run.info) for run in runs]
    settings = []
    for run in runs:
        typed, config = run.info.get("command", {}).get("overrides", {}), dict(_flattened(run.info["config"]))
        first = {key: config.get(key) for key in ("exp", "distribution", *typed)} | {"exp": typed.get("exp")}
        settings.append({key: value for key, value in first.items() if value is not None} | config)
    return settings


def _contradicts(run: ResultData, name: str, value: Any) -> bool:
    """Return whether the run has a column of that name which means something else."""
    tables = [run.trials, run.audit, *run.tables.values()]
    return name not in run.keys and any(
        (table[name].dropna() != value).any() for table in tables if name in table
    )


def _differing_keys(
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


def setting_columns(runs: Sequence[ResultData], planned: Sequence[Settings] = ()) -> list[Settings]:
    """Return the values of the new columns for each run, and then for each run that was only `planned`.

    A column is named as in `sweep=`, and has its group only if names clash: "learner.degree", "run.trials".
    """
    settings = _settings_of(runs)
    keys = _differing_keys(runs, settings, planned)
    uses = Counter(key.rpartition(".")[2] for key in keys)
    rows: list[Settings] = [{} for _ in [*runs, *planned]]
    for key in keys:
        name, values = key.rpartition(".")[2], [own.get(key) for own in [*settings, *planned]]
        given = [own[key] for own in [*settings, *planned] if key in own]
        # To scikit-learn 1 and 1.0 are different settings, which a column of numbers would merge.
        if not all(isinstance(each, Real) for each in given) or len(set(given)) < len(set(map(str, given))):
            values = [str(value) for value in values]
        clash = uses[name] > 1 or name in _OWN_COLUMNS or all(name in run.keys for run in runs)
        if clash or any(_contradicts(run, name, value) for run, value in zip(runs, values, strict=False)):
            name = key if "." in key else f"run.{key}"
        for row, own, value in zip(rows, [*settings, *planned], values, strict=True):
            row |= {name: value} if key in own else {}
    return rows
