"""Tell whether a module gives scores or probabilities, and turn its outputs into scores."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.inputs import count_rows, take_rows
from pacexp._core.seeding import isolated
from pacexp.models.calling import Cast, evaluating, output_matrix
from pacexp.models.probes import MODULE_ROWS, spread_rows
from pacexp.tasks import Task

#: What a classifier's outputs can be.
SCORES, PROBABILITIES, DISTRIBUTION = "scores", "probabilities", "probabilities that sum to 1"
LOG_PROBABILITIES, NEVER_NEGATIVE = "logarithms of probabilities", "never negative"

#: The sizes of the random weights under which a module shows the range of its outputs.
_WEIGHT_SCALES = (1, 3, 10, 30) * 8
_NEAR_ZERO = 1e-3


def output_kind(module: nn.Module, inputs: Any, cast: Cast) -> str:
    """Return `SCORES`, or the kind of output to which a classifier's last operation confines it.

    Scores can lie in [0, 1] by chance, so some rows are also run with random weights of several sizes. That
    finds a final sigmoid or softmax however it is written.
    """
    rows = take_rows(inputs, spread_rows(count_rows(inputs), MODULE_ROWS))
    with isolated(0), evaluating(module):
        seen = _finite(output_matrix(module, rows, cast))
        for scale in _WEIGHT_SCALES:
            if _surely_scores(seen):
                break
            for weight in filter(Tensor.is_floating_point, module.parameters()):
                weight.data = torch.randn_like(weight) * (scale / max(1, weight.shape[1:].numel()) ** 0.5)
            # Some modules accept only some weights.
            with suppress(RuntimeError, ValueError):
                seen = torch.cat([seen, _finite(output_matrix(module, rows, cast))])
    if not len(seen) or _surely_scores(seen):
        return SCORES
    if seen.min() >= 0 and seen.max() <= 1:
        return DISTRIBUTION if seen.shape[1] > 1 and (seen.sum(-1) - 1).abs().max() < 0.02 else PROBABILITIES
    if seen.abs().min() > _NEAR_ZERO:
        return SCORES
    return NEVER_NEGATIVE if seen.min() >= 0 else LOG_PROBABILITIES


def _finite(outputs: Tensor) -> Tensor:
    return outputs[outputs.isfinite().all(-1)].double()


def _surely_scores(outputs: Tensor) -> bool:
    if not len(outputs):
        return False
    low, high = outputs.min().item(), outputs.max().item()
    # Log-softmax is among these: it shifts all of a row's scores alike.
    return low < 0 < high if outputs.shape[1] == 1 else low < 0 or high > 1


def require_threshold(kind: str) -> None:
    """Refuse the kind of output that has no threshold between the two classes."""
    if kind == NEVER_NEGATIVE:
        raise InputError(
            "the module's single output is never negative and is no probability, so it would always predict "
            "+1; end the module in a linear layer or a sigmoid, not in ReLU, softplus or exp"
        )


def as_logits(outputs: Tensor, kind: str) -> Tensor:
    """Undo the squashing, so that a probability of ½ is the score 0."""
    require_threshold(kind)
    limits = torch.finfo(outputs.dtype)
    if kind == PROBABILITIES:
        return outputs.clamp_min(limits.tiny).log() - (1 - outputs).clamp_min(limits.eps / 2).log()
    if kind == DISTRIBUTION:
        return outputs.clamp_min(limits.tiny).log()
    if kind == LOG_PROBABILITIES:
        return outputs - (-outputs.expm1()).clamp_min(limits.tiny).log()
    return outputs


def module_scores(output: Any, n: int, task: Task, kind: str = SCORES) -> Tensor:
    """Turn a module's output on n points into scores. Two binary logits become their difference."""
    shape = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    allowed = {0: [(n,), (n, 1)], 2: [(n,), (n, 1), (n, 2)]}.get(task.classes, [(n, task.classes)])
    if n == 1 and isinstance(output, Tensor) and (1, *shape) in allowed:  # `squeeze()` on a single point
        return module_scores(output[None], n, task, kind)
    if shape not in allowed:
        raise InputError(
            f"on this {task.kind} task the module must map {n} points to a tensor of shape "
            f"{' or '.join(map(str, allowed))}, not {shape}"
        )
    output = as_logits(output if output.element_size() >= 4 else output.float(), kind)
    if task.classes > 2 or output.ndim == 1:
        return output
    return output[:, 1] - output[:, 0] if shape == (n, 2) else output[:, 0]
