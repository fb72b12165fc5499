"""Layered networks, trained by Adam."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from pacexp._core.errors import (
    InputError,
    NotApplicable,
    require_choice,
    require_int,
    require_number,
    unwrapped,
)
from pacexp._core.fields import set_fields
from pacexp._core.resources import GPU_STEP_WORK
from pacexp.bounds.growth import Growth
from pacexp.bounds.networks import network_growth
from pacexp.facts import Unavailable
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.quantise import code_length, quantised
from pacexp.losses import as_loss
from pacexp.models.network import ACTIVATIONS, LayeredNetwork
from pacexp.solvers.adam import Adam, mean_loss
from pacexp.tasks import Task, as_tensor

_MOST_BITS = 16


@dataclass(frozen=True)
class Network(Learner):
    """A `LayeredNetwork` after `steps` steps of full-batch Adam on λ|w|² + the mean loss, in float32.

    The loss is logistic, cross-entropy or squared, by the task, and λ = `lam` penalises every edge.
    `hidden` lists the hidden layers' widths, and `masks` their edges as for `LayeredNetwork`. Each
    trial draws its starting weights from its own seed. Inputs are used as they are, and should be of
    about unit size. Sign networks always compute with true signs and step along the gradient of
    tanh(4z); they return the last iterate with the least training risk so far.

    `bits` rounds each weight, after training, to one of 2^bits − 1 multiples of its layer's spacing,
    which is one of 256 values fixed beforehand. All risks are those of the rounded network.

    | activation | growth bounds, on binary tasks | bit counting |
    |---|---|---|
    | sign | Cover's count over the units, and (em)^edges | yes |
    | relu | the bound for piecewise linear units | yes |
    | sigmoid | none | yes |

    Bit counting charges `bits` an edge and 8 a layer, or 32 an edge without `bits`. A sweep over
    `steps` or `bits` trains once.

    >>> x, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> fit = Network(hidden=[16], activation="sign", bits=6).fit(x, y)
    >>> fit.model.predict(x).tolist(), int(fit.facts["description_bits"])
    ([-1.0, 1.0, 1.0, -1.0], 406)
    """

    hidden: Sequence[int] = (16,)
    activation: str = "sigmoid"
    _: KW_ONLY
    steps: int = 300
    lr: float = 0.05
    lam: float = 0.0
    bits: int | None = None
    masks: Sequence[Any] | None = None

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")
    unconverged: ClassVar[str] = "overflowed float32, and had their weights set to zero; scale the data"

    def __post_init__(self) -> None:
        require_choice("activation", self.activation, ACTIVATIONS)
        hidden: Any = unwrapped(self.hidden)
        widths = hidden if isinstance(hidden, Sequence) and not isinstance(hidden, str) else [hidden]
        set_fields(
            self,
            hidden=tuple(require_int("each of hidden", width) for width in widths),
            steps=require_int("steps", self.steps, 0),
            lr=require_number("lr", self.lr, 0, ends="()"),
            lam=require_number("lam", self.lam, 0),
        )
        if self.bits is not None:
            set_fields(self, bits=require_int("bits", self.bits, 2))
            if self.bits > _MOST_BITS:
                raise InputError(f"bits must be from 2 to {_MOST_BITS}, or None for float32, not {self.bits}")
        if self.masks is not None:
            if not isinstance(self.masks, Sequence) or len(self.masks) != len(self.hidden) + 1:
                raise InputError(
                    f"masks must list a mask, or None, for each of {len(self.hidden) + 1} layers"
                )
            set_fields(self, masks=tuple(map(_frozen_mask, self.masks)))

    @property
    def label(self) -> str:
        return f"{'ReLU' if self.activation == 'relu' else self.activation.capitalize()}Network"

    @property
    def surrogate(self) -> str:
        return "logistic"

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        network = self._graph(dim, task)
        facts: dict[str, Any] = {"log_class_size": code_length(network, self.bits) * math.log(2)}
        facts["counted_scores"] = True
        try:
            facts["growth"] = network_growth(network)
            if self.masks is None:
                facts["affine_growth"] = functools.partial(self._growth, task=task)
        except NotApplicable as refusal:
            facts["growth"] = Unavailable(str(refusal))
        counted = self.activation == "sign" and task.kind == "binary"
        reason = "counting edges bounds the growth function only for binary networks of sign units"
        return facts | {"sign_edges": network.num_edges if counted else Unavailable(reason)}

    def trial_bytes(self, m: int, dim: int) -> int:
        # The torch path keeps a few numbers for each unit and example.
        return super().trial_bytes(m, dim) + 16 * m * sum(self.hidden) + 32 * self._most_edges(dim)

    def gains_from_gpu(self, m: int, dim: int, trials: int) -> bool:
        return trials * m * self._most_edges(dim) >= GPU_STEP_WORK

    def _most_edges(self, dim: int) -> int:
        return sum((inputs + 1) * units for inputs, units in itertools.pairwise([dim, *self.hidden, 1]))

    def train(self, samples: Samples) -> Fit:
        return self.train_many([self], samples)[0]

    @classmethod
    def train_many(cls, learners: Sequence[Self], samples: Samples) -> list[Fit]:
        trajectories: dict[Self, list[Self]] = {}
        for learner in learners:
            trajectories.setdefault(replace(learner, steps=0, bits=None), []).append(learner)
        fits: dict[Self, Fit] = {}
        for shared, group in trajectories.items():
            start, stops = shared._start(samples), sorted({learner.steps for learner in group})
            if samples.x.device.type == "cpu":
                from pacexp.backends.cpu.network import descend
            else:
                descend = descend_in_torch
            weights = descend(start, samples.x, samples.y, shared.lr, shared.lam, stops)
            fits |= {each: each._finish(start, weights[stops.index(each.steps)]) for each in group}
        return [fits[learner] for learner in learners]

    @property
    def last_step(self) -> int:
        return self.steps

    def trajectory(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        fits = self.train_many([replace(self, steps=step) for step in steps], samples)
        for fit in fits:
            penalty = self.lam * fit.model.get_parameter("weight").square().sum(-1)
            fit.facts["objective"] = mean_loss(fit.model(samples.x), samples.y, samples.task) + penalty
        return fits

    def _graph(self, dim: int, task: Task) -> LayeredNetwork:
        widths = [dim, *self.hidden, task.classes if task.classes > 2 else 1]
        # A generator of its own leaves the global one to users' modules in other threads.
        return LayeredNetwork(
            widths, self.activation, self.masks, classes=task.classes, generator=torch.Generator()
        )

    def _growth(self, dim: int, task: Task) -> Growth:
        return network_growth(self._graph(dim, task))

    def _start(self, samples: Samples) -> LayeredNetwork:
        network, generator = self._graph(samples.x.shape[-1], samples.task), torch.Generator()
        uniform = torch.empty(len(samples.seeds), network.num_edges, dtype=torch.float32)
        for row, seed in zip(uniform, samples.seeds, strict=True):
            row.uniform_(-1, 1, generator=generator.manual_seed(seed))
        network.weight = nn.Parameter(uniform * network.initial_scale().float())
        return network.to(samples.x.device)

    def _finish(self, start: LayeredNetwork, weights: Tensor) -> Fit:
        converged = weights.isfinite().all(-1)
        network = start.map_trials(lambda _: weights.masked_fill(~converged[:, None], 0))
        if self.bits is not None:
            network.weight = nn.Parameter(quantised(network, self.bits).detach())
        counts = {"num_edges": network.num_edges, "description_bits": code_length(network, self.bits)}
        facts = {name: torch.full_like(converged, count, dtype=torch.int64) for name, count in counts.items()}
        return Fit(network, converged, facts)


def _frozen_mask(mask: Any) -> tuple[tuple[int, ...], ...] | None:
    if mask is None:
        return None
    entries = as_tensor("each of masks", mask)
    if entries.ndim != 2 or ((entries != 0) & (entries != 1)).any():
        raise InputError("each of masks must be None, or a matrix of 0s and 1s with a row for each unit")
    return tuple(map(tuple, entries.int().tolist()))


def descend_in_torch(
    network: LayeredNetwork, x: Tensor, y: Tensor, lr: float, lam: float, stops: Sequence[int]
) -> list[Tensor]:
    """The network's weights after each of the rising numbers of steps, on any device."""
    network, task = network.map_trials(torch.clone), network.task
    weight, x, y = network.weight, x.float(), y if task.classes > 2 else y.float()
    adam, kept = Adam([weight], lr), []
    best, least = weight.detach().clone(), weight.new_full((len(x), 1), math.inf)
    for step in range(stops[-1] + 1):
        with torch.enable_grad():
            scores = network(x)
            (gradient,) = torch.autograd.grad(mean_loss(scores, y, task).sum(), weight)
        current = weight.detach()
        if network.activation == "sign":
            risk = as_loss(task.loss)(scores.detach(), y, task).sum(-1, keepdim=True)
            best, least = torch.where(risk <= least, current, best), torch.minimum(risk, least)
        if step in stops:
            overflowed = ~adam.moments[0][1].isfinite()
            kept.append((best if network.activation == "sign" else current).masked_fill(overflowed, math.nan))
        adam.step([gradient + 2 * lam * current])
    return kept
