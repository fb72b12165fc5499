"""The k-nearest-neighbour rule."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from torch import Tensor

from pacexp._core.errors import require_choice, require_int
from pacexp._core.resources import slices
from pacexp.backends.constants import CASTING_VOTE, SAME_DISTANCE
from pacexp.backends.table import routine
from pacexp.models.base import Model, model_inputs
from pacexp.tasks import Task

Metric = Literal["euclidean", "manhattan", "chebyshev"]
#: Each metric's Minkowski exponent.
METRICS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_DISTANCES_AT_ONCE = 2**24


class Neighbours(Model):
    """Scores x by the mean target of the k nearest stored examples, or by each class's share of them.

    The buffers are `x` `(*batch, m, dim)` and `y` `(*batch, m)`. A binary score is the mean of ±1 labels.
    `classes` is 0 for regression, and a k above m counts as m.

    Points tied at the k-th distance (to a relative 1e-12) share the remaining votes equally. If the vote is
    tied, the tied classes are compared from the nearest distance outwards. The first to have more points at
    one distance wins, and its score gains 2⁻²⁰. So predictions ignore the order of rows and columns, and swap
    with the labels. Only classes that match at every distance fall back on +1, or the lowest index.

    >>> model = Neighbours.of(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([2.0, 4.0, 9.0]), 2, Task(0))
    >>> model(torch.tensor([[0.2], [1.5]])).tolist()
    [3.0, 4.75]
    """

    x: Tensor
    y: Tensor

    def __init__(
        self,
        dim: int,
        m: int,
        k: int,
        *,
        classes: int = 2,
        metric: str = "euclidean",
        batch: Sequence[int] = (),
    ) -> None:
        super().__init__()
        require_choice("metric", metric, METRICS)
        self.k = min(require_int("k", k), require_int("m", m))
        self.task, self.metric = Task(classes), metric
        self.register_buffer("x", torch.zeros(*batch, m, require_int("dim", dim)))
        self.register_buffer("y", torch.zeros(*batch, m, dtype=torch.int64 if classes > 2 else None))

    @classmethod
    def of(cls, x: Tensor, y: Tensor, k: int, task: Task, metric: str = "euclidean") -> "Neighbours":
        """Return the model that holds these tensors. Models that hold the same ones can share a search."""
        model = cls(x.shape[-1], x.shape[-2], k, classes=task.classes, metric=metric, batch=(0,))
        model.x, model.y = x, y
        return model

    @property
    def batch_shape(self) -> torch.Size:
        return self.x.shape[:-2]

    def config(self) -> dict[str, Any]:
        shape = {"dim": self.x.shape[-1], "m": self.x.shape[-2], "batch": list(self.batch_shape)}
        return shape | {"k": self.k, "classes": self.task.classes, "metric": self.metric}

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        return self._scores(x, [self.k])[0]

    @classmethod
    def forward_many(cls, models: Sequence[Self], x: Tensor) -> list[Tensor]:
        """Return each model's scores, with one search for all the models that differ only in k."""
        searches: dict[Any, list[Self]] = {}
        for model in models:
            searches.setdefault((id(model.x), id(model.y), model.metric, model.task), []).append(model)
        scores: dict[int, Tensor] = {}
        for group in searches.values():
            ks = sorted({model.k for model in group})
            found = group[0]._scores(x, ks)
            scores |= {id(model): found[ks.index(model.k)] for model in group}
        return [scores[id(model)] for model in models]

    @torch.no_grad()
    def _scores(self, x: Tensor, ks: list[int]) -> Tensor:
        """Return the scores for each k of an increasing list, stacked on a new first axis."""
        m, dim = self.x.shape[-2:]
        x = model_inputs(x, dim, self.x).detach()
        batch, n = torch.broadcast_shapes(self.batch_shape, x.shape[:-2]), x.shape[-2]
        trials, classes = batch.numel(), self.task.classes
        queries = x.expand(*batch, n, dim).reshape(trials, n, dim)
        stored = self.x.expand(*batch, m, dim).reshape(trials, m, dim)
        targets = self.y.expand(*batch, m).reshape(trials, m)
        targets = (targets > 0).long() if classes == 2 else targets
        exponent, outputs = METRICS[self.metric], (classes,) if classes > 2 else ()
        scores = x.new_empty(len(ks), trials, n, *outputs)
        if fast := routine("neighbour_votes", x):
            fast(queries, stored, targets, scores, ks, classes, exponent)
        else:
            rows = max(1, _DISTANCES_AT_ONCE // (m * max(1, classes)))
            for trial, points in itertools.product(slices(trials, rows // max(1, n)), slices(n, rows)):
                # The matrix-product form of the distance cancels to noise far from the origin.
                ends = queries[trial, points].double(), stored[trial].double()
                distances = torch.cdist(*ends, exponent, compute_mode="donot_use_mm_for_euclid_dist")
                scores[:, trial, points] = _vote(distances, targets[trial], ks, classes).to(scores.dtype)
        return scores.reshape(len(ks), *batch, n, *outputs)


def _vote(distances: Tensor, targets: Tensor, ks: list[int], classes: int) -> Tensor:
    """Turn distances (trials, n, m) into scores (k, trials, n[, classes]), under the tie rules."""
    distances, order = distances.sort(-1)
    values = targets[:, None].expand_as(order).gather(-1, order)[..., None]
    values = (values == torch.arange(classes, device=values.device) if classes else values).double()
    # A shell is a run of examples at the same distance.
    farther = distances[..., 1:] > distances[..., :-1] * (1 + SAME_DISTANCE)
    shell = torch.nn.functional.pad(farther.cumsum(-1), (1, 0))
    running = torch.nn.functional.pad(values.cumsum(-2), (0, 0, 1, 0))

    k = torch.tensor(ks, device=shell.device)
    last_shell = shell.index_select(-1, k - 1)
    start, stop = (torch.searchsorted(shell, last_shell, right=right)[..., None] for right in (False, True))
    inner, through = (running.gather(-2, end.expand(-1, -1, -1, values.shape[-1])) for end in (start, stop))
    # Scaled by the size of the last shell, votes are whole numbers and their ties exact.
    votes = inner * (stop - start) + (through - inner) * (k[:, None] - start)
    shares = votes / ((stop - start) * k[:, None])
    if classes:
        leading = votes == votes.amax(-1, keepdim=True)
        precedence = _precedence(values, shell)[..., None, :].expand_as(votes).masked_fill(~leading, -1)
        wins = (precedence == precedence.amax(-1, keepdim=True)) & (leading.sum(-1, keepdim=True) > 1)
        shares = shares + CASTING_VOTE * wins.double()
    if classes <= 2:
        shares = shares[..., 1] - shares[..., 0] if classes else shares[..., 0]
    return shares.movedim(2, 0)


def _precedence(indicators: Tensor, shell: Tensor) -> Tensor:
    """Count how many rivals each class outnumbers in the first shell where the two differ."""
    counts = torch.zeros_like(indicators).scatter_add(-2, shell[..., None].expand_as(indicators), indicators)
    beaten = []
    for label in range(counts.shape[-1]):
        lead = counts[..., label : label + 1] - counts
        first = (lead != 0).byte().argmax(-2, keepdim=True)
        beaten.append((lead.gather(-2, first) > 0).sum((-2, -1)))
    return torch.stack(beaten, -1)
