"""Split a table into features and a target, and number the user's labels."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.wording import counted, listed, quoted
from pacexp.data.reading.columns import Kind
from pacexp.data.reading.dates import usual_date
from pacexp.data.reading.foreign import read_foreign
from pacexp.data.reading.options import ReadOptions, as_tuple, entries, find_column, folded, tidy, unquoted
from pacexp.data.reading.reader import Heading, is_text, read

#: A target with more distinct numbers than this is a measurement, unless they are few and whole.
FEW_VALUES = 20
_MOST_CLASSES = 1000
_ID_NAME = re.compile(r"(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|index|row ?(num|number)?|unnamed: \d+")


def plain(value: Any) -> Any:
    """Convert a label to a value that JSON can hold, with 3.0 as 3."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def label_key(value: Any, match_case: bool | None = False) -> tuple[int, Any]:
    """Return the key that compares and sorts labels: 2, 2.0 and "2" are equal, and precede 10 and words."""
    value = unquoted(value) if isinstance(value, str) else value
    try:
        if not isinstance(plain(value), bool) and math.isfinite(number := float(value)):
            return 0, number
    except (TypeError, ValueError):
        pass
    text = usual_date(tidy(value))
    return 1, text if match_case else folded(text)


@dataclass(frozen=True)
class Labels:
    """Maps classes to the user's labels. With `positive`, class 1 is those labels and class 0 all others.

    A regression has no labels.
    """

    values: tuple[Any, ...]
    positive: tuple[Any, ...] = ()
    match_case: bool | None = False

    @classmethod
    def of(cls, column: pd.Series, positive: Any = None, match_case: bool | None = None) -> "Labels":
        """Number a column's labels in sorted order, so that of two labels the later one is +1."""
        if match_case is None:
            # Labels that the reader left apart are different classes.
            match_case = len(_distinct(column, True)) > len(_distinct(column, False))
        found = _distinct(column, match_case)
        name = quoted(column.name)
        if len(found) < 2:
            raise InputError(
                f"target: column {name} has only the label {listed(found.values())}; "
                "name the column of labels with target="
            )
        if not as_tuple(positive):
            return cls(tuple(found.values()), (), match_case)
        given = entries(positive, lambda each: label_key(each, match_case) in found)
        wanted = {label_key(each, match_case): each for each in given}
        if absent := [each for key, each in wanted.items() if key not in found]:
            raise InputError(
                f"positive: column {name} has no {listed(absent)}, only {listed(found.values())}"
            )
        chosen = [value for key, value in found.items() if key in wanted]
        others = [value for key, value in found.items() if key not in wanted]
        if not others:
            raise InputError(f"positive must leave out at least one of the labels {listed(chosen)}")
        yes = chosen[0] if len(chosen) == 1 else " or ".join(map(str, chosen))
        not_yes = f"not {yes}" if len(chosen) == 1 else f"not ({yes})"
        no = others[0] if len(others) == 1 else not_yes
        return cls((no, yes), tuple(chosen), match_case)

    def encode(self, column: Any) -> np.ndarray:
        """Return each label's class, or −1 for an unknown label. A regression's values become floats."""
        if not self.values:
            return np.asarray(column, dtype=np.float64)
        codes, found = pd.factorize(pd.Series(column))
        keys = [label_key(each, self.match_case) for each in found]
        classes = {label_key(each, self.match_case): i for i, each in enumerate(self.positive or self.values)}
        numbered = [int(key in classes) if self.positive else classes.get(key, -1) for key in keys]
        return np.array([*numbered, -1])[codes]

    def decode(self, classes: np.ndarray) -> np.ndarray:
        alike = len(set(map(type, self.values))) == 1 and not isinstance(self.values[0], str)
        return np.array(self.values, dtype=None if alike else object)[classes]


def _distinct(column: pd.Series, match_case: bool) -> dict[tuple[int, Any], Any]:
    return dict(sorted({label_key(each, match_case): plain(each) for each in column.unique()}.items()))


@dataclass(frozen=True)
class Examples:
    """Holds the rows that have a target. `columns` names all of the table's columns, used or not."""

    #: A table's columns, or any inputs that are used as they were given.
    features: Any
    target: pd.Series
    columns: list[str]
    source: str
    notes: list[str]
    unlabelled: int

    def require_labels(self) -> None:
        """Refuse a target that is a measurement or an identifier, and say which columns could serve."""
        values = pd.Series(self.target.unique())
        fractional = not is_text(self.target) and bool((values % 1 != 0).any())
        most = FEW_VALUES if fractional else min(_MOST_CLASSES, max(FEW_VALUES, len(self.target) // 4))
        if len(values) > most:
            few = [name for name, column in self.features.items() if 2 <= column.nunique() <= FEW_VALUES]
            raise InputError(
                f"target: column {quoted(self.target.name)} has {len(values):,} different values, too many "
                "for class labels; name the column of labels with target="
                + (f" (these have few values: {listed(few)})" if few else "")
            )


def read_examples(data: Any, target: Any, options: ReadOptions) -> Examples:
    """Read features and a target: a column's name or position, None for the last, or the labels."""
    return _read_examples(data, target, options, None)


def read_foreign_examples(
    data: Any, target: Any, options: ReadOptions, model_names: Collection[str] = ()
) -> Examples:
    """Read examples for a model that was trained elsewhere, with the features as pandas reads them.

    `model_names` holds the names of the columns that the model was trained on, if it knows them.
    """
    return _read_examples(data, target, options, list(model_names))


def _read_examples(data: Any, target: Any, options: ReadOptions, model_names: list[str] | None) -> Examples:
    separate = target is not None and np.ndim(target) > 0
    features: Kind = "any" if model_names is None else "foreign"
    everything: list[str] = []
    chosen: list[str] = []

    def select(heading: Heading) -> dict[str, Kind]:
        everything.extend(heading.names)
        if not separate:
            chosen.append(heading.target if target is None else find_column("target", target, heading.names))
        # A model that was trained on the row index knows it by our name or by the one that pandas gives.
        unwanted = {
            name
            for name in heading.row_index
            if {name, f"Unnamed: {heading.names.index(name)}"}.isdisjoint([*chosen, *(model_names or [])])
        }
        return {
            name: "labels" if name in chosen else features for name in heading.names if name not in unwanted
        }

    expected = [] if separate or target is None else [target]
    if model_names is None:
        table = read(data, options, expected, select)
        frame = table.frame
    else:
        table, frame = read_foreign(data, options, [*expected, *model_names], select, model_names)
    notes = list(table.notes)
    if separate:
        labels = read_labels(target, len(frame), options).set_axis(frame.index)
    elif chosen[0] not in table.frame:
        raise InputError(f"ignore: {quoted(chosen[0])} is the target; name another with target=")
    else:
        labels = table.frame.pop(chosen[0])
        last = target is None and chosen[0] == everything[-1]
        notes.append(f"The target is {quoted(chosen[0])}{', the last column' if last else ''}.")
    if not len(frame.columns):
        raise InputError(f"{table.source} has no column but the target; if it should, set separator=")
    if (unlabelled := labels.isna()).all():
        raise InputError(f"target: column {quoted(labels.name)} is empty; name another with target=")
    if unlabelled.any():
        rows = labels.index[unlabelled].tolist()
        notes.append(
            f"Left out {counted(len(rows), 'row')} without a target: {listed(rows)} "
            "(text= on the target makes NA or ? a label)."
        )
        frame, labels = frame[~unlabelled], labels[~unlabelled]
    return Examples(frame, labels, everything, table.source, notes, int(unlabelled.sum()))


def split_off_column(frame: pd.DataFrame, option: str, wanted: Any) -> tuple[pd.DataFrame, pd.Series]:
    """Return the frame without the column that an option names, and that column."""
    names = list(map(str, frame.columns))
    position = names.index(find_column(option, wanted, names))
    return frame.drop(columns=frame.columns[position]), frame.iloc[:, position]


def read_labels(labels: Any, rows: int, options: ReadOptions) -> pd.Series:
    """Read labels that were given apart from their inputs, one for each row in order."""
    labels = labels.detach().cpu().numpy() if hasattr(labels, "detach") else labels
    if np.shape(labels) not in ((rows,), (rows, 1)):
        raise InputError(
            f"target must hold one label for each of {rows:,} rows, not shape {np.shape(labels)}"
        )
    column = pd.DataFrame(labels).set_axis(["target"], axis=1)
    wanted = ReadOptions(text=("target",), missing=options.missing, match_case=options.match_case)
    stored_as_number = pd.api.types.is_any_real_numeric_dtype(column["target"].dtype)
    table = read(
        column, ReadOptions() if stored_as_number else wanted, select=lambda *_: {"target": "labels"}
    )
    return table.frame["target"]


def is_named_like_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(folded(name)) or re.search(r"[a-z](Id|ID)$", name))


def id_like(features: pd.DataFrame) -> list[str]:
    """Return the columns that are named like an identifier, or whose text or integers seldom repeat."""

    def is_id_like(name: str, column: pd.Series) -> bool:
        if numeric := pd.api.types.is_any_real_numeric_dtype(column.dtype):
            numbers = column.to_numpy(np.float64, na_value=np.nan)
            if any((np.abs(np.modf(part)[0]) > 0).any() for part in (numbers[:100], numbers)):
                return False
        values = column.dropna()
        if not numeric and not is_text(column):
            # A user's own frame may hold lists, which cannot be counted.
            values = values.astype(str)
        share = values.nunique() / max(1, len(values))
        return is_named_like_id(name) or (len(values) >= FEW_VALUES and share >= 0.9)

    return [str(name) for name, column in features.items() if is_id_like(str(name), column)]
