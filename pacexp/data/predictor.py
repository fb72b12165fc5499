"""A trained model with its preprocessing and labels, and the file that keeps them."""

import io
import json
import os
import pickle
import sys
import warnings
import zipfile
import zlib
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import torch

from pacexp import models
from pacexp._core.errors import InputError
from pacexp._core.wording import listed, quoted
from pacexp.data.arrays import as_floats
from pacexp.data.examples import Labels
from pacexp.data.preprocessing import OneHot, Preprocessing
from pacexp.data.reading.columns import Kind
from pacexp.data.reading.options import ReadOptions, as_tuple, folded, unquoted
from pacexp.data.reading.reader import Heading, checked_options, read
from pacexp.models.base import Model
from pacexp.tasks import Task, as_tensor

FILE_NAME = "predictor.npz"
#: Version 2 adds regressions and inputs of any shape. Other predictors are still written as version 1.
FORMAT_VERSION = 2
_ROWS_AT_ONCE = 2**16
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def scores_of_rows(model: Model, x: torch.Tensor | np.ndarray) -> torch.Tensor:
    with torch.no_grad():
        scores = torch.cat([model(part).cpu() for part in torch.as_tensor(x).split(_ROWS_AT_ONCE)])
    if scores.isnan().any():
        raise InputError("the model gives NaN on some rows, so it predicts nothing there")
    return scores


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model that takes rows as the user keeps them, and answers in the user's labels.

    `columns` names every column of the table it was trained on, and `target` the one it predicts.
    One that was trained on inputs with more axes has their `shape`, and takes such arrays.

    >>> from pacexp import certify
    >>> result = certify({"size": [1, 2, 8, 9] * 5, "kind": ["small", "small", "big", "big"] * 5})
    >>> load_predictor(result).predict({"SIZE": [0, 10]}).tolist()
    ['small', 'big']
    """

    model: Model
    preprocessing: Preprocessing
    labels: Labels
    columns: list[str]
    target: str
    #: The options `missing`, `text` and `match_case`, which say what a cell means in any file.
    meaning: dict[str, Any]
    shape: tuple[int, ...] = ()

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """A label for each row of a file, DataFrame or array, read with `read_table`'s options.

        Columns are found by name, and others are passed over. Without names they are taken in the
        order of training: the features alone, or all of that table's columns with or without the target.

        `missing`, `text` and `match_case` carry over from training; give other options again where the
        new file needs them. A date matches in any ISO 8601 spelling with hyphens, but not as 05/01/2021
        or in another time zone. A column of text that holds none of the learnt values gives a warning.
        """
        predicted = Task(len(self.labels.values)).decide(
            scores_of_rows(self.model, self.inputs(data, checked_options(options)))
        )
        return (
            self.labels.decode(predicted.clamp_min(0).long().numpy())
            if self.labels.values
            else predicted.numpy()
        )

    def inputs(self, data: Any, options: ReadOptions | None = None) -> np.ndarray:
        """The points that the model is given.

        :meta private:
        """
        if not self.shape:
            return self.preprocessing(read_features(self, data, options or ReadOptions()))
        x = as_tensor("data", data).detach().cpu().numpy()
        if x.shape[1:] != self.shape:
            raise InputError(f"data must have shape (n, {', '.join(map(str, self.shape))}), not {x.shape}")
        return as_floats(x).flatten(1).numpy()

    def to_bytes(self) -> bytes:
        """An npz archive of a JSON description and the model's tensors. Other models are pickled in it."""
        described: dict[str, Any] = {
            "format_version": 1,
            "preprocessing": self.preprocessing.to_json(),
            "labels": asdict(self.labels),
            "columns": self.columns,
            "target": self.target,
            "meaning": self.meaning,
            "model": describe_model(self.model),
        }
        if self.shape or not self.labels.values:
            described |= {"format_version": FORMAT_VERSION, "shape": self.shape}
        if described["model"] is None:
            arrays = _pickled(self.model)
        else:
            state = self.model.state_dict().items()
            arrays = {f"state/{name}": value.detach().cpu().numpy() for name, value in state}
        arrays["predictor.json"] = np.frombuffer(json.dumps(described).encode(), np.uint8)
        file = io.BytesIO()
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
        return file.getvalue()


def _pickled(model: Model) -> dict[str, np.ndarray]:
    """By its classes' names, which any Python reads; or, where they cannot be imported, with their code."""
    try:
        return {"pickle": np.frombuffer(pickle.dumps(model), np.uint8)}
    except (pickle.PicklingError, AttributeError):
        return {"pickle": np.frombuffer(cloudpickle.dumps(model), np.uint8), "python": np.array(_PYTHON)}


def with_meaning(predictor: Predictor, options: ReadOptions) -> ReadOptions:
    """The options, with gaps and letter case read as they were in training."""
    missing = (*predictor.meaning["missing"], *options.missing)
    return replace(options, missing=missing, match_case=predictor.meaning["match_case"])


def read_features(predictor: Predictor, data: Any, options: ReadOptions) -> pd.DataFrame:
    """The columns that the predictor needs, in its order and with the types that they had in training."""
    names = [step.name for step in predictor.preprocessing.steps]
    frame = read(data, with_meaning(predictor, options), names, partial(_select, predictor)).frame
    if frame.shape[1] != len(names):
        raise InputError("ignore names a column that the predictor needs")
    if unknown := predictor.preprocessing.unknown_columns(frame):
        name, (found, learnt) = next(iter(unknown.items()))
        warnings.warn(
            f"the predictor learnt none of these rows' values in {listed(unknown)}, and so makes no use of "
            f"them: {quoted(name)} has {quoted(found)} here, and had {quoted(learnt)} in training",
            stacklevel=3,
        )
    return frame


def _select(predictor: Predictor, heading: Heading) -> dict[str, Kind]:
    steps, names = predictor.preprocessing.steps, heading.names
    wanted = [step.name for step in steps]
    present = {folded(name): name for name in names} | {name: name for name in names}
    found = [
        present.get(name) or present.get(folded(name)) or present.get(folded(unquoted(name)))
        for name in wanted
    ]
    numbered = predictor.columns == [f"column{i}" for i in range(1, len(predictor.columns) + 1)]
    if not heading.named or (numbered and None in found):
        layouts = [
            wanted,
            predictor.columns,
            [name for name in predictor.columns if name != predictor.target],
        ]
        if (layout := next((each for each in layouts if len(each) == len(names)), None)) is None:
            widths = " or ".join(map(str, sorted(set(map(len, layouts)))))
            raise InputError(f"without the names used in training, give {widths} columns, not {len(names)}")
        found = [names[layout.index(name)] for name in wanted]
    if absent := [name for name, match in zip(wanted, found, strict=True) if match is None]:
        raise InputError(f"the predictor needs the columns {listed(absent)}")
    kinds: dict[str, Kind] = dict.fromkeys(predictor.meaning["text"], "verbatim")
    return {
        str(name): kinds.get(step.name, "text") if isinstance(step, OneHot) else "numbers"
        for name, step in zip(found, steps, strict=True)
    }


def _own_models() -> dict[str, type[Model]]:
    """The only classes that a file may name, so that loading one runs none but pacexp's own code."""
    found, pending = {}, [Model]
    while pending:
        pending += (kind := pending.pop()).__subclasses__()
        if kind.__module__.startswith(f"{models.__name__}.") and kind.config is not Model.config:
            found[kind.__name__] = kind
    return found


def describe_model(model: Model) -> dict[str, Any] | None:
    """The class and arguments that rebuild a model, or None where it takes pickle."""
    name = type(model).__name__
    try:
        return {"class": name, "config": model.config()} if _own_models().get(name) is type(model) else None
    except (NotImplementedError, InputError):
        return None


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


def load_predictor(source: Any, *, allow_pickle: bool = False) -> Predictor:
    """Load what `certify` saved, from its result, its run folder, or the file's path or bytes.

    Models of built-in learners load without pickle. Your own module, estimator or kernel needs
    `allow_pickle=True`, which runs whatever the file holds: use it only on files that you trust.
    The file has format version 1, or 2 for a regression or for inputs with more axes.

    >>> from pacexp import certify
    >>> load_predictor(certify()).labels.values
    ('no', 'yes')
    """
    content = _content(source)
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        described = json.loads(arrays["predictor.json"].tobytes())
        if (version := described.pop("format_version")) > FORMAT_VERSION:
            raise InputError(
                f"this predictor has format version {version}, and this pacexp reads up to "
                f"{FORMAT_VERSION}; upgrade pacexp"
            )
        labels = described["labels"]
        parts = {
            "model": _rebuild(described["model"], arrays, allow_pickle),
            "shape": tuple(described.get("shape", ())),
            "preprocessing": Preprocessing.from_json(described["preprocessing"]),
            "labels": Labels(as_tuple(labels["values"]), as_tuple(labels["positive"]), labels["match_case"]),
        }
        return Predictor(**described | parts)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError("this is not a predictor saved by pacexp, or it is damaged") from error


def _rebuild(described: dict[str, Any] | None, arrays: dict[str, np.ndarray], allow_pickle: bool) -> Model:
    if described is None:
        if not allow_pickle:
            raise InputError(
                "this predictor's model is not a built-in one, so it was pickled; "
                "if you trust the file, load it with allow_pickle=True"
            )
        # Another version's bytecode can crash the interpreter.
        if (saved := str(arrays.get("python", _PYTHON))) != _PYTHON:
            raise InputError(
                f"this predictor holds its model's code as Python {saved} compiled it, "
                f"and this is Python {_PYTHON}; load it under {saved}"
            )
        return pickle.loads(arrays["pickle"].tobytes())
    if (kind := _own_models().get(described["class"])) is None:
        raise InputError(f"the predictor names {described['class']!r}, which is not one of pacexp's models")
    model = kind(**described["config"])
    state = {
        key.removeprefix("state/"): torch.tensor(arrays[key]) for key in arrays if key.startswith("state/")
    }
    # Assigning keeps the saved dtypes, and so the very predictions that were certified.
    model.load_state_dict(state, assign=True)
    return model.eval()
