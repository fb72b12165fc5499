"""A user's own module in `ModuleLearner`, against one `torch.nn` model at a time and against JAX.

Both sides use the same samples, starting weights, optimiser and loss. Each draws its own batches and masks.
Each side's time includes building its modules and measuring their final loss, but not compiling.
"""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from experiments.benchmark import jax_peer
from experiments.benchmark.network import curved_samples
from experiments.benchmark.workload import Workload
from pacexp.learners import ModuleLearner
from pacexp.learners.steps import SCHEDULES

#: Both sides report the mean loss of these first trials, which are all that the plain loop runs.
PEER_TRIALS = 6

Data = Callable[[int], tuple[Tensor, Tensor]]


def mlp(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Module:
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def normalised() -> nn.Module:
    return nn.Sequential(nn.Linear(12, 24), nn.BatchNorm1d(24), nn.GELU(), nn.Linear(24, 1))


def embedding() -> nn.Module:
    return nn.Sequential(nn.Embedding(20, 4), nn.Flatten(), mlp(24, 16, 3))


def convolutional() -> nn.Module:
    return nn.Sequential(nn.Conv2d(1, 4, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(36, 1))


def dropping() -> nn.Module:
    return nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1))


def attending() -> nn.Module:
    attention = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    return nn.Sequential(nn.Linear(3, 8), attention, nn.Flatten(), nn.Linear(40, 1))


def pooling() -> nn.Module:
    return nn.Sequential(nn.Conv2d(1, 6, 5), nn.ReLU(), nn.AvgPool2d(4), nn.Flatten(), nn.Linear(216, 1))


def signs(m: int, *shape: int) -> Data:
    return lambda trials: curved_samples(trials, m, *shape)


def values(trials: int) -> tuple[Tensor, Tensor]:
    x, y = curved_samples(trials, 100, 7)
    return x, x[..., 0].sin() + y / 3


def tokens(trials: int) -> tuple[Tensor, Tensor]:
    x = (4 * curved_samples(trials, 200, 6)[0] + 10).long().clamp(0, 19)
    return x, (x[..., 0] + x[..., 1]) // 4 % 3


@dataclass(frozen=True)
class Case:
    """One training. Without a loss of its own, the learner minimises the logistic loss."""

    name: str
    learner: ModuleLearner
    data: Data

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return (self.learner.loss or nn.functional.binary_cross_entropy_with_logits)(output, target)

    def targets(self, y: Tensor) -> Tensor:
        """Return one sample's labels as torch's losses take them."""
        if not y.is_floating_point():
            return y
        return (y if self.learner.loss else (y + 1) / 2)[:, None]

    @functools.cache  # noqa: B019
    def starts(self, trials: int) -> list[nn.Module]:
        return list(replace(self.learner, steps=0).fit(*self.data(trials)).model.members)

    @torch.no_grad()
    def final_loss(self, modules: list[nn.Module], x: Tensor, y: Tensor) -> float:
        first = zip(modules[:PEER_TRIALS], x, y, strict=False)
        return statistics.fmean(self.loss(module.eval()(x), self.targets(y)).item() for module, x, y in first)

    def ours(self, trials: int, device: str) -> float:
        x, y = (each.to(device) for each in self.data(trials))
        return self.final_loss(list(self.learner.fit(x, y).model.members), x, y)

    def plain_loop(self, trials: int) -> float:
        learner, (inputs, labels), modules = self.learner, self.data(trials), []
        for x, y, start in zip(inputs, map(self.targets, labels), self.starts(trials), strict=True):
            modules.append(module := learner.factory())
            module.load_state_dict(start.state_dict())
            optimizer = (learner.optimizer or torch.optim.Adam)(module.parameters(), lr=learner.lr)
            for step, (points, targets) in zip(range(learner.steps), self.batches(x, y), strict=False):
                if learner.schedule != "constant":
                    factor = SCHEDULES[learner.schedule]((step + 0.5) / learner.steps)
                    optimizer.param_groups[0]["lr"] = learner.lr * factor
                optimizer.zero_grad()
                self.loss(module(points), targets).backward()
                optimizer.step()
        return self.final_loss(modules, inputs, labels)

    def batches(self, x: Tensor, y: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        if (size := self.learner.batch_size) is None:
            yield from itertools.repeat((x, y))
        generator = torch.Generator().manual_seed(0)
        while True:
            for rows in torch.randperm(len(x), generator=generator).split(size):
                yield x[rows], y[rows]

    def with_jax(self, trials: int) -> float:
        modules, learner = self.starts(trials), self.learner
        layers = [
            (torch.stack([each.weight for each in same]), torch.stack([each.bias for each in same]))
            for same in zip(*(module[::2] for module in modules), strict=True)
        ]
        activation = type(modules[0][1]).__name__.lower()
        losses = jax_peer.final_losses(layers, *self.data(trials), activation, learner.steps, learner.lr)
        return statistics.fmean(losses[:PEER_TRIALS])


def case(name: str, factory: Callable[[], nn.Module], data: Data, **options: object) -> Case:
    return Case(name, ModuleLearner(factory, **{"lr": 0.01, "compile": False} | options), data)


def with_compile(eager: Case) -> Case:
    return Case(f"{eager.name}, compiled", replace(eager.learner, compile=True), eager.data)


def against_loop(each: Case, floor: float, trials: int = 128) -> Workload:
    name = f"{each.name}, {trials} trial{'s' * (trials > 1)}"
    sides = each.ours, each.plain_loop, trials, min(trials, PEER_TRIALS)
    peer = "one `torch.nn` model at a time"
    return Workload(name, peer, floor, "training loss", *sides, compiles=bool(each.learner.compile))


def against_jax(each: Case, trials: int = 128) -> Workload:
    sides = each.ours, each.with_jax, trials, trials
    return Workload(f"{each.name}, {trials} trials", jax_peer.NAME, 1, "training loss", *sides, compiles=True)


ADAM, ADAMW = torch.optim.Adam, torch.optim.AdamW
MOMENTUM = partial(torch.optim.SGD, momentum=0.9)

SMALL = case(
    "2-16-1 tanh, Adam, m = 256", partial(mlp, 2, 16, 1, activation=nn.Tanh), signs(256, 2), optimizer=ADAM
)
MEDIUM = case("10-32-1, AdamW, m = 256", partial(mlp, 10, 32, 1), signs(256, 10), optimizer=ADAMW)
WIDE = case("10-64-1, Adam, m = 256", partial(mlp, 10, 64, 1), signs(256, 10), optimizer=ADAM)
DEFAULT = case("5-24-1, the default Adam, m = 128", partial(mlp, 5, 24, 1), signs(128, 5))
REGRESSION = case(
    "7-20-12-1, momentum, Huber loss, cosine schedule, m = 100",
    partial(mlp, 7, 20, 12, 1),
    values,
    optimizer=MOMENTUM,
    loss=nn.HuberLoss(),
    schedule="cosine",
)
NORMALISED = case(
    "12-24-1 with BatchNorm, RMSprop, batches of 50",
    normalised,
    signs(400, 12),
    optimizer=torch.optim.RMSprop,
    batch_size=50,
)
TOKENS = case(
    "embedded tokens, 3 classes, NAdam, batches of 40",
    embedding,
    tokens,
    optimizer=torch.optim.NAdam,
    loss=nn.CrossEntropyLoss(),
    batch_size=40,
)
IMAGES = case("4 filters on 8 × 8 images, Adam, m = 64", convolutional, signs(64, 1, 8, 8), optimizer=ADAM)
DROPOUT = case("10-32-1 with dropout, Adam, m = 128", dropping, signs(128, 10), optimizer=ADAM)
ATTENTION = case("an attention layer on 5 tokens, Adam, m = 32", attending, signs(32, 5, 3), optimizer=ADAM)
LONG = case("4-16-1, Adam, m = 2,000", partial(mlp, 4, 16, 1), signs(2000, 4), optimizer=ADAM)
LARGER_IMAGES = case(
    "6 filters on 28 × 28 images, Adam, m = 16", pooling, signs(16, 1, 28, 28), optimizer=ADAM
)

WORKLOADS = [
    *(against_loop(each, 8) for each in (SMALL, MEDIUM, DEFAULT, REGRESSION, NORMALISED, TOKENS)),
    *(against_loop(each, 8, 64) for each in (DROPOUT, ATTENTION, LONG)),
    against_loop(IMAGES, 3.5, 64),
    against_loop(LARGER_IMAGES, 3.5, 16),
    against_loop(WIDE, 3.5, 64),
    *(against_loop(each, 1, 1) for each in (DEFAULT, MEDIUM, REGRESSION)),
    against_loop(with_compile(SMALL), 16),
    against_loop(with_compile(MEDIUM), 16),
    against_loop(with_compile(WIDE), 7),
    *(against_jax(with_compile(each)) for each in (SMALL, WIDE) if jax_peer.INSTALLED),
]
