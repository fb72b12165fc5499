"""Describe figures as data, which is stored with a run so that its tables alone can redraw them."""

from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any

from pacexp._core.errors import InputError


@dataclass(frozen=True)
class Panel:
    """Describes one pair of axes, which `pacexp.report.panels.KINDS[kind]` draws with the `options`.

    `where` keeps the rows of each table whose column has that value, or one of those values.
    """

    kind: str = "curve"
    title: str = ""
    where: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Figure:
    """Describes a grid of panels, saved as figures/<name>.png and .pdf. Panels with no data are left out."""

    name: str
    panels: list[Panel]
    title: str = ""
    columns: int | None = None

    def __post_init__(self) -> None:
        if PureWindowsPath(str(self.name)).anchor or ".." in PureWindowsPath(str(self.name)).parts:
            raise InputError(f"figures: the name {self.name!r} leads outside the folder of figures")

    def untitled(self) -> "Figure":
        """Drop the titles, which make claims, and name each panel only by the rows that it keeps."""
        panels = [replace(panel, title=", ".join(map(str, panel.where.values()))) for panel in self.panels]
        return replace(self, title="", panels=panels)

    @classmethod
    def of(cls, description: dict[str, Any]) -> "Figure":
        """Build a figure from its description in run.json or an exp file."""
        try:
            fields: dict[str, Any] = {"panels": [Panel(**panel) for panel in description["panels"]]}
            return cls(**description | fields)
        except (TypeError, KeyError) as error:
            raise InputError(
                "figures: each takes name, panels, title, columns; a panel takes kind, title, where, options"
            ) from error
