"""Decide whether the data of `certify` is a table to preprocess, or reaches a learner as it was given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.inputs import as_array, is_array, is_sparse, take_rows
from pacexp.certificates.screening import Screened, screen
from pacexp.data.examples import Examples, read_examples, read_foreign_examples
from pacexp.data.given import given_examples, is_table
from pacexp.data.reading.options import ReadOptions
from pacexp.learners.base import Learner


@dataclass(frozen=True)
class UserData:
    """The data of `certify`, with the options that say how to read it, and the learners that will take it.

    A table is preprocessed for every learner that brings no pipeline of its own. A matrix is preprocessed for
    the learners that do not take it as it is. Any other inputs are never preprocessed.
    """

    data: Any
    target: Any
    reading: ReadOptions
    scale: bool | None
    groups: Any
    copies: str
    learners: Sequence[Learner]

    @cached_property
    def screened(self) -> Screened:
        read = read_examples if self._is_read_as_table else given_examples
        return screen(read(self.data, self.target, self.reading), self.groups, self.copies)

    @property
    def scales(self) -> bool:
        """Whether preprocessing standardises the numbers."""
        return self.scale is not False

    @property
    def is_preprocessed(self) -> bool:
        """Whether some learner may need preprocessing, so that rows can be reserved to learn it on."""
        if self._is_read_as_table:
            return True
        return self._is_matrix and not all(each.takes_as_given(self.data) for each in self.learners)

    def as_given_to(
        self, learner: Learner, training_rows: np.ndarray, held_out_scaled: bool
    ) -> Examples | None:
        """Return the examples for a learner that takes them untouched, or None if it needs preprocessing."""
        examples = self.screened.examples
        if self._is_read_as_table:
            if not learner.takes_as_given(take_rows(examples.features, training_rows)):
                return None
            # The learner's own pipeline expects the columns as pandas reads them.
            foreign = read_foreign_examples(self.data, self.target, self.reading)
            frame: pd.DataFrame = screen(foreign, self.groups, self.copies).examples.features
            return replace(examples, features=frame) if len(frame) == len(examples.target) else None
        if not self._is_matrix:
            return examples
        # Standardising on the training rows undoes any scaling that the held-out rows had a part in.
        if held_out_scaled and self.scales:
            return None
        return examples if learner.takes_as_given(examples.features) else None

    @property
    def _is_matrix(self) -> bool:
        return is_sparse(self.data) or (is_array(self.data) and self.data.ndim <= 2)

    @cached_property
    def _is_read_as_table(self) -> bool:
        """Whether the data is a table, or a matrix that only the table reader can make use of."""
        if is_table(self.data):
            return True
        if not self._is_matrix:
            return False
        holds_target = self.target is None or np.ndim(self.target) == 0
        if holds_target or self.scale or self.reading != ReadOptions():
            return True
        if is_array(self.data) and np.isnan(as_array(self.data)).any():
            return True
        return not any(each.takes_as_given(self.data) for each in self.learners)
