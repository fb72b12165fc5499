"""The `Network` learner, against one `torch.nn` model at a time and against JAX.

Both sides use the same samples, starting weights, step size and loss, and each side's time includes
measuring its final loss. The first row's sides also draw their samples.
"""

import functools
import statistics
from dataclasses import replace

import torch
from torch import Tensor, nn

from experiments.benchmark import jax_peer
from experiments.benchmark.workload import Workload
from pacexp.distributions import XOR
from pacexp.learners import Network
from pacexp.losses import logistic

M, STEPS, LR = 256, 300, 0.05
#: Both sides report the mean loss of these first trials.
PEER_TRIALS = 40


def samples(trials: int) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(0)
    blocks = [XOR().sample(M, (PEER_TRIALS,), generator) for _ in range(0, trials, PEER_TRIALS)]
    x, y = (torch.cat(parts)[:trials].float() for parts in zip(*blocks, strict=True))
    return x, y


def ours(trials: int, device: str) -> float:
    x, y = (each.to(device) for each in samples(trials))
    model = Network(hidden=[16], activation="sigmoid", steps=STEPS, lr=LR).fit(x, y).model
    with torch.no_grad():
        return float(logistic(model(x), y)[:PEER_TRIALS].mean())


def peer(trials: int) -> float:
    inputs, labels = samples(trials)
    starts = Network(hidden=[16], steps=0).fit(inputs, labels).model
    criterion, total = nn.BCEWithLogitsLoss(), 0.0
    for x, y, start in zip(inputs, labels, starts, strict=True):
        model = nn.Sequential(nn.Linear(2, 16), nn.Sigmoid(), nn.Linear(16, 1))
        for layer, (weight, bias) in zip(model[::2], start.layers(), strict=True):
            layer.load_state_dict({"weight": weight, "bias": bias})
        optimizer, target = torch.optim.Adam(model.parameters(), lr=LR), (y[:, None] + 1) / 2
        for _ in range(STEPS):
            optimizer.zero_grad()
            criterion(model(x), target).backward()
            optimizer.step()
        total += criterion(model(x), target).item()
    return total / trials


@functools.cache
def curved_samples(trials: int, m: int, *shape: int) -> tuple[Tensor, Tensor]:
    """Draw Gaussian inputs, with noisy labels ±1 that no halfspace fits. More trials only add samples."""
    generators = [torch.Generator().manual_seed(trial) for trial in range(trials)]
    x = torch.stack([torch.randn(m, *shape, generator=each) for each in generators])
    noise, flat = torch.stack([torch.randn(m, generator=each) for each in generators]), x.flatten(2)
    return x, (flat[..., 0] * flat[..., 1] + flat[..., -1] + noise).sign()


def against_jax(dim: int, hidden: list[int], activation: str, m: int, steps: int, trials: int) -> Workload:
    learner = Network(hidden, activation, steps=steps, lr=0.01)

    @functools.cache
    def starts(count: int) -> jax_peer.Layers:
        return replace(learner, steps=0).fit(*curved_samples(count, m, dim)).model.layers()

    def our_side(count: int, device: str) -> float:
        x, y = (each.to(device) for each in curved_samples(count, m, dim))
        with torch.no_grad():
            return float(logistic(learner.fit(x, y).model(x), y).mean())

    def peer_side(count: int) -> float:
        x, y = curved_samples(count, m, dim)
        return statistics.fmean(jax_peer.final_losses(starts(count), x, y, activation, steps, learner.lr))

    widths = "-".join(map(str, [dim, *hidden, 1]))
    name = f"`Network` {widths}, {activation}, m = {m:,}, {steps} steps"
    return Workload(
        name, jax_peer.NAME, 1, "training loss", our_side, peer_side, trials, trials, compiles=True
    )


#: The inputs, hidden widths, activation, m, steps and trials of each row against JAX.
JAX_SHAPES = [
    (2, [16], "sigmoid", 256, 300, 128),
    (10, [64], "relu", 256, 200, 64),
    (20, [256], "relu", 256, 100, 32),
    (5, [32, 32], "sigmoid", 128, 200, 64),
    (30, [128, 128], "relu", 256, 50, 16),
    (8, [16, 16, 16], "relu", 512, 100, 64),
    (50, [256, 256, 256], "relu", 128, 20, 16),
]

WORKLOADS = [
    Workload(
        name="2-16-1 sigmoid network, m = 256, 300 Adam steps, fit alone",
        peer_name="one `torch.nn` model at a time",
        floor=30,
        accuracy="training loss",
        ours=ours,
        peer=peer,
        trials=1000,
        peer_trials=PEER_TRIALS,
    ),
    *(against_jax(*shape) for shape in JAX_SHAPES if jax_peer.INSTALLED),
]
