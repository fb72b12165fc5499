"""Read the formats that store their columns' types, each by a library, into a DataFrame."""

import io
import json
import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.wording import listed, quoted
from pacexp.data.reading.files import as_utf8, require_bytes, require_cells, unpacked_size
from pacexp.data.reading.options import FORMATS, ReadOptions, entries

#: The name given to the first field of a LIBSVM file.
LIBSVM_LABEL = "label"
_LABEL_ARRAYS = ("y", "label", "labels", "target", "targets")
_PART = re.compile(r"(?:^|_)(train|test|val|valid|validation)(?:_|$)", re.IGNORECASE)
#: A quoted value, a comment, a brace or a word. As in Weka, commas and spaces alike part them.
_ARFF_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+""")
_ARFF_NEEDS_RESPELLING = re.compile(r"[\s%]|,$")
#: liac-arff knows no dates, and truncates the fractions that Weka allows in an integer attribute.
_ARFF_TYPES = {"date": "string", "integer": "numeric"}


def _parquet(content: bytes, options: ReadOptions, expected: Collection[str]) -> pd.DataFrame:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    about = file.metadata
    require_cells(about.num_rows, about.num_columns)
    require_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
    frame = file.read().to_pandas()
    named_index = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named_index) if named_index else frame


def _libsvm(content: bytes, options: ReadOptions, expected: Collection[str]) -> pd.DataFrame:
    """Read index j as the column xj, whether the file counts from 0 or from 1."""
    try:
        from sklearn.datasets import load_svmlight_file
    except ImportError:
        raise InputError("reading LIBSVM files needs scikit-learn: pip install scikit-learn") from None

    x, y = load_svmlight_file(io.BytesIO(as_utf8(content, options.encoding)[0]), zero_based=True)
    # A column of zeros leaves no trace in the file, and a predictor may still need it.
    wanted = [int(name[1:]) for name in expected if re.fullmatch(r"x[0-9]+", name)]
    first = min([int(x.indices.min(initial=1)), *wanted])
    x.resize(len(y), max([x.shape[1] - 1, *wanted]) + 1)
    require_cells(*x.shape)
    require_bytes(2 * x.shape[0] * x.shape[1])
    frame = pd.DataFrame(
        x[:, first:].toarray(), columns=[f"x{j}" for j in range(first, x.shape[1])], copy=False
    )
    frame.insert(0, LIBSVM_LABEL, y)
    return frame


def _strict_arff(line: str) -> str:
    """Respell a line that Weka reads in the one form that liac-arff does."""
    if not _ARFF_NEEDS_RESPELLING.search(line):
        return line
    match tokens := [token for token in _ARFF_TOKEN.findall(line) if token[0] != "%"]:
        case [keyword, name, "{", *values, "}"] if keyword.lower() == "@attribute":
            return f"@attribute {name} {{{','.join(values)}}}"
        case [keyword, name, kind, *_] if keyword.lower() == "@attribute":
            return f"@attribute {name} {_ARFF_TYPES.get(kind.lower(), kind)}"
        case [keyword, _, *_] if keyword.lower() == "@relation":
            return "@relation table"
        case ["{", *sparse, "}"]:
            return "{" + ",".join(" ".join(sparse[i : i + 2]) for i in range(0, len(sparse), 2)) + "}"
    return ",".join(tokens)


def _arff(content: bytes, options: ReadOptions, expected: Collection[str]) -> pd.DataFrame:
    import arff

    table = arff.load(map(_strict_arff, as_utf8(content, options.encoding)[0].decode().split("\n")))
    frame = pd.DataFrame(table["data"], columns=[name for name, _ in table["attributes"]])
    text_columns = [name for name, kind in table["attributes"] if kind not in ("NUMERIC", "REAL")]
    return frame.astype(dict.fromkeys(text_columns, "category"))


def _json_lines(content: bytes, options: ReadOptions, expected: Collection[str]) -> pd.DataFrame:
    # `pandas.read_json` guesses dates from names, and the keyword against that differs between versions.
    records = []
    for number, line in enumerate(as_utf8(content, options.encoding)[0].decode().split("\n"), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(
                f"line {number} ({quoted(line)}) is not one whole JSON record: {error.msg}"
            ) from error
    return pd.DataFrame(records)


def _array_columns(array: np.ndarray) -> pd.DataFrame:
    """Make a row of each entry of the first axis, with the other axes flattened."""
    if array.dtype.names is None:
        array = array.reshape(len(array), -1)
        array = array.astype(str if array.dtype.kind == "S" else array.dtype.newbyteorder("="), copy=False)
    return pd.DataFrame(array, copy=False)


def _numpy(content: bytes, options: ReadOptions, expected: Collection[str]) -> pd.DataFrame:
    stored = np.load(io.BytesIO(content), allow_pickle=False)
    if isinstance(stored, np.ndarray):
        return _array_columns(stored)
    require_bytes(unpacked_size(io.BytesIO(content)))
    arrays = {name: stored[key] for name, key in _choose_arrays(stored.files, options.sheet).items()}
    if len({array.shape[:1] for array in arrays.values()}) != 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"its arrays differ in length ({shapes}); name those to read, as in sheet=[x,y]")
    if len(arrays) == 1:
        return _array_columns(*arrays.values())
    frames = []
    for name in sorted(arrays, key=lambda name: name.lower() in _LABEL_ARRAYS):
        frames.append(frame := _array_columns(arrays[name]))
        if (width := frame.shape[1]) > 1 and name.lower() in _LABEL_ARRAYS:
            raise InputError(f"its array {name} has {width} columns; save one label for each row")
        if arrays[name].dtype.names is None:
            frame.columns = [name] if width == 1 else [f"{name}{j + 1}" for j in range(width)]
    return pd.concat(frames, axis=1)


def _choose_arrays(keys: list[str], wanted: Any) -> dict[str, str]:
    """Map the name of each array to read to its key. A name lacks the part: x stands for x_train."""
    parts = {key: found[1].lower() for key in keys if (found := _PART.search(key))}
    chosen = keys if wanted is None else [key for key in parts if parts[key] == str(wanted).lower()]
    chosen = chosen or list(map(str, entries(wanted, keys.__contains__)))
    if not set(chosen) <= set(keys):
        raise InputError(
            f"sheet must name a part such as train, or arrays among {listed(keys)}, not {wanted!r}"
        )
    if len(found_parts := dict.fromkeys(parts[key] for key in chosen if key in parts)) > 1:
        raise InputError(f"it has the parts {listed(found_parts)}; choose one with sheet=")
    return {_PART.sub("_", key).strip("_") or key: key for key in chosen}


_READERS: dict[str, Callable[[bytes, ReadOptions, Collection[str]], pd.DataFrame]] = {
    "parquet": _parquet,
    "libsvm": _libsvm,
    "arff": _arff,
    "jsonl": _json_lines,
    "npy": _numpy,
    "npz": _numpy,
}


def read_stored(form: str, content: bytes, options: ReadOptions, expected: Collection[str]) -> pd.DataFrame:
    try:
        return _READERS[form](content, options, expected)
    except InputError:
        raise
    except Exception as error:  # The libraries share no exception for content that they cannot read.
        cause = (
            "it holds pickled objects or is no array, and nothing is unpickled"
            if "pickle" in str(error)
            else error
        )
        raise InputError(f"this {FORMATS[form]} file is damaged or cannot be read: {cause}") from error
