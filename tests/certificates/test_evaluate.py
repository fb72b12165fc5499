import copy

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from pacexp import InputError, draw_test, draw_training, evaluate, learning_curve
from pacexp.bounds import Growth, hypergeometric_vc, least_of, margin_linear_any_norm, shipped_bounds
from pacexp.classes import Boxes, Thresholds
from pacexp.data.dependence import share_rows
from pacexp.distributions import Discrete, GaussianMixture, Pool, TwoGaussians, make
from pacexp.learners import ERM, KNN, LeastSquares, Logistic, Network, SoftSVM
from pacexp.models import Linear

GAUSSIANS = TwoGaussians(dim=2, distance=3.0)
(X, OTHER_X), (Y, OTHER_Y) = draw_training(GAUSSIANS, 400, 2)
TEST = (OTHER_X, OTHER_Y)
VC = {"hypergeometric_vc", "vapnik_relative", "vc_classic", "vc_markov", "vc_mcdiarmid", "vc_zero_error"}
NORMS = {"margin", "pac_bayes", "shifted_pac_bayes"}
BITS = {"finite_class", "finite_class_binomial", "finite_class_zero_error"}
BITS |= {"mdl", "mdl_textbook", "occam_binomial", "occam_kl"}


def linear(weight, bias=None):
    module = nn.Linear(len(weight[0]), len(weight), bias=bias is not None)
    module.weight.data = torch.tensor(weight, dtype=torch.float32)
    if bias is not None:
        module.bias.data = torch.tensor(bias, dtype=torch.float32)
    return module


def values(*arguments, **keywords):
    """The first trial's columns, without the loss in their names."""
    trial = evaluate(*arguments, **keywords).trials.iloc[0]
    return {name.partition("/")[2]: value for name, value in trial.items() if "/" in name}


def given(found):
    return {name.removeprefix("bound/") for name in found if name.startswith("bound/")}


@pytest.mark.parametrize(
    ("module", "y"),
    [
        (linear([[2, 1]], [0.5]), Y),
        (linear([[-1, 0], [1, 1]], [0.25, 0.75]), (Y > 0).long()),
        (nn.Sequential(nn.Flatten(), nn.Dropout(), linear([[2, 1]], [0.5]), nn.Sigmoid()), (Y > 0)[:, None]),
    ],
)
def test_a_linear_layer_is_a_halfspace(module, y):
    found, margins = values(module, X, y, GAUSSIANS, delta=0.01), Y * (X @ torch.tensor([2.0, 1.0]) + 0.5)
    errors, ramp = int((margins < 0).sum()), float((1 - margins).clamp(0, 1).mean())
    assert given(found) == VC | NORMS | {"held_out"}
    assert (found["empirical_risk"], found["test_risk_method"]) == (errors / 400, "exact")
    assert found["test_risk"] == pytest.approx(stats.norm.cdf(np.array([-3.5, -2.5]) / 5**0.5).mean())
    assert found["bound/hypergeometric_vc"] == hypergeometric_vc(
        errors, 400, 1600, Growth("halfspaces", 2), 0.01
    )
    margin = margin_linear_any_norm(ramp, 400, 5.25**0.5, float(X.square().sum()) + 400, 0.01)
    assert found["bound/margin"] == pytest.approx(margin)


@pytest.mark.parametrize("bias", [None, [1.0, 1.0]])
def test_tied_logits_go_to_the_first_class_as_with_argmax(bias):
    rare = make("constant_noise")
    x, y = rare.sample(50, generator=torch.Generator().manual_seed(0))
    tied = linear([[0], [0]], bias)
    for module in (tied, nn.Sequential(nn.Tanh(), tied)):
        found = values(module, x, y, rare)
        assert found["empirical_risk"] == pytest.approx(float((y > 0).double().mean()))
        assert found["test_risk"] == pytest.approx(0.9, abs=1e-3)


class Squaring(nn.Linear):
    def forward(self, x):
        return super().forward(x * x)


class Remembering(Linear):
    def forward(self, x):
        return super().forward(x).sin()


def hooked():
    module = nn.Linear(2, 1)
    module.register_forward_hook(lambda _, __, output: output.sin())
    return module


@pytest.mark.parametrize(
    "module",
    [
        Squaring(2, 1),
        Remembering(2),
        hooked(),
        nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1)),
        nn.Sequential(*[nn.Linear(2, 2)] * 2),
        nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 1)),
    ],
)
def test_anything_more_than_a_linear_layer_gets_the_held_out_bound_alone(module):
    result = evaluate(module, X, Y, test=TEST)
    reasons = result.audit.set_index("bound")["reason"]
    assert list(result.audit["bound"][result.audit["verdict"] != "not_applicable"]) == ["held_out"]
    assert all(reasons[name] for name in shipped_bounds())
    assert "none is known that holds this" in reasons["hypergeometric_vc"]


def test_images_of_many_classes_get_the_exact_binomial_bound():
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randint(256, (1400, 1, 3, 3), generator=generator).byte(), torch.arange(1400) % 5
    module = nn.Sequential(nn.Conv2d(1, 5, 3), nn.Flatten(), nn.Softmax(1))
    wrong = module(x.float()).argmax(-1) != y
    found = values(module, x[:300].numpy(), y[:300].tolist(), test=(x[300:], y[300:].float()), delta=0.02)
    errors = int(wrong[300:].sum())
    assert found["empirical_risk"] == pytest.approx(wrong[:300].double().mean())
    assert found["test_risk"] == pytest.approx(errors / 1100)
    assert found["bound/held_out"] == pytest.approx(stats.beta.isf(0.02, errors + 1, 1100 - errors))


def test_bounds_from_a_distribution_fail_as_often_as_they_may():
    """Each sample has its own held-out draws, so the exact bound fails at δ. False alarms: 1 in 1000."""
    module, risk = nn.Sequential(nn.Tanh(), linear([[1, 0]]), nn.Sigmoid()), stats.norm.cdf(-1.5)
    found = [
        values(module, x, y, GAUSSIANS, delta=0.4, bounds=[])
        for x, y in zip(*draw_training(GAUSSIANS, 8, 40), strict=True)
    ]
    low, high = stats.binom.interval(0.999, 40, 0.4)
    assert low <= sum(each["bound/held_out"] < risk for each in found) <= high
    assert found[0]["test_risk"] == pytest.approx(risk, abs=2e-3)


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        (Logistic(), VC | NORMS),
        (SoftSVM(lam=0.01, kernel="rbf"), NORMS),
        (SoftSVM(lam=0.01, kernel="poly", degree=2), VC | NORMS),
        (LeastSquares(degree=2), VC),
        (Network([2], "sign", steps=5), VC | BITS | {"edge_count"}),
        (Network([2], "sigmoid", steps=5), BITS),
        (ERM(Boxes(2)), VC),
        (KNN(k=3), set()),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
def test_a_model_of_pacexp_gets_the_bounds_of_a_run_that_assume_no_algorithm(learner, expected):
    run, (x, y) = learning_curve(GAUSSIANS, learner, [200], 2).trials, draw_training(GAUSSIANS, 200, 2)
    trials = evaluate(learner.fit(x, y).model, x, y, GAUSSIANS).trials
    assert given(name.partition("/")[2] for name in trials) == expected | {"held_out"}
    for name in ["empirical_risk", "test_risk", *(f"bound/{each}" for each in expected)]:
        np.testing.assert_allclose(
            trials[f"zero_one/{name}"], run[f"zero_one/{name}"], rtol=1e-4, err_msg=name
        )


def test_a_number_of_sign_changes_is_paid_for():
    model = ERM(Thresholds()).fit(X[:, :1], Y).model
    found = values(model, X[:, :1], Y)
    errors = round(400 * found["empirical_risk"])
    assert found["bound/hypergeometric_vc"] == hypergeometric_vc(
        errors, 400, 1600, ("halfspaces", 1), 0.05 / 6
    )


def test_each_bound_states_its_delta_and_each_other_its_reason():
    result = evaluate(linear([[1, 0]]), X, Y, delta=0.01)
    audit, text = result.audit.set_index("bound"), " ".join(str(result).split())
    assert set(result.tables["bounds"]["delta"]) == {0.01}
    assert "The least of the 9 does not" in text and "tightest" not in text
    for name in ("stability", "compression_binomial", "vc_excess", "leave_one_out"):
        assert "assumes an algorithm" in audit.at[name, "reason"]
    assert "give test=" in audit.at["held_out", "reason"]
    least = values(linear([[1, 0]]), X, Y, bounds=[least_of(["hypergeometric_vc", "vc_classic"])], delta=0.02)
    assert least["bound/least"] == result.trials["zero_one/bound/hypergeometric_vc"][0]


def test_a_regression_gets_its_risks_and_no_bound():
    line = make("linear_gaussian", dim=2)
    (x,), (y,) = draw_training(line, 50, 1)
    module = linear([[1, -1]], [0.5]).double()
    found, (test_x, test_y) = values(module, x, y, line), draw_test(line, 100_000, seed=1)
    assert not given(found) and found["test_risk_method"] == "exact"
    assert found["test_risk"] == pytest.approx(
        (module(test_x)[:, 0] - test_y).square().mean().item(), rel=0.02
    )


@pytest.mark.parametrize(
    ("sample", "test"),
    [
        ((X, Y), (X, Y)),
        ((X[:32], Y[:32]), (X.double().flip(0), Y.flip(0) > 0)),
        ((X, Y), (torch.cat([X[:40], OTHER_X]), torch.cat([Y[:40], OTHER_Y]))),
        ((X.sign(), Y), (X[100:200].sign(), Y[100:200])),
    ],
)
def test_test_examples_from_the_sample_give_no_test_risk_and_no_bound(sample, test):
    with pytest.warns(UserWarning, match="include training examples"):
        found = values(linear([[1, 0]]), *sample, test=test)
    assert not {"test_risk", "bound/held_out"} & set(found)


def test_a_pool_gives_its_test_rows_with_whole_errors():
    pool = Pool((X[:, None], Y), (OTHER_X[:, None], OTHER_Y), label_noise=0.3)
    module = nn.Sequential(nn.Flatten(), linear([[1, 0]]))
    found = values(module, *pool.sample(50, generator=torch.Generator().manual_seed(0)), pool)
    clean, errors = ((OTHER_X[:, 0] >= 0) != (OTHER_Y > 0)).double().mean(), 400 * found["held_out_risk"]
    assert found["test_risk"] == pytest.approx(0.3 + 0.4 * clean)
    assert errors == pytest.approx(round(errors))
    assert errors == pytest.approx(400 * found["test_risk"], abs=35)
    assert found["bound/held_out"] == pytest.approx(stats.beta.isf(0.05, errors + 1, 400 - errors))
    with pytest.raises(InputError, match="test rows of the pool"):
        evaluate(module, OTHER_X[:, None], OTHER_Y, pool)


def test_examples_that_recur_by_nature_are_not_taken_for_copies():
    random = np.random.default_rng(0)
    for domain, m, n in [(2, 5, 5000), (30, 40, 40), (1000, 500, 500), (10**5, 100, 5000)] * 50:
        assert not share_rows(*(random.integers(domain, size=size, dtype=np.uint64) for size in (m, n)))
    points = Discrete(16, noise=0.1)
    x, y = draw_training(points, 300, 2)
    assert "held_out" in given(values(nn.Linear(1, 1), x[0], y[0], test=(x[1], y[1])))


def test_a_model_on_another_device_gives_the_same(lazy_device):
    for model, test in [(Linear.of(torch.ones(2)), None), (Squaring(2, 1), TEST), (linear([[1, 0]]), TEST)]:
        moved = values(copy.deepcopy(model).to(lazy_device), X, Y, test=test)
        assert moved == pytest.approx(values(model, X, Y, test=test))


@pytest.mark.parametrize(
    ("model", "keywords", "cause"),
    [
        (len, {}, "must be an nn.Module"),
        (nn.Linear(3, 1), {}, r"fails on inputs of shape \(n, 2\)"),
        (nn.Linear(2, 1), {"y": Y + 3}, "0/1 or ±1"),
        (nn.Linear(2, 3), {}, "class indices from 0 to 2"),
        (nn.Linear(2, 1), {"y": Y[:9]}, "one label for each input"),
        (nn.Linear(2, 1), {"test": OTHER_X}, "a pair"),
        (nn.Linear(2, 1), {"test": (OTHER_X[:0], OTHER_Y[:0])}, "n ≥ 1"),
        (nn.Linear(2, 1), {"distribution": TwoGaussians(dim=3)}, "the distribution 3"),
        (nn.Linear(2, 3), {"distribution": GAUSSIANS}, "3 classes, but the distribution has 2"),
        (nn.Linear(2, 1), {"distribution": make("random_target")}, "random target"),
        (linear([[np.nan, 0]]), {}, "NaN"),
        (Squaring(2, 1), {"test": (OTHER_X * np.nan, OTHER_Y)}, "NaN"),
        (nn.Sequential(nn.Linear(2, 1), nn.ReLU()), {}, "never negative"),
        (nn.Sequential(nn.Linear(2, 2), nn.Softmax(0)), {}, "rest of the batch"),
    ],
)
def test_bad_input_is_refused(model, keywords, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(model, **{"x": X, "y": Y} | keywords)


def test_the_held_out_bound_counts_only_independent_draws():
    light = [[float(index), 9.0, 0.0] for index in range(10)]
    mixture = GaussianMixture([[-1, 0, 0], [1, 0, 0], *light], [-1] + [1] * 11, 1, [0.4995] * 2 + [1e-4] * 10)
    result = evaluate(nn.Linear(3, 1), *mixture.sample(20), distribution=mixture)
    assert result.tables["bounds"].set_index("part")["rows"]["held-out"] == 10_000
