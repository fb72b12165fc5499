import math
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

from pacexp import InputError, draw_test, draw_training, learning_curve
from pacexp._core.seeding import seeds
from pacexp.distributions import Distribution, Nodes, TwoGaussians
from pacexp.engine.sampling import Source
from pacexp.learners import LeastSquares
from pacexp.tasks import Task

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


def sampler(inputs, labels=lambda x: (x[..., 0] > 0.5).long(), **members):
    """A distribution whose inputs are `inputs(shape, generator)`."""

    def sample(self, m, batch=(), generator=None):
        x = torch.as_tensor(inputs((*batch, m, 2), generator))
        return x, labels(x)

    return type("Own", (Distribution,), {"sample": sample, **members})()


def uniform(shape, generator):
    return torch.rand(shape, generator=generator)


def from_python(shape, generator):
    return torch.tensor([random.random() for _ in range(math.prod(shape))]).view(shape)


def from_default_rng(shape, generator):
    return np.random.default_rng(int(torch.randint(2**31, (), generator=generator))).random(shape)


def from_beta(shape, generator):
    return torch.distributions.Beta(2.0, 2.0).sample(shape)


def seeds_torch(shape, generator):
    torch.manual_seed(7)
    return torch.rand(shape)


def global_states():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()


@pytest.mark.parametrize(
    "inputs", [from_beta, lambda shape, _: np.random.random(shape), from_python, from_default_rng]
)
def test_the_seed_fixes_a_sampler_of_any_library_in_any_thread(inputs):
    own, before = sampler(inputs), global_states()
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(lambda seed: draw_training(own, 300, 3, seed=seed)[0], range(8)))
    assert global_states() == before
    assert all(torch.equal(x, draw_training(own, 300, 3, seed=seed)[0]) for seed, x in enumerate(together))
    assert len(torch.cat(together).unique(dim=0)) == 24
    generator = torch.Generator()
    assert not torch.equal(own.sample(5, (), generator)[0], own.sample(5, (), generator)[0])


def test_a_samplers_sources_of_randomness_are_independent():
    inner = sampler(lambda shape, _: torch.randint(2, shape))

    def bits(shape, generator):
        parts = [torch.randint(2, shape), inner.sample(shape[-2], (), generator)[0]]
        parts += [
            torch.randint(2, shape, generator=generator),
            torch.tensor(np.random.randint(2, size=shape)),
        ]
        return torch.cat(parts, -1)

    x = sampler(bits).sample(4000, generator=torch.Generator())[0]
    # Six standard errors, so a false alarm has a chance below 1e-7.
    assert (x.T.double().corrcoef() - torch.eye(8)).abs().max() < 6 / 4000**0.5


def test_a_sampler_that_uses_its_generator_gets_that_generators_own_draws():
    generator, expected = torch.Generator().manual_seed(3), torch.Generator().manual_seed(3)
    for _ in range(2):
        assert torch.equal(sampler(uniform).sample(9, generator=generator)[0], uniform((9, 2), expected))


@pytest.mark.parametrize("chance", [0, 0.001, 0.01, 0.1, 0.5])
def test_a_point_mass_or_a_tiny_domain_is_not_taken_for_a_fixed_seed(chance):
    assert Source.of(sampler(lambda shape, generator: uniform(shape, generator) < chance), 0).dim == 2


def rare_third(x):
    return (x[..., 0] > 0.5).long().masked_fill(x[..., 1] < 1e-4, 2)


@pytest.mark.parametrize("draw", [partial(draw_training, trials=1), draw_test])
def test_a_class_that_the_probe_missed_asks_for_the_task(draw):
    with pytest.raises(InputError, match=r"declare `task = Task"):
        draw(sampler(uniform, rare_third), 10**5)


@pytest.mark.parametrize(
    "members",
    [
        {"task": Task(3)},
        {"posterior": lambda _, x: torch.eye(3)[rare_third(x)]},
        {"nodes": lambda _: Nodes(torch.zeros(1, 2), torch.arange(3)[:, None], torch.ones(3, 1) / 3)},
    ],
)
def test_a_rare_class_is_known_from_the_task_the_posterior_or_the_nodes(members):
    assert draw_test(sampler(uniform, rare_third, **members), 10**5)[1].unique().tolist() == [0, 1, 2]


class IgnoresItsBatch(Distribution):
    def sample(self, m, batch=(), generator=None):
        return torch.zeros(m, 2), torch.ones(m)


@pytest.mark.parametrize(
    ("distribution", "cause"),
    [
        (sampler(lambda shape, _: np.random.default_rng().random(shape)), "of its own.*`generator`"),
        (sampler(lambda shape, _: np.random.default_rng(7).random(shape)), "different seeds.*`generator`"),
        (sampler(seeds_torch), "different seeds"),
        (sampler(lambda shape, _: np.eye(2)[np.random.default_rng(7).integers(2, size=shape[:-1])]), "seeds"),
        (sampler(lambda shape, generator: uniform(shape[-2:], generator).expand(shape)), "every trial"),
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
