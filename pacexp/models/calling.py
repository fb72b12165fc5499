"""Call a user's module on the inputs as they were given, and leave it exactly as it was."""

import copy
import enum
import inspect
import itertools
import math
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.inputs import as_batch, count_rows, is_array, is_sparse, leaves, map_leaves, take_rows
from pacexp._core.wording import listed
from pacexp.models.base import empty_tables
from pacexp.tasks import as_tensor

_ROWS_AT_ONCE = 1024
#: Large inputs, such as images, are scored in batches of this many numbers. A token counts as a thousand.
_NUMBERS_AT_ONCE, _NUMBERS_PER_TOKEN = 2**22, 1024
#: What a module raises on inputs of the wrong dtype or shape.
CALL_FAILURES = (RuntimeError, ValueError, TypeError, IndexError, AssertionError)


class Cast(enum.Enum):
    """The changes of dtype that are tried, in this order, until a module accepts its inputs."""

    NONE = "the inputs as they are"
    FLOATS = "floats in the dtype of the weights"
    INDICES = "whole numbers as int64, which a lookup table needs"
    ALL = "all numbers in the dtype of the weights"


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch to evaluation mode, with no gradients and no autocast, and then put everything back.

    A module may change its weights as it switches modes or scores, so they are compared with a backup.
    """
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise InputError("the module has lazy layers with no weights yet; run it on one batch first")
    parts = [(part, part.training, dict(vars(part))) for part in module.modules()]
    tensors = [
        (part, name, tensor, tensor.data, tensor.detach().to("cpu", copy=True))
        for part in module.modules()
        for name, tensor in (*part.named_parameters(recurse=False), *part.named_buffers(recurse=False))
    ]
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            try:
                module.eval()
            except NotImplementedError:  # An exported program's mode is fixed.
                for part, *_ in parts:
                    part.training = False
            yield
    finally:
        for part, training, attributes in parts:
            vars(part).update(attributes)
            part.training = training
        for part, name, tensor, data, backup in tensors:
            if getattr(part, name) is not tensor:
                setattr(part, name, tensor)
            if data.layout == torch.strided and not torch.equal(data.cpu(), backup):
                data.copy_(backup)
            tensor.data = data


def deep_copy(original: Any) -> Any:
    """Return a deep copy, or None if there can be none. Tensors that a module cached lose their history."""
    parts = original.modules() if isinstance(original, nn.Module) else ()
    held = [value for part in parts for value in (*vars(part).values(), *part.buffers(recurse=False))]
    cached = {id(each): each.detach().clone() for each in held if isinstance(each, Tensor) and each.grad_fn}
    try:
        return copy.deepcopy(original, cached | empty_tables(original))
    except (TypeError, RuntimeError, pickle.PicklingError):
        return None


class RoundingError(InputError):
    """A cast that a module needs would change its whole numbers."""


def _dtype_under(cast: Cast, x: Tensor, weight: Tensor | None) -> torch.dtype:
    if cast is Cast.INDICES and x.dtype != torch.bool and bool((x.long() == x).all()):
        return torch.int64
    if cast is Cast.NONE or (cast is not Cast.ALL and not x.is_floating_point()):
        return x.dtype
    if weight is not None:
        return weight.dtype
    return x.dtype if x.is_floating_point() else torch.get_default_dtype()


def _cast(x: Tensor, cast: Cast, weight: Tensor | None) -> Tensor:
    """Return a copy, which protects the inputs from a first layer that works in place."""
    device = x.device if weight is None else weight.device
    dtype = _dtype_under(cast, x, weight)
    converted = x.to(device, dtype, copy=True)
    rounds = converted.is_floating_point() and not x.is_floating_point() and x.dtype != torch.bool
    if rounds and x.element_size() > 1 and not torch.equal(converted.to(x.device, x.dtype), x):
        raise RoundingError(
            f"the module fails on {x.dtype} inputs, and its own {dtype} would round some of those whole "
            "numbers. If that does no harm, convert them yourself"
        )
    return converted


def _as_tensors(leaf: Any) -> Any:
    if isinstance(leaf, pd.DataFrame):
        if text := [name for name, column in leaf.items() if not pd.api.types.is_numeric_dtype(column)]:
            raise InputError(
                f"a module needs numbers, but {listed(text)} hold text; encode them as in training"
            )
        whole = all(
            pd.api.types.is_integer_dtype(column) and not column.hasnans for _, column in leaf.items()
        )
        leaf = leaf.to_numpy(np.int64) if whole else leaf.to_numpy(np.float64, na_value=np.nan)
    return as_tensor("x", leaf) if is_array(leaf) or is_sparse(leaf) else leaf


def _arguments(module: nn.Module, inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the module's arguments: a tuple gives several, and a dict the keywords that it takes."""
    if not isinstance(inputs, Mapping):
        arguments = inputs if isinstance(inputs, tuple) else (inputs,)
        return arguments, {}
    parameters = inspect.signature(module.forward).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return (), dict(inputs)
    if keywords := {key: value for key, value in inputs.items() if key in parameters}:
        return (), keywords
    argument = inputs if len(inputs) > 1 else next(iter(inputs.values()))
    return (argument,), {}


def logits_of(output: Any) -> Any:
    """Return the scores in what a module returned, which for Hugging Face's models is an object."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, Mapping) and "logits" in output:
        return output["logits"]
    if isinstance(output, tuple | list) and len(output) == 1:
        return output[0]
    return getattr(output, "logits", output)


def cast_inputs(module: nn.Module, inputs: Any, cast: Cast) -> Any:
    """Return a copy of one batch, with its numbers as tensors on the module's device."""
    tensors = itertools.chain(module.parameters(), module.buffers())
    weight = next((each for each in tensors if each.is_floating_point()), None)
    if isinstance(inputs, Tensor):
        return _cast(inputs, cast, weight)

    def prepared(leaf: Any) -> Any:
        return _cast(tensor, cast, weight) if isinstance(tensor := _as_tensors(leaf), Tensor) else tensor

    return map_leaves(prepared, as_batch(inputs))


def call_module(module: nn.Module, inputs: Any, cast: Cast) -> Any:
    """Return the module's raw scores for one batch."""
    arguments, keywords = _arguments(module, cast_inputs(module, inputs, cast))
    return logits_of(module(*arguments, **keywords))


def find_cast(module: nn.Module, inputs: Any) -> tuple[Cast, Any]:
    """Return the first cast under which the module accepts the inputs, and its scores."""
    errors = []
    for cast in Cast:
        try:
            return cast, call_module(module, inputs, cast)
        except RoundingError:
            raise
        except CALL_FAILURES as error:
            errors.append(error)
    # The last attempt had the right dtype if any had, so its complaint is about something else.
    raise errors[-1 if all(is_array(leaf) for leaf in leaves(inputs)) else 0]


def require_cast(module: nn.Module, inputs: Any, name: str = "the module") -> Cast:
    """Return the first cast under which the module accepts the inputs, or refuse it under this name."""
    try:
        return find_cast(module, inputs)[0]
    except InputError:
        raise
    except CALL_FAILURES as error:
        raise InputError(f"{name} fails on {describe_inputs(inputs)}: {error}") from error


def describe_inputs(inputs: Any) -> str:
    if is_array(inputs):
        return f"inputs of shape ({', '.join(map(str, ['n', *inputs.shape[1:]]))})"
    batch = as_batch(inputs)
    return f"inputs with the keys {listed(batch)}" if isinstance(batch, dict) else f"a {type(batch).__name__}"


def batches(inputs: Any, by_row: bool = False) -> Iterator[Any]:
    """Yield the inputs in batches of nearly equal size, or one row at a time."""
    rows, size = count_rows(inputs), 0
    for leaf in leaves(as_batch(take_rows(inputs, np.arange(1)))):
        tokens = is_array(leaf) and str(leaf.dtype).endswith(("int32", "int64"))
        numbers = math.prod(leaf.shape) if hasattr(leaf, "shape") else 64 * _NUMBERS_PER_TOKEN
        size += numbers * (_NUMBERS_PER_TOKEN if tokens else 1)
    at_once = 1 if by_row else min(_ROWS_AT_ONCE, max(4, _NUMBERS_AT_ONCE // max(1, size)))
    for part in np.array_split(np.arange(rows), math.ceil(rows / at_once)):
        yield take_rows(inputs, part)


def output_matrix(module: nn.Module, inputs: Any, cast: Cast) -> Tensor:
    """Return the outputs (n, k) for one batch, on the CPU."""
    output, n = call_module(module, inputs, cast), count_rows(inputs)
    shape = tuple(output.shape) if isinstance(output, Tensor) else None
    if shape is not None and n == 1 and len(shape) < 2:  # `squeeze()` on a single row
        shape = (1, *shape)
    if shape is None or len(shape) > 2 or shape[:1] != (n,) or not output.is_floating_point():
        found = type(output).__name__ if shape is None else f"{output.dtype} of shape {shape}"
        raise InputError(
            f"the module must map {n} rows to float scores ({n},) or ({n}, classes), not {found}"
        )
    return output.reshape(n, -1).cpu()
