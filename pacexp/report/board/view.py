"""Build the tab's page: its controls, and the result drawn as they ask."""

import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pacexp._core.errors import InputError
from pacexp._core.schema import Column
from pacexp.report.board.runs import Entry
from pacexp.report.description import bound_label, free_settings
from pacexp.report.figures import pictures
from pacexp.report.loading import load
from pacexp.report.page import render
from pacexp.report.result import Result
from pacexp.report.selection import RISK_QUANTITIES, declarations, loss_title, varying
from pacexp.report.series import in_words

Query = Mapping[str, list[str]]

#: matplotlib's style is global, and TensorBoard serves each request on a thread of its own.
_DRAWING = threading.Lock()
_BOUND_SETS = {"best": "textbook and tightest", "all": "all", "none": "none"}


@dataclass(frozen=True)
class Select:
    """Describes the menu for the option `name` of `plot`. The empty choice leaves the option out."""

    name: str
    title: str
    choices: dict[str, str]
    chosen: str


@dataclass(frozen=True)
class Controls:
    """Holds the menus, and a box to tick for each of the `bounds`."""

    selects: list[Select]
    bounds: dict[str, str] = field(default_factory=dict)
    ticked: list[str] = field(default_factory=list)

    @property
    def options(self) -> dict[str, Any]:
        chosen = {each.name: each.chosen for each in self.selects if each.chosen and each.name != "run"}
        return chosen | {"bounds": tuple(self.ticked)} if self.ticked else chosen


def _tickable(result: Result, loss: str) -> dict[str, str]:
    """Return the labels of the bounds on the risk that have values under the loss, if one is given."""
    labels: dict[str, str] = {}
    for position, each in enumerate([loss] if loss else result.summary["loss"].unique()):
        part = result.select({"loss": each})
        valued, remark = set(part.summary["quantity"]), f", {loss_title(result, each)}" if position else ""
        for name, row in declarations(part).iterrows():
            if Column(name, kind="bound").quantity in valued and row["quantity"] in RISK_QUANTITIES:
                labels.setdefault(name, bound_label(row, with_delta=False) + remark)
    return labels


def _controls(result: Result, run: Select, query: Query) -> Controls:
    """Build the controls from the query, ignoring choices that the result lacks and menus of one choice."""
    selects = [run]

    def offer(name: str, title: str, choices: dict[str, str], default: str = "automatic") -> str:
        chosen = next((value for value in query.get(name, []) if value in choices), "")
        if len(choices) < 2:
            return ""
        selects.append(Select(name, title, {"": default} | choices, chosen))
        return chosen

    losses = {loss: loss_title(result, loss) for loss in result.summary["loss"].unique()}
    bounds = _tickable(result, offer("loss", "Loss", losses, "each"))
    ticked = [name for name in bounds if name in query.get("bound", [])]
    if ticked:
        selects.append(
            Select("bounds", "Bounds", {"ticked": "those ticked", "": "automatic"} | _BOUND_SETS, "ticked")
        )
    elif bounds:
        offer("bounds", "Bounds", _BOUND_SETS)
    implied = set(result.info.get("settings", [])) - set(free_settings(result))
    keys = {key: in_words(key) for key in varying(result.summary, result.keys) if key not in implied}
    x = offer("x", "Axis", keys)
    offer("hue", "Colour", {key: words for key, words in keys.items() if key != x})
    return Controls(selects, bounds, ticked)


@lru_cache(maxsize=4)
def _loaded(entry: Entry) -> Result:
    return load(entry.folder)


@lru_cache(maxsize=32)
def _drawn(entry: Entry, **options: Any) -> tuple[dict[str, bytes], list[str]]:
    """Return the figures, and the reason why any bound that was asked for is not in them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        figures = pictures(_loaded(entry), **options)
    return figures, [str(each.message) for each in caught if each.category is UserWarning]


def page_of(entries: Mapping[str, Entry], name: str, query: Query) -> str:
    """Return the page of one of the entries. It says below the controls what cannot be read or drawn."""
    run = Select("run", "Run", {path: entry.label for path, entry in entries.items()}, name)
    result, controls = Result(), Controls([run])
    with _DRAWING:
        try:
            result = _loaded(entries[name])
            controls = _controls(result, run, query)
            figures, remarks = _drawn(entries[name], **controls.options)
        except InputError as error:
            figures, remarks = {}, [str(error)]
    loss = controls.options.get("loss")
    return render(result.select({"loss": loss}) if loss else result, figures, controls, remarks)
