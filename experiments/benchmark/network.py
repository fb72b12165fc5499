"""A 2-16-1 sigmoid network, fitted by 300 full-batch Adam steps on 256 examples.

Both sides use the same samples, starting weights, step size and loss. Each side's time
includes drawing its samples and measuring its final loss.
"""

import torch
from torch import Tensor, nn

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
    )
]
