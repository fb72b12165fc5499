import itertools
import math

import numpy as np
import pytest

import pacexp
from pacexp import InputError, bounds, sample_size
from pacexp.classes import AllFunctions, Halfspaces, Intervals, RuleTable, Thresholds
from pacexp.distributions import Discrete, IntervalTarget, NoisySine, RandomTarget, ThresholdTarget
from pacexp.learners import ERM, MDL, SRM, LeastSquares, Logistic, Memorize


def answer(*arguments, **options):
    return sample_size(*arguments, **options).documents["sample_size"]["answers"][0]


def test_a_finite_class_gets_the_closed_forms():
    names = ["finite_class", "finite_class_excess", "finite_class_zero_error"]
    found = answer(AllFunctions(10), 0.1, 0.05, bounds=names)["guaranteed"]
    assert found["gap"] == {"finite_class": bounds.finite_class_m_uc(1024, 0.1, 0.05)}
    assert found["excess"] == dict.fromkeys(names[:2], bounds.finite_class_m_pac(1024, 0.1, 0.05))
    assert found["realizable"] == {names[2]: math.ceil(math.log(0.05 / 1024) / math.log(0.9))}


@pytest.mark.parametrize(
    ("name", "upper"),
    [
        (
            "hypergeometric_vc",
            lambda k, m, delta: bounds.hypergeometric_vc(k, m, 4 * m, ["thresholds"], delta),
        ),
        ("vapnik_relative", lambda k, m, delta: bounds.vapnik_relative(k, m, ["thresholds"], delta)),
    ],
)
def test_a_bound_that_reads_the_errors_gets_its_least_size_over_all_counts(name, upper):
    def width(m, delta):
        errors = np.arange(m + 1)
        return (np.minimum(upper(errors, m, delta), 1) - errors / m).max()

    slacks = {
        "realizable": lambda m: upper(0, m, 0.1),
        "one_sided": lambda m: width(m, 0.1),
        "excess": lambda m: width(m, 0.05) + math.sqrt(math.log(1 / 0.05) / (2 * m)),
    }
    found = answer(Thresholds(), 0.2, 0.1, bounds=[name])["guaranteed"]
    assert found.keys() == slacks.keys()
    for goal, slack in slacks.items():
        assert slack(found[goal][name]) <= 0.2 < slack(found[goal][name] - 1)


def test_a_users_own_bound_is_inverted():
    @bounds.bound(mode="HP", quantity="gap")
    def mine(m, dim):
        return math.sqrt(dim / m)

    assert answer(Logistic(), 0.125, dim=3, bounds=[mine])["guaranteed"] == {"gap": {"mine": 192}}


def test_only_exact_erm_is_promised_the_best_in_its_class():
    exact = answer(Halfspaces(dim=50), bounds=["vc_classic", "vc_excess"])
    result = sample_size(Logistic(), dim=50, bounds=["vc_classic", "vc_excess"])
    [inexact] = result.documents["sample_size"]["answers"]
    assert exact["guaranteed"]["gap"] == {"vc_classic": bounds.vc_classic_m(("halfspaces", 50), 0.05, 0.05)}
    assert "excess" in exact["guaranteed"]
    assert inexact["guaranteed"] == {"gap": exact["guaranteed"]["gap"]}
    assert "not exact 0-1 ERM" in repr(result)
    assert max(exact["lower"]["excess"].values()) == bounds.minimax_m(51, 0.05, 0.05)


def test_the_lower_bound_never_rests_on_an_upper_bound_of_the_vc_dimension():
    class Loose(RuleTable):
        vc_dim = 1000

    pairs = [[int(point in pair) for point in range(5)] for pair in itertools.product(range(6), repeat=2)]
    lower = answer(Loose(pairs), bounds=[])["lower"]
    assert lower == answer(Intervals(), bounds=[])["lower"]
    assert max(lower["realizable"].values()) == bounds.minimax_m(2, 0.05, 0.05, realizable=True)


def test_srm_and_mdl_get_their_nonuniform_sizes():
    srm = answer(SRM([Thresholds(), Intervals()], [0.25, 0.5]), 0.1, dim=1)["guaranteed"]
    sizes = [bounds.srm_m(0.25, ["thresholds"], 0.1, 0.05), bounds.srm_m(0.5, ["intervals"], 0.1, 0.05)]
    assert srm == {"nonuniform": {"srm_class_1": sizes[0], "srm_class_2": sizes[1]}}
    mdl = answer(MDL(max_bits=32), 0.1, dim=1)["guaranteed"]["nonuniform"]
    assert mdl == {f"mdl_{bits}_bits": bounds.mdl_m(bits, 0.1, 0.05) for bits in (2, 4, 8, 16, 32)}
    assert answer(MDL(penalty="none"), dim=1)["guaranteed"] == {}


@pytest.mark.parametrize("seed", range(3))
def test_the_simulated_interval_covers_the_exact_size(seed):
    # A risk above 0.1 is more than 4 wrong points of 40. The interval misses in under 1% of seeds.
    exact = next(m for m in itertools.count(1) if bounds.nfl_exact_tail(m, 40, 4) <= 0.1)
    found = answer(Memorize(), 0.1, 0.1, distribution=RandomTarget(40), trials=1000, seed=seed, bounds=[])
    assert 0.8 * exact < found["low"] <= exact <= found["high"] < 1.25 * exact
    assert found["low"] <= found["simulated"] <= found["high"]


def test_the_simulated_point_is_the_learning_curves():
    options = {"distribution": ThresholdTarget(noise=0.1), "trials": 100, "bounds": ["vc_classic"]}
    result = sample_size(Thresholds(), 0.1, sizes=[2, 200], **options)
    curve = pacexp.learning_curve(learner=ERM(Thresholds()), sizes=[200], **options)
    assert result.summary.equals(curve.summary)
    assert result.audit.equals(curve.audit)
    assert result.tables["answers"]["against"].tolist() == ["the best in the class"]


def test_a_learner_that_never_gets_there_is_given_no_size():
    result = sample_size(Thresholds(), distribution=RandomTarget(16), trials=100, max_size=1024, bounds=[])
    assert result.documents["sample_size"]["answers"][0]["simulated"] is None
    assert "within ε of the Bayes risk: not reached by m = 1,024" in repr(result)


def test_a_distribution_can_earn_a_guarantee_of_its_own():
    # All 8 points must be seen: 8·exp(−m/8) ≤ 0.05.
    found = answer(Memorize(), 0.1, distribution=Discrete(8), trials=20, sizes=[8])
    assert found["guaranteed"] == {"risk": {"memorize_consistency": math.ceil(8 * math.log(160))}}


def test_a_distribution_of_another_dimension_is_not_simulated():
    result = sample_size(Halfspaces(dim=5), distribution=ThresholdTarget(), bounds=["vc_classic"])
    assert "not simulated: the distribution's inputs have dimension 1, and not 5" in repr(result)
    assert len(result.tables["guaranteed"]) == 2


def test_held_out_rows_buy_a_certificate_of_that_width():
    result = sample_size(Thresholds(), width=0.04, error_rate=0.2, bounds=[])
    rows = result.documents["sample_size"]["held_out"]
    assert rows == {"0.2": bounds.held_out_m(0.04, 0.05, 0.2), "any": bounds.held_out_m(0.04, 0.05)}
    errors = np.arange(rows["any"] + 1)
    assert (bounds.clopper_pearson_upper(errors, rows["any"], 0.05) <= errors / rows["any"] + 0.04).all()


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        (Thresholds(), {"eps": 5}, "eps must"),
        (Thresholds(), {"delta": 0}, "delta must"),
        (Thresholds(), {"width": 0}, "width must"),
        (Thresholds(), {"dim": 3}, "dim is 3, but ERM"),
        (Thresholds(), {"trails": 3}, "a run option"),
        (Thresholds, {}, "learner must be"),
        (LeastSquares(), {}, "give the input dimension"),
        (LeastSquares(), {"distribution": NoisySine()}, "regression task"),
        (MDL(), {"dim": 2}, "dimension 1"),
    ],
)
def test_bad_questions_are_named(learner, options, message):
    with pytest.raises(InputError, match=message):
        sample_size(learner, **options)


def test_the_sample_size_experiment_answers_in_words(run_exp, capsys):
    result = run_exp("+exp=sample_size", "eps=0.2", "trials=200")
    [found] = result.documents["sample_size"]["answers"]
    enough = min(found["guaranteed"]["excess"].values())
    assert found["simulated"] < enough
    assert max(found["lower"]["excess"].values()) < enough
    assert f"{enough:,} examples are enough" in capsys.readouterr().out


def test_the_measured_sample_complexity_grows_between_its_bounds(run_exp):
    result = run_exp("+exp=sample_complexity", "eps=0.08", "trials=200", "sweep.points=[4,32]")
    for _, rows in result.tables["answers"].groupby("study"):
        assert (rows["minimax"] < rows["high"]).all()
        assert (rows["low"] < rows["guaranteed"]).all()
        assert rows["simulated"].is_monotonic_increasing
    assert set(result.audit.query("mode == 'LOW'")["verdict"]) == {"consistent", "not_applicable"}


def test_a_size_for_one_distribution_is_not_shown_as_enough_for_all():
    skewed = Discrete(masses="geometric")
    sweep = {"ratio": [0.2, 0.3, 0.4, 0.5]}
    result = sample_size(Memorize(), distribution=skewed, sweep=sweep, trials=5, sizes=[8])
    assert "guaranteed" not in result.tables["answers"]
    # No learner of 64 points can do with so few on every distribution.
    assert result.tables["answers"]["guaranteed_here"].max() < bounds.minimax_m(64, 0.05, 0.05, True)


def test_the_least_of_several_bounds_is_inverted_at_its_share_of_delta():
    least = bounds.least_of(["vc_classic", "vapnik_relative"])
    alone = answer(Thresholds(), 0.2, 0.025, bounds=["vapnik_relative"])["guaranteed"]["realizable"]
    assert answer(Thresholds(), 0.2, 0.05, bounds=[least])["guaranteed"]["realizable"] == {
        "least": alone["vapnik_relative"]
    }


@pytest.mark.parametrize("name", ["high", "delta"])
def test_a_swept_name_cannot_overwrite_a_column(name):
    with pytest.raises(InputError, match=f"column '{name}'"):
        sample_size(SRM([Intervals()]), distribution=IntervalTarget(), sweep={name: [0.5, 0.9]})
