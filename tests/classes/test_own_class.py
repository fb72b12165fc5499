"""A user's class that only says whether a labeling is realisable."""

import itertools
from dataclasses import dataclass

import pytest
import torch

from pacexp import learning_curve, shattering
from pacexp._core.errors import InputError
from pacexp.bounds import sauer
from pacexp.classes import HypothesisClass, Intervals, search_shattered
from pacexp.distributions import IntervalTarget
from pacexp.learners import ERM


class TwoIntervals(HypothesisClass):
    """Unions of two intervals, on distinct points. The VC dimension, which it does not declare, is 4."""

    dim, pieces = 1, 2

    def realizes(self, x, y):
        labels = [label for _, label in sorted(zip(x.tolist(), y.tolist(), strict=True))]
        return sum(before < after for before, after in itertools.pairwise([-1, *labels])) <= self.pieces


def test_it_lists_counts_and_shatters():
    rules, x = TwoIntervals(), torch.arange(7.0)[:, None]
    assert len(rules.labelings(x)) == rules.count_labelings(x) == sauer(7, 4)
    assert rules.shatters(x[:4]) and not rules.shatters(x[:5])
    assert rules.unrealizable_labeling(x[:5]).tolist() == [1, -1, 1, -1, 1]
    with pytest.raises(InputError, match="builds no rules"):
        rules.realizing_rule(x[:2], [1, -1])


def test_the_search_gives_a_witnessed_lower_bound_and_says_so():
    found = search_shattered(TwoIntervals(), steps=50)
    assert found.vc_dim_at_least == 4 and len(TwoIntervals().labelings(found.points)) == 16
    assert "lower bound" in repr(found)
    assert search_shattered(TwoIntervals(), [[0], [1], [2]], steps=50).vc_dim_at_least == 3


def test_the_shattering_report_draws_no_upper_bound_from_the_search():
    class OneInterval(TwoIntervals):
        pieces = 1

    result = shattering({"mine": OneInterval()}, sizes=[2, 3, 4], trials=1)
    assert result.tables["labelings"]["counted"].tolist() == [4, 7, 11]
    assert "sauer" not in result.tables["labelings"]
    assert result.tables["vc_dimensions"]["vc_dim"].isna().all() and "lower bound" in result.notes[0]
    assert result.figures[1].panels[0].title == "mine: VC dimension ≥ 2"


def test_a_declared_vc_dimension_that_is_too_small_is_reported():
    class Understated(TwoIntervals):
        vc_dim = 2

    assert "more labelings" in shattering(Understated(), sizes=[3], trials=1).notes[0]


def test_no_bound_uses_the_lower_bound():
    @dataclass(frozen=True)
    class Undeclared(HypothesisClass):
        dim = 1

        def minimize(self, x, y):
            return Intervals().minimize(x, y)

    rules = Undeclared()
    assert search_shattered(rules, steps=10).vc_dim_at_least == 2
    assert rules.vc_dim is None and rules.growth is None
    names = ["vc_classic", "vc_expected", "vapnik_relative", "hypergeometric_vc", "finite_class"]
    audit = learning_curve(IntervalTarget(), ERM(rules), [20], trials=5, bounds=names).audit
    assert audit["verdict"].tolist() == ["not_applicable"] * len(names)


def test_a_class_with_no_dimension_must_be_given_its_points():
    with pytest.raises(InputError, match="must be given its points"):
        search_shattered(HypothesisClass())


def test_a_field_named_size_does_not_make_a_class_finite():
    class Windows(HypothesisClass):
        size = 2.0

    assert Windows().log_size is None
