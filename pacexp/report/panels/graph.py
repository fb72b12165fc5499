"""A layered network's units and edges. A bias is an edge from a constant unit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.store.data import ResultData

_MOST_NUMBERED = 24
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def draw(axes: Axes, result: ResultData) -> bool:
    edges = result.tables.get("network_edges")
    if edges is None or edges.empty:
        return False
    layers = [rows for _, rows in edges.groupby("layer")]
    widths = [int(layers[0]["inputs"].iloc[0]), *(int(rows["units"].iloc[0]) for rows in layers)]
    size, strongest = min(30, 210 / max(widths)), edges["weight"].abs().max() or 1

    def height(layer: int, unit: Any) -> Any:
        return 1 - (unit + 0.5) / widths[layer]

    for edge in edges.to_dict("records"):
        layer, weight, bias = edge["layer"], edge["weight"], edge["source"] < 0
        start = np.array([layer + 0.35, -0.14] if bias else [layer, height(layer, edge["source"])])
        end = np.array([layer + 1, height(layer + 1, edge["target"])])
        look: dict[str, Any] = {"color": style.series_colour(int(weight < 0)), "ls": ":" if bias else "-"}
        axes.plot(*np.stack([start, end], 1), lw=0.8 + 2.2 * abs(weight) / strongest, **look)
        if len(edges) <= _MOST_NUMBERED:
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            text = f"{weight:.2g}".replace("-", "−")
            across, up = start + 0.22 * (end - start)
            axes.text(across, up, text, ha="center", va="center", bbox=box)

    unit: dict[str, Any] = {"mfc": "white", "mec": style.INK, "mew": 1.6, "linestyle": ""}
    for layer, width in enumerate(widths):
        axes.plot(np.full(width, layer), height(layer, np.arange(width)), "o", markersize=size, **unit)
    for layer in range(len(layers)):
        axes.plot(layer + 0.35, -0.14, "s", markersize=22, **unit)
        axes.text(layer + 0.35, -0.14, "1", ha="center", va="center")
    for index in range(widths[0] if widths[0] <= 12 else 0):
        name = f"x{index + 1}".translate(_SUBSCRIPTS)
        axes.annotate(
            name, (0, height(0, index)), (-size / 2 - 6, -4), textcoords="offset points", ha="right"
        )
    axes.plot([], [], color=style.series_colour(0), label="positive weight")
    axes.plot([], [], color=style.series_colour(1), label="negative weight")
    axes.plot([], [], ":", color=style.GREY, label="bias: an edge from a constant 1")
    counts = [f"{(rows['source'] >= 0).sum()} weights + {(rows['source'] < 0).sum()} bias" for rows in layers]
    counts = [text if text.endswith(" 1 bias") else f"{text}es" for text in counts]
    axes.set_xticks(np.arange(len(layers)) + 0.5, counts, size="medium" if len(layers) <= 3 else "x-small")
    axes.set(
        xlim=(-0.2, len(layers) + 0.15), ylim=(-0.22, 1.02), yticks=[], xlabel=f"|E| = {len(edges)} edges"
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    return True
