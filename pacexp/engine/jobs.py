"""A job: learners that share samples of one size, and what is measured on them."""

import hashlib
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pacexp._core.schema import Column
from pacexp.distributions.base import Distribution
from pacexp.engine.sampling import Source
from pacexp.engine.sweep import Variant, distinct_learners
from pacexp.engine.tables import Point, joined
from pacexp.learners.base import Learner, Samples


class Measured(NamedTuple):
    """What a chunk of trials gave. `columns` has each learner's, with one value or one for each trial.

    `sums` are totals over the chunk, for what is too large to keep trial by trial.
    """

    columns: list[dict[Column, np.ndarray]]
    sums: dict[str, np.ndarray]

    def stored(self) -> dict[str, np.ndarray]:
        """Under the names that a run folder's chunks have."""
        return self.sums | {
            f"{position}|{column.label}": values
            for position, own in enumerate(self.columns)
            for column, values in own.items()
        }

    @classmethod
    def restored(cls, arrays: dict[str, np.ndarray], learners: int) -> "Measured":
        measured = cls([{} for _ in range(learners)], {})
        for name, values in arrays.items():
            position, bar, label = name.partition("|")
            if bar:
                measured.columns[int(position)][Column.parse(label)] = values
            else:
                measured.sums[name] = values
        return measured


@dataclass(frozen=True)
class Job(ABC):
    """Fit each variant's learner on `trials` samples of size m. A subclass says what to measure."""

    source: Source
    variants: Sequence[Variant]
    m: int
    trials: int

    @property
    @abstractmethod
    def identity(self) -> tuple[Any, ...]:
        """All that its numbers depend on besides the samples. A resumed run finds its chunks by it."""

    @abstractmethod
    def measure(self, samples: Samples, truth: Distribution) -> Measured:
        """Fit `learners` on one chunk. This runs on a worker."""

    def add_sums(self, totals: Any, sums: dict[str, np.ndarray]) -> Any:
        """Add a chunk's sums to the totals so far, which begin as None."""
        return None

    def complete(self, point: Point, position: int, totals: Any) -> Point:
        """Add to the point of the learner at `position` what its columns do not say."""
        return point

    @property
    def learners(self) -> list[Learner]:
        return distinct_learners(self.variants)

    @property
    def trial_bytes(self) -> int:
        return max(each.trial_bytes(self.m, self.source.dim) for each in self.learners)

    @property
    def key(self) -> str:
        text = re.sub(r" at 0x[0-9a-f]+", "", repr((self.source, self.m, self.trials, repr(self.identity))))
        return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()

    def points(self, chunks: Sequence[Measured], lengths: Sequence[int], totals: Any) -> list[Point]:
        """A point for each variant, from the chunks so far."""
        positions = {id(each): position for position, each in enumerate(self.learners)}
        points = []
        for variant in self.variants:
            position = positions[id(variant.learner)]
            columns, reasons = _gathered([chunk.columns[position] for chunk in chunks], lengths)
            point = Point(variant.keys_at(self.m), columns, self.source.task.loss, reasons=reasons)
            points.append(self.complete(point, position, totals))
        return points


def _gathered(
    chunks: Sequence[dict[Column, np.ndarray]], lengths: Sequence[int]
) -> tuple[dict[Column, np.ndarray], dict[Column, str]]:
    """One learner's columns over the chunks, and why each absent bound does not apply."""
    columns, reasons = {}, {}
    for column in dict.fromkeys(column for chunk in chunks for column in chunk):
        # A bound that refused only some chunks gets the trivial value there: no trial is dropped.
        filler = np.asarray(math.inf if column.kind else math.nan)
        parts = [chunk.get(column, filler) for chunk in chunks]
        if column.kind == "reason":
            reasons[column] = next(str(part) for part in parts if part is not filler)
        elif all(part.ndim == 0 and part == parts[0] for part in parts):
            columns[column] = np.broadcast_to(parts[0], sum(lengths))
        else:
            columns[column] = joined(parts, lengths)
    return columns, reasons
