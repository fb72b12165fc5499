"""Record the operations that give a group of trials its gradients, and replay them at every step.

A replay skips the module's Python, `vmap` and autograd, which cost more than a small module's arithmetic.
It can also swap an operation for a faster one, and be compiled. It is checked before it is used.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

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

    def results(function: Step) -> tuple[Sequence[Tensor | None], list[Tensor]]:
        scratch = [each.clone() for each in arguments]
        return function(*scratch), scratch

    expected, best, key = results(step), step, ""
    try:
        with warnings.catch_warnings(action="ignore"):
            # On other numbers than those of the check, which then shows any that were taken for constants.
            other = [each.flip(0) * 0.5 if each.is_floating_point() else each.flip(0) for each in arguments]
            with LayerFormulas():
                recording = Recording(step, other)
            if not all(map(agree, results(replay := recording.for_replay()), expected)):
                return step
            best = replay
            if compile:
                graph = recording.for_compiler()
                # A recording names every operation and constant, so equal ones may share their compiled form.
                shapes = [(each.shape, each.dtype, each.device) for each in arguments]
                key = repr((graph.code, shapes, [each.tolist() for each in graph.buffers()]))
                if key not in _COMPILED:
                    options: Any = {"compile_threads": 1}  # Its pool of processes would outlast the run.
                    _COMPILED[key] = torch.compile(graph, fullgraph=True, dynamic=False, options=options)
                compiled = _COMPILED[key]
                if compiled is not None and all(map(agree, results(compiled), expected)):
                    best = compiled
    except Exception:  # A missing compiler, an unsupported operation and a full disk each raise their own.
        _COMPILED[key] = None
    return best
