"""Iterate many independent problems at once, retiring each when it is done."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

State = dict[str, Tensor]


def where(mask: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    """Choose between two tensors trial by trial; `mask` is (trials,)."""
    return torch.where(mask.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, otherwise)


def iterate(
    step: Callable[[State], State], state: State, results: Sequence[str], max_steps: int, check_every: int
) -> State:
    """Apply `step`, which returns the entries it changes, until each trial's `done` is set.

    Every entry has a leading trial axis. A trial's `results` freeze once it is done, so they do not
    depend on its neighbours. The host is consulted only every `check_every` steps.
    """
    names = [*results, "done"]
    running = torch.arange(len(state["done"]), device=state["done"].device)
    final = {name: state[name] for name in names}
    for count in range(1, max_steps + 1):
        changed = step(state)
        state = state | changed | {name: where(state["done"], state[name], changed[name]) for name in names}
        if count % check_every and count < max_steps:
            continue
        final = {name: final[name].index_copy(0, running, state[name]) for name in names}
        remaining = (~state["done"]).nonzero().squeeze(-1)
        if not len(remaining):
            break
        if len(remaining) < len(running):
            running = running.index_select(0, remaining)
            state = {name: value.index_select(0, remaining) for name, value in state.items()}
    return final
