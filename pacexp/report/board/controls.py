"""Turn the tab's query into a call of `plot`, and into the menus and boxes that show that call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pacexp._core.schema import Column
from pacexp.report.arrangement import risk_figure, stored_figures, with_options
from pacexp.report.description import bound_label, free_settings
from pacexp.report.page import drawn_bounds
from pacexp.report.result import Result
from pacexp.report.selection import RISK_QUANTITIES, declarations, loss_title, varying
from pacexp.report.series import in_words
from pacexp.store.layout import Figure

Query = Mapping[str, list[str]]

_BOUND_SETS = {"best": "textbook and tightest", "all": "all", "none": "none"}


@dataclass(frozen=True)
class Select:
    """Describes the menu for the query's key `name`. The empty choice leaves the key out."""

    name: str
    title: str
    choices: dict[str, str]
    chosen: str


@dataclass
class Controls:
    """Holds the choices for the first figure, which `plot(name, **options)` draws as laid out in `figure`.

    `bounds` has the label of each box, and `ticked` the bounds that are drawn.
    """

    selects: list[Select] = field(default_factory=list)
    name: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    figure: Figure | None = None
    bounds: dict[str, str] = field(default_factory=dict)
    ticked: list[str] = field(default_factory=list)

    def offer(
        self, query: Query, name: str, title: str, choices: dict[str, str], default: str, fewest: int = 2
    ) -> str:
        """Add a menu if it has at least `fewest` choices, and return what the query chose of it."""
        chosen = next((value for value in query.get(name, []) if value in choices), "")
        if len(choices) < fewest:
            return ""
        self.selects.append(Select(name, title, ({"": default} if default else {}) | choices, chosen))
        return chosen

    @property
    def table_filter(self) -> dict[str, Any]:
        """Return what the tables keep: the chosen loss, and the bounds that were chosen by name."""
        wanted = {"loss": self.options["loss"]} if "loss" in self.options else {}
        return wanted | ({"bound": bounds} if isinstance(bounds := self.options.get("bounds"), list) else {})

    def python(self, folders: Sequence[Path]) -> str:
        """Return the code that draws the figure from these folders."""
        source = str(folders[0]) if len(folders) == 1 else [str(folder) for folder in folders]
        arguments = [repr(self.name)] if self.name else []
        arguments += [f"{option}={value!r}" for option, value in self.options.items()]
        return f"import pacexp\npacexp.load({source!r}).plot({', '.join(arguments)})"


def _bounds_on_risk(result: Result, loss: str) -> dict[str, str]:
    """Return the labels of the bounds on the risk that have values under the loss, if one is given."""
    labels: dict[str, str] = {}
    for position, each in enumerate([loss] if loss else result.summary["loss"].unique()):
        part = result.select({"loss": each})
        valued, remark = set(part.summary["quantity"]), f", {loss_title(result, each)}" if position else ""
        for name, row in declarations(part).iterrows():
            if Column(name, kind="bound").quantity in valued and row["quantity"] in RISK_QUANTITIES:
                labels.setdefault(name, bound_label(row, with_delta=False) + remark)
    return labels


def controls_of(result: Result, drawable: Sequence[str], query: Query) -> Controls:
    """Build the controls from the query, ignoring choices that the result lacks.

    `drawable` names the result's own figures that have data.
    """
    controls = Controls()
    name = controls.offer(query, "figure", "Figure", {each: in_words(each) for each in drawable}, "")
    losses = {loss: loss_title(result, loss) for loss in result.summary["loss"].unique()}
    loss = controls.offer(query, "loss", "Loss", losses, "each")
    implied = set(result.info.get("settings", [])) - set(free_settings(result))
    keys = {key: in_words(key) for key in varying(result.summary, result.keys) if key not in implied}
    x = controls.offer(query, "x", "Axis", keys, "automatic")
    hues = {key: words for key, words in keys.items() if key != x}
    hue = controls.offer(query, "hue", "Colour", hues, "automatic", fewest=1 if x else 2)
    controls.bounds = _bounds_on_risk(result, loss)
    named = [each for each in controls.bounds if each in query.get("bound", [])]
    if named:
        choices = {"ticked": "those ticked", "": "automatic"} | _BOUND_SETS
        controls.selects.append(Select("bounds", "Bounds", choices, "ticked"))
    bounds = named or controls.offer(
        query, "bounds", "Bounds", _BOUND_SETS if controls.bounds else {}, "automatic"
    )
    options = {"loss": loss, "x": x, "hue": hue, "bounds": bounds}
    controls.options = {option: value for option, value in options.items() if value}

    name = name or next(iter(drawable), "")
    own = next((figure for figure in stored_figures(result) if figure.name == name), None)
    has_curves = own is not None and any(panel.kind == "curve" for panel in own.panels)
    # Another axis or colour needs other panels, so it gets a figure of its own ahead of the experiment's.
    if x or hue or (controls.options and not has_curves):
        controls.figure = risk_figure(result.summary, **controls.options)
    elif own is not None:
        controls.name = name
        controls.figure = with_options(own, controls.options, {"curve": list(controls.options)})
    if controls.figure is not None:
        controls.ticked = list(drawn_bounds(result, controls.figure))
    return controls
