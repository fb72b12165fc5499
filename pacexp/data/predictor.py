"""A trained model with its preprocessing and labels, which can be saved and loaded."""

import io
import warnings
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from pacexp import models
from pacexp._core.errors import InputError
from pacexp._core.inputs import as_rows
from pacexp._core.wording import listed, quoted
from pacexp.data.dependence import NO_ROWS
from pacexp.data.examples import Labels
from pacexp.data.preprocessing import OneHot, Preprocessing
from pacexp.data.reading.columns import Kind
from pacexp.data.reading.foreign import read_foreign
from pacexp.data.reading.options import ReadOptions, as_tuple, folded, unquoted
from pacexp.data.reading.reader import Heading, checked_options, read
from pacexp.models.base import Model
from pacexp.models.input_form import InputForm, exact_floats
from pacexp.store import predictor as stored
from pacexp.tasks import Task, as_tensor

_ROWS_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Predictor:
    """A trained model that takes rows in your own format, and answers in your own labels.

    `certify` saves one, and `load_predictor` loads it. `columns` names every column of the table that it was
    trained on, and `target` names the column that it predicts. If its learner took the inputs without
    preprocessing, it takes inputs of the same kind: arrays whose rows have its `shape`, a table with its
    `given_columns`, or whatever your own code took.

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
    given_columns: list[str] = field(default_factory=list)
    #: Fingerprints of the rows that trained it ("trained_rows", in their order), of those that were held out
    #: ("held_out_rows"), and of the subjects that trained it. A release before 2.0 kept none.
    seen: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """Return a label for each row of `data`, or a value in a regression. The options are `read_table`'s.

        In a table, the features are found by name, and other columns are ignored. Columns without names must
        be in the order of training: either the features alone, or all of the training table's columns, with
        or without the target.

        `missing`, `text` and `match_case` carry over from training; give other options again where the
        new file needs them. A date matches in any ISO 8601 spelling with hyphens, but not as 05/01/2021
        or in another time zone. A column of text that holds none of the learnt values gives a warning.
        """
        scores = self.scores(self.inputs(data, checked_options(options)))
        predicted = Task(len(self.labels.values)).decide(scores)
        if not self.labels.values:
            return predicted.numpy()
        return self.labels.decode(predicted.clamp_min(0).long().numpy())

    @property
    def takes_tables(self) -> bool:
        """:meta private:"""
        return bool(self.input_columns)

    @property
    def input_columns(self) -> list[str]:
        """:meta private:"""
        return self.given_columns or [step.name for step in self.preprocessing.steps]

    @property
    def labelled_rows(self) -> np.ndarray:
        """:meta private:"""
        return np.concatenate([self.seen.get(name, NO_ROWS) for name in ("trained_rows", "held_out_rows")])

    def inputs(self, data: Any, options: ReadOptions | None = None, rows: pd.Index | None = None) -> Any:
        """Return what the model is given for this data, or for the table's rows with these numbers.

        :meta private:
        """
        if self.takes_tables:
            options = options or ReadOptions()
            frame = (
                read_given_columns(data, self.given_columns, options)
                if self.given_columns
                else read_features(self, data, options)
            )
            frame = frame if rows is None else frame.loc[rows]
            return frame if self.given_columns else torch.from_numpy(self.preprocessing(frame))
        if not self.shape:
            return as_rows(data)
        x = as_tensor("data", as_rows(data)).cpu()
        if (x.shape[1:] or (1,)) != self.shape:
            raise InputError(
                f"data must have shape (n, {', '.join(map(str, self.shape))}), not {tuple(x.shape)}"
            )
        return exact_floats(x).reshape(len(x), -1)

    @torch.no_grad()
    def scores(self, inputs: Any) -> torch.Tensor:
        """Return the model's scores for what `inputs` gave.

        :meta private:
        """
        parts = [inputs] if self.model.form.numbered else inputs.split(_ROWS_AT_ONCE)
        if (scores := torch.cat([self.model(part).cpu() for part in parts])).isnan().any():
            raise InputError("the model gives NaN on some rows, so it predicts nothing there")
        return scores

    def to_bytes(self) -> bytes:
        """Return the content of predictor.npz. A model that is not one of pacexp's own is pickled in it."""
        description = {
            name: getattr(self, name) for name in ("columns", "target", "meaning", "shape", "given_columns")
        }
        description |= {"preprocessing": self.preprocessing.to_json(), "labels": asdict(self.labels)}
        description["model"], arrays = saved_model(self.model)
        return stored.write(description, arrays | {f"seen/{name}": each for name, each in self.seen.items()})


def _reduce_for_pickle(part: Any) -> Any:
    """Leave the user's inputs out of a saved model, and save the kinds of module that refuse pickle."""
    if isinstance(part, torch.jit.ScriptModule):
        return torch.jit.load, (io.BytesIO(part.save_to_buffer()),)
    if isinstance(part, InputForm):
        return object.__new__, (InputForm,), vars(part) | {"sources": ()}
    if isinstance(part, torch.nn.Module) and torch.nn.utils.parametrize.is_parametrized(part):
        return object.__new__, (type(part),), vars(part)
    return None


def read_given_columns(data: Any, names: list[str], options: ReadOptions | None = None) -> pd.DataFrame:
    """Read these columns of a table as pandas does, for a user's own pipeline."""
    options = options or ReadOptions()
    _, frame = read_foreign(
        data, options, names, lambda heading: dict.fromkeys(heading.names, "foreign"), names
    )
    present = {str(name): name for name in frame}
    if absent := [name for name in names if name not in present]:
        raise InputError(f"the predictor needs the columns {listed(absent)}")
    return frame[[present[name] for name in names]]


def with_meaning(predictor: Predictor, options: ReadOptions) -> ReadOptions:
    """Return the options, with gaps and letter case read as they were in training."""
    missing = (*predictor.meaning.get("missing", ()), *options.missing)
    return replace(
        options, missing=missing, match_case=predictor.meaning.get("match_case", options.match_case)
    )


def read_features(predictor: Predictor, data: Any, options: ReadOptions) -> pd.DataFrame:
    """Read the columns that the predictor needs, in its order and with their types from training."""
    names = [step.name for step in predictor.preprocessing.steps]
    frame = read(data, with_meaning(predictor, options), names, partial(_select_features, predictor)).frame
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


def _select_features(predictor: Predictor, heading: Heading) -> dict[str, Kind]:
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
    """Return the only classes that a file may name, so that loading one runs none but pacexp's own code."""
    found, pending = {}, [Model]
    while pending:
        pending += (kind := pending.pop()).__subclasses__()
        if kind.__module__.startswith(f"{models.__name__}.") and kind.config is not Model.config:
            found[kind.__name__] = kind
    return found


def describe_model(model: Model) -> dict[str, Any] | None:
    """Return the class and arguments that rebuild a model, or None where it takes pickle."""
    name = type(model).__name__
    # NumPy has no bfloat16.
    if any(each.dtype == torch.bfloat16 for each in model.parameters()):
        return None
    try:
        return {"class": name, "config": model.config()} if _own_models().get(name) is type(model) else None
    except (NotImplementedError, InputError):
        return None


def saved_model(model: Model) -> tuple[dict[str, Any] | None, stored.Arrays]:
    """Return a model's description and its weights, or None and its pickle. `rebuilt_model` undoes this."""
    if (described := describe_model(model)) is None:
        return None, stored.pickled(model, _reduce_for_pickle)
    state = model.state_dict()
    return described, {f"state/{name}": each.detach().cpu().numpy() for name, each in state.items()}


def load_predictor(source: Any, *, allow_pickle: bool = False) -> Predictor:
    """Load what `certify` saved, from its result, its run folder, or the file's path or bytes.

    Models of built-in learners load without pickle. Your own module, estimator or kernel needs
    `allow_pickle=True`, which runs whatever the file holds: use it only on files that you trust.

    >>> from pacexp import certify
    >>> load_predictor(certify()).labels.values
    ('no', 'yes')
    """
    description, arrays = stored.read(source)
    try:
        labels = description["labels"]
        parts: dict[str, Any] = {
            "model": rebuilt_model(description["model"], arrays, allow_pickle),
            "shape": tuple(description["shape"]),
            "preprocessing": Preprocessing.from_json(description["preprocessing"]),
            "labels": Labels(as_tuple(labels["values"]), as_tuple(labels["positive"]), labels["match_case"]),
        }
        seen = {key.removeprefix("seen/"): arrays[key] for key in arrays if key.startswith("seen/")}
        return Predictor(**description | parts, seen=seen)
    except InputError:
        raise
    except (EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(stored.DAMAGED) from error


def rebuilt_model(described: dict[str, Any] | None, arrays: stored.Arrays, allow_pickle: bool) -> Model:
    if described is None:
        if not allow_pickle:
            raise InputError(
                "this model holds code, such as a module, an estimator or a feature map, so it was pickled; "
                "if you trust the file, load it with allow_pickle=True"
            )
        return stored.unpickled(arrays)
    if (kind := _own_models().get(described["class"])) is None:
        raise InputError(f"the file names {described['class']!r}, which is not one of pacexp's models")
    model = kind(**described["config"])
    state = {
        key.removeprefix("state/"): torch.tensor(arrays[key]) for key in arrays if key.startswith("state/")
    }
    # Assigning keeps the saved dtypes, and so the very predictions that were certified.
    model.load_state_dict(state, assign=True)
    return model.eval()
