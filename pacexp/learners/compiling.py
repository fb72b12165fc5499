"""Compile the function that gives a group of trials its gradients, and check the result before it is used."""

import copy
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pacexp._core.inputs import leaves

#: Takes the weights and buffers by name, the inputs and the labels. It updates the buffers in place.
Gradients = Callable[[dict[str, Tensor], Any, Tensor], Sequence[Tensor | None]]

#: The compiled form of each traced step, which a job's later chunks reuse; None where compiling failed.
_COMPILED: dict[Any, Gradients | None] = {}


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


def compiled(gradients: Gradients, state: dict[str, Tensor], inputs: Any, labels: Tensor) -> Gradients:
    """Return a compiled `gradients` for arguments of these shapes, or itself if there is no sound one.

    The caller holds `isolated`, since compiling saves and restores the global generators.
    """
    # This import takes seconds.
    from torch.fx.experimental.proxy_tensor import make_fx

    def results(function: Gradients) -> tuple[Sequence[Tensor | None], list[Tensor]]:
        scratch = copy.deepcopy(state)
        return function(scratch, inputs, labels), list(scratch.values())

    key = None
    try:
        with warnings.catch_warnings(action="ignore"):
            # A trace names every operation and constant, so equal traces may share their compiled form.
            trace = make_fx(lambda *arguments: gradients(*arguments))(copy.deepcopy(state), inputs, labels)
            shapes = [(each.shape, each.dtype, each.device) for each in leaves((state, inputs, labels))]
            key = repr(
                (trace.code, list(state), shapes, [each.tolist() for each in trace.state_dict().values()])
            )
            if key not in _COMPILED:
                options: Any = {"compile_threads": 1}  # Its pool of processes would outlast the run.
                _COMPILED[key] = torch.compile(trace, fullgraph=True, dynamic=False, options=options)
            function = _COMPILED[key]
            if function is not None and all(map(agree, results(function), results(gradients))):
                return function
    except Exception:  # A missing compiler, an unsupported operation and a full disk each raise their own.
        _COMPILED[key] = None
    return gradients
