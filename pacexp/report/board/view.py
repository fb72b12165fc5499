"""Build the tab's page, and the files that can be saved from it."""

import io
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pandas as pd

from pacexp._core.errors import InputError, require_choice
from pacexp.report.board.controls import Controls, Query, controls_of
from pacexp.report.board.runs import Entry, Run
from pacexp.report.figures import pictures
from pacexp.report.loading import load
from pacexp.report.page import Picture, drawn_bounds, render, stored_pictures
from pacexp.report.result import Result
from pacexp.report.tables import tables_of
from pacexp.store.folder import as_csv
from pacexp.store.names import resume_command

#: matplotlib's style is global, and TensorBoard serves each request on a thread of its own.
_DRAWING = threading.Lock()
_MEDIA_TYPES = {"pdf": "application/pdf", "svg": "image/svg+xml", "csv": "text/csv", "tex": "text/plain"}
Shown = tuple[Entry, ...]


@dataclass
class Tab:
    """Holds what the tab adds to the report's page.

    `names` are the chosen keys of `menu`, and `resumes` the commands that finish what has stopped.
    """

    menu: Mapping[str, Entry]
    names: Sequence[str]
    controls: Controls = field(default_factory=Controls)
    python: str = ""
    resumes: list[str] = field(default_factory=list)

    @property
    def labels(self) -> dict[str, str]:
        return {name: entry.label for name, entry in self.menu.items()}

    @property
    def is_running(self) -> bool:
        return any(self.menu[name].running for name in self.names)

    @property
    def running(self) -> list[Run]:
        return list(dict.fromkeys(run for name in self.names for run in self.menu[name].runs if run.running))


def _without_overlap(entries: Sequence[Entry]) -> Shown:
    """Drop a job whose whole sweep is there too, which would count its trials twice."""
    folders = {entry.folder for entry in entries}
    return tuple(entry for entry in entries if folders.isdisjoint(entry.folder.parents))


@lru_cache(maxsize=4)
def _loaded(shown: Shown) -> tuple[Result, dict[str, Picture]]:
    """Return the result with its own figures."""
    result = load(shown[0].folder if len(shown) == 1 else [entry.folder for entry in shown])
    return result, stored_pictures(result, pictures(result))


def _figure_file(result: Result, controls: Controls, kind: str) -> tuple[bytes, list[str]]:
    """Return the first figure as a file, and the reason why any bound that was asked for is not in it."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        result.plot(controls.name, **controls.options).savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue(), [str(each.message) for each in caught if each.category is UserWarning]


@lru_cache(maxsize=32)
def _drawn(
    shown: Shown, choices: tuple[tuple[str, Any], ...]
) -> tuple[Controls, dict[str, Picture], list[str]]:
    """Return the controls, the figures with the chosen one first, and any remarks on it."""
    result, own = _loaded(shown)
    controls = controls_of(result, list(own), dict(choices))
    if not controls.options:
        return controls, ({controls.name: own[controls.name]} if controls.name else {}) | own, []
    try:
        png, remarks = _figure_file(result, controls, "png")
    except InputError as error:
        return controls, own, [str(error)]
    name = controls.name or (
        "risk along " + controls.options["x"] if "x" in controls.options else "risk, as chosen"
    )
    first = Picture(png, drawn_bounds(result, controls.figure) if controls.figure else {})
    return controls, {name: first} | {each: own[each] for each in own if each != name}, remarks


def _choices(query: Query) -> tuple[tuple[str, Any], ...]:
    return tuple(
        (key, tuple(query.get(key, ()))) for key in ("figure", "loss", "x", "hue", "bounds", "bound")
    )


def _has_stopped(entry: Entry, result: Result) -> bool:
    """Return whether `resume=` has work to do. Only a loaded sweep knows of the jobs that never began."""
    from_command_line = any(run.overrides for run in entry.runs)
    return from_command_line and not entry.running and not result.finished


def page_of(menu: Mapping[str, Entry], names: Sequence[str], query: Query) -> str:
    """Return the page of the named entries. It says below the controls what cannot be read or drawn."""
    shown, tab, result = _without_overlap([menu[name] for name in names]), Tab(menu, names), Result()
    with _DRAWING:
        try:
            result = _loaded(shown)[0]
            tab.controls, figures, remarks = _drawn(shown, _choices(query))
        except InputError as error:
            figures, remarks = {}, [str(error)]
    if figures:
        tab.python = tab.controls.python([entry.folder for entry in shown])
    stopped = [entry for entry in shown if len(shown) == 1 or not all(run.finished for run in entry.runs)]
    tab.resumes = [resume_command(entry.folder) for entry in stopped if _has_stopped(entry, result)]
    return render(result, figures, tab.controls.table_filter, tab, remarks)


def file_of(menu: Mapping[str, Entry], names: Sequence[str], query: Query) -> tuple[bytes, str]:
    """Return the page's first figure, its tables in LaTeX or one `table` as CSV, with the media type."""
    kind, shown = query.get("format", [""])[0], _without_overlap([menu[name] for name in names])
    require_choice("format", kind, _MEDIA_TYPES)
    with _DRAWING:
        result, own = _loaded(shown)
        controls = controls_of(result, list(own), query)
        if kind in ("pdf", "svg"):
            return _figure_file(result, controls, kind)[0], _MEDIA_TYPES[kind]
    result = result.select(controls.table_filter)
    if kind == "tex":
        return result.to_latex().encode(), _MEDIA_TYPES[kind]
    tables = {str(number): table for number, table in enumerate(tables_of(result), 1)}
    require_choice("table", number := query.get("table", ["1"])[0], tables)
    return as_csv(tables[number].cells.apply(_as_numbers)), _MEDIA_TYPES[kind]


def _as_numbers(column: pd.Series) -> pd.Series:
    """Turn a column of printed numbers, such as "1,024", back into numbers, and leave any other as it is."""
    numbers = pd.to_numeric(column.str.replace(",", ""), errors="coerce")
    return numbers if (numbers.notna() | (column == "")).all() else column
