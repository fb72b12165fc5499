"""Draw the figure that is asked for, and save a result's figures as PNG and PDF."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
from fontTools import subset
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg

from pacexp._core.errors import InputError, require_choice, require_instance
from pacexp._core.schema import Column
from pacexp.report import style
from pacexp.report.arrangement import (
    CONTENT_OPTIONS,
    check_names,
    risk_figure,
    stored_figures,
    warn_of_unused,
    with_options,
)
from pacexp.report.canvas import Place, can_draw, draw_on, options_of
from pacexp.report.grid import Frame, render
from pacexp.store.data import ResultData
from pacexp.store.folder import write_bytes
from pacexp.store.layout import Figure, Panel

#: A PDF places each glyph itself and never reads these tables, but cutting them down is half of saving it.
_LAYOUT_TABLES = ("GDEF", "GPOS", "GSUB", "MATH", "kern")


def has_data(result: ResultData, figure: Figure) -> bool:
    return any(can_draw(result, panel) for panel in figure.panels)


def _given_options(options: dict[str, Any]) -> dict[str, Any]:
    """Drop the options that are None, and replace losses and bounds by their names."""
    given = {name: value for name, value in options.items() if value is not None}
    if "loss" in given:
        given["loss"] = getattr(given["loss"], "name", given["loss"])
    if "bounds" in given and not isinstance(given["bounds"], str):
        given["bounds"] = [getattr(each, "name", each) for each in np.ravel(given["bounds"]).tolist()]
    return given


def _candidates(result: ResultData, name: str | None, options: dict[str, Any]) -> Iterator[Figure]:
    """Yield the figures that would answer the request, best first."""
    stored = stored_figures(result)
    if name is not None:
        require_choice("the figure's name", name, [figure.name for figure in stored])
    if name is not None or not set(options) & set(CONTENT_OPTIONS):
        for figure in [each for each in stored if name in (None, each.name)]:
            kinds = {panel.kind: options_of(panel.kind) for panel in figure.panels}
            allowed = list(dict.fromkeys(option for own in kinds.values() for option in own))
            if name is not None:
                for option in options:
                    require_choice(f"an option of the figure {name}", option, allowed)
            if set(options) <= set(allowed):
                yield with_options(figure, options, kinds)
    if name is None:
        for option in options:
            require_choice("an option of plot", option, options_of("curve"))
        yield risk_figure(result.summary, **options)


def _on_one_axes(result: ResultData, options: dict[str, Any]) -> Panel:
    """Return one panel for all learners and settings, under the first loss that has the bounds asked for."""
    bounds = [Column(name, kind="bound").quantity for name in np.ravel(options.get("bounds", []))]
    losses = result.select({"quantity": bounds}).summary["loss"]
    return Panel(options={"loss": next(iter(losses), None)} | options)


def plot(
    result: ResultData,
    name: str | None = None,
    *,
    ax: Any = None,
    title: str | None = None,
    figsize: tuple[float, float] | None = None,
    legend: Place = None,
    **options: Any,
) -> matplotlib.figure.Figure:
    """See `Result.plot`."""
    options = _given_options(options)
    if all(panel.kind == "curve" for each in result.figures if each.name == name for panel in each.panels):
        check_names(result, options)
    axes = [] if ax is None else list(np.ravel(ax))
    for each in axes:
        require_instance("ax", each, Axes)
    if ax is not None and figsize is not None:
        raise InputError("figsize is for a new figure; with ax, give your own figure its size")
    if ax is None and figsize is None:
        figsize = style.users_setting("figure.figsize")
    frame = Frame(figsize, legend, captioned=title != "")
    for figure in _candidates(result, name, options):
        if ax is None:
            titled = figure if title is None else replace(figure, title=title)
            if (canvas := render(result, titled, frame)) is not None:
                warn_of_unused(result, figure.panels, options)
                return canvas
        elif panels := [panel for panel in figure.panels if can_draw(result, panel)]:
            if name is None and len(axes) == 1 < len(panels) and {each.kind for each in panels} == {"curve"}:
                panels = [_on_one_axes(result, options)]
            warn_of_unused(result, panels, options)
            return _draw_on_axes(axes, result, panels, title, legend)
    raise InputError("this result has nothing to draw" + (" with these options" if options else ""))


def _draw_on_axes(
    axes: Sequence[Any], result: ResultData, panels: list[Panel], title: str | None, legend: Place
) -> Any:
    if len(axes) < len(panels):
        raise InputError(
            f"ax: this figure has {len(panels)} panels; give as many axes, or pick one with where()"
        )
    for each, panel in zip(axes, panels, strict=False):
        draw_on(each, result, panel if title is None else replace(panel, title=title), legend)
        if title == "":
            each.set_title("")
    return axes[0].figure


@contextmanager
def _without_layout_tables() -> Iterator[None]:
    """Have fontTools drop the `_LAYOUT_TABLES` from embedded fonts. matplotlib has no setting for that."""
    options: Any = subset.Options
    usual = getattr(options, "_drop_tables_default", [])
    options._drop_tables_default = [*usual, *_LAYOUT_TABLES]
    try:
        yield
    finally:
        options._drop_tables_default = usual


def _rendered_files(
    result: ResultData, figures: list[Figure], formats: Sequence[str]
) -> dict[tuple[str, str], bytes]:
    """Return the content of each figure's file, by its name and format."""
    files = {}
    with warnings.catch_warnings():
        # A label in a script that the font lacks is drawn as boxes; that is no reason for alarm.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for figure in figures:
            if (canvas := render(result, figure, Frame())) is None:
                continue
            # Left to itself, `savefig` lays the figure out and draws it twice for each format.
            FigureCanvasAgg(canvas)
            canvas.set_dpi(130)
            canvas.get_layout_engine().execute(canvas)  # type: ignore[union-attr]
            canvas.set_layout_engine(None)
            for kind in formats:
                buffer = io.BytesIO()
                canvas.savefig(buffer, format=kind, dpi=130)
                files[figure.name, kind] = buffer.getvalue()
    return files


def pictures(result: ResultData) -> dict[str, bytes]:
    """Return the PNG of each figure that has data."""
    files = _rendered_files(result, stored_figures(result), ["png"])
    return {name: png for (name, _), png in files.items()}


def write_figures(result: ResultData, folder: Path) -> dict[str, bytes]:
    """Save every figure that has data, and return each one's PNG."""
    with _without_layout_tables():
        files = _rendered_files(result, stored_figures(result), ["png", "pdf"])
    for (name, kind), content in files.items():
        write_bytes(folder / f"{name}.{kind}", content)
    return {name: content for (name, kind), content in files.items() if kind == "png"}
