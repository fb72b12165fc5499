"""Learn imputation, scaling and encoding on some rows, and apply them to any."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.memory import free_host_memory
from pacexp._core.wording import quoted
from pacexp.data.reading.dates import usual_date
from pacexp.data.reading.options import folded, unquoted
from pacexp.data.reading.reader import is_text

#: The most values of one text column that get a coordinate of their own.
MOST_LEVELS = 64


@dataclass(frozen=True)
class Numeric:
    """Maps a column of numbers by x ↦ (x − centre)/spread, with `fill` in place of a gap."""

    name: str
    fill: float
    centre: float
    spread: float
    width = 1

    @classmethod
    def learn(cls, column: pd.Series, scale: bool) -> "Numeric":
        cells = column.to_numpy()
        values = cells[~np.isnan(cells)]
        # In units of the largest value no square overflows.
        unit = float(np.abs(values).max(initial=0)) or 1.0
        fill = 2 * float(np.median(values / 2)) if len(values) else 0.0
        if not scale:
            return cls(str(column.name), fill, 0.0, 1.0)
        if not len(values) or values.min() == values.max():
            return cls(str(column.name), fill, fill, 1.0)
        filled = np.where(np.isnan(cells), fill, cells) / unit
        return cls(str(column.name), fill, unit * float(filled.mean()), unit * float(filled.std()) or 1.0)

    def write(self, column: pd.Series, out: np.ndarray) -> None:
        if is_text(column):
            raise InputError(
                f"column {quoted(self.name)} held numbers in training, but row {column.first_valid_index()} "
                f"has {quoted(column.dropna().iloc[0])}"
            )
        cells = column.to_numpy()
        with np.errstate(over="ignore"):
            out[:, 0] = np.where(np.isnan(cells), self.fill, cells) / self.spread - self.centre / self.spread


@dataclass(frozen=True)
class OneHot:
    """Gives each of `levels` a coordinate, where None is a gap. Any other value is 0 in all of them."""

    name: str
    levels: list[str | None]
    match_case: bool

    @classmethod
    def learn(cls, column: pd.Series, match_case: bool) -> "OneHot":
        codes, first, counts = np.unique(column.cat.codes, return_index=True, return_counts=True)
        # Ties go by position, so that the result does not depend on how the values are spelt.
        order = np.lexsort((first, -counts))[:MOST_LEVELS]
        kept = codes[order][counts[order] > 1]
        return cls(str(column.name), [None if c < 0 else column.cat.categories[c] for c in kept], match_case)

    @property
    def width(self) -> int:
        return len(self.levels)

    def positions(self, values: Iterable[str | None]) -> np.ndarray:
        """Return each value's coordinate, or −1. A level also matches as another file may spell it."""

        def exact(value: str | None) -> str | None:
            return value if value is None or self.match_case else folded(value)

        def respelt(value: str | None) -> str | None:
            return value and exact(re.sub(r"^(-?\d+)\.0$", r"\1", usual_date(unquoted(value))))

        first, second = ({key(level): i for i, level in enumerate(self.levels)} for key in (exact, respelt))
        return np.array([first.get(exact(each), second.get(respelt(each), -1)) for each in values], dtype=int)

    def write(self, column: pd.Series, out: np.ndarray) -> None:
        found = self.positions([*column.cat.categories, None])
        out[:] = found[column.cat.codes.to_numpy()][:, None] == np.arange(self.width)


@dataclass(frozen=True)
class Preprocessing:
    """Maps a table's rows to points in R^dim, with one step for each column.

    Gaps among numbers take the median, and the column then gets mean 0 and variance 1. Text becomes
    one-hot over its 64 commonest values that occur at least twice, and a gap counts as a value.

    >>> from pacexp.data import read_table
    >>> frame = read_table({"mass": [1, 3, 1, 3], "kind": ["a", "a", "b", "c"]}).frame
    >>> Preprocessing.learn(frame)(frame).round(6).tolist()
    [[-1.0, 1.0], [1.0, 1.0], [-1.0, 0.0], [1.0, 0.0]]
    """

    steps: tuple[Numeric | OneHot, ...]

    @classmethod
    def learn(
        cls, frame: pd.DataFrame, scale: bool = True, match_case: bool | None = None
    ) -> "Preprocessing":
        if not isinstance(scale, bool):
            raise InputError(f"scale must be true or false, not {scale!r}")
        learnt = cls(
            tuple(
                OneHot.learn(column, bool(match_case)) if is_text(column) else Numeric.learn(column, scale)
                for _, column in frame.items()
            )
        )
        if not learnt.dim:
            raise InputError("no feature is usable: every column is text in which no value occurs twice")
        return learnt

    @property
    def dim(self) -> int:
        return sum(step.width for step in self.steps)

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        """Return points (rows, dim) in float64. The frame's columns must be in the order of the steps."""
        if (needed := 16 * len(frame) * self.dim) > free_host_memory():
            raise InputError(
                f"{len(frame):,} rows of {self.dim:,} encoded features need {needed / 1e9:.1f} GB of memory, "
                "more than is free; leave out columns of text with ignore="
            )
        points, start = np.empty((len(frame), self.dim), order="F"), 0
        for step, (_, column) in zip(self.steps, frame.items(), strict=True):
            step.write(column, points[:, start : start + step.width])
            start += step.width
        return np.ascontiguousarray(points)

    def unknown_columns(self, frame: pd.DataFrame) -> dict[str, tuple[str, str]]:
        """Find the text columns that hold no learnt level. Return a value and a level of each."""
        unknown = {}
        for step, (_, column) in zip(self.steps, frame.items(), strict=True):
            if isinstance(step, OneHot) and (level := next(filter(None, step.levels), None)):
                values = list(column.cat.categories)
                if values and (step.positions(values) < 0).all():
                    unknown[step.name] = values[0], level
        return unknown

    def to_json(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.steps))

    @classmethod
    def from_json(cls, steps: list[dict[str, Any]]) -> "Preprocessing":
        return cls(tuple(OneHot(**step) if "levels" in step else Numeric(**step) for step in steps))
