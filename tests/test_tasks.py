import math

import numpy as np
import pytest
import torch

from pacexp import InputError, losses
from pacexp.learners import Logistic, Perceptron
from pacexp.models import Linear
from pacexp.tasks import BINARY, REGRESSION, Task, as_examples

X = np.array([[1.0], [-2.0], [3.0]])


@pytest.mark.parametrize(
    ("y", "task", "expected"),
    [
        ([1, 0, 1], BINARY, [1, -1, 1]),
        ([True, False, True], BINARY, [1, -1, 1]),
        ([1.0, -1.0, 1.0], BINARY, [1, -1, 1]),
        ([0, 0, 0], BINARY, [-1, -1, -1]),
        ([2, 0, 1], Task(3), [2, 0, 1]),
        ([0.5, 1.0, 2.0], REGRESSION, [0.5, 1, 2]),
    ],
)
def test_labels_take_their_tasks_form(y, task, expected):
    _, labels, found = as_examples(X, y)
    assert (found, labels.tolist()) == (task, expected)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (X, [[1], [0], [1]], r"y must have shape \(3,\)"),
        (X, [1, 0], "y must have shape"),
        (X[:, 0], [1, 0, 1], "x must have shape"),
        (X * math.nan, [1, 0, 1], "x holds NaN"),
        (X, [1, math.inf, 1], "y holds NaN or infinite"),
        (X, [2, 4, 3], "solves binary tasks"),
        (X, ["a", "a", "a"], "array of numbers"),
        (np.zeros((0, 2)), [], "no empty axis"),
    ],
)
def test_bad_examples_are_refused(x, y, cause):
    with pytest.raises(InputError, match=cause):
        Perceptron().fit(x, y)


@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], [0.0, 1.0], [False, True], [2, 4], ["no", "yes"]])
def test_a_fitted_model_answers_in_the_labels_that_it_was_given(labels):
    x, y = np.array([[[-2.0], [-1.0], [1.0], [2.0]]] * 3), np.array([labels] * 3).repeat(2, 1)
    model = Perceptron().fit(x, y).model
    assert model.predict(x).tolist() == y.tolist()
    assert model[1].predict(x[1]).tolist() == y[1].tolist()


def test_a_learner_of_many_classes_keeps_labels_2_and_4():
    assert Logistic().fit(X, [2, 4, 2]).model.predict(X).tolist() == [2, 4, 2]


def test_large_finite_inputs_whose_sum_overflows_pass():
    x, _, _ = as_examples(torch.full((4, 1), 3e38), [1, 1, 0, 0])
    assert x.shape == (4, 1)


def test_losses_match_their_formulas():
    scores, y = (
        torch.tensor([-800.0, -0.5, 0.0, 0.0, 2.0], dtype=torch.float64),
        torch.tensor([1, 1, 1, -1, 1]),
    )
    assert losses.zero_one(scores, y).tolist() == [1, 1, 0, 1, 0]
    assert losses.hinge(scores, y).tolist() == [801, 1.5, 1, 1, 0]
    assert losses.squared(scores, y).tolist() == [801**2, 2.25, 1, 1, 1]
    assert losses.logistic(scores, y).numpy() == pytest.approx(
        np.logaddexp(0, (-y * scores).numpy()), rel=1e-12
    )


@pytest.mark.parametrize("loss", losses.LOSSES.values())
def test_losses_do_not_broadcast_a_column_of_labels(loss):
    with pytest.raises(InputError, match="last axis"):
        loss(torch.zeros(3), torch.ones(3, 1))


def test_a_linear_model_trains_in_a_users_loop_and_round_trips():
    x, y = torch.tensor(X, dtype=torch.float32), torch.tensor([1.0, -1.0, 1.0])
    model = Linear(dim=1)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(20):
        optimiser.zero_grad()
        losses.hinge(model(x), y).mean().backward()
        optimiser.step()
    twin = Linear(**model.config())
    twin.load_state_dict(model.state_dict())
    assert twin.double().predict(X).tolist() == y.tolist()
