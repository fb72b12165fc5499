"""Rosenblatt's perceptron."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from pacexp._core.errors import require_choice, require_int
from pacexp._core.fields import set_fields
from pacexp.classes.halfspace_facts import halfspace_facts, norm_of
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.linear import Linear
from pacexp.solvers.batching import State, iterate
from pacexp.solvers.design import with_constant
from pacexp.solvers.problem import matvec
from pacexp.tasks import Task

_CHECK_EVERY = 32


@dataclass(frozen=True)
class Perceptron(Learner):
    """From w = 0, cycle through the sample in order and add y·x to w wherever y w·x ≤ 0.

    It stops when a whole pass makes no update, or after `max_updates`: such a trial is reported as not
    converged and keeps its last w. With `bias="penalized"` a constant 1 is appended to x; with "none"
    the boundary passes through the origin.

    A fit's facts are `updates`, `w_norm`, `support` (a mask of the points it updated on),
    `compression_size`, `compression_errors` and `stable_compression_size`. Run on those points and any of
    the others, in their order, it makes the same updates, which is what the compression bounds need.
    A capped trial has compression size m.

    >>> fit = Perceptron(bias="none").fit([[1.0, 0.0], [2.0, 0.0], [0.0, 1.0]], [1, 1, -1])
    >>> fit.model.weight.tolist(), fit.facts["updates"].item()
    ([1.0, -1.0], 2)
    """

    _: KW_ONLY
    bias: str = "penalized"
    max_updates: int = 10_000

    unconverged: ClassVar[str] = "hit the cap `max_updates` (the sample has a small margin, or none)"

    def __post_init__(self) -> None:
        require_choice("bias", self.bias, ["penalized", "none"])
        set_fields(self, max_updates=require_int("max_updates", self.max_updates))

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        return halfspace_facts(dim, self.bias) | {"mistake_driven": True}

    def train(self, samples: Samples) -> Fit:
        x, y = samples.x, samples.y
        cycle = _cycle_compiled if x.is_cpu else _cycle_in_torch
        weights, counts, converged = cycle(x, y, self.bias == "penalized", self.max_updates)
        dim, support = x.shape[-1], counts > 0
        model = Linear.of(
            weights[:, :dim].contiguous(), weights[:, dim] if self.bias == "penalized" else None
        )
        kept = torch.where(converged, support.sum(-1), y.shape[-1])
        facts = {
            "updates": counts.sum(-1),
            "w_norm": norm_of(model, self.bias),
            "support": support,
            "compression_size": kept,
            "stable_compression_size": kept,
            # A converged trial's last pass found no error, and a capped one keeps every point.
            "compression_errors": torch.zeros_like(counts[:, 0]),
        }
        return Fit(model, converged, facts)


def _cycle_compiled(x: Tensor, y: Tensor, bias: bool, max_updates: int) -> tuple[Tensor, Tensor, Tensor]:
    """w in float64 with any bias last, the updates at each point, and convergence."""
    from pacexp.backends.cpu.perceptron import cycle

    arrays = x.contiguous().numpy(), y.float().contiguous().numpy()
    weights, counts, converged = cycle(*arrays, bias, min(max_updates, 2**62))
    return torch.from_numpy(weights), torch.from_numpy(counts), torch.from_numpy(converged)


def _cycle_in_torch(x: Tensor, y: Tensor, bias: bool, max_updates: int) -> tuple[Tensor, Tensor, Tensor]:
    signed, m = ((with_constant(x) if bias else x) * y[..., None]).double(), x.shape[-2]
    position = torch.arange(m, device=signed.device)

    def next_update(state: State) -> State:
        wrong = matvec(state["signed"], state["weights"]) <= 0
        wait = torch.where(wrong, (position - state["next"]) % m, m).amin(-1, keepdim=True)
        converged = wait[:, 0] == m
        done = converged | (state["counts"].sum(-1) == max_updates)
        at, moves = (state["next"] + wait) % m, ~done[:, None]
        row = state["signed"].gather(-2, at[..., None].expand(-1, 1, signed.shape[-1]))[:, 0]
        counts = state["counts"] + ((position == at) & moves).long()
        changed = {"weights": state["weights"] + row * moves, "counts": counts, "next": at + 1}
        return changed | {"converged": converged, "done": done}

    counts = torch.zeros_like(signed[..., 0], dtype=torch.int64)
    state = {"signed": signed, "weights": torch.zeros_like(signed[:, 0]), "counts": counts}
    state |= {"next": counts[:, :1], "converged": counts[:, 0] > 0, "done": counts[:, 0] > 0}
    final = iterate(next_update, state, ["weights", "counts", "converged"], max_updates + 1, _CHECK_EVERY)
    return final["weights"], final["counts"], final["converged"]
