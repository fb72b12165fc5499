"""The ranking of complexity measures agrees with scipy, and takes a user's module and measure."""

import math

import numpy as np
import pytest
from scipy import stats
from torch import nn

from pacexp import InputError, generalization_measures
from pacexp.distributions import TwoGaussians
from pacexp.learners import KNN, ModuleLearner, Network

NOISY = TwoGaussians(dim=8, distance=1)


def tau(rows, name):
    measure, gap = rows[f"zero_one/{name}"], rows["zero_one/gap"]
    if gap.nunique() == 1:
        return math.nan
    return stats.kendalltau(measure, gap).statistic if measure.nunique() > 1 else 0


def test_the_correlations_are_scipys():
    measures, sweep = (
        ["num_edges", "path_norm", "path_norm_over_margin"],
        {"hidden": [2, 8], "steps": [0, 5, 80]},
    )
    result = generalization_measures(
        NOISY, Network(activation="relu"), [24], 3, measures=measures, sweep=sweep, test_size=200
    )
    table, trials = result.tables["correlations"], result.trials
    assert table["kendall_tau"].is_monotonic_decreasing and sorted(table["measure"]) == measures
    for row in table.itertuples():
        alone = [
            np.nanmean([tau(rows, row.measure) for _, rows in trials.groupby([fixed, "trial"])])
            for fixed in ("steps", "hidden")
        ]
        expected = tau(trials, row.measure), *alone, np.mean(alone), 18
        assert (row.kendall_tau, row.tau_hidden, row.tau_steps, row.mean_tau, row.networks) == pytest.approx(
            expected
        )
    without_margin = np.isinf(trials["zero_one/path_norm_over_margin"]).sum()
    assert without_margin and result.notes[-1].startswith(f"{without_margin} of 18 networks")


def normalised(dim, width=3):
    return nn.Sequential(nn.Linear(dim, width), nn.LayerNorm(width), nn.Linear(width, 1))


def first_width(model):
    return [module[0].out_features for module in model.members]


def foresight(gap):
    return gap


def test_a_users_module_and_measures():
    measures, learner = ["path_norm", first_width, foresight], ModuleLearner(normalised, steps=5)
    result = generalization_measures(
        NOISY, learner, [16], 2, measures=measures, sweep={"width": [2, 5]}, test_size=200
    )
    assert result.trials["zero_one/first_width"].tolist() == [2, 2, 5, 5]
    assert result.tables["correlations"].iloc[0][["measure", "kendall_tau"]].tolist() == ["foresight", 1]
    assert [panel.options["x"] for panel in result.figures[0].panels] == ["foresight", "first_width"]
    (note,) = result.notes
    assert note.startswith("path_norm: not defined for normalised") and "layer_norm" in note


def test_a_learner_without_weights_gets_an_empty_ranking_and_the_reason():
    result = generalization_measures(NOISY, KNN(1), [8], 2, test_size=20)
    assert result.tables["correlations"].empty and "needs a network" in result.notes[0]


def summed(x):
    return x.sum()


def misread(modle):
    return modle


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"measures": "path_nrom"}, "did you mean path_norm"),
        ({"measures": [misread]}, "arguments of misread.*did you mean model"),
        ({"measures": [summed]}, "one number for each trial"),
        ({"measures": [lambda x: x]}, "a name of its own"),
        ({"measures": ["model"]}, "must give numbers"),
        ({"measures": [3]}, "a fact's name or a function"),
        ({"measures": []}, "at least one measure"),
        ({"trials": 1}, "at least two networks"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        generalization_measures(NOISY, Network(steps=0), [4], test_size=4, **arguments)
