"""Samples that depend only on the seed, the distribution, m and the trial's index."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_instance, require_int
from pacexp._core.resources import CPU, with_cpu_default
from pacexp._core.seeding import generator_for, seeds
from pacexp.distributions.base import Distribution, Nodes, checked_draw, probe, require_sample_fits, task_of
from pacexp.distributions.user_rows import UserRows
from pacexp.learners.base import Learner, Samples
from pacexp.models.input_form import FLAT, InputForm
from pacexp.tasks import Task, as_examples, as_inputs, require_finite

_BLOCK_NUMBERS = 2**17
_BLOCK_TRIALS = 256
#: Two independent samples that agree on this many uncommon rows do so with a chance below 2⁻²⁶.
_TELLING_ROWS = 26


def _concatenate(blocks: list[Tensor]) -> Tensor:
    # One block of a large sample is not worth copying.
    return torch.cat(blocks) if len(blocks) > 1 else blocks[0].contiguous()


def _is_repeat(x: Tensor, y: Tensor, other_x: Tensor, other_y: Tensor) -> bool:
    """Return whether two samples share their inputs, and no point of large mass explains it."""
    if not torch.equal(x, other_x):
        return False
    x, y, other_y = x.double(), y.double(), other_y.double()
    uncommon = (x != x.median(0).values).any(-1)
    if torch.equal(y, other_y):
        uncommon |= y != y.median()
    return int(uncommon.sum()) >= _TELLING_ROWS


def _require_seeded(distribution: Distribution, first: tuple[Tensor, Tensor]) -> None:
    """Refuse a sampler unless one seed gives one sample, and other seeds and trials give other samples."""
    again, other = (probe(distribution, key) for key in ("probe", "other probe"))
    if not all(map(torch.equal, first, again)):
        fault = "gives different samples for one seed, so it has randomness of its own"
    elif _is_repeat(*(each.flatten(0, 1) for each in (*first, *other))):
        fault = "gives the same inputs for different seeds, so its samples are not independent draws"
    elif _is_repeat(*(each[trial] for trial in (0, 1) for each in first)):
        fault = "gives every trial of a batch the same inputs"
    else:
        return
    raise InputError(
        f"{type(distribution).__name__}.sample {fault}. Draw from its `generator`, or from the global "
        "generators of torch, NumPy or Python without seeding them; seed any other generator "
        "with int(torch.randint(2**31, (), generator=generator))"
    )


@dataclass(frozen=True)
class Source:
    """A checked distribution with its input dimension and task, and the seed of its samples."""

    distribution: Distribution
    dim: int
    task: Task
    seed: int
    #: The shape of one input as it is drawn; the engine holds it flattened.
    shape: tuple[int, ...] = field(default=(), repr=False)
    #: What the flat rows stand for, as a user's own module or estimator is to get them.
    form: InputForm = field(default=FLAT, repr=False)

    @classmethod
    def of(cls, distribution: Distribution, seed: int) -> "Source":
        """Check a distribution's sampler, and find its task and the shape of its inputs."""
        require_instance("distribution", distribution, Distribution)
        x, y = probe(distribution)
        drawn = torch.as_tensor(distribution.draw(y.shape[1], (), generator_for("probe"))[0])
        shape, form = tuple(drawn.shape[1:]), FLAT
        if isinstance(distribution, UserRows):
            form = distribution.form
        elif len(shape) > 1 or not drawn.is_floating_point():
            form = InputForm(
                shape if len(shape) > 1 else (), None if drawn.is_floating_point() else drawn.dtype
            )
        source = cls(distribution, x.shape[-1], task_of(distribution), seed, shape, form)
        source._as_examples(x, y)
        _require_seeded(distribution, (x, y))
        return source

    def _as_examples(self, x: Any, y: Any) -> tuple[Tensor, Tensor]:
        """Put drawn labels in the task's form. A rare label may show that the task was inferred wrongly."""
        try:
            return as_examples(x, y, self.task)[:2]
        except InputError as error:
            # A fault other than the labels' range keeps its own message.
            as_inputs(x)
            require_finite("y", y)
            raise InputError(
                f"{type(self.distribution).__name__} drew labels outside its task of {self.task.classes} "
                f"classes: {error}. A sample can miss a rare class, so declare `task = Task(classes)` or "
                "`task = REGRESSION` in the class, from pacexp.tasks"
            ) from None

    def presented_for(self, learner: Learner) -> "Source":
        """Return the source that draws the same rows in the form that this learner takes."""
        if not isinstance(self.distribution, UserRows):
            return self
        presented = self.distribution.presented_for(learner.takes_as_given)
        return self if presented is self.distribution else Source.of(presented, self.seed)

    def learner_for_inputs(self, learner: Learner) -> Learner:
        """Tell the learner what the flat rows of this source stand for."""
        return learner if self.form is FLAT else learner.for_inputs(self.form)

    def block_size(self, m: int) -> int:
        """Return how many trials are drawn from one generator. Every seed's samples depend on this rule."""
        fitting = max(1, _BLOCK_NUMBERS // (m * self.dim))
        return min(_BLOCK_TRIALS, 1 << (fitting.bit_length() - 1))

    def draw(self, m: int, start: int, stop: int, device: torch.device) -> tuple[Samples, Distribution]:
        """Return the samples of trials start to stop − 1, and the distribution given their targets."""
        require_sample_fits(self.distribution, m, stop - start)
        size = self.block_size(m)
        blocks = [
            checked_draw(self.distribution, m, (size,), torch.Generator().manual_seed(seed))
            for seed in seeds(start // size, -(-stop // size), self.seed, "sample", m)
        ]
        wanted = slice(start % size, start % size + stop - start)
        x, y, targets = (
            None if parts[0] is None else _concatenate([torch.as_tensor(part) for part in parts])[wanted]
            for parts in zip(*blocks, strict=True)
        )
        x, y = self._as_examples(x, y)
        samples = Samples(x.to(device), y.to(device), self.task, seeds(start, stop, self.seed, "learner", m))
        return samples, self.distribution if targets is None else self.distribution.given(targets)

    def test_sample(self, size: int) -> Nodes:
        """Return `plain_test_sample`, with weighted points added for components that it could miss."""
        sample = self.plain_test_sample(size)
        return sample if self.distribution.pool_size else self.distribution.covering(sample, self.seed)

    def plain_test_sample(self, size: int) -> Nodes:
        """Draw the test examples that all trials share, with equal weights and independently of training."""
        if self.distribution.pool_size:
            return self._held_out(size)
        x, y, targets = checked_draw(self.distribution, size, (), generator_for(self.seed, "test"))
        if targets is not None:
            raise InputError("test_size: each trial has its own random target, so no one test sample serves")
        x, y = self._as_examples(x, y)
        return Nodes(x, y[None], torch.full((1, size), 1 / size, dtype=torch.float64), "sample")

    def _held_out(self, size: int) -> Nodes:
        """Choose up to `size` of a pool's test rows, since its `sample` would give training rows."""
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
    """Return the samples x (trials, m, d) and y (trials, m) on which a run with this seed trains at size m.

    Row t is the run's trial t, however many trials it had, so any one trial can be inspected.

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
    """Return the points x (test_size, d) and y (test_size,) on which a run with this seed tests.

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
