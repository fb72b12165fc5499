"""Count and take the rows of a user's inputs, without looking into them.

Inputs are a tensor or an array, a dict or tuple of those, a DataFrame, a sparse matrix, a list of any
objects, or the `Uncollated` items of a DataLoader. Taking rows keeps their kind and their dtype.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.memory import free_host_memory, require_room


@dataclass(frozen=True, eq=False)
class Uncollated:
    """Holds items whose batches differ in shape, as padded ones do. `collate` makes a batch's inputs."""

    items: list[Any]
    collate: Callable[[list[Any]], Any]


def is_array(inputs: Any) -> bool:
    """Return whether the inputs are one dense tensor or array of numbers."""
    return isinstance(inputs, Tensor) or (isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf")


def is_sparse(inputs: Any) -> bool:
    """Return whether the inputs are one of SciPy's sparse matrices or arrays."""
    return hasattr(inputs, "tocsr")


def as_rows(data: Any) -> Any:
    """Put data in one of the containers that this module knows. A list of numbers becomes an array."""
    if isinstance(data, Mapping):
        return {key: as_rows(value) for key, value in data.items()}
    if isinstance(data, Tensor):
        if data.layout != torch.strided:
            require_room("a dense copy of the inputs", data.numel() * data.element_size(), free_host_memory())
        return data.detach().to_dense()
    if is_sparse(data):
        return data.tocsr()
    if not isinstance(data, list | tuple) or not data:
        return data
    parts = all(isinstance(each, Tensor | np.ndarray | Mapping) for each in data)
    # A tuple of equally long parts is a model's several arguments, unless they could be its rows.
    if isinstance(data, tuple) and parts and len({count_rows(each) for each in data} - {len(data)}) == 1:
        return tuple(map(as_rows, data))
    if all(isinstance(each, Tensor) and each.shape == data[0].shape for each in data):
        return torch.stack(list(data)).detach()
    if isinstance(data[0], str):
        return list(data)
    try:
        array = np.asarray(data)
    except (TypeError, ValueError):  # The rows differ in length.
        return list(data)
    return array if is_array(array) else list(data)


def leaves(inputs: Any) -> list[Any]:
    """Return the parts of a dict or tuple, each of which has a row for each example."""
    if isinstance(inputs, Mapping | tuple):
        parts = inputs.values() if isinstance(inputs, Mapping) else inputs
        return [leaf for part in parts for leaf in leaves(part)]
    return [inputs]


def map_leaves(function: Callable[[Any], Any], inputs: Any) -> Any:
    if isinstance(inputs, Mapping):
        return {key: map_leaves(function, value) for key, value in inputs.items()}
    if type(inputs) is tuple:
        return tuple(map_leaves(function, part) for part in inputs)
    return function(inputs)


def count_rows(inputs: Any) -> int:
    def length(leaf: Any) -> int:
        if isinstance(leaf, Uncollated):
            return len(leaf.items)
        if isinstance(leaf, list):
            return len(leaf)
        if not getattr(leaf, "shape", ()):
            raise InputError(f"the inputs must hold a row for each example, and not a {type(leaf).__name__}")
        return leaf.shape[0]

    if len(lengths := set(map(length, leaves(inputs)))) != 1:
        raise InputError(f"the parts of the inputs must have one number of rows, not {sorted(lengths)}")
    return lengths.pop()


def take_rows(inputs: Any, rows: np.ndarray) -> Any:
    """Return a copy of the rows at these positions."""

    def take(leaf: Any) -> Any:
        if isinstance(leaf, Uncollated):
            return replace(leaf, items=take(leaf.items))
        if isinstance(leaf, list):
            return [leaf[row] for row in rows]
        if isinstance(leaf, Tensor):
            return leaf[torch.from_numpy(rows)]
        return leaf.iloc[rows] if hasattr(leaf, "iloc") else leaf[rows]

    return map_leaves(take, inputs)


def join_rows(parts: list[Any]) -> Any:
    """Return the rows of several inputs of one kind, one part after another."""
    first = parts[0]
    if isinstance(first, Mapping):
        return {key: join_rows([part[key] for part in parts]) for key in first}
    if isinstance(first, tuple):
        return tuple(join_rows(list(same)) for same in zip(*parts, strict=True))
    if isinstance(first, list):
        return [row for part in parts for row in part]
    return torch.cat(parts) if isinstance(first, Tensor) else np.concatenate(parts)


def as_batch(inputs: Any) -> Any:
    """Return the rows as a model is called on them."""
    return inputs.collate(inputs.items) if isinstance(inputs, Uncollated) else inputs


def as_array(values: Any) -> np.ndarray:
    """Return a tensor's or an array's numbers. NumPy lacks bfloat16, which float32 holds exactly."""
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    return values.to_numpy() if isinstance(values, pd.DataFrame | pd.Series) else np.asarray(values)
