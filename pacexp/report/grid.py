"""Lay a figure's panels out in a grid, with a heading and legends, on a canvas of our size or the user's."""

import io
import itertools
import math
import re
import textwrap
import warnings
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
import matplotlib.figure
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text

from pacexp._core.errors import InputError, as_list, require_choice, require_number
from pacexp._core.fields import set_fields
from pacexp.report import style
from pacexp.report.canvas import (
    Place,
    add_compact_legend,
    add_legend,
    draw_panel,
    finish_panel,
    legend_columns,
    legend_entries,
    typeset_only_formulas,
    wrapped,
)
from pacexp.report.description import caption, fixed_size
from pacexp.report.words import relabelled
from pacexp.store.data import ResultData
from pacexp.store.layout import Figure, Panel

#: These lengths are in inches, for type of `style.TYPE_SIZE`.
_PANEL_WIDTH, _PANEL_HEIGHT, _LEGEND_ROW, _HEADING = 6.6, 4.7, 0.27, 0.8
_LEAST_AXES_WIDTH, _LEAST_AXES_HEIGHT = 1.7, 1.6
#: The sizes of type, in points, that a small figure starts from, and that print can barely show.
_PRINT_TYPE, _LEAST_TYPE = 8, 5
_SHRINK, _MOST_TRIES = 0.92, 25


class Canvas(matplotlib.figure.Figure):
    """A figure that saves TrueType fonts, and that a notebook shows even before pyplot has been used."""

    def savefig(self, fname: Any, **options: Any) -> None:
        # The type of font is read when the figure is saved, which is after our style has been left.
        fonts = {key: value for key, value in style.rc().items() if key == "pdf.fonttype"}
        # PdfPages embeds its fonts when it closes, and text that was set for another type would be garbled.
        with matplotlib.rc_context({} if isinstance(fname, PdfPages) else fonts):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=max(72, 600 / self.get_figwidth()))
        return buffer.getvalue()


@dataclass(frozen=True)
class Frame:
    """Holds the options of `plot` that concern the whole figure. With no `figsize`, the panels set it."""

    figsize: tuple[float, float] | None = None
    legend: Place = None
    captioned: bool = True

    def __post_init__(self) -> None:
        require_choice("legend", self.legend, ["below", "right", False, None])
        if self.figsize is not None:
            if len(sides := as_list(self.figsize)) != 2:
                raise InputError(f"figsize must be a pair (width, height) in inches, not {self.figsize!r}")
            set_fields(self, figsize=tuple(require_number("each of figsize", side, 1, 100) for side in sides))


def render(result: ResultData, figure: Figure, frame: Frame) -> Canvas | None:
    """Draw the panels that have data, in our style. Returns None if none has any.

    Until everything fits, the type shrinks if the size is given, and otherwise the canvas grows.
    """
    type_size: float = style.TYPE_SIZE
    if frame.figsize:
        type_size = max(_PRINT_TYPE, round(min(1.4 * frame.figsize[0], 2.4 * frame.figsize[1])))
    # Our own sizes are chosen to fit, and measuring would double the time of drawing.
    measured = frame.figsize or frame.legend == "right" or style.user_sets_type()
    own_legend_size = style.users_setting("legend.fontsize") is not None
    for attempt in range(_MOST_TRIES):
        shrink, growth = (_SHRINK**attempt, 1.0) if frame.figsize else (1.0, _SHRINK**-attempt)
        with matplotlib.rc_context(style.rc(type_size, shrink)):
            canvas, points = (
                _draw_grid(result, figure, frame, growth, own_legend_size),
                matplotlib.rcParams["font.size"],
            )
            if canvas is None or not measured or _fits(canvas):
                break
    if shrink < 1 and (points < _LEAST_TYPE or style.user_sets_type()):
        warnings.warn(
            f"the type is cut to {points:.2g} points to fit the figure's size; for larger type, draw fewer "
            "panels or bounds, or give title='' or legend=False",
            stacklevel=4,
        )
    return canvas


def _tick_labels(axis: Axis) -> list[Text]:
    """Return the labels that are drawn. An axis also keeps those of ticks that are out of view."""
    low, high = sorted(axis.get_view_interval())
    places = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
    return [label for place, label in places if low <= place <= high]


def _boxes(artists: list[Any]) -> list[Any]:
    """Return the artists' extents, less half a pixel, so that those that only touch do not overlap."""
    shown = [each for each in artists if not isinstance(each, Text) or each.get_text()]
    return [each.get_window_extent().padded(-0.5) for each in shown]


def _fits(canvas: Canvas) -> bool:
    """Return whether the axes have room, and no legend, title or label is cut off or covers another."""
    with warnings.catch_warnings(action="ignore"):
        canvas.draw_without_rendering()
    apart: list[Any] = [*canvas.findobj(Legend), *canvas.texts]
    inside: list[Any] = []
    for axes in canvas.axes:
        width, height = canvas.get_size_inches() * axes.get_position(original=True).size / style.type_scale()
        if width < _LEAST_AXES_WIDTH or height < _LEAST_AXES_HEIGHT:
            return False
        across, up = (_tick_labels(axis) if axes.axison else [] for axis in (axes.xaxis, axes.yaxis))
        # The boxes about slanted labels overlap although the labels do not.
        apart += [axes, axes.title, axes.xaxis.label, axes.yaxis.label]
        apart += [each for each in across + up if not each.get_rotation()]
        inside += [*across, *up, *axes.texts]
        along = sorted(_boxes([each for each in across if not each.get_rotation()]), key=lambda box: box.x0)
        if any(right.x0 - left.x1 < 0.3 * left.height for left, right in itertools.pairwise(along)):
            return False
    whole, separate = canvas.bbox, _boxes(apart)
    return all(
        whole.contains(*box.min) and whole.contains(*box.max) for box in separate + _boxes(inside)
    ) and not any(one.fully_overlaps(other) for one, other in itertools.combinations(separate, 2))


def _caption_and_titled_panels(result: ResultData, drawn: list[Panel]) -> tuple[str, list[Panel]]:
    """Return the figure's caption, and its panels with m in their titles if they differ in m."""
    parts = [result.select(each.where) if each.kind in ("curve", "histogram") else None for each in drawn]
    if not (rows := [each.summary for each in parts if each is not None]):
        return "", drawn
    shown = replace(result, summary=pd.concat(rows))
    sizes = ["" if each is None or fixed_size(shown) else fixed_size(each) for each in parts]
    titles = [
        each.title
        if not size or re.search(r"\bm = ", each.title)
        else f"{each.title}, {size}".removeprefix(", ")
        for each, size in zip(drawn, sizes, strict=True)
    ]
    return caption(shown), [replace(each, title=title) for each, title in zip(drawn, titles, strict=True)]


def _can_share_legend(legends: list[tuple[Panel, list[str]]]) -> bool:
    """Return whether each colour and line style means the same in all the panels."""
    return all(labels == legends[0][1] for _, labels in legends) or all(
        panel.kind in ("separators", "shattered")
        or (panel.kind == "curve" and labels[:1] == ["empirical risk"])
        for panel, labels in legends
    )


def _one_lists_all(legends: list[dict[str, Any]]) -> bool:
    """Return whether one legend has every entry of the others, with lines of the same colour and style."""

    def looks(entries: dict[str, Any]) -> set[tuple[Any, ...]]:
        return {
            (label, str(each.get_color()), each.get_linestyle()) if isinstance(each, Line2D) else (label,)
            for label, each in entries.items()
        }

    longest = looks(max(legends, key=len))
    return all(looks(each) <= longest for each in legends)


def _columns(figure: Figure, count: int, frame: Frame) -> int:
    """Return the number of columns. In a given size it is that which leaves the panels the most room."""
    columns = min(count, figure.columns or (2 if count == 4 else 3))
    # A figure that states its columns and has several rows means something by them.
    if frame.figsize is None or (figure.columns and columns < count):
        return columns
    width, height = frame.figsize
    return max(range(1, count + 1), key=lambda n: min(width / n, 1.2 * height / math.ceil(count / n)))


def _own_size(
    panels: list[Panel], columns: int, legends: list[list[str]], frame: Frame
) -> tuple[float, float]:
    """Return the size that leaves each panel its usual room. There is one legend, or one for each panel."""
    rows, scale, shared = math.ceil(len(panels) / columns), style.type_scale(), len(legends) == 1
    width = columns * (_PANEL_WIDTH if len(panels) > 1 else 1.5 * _PANEL_WIDTH)
    if len(panels) > 2 and all(panel.kind == "separators" for panel in panels):
        width = columns * _PANEL_HEIGHT
    height = rows * _PANEL_HEIGHT + _HEADING * scale
    if frame.legend == "right":
        longest = max((len(label) for labels in legends for label in labels), default=0)
        width += (1 if shared else columns) * (0.6 + 0.1 * longest) * scale
    elif frame.legend is not False:
        room = width if shared else width / columns
        lines = max(math.ceil(len(labels) / legend_columns(labels, room)) for labels in legends)
        height += (1 if shared else rows) * lines * _LEGEND_ROW * scale
    return width, height


def _draw_grid(
    result: ResultData, figure: Figure, frame: Frame, growth: float, own_legend_size: bool
) -> Canvas | None:
    # The grid and the size depend on what is drawn, so they are set afterwards.
    canvas, drawn = Canvas(frame.figsize, layout="constrained"), []
    FigureCanvasAgg(canvas)
    for panel in figure.panels:
        axes = canvas.add_subplot()
        # The ticks are chosen when the figure is saved, for the size of type that is stated here.
        axes.tick_params("x", labelsize=matplotlib.rcParams["xtick.labelsize"])
        axes.tick_params("y", labelsize=matplotlib.rcParams["ytick.labelsize"])
        if draw_panel(axes, result, panel):
            drawn.append(panel)
        else:
            axes.remove()
    if not drawn:
        return None
    subtitle, panels = _caption_and_titled_panels(result, drawn)
    entries = [legend_entries(axes) for axes in canvas.axes]
    legends = [list(own) for own in entries]
    shared = len(panels) > 1 and _can_share_legend(list(zip(panels, legends, strict=True)))
    # In a given size room is scarce, so even a lone panel's legend takes the figure's whole width.
    shared = shared or bool(frame.figsize and _one_lists_all(entries))
    union = {label: handle for own in entries for label, handle in own.items()}
    columns = _columns(figure, len(panels), frame)
    width, height = frame.figsize or _own_size(panels, columns, [list(union)] if shared else legends, frame)
    canvas.set_size_inches(width := growth * width, growth * height)

    grid = canvas.add_gridspec(math.ceil(len(panels) / columns), columns)
    place: Place = "below" if frame.legend is None else frame.legend
    panel_width = width / columns * (0.7 if place == "right" else 1)
    for position, (axes, panel) in enumerate(zip(canvas.axes, panels, strict=True)):
        axes.set_subplotspec(grid[position])
        finish_panel(axes, panel, panel_width)
        if not shared:
            add_legend(axes, entries[position], place, panel_width - _inches_of_names(axes))
    if shared and frame.figsize and place == "below":
        add_compact_legend(canvas, union, may_shrink=not own_legend_size)
    elif shared:
        add_legend(canvas, union, place, width)

    room = width / style.type_scale()
    title = wrapped(relabelled(figure.title, panels[0].options.get("labels")), 6.3 * room)
    subtitle = subtitle.removeprefix(f"{title} · ")
    # A figure of a given size goes into a document, whose own caption serves where ours has no room.
    if not frame.captioned or (frame.figsize and len(subtitle) > 10.5 * room):
        subtitle = ""
    _add_heading(canvas, result, title, textwrap.wrap(subtitle, int(15 * room)))
    return canvas


def _inches_of_names(axes: Axes) -> float:
    """Estimate the width of the bars' names to the left of the axes. A legend is centred without them."""
    names = [tick.label1.get_text() for tick in axes.yaxis.majorTicks]
    return 0.1 * max(map(len, names), default=0) * style.type_scale()


def _add_heading(canvas: Canvas, result: ResultData, title: str, subtitle: list[str]) -> None:
    # Blank last lines of the title keep room for the subtitle's lines, which are in smaller type.
    lines = [title] * bool(title) + [" "] * len(subtitle)
    heading = canvas.suptitle("\n".join(lines)) if lines else None
    typeset_only_formulas(canvas.findobj(Text), result)
    if heading and subtitle:
        size = min(12.5 * style.type_scale(), 118 * canvas.get_figwidth() / max(map(len, subtitle)))
        look: dict[str, Any] = {"size": size, "color": style.GREY, "parse_math": False}
        note = canvas.axes[0].annotate(
            "\n".join(subtitle), (0.5, 0.05), xycoords=heading, ha="center", va="bottom", **look
        )
        note.set_in_layout(False)
