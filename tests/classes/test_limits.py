"""An absurd size gets one line that states the limit, and a size at the limit works."""

import math

import pytest

from pacexp import InputError, bounds
from pacexp.classes import (
    AllFunctions,
    Codebook,
    Conjunctions,
    Coordinates,
    DyadicTrees,
    Grid,
    Halfspaces,
    PolynomialFunctions,
    PolynomialSigns,
    search_shattered,
)
from pacexp.learners import MDL, SRM

REFUSED = {
    "signs": (lambda: PolynomialSigns(10**6), "degree must be at most 10,000"),
    "functions": (lambda: PolynomialFunctions(10**6, 10**6), "degree must be at most 10,000"),
    "monomials": (lambda: PolynomialSigns(10**4, 10**4).shatters([[0.0] * 10**4]), "limit is 5,000"),
    "srm": (lambda: SRM.polynomial_signs(10**6), "max_degree must be at most 1,000"),
    "conjunctions": (lambda: Conjunctions(10**12), "dim must be at most 1,048,576"),
    "coordinates": (lambda: Coordinates(10**12).require_erm(5, 10**12), "at most 1,048,576 rules"),
    "all functions": (lambda: AllFunctions(10**12), "points must be at most 100,000,000"),
    "trees": (lambda: DyadicTrees(10**6), "depth must be at most 12"),
    "codebook": (lambda: Codebook(Conjunctions(10**4), ["0"]), "at most 1,048,576 rules"),
    "grid": (lambda: Grid(PolynomialSigns(10**4), 10**12).size, r"limited to 2\^100,000"),
    "steps": (lambda: search_shattered(Halfspaces(), steps=10**12), "steps must be at most 1,000,000"),
    "search": (lambda: search_shattered(Halfspaces(10**12)), "GB of memory"),
    "shattered": (lambda: bounds.sauer(10**12, 10**12), r"limited to 2\^100,000"),
    "sauer": (lambda: bounds.growth_halfspaces(10**9, 10**6), r"limited to 2\^100,000"),
    "cover": (lambda: bounds.growth_polynomial(5, 10**6, 10**6), "degree must be at most 10,000"),
    "vc": (lambda: bounds.vc_from_growth(("edges", 10**30)), r"above 2\^62"),
    "votes": (lambda: bounds.minimax_agnostic(10**20, 5, 0.1), r"limited to 1e\+10"),
    "coins": (lambda: bounds.coins_expected_sup_gap(10**20, 5), "m must be at most 10,000,000,000"),
}


@pytest.mark.parametrize(("call", "limit"), REFUSED.values(), ids=REFUSED)
def test_an_absurd_size_is_refused(call, limit):
    with pytest.raises(InputError, match=limit) as refusal:
        call()
    assert len(str(refusal.value)) < 140


def test_sizes_at_the_limits_work():
    assert PolynomialSigns(10**4).vc_dim == 10**4 + 1
    assert len(SRM.polynomial_signs(1000).classes) == 1001
    assert Conjunctions(2**20).log_size == pytest.approx(2**20 * math.log(3))
    assert bounds.sauer(10**5, 10**12) == 2**10**5
    assert bounds.log_growth(10**12, ("sauer", 10**12)) == pytest.approx(10**12 * math.log(2))


def test_a_huge_max_bits_leaves_no_rule_out():
    x, y = [[i / 64] for i in range(64)], [i < 16 for i in range(64)]
    assert MDL(max_bits=10**30).fit(x, y).facts["description_bits"] == 8
