"""The files of a run's kept models, and the table that says which file belongs to which point.

Each point has one npz archive, named by the digest of its content, so files of different runs never clash.
Its entry START-STOP/NAME is the array NAME of the model that holds the trials from START to STOP − 1.
"""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError

FOLDER = "models"
TABLE = "kept_models"
FILE_COLUMN = "model_file"

Arrays = dict[str, np.ndarray]
#: A file's content if this process made it, or its path, which is read only when a model is asked for.
ModelFile = bytes | Path


def entries(start: int, stop: int, description: dict[str, Any] | None, arrays: Arrays) -> Arrays:
    """Return the archive's entries for the model of some trials. A pickled one has no description."""
    described = arrays | {"model.json": np.frombuffer(json.dumps(description).encode(), np.uint8)}
    return {f"{start}-{stop}/{name}": each for name, each in described.items()}


def _trials_of(entry: str) -> range:
    return range(*map(int, entry.partition("/")[0].split("-")))


def renumbered(entry: str, first: int) -> str:
    """Return the entry's name when its trials are counted from `first` instead of 0."""
    trials = _trials_of(entry)
    return f"{first + trials.start}-{first + trials.stop}/{entry.partition('/')[2]}"


def packed(arrays: Arrays) -> tuple[str, bytes]:
    """Return the name and the content of the file that holds these entries."""
    file = io.BytesIO()
    np.savez(file, **arrays)  # type: ignore[arg-type]
    content = file.getvalue()
    return f"{hashlib.blake2b(content, digest_size=10).hexdigest()}.npz", content


def read_trial(file: ModelFile, trial: int) -> tuple[dict[str, Any] | None, Arrays, int]:
    """Return the description and the arrays of the model that holds a trial, and the trial's place in it."""
    try:
        stream = file.open("rb") if isinstance(file, Path) else io.BytesIO(file)
        with stream, np.load(stream, allow_pickle=False) as archive:
            count = max(_trials_of(entry).stop for entry in archive)
            own = [entry for entry in archive if trial in _trials_of(entry)]
            arrays = {entry.partition("/")[2]: archive[entry] for entry in own}
    except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"the file of kept models {file!s} is missing or damaged") from error
    if not own:
        raise InputError(f"trial must be from 0 to {count - 1:,}, not {trial:,}")
    return json.loads(arrays.pop("model.json").tobytes()), arrays, trial - _trials_of(own[0]).start


def is_file_name(name: Any) -> bool:
    return re.fullmatch(r"[0-9a-f]{20}\.npz", str(name)) is not None


def file_names(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """Return the names of the files that a run's table of kept models lists."""
    names = list(tables[TABLE][FILE_COLUMN].unique()) if TABLE in tables else []
    if odd := [name for name in names if not is_file_name(name)]:
        raise InputError(f"the table {TABLE} names {odd[0]!r}, which is not a file of kept models")
    return names
