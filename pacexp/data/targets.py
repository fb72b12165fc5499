"""Decide whether a target holds classes or values, in the same way for every source of examples."""

from typing import Any

import pandas as pd

from pacexp._core.errors import InputError, require_choice
from pacexp._core.wording import listed, quoted
from pacexp.data.examples import FEW_VALUES, Examples, Labels
from pacexp.data.reading.options import as_tuple
from pacexp.data.reading.reader import is_text

#: Classes count as balanced if the commonest is at most this many times as common as the rarest.
_BALANCED = 5


def _is_measurement(column: pd.Series) -> bool:
    counts = column.value_counts()
    values = counts.index.to_numpy(float)
    numbered = (
        bool((values % 1 == 0).all()) and values.min() in (0, 1) and values.max() - values.min() < len(values)
    )
    if not numbered:
        return len(values) > min(FEW_VALUES, max(2, len(column) // 2))
    if len(values) <= FEW_VALUES:
        return False
    if 2 * len(values) > len(column):
        return True
    if counts.max() > _BALANCED * counts.min():
        raise InputError(
            f"the target holds every whole number from {values.min():g} to {values.max():g}, which could be "
            "classes or counts; give regression=false for classes, or regression=true for counts"
        )
    return False


def choose_labels(
    examples: Examples, positive: Any = None, regression: bool | None = None, match_case: Any = None
) -> Labels:
    """Return the label of each class, or no labels for a regression.

    Unless `regression` says which is meant, numbers are a regression if they have more than 20 values, or
    if most of them occur only once. But 0, 1, 2, ... in about equal shares are classes, however many.
    """
    require_choice("regression", regression, [None, True, False])
    column, numbers = examples.target, not (is_text(examples.target) or as_tuple(positive))
    if regression and not numbers:
        raise InputError(f"regression needs numbers in {quoted(column.name)}, and no positive=")
    if regression or (regression is None and numbers and _is_measurement(column)):
        return Labels(())
    if not as_tuple(positive) and isinstance(examples.features, pd.DataFrame):
        examples.require_labels()
    return Labels.of(column, positive, match_case)


def describe_labels(labels: Labels) -> str:
    if not labels.values:
        return "The target is a value to regress on."
    if len(labels.values) > 2:
        return f"The classes are {listed(labels.values)}; positive= makes the task binary."
    no, yes = map(quoted, labels.values)
    return f"The label {yes} is +1 and {no} is −1."
