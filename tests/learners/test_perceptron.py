import pytest
import torch
from sklearn.linear_model import Perceptron as Peer

from pacexp import learning_curve
from pacexp._core.errors import ConvergenceWarning, InputError
from pacexp.bounds import shipped_bounds
from pacexp.distributions import BallHalfspace, TwoGaussians
from pacexp.facts import Facts
from pacexp.learners import Logistic, Perceptron
from pacexp.tasks import BINARY
from tests.learners.fitting import assert_same_fit_on, train, without_routines


def draw(distribution, m, trials):
    return distribution.sample(m, (trials,), torch.Generator().manual_seed(0))


@pytest.mark.parametrize("bias", ["penalized", "none"])
def test_each_trial_agrees_with_scikit_learn(bias):
    x, y = draw(BallHalfspace(4, 0.05), 60, 4)
    model = Perceptron(bias=bias).fit(x, y).model
    for trial in range(4):
        peer = Peer(fit_intercept=bias == "penalized", shuffle=False, tol=None, max_iter=500)
        peer.fit(x[trial].double(), y[trial])
        assert model.weight[trial].tolist() == pytest.approx(peer.coef_[0])
        assert model.bias[trial].item() == pytest.approx(peer.intercept_[0])


def test_the_update_points_in_their_order_give_the_same_rule():
    x, y = draw(BallHalfspace(4, 0.02), 200, 10)
    fit, reordered = Perceptron().fit(x, y), 0
    assert (fit.model.predict(x) == y).all()
    for trial, kept in enumerate(fit.facts["support"]):
        refit = Perceptron().fit(x[trial, kept], y[trial, kept])
        assert torch.equal(refit.model.weight, fit.model.weight[trial])
        assert refit.facts["updates"] == fit.facts["updates"][trial]
        assert kept.sum() == fit.facts["compression_size"][trial] < 200
        backwards = Perceptron().fit(x[trial, kept].flip(0), y[trial, kept].flip(0))
        reordered += not torch.equal(backwards.model.weight, refit.model.weight)
    assert reordered


def test_the_cap_is_reported_and_voids_the_compression():
    x, y = draw(TwoGaussians(), 100, 3)
    with pytest.warns(ConvergenceWarning, match="3 of 3 trials hit the cap"):
        fit = Perceptron(max_updates=20).fit(x, y)
    assert fit.facts["updates"].tolist() == [20] * 3 and fit.facts["compression_size"].tolist() == [100] * 3


def test_a_trial_that_needs_exactly_the_cap_converges():
    assert Perceptron(bias="none", max_updates=3).fit(torch.eye(3), [1, -1, 1]).converged
    with pytest.warns(ConvergenceWarning):
        Perceptron(bias="none", max_updates=2).fit(torch.eye(3), [1, -1, 1])


@pytest.mark.parametrize("m", [1, 2, 4])
def test_one_class_is_learnt(m):
    x = draw(TwoGaussians(), m, 5)[0]
    assert (Perceptron().fit(x, -torch.ones(5, m)).model.predict(x) == -1).all()


def update_bound(learner, x, y):
    known = Facts(learner.facts(x.shape[-2], x.shape[-1], BINARY))
    return shipped_bounds()["perceptron_updates"].evaluate(known.observe({"x": x, "y": y}))


def test_the_update_bound_is_attained_on_orthonormal_points():
    x, y = 3 * torch.eye(7)[None], torch.ones(1, 7)
    assert Perceptron(bias="none").fit(x, y).facts["updates"] == 7
    assert update_bound(Perceptron(bias="none"), x, y) == pytest.approx([7], rel=1e-9)


def test_the_update_bound_counts_the_bias_coordinate():
    # With the constant, R² = 5 and the best separator is (2, −3), so 1/γ² = 13. Without it, none exists.
    x, y = torch.tensor([[[1.0], [2.0]]]), torch.tensor([[-1.0, 1.0]])
    assert update_bound(Perceptron(), x, y) == pytest.approx([65], rel=1e-9)
    assert update_bound(Perceptron(bias="none"), x, y) == [float("inf")]


def test_a_run_audits_the_perceptrons_bounds_and_no_other_learner_gets_them():
    names = ["perceptron_updates", "compression_binomial"]
    audit = learning_curve(BallHalfspace(3), [Perceptron(), Logistic()], [200], 100, bounds=names).audit
    assert audit["verdict"].tolist() == ["consistent"] * 2 + ["not_applicable"] * 2
    assert audit["violations"].sum() == 0


@pytest.mark.parametrize("distribution", [BallHalfspace(3), TwoGaussians(2)])
def test_the_torch_path_equals_the_compiled_one(monkeypatch, distribution):
    learner, (x, y) = Perceptron(max_updates=70), draw(distribution, 12, 20)
    compiled = train(learner, x, y)
    without_routines(monkeypatch)
    fit = train(learner, x, y)
    torch.testing.assert_close((fit.converged, fit.facts), (compiled.converged, compiled.facts))
    torch.testing.assert_close(fit.model(x), compiled.model(x))


def test_no_tensor_strays_from_the_device(lazy_device):
    assert_same_fit_on(lazy_device, Perceptron(max_updates=4), *draw(BallHalfspace(2), 5, 2))


@pytest.mark.cuda
def test_cuda_equals_the_cpu():
    assert_same_fit_on(torch.device("cuda"), Perceptron(), *draw(BallHalfspace(), 200, 20))


@pytest.mark.parametrize("bad", [{"bias": "free"}, {"max_updates": 0}])
def test_bad_input_names_its_key(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Perceptron(**bad)
