"""One optimiser for the stacked weights of many trials."""

import inspect
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.seeding import global_states
from pacexp.learners.factory import trainable
from pacexp.learners.steps import Steps
from pacexp.learners.together.checks import Unsuited

#: The optimisers of `torch.optim` that update each number by itself. LBFGS, Adafactor and Muon do not.
_ELEMENTWISE = (
    *("SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam"),
    *("RMSprop", "Rprop", "Adagrad", "Adadelta", "ASGD"),
)


def stacked_optimizer(steps: Steps, modules: Sequence[nn.Module], weights: Sequence[Tensor]) -> Any:
    """Return an optimiser of the stacked weights that does to each trial what its own optimiser would.

    The user's function gets each trial's own weights, since it may sort them into groups by their shapes.
    """
    if steps.optimizer is None:
        return steps.optimizer_of(weights)
    before, plans = global_states(), []
    for own in map(trainable, modules):
        optimizer, positions = steps.optimizer_of(own), {id(each): index for index, each in enumerate(own)}
        if not _is_elementwise(optimizer):
            raise Unsuited("the optimiser may mix the weights of different trials")
        groups = [
            group | {"params": [positions.get(id(weight)) for weight in group["params"]]}
            for group in optimizer.param_groups
        ]
        plans.append((type(optimizer), optimizer.defaults, groups))
    kind, defaults, groups = plans[0]
    foreign = any(None in group["params"] for group in groups)
    if foreign or before != global_states() or any(plan != plans[0] for plan in plans):
        raise Unsuited("the optimiser differs among trials, or trains weights outside the module")
    accepted = inspect.signature(kind).parameters
    return kind(
        [group | {"params": [weights[index] for index in group["params"]]} for group in groups],
        **{name: value for name, value in defaults.items() if name in accepted},
    )


def _is_elementwise(optimizer: Any) -> bool:
    """Return whether the optimiser surely updates each number by itself.

    A subclass, a hook or a replaced method might do anything, such as clip by the norm of all weights.
    """
    if not any(type(optimizer) is getattr(torch.optim, name) for name in _ELEMENTWISE):
        return False
    # Hooks are kept in ordered dicts: on the optimiser, or for all optimisers in torch's own file.
    shared = vars(inspect.getmodule(torch.optim.Optimizer)).values()
    hooked = any(isinstance(each, OrderedDict) and each for each in (*vars(optimizer).values(), *shared))
    return not hooked and not any(map(callable, vars(optimizer).values()))
