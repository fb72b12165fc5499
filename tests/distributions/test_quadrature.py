import pytest
import torch

from pacexp._core.errors import InputError
from pacexp.distributions import (
    XOR,
    BallHalfspace,
    Circles,
    ConstantNoise,
    Distribution,
    ESLMixture,
    GaussianMixture,
    KGaussians,
    Moons,
    TwoGaussians,
    cube_nodes,
    density_nodes,
)
from pacexp.learners import KNN
from pacexp.losses import ZERO_ONE
from pacexp.measures.risk import risks_on_nodes
from pacexp.models import Linear
from pacexp.tasks import BINARY


@pytest.mark.parametrize(
    "distribution",
    [
        TwoGaussians(1),
        TwoGaussians(2),
        GaussianMixture(covariances=[1e-6, 1, 4]),
        GaussianMixture(covariances=[[1, 0.8], [0.8, 1]]),
        ESLMixture(),
        Moons(),
        Circles(),
        XOR(),
        BallHalfspace(2, noise=0.1),
        ConstantNoise(),
    ],
    ids=repr,
)
@torch.no_grad()
def test_the_stated_error_is_small_and_covers_the_true_error(distribution):
    """The rule is seeded, so nothing here is random."""
    nodes, generator = distribution.nodes(), torch.Generator().manual_seed(0)
    w = torch.randn(200, nodes.x.shape[-1], generator=generator)
    model = Linear.of(w, -(w * distribution.sample(200, generator=generator)[0]).sum(-1))
    found = risks_on_nodes([model], [ZERO_ONE], BINARY, nodes, torch.device("cpu"))[0]["zero_one"]
    missed = (found.value - distribution.risk(model)).abs()
    stated = found.error.square().mean().sqrt()
    assert len(nodes.x) <= 2**14 and stated < 7e-4
    assert missed.square().mean().sqrt() < min(5e-4, 1.5 * stated) and missed.max() < 2e-3
    assert (missed <= 3 * found.error).double().mean() >= 0.96 and (found.error > 0).all()


@torch.no_grad()
def test_the_stated_error_covers_ragged_boundaries():
    """Nearest-neighbour rules, against a rule with 16 times as many nodes. Nothing here is random."""
    mixture = GaussianMixture(covariances=2)
    model = KNN(k=1).fit(*mixture.sample(40, (24,), torch.Generator().manual_seed(0))).model
    fine = cube_nodes(mixture.components().from_cube, 2, posterior=mixture.posterior, points=2**15)
    found, closer = (
        risks_on_nodes([model], [ZERO_ONE], BINARY, nodes, torch.device("cpu"))[0]["zero_one"]
        for nodes in (mixture.nodes(), fine)
    )
    missed = (found.value - closer.value).abs() / found.error
    assert found.error.max() < 2e-3 and missed.square().mean() < 1.5**2 and missed.max() < 4


def test_nodes_are_built_once_and_only_in_low_dimensions():
    moons = Moons()
    assert moons.nodes() is moons.nodes() and moons == Moons()
    assert TwoGaussians(3).nodes() is None and BallHalfspace(3).nodes() is None


def test_several_classes_sum_to_their_bayes_risk():
    distribution = KGaussians(5)
    assert distribution.nodes().y[:, 0].tolist() == [0, 1, 2, 3, 4]
    assert Distribution.bayes_risk(distribution) == pytest.approx(distribution.bayes_risk(), abs=1e-4)


def test_regression_nodes_carry_the_mean_and_the_variance():
    def moments(x):
        return x.sum(-1), x[:, 0].square()

    nodes = density_nodes(lambda x: (x.square().sum(-1) / -2).exp(), [(-6, 6), (-6, 6)], moments=moments)
    assert float((nodes.weights * nodes.y.square()).sum()) == pytest.approx(2 + 1, abs=2e-3)
    assert nodes.weights.view(2, nodes.replicates, -1).sum((0, 2)).tolist() == pytest.approx([1 / 8] * 8)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="one or two dimensions"):
        cube_nodes(lambda u: u, 3, posterior=lambda x: x)
    with pytest.raises(InputError, match="either `posterior`"):
        cube_nodes(lambda u: u, 1)
    with pytest.raises(InputError, match="density"):
        density_nodes(lambda x: 0 * x[:, 0], [(0, 1)], posterior=lambda x: x)
    with pytest.raises(InputError, match="posterior"):
        cube_nodes(lambda u: u, 1, posterior=lambda x: x[:, 0])
