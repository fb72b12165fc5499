"""Set the look that every figure shares: large type, and colours that colour-blind readers can tell apart."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib
import numpy as np
from matplotlib.artist import getp
from matplotlib.axes import Axes
from matplotlib.collections import Collection, PathCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.rcsetup import cycler
from matplotlib.text import Annotation

from pacexp.report.selection import is_geometric

BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#882255"
AMBER, SKY, PINK, INDIGO, OLIVE = "#E69F00", "#56B4E9", "#CC79A7", "#332288", "#999933"
INK, GREY = "#222222", "#777777"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, AMBER, SKY, PINK, INDIGO, OLIVE, GREY)

#: The two risks have these colours in every figure, so other lines take them last.
RISK_COLOURS = {"empirical_risk": BLUE, "test_risk": VERMILION}
_QUANTITIES = RISK_COLOURS | {"sup_gap": INDIGO, "excess_risk": PINK, "unseen_risk": PINK}
_SERIES = (GREEN, PURPLE, AMBER, INDIGO, PINK, SKY, OLIVE, GREY, BLUE, VERMILION)
#: The `gid` of a panel's strip of vacuous bounds.
STRIP = "vacuous"

BANDS = {"spread": "5% to 95% of samples", "stderr": "mean ± 2 standard errors"}

_DASHES = ("--", "-.", (0, (5, 1.2, 1, 1.2, 1, 1.2)), (0, (7, 2)), (0, (2, 1)))
#: A bound's position in its colour's row picks its dashes. Bounds that are often drawn together differ
#: in both, and a bound's forms for two losses share a position.
_BOUNDS_BY_COLOUR = {
    GREEN: "vc_classic finite_class mdl_textbook edge_count massart",
    PURPLE: "memorize_consistency hypergeometric_vc finite_class_zero_error mdl "
    "stability_sharp/stability_sharp_zero_one",
    AMBER: "perceptron_updates finite_class_binomial margin vc_mcdiarmid "
    "leave_one_out_margins/leave_one_out_hinge",
    SKY: "occam_binomial finite_class_excess vc_expected stability/stability_zero_one compression_binomial",
    OLIVE: "stability_tuned reference_rule stability_halved stable_compression vc_zero_error",
    GREY: "leave_one_out vc_markov shifted_pac_bayes pac_bayes_learnt_prior",
    PINK: "vapnik_relative occam_kl srm rademacher pac_bayes",
    INDIGO: "held_out_binomial reference_pac_bayes",
}
_BOUND_LOOKS = {
    name: (colour, place)
    for colour, row in _BOUNDS_BY_COLOUR.items()
    for place, names in enumerate(row.split())
    for name in names.split("/")
}
#: For each figure and colour, the dashes of the bounds that are drawn so far, by title.
_DRAWN: WeakKeyDictionary[Any, dict[str, dict[str, int]]] = WeakKeyDictionary()

#: The size of type, in points, for which all lengths here and in the panels are chosen.
TYPE_SIZE = 14
_TYPE: dict[Any, float] = {
    "font.size": TYPE_SIZE,
    "axes.titlesize": 16,
    "axes.labelsize": 15,
    "figure.titlesize": 19,
    "legend.fontsize": 12.5,
    "xtick.labelsize": TYPE_SIZE,
    "ytick.labelsize": TYPE_SIZE,
}
_LENGTHS: dict[Any, float] = {"lines.linewidth": 2.4, "lines.markersize": 5.5}
#: These keep matplotlib's default values at `TYPE_SIZE`.
_DEFAULT_LENGTHS: list[Any] = [
    *("axes.linewidth", "axes.labelpad", "axes.titlepad", "grid.linewidth", "lines.markeredgewidth"),
    *("figure.constrained_layout.h_pad", "figure.constrained_layout.w_pad"),
    *(f"{x}tick.{kind}.{of}" for x in "xy" for kind in ("major", "minor") for of in ("size", "width", "pad")),
]
_RC: dict[Any, Any] = {
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
    "pdf.fonttype": 42,
}


def users_setting(key: Any) -> Any:
    """Return the value of one of matplotlib's settings if the user has changed it, and otherwise None."""
    value = matplotlib.rcParams[key]
    return None if value == matplotlib.rcParamsDefault[key] else value


def user_sets_type() -> bool:
    return any(users_setting(key) is not None for key in _TYPE)


def rc(type_size: float = TYPE_SIZE, shrink: float = 1) -> dict[Any, Any]:
    """Return our settings of matplotlib, except those that the user has made.

    Lengths follow the user's `font.size`, or else `type_size`. `shrink` scales the user's type as well.
    """
    scale = shrink * (users_setting("font.size") or type_size) / TYPE_SIZE
    lengths = _TYPE | _LENGTHS | {key: matplotlib.rcParamsDefault[key] for key in _DEFAULT_LENGTHS}
    ours = _RC | {key: length * scale for key, length in lengths.items()}
    settings = {key: value for key, value in ours.items() if users_setting(key) is None}
    settings |= {key: shrink * size for key in _TYPE if isinstance(size := users_setting(key), float)}
    # Our labels hold δ and %, which LaTeX would refuse.
    return settings | {"text.usetex": False}


def type_scale() -> float:
    """Return the size of the type in force, as a multiple of `TYPE_SIZE`."""
    return float(matplotlib.rcParams["font.size"] / TYPE_SIZE)


def scale_marks(artists: Iterable[Any]) -> None:
    """Scale the lines, markers and offsets whose sizes a panel has set, so that they suit the type."""
    if (scale := type_scale()) == 1:
        return
    for each in artists:
        if isinstance(each, Line2D):
            for name in ("linewidth", "markersize", "markeredgewidth"):
                if (size := getp(each, name)) != matplotlib.rcParams[f"lines.{name}"]:  # type: ignore[index]
                    each.set(**{name: scale * size})
        elif isinstance(each, Collection | Patch):
            each.set(linewidth=scale * np.asarray(each.get_linewidth()))
        elif isinstance(each, Annotation) and each.anncoords == "offset points":
            each.xyann = (scale * each.xyann[0], scale * each.xyann[1])
        if isinstance(each, PathCollection):
            each.set_sizes(scale**2 * each.get_sizes())


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def series_colour(index: int) -> str:
    return _SERIES[index % len(_SERIES)]


def quantity_colour(quantity: str, position: int) -> str:
    """Return the quantity's own colour, or else one by its position among those that are drawn."""
    return _QUANTITIES.get(quantity) or (INDIGO, PINK)[position % 2]


def series_colours(settings: Sequence[Mapping[str, Any]], hue: str | None) -> list[Any]:
    """Return a colour for each series, by its value of `hue` if given. Series that share one get lighter."""
    groups = [setting.get(hue) if hue else index for index, setting in enumerate(settings)]
    distinct = list(dict.fromkeys(groups))
    if len(distinct) == 1:
        groups = distinct = list(range(len(settings)))
    many = [matplotlib.colormaps["turbo"](place) for place in np.linspace(0.03, 0.97, len(distinct))]
    base = dict(zip(distinct, _SERIES if len(distinct) <= len(_SERIES) else many, strict=False))
    lightness = [
        0.65 * groups[:index].count(g) / max(1, groups.count(g) - 1) for index, g in enumerate(groups)
    ]
    return [
        tuple(np.array(to_rgb(base[group])) * (1 - light) + light) if light else base[group]
        for group, light in zip(groups, lightness, strict=True)
    ]


def bound_look(figure: Any, name: str, title: str, in_ink: bool = False) -> dict[str, Any]:
    """Return a bound's colour and dashes, which every figure shares unless two lines would look alike."""
    # Any other bound goes by a checksum of its name, since `hash` differs from process to process.
    dash, row = divmod(zlib.crc32(name.encode(errors="replace")), len(_BOUNDS_BY_COLOUR))
    colour, dash = (INK, 0) if in_ink else _BOUND_LOOKS.get(name, (list(_BOUNDS_BY_COLOUR)[row], dash))
    drawn = _DRAWN.setdefault(figure, {}).setdefault(colour, {})
    choices = [(dash + shift) % len(_DASHES) for shift in range(len(_DASHES))]
    dash = drawn.setdefault(title, min(choices, key=list(drawn.values()).count))
    return {"color": colour, "linestyle": _DASHES[dash]}


def name_ticks(axes: Axes, names: Sequence[str]) -> None:
    """Label the places 0, 1, 2, ... along x, at a slant if the names are long."""
    axes.set_xticks(range(len(names)), names)
    axes.set_xlim(-0.5, len(names) - 0.5)
    slant_crowded_ticks(axes, 50)


def slant_crowded_ticks(axes: Axes, room: float) -> None:
    """Slant the labels along x if they need more than `room` characters."""
    labels = axes.get_xticklabels()
    if labels and len(labels) * max(len(each.get_text()) for each in labels) > room:
        for each in labels:
            each.set(rotation=30, ha="right", rotation_mode="anchor")


def set_axes(
    axes: Axes,
    x_values: Any,
    x_label: str,
    y_label: str,
    log_x: bool | None = None,
    log_y: bool = False,
    y_range: Sequence[float | None] | None = None,
) -> None:
    """Set the scales and labels. By default x is logarithmic if its values are spaced geometrically."""
    x = np.unique(np.asarray(x_values))
    numeric = x.dtype.kind in "iuf"
    positive = x[x > 0] if numeric and x[0] >= 0 else x[:0]
    log_x = is_geometric(x) if log_x is None else log_x
    if log_x and 0 < len(positive) < len(x):
        # Step 0 and λ = 0 keep their place, on a short linear stretch.
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])), linscale=0.4)
        axes.set_xlim(left=-0.2 * axes.xaxis.get_transform().linthresh)  # type: ignore[attr-defined]
    elif log_x:
        axes.set_xscale("log")
    if log_y and axes.dataLim.ymax > 0:
        axes.set_yscale("log")
    if numeric and (x == np.round(x)).all() and not log_x:
        axes.locator_params(axis="x", integer=True)
    if y_range is not None:
        axes.set_ylim(*y_range)
    axes.set(xlabel=x_label, ylabel=y_label)
