"""The PAC definition: the test risk over samples at one point, with ε and δ marked."""

import numpy as np
from matplotlib.axes import Axes

from pacexp._core.errors import require_number
from pacexp.report import style
from pacexp.report.selection import number_text, split
from pacexp.store.data import ResultData

_BINS_TO_EPS = 10


def draw(axes: Axes, result: ResultData, eps: float, delta: float, x_top: float | None = None) -> bool:
    """Draw the last point that the panel keeps. The last bar holds every risk beyond `x_top`."""
    eps, delta = require_number("eps", eps, 0, ends="()"), require_number("delta", delta, 0, 1, "()")
    column = next((name for name in result.trials if name.rpartition("/")[2] == "test_risk"), None)
    if column is None or result.trials.empty:
        return False
    *_, (setting, rows) = split(result.trials, [key for key in result.keys if key in result.trials])
    risks, width = rows[column].to_numpy(), eps / _BINS_TO_EPS
    count = int(np.clip(np.ceil((x_top or risks.max()) / width), 1.2 * _BINS_TO_EPS, 200))
    # A bar holds its right end, so a risk of exactly ε is no failure.
    bins = np.clip(np.ceil(risks / width - 1e-9) - 1, 0, count - 1).astype(int)
    shares, lefts = np.bincount(bins, minlength=count) / len(risks), width * np.arange(count)
    for part, colour, label in (
        (slice(_BINS_TO_EPS), style.VERMILION, "approximately correct: risk ≤ ε"),
        (slice(_BINS_TO_EPS, None), style.INK, "failed: risk > ε"),
    ):
        axes.bar(lefts[part], shares[part], width, align="edge", color=colour, ec="white", label=label)
    axes.axvline(eps, color=style.GREY, linestyle="--", label=f"ε = {eps:g}")
    failed = (bins >= _BINS_TO_EPS).mean()
    verdict = f"{failed:.1%} of samples fail:\n{'at most' if failed <= delta else 'more than'} δ = {delta:g}"
    axes.annotate(verdict, (eps, 0.8), (10, 0), axes.get_xaxis_transform(), "offset points")
    axes.set(xlabel="test risk", ylabel=f"share of {len(risks):,} samples", xlim=(0, count * width))
    axes.set_title(f"m = {number_text(setting['m'])}")
    return True
