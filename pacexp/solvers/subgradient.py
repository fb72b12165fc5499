"""The textbook's subgradient descent for the soft-SVM, by autograd on the `Linear` module.

For the objective F(w) = λ|w|² + mean max(0, 1 − y w·x), start at w_1 = 0, set w_(t+1) = w_t − v_t / (2λt)
for a subgradient v_t of F at w_t, and return the mean of w_1, ..., w_T. A bias is one more weight.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from pacexp._core.seeding import generator_for
from pacexp.losses import HINGE
from pacexp.models.linear import Linear
from pacexp.solvers.batching import rows_at
from pacexp.solvers.duality import Features, Solution
from pacexp.solvers.linear_algebra import with_constant
from pacexp.solvers.soft_margin import SoftMargin, Solved

#: Each trial draws about this many positions of examples at a time.
POSITIONS_AT_ONCE = 2**12

Batch = tuple[Tensor, Tensor]


def descend(model: Linear, batches: Iterable[Batch], lam: float, stops: Sequence[int]) -> list[Tensor]:
    """Take a step on each batch, and return the mean of the first T iterates for each rising T in `stops`."""
    w, total, means = model.weight, torch.zeros_like(model.weight), {}
    for t, (x, y) in zip(range(1, stops[-1] + 1), batches, strict=False):
        total += w.detach()
        if t in stops:
            means[t] = total / t
        objective = lam * w.square().sum(-1) + HINGE(model(x), y).mean(-1)
        # The trials share no weight, so the sum's gradient holds each trial's own.
        (subgradient,) = torch.autograd.grad(objective.sum(), w)
        with torch.no_grad():
            w.sub_(subgradient / (2 * lam * t))
    return [means[stop] for stop in stops]


def _minibatches(x: Tensor, y: Tensor, size: int, seeds: Sequence[int]) -> Iterator[Batch]:
    """Draw examples with replacement at each step, since the guarantee does not cover shuffled epochs."""
    generators = [generator_for(seed, "minibatches") for seed in seeds]
    shape = (max(1, POSITIONS_AT_ONCE // size), size)
    while True:
        drawn = [torch.randint(y.shape[-1], shape, generator=generator) for generator in generators]
        rows = torch.stack(drawn, 1).to(x.device)
        for step in range(len(rows)):
            yield rows_at(x, rows[step]), y.gather(-1, rows[step])


@torch.inference_mode(False)
@torch.enable_grad()
def subgradient_path(
    svm: SoftMargin,
    optima: Sequence[Solved],
    stops: Sequence[int],
    batch_size: int | None,
    seeds: Sequence[int],
) -> list[list[Solved]]:
    """Return the solutions by number of steps in `stops`, and then by labeling.

    The descent has no dual point, so each solution takes that of the labeling's entry in `optima`.
    """
    x = (with_constant(svm.x) if svm.bias == "penalized" else svm.x).to(torch.float64, copy=True)
    dim, paths = svm.x.shape[-1], []
    for labels, (optimum, _) in zip(svm.labelings, optima, strict=True):
        y = labels.to(torch.float64, copy=True)
        batches = itertools.repeat((x, y)) if batch_size is None else _minibatches(x, y, batch_size, seeds)
        problem, path = Features(x, y, svm.lam, free_bias=False), []
        for w in descend(Linear.of(torch.zeros_like(x[:, 0])), batches, svm.lam, stops):
            # The sum of no columns is the bias 0.
            weights, bias = w[:, :dim], w[:, dim:].sum(-1)
            objective = problem.objective(w, problem.shortfalls(w, bias).relu())
            path.append(Solved(Solution(weights, bias, objective, optimum.dual, optimum.lower)))
        paths.append(path)
    return [list(step) for step in zip(*paths, strict=True)]
