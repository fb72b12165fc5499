"""A table as `certify`'s examples: its preprocessing, and what that costs the bounds."""

from functools import partial

import numpy as np
import pandas as pd
import torch

from pacexp._core.errors import InputError
from pacexp._core.seeding import generator_for
from pacexp._core.wording import counted, listed
from pacexp.certificates.certificate import id_note
from pacexp.certificates.from_examples import Prepared, Split
from pacexp.certificates.pipeline_class import pipeline_class
from pacexp.data.examples import Examples, Labels, id_like, repeated
from pacexp.data.predictor import Predictor
from pacexp.data.preprocessing import OneHot, Preprocessing
from pacexp.data.reading.options import ReadOptions, find_columns
from pacexp.data.reading.reader import is_text
from pacexp.models.base import Model


def example_table(rows: int = 2000) -> pd.DataFrame:
    """Two Gaussian classes in mixed units, with a column of text and a few gaps."""
    generator = generator_for("example table")
    first, second, third, fourth = torch.randn(4, rows, generator=generator, dtype=torch.float64).numpy()
    passed = torch.rand(rows, generator=generator).numpy() < 0.5
    mass = np.where(fourth > 2, np.nan, 900 + 80 * (second + 1.5 * passed))
    line = np.where(third + passed > 0.5, "north", "south")
    table = {"length": 12 + 0.3 * (first + 2 * passed), "mass": mass, "line": line}
    return pd.DataFrame(table | {"passed": np.where(passed, "yes", "no")})


def prepare_table(
    examples: Examples, labels: Labels, parts: Split, scale: bool, reading: ReadOptions
) -> Prepared:
    features = examples.features
    seen, unseen, reserved = (features.iloc[rows] for rows in (parts.train, parts.held_out, parts.reserved))
    # With no other rows to learn it on, the only preprocessing that the bounds allow is none.
    as_given = not (len(unseen) or len(reserved))
    if as_given and (needy := [name for name, column in seen.items() if is_text(column) or column.hasnans]):
        raise InputError(
            f"holdout=0: the text or gaps in {listed(needy)} need preprocessing, which must not see the "
            "training rows; reserve=0.1 learns it on others"
        )
    basis = reserved if len(reserved) else seen
    preprocessing = Preprocessing.learn(basis, scale and not as_given, reading.match_case)
    verbatim = find_columns("text", reading.text, examples.columns)
    meaning = {"missing": list(reading.missing), "text": verbatim, "match_case": reading.match_case}
    fields = {
        "features": features.shape[1],
        "feature_names": list(features),
        "encoded_features": preprocessing.dim,
        "id_like_columns": (ids := id_like(features)),
    }
    if as_given:
        notes = ["The numbers are used as they are; reserve=0.1 sets rows aside to standardise them on."]
    else:
        notes = _preprocessing_notes(preprocessing, scale, "reserved" if len(reserved) else "training")
    return Prepared(
        Predictor(Model(), preprocessing, labels, examples.columns, str(examples.target.name), meaning),
        lambda rows: preprocessing(features.iloc[rows]),
        None if as_given or len(reserved) else partial(pipeline_class, preprocessing, seen),
        repeated(unseen, seen) | repeated(unseen, reserved),
        fields,
        notes + id_note(ids),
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
