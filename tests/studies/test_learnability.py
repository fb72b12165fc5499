"""The experiments on learning without a finite VC dimension, each held to its point."""

import pytest

from pacexp import bounds, load, structural_risk
from pacexp.classes import Intervals, Thresholds
from pacexp.distributions import IntervalTarget
from pacexp.learners import ERM, SRM, Memorize
from pacexp.report.recorder import Recorder


def means(result, index):
    assert "violated" not in set(result.audit["verdict"])
    return result.summary.pivot(index=index, columns="quantity", values="mean")


def test_no_learner_gets_a_free_lunch(run_exp):
    result = run_exp("+exp=no_free_lunch", "trials=200", "sweep.points=[16,64]", "compare.neighbours=null")
    risks = means(result.where(study="mean"), ["points", "learner"]).loc[64, "test_risk"]
    # The standard error is 0.0035, so the false-alarm rate is below 1e-6.
    assert risks["Memorize"] == pytest.approx(bounds.nfl_expected_risk(32, 64), abs=0.02)
    assert risks.idxmin() == "Memorize"
    assert len(risks) > 2
    tail = means(result.where(study="probability"), "points").loc[64]
    assert tail["risk_above_eighth"] > 0.95 > tail["bound/nfl_probability"] == pytest.approx(1 / 7)


def test_memorize_learns_only_the_countable_domain(run_exp):
    table = means(run_exp("+exp=memorize", "trials=40", "sizes=[8,256]"), ["study", "m"])
    countable = table.loc["countable", 256]
    assert countable["test_risk"] == pytest.approx(countable["bound/memorize_exact"], abs=0.01)
    assert countable["test_risk"] < countable["bound/memorize_consistency"] < 0.3
    assert table.loc["continuous", "test_risk"].to_numpy() == pytest.approx(0.5, abs=1e-3)


def test_mdl_beats_erm_and_long_rules_overfit(run_exp):
    result = run_exp("+exp=occam", "trials=40", "sizes=[256]", "pictures=false")
    size = means(result.where(study="size"), "learner")
    assert size.at["MDL", "test_risk"] < size.at["shortest ERM", "test_risk"] - 0.02
    length = means(result.where(study="length"), "max_bits")
    assert length["empirical_risk"].is_monotonic_decreasing
    assert 11 <= length["test_risk"].idxmin() <= 41
    assert 11 <= length["bound/occam_binomial"].idxmin() <= 41


def test_srm_finds_the_degree_and_then_beats_plain_erm(run_exp):
    result = run_exp("+exp=srm", "trials=40", "sizes=[16,512]", "learner.max_degree=7")
    small, large = result.tables["choice"].to_dict("records")
    assert small["chosen"] < 1
    assert large["chosen"] == large["best"] == 3
    assert large["srm_risk"] == pytest.approx(large["best_class_risk"])
    assert large["srm_risk"] < large["last_class_risk"] < large["penalized_risk"]


def test_classes_of_different_kinds_are_told_apart_by_number():
    result = structural_risk(IntervalTarget(), SRM([Thresholds(), Intervals()]), [300], 10, bounds=[])
    assert result.tables["classes"][["n", "chosen"]].to_numpy().tolist() == [[1, 0], [2, 1]]


def test_a_resumed_selection_fits_no_class_again(tmp_path, monkeypatch):
    def run(resume):
        with Recorder(tmp_path, {}, resume) as recorder:
            monkeypatch.setattr(recorder, "wants_update", lambda point_finished: True)
            srm = SRM([Thresholds(), Intervals()])
            return structural_risk(IntervalTarget(), srm, [30], 10, bounds=[], workers=1, monitor=recorder)

    first = run(resume=False)
    assert set(load(tmp_path).trials["learner"]) == set(first.trials["learner"])
    monkeypatch.setattr(ERM, "train", lambda self, samples: pytest.fail("a kept chunk was fitted again"))
    assert run(resume=True).tables["classes"].equals(first.tables["classes"])


def test_another_learner_gets_just_its_curve():
    result = structural_risk(IntervalTarget(), Memorize(), [4], 2, bounds=[])
    assert not result.tables
    assert "No learner is SRM" in repr(result)
