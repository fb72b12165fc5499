"""Set the look that every figure shares: large type, and colours that colour-blind readers can tell apart."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.rcsetup import cycler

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

_SIZES: dict[Any, float] = {
    "font.size": 14,
    "axes.titlesize": 16,
    "axes.labelsize": 15,
    "figure.titlesize": 19,
    "legend.fontsize": 12.5,
}
_RC: dict[Any, Any] = {
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "lines.linewidth": 2.4,
    "lines.markersize": 5.5,
    # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
    "pdf.fonttype": 42,
}


def rc() -> dict[Any, Any]:
    """Return our settings of matplotlib, except those that the user has made.

    Type grows with their `font.size`.
    """
    own = {key for key in [*_SIZES, *_RC] if matplotlib.rcParams[key] != matplotlib.rcParamsDefault[key]}
    scale = matplotlib.rcParams["font.size"] / _SIZES["font.size"] if "font.size" in own else 1
    settings = _RC | {key: size * scale for key, size in _SIZES.items()}
    # Our labels hold δ and %, which LaTeX would refuse.
    return {key: value for key, value in settings.items() if key not in own} | {"text.usetex": False}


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
    crowded = len(names) * max(map(len, names)) > 50
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_xlim(-0.5, len(names) - 0.5)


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
