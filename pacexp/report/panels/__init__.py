"""The function that draws each kind of panel.

Each is called as `draw(axes, result, **options)`, and returns False if the result has no data for it.
"""

from collections.abc import Callable

from pacexp.report.panels import bars, curve, lines, pictures

KINDS: dict[str, Callable[..., bool]] = {
    "curve": curve.draw_curve,
    "certificate": bars.draw_certificate,
    "claim": bars.draw_claim,
    "histogram": bars.draw_histogram,
    "sizes": bars.draw_sizes,
    "decomposition": lines.draw_decomposition,
    "lines": lines.draw_lines,
    "pointwise": lines.draw_pointwise,
    "representative": lines.draw_representative,
    "slack_search": lines.draw_slack_search,
    "densities": pictures.draw_densities,
    "graph": pictures.draw_graph,
    "losses": pictures.draw_losses,
    "rule": pictures.draw_rule,
    "separators": pictures.draw_separators,
    "shattered": pictures.draw_shattered,
}
