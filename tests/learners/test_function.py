import copy
import functools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

from pacexp import InputError, certify, learning_curve
from pacexp.distributions import KGaussians, LinearGaussian, Pool, TwoGaussians
from pacexp.learners import FunctionLearner, HeldOut, PickToLearn


def descend(x, y, seed, classes=2):
    model = nn.Linear(x.shape[1], classes)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(30):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    return model


@pytest.mark.parametrize("distribution", [TwoGaussians(distance=4.0), KGaussians()])
def test_ordinary_torch_code_has_a_seeded_learning_curve(distribution):
    learner = FunctionLearner(functools.partial(descend, classes=distribution.task.classes))
    few, more = (learning_curve(distribution, HeldOut(learner), [200], each).trials for each in (2, 3))
    assert few["zero_one/test_risk"].tolist() == pytest.approx(more["zero_one/test_risk"][:2].tolist())
    assert (more["zero_one/test_risk"] < distribution.bayes_risk() + 0.05).all()
    assert more["zero_one/bound/held_out_binomial"].notna().all()


def test_a_regressor_gets_values():
    learner = FunctionLearner(lambda x, y, seed: LinearRegression().fit(x, y))
    trials = learning_curve(LinearGaussian(dim=2), learner, [500], 2, bounds=[]).trials
    assert trials["squared/test_risk"].mean() == pytest.approx(
        LinearGaussian(dim=2).bayes_risk("squared"), rel=0.1
    )


@pytest.mark.parametrize(
    "x",
    [
        np.arange(120.0)[::-1].reshape(60, 2) % 7 + np.random.default_rng(0).random((60, 2)),
        torch.randn(60, 2).half(),
    ],
)
def test_the_function_gets_the_users_own_kind_of_inputs_and_labels(x):
    seen = []

    def train(inputs, labels, seed):
        seen.append((type(inputs), inputs.dtype, set(labels.tolist())))
        return LogisticRegression().fit(np.asarray(inputs), np.asarray(labels))

    y = np.where(np.asarray(x[:, 0] > x[:, 1]), 3, 7)
    certify(x, y, FunctionLearner(train))
    FunctionLearner(train).fit(x, y, task="binary")
    assert seen == [(type(x), x.dtype, {3, 7})] * 2


def test_sentences_are_certified_and_picked():
    texts = [f"{'fine' if index % 3 else 'dull'} story {index}" for index in range(150)]
    labels = ["good" if index % 3 else "bad" for index in range(150)]
    learner = FunctionLearner(
        lambda x, y, seed: make_pipeline(CountVectorizer(), LogisticRegression(C=100)).fit(x, y)
    )
    assert certify(texts, labels, learner).documents["certificate"]["errors"] == 0
    assert certify(texts, labels, PickToLearn(learner), holdout=0).documents["certificate"]["upper"] < 0.25
    pool = Pool((texts[:100], labels[:100]), (texts[100:], labels[100:]))
    assert learning_curve(pool, learner, [50], 2).trials["zero_one/test_risk"].max() == 0


def test_a_model_that_outlives_a_trial_is_refused_and_an_estimator_is_copied():
    shared, estimator = nn.Linear(2, 2), LogisticRegression()

    def checkpointing(x, y, seed):
        shared.weight.data += x[0]
        return copy.deepcopy(shared)

    def closing_over(x, y, seed):
        estimator.fit(x, y)
        return SimpleNamespace(predict=lambda rows: estimator.predict(rows))

    warm = LogisticRegression(warm_start=True)
    for function in (
        lambda x, y, seed: shared,
        checkpointing,
        closing_over,
        lambda x, y, seed: warm.fit(x, y),
    ):
        with pytest.raises(InputError, match="outlives the call"):
            learning_curve(TwoGaussians(dim=2), FunctionLearner(function), [20], 2)
    learning_curve(TwoGaussians(dim=2), FunctionLearner(lambda x, y, seed: copy.deepcopy(shared)), [20], 2)
    trials = learning_curve(
        TwoGaussians(dim=2), FunctionLearner(lambda x, y, seed: estimator.fit(x, y)), [20], 3
    ).trials
    assert trials["zero_one/test_risk"].nunique() == 3
    with pytest.raises(InputError, match="must return an"):
        learning_curve(TwoGaussians(), FunctionLearner(lambda x, y, seed: None), [20], 1)
