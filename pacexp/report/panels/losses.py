"""The 0-1 loss and its convex surrogates against y·score."""

import numpy as np
from matplotlib.axes import Axes

from pacexp.report import style
from pacexp.store.data import ResultData


def draw(axes: Axes, result: ResultData) -> bool:
    margin = np.linspace(-2, 3, 501)
    axes.plot([-2, 0, 0, 3], [1, 1, 0, 0], color=style.INK, label="0-1 loss", zorder=3)
    logistic, hinge = np.logaddexp(0, -margin), np.maximum(0, 1 - margin)
    axes.plot(margin, logistic, color=style.series_colour(0), label="logistic loss, ln(1 + exp(−y·score))")
    axes.plot(margin, hinge, color=style.series_colour(1), label="hinge loss, max(0, 1 − y·score)")
    axes.plot(margin, logistic / np.log(2), ":", color=style.series_colour(0), label="logistic loss / ln 2")
    axes.set(xlabel="y·score: negative on a mistake", ylabel="loss", xlim=(-2, 3), ylim=(-0.05, 3))
    return True
