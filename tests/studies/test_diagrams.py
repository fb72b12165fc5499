"""What each of the textbook's diagrams shows is checked against a computation of its own."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import norm
from sklearn.svm import SVC

from pacexp import InputError, boolean_function, learning_curve, losses, uniform_convergence
from pacexp.classes import Intervals, Thresholds
from pacexp.distributions import BallHalfspace, Moons, ThresholdTarget, TwoGaussians
from pacexp.learners import ERM, HardSVM, LeastSquares, Logistic, Network, Perceptron
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel


def pictured(distribution, learner, m=20):
    return learning_curve(distribution, learner, [m], 2, bounds=[], pictures=True)


def parts(result, picture):
    sample, lines = (
        result.where(picture=picture).tables[name] for name in ("separator_sample", "separators")
    )
    x, y, marked = sample[["x1", "x2"]].to_numpy(), sample["y"].to_numpy(), sample["marked"].to_numpy()
    return x, y, marked, lines[["w1", "w2", "b"]].to_numpy()


def test_the_margin_is_libsvms_on_equal_axes():
    result = pictured(BallHalfspace(dim=2, margin=0.2), HardSVM(bias="free"))
    x, y, marked, (line,) = parts(result, "margin")
    peer = SVC(kernel="linear", C=1e8, tol=1e-8).fit(x, y)
    assert line == pytest.approx([*peer.coef_[0], *peer.intercept_], abs=1e-3)
    assert set(np.flatnonzero(marked)) == set(peer.support_)
    (axes,) = result.plot("margin").axes
    assert axes.get_aspect() == 1
    assert axes.get_title().endswith(f"{1 / np.linalg.norm(peer.coef_):.2f}")


def test_the_updates_are_those_of_a_plain_loop():
    result = pictured(BallHalfspace(dim=7, margin=0.02), Perceptron())
    x, y, *_ = parts(result, "update 1")
    w, steps = np.zeros(3), []
    for index in list(range(len(y))) * 200:
        if (row := y[index] * np.append(x[index], 1)) @ w <= 0:
            w = w + row
            steps.append((index, w))
    for count in {1, 2, len(steps)}:
        _, _, marked, lines = parts(result, f"update {count}")
        assert np.flatnonzero(marked).tolist() == [steps[count - 1][0]]
        assert lines[0] == pytest.approx(steps[count - 1][1], abs=1e-5)
    assert result.plot("updates").axes[-1].get_title() == f"Update {len(steps)}: no mistake is left"


def test_boundaries_share_a_sample_and_the_overlap_is_the_bayes_risk():
    result = pictured(TwoGaussians(dim=2, prior=0.3), [LeastSquares(), Logistic(lam=0.1)])
    x, y, _, lines = parts(result, "boundaries")
    assert lines[0] == pytest.approx(np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0], abs=1e-4)
    assert {"Least squares", "Logistic regression"} < set(
        result.plot("boundaries").axes[0].get_legend_handles_labels()[1]
    )
    rows, cut = result.tables["densities"], np.log(0.7 / 0.3) / 2
    area = np.trapezoid(rows[["negative", "positive"]].min(axis=1), rows["x1"])
    assert area == pytest.approx(0.7 * norm.sf(cut + 1) + 0.3 * norm.cdf(cut - 1), abs=1e-4)
    assert result.plot("overlap").axes[0].lines[-1].get_xdata()[0] == pytest.approx(cut, abs=0.01)


def test_a_graph_has_only_its_edges_and_moons_get_no_overlap_along_one_axis():
    result = pictured(Moons(), Network([2], steps=1, masks=[[[1, 0], [1, 1]], None]))
    assert [figure.name for figure in result.figures] == ["risk", "rules", "graph"]
    (axes,) = result.plot("graph").axes
    assert axes.get_xlabel() == "|E| = 8 edges"
    assert [tick.get_text() for tick in axes.get_xticklabels()] == [
        "3 weights + 2 biases",
        "2 weights + 1 bias",
    ]


def test_the_edges_drawn_compute_the_truth_table():
    table = [0, 1, 1, 0, 1, 0, 0, 0]
    edges = boolean_function(table).tables["network_edges"]
    units = np.array([[1 if row >> bit & 1 else -1 for bit in (2, 1, 0)] for row in range(8)])
    for _, layer in edges.groupby("layer"):
        weights = layer.pivot(index="source", columns="target", values="weight").to_numpy()
        units = np.where(np.c_[np.ones(8), units] @ weights >= 0, 1, -1)
    assert (units[:, 0] > 0).tolist() == table
    with pytest.raises(InputError, match="too many to draw"):
        boolean_function([0, 1] * 128)


def test_a_boolean_function_may_be_given_as_code():
    written, listed = boolean_function(lambda a, b: a and not b, n=2), boolean_function([0, 0, 1, 0])
    assert written.tables["network_edges"].equals(listed.tables["network_edges"])
    assert "the truth table 0 0 1 0," in written.figures[0].panels[0].title
    assert "function of 6 bits" in boolean_function(lambda *bits: all(bits), n=6).figures[0].panels[0].title


def test_the_rules_shown_come_near_the_exact_largest_gap_and_never_pass_it():
    result = uniform_convergence(
        ThresholdTarget(noise=0.2), ERM(Intervals()), [16, 1024], 2, eps=0.1, bounds=[], pictures=True
    )
    largest = result.where(trial=0).trials.set_index("m").filter(regex=r"\bsup_gap$").iloc[:, 0]
    rows = result.tables["class_risks"]
    shown = (rows["test_risk"] - rows["empirical_risk"]).abs().groupby(rows["m"]).max()
    assert ((shown <= largest + 1e-9) & (shown > 0.7 * largest)).tolist() == [True, True]
    assert [axes.get_title()[-3:] for axes in result.plot("representative").axes] == ["> ε", "≤ ε"]


def test_the_histogram_counts_the_failures_of_the_exact_law():
    result = learning_curve(ThresholdTarget(), ERM(Thresholds()), [8, 16], 2000, bounds=[])
    panel = Panel("histogram", where={"m": 16}, options={"eps": 0.1, "delta": 0.05})
    (axes,) = replace(result, figures=[Figure("pac", [panel])]).plot().axes
    good, bad = (sum(bar.get_height() for bar in bars) for bars in axes.containers)
    assert good + bad == pytest.approx(1)
    assert bad == pytest.approx(0.9**16, abs=0.03)
    assert f"{bad:.1%} of samples fail:\nmore than δ = 0.05" in [text.get_text() for text in axes.texts]


def test_the_losses_drawn_are_the_losses_used():
    (axes,) = Result(figures=[Figure("losses", [Panel("losses")])]).plot().axes
    for line, loss in zip(axes.lines[1:3], (losses.logistic, losses.hinge), strict=True):
        scores = torch.tensor(line.get_xdata())
        assert line.get_ydata() == pytest.approx(loss(scores, torch.ones_like(scores)).numpy())
