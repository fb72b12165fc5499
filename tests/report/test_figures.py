import io
import re
import zlib
from dataclasses import replace

import matplotlib
import pandas as pd
import pytest
from fontTools import subset
from fontTools.ttLib import TTFont
from matplotlib.figure import Figure as Canvas

import pacexp.distributions
from pacexp import InputError, learning_curve
from pacexp.distributions import BallHalfspace, Distribution, LinearGaussian, TwoGaussians
from pacexp.learners import LeastSquares, Logistic
from pacexp.losses import Loss
from pacexp.report.figures import write_figures
from pacexp.report.style import bound_look
from pacexp.report.words import distribution_words
from pacexp.store.layout import Figure, Panel


@pytest.fixture(scope="module")
def swept():
    sweep = {"lam": [0.0, 0.01, 0.1, 10], "dim": [2, 6]}
    return learning_curve(
        TwoGaussians(), LeastSquares(), [32, 64], 3, sweep=sweep, losses=["zero_one", "hinge"]
    )


def legend(axes):
    return axes.get_legend_handles_labels()[1]


def has_line(axes, result, quantity="test_risk"):
    means = result.where(quantity=quantity).summary["mean"].tolist()
    return bool(means) and any(list(line.get_ydata()) == means for line in axes.lines)


def test_x_hue_and_loss_choose_the_lines_and_other_keys_get_panels(swept):
    figure = swept.plot(x="lam", hue="dim", loss="hinge", log_y=True)
    assert [axes.get_title() for axes in figure.axes] == ["m = 32", "m = 64"]
    for axes, m in zip(figure.axes, (32, 64), strict=True):
        assert (axes.get_xscale(), axes.get_yscale()) == ("symlog", "log")
        assert axes.get_xlim()[0] < 0, "λ = 0 is in view"
        assert legend(axes)[:2] == ["d = 2", "d = 6"]
        assert all(has_line(axes, swept.where(loss="hinge", m=m, dim=dim)) for dim in (2, 6))


def test_it_draws_on_the_users_axes(swept):
    canvas = Canvas()
    left, right = canvas.subplots(1, 2)
    assert swept.where(m=32).plot(bounds=["vc_classic"], ax=left) is canvas
    assert not right.lines
    assert "VC, classic (δ = 0.05)" in [text.get_text() for text in left.get_legend().get_texts()]
    assert all(has_line(left, swept.where(loss="zero_one", m=32, dim=dim)) for dim in (2, 6))
    with pytest.raises(InputError, match="panels; give as many axes"):
        swept.plot("risk", ax=right)


@pytest.mark.parametrize("options", [{}, {"x": "m", "x_label": "examples"}])
def test_a_stored_figure_follows_what_varies(swept, options):
    result = replace(swept, figures=[Figure("risk", [Panel(options=options)])]).where(m=64, dim=2)
    (axes,) = result.plot().axes
    assert axes.get_xlabel() == "regularisation λ"
    assert has_line(axes, result.where(loss="zero_one"))


def test_a_single_point_is_drawn_as_bars(swept):
    point = swept.where(m=64, dim=2, lam=0.1, loss="zero_one")
    (axes,) = replace(point, figures=[]).plot().axes
    lengths = dict(zip((tick.get_text() for tick in axes.get_yticklabels()), axes.containers[0], strict=True))
    means = point.summary.set_index("quantity")["mean"]
    assert lengths["test risk"].get_width() == means["test_risk"]
    assert lengths["VC, hypergeometric (δ = 0.05)"].get_width() == means["bound/hypergeometric_vc"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "lamda"}, "x must be one of learner, m, lam, dim"),
        ({"hue": "seed"}, "hue must be one of"),
        ({"loss": "squared"}, "loss must be one of zero_one, hinge"),
        ({"bounds": ["vc_clasic"]}, "each of bounds"),
        ({"quantities": ["excess"]}, "each of quantities"),
        ({"colour": "red"}, "an option of plot"),
        ({"x": "m", "hue": "m"}, "hue: m runs along the axis"),
        ({"y_range": 3}, "y_range must be a pair"),
        ({"band": "wide"}, "band must be"),
        ({"statistic": "trials", "band": "spread"}, "it has no band"),
        ({"marks": {"best_lam": "best"}}, "each of marks"),
        ({"figsize": 3}, "figsize must be a pair"),
        ({"figsize": (3, 0)}, "each of figsize"),
        ({"figsize": (3, 2), "ax": Canvas().subplots()}, "figsize is for a new figure"),
        ({"legend": "top"}, "legend must be one of"),
        ({"ax": "left"}, "ax must be"),
    ],
)
def test_a_wrong_option_is_refused_by_name(swept, options, message):
    with pytest.raises(InputError, match=message):
        swept.plot(**options)


def test_a_bound_that_cannot_be_drawn_says_why(swept):
    with pytest.warns(UserWarning, match="finite_class is not drawn: needs a finite class"):
        swept.where(m=32, dim=2).plot(loss="zero_one", bounds=["finite_class"])


def test_no_learner_is_left_out():
    learners = {f"ridge {index}": LeastSquares(lam=index) for index in range(12)}
    result = learning_curve(TwoGaussians(), learners, [8, 16], 2, bounds=[], losses=["zero_one"])
    (axes,) = replace(result, figures=[]).plot().axes
    assert all(has_line(axes, result.where(learner=label)) for label in learners)
    assert len({str(line.get_color()) for line in axes.lines if line.get_label() in learners}) == 12
    few = [Figure("risk", [Panel(where={"learner": "ridge 0"})])]
    _, added = replace(result, figures=few).where(learner=["ridge 0", "ridge 7"]).plot().axes
    assert added.get_title() == "ridge 7"
    assert has_line(added, result.where(learner="ridge 7"))


def test_double_descent_does_not_flatten_the_plot():
    result = learning_curve(LinearGaussian(dim=8), LeastSquares(), [2, 4, 6, 9, 16, 32, 64], 50, bounds=[])
    (axes,) = result.plot().axes
    risks = result.where(quantity="test_risk").summary["mean"]
    assert risks.max() > 100 * risks.min()
    heights = axes.transAxes.inverted().transform(axes.transData.transform([(9, risk) for risk in risks]))[
        :, 1
    ]
    assert heights[0] - heights[-1] > 0.08
    assert 0 < heights.min() < heights.max() < 1
    assert result.plot(log_y=False).axes[0].get_yscale() == "linear"


def test_the_users_fonts_and_formulas_are_obeyed_and_their_names_stay_text():
    result = learning_curve(
        TwoGaussians(), dict.fromkeys(["$5 or $6", "b"], LeastSquares()), [8, 16], 2, bounds=[]
    )
    with matplotlib.rc_context(
        {"font.family": "serif", "font.size": 7, "axes.grid": False, "lines.linewidth": 1}
    ):
        figure = result.plot(loss="zero_one", x_label="$L_D$", y_label="$x^$")
    axes = figure.axes[0]
    assert (axes.xaxis.label.get_family(), axes.xaxis.label.get_size()) == (["serif"], 7.5)
    assert axes.lines[0].get_linewidth() == 1
    assert axes.xaxis.label.get_parse_math()
    assert (axes.get_title(), axes.title.get_parse_math()) == ("$5 or $6", False)
    assert figure.axes[1].set_title("$L_S$").get_parse_math()
    figure.savefig(io.BytesIO(), dpi=20)


def test_a_users_own_loss_has_its_title_and_its_trivial_risk():
    ramp = Loss("ramp", lambda score, y: (2 - 2 * score * y).clamp(0, 2), range=(0, 2), title="doubled ramp")
    result = learning_curve(TwoGaussians(), LeastSquares(), [8, 16], 2, losses=[ramp, "zero_one"])
    assert "doubled ramp, mean of 2 trials" in repr(result)
    assert result.plot(loss=ramp).axes[0].get_ylabel() == "risk, doubled ramp"


def test_a_notebook_gets_html_and_a_picture_without_pyplot():
    result = learning_curve(TwoGaussians(), {"<b>": LeastSquares(), "b": LeastSquares()}, [8], 2, bounds=[])
    html = result._repr_html_()
    assert "<td>&lt;b&gt;</td>" in html
    assert "<b>" not in html
    assert "base64,iVBORw0KGgo" in html


def test_a_named_figure_takes_options_and_loses_the_words_that_they_make_untrue(swept):
    stored = Figure(
        "own", [Panel(title="Falls with m", options={"x": "m", "x_label": "examples"})], "A claim"
    )
    result = replace(swept, figures=[stored]).where(dim=2, lam=[0.1, 10], loss="zero_one")
    kept, changed = result.plot("own", log_y=True), result.plot("own", x="lam")
    assert (kept.axes[0].get_title(), kept.axes[0].get_yscale()) == ("Falls with m", "log")
    assert (changed.axes[0].get_title(), changed.axes[0].get_xlabel()) == ("", "regularisation λ")
    assert ["A claim" in figure.get_suptitle() for figure in (kept, changed)] == [True, False]


def test_a_caption_is_in_words_and_states_m():
    result = learning_curve(BallHalfspace(dim=3), LeastSquares(), [32], 2, sweep={"lam": [0.1, 1]}, bounds=[])
    caption = "Least squares, degree = 1 · a halfspace in the unit ball, d = 3, margin = 0.1 · m = 32"
    assert result.plot().axes[0].texts[0].get_text() == f"{caption} · 2 samples at each point"
    assert distribution_words("<mine.Coin object at 0x7f>") == "Coin"
    assert distribution_words("Coin(bias=0.25, sides=None)") == "Coin, bias = 0.25"


def test_every_shipped_distribution_has_words():
    classes = [each for each in vars(pacexp.distributions).values() if isinstance(each, type)]
    names = [each.__name__ for each in classes if Distribution in each.__mro__[1:]]
    assert len(names) > 20
    assert [name for name in names if distribution_words(f"{name}()") == name] == []


def test_a_certificate_names_its_learners_and_its_delta_in_words(swept):
    rows = {"bound": "pick_to_learn", "part": "training", "errors": 2, "rows": 9, "delta": 2e-5, "upper": 0.5}
    result = replace(
        swept, tables={"bounds": pd.DataFrame([rows])}, figures=[Figure("own", [Panel("certificate")])]
    )
    (axes,) = result.where(m=32, dim=2, lam=0.1).plot(ax=Canvas().subplots()).axes
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["Pick-to-Learn"]
    assert {"test risk", "2 errors in 9 training rows, at δ = 2×10⁻⁵"} < set(legend(axes))


def test_a_risk_and_a_bound_keep_their_colours_and_the_vacuous_strip_has_no_tick(swept):
    panels = [
        Panel(options={"bounds": ["vc_classic", "vc_markov", "vc_mcdiarmid", "vapnik_relative"]}),
        Panel(options={"bounds": ["vc_markov"], "quantities": ["test_risk"], "log_y": True}),
    ]
    figure = replace(swept, figures=[Figure("two", panels)]).where(dim=6, lam=0.1).plot()
    left, right = ({line.get_label(): line.get_color() for line in axes.lines} for axes in figure.axes)
    assert all(left[label] == right[label] for label in ("test risk", "VC, Markov (δ = 0.05)"))
    for axes in figure.axes:
        assert max(axes.get_yticks()) == pytest.approx(1)
        assert axes.get_ylim()[1] > 1.1


def looks(axes):
    return {line.get_label(): (line.get_color(), line._unscaled_dash_pattern) for line in axes.lines}


def test_a_bound_looks_the_same_in_every_figure_and_unlike_its_neighbours(swept):
    point = swept.where(dim=2, lam=0.1)

    def drawn(bounds):
        return looks(point.plot(loss="zero_one", bounds=bounds, ax=Canvas().subplots()).axes[0])

    every = {label: look for label, look in drawn("all").items() if label.endswith(("0.05)", "average)"))}
    assert len({str(look) for look in every.values()}) == len(every) > 7
    for name, title in [("vc_markov", "VC, Markov"), ("vapnik_relative", "VC, relative")]:
        assert drawn([name])[f"{title} (δ = 0.05)"] == every[f"{title} (δ = 0.05)"]

    table = pd.DataFrame({"m": [1, 2], "bound/vc_markov": [3, 4]})
    options = {"table": "own", "x": "m", "y": "bound/vc_markov", "dashed": ["bound/vc_markov"]}
    own = replace(point, tables={"own": table}, figures=[Figure("own", [Panel("lines", options=options)])])
    assert list(looks(own.plot(ax=Canvas().subplots()).axes[0]).values()) == [every["VC, Markov (δ = 0.05)"]]


def test_a_users_bound_keeps_its_colour_in_any_company():
    canvas, names = Canvas(), [f"guess_{number}" for number in range(12)]
    together = [bound_look(canvas, name, name) for name in names]
    assert len(set(map(str, together))) == len(names)
    assert [look["color"] for look in together] == [bound_look(Canvas(), n, n)["color"] for n in names]
    assert len({bound_look(canvas, name, name, in_ink=True)["linestyle"] for name in names[:5]}) == 5


def test_a_guide_has_its_slope(swept):
    figure = swept.where(dim=2, lam=0.1).plot(loss="zero_one", slopes={"1/√m": -0.5})
    (guide,) = (line for line in figure.axes[0].lines if line.get_label() == "1/√m")
    assert guide.get_ydata()[-1] / guide.get_ydata()[0] == pytest.approx(0.5**0.5)


@pytest.fixture(scope="module")
def pair():
    learners = {"_old": LeastSquares(lam=1.0), "new": LeastSquares()}
    return learning_curve(TwoGaussians(), learners, [16, 32], 2, bounds=["vc_classic"], losses=["zero_one"])


def test_a_name_that_begins_with_an_underscore_stays_in_the_legend(pair):
    own = Canvas().subplots()
    own.plot([16], [0], label="_hidden by the user")
    for ax in (None, own):
        (axes,) = pair.plot(hue="learner", labels={"test_risk": "_risk"}, ax=ax).axes
        texts = [text.get_text() for text in axes.get_legend().get_texts()]
        assert [text for text in texts if "_" in text] == ["_old", "_risk"]


def test_a_hue_is_honoured_or_refused(pair):
    (axes,) = pair.plot(hue="m").axes
    assert legend(axes)[:2] == ["m = 16", "m = 32"]
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["_old", "new"]
    with pytest.raises(InputError, match="hue: m runs along the axis"):
        pair.where(learner="new").plot(hue="m")


def test_an_empty_title_removes_the_heading_and_its_caption(pair):
    figure = pair.where(learner="new").plot(loss="zero_one", title="")
    assert (figure.get_suptitle(), list(figure.axes[0].texts)) == ("", [])


def test_a_high_y_range_shows_the_values_of_vacuous_bounds(pair):
    one = pair.where(learner="new")
    assert one.where(quantity="bound/vc_classic").summary["mean"].min() > 1.5
    assert has_line(one.plot(y_range=(0, 9)).axes[0], one, "bound/vc_classic")
    assert "vacuous: bound ≥ 1" in legend(one.plot(y_range=(0, 1.1)).axes[0])


def test_a_figure_that_the_user_saves_has_no_type_3_font(pair):
    pair.plot().savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/FontFile2" in pdf.getvalue()
    assert b"/Type3" not in pdf.getvalue()


def test_a_saved_pdf_embeds_glyphs_but_no_layout_tables(pair, tmp_path):
    write_figures(pair, tmp_path)
    pdf = next(tmp_path.glob("*.pdf")).read_bytes()
    stream = re.search(rb"/Length1 .*?stream\n(.*?)\nendstream", pdf, re.DOTALL)[1]
    font = TTFont(io.BytesIO(zlib.decompress(stream)))
    assert "glyf" in font and "GPOS" not in font
    assert "GPOS" not in subset.Options().drop_tables


@pytest.fixture(scope="module")
def recorded():
    options = {"sweep": {"lam": [0.01, 1]}, "record": ["gap", "w_norm"], "losses": ["zero_one", "hinge"]}
    return learning_curve(TwoGaussians(), Logistic(), [16, 64], 25, bounds=["vc_classic"], **options)


def points_of(axes):
    return [sorted(map(tuple, line.get_xydata())) for line in axes.lines if len(line.get_xdata())]


def test_every_trial_is_a_point_in_the_colour_of_its_hue(recorded):
    options = {"x": "w_norm", "quantities": ["gap"], "statistic": "trials", "hue": "m", "log_x": True}
    stored = replace(recorded, figures=[Figure("own", [Panel(options=options)])])
    pairs = [rows[["w_norm", "zero_one/gap"]].to_numpy() for _, rows in recorded.trials.groupby("m")]
    for figure in (recorded.plot(**options), stored.plot()):
        (axes,) = figure.axes
        assert points_of(axes) == [sorted(map(tuple, own)) for own in pairs]
        assert legend(axes) == ["m = 16", "m = 64", "gap, a point for each trial"]
        assert axes.get_xscale() == "log"
        drawn = [line for line in axes.lines if len(line.get_xdata())]
        assert {(line.get_linestyle(), line.get_markevery()) for line in drawn} == {("None", 1)}


def test_points_off_the_axes_are_counted(recorded):
    above = (recorded.trials["zero_one/gap"] > 0.1).sum()
    (axes,) = recorded.plot(x="w_norm", quantities="gap", statistic="trials", y_range=(0, 0.1)).axes
    assert legend(axes)[-1] == f"{above} of 100 points are off the axes"


@pytest.mark.parametrize("statistic", ["mean", "trials"])
def test_a_risk_along_the_axis_is_under_the_loss_that_is_drawn(recorded, statistic):
    one = recorded.where(lam=1)
    (axes,) = one.plot(x="empirical_risk", quantities="test_risk", loss="hinge", statistic=statistic).axes
    risks = one.trials.groupby("m" if statistic == "mean" else one.trials.index)["hinge/empirical_risk"]
    assert list(axes.lines[0].get_xdata()) == pytest.approx(sorted(risks.mean()))


def test_a_hue_colours_the_lines_along_a_recorded_quantity(recorded):
    (axes,) = recorded.plot(x="w_norm", quantities="gap", hue="lam").axes
    assert legend(axes)[:2] == ["λ = 0.01", "λ = 1"]


def test_labels_name_panels_and_parts_of_a_series_name(pair, swept):
    titles = [axes.get_title() for axes in pair.plot(labels={"new": "ours"}).axes]
    assert titles == ["_old", "ours"]
    figure = swept.where(lam=0.1).plot(loss="hinge", labels={"dim = 2": "plane"}, ax=Canvas().subplots())
    assert legend(figure.axes[0])[:2] == ["plane", "d = 6"]


@pytest.mark.parametrize(
    ("where", "options", "message"),
    [
        ({"m": 16, "lam": 1}, {"log_x": True}, "log_x is not used: one point"),
        ({"m": 16, "lam": 1}, {"x": "learner", "slopes": {"1/m": -1}}, "slopes is not used: the values of"),
        ({}, {"quantities": ["test_risk", "gap"], "loss": "hinge"}, "gap is not drawn"),
        ({}, {"labels": {"test_rsk": "risk"}}, "nothing is named 'test_rsk'"),
    ],
)
def test_an_option_that_cannot_be_shown_gives_a_warning(recorded, where, options, message):
    with pytest.warns(UserWarning, match=message):
        recorded.where(**where).plot(**{"loss": "zero_one"} | options, ax=Canvas().subplots())


def test_on_a_sweep_best_draws_the_textbook_bound_and_the_tightest():
    result = learning_curve(
        TwoGaussians(), LeastSquares(), [4096], 30, sweep={"lam": [0.1, 1], "dim": [1, 2]}
    )
    (axes,) = result.plot(x="lam", hue="dim", loss="zero_one", bounds="best", ax=Canvas().subplots()).axes
    bounds = result.summary[result.summary["quantity"].str.startswith("bound/")]
    for dim, rows in bounds.groupby("dim"):
        tightest = rows.groupby("quantity")["mean"].mean().idxmin()
        assert all(has_line(axes, result.where(dim=dim), name) for name in ("bound/vc_classic", tightest))
