"""The file of a saved predictor: an npz archive of a JSON description and arrays, in each format."""

import hashlib
import io
import json
import os
import pickle
import sys
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from pacexp._core.errors import InputError
from pacexp.store.moved_names import current_name

FILE_NAME = "predictor.npz"
#: Version 2 added `shape`. Version 3 added `given_columns`, and the fingerprints of the training rows.
FORMAT_VERSION = 3
DAMAGED = "this is not a predictor saved by pacexp, or it is damaged"
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

Arrays = dict[str, np.ndarray]
#: Digests of the pickles that this process has made.
_OWN_PICKLES: set[bytes] = set()


def write(description: dict[str, Any], arrays: Arrays) -> bytes:
    text = json.dumps({"format_version": FORMAT_VERSION} | description)
    file = io.BytesIO()
    np.savez_compressed(file, **arrays | {"predictor.json": np.frombuffer(text.encode(), np.uint8)})  # type: ignore[arg-type]
    return file.getvalue()


def read(source: Any) -> tuple[dict[str, Any], Arrays]:
    """Return the description and the arrays in today's format, from a result, a folder, a path or bytes."""
    content = _content(source)
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        description = json.loads(arrays["predictor.json"].tobytes())
        version = int(description.pop("format_version"))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(DAMAGED) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"this predictor has format version {version}, and this pacexp reads up to {FORMAT_VERSION}; "
            "upgrade pacexp"
        )
    return {"shape": [], "given_columns": []} | description, arrays


def _content(source: Any) -> bytes:
    if isinstance(source, bytes):
        return source
    if not isinstance(source, str | os.PathLike):
        if FILE_NAME not in getattr(source, "files", ()):
            raise InputError(f"give a run folder, the path of a {FILE_NAME}, or a result that holds one")
        return source.files[FILE_NAME]
    path = Path(source).expanduser()
    try:
        return (path / FILE_NAME if path.is_dir() else path).read_bytes()
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}") from error


def pickled(model: Any, reduce: Callable[[Any], Any]) -> Arrays:
    """Pickle a model, with the code of any class that another process could not import.

    `reduce` may say how to rebuild an object, as `__reduce__` does, in place of its own way of pickling.
    """

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            return reduce(part) or super().reducer_override(part)

    file = io.BytesIO()
    try:
        Pickler(file).dump(model)
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise InputError(f"the model cannot be saved, because pickle refuses it: {error}") from error
    _OWN_PICKLES.add(hashlib.blake2b(file.getvalue()).digest())
    arrays = {"pickle": np.frombuffer(file.getvalue(), np.uint8)}
    return arrays | ({"python": np.array(_PYTHON)} if b"cloudpickle" in file.getvalue() else {})


def was_made_here(source: Any) -> bool:
    """Return whether this process pickled the predictor's model, so that loading it runs nothing new."""
    arrays = read(source)[1]
    return "pickle" in arrays and hashlib.blake2b(arrays["pickle"].tobytes()).digest() in _OWN_PICKLES


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        moved = current_name(f"{module}.{name}")
        return super().find_class(moved.removesuffix(f".{name}"), name)


def unpickled(arrays: Arrays) -> Any:
    # Another version's bytecode can crash the interpreter.
    if (saved := str(arrays.get("python", _PYTHON))) != _PYTHON:
        raise InputError(
            f"the file holds its model's code as Python {saved} compiled it, "
            f"and this is Python {_PYTHON}; load it under {saved}"
        )
    try:
        return _Unpickler(io.BytesIO(arrays["pickle"].tobytes())).load()
    except ModuleNotFoundError as error:
        raise InputError(
            f"the model's class needs the module {error.name}; install it, or put its folder on sys.path"
        ) from error
