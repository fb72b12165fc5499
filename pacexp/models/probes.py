"""Probe a user's model on a few rows, to learn whether it is random or mixes the rows of a batch."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.inputs import as_batch, count_rows, take_rows
from pacexp._core.seeding import global_states, isolated
from pacexp.models.calling import Cast, evaluating, output_matrix

MODULE_ROWS, _ESTIMATOR_ROWS = 16, 128
#: How often a model is called again, to learn whether a generator of its own changes its outputs.
_REPEATS = 12
_GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)

#: Gives the outputs (n, k) for the rows at some positions.
_Outputs = Callable[[np.ndarray], Tensor]


def spread_rows(n: int, count: int) -> np.ndarray:
    """Return `count` positions from all over n rows."""
    return np.arange(count) * n // count


def differ(first: Tensor, second: Tensor) -> bool:
    """Return whether several rows differ by more than rounding, which can flip one unit of a sign network."""
    tolerance = max(3e-3, 8 * torch.finfo(first.dtype).eps) * first.nan_to_num(0, 0, 0).abs().max()
    return int(((first - second).abs() > tolerance).any(-1).sum()) > 1


def _seeded(outputs: _Outputs, rows: np.ndarray) -> Tensor:
    with isolated(0):
        return outputs(rows)


def _is_random(outputs: _Outputs, rows: np.ndarray) -> bool:
    """A model is random if it draws from a global generator, or if one of its own changes its outputs."""
    with isolated(0):
        states, first = global_states(), outputs(rows)
        return states != global_states() or any(differ(first, outputs(rows)) for _ in range(_REPEATS))


def _mixes_rows(outputs: _Outputs, rows: np.ndarray) -> bool:
    """Return whether some outputs change when the other rows are replaced. Each keeps its place and noise."""
    whole = _seeded(outputs, rows)
    for kept in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
        others = np.full_like(rows, rows[kept][0])
        others[kept] = rows[kept]
        if differ(whole[kept], _seeded(outputs, others)[kept]):
            # With a generator of its own, a model differs from call to call whatever the rows are.
            return not differ(whole, _seeded(outputs, rows))
    return False


def probe_module(module: nn.Module, inputs: Any, cast: Cast) -> bool:
    """Return whether the module draws at random. Refuse it if a row's output depends on the other rows."""

    def outputs(rows: np.ndarray) -> Tensor:
        return output_matrix(module, take_rows(inputs, rows), cast)

    rows = spread_rows(count_rows(inputs), MODULE_ROWS)
    with evaluating(module):
        if any(isinstance(each, _GENERATORS) for part in module.modules() for each in vars(part).values()):
            return True
        draws, mixes = _is_random(outputs, rows), _mixes_rows(outputs, rows)
        if not (draws or mixes):
            # A row's output may also depend on its place in the batch, or on the batch's size.
            mixes = differ(outputs(rows)[5:], outputs(rows[5:]))
    if mixes:
        raise InputError(
            "the module's score for a row depends on the rest of the batch, even in evaluation mode, so it "
            "has no error rate of its own. Look for BatchNorm(track_running_stats=False), a mean or softmax "
            "over dim 0, padding that is not masked, or a layer that takes the batch for a sequence"
        )
    return draws


def probe_estimator(predict: Callable[[Any], Any], inputs: Any) -> bool:
    """Return whether `predict` draws at random. Refuse it if a row's prediction depends on the other rows."""
    codes: dict[Any, int] = {}

    def outputs(rows: np.ndarray) -> Tensor:
        predicted = np.asarray(predict(as_batch(take_rows(inputs, rows)))).reshape(len(rows), -1)
        if predicted.dtype.kind != "f":
            predicted = np.array([[codes.setdefault(label, len(codes))] for label in predicted[:, 0]])
        return torch.tensor(predicted, dtype=torch.float64)

    rows = spread_rows(count_rows(inputs), _ESTIMATOR_ROWS)
    if _is_random(outputs, rows):
        return True
    if _mixes_rows(outputs, rows):
        raise InputError(
            "the estimator's prediction for a row depends on the rest of the batch, so it has "
            "no error rate of its own. Look for a step that scales or ranks the rows it is asked about"
        )
    return False


@torch.no_grad()
def require_deterministic(model: nn.Module, x: Tensor) -> None:
    """Refuse a model whose scores for the rows of x change from call to call, or that learns as it scores."""
    rows = x[spread_rows(len(x), MODULE_ROWS)]

    def scores(inputs: Tensor) -> Tensor:
        return model(inputs.clone()).reshape(len(rows), -1).cpu()

    def state() -> list[Tensor]:
        tensors = (*model.parameters(), *model.buffers())
        return [each.cpu().clone().nan_to_num() for each in tensors if each.layout == torch.strided]

    first, before = scores(rows), state()
    moves = differ(first, scores(rows)) or differ(first, scores(rows.flip(0)).flip(0))
    if moves or not all(map(torch.equal, before, state())):
        raise InputError(
            "the model is not deterministic: even in evaluation mode its scores or its weights change from "
            "one call to the next, so it is no one predictor to certify. Look for F.dropout without "
            "training=self.training, or for noise or running statistics in forward"
        )
