"""A premise that fails removes a bound or enlarges it, in every front."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats
from sklearn.compose import ColumnTransformer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from pacexp import InputError, RiskLogger, certify, certify_model, evaluate, learning_curve
from pacexp._core.fingerprints import fingerprints
from pacexp.bounds import betting_upper
from pacexp.data import load_predictor
from pacexp.data.dependence import has_copies, is_scaled_by_itself
from pacexp.distributions import Pool, Table
from pacexp.learners import KNN, EstimatorLearner, Fit, HeldOut, Learner, Logistic, PickToLearn
from pacexp.models import LayeredNetwork, Linear

RANDOM = np.random.default_rng(0)
X, COINS = RANDOM.normal(size=(400, 4)), RANDOM.integers(2, size=400)
SIGNS = (X[:, 0] > 0).astype(int)
#: Saved predictors hold such fingerprints, so these values are part of their format.
NUMBER_PRINTS = [5678862974071744512, 3353889305353959424]
TEXT_PRINTS = [6884868445028387651, 14106219093730290607]


def certified(*arguments, **keywords):
    return certify(*arguments, **keywords).documents["certificate"]


def first_axis(dim=4):
    module = nn.Linear(dim, 1, bias=False)
    nn.init.eye_(module.weight)
    return module


def bounds_of(result):
    return {name.split("/")[-1]: value for name, value in result.trials.iloc[0].items() if "/bound/" in name}


def test_fingerprints_never_change_and_ignore_the_container():
    x = np.array([[0.0, 1.5, -2.0], [3.0, 0.0, 2.0**40 + 1]])
    assert fingerprints(x).tolist() == NUMBER_PRINTS
    assert fingerprints(["good", "naïve"]).tolist() == TEXT_PRINTS
    for same in (torch.tensor(x), pd.DataFrame(x), sparse.csr_matrix(x), {"a": x[:, :1], "b": x[:, 1:]}):
        assert fingerprints(same).tolist() == NUMBER_PRINTS
    assert fingerprints(X).tolist() == fingerprints(X.astype(np.float32)).tolist()
    assert len(set(fingerprints(np.indices((40, 40, 40)).reshape(3, -1).T))) == 40**3


@pytest.mark.parametrize(
    ("inputs", "copied"),
    [
        (X[:60].repeat(5, 0), True),
        (np.r_[X, X[:3]], True),
        (sparse.csr_matrix(X[:60].repeat(5, 0) * (X[:60].repeat(5, 0) > -1)), True),
        (["one", "two", "one"], True),
        (X, False),
        (X > 0, False),
        (RANDOM.integers(6, size=(2000, 4)), False),
        (np.c_[np.eye(30)[RANDOM.integers(30, size=300)], np.eye(20)[RANDOM.integers(20, size=300)]], False),
    ],
)
def test_copies_are_told_from_repeats_that_are_natural(inputs, copied):
    assert has_copies([inputs], [fingerprints(inputs)]) == copied


@pytest.mark.parametrize("terms", [{"learner": KNN(1)}, {"learner": PickToLearn(KNN(1)), "holdout": 0}])
def test_copies_raise_the_certificate_by_their_share_and_change_nothing_else(terms):
    x, y = np.r_[X, X[:50], X[:50]], np.r_[SIGNS, SIGNS[:50], SIGNS[:50]]
    raised, plain = (certified(x, y, copies=each, **terms) for each in ("detect", "independent"))
    assert raised["upper"] == pytest.approx(plain["upper"] + 150 / 500)
    assert raised["upper_if_independent"] == pytest.approx(plain["upper"])
    assert [raised[key] for key in ("errors", "n", "total_delta")] == [
        plain[key] for key in ("errors", "n", "total_delta")
    ]
    assert certified(x, y, copies="drop", **terms)["upper"] == certified(X, SIGNS, **terms)["upper"]


def test_oversampling_gives_no_false_certificate():
    """The labels are noise, so no rule errs less than 0.2. False alarms: below 1 in 1000."""
    false = {"detect": 0, "independent": 0}
    for seed in range(10):
        rows = np.random.default_rng(seed).normal(size=(300, 3))
        x, y = np.r_[rows, *[rows[:60]] * 3], np.r_[np.arange(300) < 60, np.ones(180, bool)]
        for copies in false:
            false[copies] += certified(x, y, KNN(1), copies=copies, bounds=[])["upper"] < 0.2
    assert false["detect"] == 0 < false["independent"]


def test_copies_raise_the_bounds_of_a_trained_model_too():
    x, y = np.r_[X[:200], X[:20]], np.r_[SIGNS[:200], SIGNS[:20]]
    exact = stats.beta.isf(0.05, 1, 220)
    assert certify_model(first_axis(), x, y).documents["certificate"]["upper"] == pytest.approx(
        exact + 40 / 220
    )
    raised, plain = (
        bounds_of(evaluate(first_axis(), x, y, test=(X[200:], SIGNS[200:]), copies=each))
        for each in ("detect", "independent")
    )
    assert raised == pytest.approx(
        {name: value + 40 / 220 * (name != "held_out") for name, value in plain.items()}
    )


def test_subjects_are_held_out_whole_and_weigh_the_same():
    subjects = np.repeat(np.arange(80), 1 + np.arange(80) % 9)
    x = X[subjects] + 1e-3 * RANDOM.normal(size=(len(subjects), 4))
    table = pd.DataFrame(x).assign(patient=[f"p{each}" for each in subjects], ill=COINS[subjects])
    assert certified(table.drop(columns="patient"), "ill", KNN(1))["upper"] < 0.2

    result = certify(table, "ill", KNN(1), groups="patient")
    certificate = result.documents["certificate"]
    held = (pd.read_csv(io.BytesIO(result.files["split.csv"]))["part"] == "held-out").to_numpy()
    assert not set(subjects[held]) & set(subjects[~held])
    losses = (
        pd.Series(load_predictor(result).predict(table) != table["ill"])[held].groupby(subjects[held]).mean()
    )
    assert certificate["upper"] == pytest.approx(betting_upper(losses.to_numpy(), 0.05))
    assert (certificate["subjects"], certificate["features"]) == (24, 4) and certificate["upper"] > 0.5
    assert certified(x, table["ill"], KNN(1), groups=subjects)["upper"] == certificate["upper"]
    again = certify_model(load_predictor(result), table[held], "ill", groups="patient")
    assert again.documents["certificate"]["upper"] == pytest.approx(certificate["upper"])


def test_groups_withhold_every_bound_that_counts_rows_and_their_repeats_are_no_copies():
    x, y, subjects = X[:100].repeat(4, 0), SIGNS[:100].repeat(4), np.arange(100).repeat(4)
    certificate = certified(x, y, Logistic(), groups=subjects)
    assert certificate["copied_rows"] == 0 and certificate["total_delta"] == 0.05
    assert all(row["upper"] is None for row in certificate["training_bounds"])
    found = bounds_of(evaluate(first_axis(), X[200:], SIGNS[200:], test=(x, y), groups=subjects))
    assert found == {"held_out": pytest.approx(betting_upper(np.zeros(100), 0.05))}
    with pytest.raises(InputError, match="held-out subjects"):
        certify(x, y, HeldOut(Logistic()), groups=subjects, holdout=0)


@pytest.mark.parametrize("name", ["id", "Patient ID", "serial"])
def test_a_column_that_numbers_sorted_rows_gives_no_label_away(name):
    table = pd.DataFrame(X, columns=list("abcd")).assign(
        **{name: np.arange(400) * (1 if name == "serial" else 3), "y": np.arange(400) >= 200}
    )
    assert certified(table, "y")["upper"] > 0.45
    features, tree = table.drop(columns="y"), DecisionTreeClassifier(random_state=0)
    with pytest.raises(InputError, match=r"identifies the rows|sorted by"):
        certify_model(tree.fit(features[::2], table["y"][::2]), table[1::2], "y")
    with pytest.raises(InputError, match="identifies the rows"):
        certify(table, "y", EstimatorLearner(make_pipeline(StandardScaler(), tree)))
    without = make_pipeline(ColumnTransformer([("kept", "passthrough", ["a", "b"])]), tree)
    assert certified(table, "y", EstimatorLearner(without))["upper"] > 0.45


@pytest.mark.parametrize("x", [X, X > 0], ids=["continuous", "16 values"])
def test_a_saved_predictor_is_refused_on_the_rows_that_trained_it(x):
    predictor = load_predictor(certify(x[:300] * 1.0, COINS[:300], KNN(1)).files["predictor.npz"])
    with pytest.raises(InputError, match="trained on many of these rows"):
        certify_model(predictor, x[:300] * 1.0, COINS[:300])
    certificate = certify_model(predictor, x[300:] * 1.0, COINS[300:]).documents["certificate"]
    assert certificate["upper"] == pytest.approx(
        stats.beta.isf(0.05, certificate["errors"] + 1, 100 - certificate["errors"])
    )


@pytest.mark.filterwarnings("ignore:test is not used", "ignore:the sample's bounds are withheld")
def test_a_logger_remembers_a_leak_after_a_restart_and_in_a_reused_tensor(tmp_path):
    train, test = (torch.tensor(X[:200]), torch.tensor(SIGNS[:200])), (X[200:], SIGNS[200:])
    logger = RiskLogger(tmp_path, test=test)
    assert "bound/held_out" in logger.log(first_axis(), *train, 0)
    for tensor, values in zip(train, test, strict=True):
        tensor.copy_(torch.tensor(values))
    assert "bound/held_out" not in logger.log(first_axis(), *train, 1)
    line = RiskLogger(tmp_path, test=test).log(first_axis(), X[:200], SIGNS[:200], 2)
    assert "bound/held_out" not in line and "bound/hypergeometric_vc" in line


def test_a_logger_gives_the_samples_bounds_only_while_the_sample_stays(tmp_path):
    logger = RiskLogger(tmp_path)
    assert "bound/margin" in logger.log(first_axis(), X[:200], SIGNS[:200], 0)
    with pytest.warns(UserWarning, match="not a minibatch"):
        assert "bound/margin" not in logger.log(first_axis(), X[200:], SIGNS[200:], 1)


def test_test_rows_that_refute_the_samples_bounds_withhold_them_all():
    sound, refuted = (
        bounds_of(evaluate(first_axis(), X[:300], SIGNS[:300], test=(X[300:], y[300:])))
        for y in (SIGNS, COINS)
    )
    assert sound["hypergeometric_vc"] < 0.1
    errors = int((SIGNS != COINS)[300:].sum())
    assert refuted == {"held_out": pytest.approx(stats.beta.isf(0.05, errors + 1, 100 - errors))}


@pytest.mark.parametrize(
    "scale",
    [
        StandardScaler().fit_transform,
        MinMaxScaler().fit_transform,
        lambda x: x / abs(x).max(0),
        lambda x: x - x.mean(0),
        lambda x: x / x.std(0, ddof=1),
        lambda x: np.c_[StandardScaler().fit_transform(x[:, :1]), x[:, 1:] > 0].astype(np.float32),
    ],
)
def test_inputs_scaled_by_the_sample_keep_only_the_counting_bounds_of_affine_halfspaces(scale):
    x, y = scale(X), SIGNS
    found = bounds_of(evaluate(first_axis(), x, y))
    assert "hypergeometric_vc" in found and not {"margin", "pac_bayes", "shifted_pac_bayes"} & found.keys()
    affine = nn.Linear(4, 1)
    affine.load_state_dict(first_axis().state_dict() | {"bias": torch.tensor([1e-9])})
    assert found["hypergeometric_vc"] == bounds_of(evaluate(affine, x, y))["hypergeometric_vc"]
    given = {
        row["bound"]
        for row in certified(x, y, holdout=0, copies="independent")["training_bounds"]
        if row["upper"]
    }
    assert given == found.keys()


def test_independent_rows_are_seldom_taken_for_scaled():
    random = np.random.default_rng(1)
    draws = (
        random.normal,
        random.random,
        lambda size: random.choice([-1.0, 1.0], size),
        lambda size: random.integers(256, size=size) / 255,
    )
    assert not any(
        is_scaled_by_itself([draw(size=(m, 5))]) for draw in draws for m in (30, 1000) for _ in range(20)
    )


def test_a_sparse_network_of_unknown_origin_gets_the_dense_graphs_bounds():
    mask = torch.zeros(1, 4)
    mask[0, 0] = 1
    thin, dense = LayeredNetwork([4, 1], "sign", [mask]), LayeredNetwork([4, 1], "sign")
    thin.weight.data, dense.weight.data = torch.tensor([1.0, 0]), torch.tensor([1.0, 0, 0, 0, 0])
    assert bounds_of(evaluate(thin, X, SIGNS)) == bounds_of(evaluate(dense, X, SIGNS))


def test_copied_texts_in_a_table_are_found_and_long_categories_are_not():
    texts = pd.DataFrame({"text": [f"this is review number {index} of many" for index in range(50)] * 4})
    answers = pd.DataFrame({"answer": ["I neither agree nor disagree with it", "I agree with it"] * 100})
    assert [has_copies([each], [fingerprints(each)]) for each in (texts, answers)] == [True, False]
    categories = RANDOM.choice(["a", "b", "c"], (300, 3)).astype(object)
    assert not has_copies([categories], [fingerprints(categories)])


def test_where_the_user_made_the_split_each_part_pays_for_its_own_copies():
    clean, copied = (X[:300], SIGNS[:300]), (X[300:330].repeat(3, 0), SIGNS[300:330].repeat(3))
    assert bounds_of(evaluate(first_axis(), *clean, test=copied))["held_out"] > 1
    assert bounds_of(evaluate(first_axis(), *copied, test=clean))["held_out"] == pytest.approx(
        stats.beta.isf(0.05, 1, 300)
    )


def test_rows_sorted_by_a_time_stamp_or_a_feature_need_an_answer_and_a_matrix_can_hold_ids():
    y, tree = np.arange(400) >= 200, EstimatorLearner(DecisionTreeClassifier())
    timed = np.c_[X, np.sort(RANDOM.random(400))]
    for learner in (Logistic(), tree):
        with pytest.raises(InputError, match="time stamp"):
            certify(timed, y, learner)
        assert certified(timed, COINS, learner)["upper"] > 0.45
    with pytest.raises(InputError, match="identifies the rows"):
        certify(np.c_[X, np.arange(400)], y, tree)


def test_a_saved_predictor_is_refused_on_new_rows_of_the_subjects_that_trained_it():
    subjects = np.arange(400) % 50
    predictor = load_predictor(certify(X[:200], COINS[:200], KNN(1), groups=subjects[:200]))
    with pytest.raises(InputError, match="no new subjects"):
        certify_model(predictor, X[200:], COINS[200:], groups=subjects[200:])


def test_a_pool_and_a_table_keep_ids_from_a_pipeline():
    table = pd.DataFrame(X, columns=list("abcd")).assign(id=range(400), y=np.arange(400) >= 200)
    learner = EstimatorLearner(make_pipeline(StandardScaler(), DecisionTreeClassifier()))
    for source, risk in ((Pool(table[::2], table[1::2]), "test_risk"), (Table(table), "unseen_risk")):
        assert learning_curve(source, learner, [200], 2).trials[f"zero_one/{risk}"].min() > 0.35


def test_a_pool_refuses_a_small_test_set_of_training_rows_and_takes_one_row_a_subject():
    big = RANDOM.normal(size=(20_000, 2))
    with pytest.raises(InputError, match="100% of the test rows"):
        Pool((big, big[:, 0] > 0), (big[:50], big[:50, 0] > 0))
    subjects = np.arange(400) // 4
    pool = Pool((X[:302], COINS[:302]), (X[302:], COINS[302:]), groups=(subjects[:302], subjects[302:]))
    assert (pool.pool_size, len(pool.nodes().x)) == (76, 24)


def test_a_pool_that_was_standardised_keeps_only_the_counting_bounds():
    scaler = StandardScaler().fit(X[:300])
    pool = Pool((scaler.transform(X[:300]), SIGNS[:300]), (scaler.transform(X[300:]), SIGNS[300:]))
    scaled, plain = (
        bounds_of(learning_curve(each, Logistic(), [300], 1)).keys()
        for each in (pool, Pool((X[:300], SIGNS[:300]), (X[300:], SIGNS[300:])))
    )
    assert (
        "hypergeometric_vc" in scaled and {"margin", "shifted_pac_bayes", "reference_rule"} <= plain - scaled
    )


class MeanDifference(Learner):
    def train(self, samples):
        return Fit(Linear.of((samples.y[..., None] * samples.x).mean(-2)))


def test_on_a_standardised_pool_a_users_halfspace_and_a_wrapper_get_no_other_bounds():
    z = StandardScaler().fit_transform(X)
    pool = Pool((z[:300], SIGNS[:300]), (z[300:], SIGNS[300:]))
    ours, theirs = (
        bounds_of(learning_curve(pool, each, [300], 1)) for each in (Logistic(), MeanDifference())
    )
    assert ours.keys() == theirs.keys() and "hypergeometric_vc" in theirs
    assert not bounds_of(learning_curve(pool, HeldOut(Logistic()), [300], 1))


def test_held_out_rows_that_shaped_the_scaler_certify_nothing_unless_the_scaling_is_undone():
    z, learner = (
        StandardScaler().fit_transform(X * [1, 10, 100, 1000]),
        EstimatorLearner(KNeighborsClassifier()),
    )
    assert certified(z, SIGNS, learner)["errors"] == certified(X, SIGNS, learner, scale=True)["errors"]
    with pytest.raises(InputError, match="fit the scaler on the training rows"):
        certify(z, SIGNS, learner, scale=False)
    with pytest.raises(InputError, match="fit the scaler on the training rows"):
        certify_model(first_axis(), z, SIGNS)
    found = bounds_of(evaluate(first_axis(), z[:300], SIGNS[:300], test=(z[300:], SIGNS[300:])))
    assert "held_out" not in found and "hypergeometric_vc" in found
