"""Iterate many independent problems at once, retiring each when it is done."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from pacexp.backends.table import tuning

#: A solver's variables by name, each with a leading trial axis. `done` marks the finished trials.
State = dict[str, Tensor]


def where(mask: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    """Choose between two tensors trial by trial; `mask` is (trials,)."""
    return torch.where(mask.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, otherwise)


def rows_at(x: Tensor, chosen: Tensor) -> Tensor:
    """Return the rows `chosen` (trials, n) of x (trials, m, d), faster than `gather` does."""
    flat = chosen + x.shape[1] * torch.arange(len(x), device=x.device)[:, None]
    return x.flatten(0, 1).index_select(0, flat.flatten()).view(*chosen.shape, -1)


def snapshots(
    step: Callable[[State], State],
    state: State,
    results: Sequence[str],
    stops: Sequence[int],
    check_every: int,
) -> Iterator[State]:
    """Apply `step` again and again, and yield the `results` after each of the rising `stops`.

    `step` returns the entries that it changes, and `done` among them. A trial's `results` freeze once it
    is done, so they do not depend on the other trials. Reading `done` makes the host wait for a GPU, so
    finished trials are dropped from the batch only every `check_every` steps.
    """
    names = [*results, "done"]
    running = torch.arange(len(state["done"]), device=state["done"].device)
    final, count = {name: state[name] for name in names}, 0
    for stop in stops:
        while count < stop and len(running):
            count, changed = count + 1, step(state)
            kept = {name: where(state["done"], state[name], changed[name]) for name in names}
            state = state | changed | kept
            if count % check_every and count < stop:
                continue
            remaining = (~state["done"]).nonzero().squeeze(-1)
            # On a GPU, dropping a few trials costs more launches than carrying them.
            most = min(len(running) - 1, int(len(running) * tuning(running).running_share))
            if len(remaining) > most and count < stop:
                continue
            final = {name: final[name].index_copy(0, running, state[name]) for name in names}
            if not len(remaining):
                running = remaining
            elif len(remaining) <= most:
                running = running.index_select(0, remaining)
                state = {name: value.index_select(0, remaining) for name, value in state.items()}
        yield final


def iterate(
    step: Callable[[State], State], state: State, results: Sequence[str], max_steps: int, check_every: int
) -> State:
    """Return the `results` once every trial is done, or after `max_steps`."""
    return next(snapshots(step, state, results, [max_steps], check_every))
