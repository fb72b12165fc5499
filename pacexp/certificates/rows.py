"""Settle which rows and columns a certificate is about, before anything is split or counted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError, require_choice
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import as_array
from pacexp._core.wording import counted
from pacexp.certificates.premises import COPIES, require_no_use_of, subjects_of
from pacexp.certificates.trained_model import TrainedModel
from pacexp.data.dependence import NO_ROWS, first_of_each_input, identifier_columns, ordering_columns
from pacexp.data.examples import Examples, label_key
from pacexp.data.given import select_examples
from pacexp.data.reading.options import find_column


@dataclass(frozen=True)
class Rows:
    """Examples without their column of groups, with each row's subject, and any columns that could leak."""

    examples: Examples
    subjects: np.ndarray | None
    #: A fingerprint of each row's subject's name.
    subject_prints: np.ndarray
    identifiers: list[Any]
    ordering: list[Any]

    @classmethod
    def of(cls, examples: Examples, groups: Any, copies: str) -> "Rows":
        """`groups` is a column or an array. Under copies="drop", only the first row of each input is kept."""
        require_choice("copies", copies, COPIES)
        table = isinstance(examples.features, pd.DataFrame)
        if groups is not None and np.ndim(groups) == 0 and table:
            names = list(map(str, examples.features))
            column = examples.features.columns[names.index(find_column("groups", groups, names))]
            groups, examples = (
                examples.features[column],
                replace(examples, features=examples.features.drop(columns=column)),
            )
        elif groups is not None and examples.unlabelled:
            raise InputError(
                "groups: some rows have no target; leave them out first, or give groups as a column"
            )
        subjects = None if groups is None else subjects_of(groups, len(examples.target))
        prints = (
            NO_ROWS if groups is None else fingerprints([repr(label_key(each)) for each in as_array(groups)])
        )
        identifiers = identifier_columns(examples.features)
        ordering = [
            name for name in ordering_columns(examples.features, examples.target) if name not in identifiers
        ]
        rows = cls(examples, subjects, prints, identifiers, ordering)
        return rows.only(first_of_each_input(rows.compared)) if copies == "drop" else rows

    @cached_property
    def compared(self) -> Any:
        """The inputs by which rows are compared. Two copies may have different ids."""
        inputs = self.examples.features
        if not self.identifiers:
            return inputs
        if isinstance(inputs, pd.DataFrame):
            return inputs.drop(columns=self.identifiers)
        return np.delete(as_array(inputs), self.identifiers, 1)

    def require_no_leak(self, model: TrainedModel, inputs: Any) -> None:
        """Refuse a model that reads a column which gives the targets away. `inputs` has all the columns."""
        require_no_use_of(self.identifiers, True, model, inputs)
        require_no_use_of(self.ordering, False, model, inputs)

    def only(self, kept: np.ndarray) -> "Rows":
        dropped = len(self.examples.target) - len(kept)
        note = (
            f"Left out {counted(dropped, 'row')} with a repeated input, assuming that none recurs by nature."
        )
        examples = replace(select_examples(self.examples, kept), notes=[*self.examples.notes, note])
        if self.subjects is None:
            return replace(self, examples=examples)
        subjects = pd.factorize(self.subjects[kept])[0]
        return replace(self, examples=examples, subjects=subjects, subject_prints=self.subject_prints[kept])
