from dataclasses import replace

from pacexp import learning_curve
from pacexp.distributions import TwoGaussians
from pacexp.learners import KNN, LeastSquares, Logistic
from pacexp.report.layout import Figure, Panel


def table_of(result):
    return [line.split() for line in repr(result).splitlines()]


def test_the_table_shows_the_tightest_bound_or_those_that_the_figure_names():
    result = learning_curve(TwoGaussians(dim=2), LeastSquares(), [200], 5, record=["gap"])
    means = result.where(loss="zero_one").summary.set_index("quantity")["mean"]
    assert table_of(result)[3][-3:] == [
        f"{means['bound/hypergeometric_vc']:.4f}",
        "hypergeometric_vc",
        "consistent",
    ]
    panel = Panel(options={"quantities": ["gap"], "bounds": ["vc_mcdiarmid"]})
    _, heading, _, row, *_ = table_of(replace(result, figures=[Figure("gap", [panel])]))
    assert heading[-6:] == ["gap", "ε", "of", "vc", "mcdiarmid", "audit"]
    assert row[-3:-1] == [f"{means[name]:.4f}" for name in ("gap", "slack/vc_mcdiarmid")]


def test_a_learner_without_the_swept_parameter_gets_one_row():
    learners, sweep = [Logistic(lam=0.1), KNN(k=1)], {"bias": ["free", "none"]}
    result = learning_curve(TwoGaussians(), learners, [32], 5, sweep=sweep, bounds=[], losses=["zero_one"])
    rows = [row[:2] for row in table_of(result)[3:6]]
    assert rows == [["Logistic", "free"], ["Logistic", "none"], ["KNN", "each"]]


def test_bounds_that_the_user_picked_are_all_shown():
    picked = ["vc_markov", "vc_mcdiarmid", "hypergeometric_vc"]
    result = learning_curve(TwoGaussians(dim=2), LeastSquares(), [200, 400], 5, bounds=picked)
    assert " ".join(table_of(result)[1]).endswith("vc markov vc mcdiarmid hypergeometric vc audit")
    legend = result.plot().axes[0].get_legend_handles_labels()[1]
    assert sum(label.startswith("VC, ") for label in legend) == 3
