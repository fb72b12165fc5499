from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pacexp import certify, draw_test, learning_curve
from pacexp.distributions import Distribution, Pool, Table, TwoGaussians
from pacexp.learners import KNN, HeldOut, LeastSquares, Logistic, Network, SoftSVM
from pacexp.report.charts import chart_curves
from pacexp.report.description import near_misses
from pacexp.report.headline import headline
from pacexp.report.result import Result
from pacexp.report.tables import tables_of
from pacexp.store.layout import Figure, Panel


def first_table(result):
    return tables_of(result)[0].cells


def test_the_table_shows_the_tightest_bound_or_those_that_the_figure_names():
    result = learning_curve(TwoGaussians(dim=2), LeastSquares(), [200], 30, record=["gap"])
    means = result.where(loss="zero_one").summary.set_index("quantity")["mean"]
    titles = result.audit.set_index("bound")["title"]
    averaged = {f"bound/{name}" for name in result.audit["bound"][result.audit["mode"] == "EXP"]}
    bounds = means.filter(like="bound/")
    least = bounds[~bounds.index.isin(averaged)].idxmin()
    row = first_table(result).iloc[0]
    assert row["tightest"] == f"{means[least]:.4f}"
    assert row["on average"] == f"{bounds[bounds.index.isin(averaged)].min():.4f}"
    assert row["which"].startswith(titles[least.removeprefix("bound/")])
    assert all(cell in " ".join(repr(result).split()) for cell in row)
    risk, bound, caveat = headline(result)
    assert repr(result).startswith(risk) and f"{means['test_risk']:.4f} (m = 200)" in risk
    assert "tightest" in bound and f"{means[least]:.4f}" in bound and "not a certificate" in caveat
    panel = Panel(options={"quantities": ["gap"], "bounds": ["vc_mcdiarmid"]})
    row = first_table(replace(result, figures=[Figure("gap", [panel])])).iloc[0]
    assert list(row.index[-3:]) == ["gap", "ε of VC, McDiarmid", "audit"]
    assert list(row[-3:-1]) == [f"{means[name]:.4f}" for name in ("gap", "slack/vc_mcdiarmid")]


@pytest.mark.parametrize(
    ("distribution", "trials"),
    [
        (TwoGaussians(dim=2), 1),
        (TwoGaussians(dim=2), 29),
        (Pool(*(draw_test(TwoGaussians(dim=2), 400, seed=seed) for seed in (0, 1))), 30),
    ],
    ids=["one", "few", "sharing rows"],
)
def test_no_bound_is_picked_for_its_value_without_enough_independent_trials(distribution, trials):
    result = learning_curve(distribution, LeastSquares(), [200, 400], trials, losses=["zero_one"])
    means = result.where(m=400).summary.set_index("quantity")["mean"]
    assert means["bound/hypergeometric_vc"] < means["bound/vc_classic"]
    table = tables_of(result)[0]
    assert not {"tightest", "which", "on average"} & set(table.cells)
    assert table.cells["VC, classic"].iloc[-1] == f"{means['bound/vc_classic']:.4f}"
    assert "holds only at Jδ" in table.remark
    bound = headline(result)[1]
    assert "tightest" not in bound and f"{means['bound/vc_classic']:.4f}" in bound
    legend = result.plot().axes[0].get_legend_handles_labels()[1]
    for names in (legend, [sub_run for sub_run, _ in chart_curves(result)]):
        assert any("VC, classic" in name for name in names)
        assert not any("hypergeometric" in name for name in names)


def test_several_curves_are_summed_up_by_their_extremes_at_the_largest_sample():
    result = learning_curve(TwoGaussians(), [KNN(1), LeastSquares()], [4, 200], 3, bounds=[])
    low, high = sorted(result.where(m=200, quantity="test_risk", loss="zero_one").summary["mean"])
    (line,) = headline(result)
    assert f"from {low:.4f} (LeastSquares, m = 200) to {high:.4f} (KNN, m = 200)" in line


def test_a_certificate_is_stated_before_its_table_and_accounted_for_after_it():
    result = certify(*draw_test(TwoGaussians(), 200), LeastSquares())
    said = " ".join(repr(result).split())
    places = [said.index(part) for part in ("CERTIFICATE", "Covered:", "Assumed:", "errors delta", "Seed 0")]
    assert places[0] == 0 and places == sorted(places) and said.count("Covered:") == 1


@pytest.mark.parametrize(("taus", "words"), [([0.2, 0.5], "is 0.50, for b,"), ([np.nan, -0.1], "No measure")])
def test_the_best_measure_is_named_only_if_it_correlates(taus, words):
    table = pd.DataFrame({"measure": ["a", "b"], "kendall_tau": taus, "networks": 10})
    assert words in repr(Result(tables={"correlations": table})).splitlines()[0]


def test_a_learner_without_the_swept_parameter_gets_one_row():
    learners, sweep = [Logistic(lam=0.1), KNN(k=1)], {"bias": ["free", "none"]}
    result = learning_curve(TwoGaussians(), learners, [32], 5, sweep=sweep, bounds=[], losses=["zero_one"])
    rows = first_table(result)[["learner", "bias"]].values.tolist()
    assert rows == [["Logistic", "free"], ["Logistic", "none"], ["KNN", "each"]]


def test_bounds_that_the_user_picked_are_all_shown():
    picked = ["vc_markov", "vc_mcdiarmid", "hypergeometric_vc"]
    result = learning_curve(TwoGaussians(dim=2), LeastSquares(), [200, 400], 5, bounds=picked)
    assert list(first_table(result))[-4:] == ["VC, Markov", "VC, McDiarmid", "VC, hypergeometric", "audit"]
    legend = result.plot().axes[0].get_legend_handles_labels()[1]
    assert sum(label.startswith("VC, ") for label in legend) == 3


def test_a_long_list_of_bounds_is_shown_whole_with_the_reasons_of_those_that_do_not_apply():
    applying = [
        "vc_markov",
        "vc_mcdiarmid",
        "hypergeometric_vc",
        "vc_classic",
        "vapnik_relative",
        "vc_zero_error",
    ]
    others = ["finite_class", "stability", "edge_count", "occam_binomial"]
    result = learning_curve(TwoGaussians(dim=2), LeastSquares(), [2000], 2, bounds=applying + others)
    said, means = " ".join(repr(result).split()), result.summary.set_index("quantity")["mean"]
    assert all(f" {means[f'bound/{name}']:.4f} " in said for name in applying)
    for row in result.where(bound=others).audit.itertuples():
        assert f"does not apply: {row.reason}." in said


def test_it_says_what_was_run():
    network = Network(hidden=[3], steps=1)
    result = learning_curve(
        TwoGaussians(dim=4), network, [8], 2, delta=0.02, sweep={"distance": [1, 3]}, bounds=[]
    )
    said = " ".join(repr(result).split())
    edges = 3 * (4 + 1) + (3 + 1)
    for words in ("TwoGaussians(dim=4, distance=…", "Network(hidden=(3,)", "δ = 0.02", "distance = 1, 3"):
        assert words in said
    assert f"Edges: {edges} in" in said


def test_a_long_table_keeps_every_curve_and_its_last_point():
    learners = {f"learner{index}": LeastSquares(lam=index) for index in range(13)}
    result = learning_curve(TwoGaussians(), learners, [8, 9, 10], 2, bounds=[], losses=["zero_one"])
    rows = [line.split()[:2] for line in repr(result).splitlines()]
    assert all([label, "10"] in rows for label in learners)
    assert "(13 of 39 rows)" in repr(result)


def test_a_tables_risk_on_unseen_rows_stands_beside_its_test_risk():
    random = np.random.default_rng(0)
    table = Table(random.normal(size=(20, 2)), random.integers(2, size=20))
    result = learning_curve(table, KNN(k=1), [10, 2000], 3, bounds=[])
    unseen = result.where(m=10, quantity="unseen_risk").summary["mean"].item()
    assert first_table(result)["unseen risk"].tolist() == [f"{unseen:.4f}", ""]
    assert "mean of 3 trials" in repr(result)
    assert "risk on unseen rows" in result.plot().axes[0].get_legend_handles_labels()[1]


class Bare(Distribution):
    def sample(self, m, batch=(), generator=None):
        return TwoGaussians(2).sample(m, batch, generator)


@pytest.mark.parametrize(
    ("learner", "setting", "remedy", "changed", "gained"),
    [
        (SoftSVM(bias="free"), {}, "bias=penalized", {"learner": SoftSVM()}, "margin"),
        (SoftSVM(), {}, "solver=dual", {"learner": SoftSVM(solver="dual")}, "leave_one_out"),
        (SoftSVM(), {"distribution": Bare()}, "`mean_sq_norm`", {}, "stability_sharp"),
        (SoftSVM(), {"losses": ["zero_one"]}, "hinge among the losses", {}, "stability_sharp"),
        (
            Network([2], steps=1),
            {},
            "activation=relu",
            {"learner": Network([2], "relu", steps=1)},
            "vc_classic",
        ),
        (KNN(2), {}, "HeldOut", {"learner": HeldOut(KNN(2))}, "held_out_binomial"),
    ],
)
def test_a_near_miss_names_a_change_that_brings_the_bound(learner, setting, remedy, changed, gained):
    def run(**arguments):
        usual = {"distribution": TwoGaussians(2), "learner": learner, "sizes": [8], "trials": 2}
        return learning_curve(**usual | arguments)

    before, after = run(**setting), run(**changed, bounds=[gained])
    assert len(lines := near_misses(before)) <= 3 and any(remedy in line for line in lines)
    assert (
        before.where(bound=gained).audit["verdict"].item()
        == "not_applicable"
        != after.audit["verdict"].item()
    )
