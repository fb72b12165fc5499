"""Screen the examples for subjects, copies, and columns that give the targets away, before any split."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError, require_choice
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import as_array, count_rows, take_rows
from pacexp._core.wording import counted, listed
from pacexp.certificates.premises import NO_SAMPLE, Sample
from pacexp.certificates.trained_model import TrainedModel
from pacexp.data.dependence import NO_ROWS, first_of_each_input, identifier_columns, ordering_columns
from pacexp.data.examples import Examples, label_key, split_off_column
from pacexp.data.given import select_examples


@dataclass(frozen=True)
class Screened:
    """Examples without their column of groups, with each row's subject, and any columns that could leak."""

    examples: Examples
    #: Each row's subject as a number from 0, and as a fingerprint of its name.
    subjects: np.ndarray | None
    subject_prints: np.ndarray
    #: The columns that identify the rows, and those by which the rows and their targets are sorted.
    identifiers: list[Any]
    ordering: list[Any]

    @cached_property
    def without_ids(self) -> Any:
        """The inputs by which rows are compared. Two copies may have different ids."""
        inputs = self.examples.features
        if not self.identifiers:
            return inputs
        if isinstance(inputs, pd.DataFrame):
            return inputs.drop(columns=self.identifiers)
        return np.delete(as_array(inputs), self.identifiers, 1)

    def sample(self, rows: np.ndarray) -> Sample:
        """Return the rows at these positions, as `check_premises` takes them."""
        if not len(rows):
            return NO_SAMPLE
        subjects = None if self.subjects is None else self.subjects[rows]
        return Sample.of(take_rows(self.without_ids, rows), subjects)

    def require_no_leak(self, model: TrainedModel, inputs: Any) -> None:
        """Refuse a model that reads a column which gives the targets away. `inputs` has all the columns."""
        if _depends_on(model, inputs, self.identifiers):
            raise InputError(
                f"the model's predictions depend on the column {listed(self.identifiers)}, which identifies "
                "the rows. An id can give away the labels of one file and says nothing of new rows, so train "
                "without it"
            )
        if _depends_on(model, inputs, self.ordering):
            self.require_unsorted()

    def require_unsorted(self) -> None:
        """Refuse rows that are sorted by a column whose order the targets follow."""
        if self.ordering:
            raise InputError(
                f"the rows are sorted by the column {listed(self.ordering)}, and the targets follow that "
                "order. If it is an id or a time stamp, it gives them away: leave it out, as ignore= does. "
                "If it is a feature, shuffle the rows"
            )

    def without_copies(self) -> "Screened":
        """Keep only the first row of each input."""
        kept = first_of_each_input(self.without_ids)
        dropped = counted(len(self.examples.target) - len(kept), "row")
        note = f"Left out {dropped} with a repeated input, assuming that none recurs by nature."
        examples = replace(select_examples(self.examples, kept), notes=[*self.examples.notes, note])
        if self.subjects is None:
            return replace(self, examples=examples)
        subjects = pd.factorize(self.subjects[kept])[0]
        return replace(self, examples=examples, subjects=subjects, subject_prints=self.subject_prints[kept])


def screen(examples: Examples, groups: Any, copies: str) -> Screened:
    """Screen the examples. `groups` names a column of subjects, or holds a subject for each row."""
    require_choice("copies", copies, ["detect", "independent", "drop"])
    subjects, subject_prints = None, NO_ROWS
    if groups is not None:
        if np.ndim(groups) == 0 and isinstance(examples.features, pd.DataFrame):
            features, groups = split_off_column(examples.features, "groups", groups)
            examples = replace(examples, features=features)
        elif examples.unlabelled:
            raise InputError(
                "groups: some rows have no target; leave them out first, or give groups as a column"
            )
        subjects = number_subjects(groups, len(examples.target))
        subject_prints = fingerprints([repr(label_key(each)) for each in as_array(groups)])
    identifiers = identifier_columns(examples.features)
    sorted_by = ordering_columns(examples.features, examples.target)
    ordering = [name for name in sorted_by if name not in identifiers]
    screened = Screened(examples, subjects, subject_prints, identifiers, ordering)
    return screened.without_copies() if copies == "drop" else screened


def number_subjects(groups: Any, rows: int) -> np.ndarray:
    """Number the subjects in `groups`, which names one for each row."""
    if np.shape(groups) != (rows,):
        raise InputError(
            f"groups must name a table's column, or a subject for each of {rows:,} rows, not shape "
            f"{np.shape(groups)}"
        )
    numbers = pd.factorize(groups if isinstance(groups, pd.Series) else as_array(groups))[0]
    if missing := int((numbers < 0).sum()):
        raise InputError(
            f"groups: {counted(missing, 'row')} without a subject; give each its own, or leave it out"
        )
    return numbers


def _depends_on(model: TrainedModel, inputs: Any, columns: list[Any]) -> bool:
    """Return whether some prediction changes when only these columns are exchanged among the rows."""
    if not columns:
        return False
    order, exchanged = np.random.default_rng(0).permutation(count_rows(inputs)), copy.deepcopy(inputs)
    for name in columns:
        if isinstance(inputs, pd.DataFrame):
            exchanged[name] = inputs[name].to_numpy()[order]
        else:
            exchanged[:, name] = inputs[order, name]
    return bool((model.classes(inputs) != model.classes(exchanged)).any())
