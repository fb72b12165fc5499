import itertools
import math

import numpy as np
import pytest
import torch

from pacexp import InputError, bounds, learning_curve
from pacexp.classes import AllFunctions, Halfspaces, HypothesisClass, Intervals, RuleTable, Thresholds
from pacexp.distributions import PolynomialTarget
from pacexp.learners import ERM, SRM

#: Every labeling of the inputs 0, ..., 5, and how often its sign changes.
LABELINGS = np.array(list(itertools.product([-1, 1], repeat=6)))
CHANGES = (np.diff(LABELINGS) != 0).sum(-1)


def samples(m, trials=40):
    """Many ties and duplicates, and a target of its own in each trial."""
    rng = np.random.default_rng(m)
    x = rng.integers(6, size=(trials, m))
    y = np.take_along_axis(rng.choice([-1, 1], (trials, 6)), x, -1) * rng.choice([-1, 1, 1, 1, 1], x.shape)
    return x, y


def assert_minimises(srm, members, penalties, m):
    x, y = samples(m)
    errors = (LABELINGS[:, x] != y).mean(-1)
    objective = np.stack([errors[each].min(0) for each in members], -1) + penalties
    fit = srm.fit(x[..., None], y)
    chosen = fit.facts["srm_index"].numpy() - 1
    assert chosen.tolist() == objective.argmin(-1).tolist()
    assert fit.facts["penalized_risk"].numpy() == pytest.approx(objective.min(-1))
    own_errors = (fit.model.predict(x[..., None]).numpy() != y).mean(-1)
    assert own_errors + np.array(penalties)[chosen] == pytest.approx(objective.min(-1))
    for trial in (0, 7):
        alone = srm.fit(x[trial, :, None], y[trial]).model
        grid = torch.arange(6.0)[:, None]
        assert torch.equal(alone.predict(grid), fit.model[trial].predict(grid))
    return set(chosen)


@pytest.mark.parametrize(("m", "scale"), [(1, 1), (9, 0.2), (40, 0.3), (900, 1)])
def test_it_minimises_the_penalised_risk_over_polynomial_signs(m, scale):
    penalties = [scale * bounds.srm_gap(m, degree + 1, ("halfspaces", degree), 0.1) for degree in range(5)]
    srm = SRM.polynomial_signs(4, delta=0.1, scale=scale)
    chosen = assert_minimises(srm, [degree >= CHANGES for degree in range(5)], penalties, m)
    assert len(chosen) > 2 or m == 1


def test_classes_of_any_kinds_take_any_weights():
    m, weights = 300, [0.5, 0.1, 0.3]
    table = RuleTable(LABELINGS[[5, 21, 42, 50]])
    members = [(np.diff(LABELINGS) >= 0).all(-1), np.isin(np.arange(64), [5, 21, 42, 50]), CHANGES >= 0]
    penalties = [
        bounds.vc_mcdiarmid_gap(m, ("thresholds",), 0.05 * 0.5),
        bounds.finite_class_gap(m, 4, 0.05 * 0.1),
        bounds.finite_class_gap(m, 64, 0.05 * 0.3),
    ]
    srm = SRM([Thresholds(), table, AllFunctions(6)], weights)
    assert len(assert_minimises(srm, members, penalties, m)) > 1


def test_the_named_weights():
    classes = [Thresholds(), Intervals()]
    assert SRM(classes, "uniform").class_weights == [0.5, 0.5]
    assert SRM(classes).class_weights == pytest.approx([6 / math.pi**2, 1.5 / math.pi**2])


def test_only_the_bounds_that_pay_for_the_choice_apply_and_at_the_runs_delta():
    srm = SRM.polynomial_signs(4, scale=0.1, delta=0.5)
    result = learning_curve(PolynomialTarget(), srm, [400], 50, delta=0.01)
    tested = result.audit.query("verdict != 'not_applicable'")
    assert set(tested["bound"]) == {"srm", "srm_oracle"}
    assert not tested["violations"].any()
    expected = [bounds.srm_gap(400, n, ("halfspaces", n - 1), 0.01) for n in result.trials["srm_index"]]
    assert result.trials["zero_one/slack/srm"].to_numpy() == pytest.approx(expected)


def test_the_oracle_bound_is_the_best_risk_plus_twice_the_penalty():
    result = learning_curve(PolynomialTarget(), SRM.polynomial_signs(4), [4000], 2, bounds=["srm_oracle"])
    expected = 0.1 + 2 * bounds.srm_gap(4000, 4, ("halfspaces", 3), 0.05)
    assert result.trials["zero_one/bound/srm_oracle"].to_numpy() == pytest.approx(expected)


def test_one_class_is_plain_erm():
    x, y = PolynomialTarget().sample(30, (5,), torch.Generator().manual_seed(0))
    srm, erm = (each.fit(x, y).model for each in (SRM([Intervals()]), ERM(Intervals())))
    assert torch.equal(srm.predict(x), erm.predict(x))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SRM([Thresholds(), Intervals()], [0.7, 0.4]), "must sum to at most 1.*sum to 1.1"),
        (lambda: SRM([Thresholds(), Intervals()], [1.0, 0.0]), "each of weights"),
        (lambda: SRM([Thresholds(), Intervals()], [0.5]), "each of the 2 classes"),
        (lambda: SRM([Thresholds()], "equal"), "inverse_square, uniform"),
        (lambda: SRM([]), "one or more hypothesis classes"),
        (lambda: SRM([HypothesisClass()]), "no bound on its growth"),
        (lambda: SRM([Thresholds(), Halfspaces(dim=2)]).fit([[0.0], [1.0]], [0, 1]), "dimension 2"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
