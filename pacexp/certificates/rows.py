"""Settle which rows and columns a certificate is about, before anything is split or counted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError, require_choice
from pacexp._core.inputs import as_array
from pacexp._core.wording import counted
from pacexp.certificates.premises import COPIES, subjects_of
from pacexp.data.dependence import first_of_each_input, identifier_columns
from pacexp.data.examples import Examples
from pacexp.data.given import select_examples
from pacexp.data.reading.options import find_column


@dataclass(frozen=True)
class Rows:
    """Examples without their column of groups, with each row's subject and the columns that identify rows."""

    examples: Examples
    subjects: np.ndarray | None
    identifiers: list[Any]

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
        rows = cls(examples, subjects, identifier_columns(examples.features) if table else [])
        return rows.only(first_of_each_input(rows.compared)) if copies == "drop" else rows

    @property
    def compared(self) -> Any:
        """The inputs by which rows are compared. Two copies may have different ids."""
        return (
            self.examples.features.drop(columns=self.identifiers)
            if self.identifiers
            else self.examples.features
        )

    def only(self, kept: np.ndarray) -> "Rows":
        dropped = len(self.examples.target) - len(kept)
        note = (
            f"Left out {counted(dropped, 'row')} with a repeated input, assuming that none recurs by nature."
        )
        examples = replace(select_examples(self.examples, kept), notes=[*self.examples.notes, note])
        subjects = None if self.subjects is None else pd.factorize(as_array(self.subjects[kept]))[0]
        return Rows(examples, subjects, self.identifiers)
