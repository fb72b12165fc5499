"""Record the operations that give a group of trials its gradients, and replay them at every step.

A replay skips the module's Python, `vmap` and autograd, which cost more than a small module's arithmetic.
It can also swap an operation for a faster one, and be compiled. It is checked before it is used.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, fx

from pacexp.learners.together.checks import agree
from pacexp.learners.together.formulas import LayerFormulas
from pacexp.learners.together.recording import Recording

#: Takes the weights, buffers and batch, and returns gradients. It updates the buffers in place.
Step = Callable[..., Sequence[Tensor | None]]

#: The compiled form of each recording, which a job's later chunks reuse; None where compiling failed.
_COMPILED: dict[str, Step | None] = {}


def fastest(step: Step, arguments: Sequence[Tensor], compile: bool) -> Step:
    """Return the fastest form of `step` that agrees with it, for contiguous arguments of these shapes.

    The caller holds `isolated`, since recording and compiling both change torch's global state.
    """

    def results(function: Step) -> list[Sequence[Tensor | None]]:
        """Return the gradients, and then each argument as the function left it."""
        scratch = [each.clone() for each in arguments]
        return [function(*scratch), *([each] for each in scratch)]

    def is_sound(function: Step) -> bool:
        return all(map(agree, results(function), expected))

    expected, best = results(step), step
    # A missing compiler, an unsupported operation and a full disk each raise their own error.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        # The check uses other numbers than the recording, so it fails if any were taken for constants.
        other = [each.flip(0) * 0.5 if each.is_floating_point() else each.flip(0) for each in arguments]
        with LayerFormulas():
            recording = Recording(step, other)
        if is_sound(replay := recording.for_replay()):
            best = replay
            if compile and (compiled := _compiled(recording.for_compiler(), arguments, is_sound)) is not None:
                best = compiled
    return best


def _compiled(
    graph: fx.GraphModule, arguments: Sequence[Tensor], is_sound: Callable[[Step], bool]
) -> Step | None:
    """Return the graph's compiled form if it passes the check. A graph that fails is not tried again."""
    # A recording names every operation and constant, so equal ones may share their compiled form.
    shapes = [(each.shape, each.dtype, each.device) for each in arguments]
    key = repr((graph.code, shapes, [each.tolist() for each in graph.buffers()]))
    if key not in _COMPILED:
        options: Any = {"compile_threads": 1}  # Its pool of processes would outlast the run.
        _COMPILED[key] = torch.compile(graph, fullgraph=True, dynamic=False, options=options)
    function, _COMPILED[key] = _COMPILED[key], None
    if function is not None and is_sound(function):
        _COMPILED[key] = function
    return _COMPILED[key]
