"""Give each trial a module of its own, in which no earlier training survives."""

import warnings

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.wording import listed
from pacexp.models.foreign import deep_copy

#: Added to a weight before its layer is reset. A weight that still has it was passed over.
_MARK = 0.7311


def without_reused_weights(module: nn.Module, again: nn.Module) -> nn.Module:
    """`module`, or a copy where a second build shares its memory. Shared trainable weights are reset."""
    if not _memory(module) & _memory(again):
        return module
    if (fresh := deep_copy(module)) is None:
        raise InputError(
            f"factory: each trial needs its own {type(module).__name__}, and this one cannot be copied; "
            "give a factory that builds a new one on each call, as in lambda: MyModule(...)"
        )
    reused = {id(tensor) for tensor in (*again.parameters(), *again.buffers())}
    pairs = list(zip(fresh.cpu().modules(), module.modules(), strict=True))
    stale = {
        name: weight
        for (name, weight), original in zip(fresh.named_parameters(), module.parameters(), strict=True)
        if id(original) in reused and weight.requires_grad and not nn.parameter.is_lazy(weight)
    }
    _reset([layer for layer, original in pairs if _is_stale(original, reused)], stale)
    return fresh


def _memory(module: nn.Module) -> set[int]:
    """Where each tensor's numbers lie. A lazy, sparse or empty one stands for itself."""
    return {
        id(each)
        if nn.parameter.is_lazy(each) or each.layout != torch.strided
        else each.data_ptr() or id(each)
        for each in (*module.parameters(), *module.buffers())
    }


def _is_stale(layer: nn.Module, reused: set[int]) -> bool:
    """Whether it has reused weights that train, or no weights and reused running statistics."""
    if weights := list(layer.parameters(recurse=False)):
        return any(id(weight) in reused and weight.requires_grad for weight in weights)
    return hasattr(layer, "reset_running_stats") and any(id(each) in reused for each in layer.buffers())


@torch.no_grad()
def _reset(layers: list[nn.Module], weights: dict[str, Tensor]) -> None:
    """Reset the layers by their own methods, and then those of the weights that no method reached."""
    before = {name: weight.clone() for name, weight in weights.items()}
    for weight in weights.values():
        weight.add_(_MARK)
    for layer in layers:
        if reset := getattr(layer, "reset_parameters", None) or getattr(layer, "_reset_parameters", None):
            reset()
    redrawn = []
    for name, weight in weights.items():
        if not torch.equal(weight, before[name] + _MARK):
            continue
        # Training leaves no tensor all 0 or all 1, as gains and offsets start.
        if (before[name] == 0).all() or (before[name] == 1).all():
            weight.copy_(before[name])
        else:
            reach = (weight[0] if weight.ndim > 1 else weight).numel() ** -0.5
            weight.uniform_(-reach, reach)
            redrawn.append(name)
    if redrawn:
        warnings.warn(
            f"No reset_parameters method covers {listed(redrawn)}, so each trial resets them as nn.Linear "
            "would. To start them your own way, give a factory that builds a new module on each call.",
            stacklevel=1,
        )
