"""Kernels against scikit-learn, and the linear and kernel models as ordinary modules."""

import io

import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from pacexp.distributions import ESLMixture, Moons
from pacexp.learners import SoftSVM
from pacexp.losses import hinge
from pacexp.models import FeatureMap, KernelModel, Linear
from pacexp.models.kernels import RBF, PolynomialKernel

KERNELS = [
    (RBF(0.05), lambda a, b: rbf_kernel(a, b, gamma=0.05)),
    (PolynomialKernel(0.05, 4), lambda a, b: polynomial_kernel(a, b, degree=4, gamma=0.05)),
]


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize(("kernel", "peer"), KERNELS)
@pytest.mark.parametrize("dim", [1, 3, 20, 70])
def test_gram_matrices_are_scikit_learns(kernel, peer, dim):
    x, features = normal(1, 9, dim).double(), FeatureMap(kernel, bias=True)
    wanted = peer(x[0], x[0]) + 1
    np.testing.assert_allclose(features.gram(x)[0], wanted, rtol=1e-12)
    np.testing.assert_allclose(features.sq_norms(x)[0], wanted.diagonal(), rtol=1e-12)


@pytest.mark.parametrize("copies", [1, 40])
def test_a_shift_by_1000_leaves_the_rbf_diagonal_at_exactly_one(copies):
    x = (ESLMixture().sample(50, (1,), torch.Generator().manual_seed(0))[0] + 1000).repeat(1, 1, copies)
    centred = x[0].double() - 1000
    for gram in (RBF()(x, x), FeatureMap(RBF()).gram(x)):
        assert (gram[0].diagonal() == 1).all()
        np.testing.assert_allclose(gram[0], rbf_kernel(centred, gamma=1), atol=1e-6)


@pytest.mark.parametrize(("kernel", "peer"), KERNELS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_scores_are_sums_of_kernels(kernel, peer, dtype, shared, fused):
    # The second trial's coefficients are too large for float32 terms.
    points, coefficients = normal(2, 7, 3).double(), normal(2, 7).double() * torch.tensor([[1], [1e4]])
    x = normal(2, 700, 3).to(dtype)
    with torch.set_grad_enabled(not fused):
        scores = KernelModel.of(kernel, points, coefficients, torch.tensor([0.5, -1]))(x[0] if shared else x)
    for trial, bias in enumerate([0.5, -1]):
        wanted = coefficients[trial].numpy() @ peer(points[trial], x[0 if shared else trial].double()) + bias
        rounded = dtype == torch.float32 and trial == 0
        np.testing.assert_allclose(scores[trial].detach(), wanted, rtol=1e-10, atol=1e-5 if rounded else 1e-9)


@pytest.mark.parametrize("kernel", [None, RBF(), PolynomialKernel(2.0, 1), PolynomialKernel(2.0, 3)])
def test_the_stated_feature_norms_bound_the_real_ones(kernel):
    x = normal(500, 2).double().clamp(-1, 1)
    features, plain = FeatureMap(kernel, bias=True), x.square().sum(-1)
    real, radius = features.gram(x).diagonal(), plain.max().sqrt().item()
    assert features.sup_sq_norm(radius) == pytest.approx(real.max().item())
    assert real.mean() - 1e-12 <= features.mean_sq_norm(plain.mean().item(), radius) <= real.max() + 1e-12


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_a_users_own_loop_reaches_the_svms_objective(kernel):
    x, y = Moons().sample(40, generator=torch.Generator().manual_seed(0))
    model = Linear(2) if kernel is None else KernelModel(2, 40, kernel)
    model.load_state_dict({"points": x}, strict=False)
    gram = torch.eye(2) if kernel is None else model.kernel(model.points, model.points)
    weights = model.weight if kernel is None else model.coefficients
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(300):
        optimiser.zero_grad()
        objective = 0.05 * weights @ gram @ weights + hinge(model(x), y).mean()
        objective.backward()
        optimiser.step()
    least = SoftSVM(0.05, bias="free", solver="dual", kernel=kernel).fit(x, y).facts["objective"].item()
    assert least * (1 - 1e-4) <= objective.item() <= least * 1.03


@pytest.mark.parametrize(
    "settings", [{"bias": "none"}, {}, {"kernel": "rbf", "gamma": 3}, {"kernel": "poly"}]
)
def test_a_trained_model_round_trips_through_a_file(settings):
    x, y = Moons().sample(30, (2,), torch.Generator().manual_seed(0))
    model, file = SoftSVM(**settings).fit(x, y).model, io.BytesIO()
    torch.save(model.state_dict(), file)
    blank = type(model)(**model.config())
    blank.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert torch.equal(blank(x), model(x))
