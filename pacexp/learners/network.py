"""Layered networks, trained by Adam."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, NotApplicable, require_int, unwrapped
from pacexp._core.fields import AtLeast, Natural, NonNegative, Positive, set_fields
from pacexp._core.resources import GPU_STEP_WORK
from pacexp.bounds.growth import Growth
from pacexp.bounds.networks import network_growth
from pacexp.facts import Unavailable
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.network import Activation, LayeredNetwork
from pacexp.solvers.adam import mean_loss, train_network
from pacexp.solvers.network_kernel import train_by_kernel
from pacexp.tasks import Task, as_tensor

_MOST_BITS = 16
_SPACING_BITS = 8
#: The grid spacings, fixed beforehand. Their three-bit mantissas keep sums of a few weights exact,
#: so that a tie in a sign unit does not depend on the order of addition.
SPACINGS = torch.tensor([(4 + i % 4) * 2.0 ** (i // 4 - 40) for i in range(2**_SPACING_BITS)])


@dataclass(frozen=True)
class Network(Learner):
    """Trains a `LayeredNetwork` by `steps` steps of full-batch Adam on λ|w|² + the mean loss, in float32.

    The loss is logistic, cross-entropy or squared, depending on the task, and λ = `lam` penalises every edge.
    `hidden` lists the hidden layers' widths, and `masks` their edges as for `LayeredNetwork`. Each trial
    draws its starting weights from its own seed. Inputs are used as they are, and should be of about unit
    size. Sign networks always compute with true signs and step along the gradient of tanh(4z); they return
    the last iterate with the least training risk so far.

    `bits` rounds each weight, after training, to one of 2^bits − 1 multiples of its layer's spacing,
    which is one of 256 values fixed beforehand. All risks are those of the rounded network.

    | activation | growth bounds, on binary tasks | bit counting |
    |---|---|---|
    | sign | Cover's count over the units, and (em)^edges | yes |
    | relu | the bound for piecewise linear units | yes |
    | sigmoid, tanh | none | yes |

    The bit-counting bounds charge `bits` bits for each edge and 8 for each layer, or 32 for each edge if
    `bits` is None. A sweep over `steps` or `bits` trains only once.

    >>> x, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> fit = Network(hidden=[16], activation="sign", bits=6).fit(x, y)
    >>> fit.model.predict(x).tolist(), int(fit.facts["description_bits"])
    ([-1.0, 1.0, 1.0, -1.0], 406)
    """

    hidden: Sequence[int] = (16,)
    activation: Activation = "sigmoid"
    _: KW_ONLY
    steps: Natural = 300
    lr: Positive = 0.05
    lam: NonNegative = 0.0
    bits: Annotated[int, AtLeast(2)] | None = None
    masks: Sequence[Any] | None = None

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")
    unconverged: ClassVar[str] = "overflowed float32, and had their weights set to zero; scale the data"

    def __post_init__(self) -> None:
        super().__post_init__()
        hidden: Any = unwrapped(self.hidden)
        widths = hidden if isinstance(hidden, Sequence) and not isinstance(hidden, str) else [hidden]
        set_fields(self, hidden=tuple(require_int("each of hidden", width) for width in widths))
        if self.bits is not None and self.bits > _MOST_BITS:
            raise InputError(f"bits must be from 2 to {_MOST_BITS}, or None for float32, not {self.bits}")
        if self.masks is not None:
            if not isinstance(self.masks, Sequence) or len(self.masks) != len(self.hidden) + 1:
                raise InputError(
                    f"masks must list a mask, or None, for each of {len(self.hidden) + 1} layers"
                )
            set_fields(self, masks=tuple(map(_frozen_mask, self.masks)))

    def _governing(self) -> dict[str, bool]:
        return {"steps": True, "lr": True}

    @property
    def label(self) -> str:
        return f"{'ReLU' if self.activation == 'relu' else self.activation.capitalize()}Network"

    @property
    def surrogate(self) -> str:
        return "logistic"

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        network = self._architecture(dim, task)
        facts: dict[str, Any] = {"log_class_size": _code_length(network, self.bits) * math.log(2)}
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
        return super().trial_bytes(m, dim) + 16 * m * sum(self.hidden) + 32 * self._dense_edges(dim)

    def gains_from_gpu(self, m: int, dim: int, trials: int) -> bool:
        # The compiled routine on several cores does about eight times the work of torch's step on one.
        return trials * m * self._dense_edges(dim) >= 8 * GPU_STEP_WORK

    def _dense_edges(self, dim: int) -> int:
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
            start, stops = shared._initial_network(samples), sorted({learner.steps for learner in group})
            training = start, samples.x, samples.y, shared.lr, shared.lam, stops
            weights = train_by_kernel(*training) or train_network(*training)
            fits |= {each: each._as_fit(start, weights[stops.index(each.steps)]) for each in group}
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

    def _architecture(self, dim: int, task: Task) -> LayeredNetwork:
        widths = [dim, *self.hidden, task.classes if task.classes > 2 else 1]
        # A generator of its own leaves the global one to users' modules in other threads.
        return LayeredNetwork(
            widths, self.activation, self.masks, classes=task.classes, generator=torch.Generator()
        )

    def _growth(self, dim: int, task: Task) -> Growth:
        return network_growth(self._architecture(dim, task))

    def _initial_network(self, samples: Samples) -> LayeredNetwork:
        network, generator = self._architecture(samples.x.shape[-1], samples.task), torch.Generator()
        uniform = torch.empty(len(samples.seeds), network.num_edges, dtype=torch.float32)
        for row, seed in zip(uniform, samples.seeds, strict=True):
            row.uniform_(-1, 1, generator=generator.manual_seed(seed))
        network.weight = nn.Parameter(uniform * network.initial_scale().float())
        return network.to(samples.x.device)

    def _as_fit(self, start: LayeredNetwork, weights: Tensor) -> Fit:
        converged = weights.isfinite().all(-1)
        network = start.map_trials(lambda _: weights.masked_fill(~converged[:, None], 0))
        if self.bits is not None:
            network.weight = nn.Parameter(_quantised(network, self.bits).detach())
        counts = {"num_edges": network.num_edges, "description_bits": _code_length(network, self.bits)}
        facts = {name: torch.full_like(converged, count, dtype=torch.int64) for name, count in counts.items()}
        return Fit(network, converged, facts)


def _frozen_mask(mask: Any) -> tuple[tuple[int, ...], ...] | None:
    if mask is None:
        return None
    entries = as_tensor("each of masks", mask)
    if entries.ndim != 2 or ((entries != 0) & (entries != 1)).any():
        raise InputError("each of masks must be None, or a matrix of 0s and 1s with a row for each unit")
    return tuple(map(tuple, entries.int().tolist()))


def _code_length(network: LayeredNetwork, bits: int | None) -> int:
    """Count the bits of a code: `bits` for each edge and a spacing for each layer, or else 32 an edge."""
    if bits is None:
        return 32 * network.num_edges
    return bits * network.num_edges + _SPACING_BITS * (len(network.widths) - 1)


def _quantised(network: LayeredNetwork, bits: int) -> Tensor:
    """Round each layer to k × spacing with |k| < 2^(bits − 1), by the least spacing that spans it."""
    most, spacings = 2 ** (bits - 1) - 1, SPACINGS.to(network.weight.device)
    matrices = [torch.cat([weight, bias[..., None]], -1) for weight, bias in network.layers()]
    rounded = []
    for depth, matrix in enumerate(matrices, 1):
        if network.activation == "sign" and depth < len(matrices):
            # A sign unit ignores its weights' scale, so each may use the whole grid.
            matrix = matrix / matrix.abs().amax(-1, keepdim=True).clamp_min(1e-30)
        weights = matrix.flatten(-2)
        too_fine = (most * spacings[:-1] < weights.abs().amax(-1, keepdim=True)).sum(-1, keepdim=True)
        spacing = spacings[too_fine]
        rounded.append((weights / spacing).round().clamp(-most, most) * spacing)
    return torch.cat(rounded, -1)[..., network.mask]
