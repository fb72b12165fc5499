"""Put panels on matplotlib axes: their grid, titles, legends, ticks and text."""

import inspect
import io
import math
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
from pacexp.report import style
from pacexp.report.description import caption, fixed_size
from pacexp.report.panels import KINDS
from pacexp.report.series import CurveOptions
from pacexp.report.words import power_of_ten, readable
from pacexp.store.data import ResultData
from pacexp.store.layout import Figure, Panel

_PANEL_WIDTH, _PANEL_HEIGHT, _LEGEND_ROW = 6.6, 4.7, 0.27
_CHARACTERS_PER_INCH = 9.4
#: matplotlib leaves a label that begins with "_" out of the legend. Its own such labels should stay out,
#: and a user's name is shielded by a space of no width until the legend is made.
_USERS_UNDERSCORE = re.compile(r"^_(?!(child\d+|container\d+|nolegend_)?$)")
_SHIELD = "\u200b"


class Canvas(matplotlib.figure.Figure):
    """A figure that saves TrueType fonts, and that a notebook shows even before pyplot has been used."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        # The type of font is read when the figure is saved, which is after our style has been left.
        fonts = {key: value for key, value in style.rc().items() if key == "pdf.fonttype"}
        with matplotlib.rc_context(fonts):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=72)
        return buffer.getvalue()


def _signature(kind: str) -> inspect.Signature:
    """Return the signature of the options that a kind of panel takes."""
    require_choice("a panel's kind", kind, KINDS)
    if kind == "curve":
        return inspect.signature(CurveOptions)
    _axes, _result, *options = inspect.signature(KINDS[kind]).parameters.values()
    return inspect.Signature(options)


def options_of(kind: str) -> list[str]:
    return list(_signature(kind).parameters)


def drawing_of(panel: Panel) -> Callable[..., bool]:
    """Check a panel's kind and options, and return the function that draws it."""
    try:
        _signature(panel.kind).bind(**panel.options)
        if panel.kind == "curve":
            CurveOptions(**panel.options)
    except TypeError as error:
        allowed = ", ".join(options_of(panel.kind))
        raise InputError(f"figures: a {panel.kind} panel {error}; its options are {allowed}") from error
    return KINDS[panel.kind]


def _artists(axes: Axes) -> list[Any]:
    return [*axes.get_children(), *axes.containers]


def _draw(axes: Axes, result: ResultData, panel: Panel) -> bool:
    earlier = {id(each) for each in _artists(axes)}
    has_data = drawing_of(panel)(axes, result.select(panel.where), **panel.options)
    for each in _artists(axes):
        if id(each) not in earlier and isinstance(each.get_label(), str):
            each.set_label(_USERS_UNDERSCORE.sub(f"{_SHIELD}_", each.get_label()))
    return has_data


def can_draw(result: ResultData, panel: Panel) -> bool:
    """Return whether the panel has any data, by drawing it on axes that are thrown away."""
    return _draw(matplotlib.figure.Figure().add_subplot(), result, panel)


def _handles(axes: Axes) -> dict[str, Any]:
    return {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}


def _add_legend(owner: Any, handles: dict[str, Any], **layout: Any) -> None:
    for text in owner.legend(handles.values(), handles, **layout).get_texts():
        text.set_text(text.get_text().removeprefix(_SHIELD))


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


def _remove_ticks_from_vacuous_strip(axes: Axes) -> None:
    """Remove the ticks beside the strip of vacuous bounds, in which heights mean nothing."""
    for strip in [each for each in axes.findobj(Rectangle) if each.get_gid() == style.STRIP]:
        (low, high), start = axes.get_ylim(), strip.get_y() * (1 + 1e-9)
        for minor in (False, True):
            ticks = axes.get_yticks(minor=minor)
            inside = (ticks > start) & (ticks <= start + strip.get_height())
            axes.set_yticks(ticks[~inside & (ticks >= low) & (ticks <= high)], minor=minor)


def _legend_columns(labels: list[str], inches: float) -> int:
    """Return the most columns in which the labels fit. A legend fills column by column."""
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


def _typeset_only_formulas(texts: Iterable[Text], result: ResultData) -> None:
    """Typeset labels such as "$L_D$", but leave names from the data and broken formulas as text."""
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
    _remove_ticks_from_vacuous_strip(axes)


def draw_on(axes: Axes, result: ResultData, panel: Panel) -> None:
    """Draw on a user's own axes, in their style, with an ordinary legend."""
    _draw(axes, result, panel)
    _finish_panel(axes, panel, axes.bbox.width / axes.figure.dpi)
    if handles := _handles(axes):
        _add_legend(axes, handles)
    _typeset_only_formulas(axes.findobj(Text), result)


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


def render(result: ResultData, figure: Figure, captioned: bool = True) -> Canvas | None:
    """Draw the panels that have data in a grid. Returns None if none has any."""
    # The grid and the size depend on what is drawn, so they are set afterwards.
    canvas, drawn = Canvas(layout="constrained"), []
    for panel in figure.panels:
        if _draw(axes := canvas.add_subplot(), result, panel):
            drawn.append(panel)
        else:
            axes.remove()
    if not drawn:
        return None
    subtitle, titled = _caption_and_titled_panels(result, drawn)
    legends = [(panel, list(_handles(axes))) for panel, axes in zip(titled, canvas.axes, strict=True)]
    count = len(legends)
    columns = min(count, figure.columns or (2 if count == 4 else 3))
    rows, width = math.ceil(count / columns), _PANEL_WIDTH if count > 1 else 1.5 * _PANEL_WIDTH
    if count > 2 and all(panel.kind == "separators" for panel, _ in legends):
        width = _PANEL_HEIGHT
    union = list(dict.fromkeys(label for _, labels in legends for label in labels))
    shared = count > 1 and _can_share_legend(legends)
    listed, legend_width = ([union], width * columns) if shared else ([own for _, own in legends], width)
    legend_rows = max(math.ceil(len(labels) / _legend_columns(labels, legend_width)) for labels in listed)
    height = rows * _PANEL_HEIGHT + (1 if shared else rows) * legend_rows * _LEGEND_ROW + 0.8
    canvas.set_size_inches(width * columns, height)
    grid = canvas.add_gridspec(rows, columns)

    def place_legend(owner: Any, handles: dict[str, Any], **place: Any) -> None:
        ncols = _legend_columns(list(handles), legend_width)
        _add_legend(owner, handles, ncols=ncols, columnspacing=1.1, handletextpad=0.5, **place)

    for position, (panel, labels) in enumerate(legends):
        axes = canvas.axes[position]
        axes.set_subplotspec(grid[position])
        _finish_panel(axes, panel, width)
        if labels and not shared:
            below = axes.transAxes + ScaledTranslation(0, -_inches_below(axes), canvas.dpi_scale_trans)
            place_legend(
                axes, _handles(axes), loc="upper center", bbox_to_anchor=(0.47, 0), bbox_transform=below
            )
    if shared and union:
        handles = {label: handle for axes in canvas.axes for label, handle in _handles(axes).items()}
        place_legend(canvas, handles, loc="outside lower center")

    title = _wrapped(readable(figure.title), 6.3 * width * columns)
    _add_heading(canvas, result, title, subtitle.removeprefix(f"{title} · ") if captioned else "")
    return canvas


def _inches_below(axes: Axes) -> float:
    """Estimate the height of the ticks and the label below the axes."""
    slanted = [len(tick.label1.get_text()) for tick in axes.xaxis.majorTicks if tick.label1.get_rotation()]
    return (0.58 + 0.055 * max(slanted, default=0)) * matplotlib.rcParams["font.size"] / 14


def _add_heading(canvas: Canvas, result: ResultData, title: str, subtitle: str) -> None:
    # The blank last line of the title keeps room for the subtitle, which is in smaller type.
    lines = [line for line in (title, " " if subtitle else "") if line]
    heading = canvas.suptitle("\n".join(lines)) if lines else None
    _typeset_only_formulas(canvas.findobj(Text), result)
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
