"""The refusal to train trials together, and the comparison on which most refusals rest."""

from collections.abc import Sequence

import torch
from torch import Tensor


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
    # An attention mask holds infinities, whose difference would be NaN.
    first, second = (each.double().nan_to_num(1, 2, -2) for each in (first, second))
    return bool(torch.dist(first, second) <= share * second.norm())
