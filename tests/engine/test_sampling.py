import pytest
import torch

from pacexp import InputError, draw_test, draw_training, learning_curve
from pacexp._core.seeding import seeds
from pacexp.distributions import Distribution, TwoGaussians
from pacexp.engine.sampling import Source
from pacexp.learners import LeastSquares

CPU = torch.device("cpu")


@pytest.mark.parametrize("m", [3, 5000])
def test_a_trials_sample_does_not_depend_on_its_chunk(m):
    source = Source.of(TwoGaussians(), seed=4)
    edge = source.block_size(m)
    together, _ = source.draw(m, 0, edge + 3, CPU)
    for start, stop in [(1, 2), (edge - 1, edge + 2)]:
        part, _ = source.draw(m, start, stop, CPU)
        assert torch.equal(part.x, together.x[start:stop])
        assert torch.equal(part.y, together.y[start:stop])
        assert part.seeds == together.seeds[start:stop]
    assert len(together.x[:, 0].unique(dim=0)) == edge + 3


def test_seeds_sizes_and_the_test_sample_are_separate_streams():
    first = [
        Source.of(TwoGaussians(), seed).draw(m, 0, 1, CPU)[0].x[0, 0]
        for seed, m in [(0, 8), (2**32, 8), (0, 9)]
    ]
    first.append(Source.of(TwoGaussians(), 0).test_sample(8).x[0])
    assert len(torch.stack(first).abs().unique(dim=0)) == 4


def test_a_million_seeds_never_repeat():
    assert len(set(seeds(0, 10**6, 0, "sample", 64))) == 10**6


class IgnoresItsGenerator(Distribution):
    def sample(self, m, batch=(), generator=None):
        return torch.randn(*batch, m, 2), torch.ones(*batch, m)


class IgnoresItsBatch(Distribution):
    def sample(self, m, batch=(), generator=None):
        return torch.zeros(m, 2), torch.ones(m)


@pytest.mark.parametrize(
    ("distribution", "cause"),
    [
        (IgnoresItsGenerator(), "`generator`"),
        (IgnoresItsBatch(), r"must give x \(4, 64, d\)"),
        (TwoGaussians, "instance"),
    ],
)
def test_a_faulty_distribution_is_refused(distribution, cause):
    with pytest.raises(InputError, match=cause):
        Source.of(distribution, 0)


def test_a_run_can_be_redone_by_hand_from_its_samples():
    distribution, learner = TwoGaussians(dim=3), LeastSquares()
    run = learning_curve(distribution, learner, [16], 9, seed=4, bounds=[], test_size=50).trials[:5]
    training, test = draw_training(distribution, 16, 5, seed=4), draw_test(distribution, 50, seed=4)
    model = learner.fit(*training).model
    for column, (x, y) in {"zero_one/empirical_risk": training, "zero_one/test_risk": test}.items():
        assert (model.predict(x) != y).double().mean(-1).tolist() == pytest.approx(run[column].tolist())
