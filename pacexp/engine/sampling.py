"""Samples that depend only on the seed, the distribution, m and the trial's index."""

from dataclasses import dataclass, field

import torch

from pacexp._core.errors import InputError, require_instance, require_int
from pacexp._core.resources import CPU, with_cpu_default
from pacexp._core.seeding import generator_for, seeds
from pacexp.distributions.base import Distribution, Nodes, checked_draw
from pacexp.learners.base import Learner, Samples
from pacexp.tasks import Task, as_examples

_BLOCK_NUMBERS = 2**17
_BLOCK_TRIALS = 256


def _joined(blocks: list[torch.Tensor]) -> torch.Tensor:
    # One block of a large sample is not worth copying.
    return torch.cat(blocks) if len(blocks) > 1 else blocks[0].contiguous()


@dataclass(frozen=True)
class Source:
    """A checked distribution with its input dimension and task, and the seed of its samples."""

    distribution: Distribution
    dim: int
    task: Task
    seed: int
    #: The shape of one input as it is drawn; the engine holds it flattened.
    shape: tuple[int, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, distribution: Distribution, seed: int) -> "Source":
        require_instance("distribution", distribution, Distribution)
        m = min(64, distribution.pool_size or 64)
        probes = [checked_draw(distribution, m, (4,), generator_for("probe"))[:2] for _ in range(2)]
        (x, y, task), (x_again, y_again, _) = (as_examples(*probe, distribution.task) for probe in probes)
        name = type(distribution).__name__
        if not (torch.equal(x, x_again) and torch.equal(y, y_again)):
            raise InputError(f"{name}.sample must pass its `generator` to every random draw")
        drawn = torch.as_tensor(distribution.draw(m, (4,), generator_for("probe"))[0])
        return cls(distribution, x.shape[-1], task, seed, tuple(drawn.shape[2:]))

    def learner_for_inputs(self, learner: Learner) -> Learner:
        return learner.for_inputs(self.shape) if len(self.shape) > 1 else learner

    def block_size(self, m: int) -> int:
        """The trials drawn from one generator. Changing it would change every seeded result."""
        fitting = max(1, _BLOCK_NUMBERS // (m * self.dim))
        return min(_BLOCK_TRIALS, 1 << (fitting.bit_length() - 1))

    def draw(self, m: int, start: int, stop: int, device: torch.device) -> tuple[Samples, Distribution]:
        """Trials start to stop − 1, and the distribution given their targets."""
        size = self.block_size(m)
        blocks = [
            checked_draw(self.distribution, m, (size,), torch.Generator().manual_seed(seed))
            for seed in seeds(start // size, -(-stop // size), self.seed, "sample", m)
        ]
        wanted = slice(start % size, start % size + stop - start)
        x, y, targets = (
            None if parts[0] is None else _joined([torch.as_tensor(part) for part in parts])[wanted]
            for parts in zip(*blocks, strict=True)
        )
        x, y, _ = as_examples(x, y, self.task)
        samples = Samples(x.to(device), y.to(device), self.task, seeds(start, stop, self.seed, "learner", m))
        return samples, self.distribution if targets is None else self.distribution.given(targets)

    def test_sample(self, size: int) -> Nodes:
        """`plain_test_sample`, with further weighted points where it could miss a light component."""
        sample = self.plain_test_sample(size)
        return sample if self.distribution.pool_size else self.distribution.covering(sample, self.seed)

    def plain_test_sample(self, size: int) -> Nodes:
        """Independent draws of equal weight, independent of every training set and shared by all trials."""
        if self.distribution.pool_size:
            return self._held_out(size)
        x, y, targets = checked_draw(self.distribution, size, (), generator_for(self.seed, "test"))
        if targets is not None:
            raise InputError("test_size: each trial has its own random target, so no one test sample serves")
        x, y, _ = as_examples(x, y, self.task)
        return Nodes(x, y[None], torch.full((1, size), 1 / size, dtype=torch.float64), "sample")

    def _held_out(self, size: int) -> Nodes:
        """Up to `size` of a pool's test rows. A draw from it would give training rows."""
        if (nodes := self.distribution.nodes()) is None:
            raise InputError(
                f"{type(self.distribution).__name__} has a pool_size, so its `nodes` must be its test rows"
            )
        rows = torch.randperm(len(nodes.x), generator=generator_for(self.seed, "test"))[:size]
        return Nodes(
            nodes.x[rows], nodes.y[:, rows], nodes.weights[:, rows] * (len(nodes.x) / len(rows)), "sample"
        )


@with_cpu_default
def draw_training(
    distribution: Distribution, m: int, trials: int, *, seed: int = 0
) -> tuple[torch.Tensor, torch.Tensor]:
    """The samples x (trials, m, d) and y (trials, m) on which a run with this seed trains at size m.

    Row t is the run's trial t, however many trials it had, so any one of them can be looked into.

    >>> from pacexp.distributions import TwoGaussians
    >>> draw_training(TwoGaussians(dim=5), 16, trials=8)[0][7].shape
    torch.Size([16, 5])
    """
    source = Source.of(distribution, require_int("seed", seed, 0))
    samples, _ = source.draw(require_int("m", m), 0, require_int("trials", trials), CPU)
    return samples.x.unflatten(-1, source.shape), samples.y


@with_cpu_default
def draw_test(
    distribution: Distribution, test_size: int, *, seed: int = 0
) -> tuple[torch.Tensor, torch.Tensor]:
    """The points x (test_size, d) and y (test_size,) on which a run with this seed and `test_size` tests.

    For a mixture with very light components, the run adds weighted points of those.

    >>> from pacexp.distributions import TwoGaussians
    >>> draw_test(TwoGaussians(dim=5), 100)[0].shape
    torch.Size([100, 5])
    """
    source = Source.of(distribution, require_int("seed", seed, 0))
    nodes = source.test_sample(require_int("test_size", test_size))
    if len(nodes.y) > 1:
        raise InputError("distribution: its test rows have noisy labels, over which a run averages exactly")
    return nodes.x[: int(test_size)].unflatten(-1, source.shape), nodes.y[0, : int(test_size)]
