"""Turn `certify`'s examples into what one learner takes, and into a predictor that lacks only its model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from pacexp._core.errors import InputError, require_int
from pacexp._core.inputs import is_array, take_rows
from pacexp._core.seeding import generator_for
from pacexp._core.wording import counted, listed
from pacexp.certificates.pipeline_class import pipeline_class
from pacexp.certificates.training import Enclosing
from pacexp.data.examples import Examples, Labels, id_like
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
        held = (
            max(1, round(holdout * units))
            if 0 < holdout < 1
            else require_int("holdout, from 1 up,", holdout, 0)
        )
        aside = max(1, round(reserve * (units - held))) if reserve else 0
        if held + aside >= units:
            raise InputError(f"holdout and reserve leave none of the {counted(units, noun)} to train on")
        order = torch.randperm(units, generator=generator_for(seed, "split")).numpy()
        parts = np.split(order, [held, held + aside])
        return cls(
            *(parts if subjects is None else (np.flatnonzero(np.isin(subjects, each)) for each in parts))
        )


@dataclass(frozen=True)
class Prepared:
    """Holds the examples in one form. `inputs` gives some of the rows as the predictor's model takes them."""

    predictor: Predictor
    inputs: Callable[[np.ndarray], Any]
    #: The user's dtype and shape of an array, which `inputs` gives as flat floats.
    array_form: InputForm | None
    details: dict[str, Any]
    notes: list[str]
    enclosing: Enclosing | None = None
    #: Whether each column is standardised anew, which undoes any earlier shift and scaling.
    rescaled: bool = False

    def flat(self, rows: np.ndarray) -> tuple[InputForm, torch.Tensor]:
        """Return these rows as a learner is given them, and their form."""
        form, x = InputForm.of(self.inputs(rows), self.predictor.labels.values)
        return replace(self.array_form, labels=form.labels) if self.array_form else form, x


def prepare_as_given(examples: Examples, labels: Labels) -> Prepared:
    inputs, target = examples.features, str(examples.target.name)
    predictor = Predictor(Model(), Preprocessing(()), labels, examples.columns, target, {})
    details: dict[str, Any] = {"feature_names": [], "id_like_columns": []}
    if isinstance(inputs, pd.DataFrame):
        names = list(map(str, inputs))
        details |= {"features": len(names), "feature_names": names}
        predictor, note = (
            replace(predictor, given_columns=names),
            "The learner is given the table's own columns.",
        )
    elif not is_array(inputs):
        note = "The inputs are used as they are."
    else:
        shape = tuple(inputs.shape[1:]) or (1,)
        predictor, note = (
            replace(predictor, shape=shape),
            f"The inputs have shape {shape}, and are used as they are.",
        )
        details |= dict.fromkeys(["features", "encoded_features"], int(np.prod(shape)))
        form = InputForm.of(inputs[:1])[0]
        return Prepared(
            predictor, lambda rows: predictor.inputs(take_rows(inputs, rows)), form, details, [note]
        )
    return Prepared(predictor, partial(take_rows, inputs), None, details, [note])


def prepare_table(
    examples: Examples, labels: Labels, split: Split, scale: bool, reading: ReadOptions
) -> Prepared:
    """Learn the preprocessing on the reserved rows, or else on the training rows."""
    features = examples.features
    seen, reserved = features.iloc[split.train], features.iloc[split.reserved]
    # With no other rows to learn it on, the only preprocessing that the bounds allow is none.
    untouched = not (len(split.held_out) or len(reserved))
    if untouched and (needy := [name for name, column in seen.items() if is_text(column) or column.hasnans]):
        raise InputError(
            f"holdout=0: the text or gaps in {listed(needy)} need preprocessing, which must not see the "
            "training rows; reserve=0.1 learns it on others"
        )
    preprocessing = Preprocessing.learn(
        reserved if len(reserved) else seen, scale and not untouched, reading.match_case
    )
    verbatim = find_columns("text", reading.text, examples.columns)
    meaning = {"missing": list(reading.missing), "text": verbatim, "match_case": reading.match_case}
    details = {
        "features": features.shape[1],
        "feature_names": list(features),
        "encoded_features": preprocessing.dim,
        "id_like_columns": id_like(features),
    }
    if untouched:
        notes = ["The numbers are used as they are; reserve=0.1 sets rows aside to standardise them on."]
    else:
        notes = _preprocessing_notes(preprocessing, scale, "reserved" if len(reserved) else "training")
    return Prepared(
        Predictor(Model(), preprocessing, labels, examples.columns, str(examples.target.name), meaning),
        lambda rows: torch.from_numpy(preprocessing(features.iloc[rows])),
        None,
        details,
        notes,
        None if untouched or len(reserved) else partial(pipeline_class, preprocessing, seen),
        rescaled=scale and not untouched,
    )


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
