"""Turn `certify`'s examples into what one learner takes, and into a predictor that lacks only its model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from pacexp._core.errors import InputError, require_int
from pacexp._core.inputs import as_array, is_array, take_rows
from pacexp._core.seeding import generator_for
from pacexp._core.wording import counted, listed
from pacexp.certificates.pipeline_class import pipeline_class
from pacexp.certificates.screening import Screened
from pacexp.certificates.statement import id_note
from pacexp.certificates.training import Enclosing
from pacexp.data.dependence import left_out_note
from pacexp.data.examples import Examples, Labels, id_like, read_examples
from pacexp.data.predictor import Predictor
from pacexp.data.preprocessing import OneHot, Preprocessing
from pacexp.data.reading.options import ReadOptions, find_columns
from pacexp.data.reading.reader import is_text
from pacexp.models.base import Model
from pacexp.models.input_form import InputForm


class Split(NamedTuple):
    """The positions of the rows of each part. They depend on no cell, so each part is i.i.d."""

    held_out: np.ndarray
    reserved: np.ndarray
    train: np.ndarray

    @classmethod
    def of(
        cls, rows: int, holdout: float, reserve: float, seed: int, subjects: np.ndarray | None = None
    ) -> "Split":
        """With `subjects`, which numbers each row's subject from 0, whole subjects are shared out."""
        units, noun = (rows, "row") if subjects is None else (int(subjects.max()) + 1, "subject")
        if 0 < holdout < 1:
            held = max(1, round(holdout * units))
        else:
            held = require_int("holdout, from 1 up,", holdout, 0)
        aside = max(1, round(reserve * (units - held))) if reserve else 0
        if held + aside >= units:
            raise InputError(f"holdout and reserve leave none of the {counted(units, noun)} to train on")
        order = torch.randperm(units, generator=generator_for(seed, "split")).numpy()
        parts = np.split(order, [held, held + aside])
        if subjects is not None:
            parts = [np.flatnonzero(np.isin(subjects, each)) for each in parts]
        return cls(held_out=parts[0], reserved=parts[1], train=parts[2])

    @property
    def seen(self) -> np.ndarray:
        """The rows that the learner or its preprocessing is given."""
        return np.concatenate([self.train, self.reserved])


@dataclass(frozen=True)
class Prepared:
    """Holds the examples in one form. `inputs` gives some of the rows as the predictor's model takes them."""

    predictor: Predictor
    inputs: Callable[[np.ndarray], Any]
    details: dict[str, Any]
    notes: list[str]
    #: The user's dtype and shape of an array, which `inputs` gives as flat floats.
    array_form: InputForm | None = None
    enclosing: Enclosing | None = None
    #: Whether each column is standardised anew, which undoes any earlier shift and scaling.
    rescaled: bool = False

    def flat(self, rows: np.ndarray) -> tuple[InputForm, torch.Tensor]:
        """Return these rows as a learner is given them, and their form."""
        form, x = InputForm.of(self.inputs(rows), self.predictor.labels.values)
        if self.array_form is not None:
            form = replace(self.array_form, labels=form.labels)
        return form, x


def prepare_as_given(examples: Examples, labels: Labels) -> Prepared:
    """Prepare the examples for a learner that takes them untouched."""
    inputs, target = examples.features, str(examples.target.name)
    predictor = Predictor(Model(), Preprocessing(()), labels, examples.columns, target, {})
    details: dict[str, Any] = {"feature_names": [], "id_like_columns": []}
    if is_array(inputs):
        shape = tuple(inputs.shape[1:]) or (1,)
        predictor = replace(predictor, shape=shape)
        return Prepared(
            predictor,
            inputs=lambda rows: predictor.inputs(take_rows(inputs, rows)),
            details=details | dict.fromkeys(["features", "encoded_features"], int(np.prod(shape))),
            notes=[f"The inputs have shape {shape}, and are used as they are."],
            array_form=InputForm.of(inputs[:1])[0],
        )
    note = "The inputs are used as they are."
    if isinstance(inputs, pd.DataFrame):
        names = list(map(str, inputs))
        predictor = replace(predictor, given_columns=names)
        details |= {"features": len(names), "feature_names": names}
        note = "The learner is given the table's own columns."
    return Prepared(predictor, partial(take_rows, inputs), details, [note])


def prepare_table(
    screened: Screened, labels: Labels, split: Split, scale: bool, reading: ReadOptions
) -> Prepared:
    """Leave out the ids, and learn the preprocessing on the reserved rows, or else on the training rows."""
    screened.require_unsorted()
    examples, ids = _as_table(screened, reading)
    features = examples.features.drop(columns=ids)
    seen, reserved = features.iloc[split.train], features.iloc[split.reserved]
    # With no other rows to learn it on, the only preprocessing that the bounds allow is none.
    untouched = not (len(split.held_out) or len(reserved))
    if untouched and (needy := [name for name, column in seen.items() if is_text(column) or column.hasnans]):
        raise InputError(
            f"holdout=0: the text or gaps in {listed(needy)} need preprocessing, which must not see the "
            "training rows; reserve=0.1 learns it on others"
        )
    rescaled = scale and not untouched
    preprocessing = Preprocessing.learn(reserved if len(reserved) else seen, rescaled, reading.match_case)
    verbatim = find_columns("text", reading.text, examples.columns)
    meaning = {"missing": list(reading.missing), "text": verbatim, "match_case": reading.match_case}
    suspects = id_like(features)
    details = {
        "features": features.shape[1],
        "feature_names": list(features),
        "encoded_features": preprocessing.dim,
        "id_like_columns": [*ids, *suspects],
    }
    if untouched:
        notes = ["The numbers are used as they are; reserve=0.1 sets rows aside to standardise them on."]
    else:
        notes = _preprocessing_notes(preprocessing, scale, "reserved" if len(reserved) else "training")
    if ids:
        notes.append(left_out_note(ids))
    return Prepared(
        Predictor(Model(), preprocessing, labels, examples.columns, str(examples.target.name), meaning),
        inputs=lambda rows: torch.from_numpy(preprocessing(features.iloc[rows])),
        details=details,
        notes=notes + id_note(suspects),
        enclosing=None if untouched or len(reserved) else partial(pipeline_class, preprocessing, seen),
        rescaled=rescaled,
    )


def _as_table(screened: Screened, reading: ReadOptions) -> tuple[Examples, list[Any]]:
    """Return the examples with a matrix read as a table, and the names of the columns that are ids."""
    examples, inputs = screened.examples, screened.examples.features
    if isinstance(inputs, pd.DataFrame):
        return examples, screened.identifiers
    table = read_examples(as_array(inputs) if is_array(inputs) else inputs, examples.target, reading)
    ids = [table.columns[position] for position in screened.identifiers]
    return replace(examples, features=table.features, columns=table.columns), ids


def _preprocessing_notes(preprocessing: Preprocessing, scale: bool, part: str) -> list[str]:
    codes = [step for step in preprocessing.steps if isinstance(step, OneHot)]
    taken = {"medians for gaps": True, "standardised numbers": scale, "one-hot text": bool(codes)}
    notes = [
        f"Learnt on the {part} rows only: {', '.join(step for step in taken if taken[step])}; "
        f"{counted(len(preprocessing.steps), 'column')} became {counted(preprocessing.dim, 'feature')}."
    ]
    if unused := [code.name for code in codes if not code.width]:
        notes.append(f"Text in which no value occurs twice adds no feature: {listed(unused)}.")
    return notes
