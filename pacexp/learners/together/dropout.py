"""Dropout for trials that run together. Each trial gets the masks that it would draw if it ran alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class _Masked(TorchFunctionMode):
    """Multiplies by `mask(input, share kept)` wherever `functional.dropout` would draw on the CPU."""

    def __init__(self, mask: Callable[[Tensor, float], Tensor]) -> None:
        super().__init__()
        self.mask = mask

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.dropout and kwargs["training"] and 0 < kwargs["p"] < 1 and args[0].is_cpu:
            mask = self.mask(args[0], 1 - kwargs["p"])
            return args[0].mul_(mask) if kwargs["inplace"] else args[0] * mask
        return func(*args, **kwargs or {})


@dataclass(frozen=True)
class Dropouts:
    """Holds a tensor like the input of each dropout in a forward pass, and the share that it keeps."""

    found: list[tuple[Tensor, float]]

    @classmethod
    def of(cls, forward: Callable[[], object]) -> "Dropouts":
        """Find the dropouts by running one trial's forward pass."""
        found = []

        def note(input: Tensor, kept: float) -> Tensor:
            found.append((ones := torch.ones_like(input), kept))
            return ones

        with _Masked(note):
            forward()
        return cls(found)

    def draw(self, generators: Sequence[torch.Generator]) -> tuple[Tensor, ...]:
        """Return each dropout's masks for one step, drawn as torch does from each trial's generator."""
        masks = []
        for like, kept in self.found:
            drawn = [torch.empty_like(like).bernoulli_(kept, generator=each) for each in generators]
            masks.append(torch.stack(drawn).div_(kept))
        return tuple(masks)

    def using(self, masks: Sequence[Tensor]) -> TorchFunctionMode:
        """Return a context in which one trial's forward pass uses these masks."""
        remaining = list(masks)
        return _Masked(lambda input, kept: remaining.pop(0))
