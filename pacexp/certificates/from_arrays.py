"""Inputs of any shape, such as images, as `certify`'s examples. They are used as they are."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch.utils.data import DataLoader, Dataset

from pacexp._core.errors import InputError
from pacexp.certificates.from_examples import Prepared, Split
from pacexp.data.arrays import as_arrays, as_floats, fingerprints, npz_parts
from pacexp.data.examples import Examples, Labels, read_labels
from pacexp.data.predictor import Predictor
from pacexp.data.preprocessing import Preprocessing
from pacexp.data.reading.options import ReadOptions
from pacexp.data.reading.reader import is_path
from pacexp.models.base import Model


def unpacked(
    data: Any, target: Any, test: Any = None, reading: ReadOptions | None = None
) -> tuple[Any, Any, Any]:
    """A torch data set, or an .npz file of images, as arrays; that file's test part serves as `test`."""
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        test = as_arrays(test, "test")
    if isinstance(data, Dataset | DataLoader):
        if target is not None:
            raise InputError(
                "a Dataset holds its own targets: leave out target, and name the learner as learner="
            )
        return *as_arrays(data, "data"), test
    plain = target is None and reading in (None, ReadOptions())
    if plain and is_path(data) and Path(data).suffix.lower() == ".npz" and (parts := npz_parts(data)):
        x, y = as_arrays(data)
        if x.ndim > 2 or "test" in parts:
            return x, y, as_arrays(data, "test") if test is None and "test" in parts else test
    return data, target, test


def array_examples(x: Any, target: Any, reading: ReadOptions) -> Examples:
    """The targets, as a table with no features."""
    if target is None or np.ndim(target) == 0:
        raise InputError(
            f"target must hold a label for each of the inputs, which have shape {tuple(x.shape)}"
        )
    y = read_labels(target, len(x), reading)
    if gaps := int(y.isna().sum()):
        raise InputError(f"target: {gaps:,} of the labels are missing; leave those examples out first")
    note = f"The inputs have shape {tuple(x.shape[1:])}, and are used as they are."
    return Examples(pd.DataFrame(index=y.index), y, [], "the array", [note], 0)


def prepare_arrays(data: Any, examples: Examples, labels: Labels, parts: Split) -> Prepared:
    x, _ = as_arrays((data, np.zeros(len(data))), "data")
    predictor = Predictor(Model(), Preprocessing(()), labels, [], str(examples.target.name), {}, x.shape[1:])
    seen = set(fingerprints(x[parts.train])) if len(parts.held_out) else set()
    copies = np.array([each in seen for each in fingerprints(x[parts.held_out])], dtype=bool)
    fields = {
        "features": x[0].size,
        "encoded_features": x[0].size,
        "feature_names": [],
        "id_like_columns": [],
    }
    return Prepared(predictor, lambda rows: as_floats(x[rows]).flatten(1).numpy(), None, copies, fields, [])
