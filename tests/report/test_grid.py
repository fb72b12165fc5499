import io
import re

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from pacexp import learning_curve
from pacexp.distributions import TwoGaussians
from pacexp.learners import LeastSquares

COLUMN = (3.25, 2.4)


@pytest.fixture(scope="module")
def result():
    bounds = ["vc_classic", "hypergeometric_vc", "vc_expected"]
    return learning_curve(
        TwoGaussians(), LeastSquares(), [16, 64, 256], 3, bounds=bounds, losses=["zero_one", "hinge"]
    )


def assert_whole_and_uncovered(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels, outer = np.asarray(canvas.buffer_rgba()), figure.get_tightbbox()
    assert min(edge.min() for edge in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1])) > 200
    assert (outer.min >= 0).all()
    assert (outer.max <= figure.get_size_inches()).all()
    for legend in figure.findobj(Legend):
        for axes in figure.axes:
            covered = [axes.bbox, axes.xaxis.get_tightbbox(), axes.yaxis.get_tightbbox()]
            assert not legend.get_window_extent().count_overlaps(covered)


@pytest.mark.parametrize("legend", ["below", "right", False])
def test_a_column_wide_figure_has_its_size_and_its_legend_covers_nothing(result, legend):
    figure = result.plot(loss="zero_one", figsize=COLUMN, legend=legend)
    assert tuple(figure.get_size_inches()) == COLUMN
    assert_whole_and_uncovered(figure)
    (axes,), boxes = figure.axes, [each.get_window_extent() for each in figure.findobj(Legend)]
    sides = ["right" if box.x0 > axes.bbox.x1 else "below" if box.y1 < axes.bbox.y0 else "" for box in boxes]
    assert sides == ([legend] if legend else [])
    assert axes.xaxis.label.get_size() > 6


def test_the_size_and_the_type_may_come_from_rcparams(result):
    with matplotlib.rc_context({"figure.figsize": COLUMN, "font.size": 8}):
        figure = result.plot(loss="zero_one")
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert re.search(rb"/MediaBox \[ 0 0 234 172.8 \]", pdf.getvalue())
    assert b"/Type3" not in pdf.getvalue()
    assert b"/Subtype /Image" not in pdf.getvalue()
    assert figure.axes[0].get_xticklabels()[0].get_size() == 8
    assert max(line.get_linewidth() for line in figure.axes[0].lines) < 1.5


def test_large_type_keeps_its_size_and_nothing_is_cut_off(result):
    with matplotlib.rc_context({"font.size": 20}):
        figure = result.plot(y_label="the risk of a rule, under a long name")
    assert_whole_and_uncovered(figure)
    assert figure.axes[0].get_xticklabels()[0].get_size() == 20


def test_type_that_cannot_fit_shrinks_with_a_warning(result):
    with matplotlib.rc_context({"font.size": 11}), pytest.warns(UserWarning, match="the type is cut to"):
        figure = result.plot(loss="zero_one", figsize=COLUMN)
    assert_whole_and_uncovered(figure)


def test_a_tall_figure_stacks_its_panels(result):
    upper, lower = result.plot(figsize=(3.25, 5)).axes
    assert upper.get_position().y0 > lower.get_position().y1


@pytest.mark.parametrize("legend", ["below", "right", False])
def test_the_legend_leaves_a_users_axes_on_request(result, legend):
    figure = result.plot(loss="zero_one", ax=Figure(layout="constrained").subplots(), legend=legend)
    assert len(figure.findobj(Legend)) == bool(legend)
    assert_whole_and_uncovered(figure)


def test_pdfpages_gets_text_that_matches_the_fonts_that_it_embeds(result):
    figure, files = result.plot(loss="zero_one", bounds="none", legend=False), []
    for save in (type(figure).savefig, Figure.savefig):
        with PdfPages(pdf := io.BytesIO(), metadata={"CreationDate": None}) as pages:
            figure.set_layout_engine(None)
            save(figure, pages, format="pdf")
        files.append(pdf.getvalue())
    assert files[0] == files[1]
