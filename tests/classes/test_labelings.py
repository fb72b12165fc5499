import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from pacexp._core.errors import InputError
from pacexp.bounds import growth_halfspaces, growth_intervals, growth_polynomial, growth_thresholds, sauer
from pacexp.classes import (
    AllFunctions,
    Boxes,
    Conjunctions,
    Coordinates,
    Grid,
    Halfspaces,
    Intervals,
    PolynomialSigns,
    RuleTable,
    Thresholds,
    search_shattered,
)
from tests.classes.brute_force import GRIDS, ON_BITS, ON_INTEGERS, WITH_ERM, labelings, samples

CLASSES = [*WITH_ERM, Boxes(3), Halfspaces(3), Halfspaces(3, bias=False)]


@pytest.mark.parametrize("rules", CLASSES, ids=repr)
@settings(max_examples=10)
@given(data=st.data())
def test_labelings_shattering_and_witnesses_agree_with_the_definition(rules, data):
    (x,), (y,) = data.draw(samples(rules, most=6))
    wanted = labelings(rules, x)
    assert rules.labelings(x).tolist() == wanted
    assert rules.count_labelings(x) == len(wanted)
    assert len(wanted) <= min(sauer(len(x), rules.vc_dim), round(math.exp(rules.growth.log(len(x)))))

    missing = rules.unrealizable_labeling(x)
    assert rules.shatters(x) == (missing is None) == (len(wanted) == 2 ** len(x))
    assert missing is None or (missing.abs().tolist() == [1] * len(x) and missing.tolist() not in wanted)

    for labels in (y.tolist(), data.draw(st.sampled_from(wanted))):
        rule = rules.realizing_rule(x, labels)
        assert rules.realizes(x, labels) == (rule is not None) == (labels in wanted)
        assert rule is None or rule.predict(x).tolist() == labels


def test_conics_label_a_lattice_as_linear_programming_says():
    x = np.array([[0, 0], [1, 0], [2, 0], [3, 0], [0, 1], [1, 1], [2, 2]])
    rules, (a, b) = PolynomialSigns(degree=2, dim=2), x.T
    features = np.column_stack([np.ones(7), a, b, a * a, a * b, b * b])
    wanted = [
        list(y)
        for y in itertools.product([-1, 1], repeat=7)
        if optimize.linprog(np.zeros(6), -np.c_[y].T * features, -np.ones(7), bounds=(None, None)).success
    ]
    assert rules.labelings(x + 1000).tolist() == wanted
    assert rules.unrealizable_labeling(x).tolist() not in wanted
    assert all(rules.realizing_rule(x, y).predict(x).tolist() == y for y in wanted[::9])


@pytest.mark.parametrize(
    ("rules", "growth"),
    [
        (Thresholds(), growth_thresholds),
        (Thresholds(both_directions=True), lambda m: 2 * m),
        (Intervals(), growth_intervals),
        (Halfspaces(1), lambda m: growth_halfspaces(m, 1)),
        (Halfspaces(2), lambda m: growth_halfspaces(m, 2)),
        (Halfspaces(5), lambda m: growth_halfspaces(m, 5)),
        (PolynomialSigns(4), lambda m: growth_polynomial(m, 4)),
        (PolynomialSigns(2, dim=2), lambda m: growth_polynomial(m, 2, 2)),
    ],
    ids=lambda value: "" if callable(value) else repr(value),
)
def test_points_in_general_position_attain_the_growth_function(rules, growth):
    for m in (1, 2, 3, 7, 12):
        x = rules.random_points(m, torch.Generator().manual_seed(m))
        assert len(rules.labelings(x)) == rules.count_labelings(x) == growth(m)
        assert math.exp(rules.growth.log(m)) == pytest.approx(growth(m))


@pytest.mark.parametrize(
    ("name", "rules_of"),
    [
        ("growth_thresholds", lambda: Thresholds()),
        ("growth_intervals", lambda: Intervals()),
        ("growth_polynomial", lambda degree, n_vars: PolynomialSigns(degree, n_vars)),
    ],
)
def test_counts_equal_the_reference_values(reference, name, rules_of):
    for arguments, value in reference(name):
        rules = rules_of(**{key: each for key, each in arguments.items() if key != "m"})
        x = rules.random_points(arguments["m"], torch.Generator().manual_seed(0))
        assert rules.count_labelings(x) == int(value)


@pytest.mark.parametrize("rules", [*GRIDS, *ON_BITS, Conjunctions(2), Coordinates(4), *ON_INTEGERS], ids=repr)
def test_a_finite_class_has_its_declared_size_and_vc_dimension(rules):
    domain = rules.random_points(400, torch.Generator().manual_seed(0))
    domain = ((domain * 4).floor() / 4).unique(dim=0)
    found = torch.tensor(labelings(rules, domain))
    assert len(found) == rules.size == round(math.exp(rules.log_size))

    def shatters_some(count):
        subsets = itertools.combinations(range(len(domain)), count)
        return any(len(set(map(tuple, found[:, list(each)].tolist()))) == 2**count for each in subsets)

    assert shatters_some(rules.vc_dim) and not shatters_some(rules.vc_dim + 1)


@pytest.mark.parametrize("rules", [*CLASSES, PolynomialSigns(2, dim=2), Conjunctions(5)], ids=repr)
def test_the_search_finds_as_many_points_as_the_vc_dimension(rules):
    candidates = [[0.0], [1.0]] if rules == Halfspaces(1, bias=False) else None
    found = search_shattered(rules, candidates)
    assert found.vc_dim_at_least == rules.vc_dim
    assert len(rules.labelings(found.points)) == 2**rules.vc_dim


def test_large_sets_are_decided_without_trying_every_labeling():
    x = torch.randn(300, 200, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert Halfspaces(200).shatters(x[:201]) and not Halfspaces(200).shatters(x[:202])
    assert not Halfspaces(200).realizes(x, Halfspaces(200).unrealizable_labeling(x))
    assert PolynomialSigns(299).shatters(x[:, :1]) and not PolynomialSigns(298).shatters(x[:, :1])
    assert AllFunctions(100).count_labelings(torch.arange(100)[:, None]) == 2**100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Boxes(30).shatters(torch.eye(30)), "too many points to shatter.* 20 points"),
        (lambda: search_shattered(Boxes(), most=21), "too many points to shatter.* 20"),
        (lambda: Halfspaces(30).labelings(torch.eye(30)), "too many labelings.*limit is"),
        (lambda: AllFunctions(99).labelings(torch.arange(99)[:, None]), "too many labelings"),
        (lambda: Intervals().labelings(torch.arange(999)[:, None]), "too many labelings.*33,554,432"),
        (lambda: PolynomialSigns(9, dim=9).shatters(torch.eye(9)), "limit is 5,000"),
        (lambda: Intervals().shatters([1, 2]), r"shape \(\.\.\., m, d\)"),
        (lambda: Intervals().shatters(torch.ones(2, 2, 1)), "one set of points"),
        (lambda: Boxes(2).labelings([[1.0]]), "dimension 2, but these have 1"),
        (lambda: Boxes(2).labelings([[1.0, math.nan]]), "NaN"),
        (lambda: Intervals().realizes([[1], [2]], [2, 4]), "±1 or 0/1"),
        (lambda: RuleTable([[0, 2]]), "±1 or 0/1"),
        (lambda: Grid(Boxes(2)), "a class on the line"),
        (lambda: Grid(cells=2**60), "cells must be at most"),
        (lambda: Boxes(0), "dim must be"),
    ],
)
def test_what_is_out_of_reach_or_malformed_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()
