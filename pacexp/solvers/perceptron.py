"""Rosenblatt's perceptron: cycle through the sample, and add y·x to w wherever y w·x ≤ 0."""

import torch
from torch import Tensor

from pacexp.backends.table import routine
from pacexp.solvers.batching import State, iterate, rows_at
from pacexp.solvers.linear_algebra import matvec, with_constant

_CHECK_EVERY = 32


def perceptron(x: Tensor, y: Tensor, bias: bool, max_updates: int) -> tuple[Tensor, Tensor, Tensor]:
    """Run from w = 0 on x (trials, m, d), until a whole pass makes no update or `max_updates` are made.

    Return w in float64 with any bias last, the number of updates on each example (trials, m), and
    whether each trial converged.
    """
    if fast := routine("perceptron", x):
        return fast(x, y, bias, max_updates)
    signed, m = ((with_constant(x) if bias else x) * y[..., None]).double(), x.shape[-2]
    position = torch.arange(m, device=x.device)

    def update(state: State) -> State:
        # Each trial skips ahead to its next mistake, so a step of the batch is one update of every trial.
        wrong = matvec(state["signed"], state["weights"]) <= 0
        skipped = torch.where(wrong, (position - state["next"]) % m, m).amin(-1, keepdim=True)
        mistake, converged = (state["next"] + skipped) % m, skipped[:, 0] == m
        done = converged | (state["updates"].sum(-1) == max_updates)
        running = ~done[:, None]
        return {
            "weights": state["weights"] + rows_at(state["signed"], mistake)[:, 0] * running,
            "updates": state["updates"] + ((position == mistake) & running).long(),
            "next": mistake + 1,
            "converged": converged,
            "done": done,
        }

    updates = torch.zeros_like(signed[..., 0], dtype=torch.int64)
    state = {"signed": signed, "weights": torch.zeros_like(signed[:, 0]), "updates": updates}
    state |= {"next": updates[:, :1], "converged": updates[:, 0] > 0, "done": updates[:, 0] > 0}
    final = iterate(update, state, ["weights", "updates", "converged"], max_updates + 1, _CHECK_EVERY)
    return final["weights"], final["updates"], final["converged"]
