"""Put panels on matplotlib axes: their grid, titles, legends, ticks and text."""

import importlib
import inspect
import io
import math
import pkgutil
import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import matplotlib
import matplotlib.figure
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.mathtext import MathTextParser
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from pacexp._core.errors import InputError, require_choice
from pacexp.report import panels, style
from pacexp.report.description import caption, fixed_size
from pacexp.report.words import power_of_ten, readable
from pacexp.store.data import ResultData
from pacexp.store.layout import Figure, Panel

_PANEL_WIDTH, _PANEL_HEIGHT, _LEGEND_ROW = 6.6, 4.7, 0.27
_CHARACTERS_PER_INCH = 9.4


class Canvas(matplotlib.figure.Figure):
    """A figure that a notebook shows even before pyplot has been used."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=72)
        return buffer.getvalue()


def _kind(kind: str) -> Any:
    kinds = [module.name for module in pkgutil.iter_modules(panels.__path__) if module.name[0] != "_"]
    require_choice("a panel's kind", kind, kinds)
    return importlib.import_module(f"{panels.__name__}.{kind}")


def options_of(kind: str) -> list[str]:
    module = _kind(kind)
    names = inspect.signature(getattr(module, "Options", module.draw)).parameters
    return [name for name in names if name not in ("axes", "result")]


def drawing_of(panel: Panel) -> Callable[..., bool]:
    """The function that draws a panel, once its kind and options are checked."""
    module = _kind(panel.kind)
    try:
        if hasattr(module, "Options"):
            inspect.signature(module.Options).bind(**panel.options)
            module.Options(**panel.options)
        else:
            inspect.signature(module.draw).bind(None, None, **panel.options)
    except TypeError as error:
        allowed = ", ".join(options_of(panel.kind))
        raise InputError(f"figures: a {panel.kind} panel {error}; its options are {allowed}") from error
    return module.draw


def _draw(axes: Axes, result: ResultData, panel: Panel) -> bool:
    return drawing_of(panel)(axes, result.select(panel.where), **panel.options)


def can_draw(result: ResultData, panel: Panel) -> bool:
    """Whether a trial drawing of the panel finds data."""
    return _draw(matplotlib.figure.Figure().add_subplot(), result, panel)


def _handles(axes: Axes) -> dict[str, Any]:
    return {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}


def _log_tick(value: float, _: object) -> str:
    if value <= 0:
        return f"{value:g}"
    exponent = math.floor(math.log10(value) + 1e-9)
    if -3 <= exponent <= 4:
        return f"{value:,g}"
    return power_of_ten(value / 10.0**exponent, exponent)


def _plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis 0.01, 1, 100, and in between if it is short."""
    if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
        low, high = sorted(axis.get_view_interval())
        if axis.get_scale() == "log" and high < 150 * low:
            few = high < 4 * low
            axis.set_major_locator(ticker.MaxNLocator(5) if few else ticker.LogLocator(subs=(1, 2, 5)))
        elif axis.get_scale() == "symlog" and high < 150 * (unit := axis.get_transform().linthresh):  # type: ignore[attr-defined]
            axis.set_major_locator(ticker.FixedLocator([unit * n for n in (0, 1, 2, 5, 10, 20, 50, 100)]))
        axis.set_major_formatter(_log_tick)
    if isinstance(axis.get_minor_formatter(), ticker.LogFormatter):
        axis.set_minor_formatter(ticker.NullFormatter())


def _clear_strip(axes: Axes) -> None:
    """Heights within the strip of vacuous bounds mean nothing, so it gets no ticks."""
    for strip in [each for each in axes.findobj(Rectangle) if each.get_gid() == style.STRIP]:
        (low, high), start = axes.get_ylim(), strip.get_y() * (1 + 1e-9)
        for minor in (False, True):
            ticks = axes.get_yticks(minor=minor)
            inside = (ticks > start) & (ticks <= start + strip.get_height())
            axes.set_yticks(ticks[~inside & (ticks >= low) & (ticks <= high)], minor=minor)


def _legend_columns(labels: list[str], inches: float) -> int:
    """The most columns in which the labels fit. A legend fills column by column."""
    for columns in range(min(len(labels), 5), 1, -1):
        rows = math.ceil(len(labels) / columns)
        widths = [max(map(len, labels[start : start + rows])) + 6 for start in range(0, len(labels), rows)]
        if len(widths) == columns and sum(widths) <= _CHARACTERS_PER_INCH * inches * 1.08:
            return columns
    return 1


def _wrapped(text: str, width: float) -> str:
    # A line break would cut a formula in two.
    if "$" in text:
        return text
    kept_whole = re.sub(r" = |\([^()]{,12}\)", lambda found: found[0].replace(" ", "\0"), text)
    return textwrap.fill(kept_whole, int(width)).replace("\0", " ")


def _keep_literal(texts: Iterable[Text], result: ResultData) -> None:
    """Labels such as "$L_D$" are typeset. Names that come from the data, and broken formulas, stay text."""
    if not (formulas := [text for text in texts if "$" in text.get_text()]):
        return
    columns = [*(result.summary[key] for key in result.keys), result.audit["title"]]
    columns += [
        table[name] for table in result.tables.values() for name in table if table[name].dtype.kind == "O"
    ]
    names = [str(value) for column in columns for value in column.unique()]
    names += [loss["title"] for loss in result.info.get("losses", {}).values()]
    for text in formulas:
        try:
            MathTextParser("path").parse(text.get_text().replace("\n", " "))
            text.set_parse_math(not any("$" in name and name in text.get_text() for name in names))
        except ValueError:
            text.set_parse_math(False)


def _finish_panel(axes: Axes, panel: Panel, inches: float) -> None:
    if panel.title:
        axes.set_title(_wrapped(readable(panel.title), 7.2 * inches))
    for axis in (axes.xaxis, axes.yaxis):
        _plain_log_ticks(axis)
    _clear_strip(axes)


def draw_on(axes: Axes, result: ResultData, panel: Panel) -> None:
    """Draw on a user's own axes, in their style, with an ordinary legend."""
    _draw(axes, result, panel)
    _finish_panel(axes, panel, axes.bbox.width / axes.figure.dpi)
    if handles := _handles(axes):
        axes.legend(handles.values(), handles)
    _keep_literal(axes.findobj(Text), result)


def _with_sizes(result: ResultData, drawn: list[Panel]) -> tuple[str, list[Panel]]:
    """The caption of the rows that the panels show, and the panels. One whose m is its own states it."""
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


def _one_legend_serves(legends: list[tuple[Panel, list[str]]]) -> bool:
    """Whether a look has one meaning in all the panels. A series' colour goes by its place in its own."""
    return all(labels == legends[0][1] for _, labels in legends) or all(
        panel.kind in ("separators", "shattered")
        or (panel.kind == "curve" and labels[:1] == ["empirical risk"])
        for panel, labels in legends
    )


def render(result: ResultData, figure: Figure) -> Canvas | None:
    """The figure's panels that have data, in a grid, or None if none has."""
    # The grid and the size depend on what is drawn, so they are set afterwards.
    canvas, drawn = Canvas(layout="constrained"), []
    for panel in figure.panels:
        if _draw(axes := canvas.add_subplot(), result, panel):
            drawn.append(panel)
        else:
            axes.remove()
    if not drawn:
        return None
    subtitle, titled = _with_sizes(result, drawn)
    legends = [(panel, list(_handles(axes))) for panel, axes in zip(titled, canvas.axes, strict=True)]
    count = len(legends)
    columns = min(count, figure.columns or (2 if count == 4 else 3))
    rows, width = math.ceil(count / columns), _PANEL_WIDTH if count > 1 else 1.5 * _PANEL_WIDTH
    if count > 2 and all(panel.kind == "separators" for panel, _ in legends):
        width = _PANEL_HEIGHT
    union = list(dict.fromkeys(label for _, labels in legends for label in labels))
    shared = count > 1 and _one_legend_serves(legends)
    listed, legend_width = ([union], width * columns) if shared else ([own for _, own in legends], width)
    legend_rows = max(math.ceil(len(labels) / _legend_columns(labels, legend_width)) for labels in listed)
    height = rows * _PANEL_HEIGHT + (1 if shared else rows) * legend_rows * _LEGEND_ROW + 0.8
    canvas.set_size_inches(width * columns, height)
    grid = canvas.add_gridspec(rows, columns)

    def add_legend(owner: Any, handles: dict[str, Any], **place: Any) -> None:
        ncols = _legend_columns(list(handles), legend_width)
        owner.legend(handles.values(), handles, ncols=ncols, columnspacing=1.1, handletextpad=0.5, **place)

    for position, (panel, labels) in enumerate(legends):
        axes = canvas.axes[position]
        axes.set_subplotspec(grid[position])
        _finish_panel(axes, panel, width)
        if labels and not shared:
            below = axes.transAxes + ScaledTranslation(0, -_depth(axes), canvas.dpi_scale_trans)
            add_legend(
                axes, _handles(axes), loc="upper center", bbox_to_anchor=(0.47, 0), bbox_transform=below
            )
    if shared and union:
        handles = {label: handle for axes in canvas.axes for label, handle in _handles(axes).items()}
        add_legend(canvas, handles, loc="outside lower center")

    title = _wrapped(readable(figure.title), 6.3 * width * columns)
    _add_heading(canvas, result, title, subtitle.removeprefix(f"{title} · "))
    return canvas


def _depth(axes: Axes) -> float:
    """The inches that the ticks and the label take below the axes."""
    slanted = [len(tick.label1.get_text()) for tick in axes.xaxis.majorTicks if tick.label1.get_rotation()]
    return (0.58 + 0.055 * max(slanted, default=0)) * matplotlib.rcParams["font.size"] / 14


def _add_heading(canvas: Canvas, result: ResultData, title: str, subtitle: str) -> None:
    # The blank last line of the title keeps room for the subtitle, which is in smaller type.
    lines = [line for line in (title, " " if subtitle else "") if line]
    heading = canvas.suptitle("\n".join(lines)) if lines else None
    _keep_literal(canvas.findobj(Text), result)
    if heading and subtitle:
        inches = canvas.get_figwidth()
        subtitle = textwrap.shorten(subtitle, int(15 * inches), placeholder=" …")
        look: dict[str, Any] = {
            "size": min(12.5, 118 * inches / len(subtitle)),
            "color": style.GREY,
            "parse_math": False,
        }
        note = canvas.axes[0].annotate(
            subtitle, (0.5, 0.05), xycoords=heading, ha="center", va="bottom", **look
        )
        note.set_in_layout(False)
