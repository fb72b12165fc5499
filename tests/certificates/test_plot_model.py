import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from pacexp import InputError, plot_model
from pacexp.learners import LeastSquares

X = np.random.default_rng(0).uniform(-1, 1, (60, 2))
ABOVE = (X[:, 1] > 2 * X[:, 0]).astype(int)


def halfspace():
    layer = nn.Linear(2, 1, bias=False)
    layer.weight.data = torch.tensor([[-2.0, 1.0]])
    return nn.Sequential(nn.Dropout(), layer)


def boundary(axes):
    return np.concatenate([path.vertices for path in axes.findobj(ContourSet)[0].get_paths()])


def assert_points_lie_in_their_own_colour(axes, names):
    image, drawn = axes.images[0], {each.get_label(): each for each in axes.collections}
    left, right, bottom, top = image.get_extent()
    for name in names:
        cells = (240 * (drawn[name].get_offsets() - [left, bottom]) / [right - left, top - bottom]).astype(
            int
        )
        tints = image.get_array()[cells[:, 1], cells[:, 0], :3]
        assert np.isclose(tints, to_rgb(drawn[name].get_facecolor()[0])).all(1).mean() > 0.9


def test_a_module_is_drawn_with_its_labels_and_is_the_same_afterwards():
    module, labels = halfspace(), ["under", "above"]
    (axes,) = plot_model(module, X, np.array(labels)[ABOVE], labels=labels).axes
    across, up = boundary(axes).T
    assert up == pytest.approx(2 * across, abs=1e-5)
    assert_points_lie_in_their_own_colour(axes, labels)
    assert module.training


def test_one_of_our_models_is_drawn_at_its_own_boundary():
    model = LeastSquares().fit(X, ABOVE).model
    (axes,) = plot_model(model, torch.tensor(X), ABOVE).axes
    assert model(torch.tensor(boundary(axes))).abs().max() < 1e-5
    assert_points_lie_in_their_own_colour(axes, ["0", "1"])


def test_an_estimator_gets_the_users_columns_and_keeps_a_class_that_y_lacks():
    table = pd.DataFrame(X, columns=["width", "height"])
    kinds = pd.Series(np.array(["low", "middle", "high"])[np.digitize(X[:, 1], [-0.3, 0.3])])
    tree, kept = DecisionTreeClassifier().fit(table, kinds), kinds != "middle"
    (axes,) = plot_model(tree, table[kept], kinds[kept]).axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("width", "height")
    assert axes.get_legend_handles_labels()[1] == ["high", "low", "middle", "learned rule"]
    assert_points_lie_in_their_own_colour(axes, ["high", "low"])


def test_a_predict_that_gives_the_numbers_of_classes_is_a_classifier():
    class Thirds:
        def predict(self, x):
            return np.digitize(x[:, 0], [-0.3, 0.3])

    (axes,) = plot_model(Thirds(), X, Thirds().predict(X)).axes
    assert_points_lie_in_their_own_colour(axes, ["0", "1", "2"])


def test_a_regression_on_one_input_is_a_line():
    x = X[:, 0]
    (axes,) = plot_model(LinearRegression().fit(x[:, None], 3 * x + 1), x, 3 * x + 1).axes
    across, up = axes.lines[0].get_data()
    assert up == pytest.approx(3 * across + 1)
    assert across.min() < x.min() < x.max() < across.max()


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((60, 3)), ABOVE, "one or two columns"),
        (X, ABOVE[:5], "one label for each of 60 rows"),
        (np.where(X > 0.9, np.nan, X), ABOVE, "x has gaps"),
        (["a"] * 60, ABOVE, "x must hold numbers"),
        (X, np.array(["a", "b"])[ABOVE], "labels="),
    ],
)
def test_bad_input_is_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        plot_model(halfspace(), x, y)
