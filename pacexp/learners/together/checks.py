"""The checks that decide whether trials may be trained together."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Unsuited(RuntimeError):
    """These trials cannot be trained together."""


def agree(found: Sequence[Tensor | None], expected: Sequence[Tensor | None], share: float = 0.01) -> bool:
    """Return whether two lists of tensors differ by at most this share of the expected ones' norm.

    The default suits gradients, in which rounding can switch a ReLU unit on or off for one example.
    """
    if [getattr(each, "shape", None) for each in found] != [
        getattr(each, "shape", None) for each in expected
    ]:
        return False
    first, second = (
        torch.cat([each.detach().to_dense().flatten() for each in side if each is not None])
        for side in (found, expected)
    )
    return bool(torch.dist(first, second) <= share * second.norm())


def settings_of(module: nn.Module) -> list[Any]:
    """List the layers' types and plain attributes. An array is listed as an object that equals nothing."""
    found: list[Any] = []
    for layer in module.modules():
        found.append(type(layer).__name__)
        for name, value in vars(layer).items():
            if name in ("_parameters", "_buffers", "_modules") or (type(value) is OrderedDict and not value):
                continue
            items = value.values() if isinstance(value, dict) else value
            for item in items if isinstance(value, list | tuple | dict) else [value]:
                if isinstance(item, int | float | str):
                    found.append(item)
                elif hasattr(item, "__array__"):
                    found.append(object())
    return found


def differ_only_in_tensors(modules: Sequence[nn.Module]) -> bool:
    """Under vmap, every trial sees the first trial's attributes, and no hook on a weight runs."""
    first = settings_of(modules[0])
    hooked = any(each._backward_hooks or each._post_accumulate_grad_hooks for each in modules[0].parameters())
    return not hooked and all(settings_of(module) == first for module in modules[1:])
