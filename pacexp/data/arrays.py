"""Examples of any shape, from arrays, an .npz file, or a torch Dataset or DataLoader."""

import hashlib
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from pacexp._core.errors import InputError
from pacexp._core.seeding import global_seed

_BATCH = 1024
_REREAD = 16


def as_arrays(source: Any, part: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """Inputs (n, ...) and targets (n,), with the values and types that they have.

    An .npz file gives its arrays `x_train` and `y_train`, or those of another `part`, or else `x` and `y`.
    """
    if isinstance(source, str | os.PathLike):
        source = _from_npz(Path(source).expanduser(), part)
    elif isinstance(source, Dataset | DataLoader):
        source = _from_torch(source, part)
    if not isinstance(source, tuple | list) or len(source) != 2:
        raise InputError(f"{part} must be a pair (x, y), an .npz file, or a torch Dataset or DataLoader")
    x, y = (np.asarray(each.detach().cpu() if isinstance(each, torch.Tensor) else each) for each in source)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim < 2 or 0 in x.shape or y.shape != x.shape[:1]:
        raise InputError(
            f"{part} must have x (n, ...) and one target a row, y (n,), not {x.shape} and {y.shape}"
        )
    if x.dtype.kind not in "biuf":
        raise InputError(f"{part}: x must hold numbers, not {x.dtype}; a table with text goes through Table")
    for name, values in (("x", x), ("y", y)):
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(f"{part}: {name} holds NaN or infinite values")
    return x, y


def as_floats(x: np.ndarray) -> torch.Tensor:
    """In the narrowest float type that holds every value."""
    return torch.from_numpy(x.astype(np.promote_types(x.dtype, np.float32)))


def fingerprints(x: np.ndarray) -> list[bytes]:
    """Equal for equal rows."""
    return [hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in x]


def npz_parts(path: str | os.PathLike[str]) -> list[str]:
    """Which of "train" and "test" the file has."""
    with _opened(Path(path).expanduser()) as archive:
        names = set(map(str.lower, archive.files))
        return [
            part
            for part in ("train", "test")
            if {f"x_{part}", f"y_{part}"} <= names or (part == "train" and {"x", "y"} <= names)
        ]


def _opened(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an .npz file" if path.exists() else f"there is no file {path}")
    return np.load(path, allow_pickle=False)


def _from_npz(path: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    with _opened(path) as archive:
        names = {name.lower(): name for name in archive.files}
        for x, y in ((f"x_{part}", f"y_{part}"), ("x", "y")):
            if x in names and y in names:
                try:
                    return archive[names[x]], archive[names[y]]
                except (ValueError, zipfile.BadZipFile) as error:
                    raise InputError(f"{path} cannot be read: {error}") from error
        raise InputError(
            f"{path} needs the arrays x_{part} and y_{part}, or x and y; it has {', '.join(archive.files)}"
        )


def _from_torch(source: Any, part: str) -> tuple[np.ndarray, np.ndarray]:
    """Every example once, in the data set's order: a loader's shuffling and batches do not matter."""
    collate = None
    if isinstance(source, DataLoader):
        loader, source, collate = source, source.dataset, source.collate_fn
        if not isinstance(source, IterableDataset):
            source = Subset(source, _rows_of(loader, part))

    def read(dataset: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
        with global_seed(seed):
            try:
                x, y = zip(*DataLoader(dataset, _BATCH, collate_fn=collate), strict=True)
                return torch.cat(x).numpy(), np.concatenate(y)
            except (TypeError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"{part} must give pairs of a tensor of one shape and a target (images need a transform "
                    f"such as ToTensor): {error}"
                ) from error

    x, y = read(source, 0)
    if not isinstance(source, IterableDataset):
        again, _ = read(Subset(source, range(min(_REREAD, len(x)))), 1)
        if not np.array_equal(again, x[:_REREAD], equal_nan=True):
            raise InputError(
                f"{part} gives other inputs each time that it is read. A guarantee is for plain examples: "
                "leave out its random transforms, and give them to the learner as augment="
            )
    return x, y


def _rows_of(loader: Any, part: str) -> list[int]:
    sampler = getattr(loader.batch_sampler, "sampler", None)
    if sampler is None or getattr(sampler, "replacement", False):
        raise InputError(f"{part}: this DataLoader does not draw each example once, so give its .dataset")
    with global_seed(0):
        return sorted(set(map(int, sampler)))
