import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from pacexp import InputError, certify_model
from pacexp.learners import Logistic

X = np.random.default_rng(0).normal(size=(1500, 3))
Y = (X[:, 0] + np.random.default_rng(1).normal(size=1500) > 0).astype(int)
FIRST_ERRS = ((X[:, 0] >= 0) != Y).sum()


def errors(*arguments, **keywords):
    return certify_model(*arguments, **keywords).documents["certificate"]["errors"]


def linear(*rows):
    module = nn.Linear(3, len(rows), bias=False)
    module.weight.data = torch.tensor(rows, dtype=torch.float32)
    return module


def test_an_estimator_gets_the_exact_binomial_bound(tmp_path):
    table = pd.DataFrame(X, columns=list("abc")).assign(kind=np.array(["no", "yes"])[Y])
    model, held = LogisticRegression().fit(table[:500][list("abc")], table["kind"][:500]), table[500:]
    wrong = round(1000 * (1 - model.score(held[list("abc")], held["kind"])))
    held.to_csv(tmp_path / "held.csv", index=False)
    for data, target in [(held, None), (held[list("abc")], held["kind"]), (tmp_path / "held.csv", "KIND")]:
        certificate = certify_model(model, data, target, delta=0.01).documents["certificate"]
        assert (certificate["errors"], certificate["n"], certificate["features"]) == (wrong, 1000, 3)
        assert certificate["upper"] == pytest.approx(stats.beta.isf(0.01, wrong + 1, 1000 - wrong))
        assert certificate["total_delta"] == 0.01


@pytest.mark.parametrize(
    ("seen", "unseen", "labels"),
    [
        (["True", "False"], ["True", "False"], "10"),
        ([" up", " down"], [" up", " down"], "10"),
        (["Bb", "bb"], ["Bb", "bb"], "10"),
        (["up", "down"], ["up", "down", "UP", "DOWN"], "10"),
        (["a", "b"], ["a", "b", "b", "a"], ["Bb", "bb"]),
    ],
)
def test_a_pipeline_sees_a_file_as_pandas_reads_it(seen, unseen, labels, tmp_path):
    def saved(cells):
        rows = [f"{cell},{labels[i % 2]}\n" for i, cell in enumerate(cells)]
        (tmp_path / "t.csv").write_text("kind,y\n" + "".join(rows) * 10)
        return pd.read_csv(tmp_path / "t.csv")

    table = saved(seen)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier(random_state=0))
    model, table = model.fit(table[["kind"]], table["y"]), saved(unseen)
    expected = (model.predict(table[["kind"]]) != table["y"]).sum()
    assert errors(model, tmp_path / "t.csv", "y") == expected
    assert errors(model, table.assign(id=range(len(table))), "y", ignore="id") == expected


def test_a_module_reads_the_numbers_and_flags_of_a_file(tmp_path):
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0, "c": "5%", "y": Y}).to_csv(tmp_path / "t.csv", index=False)
    assert errors(linear([1, 2, 0]), tmp_path / "t.csv") == ((X[:, 0] + 2 * (X[:, 1] > 0) >= 0) != Y).sum()


@pytest.mark.parametrize("y", [Y, 2 * Y - 1, Y > 0, torch.tensor(Y)[:, None].float()])
def test_one_score_or_two_are_read_against_the_usual_labels(y):
    assert errors(linear([1, 0, 0]), X, y) == FIRST_ERRS
    assert errors(linear([0, 0, 0], [1, 0, 0]), torch.tensor(X), y) == FIRST_ERRS


def test_other_labels_are_never_guessed_and_probabilities_are_cut_at_a_half():
    with pytest.raises(InputError, match="labels="):
        certify_model(linear([1, 0, 0]), X, 2 * Y + 2)
    assert errors(linear([1, 0, 0]), X, 2 * Y + 2, labels=[2, 4]) == FIRST_ERRS
    probabilities = nn.Sequential(linear([1, 0, 0]), nn.Sigmoid())
    assert (
        errors(probabilities, X, Y)
        == errors(nn.Sequential(linear([1, 0, 0]), nn.LogSigmoid()), X, Y)
        == FIRST_ERRS
    )
    assert errors(probabilities, X, Y, threshold=0.5) == FIRST_ERRS


def test_a_module_is_evaluated_and_left_as_it_was():
    module = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(3), nn.Dropout(0.9), linear([1, 0, 0]).eval())
    assert errors(module, X.reshape(-1, 1, 3), Y) == FIRST_ERRS
    assert [part.training for part in module] == [True, True, True, False]
    assert not module[1].running_mean.any()


def test_a_model_that_mixes_the_rows_of_a_batch_is_refused_in_any_order():
    module = nn.Sequential(nn.BatchNorm1d(3, track_running_stats=False), linear([1, 0, 0]))
    centring = make_pipeline(FunctionTransformer(lambda x: x - x.mean(0)), LogisticRegression()).fit(X, Y)
    for model in (module, centring):
        for rows in (np.arange(1500), Y.argsort()):
            with pytest.raises(InputError, match="rest of the batch"):
                certify_model(model, X[rows], Y[rows])


def test_a_model_that_draws_at_random_is_certified_as_it_is():
    class Noisy(nn.Module):
        def forward(self, x):
            return x[:, 0] + 1e3 * torch.randn(len(x))

    for model in (Noisy(), DummyClassifier(strategy="uniform").fit(X, Y)):
        assert errors(model, X, Y) == pytest.approx(750, abs=70)


def test_a_constant_predictor_of_a_rare_class_stands_beside_the_majority_rule():
    y, module = np.arange(1500) < 45, nn.Linear(3, 1)
    nn.init.constant_(module.bias, -30)
    for model in (module, DummyClassifier().fit(X, y)):
        with pytest.warns(UserWarning, match="same label, and does no better than the majority rule"):
            result = certify_model(model, X, y)
        certificate = result.documents["certificate"]
        assert (certificate["errors"], certificate["majority_errors"]) == (45, 45)
        assert certificate["upper"] == pytest.approx(stats.beta.isf(0.05, 46, 1455))
        assert "commonest label errs on 45 (3.00%)" in result.notes[0]
    assert "WARNING" not in str(certify_model(linear([1, 0, 0]), X, Y))


def test_a_model_of_pacexp_is_certified_one_trial_at_a_time():
    models = Logistic().fit(X[:500].reshape(2, 250, 3), Y[:500].reshape(2, 250)).model
    wrong = (models[1].predict(X[500:]).numpy() != Y[500:]).sum()
    assert errors(models[1], X[500:], Y[500:]) == wrong
    with pytest.raises(InputError, match="one trial"):
        certify_model(models, X, Y)


@pytest.mark.parametrize(
    ("model", "x", "y", "cause"),
    [
        (len, X, Y, "nn.Module or have a predict"),
        (linear([1, 0, 0]), X, Y[:9], "one label for each"),
        (linear([1, 0, 0]), X[:0], Y[:0], "no rows"),
        (nn.Sequential(linear([1, 0, 0]), nn.ReLU()), X, Y, "never negative"),
        (nn.LazyLinear(1), X, Y, "lazy layers"),
        (linear([1, 0, 0]), X * np.nan, Y, "NaN"),
        (linear([1, 0, 0]), X, np.where(Y, 1, np.nan), "missing"),
        (LogisticRegression().fit(X, Y), X, 2 * Y - 1, "labels as in training"),
        (LogisticRegression().fit(X, np.where(Y, "1.1", "1.10")), X, Y, "read as one label"),
        (LinearRegression().fit(X, Y), X, Y, "labels as in training"),
    ],
)
def test_bad_input_is_refused(model, x, y, cause):
    with pytest.raises(InputError, match=cause):
        certify_model(model, x, y)
