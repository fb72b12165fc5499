"""Read the training and test parts of a `Pool`, and choose rows of them that can count as independent."""

import hashlib
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import as_array, take_rows
from pacexp._core.seeding import generator_for
from pacexp._core.wording import counted, listed
from pacexp.data.dependence import (
    blank_identifiers,
    first_occurrences,
    has_copies,
    identifier_columns,
    left_out_note,
    repeated,
    share_rows,
)
from pacexp.data.examples import (
    Examples,
    Labels,
    label_key,
    read_examples,
    read_foreign_examples,
    split_off_column,
)
from pacexp.data.given import given_examples, is_table, npz_names, read_pair, select_examples
from pacexp.data.preprocessing import Preprocessing
from pacexp.data.reading.options import ReadOptions
from pacexp.data.reading.reader import is_text
from pacexp.data.targets import choose_labels, describe_labels

#: Copies in more than this share of either part are refused. Fewer move a risk by less than this.
_MOST_COPIES = 0.01
#: The share of the training rows that is set aside to learn how to encode text and fill gaps.
_RESERVE = 0.1


@dataclass(frozen=True, eq=False)
class PoolContents:
    """The examples that a pool uses. Each list holds the training part and then the test part."""

    #: The positions of those examples among the user's rows.
    rows: list[np.ndarray]
    inputs: list[Any]
    #: Class indices, or values in a regression, which has no `labels`.
    targets: list[Tensor]
    labels: tuple[Any, ...]
    is_table: bool
    digest: str
    notes: list[str]


@dataclass(frozen=True, eq=False)
class PoolReader:
    """Reads the two parts of a pool. The fields are the arguments of `Pool`."""

    train: Any
    test: Any
    target: Any
    groups: Any
    options: ReadOptions

    def read(self, positive: Any, regression: bool | None, copies: str) -> PoolContents:
        parts, subjects = self._without_groups(self._read_parts(as_pandas=False))
        if subjects is None:
            rows = [np.arange(len(each.target)) for each in parts]
        else:
            rows = _one_row_a_subject(subjects)
        labels = _labels_of(parts[0], parts[1], positive, regression)
        notes = [*parts[0].notes, describe_labels(labels)]
        table = isinstance(parts[0].features, pd.DataFrame)
        if table and (ids := identifier_columns(parts[0].features)):
            parts = [replace(each, features=each.features.drop(columns=ids)) for each in parts]
            notes.append(left_out_note(ids))

        kept = _rows_without_copies([each.features for each in _selected(parts, rows)], copies)
        rows = [own[each] for own, each in zip(rows, kept, strict=True)]
        encoding = None
        if table:
            basis = parts[0].features
            if any(_has_text_or_gaps(each.features) for each in parts):
                reserved, rows[0] = _reserve(rows[0])
                basis = basis.iloc[reserved]
                notes.append(
                    f"The encoding of text and gaps was learnt on {counted(len(reserved), 'further row')}."
                )
            encoding = Preprocessing.learn(basis, scale=False)

        used = _selected(parts, rows)
        inputs = [each.features if encoding is None else encoding(each.features) for each in used]
        targets = [torch.tensor(labels.encode(each.target)) for each in used]
        return PoolContents(rows, inputs, targets, labels.values, table, _digest(parts, rows, targets), notes)

    def frames(self, rows: list[np.ndarray]) -> list[pd.DataFrame]:
        """Return these rows of the two tables as pandas reads them, for a user's own pipeline."""
        parts, _ = self._without_groups(self._read_parts(as_pandas=True))
        ids = identifier_columns(parts[0].features)
        return [
            blank_identifiers(take_rows(each.features, own), ids)
            for each, own in zip(parts, rows, strict=True)
        ]

    def _read_parts(self, as_pandas: bool) -> list[Examples]:
        if self.train is None:
            raise InputError(
                "distribution=pool needs data=FILE.npz, or distribution.train and distribution.test"
            )
        if self.test is None and not npz_names(self.train, "test"):
            raise InputError("Pool needs test: rows that are not in train, or x_test and y_test in its file")
        read_table = read_foreign_examples if as_pandas else read_examples
        options, parts = self.options, list[Examples]()
        for part, source in (("train", self.train), ("test", self.train if self.test is None else self.test)):
            table = is_table(source) and not (npz_names(source, part) or npz_names(source, ""))
            data, target = (source, self.target) if table else read_pair(source, part)
            if not is_table(data):
                parts.append(given_examples(data, target, options))
                continue
            examples = read_table(data, target, options)
            # A column of codes may look like numbers in the test rows alone.
            if parts and (codes := _text_read_as_numbers(parts[0].features, examples.features)):
                examples = read_table(data, target, replace(options, text=(*options.text, *codes)))
            parts.append(examples)
        return _aligned(parts[0], parts[1])

    def _without_groups(self, parts: list[Examples]) -> tuple[list[Examples], list[Any] | None]:
        """Return the parts without their column of groups, and the subjects of each part's rows, if any."""
        if self.groups is None:
            return parts, None
        if isinstance(self.groups, str) and isinstance(parts[0].features, pd.DataFrame):
            remaining, subjects = [], []
            for each in parts:
                features, column = split_off_column(each.features, "groups", self.groups)
                remaining.append(replace(each, features=features))
                subjects.append(column)
            return remaining, subjects
        subjects = list(self.groups)
        if list(map(np.shape, subjects)) != [each.target.shape for each in parts]:
            raise InputError(
                "groups must name a column of the tables, or be a pair with a subject for each row"
            )
        return parts, subjects


def _text_read_as_numbers(train: Any, test: pd.DataFrame) -> list[str]:
    shared = [name for name in test if name in train] if isinstance(train, pd.DataFrame) else []
    return [str(name) for name in shared if is_text(train[name]) and not is_text(test[name])]


def _aligned(train: Examples, test: Examples) -> list[Examples]:
    """Give two tables the same columns. A LIBSVM file leaves out the columns that are 0 throughout."""
    if (tables := [isinstance(each.features, pd.DataFrame) for each in (train, test)]) == [False, False]:
        return [train, test]
    if not all(tables):
        raise InputError("train and test must both be tables, or neither")
    columns = list(train.features)
    if all(
        each.columns[0] == "label" and all(re.fullmatch(r"x\d+", name) for name in each.columns[1:])
        for each in (train, test)
    ):
        columns = sorted({*columns, *test.features}, key=lambda name: int(name[1:]))
    elif absent := [name for name in columns if name not in test.features]:
        raise InputError(f"test lacks the columns {listed(absent)} of train")
    return [
        replace(each, features=each.features.reindex(columns=columns, fill_value=0.0))
        for each in (train, test)
    ]


def _one_row_a_subject(subjects: list[Any]) -> list[np.ndarray]:
    """Return the position of one random row of each subject, for each of the two parts."""
    names = pd.Series([label_key(each) for part in subjects for each in as_array(part)])
    cut = len(subjects[0])
    order = torch.randperm(len(names), generator=generator_for("pool subjects")).numpy()
    # A subject in both parts stays in the training part alone.
    training_first = np.append(order[order < cut], order[order >= cut])
    kept = np.sort(names.iloc[training_first].drop_duplicates().index)
    if kept[-1] < cut:
        raise InputError("groups: every subject of test is in train too, so none is new")
    return [kept[kept < cut], kept[kept >= cut] - cut]


def _labels_of(train: Examples, test: Examples, positive: Any, regression: bool | None) -> Labels:
    if is_text(train.target) != is_text(test.target):
        raise InputError("the targets of one of train and test are text, and those of the other numbers")
    targets = pd.concat([train.target, test.target])
    if is_text(train.target):
        targets = targets.astype("category")
    return choose_labels(replace(train, target=targets), positive, regression)


def _selected(parts: list[Examples], rows: list[np.ndarray]) -> list[Examples]:
    """Return these rows of each part. A part that keeps all its rows is not copied."""
    return [
        each if len(own) == len(each.target) else select_examples(each, own)
        for each, own in zip(parts, rows, strict=True)
    ]


def _rows_without_copies(inputs: list[Any], copies: str) -> list[np.ndarray]:
    """Return the positions of the rows to keep in each part, or refuse parts with too many copies."""
    prints = [fingerprints(each, rounded=copies != "drop") for each in inputs]
    if np.array_equal(prints[0], prints[1]):
        raise InputError("test is the training set itself; give rows that are not in it")
    both, cut = np.concatenate(prints), [len(prints[0])]
    if copies == "drop":
        first = np.split(first_occurrences(both), cut)
        if not first[1].any():
            raise InputError("copies=drop leaves no test row: each has the input of a training row")
        return list(map(np.flatnonzero, first))
    shares = [each.mean() for each in np.split(repeated(both), cut)]
    suspect = copies == "detect" and max(shares) > _MOST_COPIES
    if suspect and (share_rows(prints[0], prints[1]) or has_copies(inputs, prints)):
        raise InputError(
            f"{shares[0]:.0%} of the training rows and {shares[1]:.0%} of the test rows have an input that "
            "occurs more than once, which makes risks and bounds too low if they are copies. Give "
            "copies=drop to keep one row of each input, or copies=independent if such rows recur by nature"
        )
    return [np.arange(len(each)) for each in prints]


def _has_text_or_gaps(frame: pd.DataFrame) -> bool:
    return any(is_text(column) or column.hasnans for _, column in frame.items())


def _reserve(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the training rows at random into those that the encoding is learnt on, and the others."""
    order = torch.randperm(len(rows), generator=generator_for("pool reserve")).numpy()
    reserved, others = np.split(rows[order], [math.ceil(_RESERVE * len(rows))])
    return reserved, np.sort(others)


def _digest(parts: list[Examples], rows: list[np.ndarray], targets: list[Tensor]) -> str:
    arrays = [fingerprints(each.features, rounded=False) for each in parts]
    arrays += rows + [each.numpy() for each in targets]
    return hashlib.blake2b(b"".join(each.tobytes() for each in arrays), digest_size=6).hexdigest()
