"""Join several studies, or several runs, into one result."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.schema import judge
from pacexp.report.arrangement import risk_figure
from pacexp.report.result import Result
from pacexp.report.selection import series_name
from pacexp.report.settings import setting_columns
from pacexp.store.data import ResultData, study_folder
from pacexp.store.layout import Figure
from pacexp.store.models import FILE_COLUMN, TABLE
from pacexp.store.sweeps import RunOutcome

#: In each main table, the first column that is not a key.
_FIRST_VALUES = {"trials": "trial", "summary": "loss", "audit": "bound"}
_MOST_SIDE_BY_SIDE = 24


def _keys(table: pd.DataFrame, first_value: str | None) -> list[str]:
    return list(table.columns[: table.columns.get_loc(first_value)]) if first_value in table else []


def _concatenated(
    parts: Sequence[tuple[pd.DataFrame, Mapping[str, Any]]], first_value: str | None
) -> pd.DataFrame:
    """Put the tables end to end, each with its further keys. Every key stands ahead of `first_value`."""
    parts = [(table, keys) for table, keys in parts if len(table)] or parts
    joined = pd.concat([table.assign(**keys) for table, keys in parts], ignore_index=True)
    names = [name for table, _ in parts for name in _keys(table, first_value)]
    names += [name for _, keys in parts for name in keys]
    for name in names:
        # Parquet takes no column that is a number in one part and text in another.
        if pd.api.types.infer_dtype(joined[name]) in ("mixed", "mixed-integer"):
            joined[name] = joined[name].map(str, na_action="ignore")
    return joined[list(dict.fromkeys([*joined.columns.intersection(["study"]), *names, *joined.columns]))]


def _join(parts: Sequence[tuple[ResultData, Mapping[str, Any], str]]) -> Result:
    """Join the parts. Each is a result, the keys to add to its rows, and the folder for its files."""
    results = [result for result, _, _ in parts]
    return Result(
        **{
            name: _concatenated([(getattr(result, name), keys) for result, keys, _ in parts], first_value)
            for name, first_value in _FIRST_VALUES.items()
        },
        tables={
            name: _concatenated(
                [(each.tables[name], keys) for each, keys, _ in parts if name in each.tables],
                FILE_COLUMN if name == TABLE else None,
            )
            for name in dict.fromkeys(name for result in results for name in result.tables)
        },
        documents={f"{at}/{name}": value for each, _, at in parts for name, value in each.documents.items()},
        files={f"{at}/{name}": value for each, _, at in parts for name, value in each.files.items()},
        model_files={name: file for each in results for name, file in each.model_files.items()},
        info={
            "device": results[0].info.get("device"),
            "tightest": all(each.info.get("tightest", True) for each in results),
            "show": list(dict.fromkeys(name for each in results for name in each.info.get("show", []))),
            "losses": {name: loss for each in results for name, loss in each.info.get("losses", {}).items()},
        },
        finished=all(result.finished for result in results),
    )


def _file_names(result: ResultData) -> list[str]:
    return [*(f"{name}.json" for name in result.documents), *result.files]


def _notes_with_folder(result: ResultData, folder: str) -> Iterable[str]:
    """Return the result's notes, with `folder` put before each of its files that they name."""
    names = "|".join(map(re.escape, _file_names(result))) or "(?!)"
    return (
        re.sub(rf"(?<![\w./\\-])({names})\b", lambda name: f"{folder}/{name[0]}", n) for n in result.notes
    )


def _merged_figures(parts: Sequence[tuple[str, ResultData, Mapping[str, Any]]]) -> list[Figure]:
    """Merge the panels of the figures that share a name. A part is a name, a result and its keys."""
    merged = []
    for name in dict.fromkeys(figure.name for _, result, _ in parts for figure in result.figures):
        own = [(part, f, keys) for part, result, keys in parts for f in result.figures if f.name == name]
        one_title = len({figure.title for _, figure, _ in own}) == 1
        uses = Counter(panel.title for _, figure, _ in own for panel in figure.panels)
        panels = []
        for part, figure, keys in own:
            for panel in figure.panels:
                title = panel.title or ("" if one_title else figure.title)
                if not panel.title or uses[title] > 1:
                    title = f"{part}: {title}" if title else part
                panels.append(replace(panel, title=title, where=panel.where | dict(keys)))
        merged.append(Figure(name, panels, own[0][1].title if one_title else ""))
    return merged


def combine(studies: Mapping[str, ResultData]) -> Result:
    """Join studies under a column `study`. Each one's documents and files are kept under studies/NAME/.

    They also keep their plain names, where a later study's replace an earlier one's.
    """
    joined = _join([(each, {"study": study}, study_folder(study)) for study, each in studies.items()])
    notes = [
        f"{study}: {note}"
        for study, each in studies.items()
        for note in _notes_with_folder(each, study_folder(study))
    ]
    makers = Counter(name for each in studies.values() for name in _file_names(each))
    if shared := [name for name, count in makers.items() if count > 1]:
        notes.append(
            f"Each study's own files are in studies/NAME/. At the top, {', '.join(shared)} "
            "come from the last study that made them."
        )
    return replace(
        joined,
        audit=judge(joined.audit),
        documents={name: value for each in studies.values() for name, value in each.documents.items()}
        | joined.documents,
        files={name: value for each in studies.values() for name, value in each.files.items()} | joined.files,
        figures=_merged_figures([(study, each, {"study": study}) for study, each in studies.items()]),
        notes=notes,
        info=joined.info | {"studies": {study: each.info for study, each in studies.items()}},
    )


def join_runs(outcomes: Sequence[RunOutcome]) -> Result:
    """Join runs, with a column for each setting that differs and a table `runs` that lists their outcomes."""
    runs = {each.name: each.result for each in outcomes if each.result is not None}
    absent = [each for each in outcomes if each.result is None]
    if not runs:
        raise InputError(
            "no run has results: " + "; ".join(f"{each.name}: {each.detail}" for each in absent[:3])
        )
    planned = [{k: v for k, v in each.overrides.items() if k != "distribution"} for each in absent]
    columns = setting_columns(list(runs.values()), planned)
    settings = dict(zip([*runs, *(each.name for each in absent)], columns, strict=True))
    names = list(dict.fromkeys(name for own in columns for name in own))
    keys = {
        name: {k: v for k, v in settings[name].items() if k not in run.keys} for name, run in runs.items()
    }
    if _share_a_point(runs, keys):
        keys = {name: own | {"run": name} for name, own in keys.items()}
    joined = _join([(run, keys[name], name) for name, run in runs.items()])
    rows = [
        {"run": each.name} | settings[each.name] | {"status": each.status, "detail": each.detail}
        for each in outcomes
    ]
    listing = pd.DataFrame(rows, columns=["run", *names, "status", "detail"])

    notes = {name: list(_notes_with_folder(run, name)) for name, run in runs.items()}
    common = [note for note in next(iter(notes.values())) if all(note in own for own in notes.values())]
    return replace(
        joined,
        tables=joined.tables | {"runs": listing},
        figures=_joint_figures(
            joined, [(series_name(keys[name]), run, keys[name]) for name, run in runs.items()]
        ),
        notes=common
        + [f"{name}: {note}" for name, own in notes.items() for note in own if note not in common],
        info=joined.info | {"settings": names, "runs": {name: run.info for name, run in runs.items()}},
        finished=all(each.status == "finished" for each in outcomes),
    )


def _share_a_point(runs: Mapping[str, ResultData], keys: Mapping[str, Mapping[str, Any]]) -> bool:
    """Return whether two runs have a point that no key tells apart."""
    points = [run.summary[run.keys].drop_duplicates().assign(**keys[name]) for name, run in runs.items()]
    alike = len({repr(own) for own in keys.values()}) < len(keys)
    filled = [each for each in points if len(each)]
    return bool(pd.concat(filled).duplicated().any()) if filled else alike


def _joint_figures(
    joined: Result, parts: Sequence[tuple[str, ResultData, Mapping[str, Any]]]
) -> list[Figure]:
    """Return the runs' first figures side by side, unless they are curves, and a figure of all risks."""
    leading = [
        (name, replace(run, figures=run.figures[:1]), keys)
        for name, run, keys in parts
        if run.figures and any(panel.kind != "curve" for panel in run.figures[0].panels)
    ]
    figures = _merged_figures(leading) if len(leading) <= _MOST_SIDE_BY_SIDE else []
    compared = {"hue": "learner"} if joined.summary["learner"].nunique() > 1 else {}
    return [*(each for each in figures if each.name != "risk"), risk_figure(joined.summary, **compared)]
