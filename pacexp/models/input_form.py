"""How the float rows that the engine holds stand for a user's own inputs and labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.inputs import count_rows, is_array, take_rows
from pacexp.tasks import as_tensor


@dataclass(frozen=True, eq=False)
class InputForm:
    """Turns flat float rows back into the inputs that a user gave, for the user's own code.

    An array is flattened into floats that hold it exactly, and gets its `shape` and `dtype` back. Any other
    inputs are `numbered`: pacexp keeps them in `sources`, and each flat row is one position in those.
    `labels` holds the user's label for each class, where those are known.

    >>> form, flat = InputForm.of(["good", "bad", "dull"])
    >>> flat.shape, form.restore(flat[[2, 0]])
    (torch.Size([3, 1]), ['dull', 'good'])
    """

    #: The shape of one input, if it has several axes.
    shape: tuple[int, ...] = ()
    dtype: torch.dtype | None = None
    labels: tuple[Any, ...] = ()
    numbered: bool = False
    sources: tuple[Any, ...] = ()
    #: Whether an array was NumPy's, and not a tensor.
    numpy: bool = False

    @classmethod
    def of(cls, inputs: Any, labels: tuple[Any, ...] = ()) -> tuple["InputForm", Tensor]:
        """Return the form of the inputs, and their flat rows."""
        if not is_array(inputs):
            positions = torch.arange(count_rows(inputs), dtype=torch.float64)
            return cls(labels=labels, numbered=True, sources=(inputs,)), positions[:, None]
        x = as_tensor("x", inputs, borrowed=True).cpu()
        shape, numpy = tuple(x.shape[1:]) if x.ndim > 2 else (), not isinstance(inputs, Tensor)
        return cls(shape, x.dtype, labels, numpy=numpy), exact_floats(x).reshape(len(x), -1)

    def restore(self, flat: Tensor) -> Any:
        """Return the inputs for which the flat rows (n, d) stand."""
        if self.numbered:
            positions = flat[:, 0].cpu().numpy().astype(np.int64)
            # One batch never mixes the sources, which are a pool's training and test rows.
            for source in self.sources:
                if positions[0] < count_rows(source):
                    return take_rows(source, positions)
                positions = positions - count_rows(source)
        inputs = flat.reshape(len(flat), *(self.shape or (-1,)))
        if self.dtype in (None, inputs.dtype):
            return inputs
        typed = inputs.to(self.dtype)
        # Fractions cannot have come from whole numbers, so they are new inputs, which stay as they are.
        return typed if typed.is_floating_point() or bool((typed == inputs).all()) else inputs

    def holds_positions(self, x: Any) -> bool:
        """Return whether x is flat rows of a numbered form, as opposed to new inputs."""
        flat = isinstance(x, Tensor) and x.dtype == torch.float64 and x.shape[-1:] == (1,)
        return flat and bool(self.sources)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


#: The form of samples that pacexp's own distributions draw.
FLAT = InputForm()


def exact_floats(x: Tensor) -> Tensor:
    """Return the numbers in the narrower of float32 and float64 that holds every one of them."""
    if x.dtype == torch.int64 and x.numel() and max(int(x.max()), -int(x.min())) > 2**53:
        raise InputError("x holds whole numbers beyond 2⁵³, which float64 would round; renumber them")
    return x.float() if x.element_size() < 4 or x.dtype == torch.float32 else x.double()
