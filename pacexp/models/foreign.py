"""Running users' own modules and estimators: without side effects, and only if their outputs are scores."""

import copy
import itertools
import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.resources import slices
from pacexp._core.seeding import global_seed
from pacexp.tasks import Task

#: What a classifier's outputs can be.
SCORES, PROBABILITIES, DISTRIBUTION = "scores", "probabilities", "probabilities that sum to 1"
LOG_PROBABILITIES, NEVER_NEGATIVE = "logarithms of probabilities", "never negative"

_ROWS_AT_ONCE = 1024
_MODULE_PROBE_ROWS, _ESTIMATOR_PROBE_ROWS = 16, 128
#: The sizes of the random weights under which a module shows the range of its outputs.
_WEIGHT_SCALES = (1, 3, 10, 30) * 8
_NEAR_ZERO = 1e-3


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run foreign code one thread at a time, with torch's, NumPy's and Python's generators seeded."""
    with global_seed(seed):
        numpy_state, python_state = np.random.get_state(), random.getstate()
        np.random.seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


@contextmanager
def evaluating(module: nn.Module, seed: int = 0) -> Iterator[None]:
    """Evaluation mode. Modes, attributes, buffers and the random generators are then put back."""
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise InputError("the module has lazy layers with no weights yet; run it on one batch first")
    parts = [(part, part.training, dict(vars(part))) for part in module.modules()]
    buffers = [(part, *named) for part in module.modules() for named in part.named_buffers(recurse=False)]
    try:
        with isolated(seed), torch.no_grad():
            for part, name, buffer in buffers:
                setattr(part, name, buffer.clone())
            module.eval()
            yield
    finally:
        # A module may do more in `train` than set the flag.
        module.train(parts[0][1])
        for part, training, attributes in parts:
            vars(part).update(attributes)
            part.training = training
        for part, name, buffer in buffers:
            setattr(part, name, buffer)


def deep_copy(original: Any) -> Any:
    """A deep copy, or None where there can be none. Tensors that a module cached lose their history."""
    parts = original.modules() if isinstance(original, nn.Module) else ()
    held = [value for part in parts for value in (*vars(part).values(), *part.buffers(recurse=False))]
    cached = {id(each): each.detach().clone() for each in held if isinstance(each, Tensor) and each.grad_fn}
    try:
        return copy.deepcopy(original, cached)
    except (TypeError, RuntimeError, pickle.PicklingError):
        return None


def module_outputs(module: nn.Module, x: Tensor, seed: int = 0) -> Tensor:
    """The outputs (n, k) on the CPU of a module in evaluation mode, for inputs of any shape (n, ...)."""
    with evaluating(module, seed):
        return torch.cat([_output(module, x[part]) for part in slices(len(x), _ROWS_AT_ONCE)])


def _output(module: nn.Module, x: Tensor) -> Tensor:
    tensors = itertools.chain(module.parameters(), module.buffers())
    if (like := next((each for each in tensors if each.is_floating_point()), None)) is not None:
        # Whole numbers stay whole only for a module that may look them up.
        indexed = not x.is_floating_point() and any(
            isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules()
        )
        x = x.to(like.device, x.dtype if indexed else like.dtype)
    # The copy protects the inputs from a first layer that works in place.
    output, n = module(x.clone()), len(x)
    shape = tuple(output.shape) if isinstance(output, Tensor) else None
    if shape is not None and n == 1 and len(shape) < 2:  # `squeeze()` on a single row
        shape = (1, *shape)
    if shape is None or len(shape) > 2 or shape[:1] != (n,) or not output.is_floating_point():
        found = type(output).__name__ if shape is None else f"{output.dtype} of shape {shape}"
        raise InputError(
            f"the module must map {n} rows to float scores ({n},) or ({n}, classes), not {found}"
        )
    return output.reshape(n, -1).cpu()


def _spread(n: int, count: int) -> np.ndarray:
    """`count` positions from all over n rows."""
    return np.arange(count) * n // count


def output_kind(module: nn.Module, x: Tensor) -> str:
    """What a classifier's outputs are: `SCORES`, or the kind to which its last operation confines them.

    Scores can lie in [0, 1] by chance, so some rows of x are also run with random weights of several
    sizes. That finds a squashing however it is written.
    """
    rows, weights = x[_spread(len(x), _MODULE_PROBE_ROWS)].detach(), list(module.parameters())
    own = [weight.data for weight in weights]
    with evaluating(module):
        seen = _finite(_output(module, rows))
        try:
            for scale in _WEIGHT_SCALES:
                if _surely_scores(seen):
                    break
                for weight in filter(Tensor.is_floating_point, weights):
                    weight.data = torch.randn_like(weight) * (scale / max(1, weight.shape[1:].numel()) ** 0.5)
                # Some modules accept only some weights.
                with suppress(RuntimeError, ValueError):
                    seen = torch.cat([seen, _finite(_output(module, rows))])
        finally:
            for weight, data in zip(weights, own, strict=True):
                weight.data = data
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


def as_logits(outputs: Tensor, kind: str) -> Tensor:
    """Undo the squashing, so that a probability of ½ is the score 0."""
    limits = torch.finfo(outputs.dtype)
    if kind == PROBABILITIES:
        return outputs.clamp_min(limits.tiny).log() - (1 - outputs).clamp_min(limits.eps / 2).log()
    if kind == DISTRIBUTION:
        return outputs.clamp_min(limits.tiny).log()
    if kind == LOG_PROBABILITIES:
        return outputs - (-outputs.expm1()).clamp_min(limits.tiny).log()
    if kind == NEVER_NEGATIVE:
        raise InputError(
            "the module's single output is never negative and is no probability, so it would always predict "
            "+1; end the module in a linear layer or a sigmoid, not in ReLU, softplus or exp"
        )
    return outputs


def module_scores(output: Any, n: int, task: Task, kind: str = SCORES) -> Tensor:
    """A module's output on n points as scores. Two binary logits become their difference."""
    shape = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    allowed = {0: [(n,), (n, 1)], 2: [(n,), (n, 1), (n, 2)]}.get(task.classes, [(n, task.classes)])
    if n == 1 and isinstance(output, Tensor) and (1, *shape) in allowed:  # `squeeze()` on a single point
        return module_scores(output[None], n, task, kind)
    if shape not in allowed:
        raise InputError(
            f"on this {task.kind} task the module must map {n} points to a tensor of shape "
            f"{' or '.join(map(str, allowed))}, not {shape}"
        )
    output = as_logits(output, kind)
    if task.classes > 2 or output.ndim == 1:
        return output
    return output[:, 1] - output[:, 0] if shape == (n, 2) else output[:, 0]


def differ(first: Tensor, second: Tensor) -> bool:
    """Whether several rows differ by more than rounding, which can itself flip one unit of a sign network."""
    tolerance = max(3e-3, 8 * torch.finfo(first.dtype).eps) * first.nan_to_num(0, 0, 0).abs().max()
    return int(((first - second).abs() > tolerance).any(-1).sum()) > 1


def _mixes_rows(outputs: Callable[[np.ndarray], Tensor], rows: np.ndarray, whole: Tensor) -> bool:
    """Whether some rows' outputs change when the others are replaced. Each row keeps its place and noise."""
    for kept in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
        others = np.full_like(rows, rows[kept][0])
        others[kept] = rows[kept]
        if differ(whole[kept], outputs(others)[kept]):
            return True
    return False


def require_rowwise_module(module: nn.Module, x: Tensor) -> None:
    """Refuse a module whose output for a row of x depends on the other rows, their number or its place."""
    rows = _spread(len(x), _MODULE_PROBE_ROWS)
    whole = module_outputs(module, x[rows])
    mixes = _mixes_rows(lambda others: module_outputs(module, x[others]), rows, whole)
    # A module that draws at random gives a row other noise in another place.
    if not mixes and torch.equal(whole, module_outputs(module, x[rows], seed=1)):
        mixes = differ(whole[5:], module_outputs(module, x[rows[5:]]))
    if mixes:
        raise InputError(
            "the module's score for a row depends on the rest of the batch, even in evaluation mode, so it "
            "has no error rate of its own. Look for BatchNorm(track_running_stats=False), a mean or softmax "
            "over dim 0, or attention or a recurrent layer that takes the batch for a sequence"
        )


@torch.no_grad()
def require_deterministic(model: nn.Module, x: Tensor) -> None:
    """Refuse a model whose scores for the rows of x change from call to call, or that learns as it scores."""
    rows = x[_spread(len(x), _MODULE_PROBE_ROWS)]

    def scores(inputs: Tensor) -> Tensor:
        return model(inputs.clone()).reshape(len(rows), -1).cpu()

    def state() -> list[Tensor]:
        return [
            each.cpu().clone().nan_to_num()
            for each in (*model.parameters(), *model.buffers())
            if each.layout == torch.strided
        ]

    first, before = scores(rows), state()
    moves = differ(first, scores(rows)) or differ(first, scores(rows.flip(0)).flip(0))
    if moves or not all(map(torch.equal, before, state())):
        raise InputError(
            "the model is not deterministic: even in evaluation mode its scores or its weights change from "
            "one call to the next, so it is no one predictor to certify. Look for F.dropout without "
            "training=self.training, or for noise or running statistics in forward"
        )


def require_rowwise_estimator(estimator: Any, inputs: Any, n: int) -> None:
    """Refuse an estimator whose prediction for one of the n rows of `inputs` depends on the other rows."""
    codes: dict[Any, int] = {}

    def outputs(rows: np.ndarray) -> Tensor:
        listed = isinstance(inputs, list | tuple)
        some = [inputs[row] for row in rows] if listed else getattr(inputs, "iloc", inputs)[rows]
        with isolated(0):
            predicted = np.asarray(estimator.predict(some)).reshape(len(rows))
        if predicted.dtype.kind != "f":
            predicted = np.array([codes.setdefault(label, len(codes)) for label in predicted])
        return torch.tensor(predicted, dtype=torch.float64)[:, None]

    rows, mixes = _spread(n, _ESTIMATOR_PROBE_ROWS), False
    # Inputs that cannot be indexed cannot be tested, nor can an estimator with a generator of its own.
    with suppress(TypeError, ValueError, LookupError):
        whole = outputs(rows)
        mixes = torch.equal(whole, outputs(rows)) and _mixes_rows(outputs, rows, whole)
    if mixes:
        raise InputError(
            "the estimator's prediction for a row depends on the rest of the batch, so it has "
            "no error rate of its own. Look for a step that scales or ranks the rows it is asked about"
        )
