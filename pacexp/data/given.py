"""Read examples that are no table: arrays, lists, dicts of tensors, .npz files, and torch's data sets."""

import functools
import itertools
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, WeightedRandomSampler, default_collate

from pacexp._core.errors import InputError
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import (
    Uncollated,
    as_array,
    as_rows,
    count_rows,
    is_array,
    join_rows,
    leaves,
    take_rows,
)
from pacexp._core.seeding import isolated
from pacexp._core.wording import counted, listed
from pacexp.data.examples import Examples, read_labels
from pacexp.data.reading.files import require_room_to_unpack
from pacexp.data.reading.options import ReadOptions
from pacexp.data.reading.reader import is_path

_BATCH = 64
_REREAD = 16
#: The keys under which a dict may hold its targets.
_TARGET_KEYS = ("labels", "label", "y", "targets", "target")
#: The names of inputs and of targets in an .npz file, before or after "train" or "test".
_NPZ_NAMES = (("x", "y"), ("images", "labels"), ("inputs", "targets"), ("data", "labels"), ("x", "labels"))


def is_table(data: Any) -> bool:
    """Return whether data is a file, a DataFrame, a dict of columns, or rows that hold text."""
    if isinstance(data, Mapping):
        return all(
            (is_array(each) and each.ndim == 1) or isinstance(each, list | pd.Series)
            for each in data.values()
        )
    if isinstance(data, list) and data and isinstance(data[0], list | tuple):
        return len(set(map(len, data))) == 1
    return (
        is_path(data)
        or isinstance(data, pd.DataFrame)
        or (getattr(data, "ndim", 0) == 2 and isinstance(data, np.ndarray) and not is_array(data))
    )


def unpack(data: Any, target: Any) -> tuple[Any, Any]:
    """Separate the inputs from the targets where `data` holds both. A table is returned as it is."""
    if isinstance(data, Dataset | DataLoader):
        if target is not None:
            raise InputError(
                "a Dataset holds its own targets: leave out target, and name the learner as learner="
            )
        return _read_data_set(data, "data")
    if target is None and (names := npz_names(data, "train")):
        x, y = _read_npz(data, names)
        # A plain matrix of floats is a table, which the table reader takes.
        return (x, y) if x.ndim > 2 or x.dtype.kind != "f" or npz_names(data, "test") else (data, None)
    rows = as_rows(data)
    if isinstance(rows, Mapping):
        if is_table(rows):
            return data, target
        return _split_batch(rows) if target is None else (rows, target)
    return rows, target


def read_pair(source: Any, part: str) -> tuple[Any, Any]:
    """Return the inputs and targets of a pair, a torch data set, or an .npz file's "train" or "test"."""
    if isinstance(source, Dataset | DataLoader):
        return _read_data_set(source, part)
    if names := npz_names(source, part) or npz_names(source, ""):
        return _read_npz(source, names)
    if not isinstance(source, tuple | list) or len(source) != 2:
        raise InputError(
            f"{part} must be a pair (x, y), a torch Dataset or DataLoader, or an .npz file with the arrays "
            f"x_{part} and y_{part}, or x and y"
        )
    inputs, targets = source
    return (inputs if is_table(inputs) else as_rows(inputs)), targets


def read_unlabelled(source: Any) -> Any:
    """Return inputs, and ignore any labels beside them. A table is left for the predictor to read."""
    if isinstance(source, Dataset | DataLoader):
        return _read_data_set(source, "unlabelled", _inputs_alone)[0]
    if not _is_npz(source):
        return source if is_table(rows := as_rows(source)) else rows
    if not (names := npz_names(source, "test") or npz_names(source, "")):
        with np.load(Path(source).expanduser()) as archive:
            if len(archive.files) != 1:
                raise InputError(f"unlabelled: {source} must hold one array, and has {listed(archive.files)}")
            names = archive.files[0], archive.files[0]
    return _read_npz(source, names)[0]


def given_examples(inputs: Any, target: Any, reading: ReadOptions) -> Examples:
    """Pair inputs that are used as they are with their targets."""
    if target is None or np.ndim(target) == 0:
        raise InputError("target must hold the labels, unless data is a table that has them in a column")
    if not (rows := count_rows(inputs)):
        raise InputError("data has no rows")
    targets = read_labels(as_array(target) if is_array(target) else target, rows, reading)
    if gaps := int(targets.isna().sum()):
        raise InputError(f"target: {counted(gaps, 'label')} missing; leave those rows out first")
    return Examples(inputs, targets, [], "the array" if is_array(inputs) else "the data", [], 0)


def select_examples(examples: Examples, rows: np.ndarray) -> Examples:
    return replace(examples, features=take_rows(examples.features, rows), target=examples.target.iloc[rows])


def _is_npz(source: Any) -> bool:
    return is_path(source) and Path(source).suffix.lower() == ".npz"


def npz_names(source: Any, part: str) -> tuple[str, str] | None:
    """Return the names of a part's inputs and targets, if the source is an .npz file that has them."""
    if not _is_npz(source):
        return None
    if not zipfile.is_zipfile(path := Path(source).expanduser()):
        raise InputError(f"{path} is not an .npz file" if path.exists() else f"there is no file {path}")
    with np.load(path) as archive:
        names = {re.sub(r"[^a-z]", "", name.lower()): name for name in archive.files}
    for x, y in _NPZ_NAMES:
        for pair in ((x + part, y + part), (part + x, part + y)):
            if set(pair) <= names.keys():
                return names[pair[0]], names[pair[1]]
    return npz_names(source, "") if part == "train" else None


def _read_npz(source: Any, names: tuple[str, str]) -> tuple[np.ndarray, np.ndarray]:
    require_room_to_unpack(path := Path(source).expanduser())
    with np.load(path, allow_pickle=False) as archive:
        try:
            return archive[names[0]], archive[names[1]]
        except (ValueError, MemoryError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} cannot be read: {error}") from error


def _split_batch(batch: Any) -> tuple[Any, Any]:
    """Return a batch's inputs and targets. The targets come last, or under one of the usual keys."""
    if isinstance(batch, Mapping):
        if (key := next((each for each in _TARGET_KEYS if each in batch), None)) is None:
            raise InputError(
                f"a dict of inputs needs its targets under one of the keys {listed(_TARGET_KEYS)}"
            )
        return as_rows({name: value for name, value in batch.items() if name != key}), batch[key]
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise InputError("each example of a data set must be a pair of an input and a target, or a dict")
    *inputs, targets = batch
    if len(inputs) == 1:
        return as_rows(inputs[0]), targets
    return tuple(map(as_rows, inputs)), targets


def _inputs_alone(batch: Any) -> tuple[Any, Any]:
    """Return the inputs of a batch that may have no targets, with zeros in place of the targets."""
    if isinstance(batch, Mapping):
        inputs = as_rows({name: value for name, value in batch.items() if name not in _TARGET_KEYS})
    elif isinstance(batch, list | tuple) and not isinstance(batch[0], str):
        inputs = as_rows(batch[0])
    else:
        inputs = as_rows(batch)
    return inputs, np.zeros(count_rows(inputs))


_Splitter = Callable[[Any], tuple[Any, Any]]


def _collated_inputs(split: _Splitter, collate: Callable[[list[Any]], Any], items: list[Any]) -> Any:
    return split(collate(items))[0]


def _read_data_set(source: Any, part: str, split: _Splitter = _split_batch) -> tuple[Any, Any]:
    """Read every example once, in the data set's order, however a loader shuffles and batches them."""
    loader = source if isinstance(source, DataLoader) else DataLoader(source, _BATCH)
    data_set: Any = loader.dataset
    if loader.batch_sampler is None:
        raise InputError(
            f"{part}: this DataLoader has batch_size=None; give one that makes the batches itself"
        )
    collate, size = loader.collate_fn or default_collate, loader.batch_size or _BATCH
    rows = None if isinstance(data_set, IterableDataset) else _rows_of(loader, part)
    with isolated(0):
        items = list(data_set) if rows is None else [data_set[row] for row in rows]
        if not items:
            raise InputError(f"{part} has no rows")
        try:
            batches = [split(collate(items[start : start + size])) for start in range(0, len(items), size)]
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"{part}: its examples cannot be batched. Images need a transform such as ToTensor, and rows "
                f"of different lengths a DataLoader with a collate_fn: {error}"
            ) from error
    collate_inputs = functools.partial(_collated_inputs, split, collate)
    if rows is not None:
        _require_repeatable(data_set, rows[:_REREAD], Uncollated(items[:_REREAD], collate_inputs), part)
    parts, targets = zip(*batches, strict=True)
    shapes = {tuple(getattr(leaf, "shape", (0,))[1:] for leaf in leaves(inputs)) for inputs in parts}
    y = np.concatenate([as_array(each) for each in targets])
    if len(shapes) == 1:
        return join_rows(list(parts)), y
    one_by_one = np.concatenate([as_array(split(collate([each]))[1]) for each in items[: 4 * size]])
    if not np.array_equal(y[: 4 * size], one_by_one):
        raise InputError(
            f"{part}: its collate_fn reorders the rows of a padded batch; give one that keeps their order"
        )
    return Uncollated(items, collate_inputs), y


def _require_repeatable(data_set: Any, rows: list[Any], first_reading: Uncollated, part: str) -> None:
    """Read these rows again under another seed, and refuse the data set if their inputs change."""
    with isolated(1):
        again = fingerprints(replace(first_reading, items=[data_set[row] for row in rows]))
    with isolated(2):
        first = fingerprints(first_reading)
    if not np.array_equal(first, again):
        raise InputError(
            f"{part} gives other inputs each time that it is read. A guarantee is for plain examples: "
            "leave out its random transforms, and give them to the learner as augment="
        )


def _rows_of(loader: Any, part: str) -> list[Any]:
    """Return the rows that a loader draws, which must be all of its data set or one fixed subset."""
    sampler = getattr(loader.batch_sampler, "sampler", None)
    passes = []
    for seed in (0, 1):
        with isolated(seed):
            # A loader's own sampler also gives the rows that drop_last would cut.
            drawn = list(itertools.chain.from_iterable(loader.batch_sampler) if sampler is None else sampler)
        passes.append(sorted(row.item() if isinstance(row, torch.Tensor) else row for row in drawn))
    rows = sorted(set(passes[0]))
    covers = hasattr(loader.dataset, "__len__") and len(rows) == len(loader.dataset)
    if not covers and (isinstance(sampler, WeightedRandomSampler) or not rows == passes[0] == passes[1]):
        raise InputError(
            f"{part}: this DataLoader's sampler does not draw each example once, so its rows are no sample "
            "of your data; give its .dataset, or a loader without the sampler"
        )
    return rows
