"""Put one panel on matplotlib axes, with its title, legend, ticks and text."""

import inspect
import math
import re
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, Literal

import matplotlib
import matplotlib.figure
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from pacexp._core.errors import InputError, require_choice
from pacexp.report import style
from pacexp.report.panels import KINDS
from pacexp.report.series import CurveOptions, curves_of
from pacexp.report.words import power_of_ten, relabelled
from pacexp.store.data import ResultData
from pacexp.store.layout import Panel

#: matplotlib leaves a label that begins with "_" out of the legend. Its own such labels should stay out,
#: and a user's name is shielded by a space of no width until the legend is made.
_USERS_UNDERSCORE = re.compile(r"^_(?!(child\d+|container\d+|nolegend_)?$)")
_SHIELD = "\u200b"
_CHARACTERS_PER_INCH = 9.4
_LEGEND_SPACING = {"columnspacing": 1.1, "handletextpad": 0.5}
#: The values of `plot`'s option `legend`. None puts it below our own figure, and inside a user's axes.
Place = Literal["below", "right", False] | None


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


def draw_panel(axes: Axes, result: ResultData, panel: Panel) -> bool:
    earlier = {id(each) for each in _artists(axes)}
    has_data = drawing_of(panel)(axes, result.select(panel.where), **panel.options)
    added = [each for each in _artists(axes) if id(each) not in earlier]
    style.scale_marks(added)
    for each in added:
        if isinstance(each.get_label(), str):
            each.set_label(_USERS_UNDERSCORE.sub(f"{_SHIELD}_", each.get_label()))
    return has_data


def can_draw(result: ResultData, panel: Panel) -> bool:
    """Return whether the panel has any data. Other kinds than curves are drawn, on axes that are dropped."""
    if drawing_of(panel) is KINDS["curve"]:
        return curves_of(result.select(panel.where), CurveOptions(**panel.options)) is not None
    return draw_panel(matplotlib.figure.Figure().add_subplot(), result, panel)


def legend_entries(axes: Axes) -> dict[str, Any]:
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


def _remove_ticks_from_vacuous_strip(axes: Axes) -> None:
    """Remove the ticks beside the strip of vacuous bounds, in which heights mean nothing."""
    for strip in [each for each in axes.findobj(Rectangle) if each.get_gid() == style.STRIP]:
        (low, high), start = axes.get_ylim(), strip.get_y() * (1 + 1e-9)
        for minor in (False, True):
            ticks = axes.get_yticks(minor=minor)
            inside = (ticks > start) & (ticks <= start + strip.get_height())
            axes.set_yticks(ticks[~inside & (ticks >= low) & (ticks <= high)], minor=minor)


def wrapped(text: str, width: float) -> str:
    # A line break would cut a formula in two.
    if "$" in text:
        return text
    kept_whole = re.sub(r" = |\([^()]{,12}\)", lambda found: found[0].replace(" ", "\0"), text)
    return textwrap.fill(kept_whole, max(12, int(width))).replace("\0", " ")


def typeset_only_formulas(texts: Iterable[Text], result: ResultData) -> None:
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


def finish_panel(axes: Axes, panel: Panel, inches: float) -> None:
    """Set the title and the ticks of a drawn panel that is `inches` wide."""
    room = inches / style.type_scale()
    if panel.title:
        axes.set_title(wrapped(relabelled(panel.title, panel.options.get("labels")), 7.2 * room))
    if isinstance(axes.xaxis.get_major_locator(), ticker.FixedLocator):
        style.slant_crowded_ticks(axes, 11 * room - 22)
    for axis in (axes.xaxis, axes.yaxis):
        _plain_log_ticks(axis)
    _remove_ticks_from_vacuous_strip(axes)


def legend_columns(labels: list[str], inches: float) -> int:
    """Return the most columns in which the labels fit. A legend fills column by column."""
    room = 1.08 * _CHARACTERS_PER_INCH * inches / style.type_scale()
    for columns in range(min(len(labels), 5), 1, -1):
        rows = math.ceil(len(labels) / columns)
        widths = [max(map(len, labels[start : start + rows])) + 6 for start in range(0, len(labels), rows)]
        if len(widths) == columns and sum(widths) <= room:
            return columns
    return 1


def _inches_below(axes: Axes) -> float:
    """Estimate the height of the ticks and the label below the axes."""
    slanted = [len(tick.label1.get_text()) for tick in axes.xaxis.majorTicks if tick.label1.get_rotation()]
    return (0.58 + 0.055 * max(slanted, default=0)) * style.type_scale()


def add_legend(owner: Any, entries: dict[str, Any], place: Place, inches: float, **look: Any) -> None:
    """Give axes or a whole figure a legend. One that is below takes as many columns as fit in `inches`."""
    if not entries or place is False:
        return
    layout: dict[str, Any] = {}
    if place == "below":
        layout = {"ncols": legend_columns(list(entries), inches), **_LEGEND_SPACING}
    if not isinstance(owner, Axes):
        layout["loc"] = "outside lower center" if place == "below" else "outside right center"
    elif place == "below":
        below = owner.transAxes + ScaledTranslation(0, -_inches_below(owner), owner.figure.dpi_scale_trans)
        layout |= {"loc": "upper center", "bbox_to_anchor": (0.47, 0), "bbox_transform": below}
    elif place == "right":
        layout = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    for text in owner.legend(entries.values(), entries, **layout | look).get_texts():
        text.set_text(text.get_text().removeprefix(_SHIELD))


def add_compact_legend(canvas: matplotlib.figure.Figure, entries: dict[str, Any], may_shrink: bool) -> None:
    """Put the lowest legend that fits below a figure. Its type `may_shrink` a little to gain a column."""
    full = FontProperties(size=matplotlib.rcParams["legend.fontsize"]).get_size()
    shares = (1, 0.92, 0.84) if may_shrink else (1,)
    looks = [
        {"ncols": columns, "fontsize": full * share, "labelspacing": 0.3, "borderaxespad": 0.1}
        for columns in dict.fromkeys(math.ceil(len(entries) / rows) for rows in range(1, len(entries) + 1))
        for share in shares
    ]
    for look in looks:
        add_legend(canvas, entries, "below", 0, **look)
        if look is looks[-1] or canvas.legends[-1].get_window_extent().width < 0.98 * canvas.bbox.width:
            return
        canvas.legends[-1].remove()


def draw_on(axes: Axes, result: ResultData, panel: Panel, legend: Place = None) -> None:
    """Draw on a user's own axes, in their style."""
    inches = axes.bbox.width / axes.figure.dpi
    draw_panel(axes, result, panel)
    finish_panel(axes, panel, inches)
    add_legend(axes, legend_entries(axes), legend, inches)
    typeset_only_formulas(axes.findobj(Text), result)
