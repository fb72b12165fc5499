"""Real data as a distribution: samples from a training set, and the risk on a test set."""

import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_choice, require_int, require_number
from pacexp._core.fields import set_fields
from pacexp._core.resources import with_cpu_default
from pacexp._core.wording import counted, listed
from pacexp.data.arrays import as_arrays, as_floats, fingerprints, npz_parts
from pacexp.data.examples import FEW_VALUES
from pacexp.distributions.base import Distribution, Nodes, register
from pacexp.losses import Loss, as_loss
from pacexp.tasks import REGRESSION, Task


@register("pool")
@dataclass(frozen=True, eq=False, repr=False)
class Pool(Distribution):
    """Each sample is drawn without replacement from `train`, and the risk is measured on `test`.

    Each is a pair (x, y) with x of any shape (n, ...), a torch Dataset or DataLoader, or an .npz file. One
    file with `x_train`, `y_train`, `x_test` and `y_test` serves as both. Inputs are used as they are.
    Labels are numbered in sorted order, and of two the second is +1. Floats with more than 20 values are a
    regression, unless `regression` says otherwise. `label_noise` is the chance that a label is replaced
    by one of the others, afresh in each sample; the test risk is under the same noise.

    If the rows are independent draws from the world, so is each sample, and the bounds speak of that
    world. But trials share rows, so their spread is too small and the audit tests nothing.

    >>> x, y = torch.rand(30, 4, 4), torch.arange(30) % 3
    >>> Pool((x[:20], y[:20]), (x[20:], y[20:])).sample(8)[0].shape
    torch.Size([8, 4, 4])
    """

    train: Any = None
    test: Any = None
    label_noise: float = 0.0
    _: KW_ONLY
    regression: bool | None = None
    _x: np.ndarray = field(init=False)
    _y: Tensor = field(init=False)
    _test: Nodes = field(init=False)
    _task: Task = field(init=False)
    _description: str = field(init=False)
    _notes: list[str] = field(init=False)

    @with_cpu_default
    def __post_init__(self) -> None:
        require_choice("regression", self.regression, [None, True, False])
        set_fields(self, label_noise=require_number("label_noise", self.label_noise, 0, 1))
        (x, y), (test_x, test_y) = self._read()
        targets, task, meaning = self._encoded(np.concatenate([y, test_y]))
        set_fields(self, _x=x, _y=targets[: len(y)], _task=task)
        set_fields(self, _test=self._as_nodes(as_floats(test_x).flatten(1), targets[len(y) :]))

        rows, test_rows = fingerprints(x), fingerprints(test_x.astype(x.dtype))
        digest = hashlib.blake2b(b"".join([*rows, *test_rows, targets.numpy().tobytes()]), digest_size=6)
        sizes = f"train={len(x)}, test={len(test_x)}, shape={x.shape[1:]}"
        set_fields(
            self, _description=f"{sizes}, label_noise={self.label_noise:g}, content={digest.hexdigest()}"
        )
        notes = [
            f"Samples are drawn without replacement from {counted(len(x), 'row')}, so trials share rows. "
            f"The test risk is that on {counted(len(test_x), 'other row')}. {meaning}"
        ]
        if shared := sum(map(set(rows).__contains__, test_rows)):
            notes.append(
                f"{shared:,} of the test rows have the inputs of a training row. That is harmless if such "
                "rows recur by nature, but if they are copies the test risk is too low."
            )
        set_fields(self, _notes=notes)

    def _read(self) -> list[tuple[np.ndarray, np.ndarray]]:
        if self.train is None:
            raise InputError(
                "distribution=pool needs data=FILE.npz, or distribution.train and distribution.test"
            )
        both = isinstance(self.train, str | os.PathLike) and "test" in npz_parts(self.train)
        if self.test is None and not both:
            raise InputError("Pool needs test: rows that are not in train, or x_test and y_test in its file")
        parts = [as_arrays(self.train), as_arrays(self.train if self.test is None else self.test, "test")]
        (x, y), (test_x, test_y) = parts
        if x.shape[1:] != test_x.shape[1:]:
            raise InputError(f"train's inputs have shape {x.shape[1:]}, and test's {test_x.shape[1:]}")
        if (y.dtype.kind in "biuf") != (test_y.dtype.kind in "biuf"):
            raise InputError(f"train's targets are {y.dtype}, and test's {test_y.dtype}")
        if x.shape == test_x.shape and np.array_equal(x, test_x) and np.array_equal(y, test_y):
            raise InputError("test is the training set itself; give rows that are not in it")
        return parts

    def _encoded(self, targets: np.ndarray) -> tuple[Tensor, Task, str]:
        values, classes = np.unique(targets, return_inverse=True)
        measured = targets.dtype.kind == "f" and len(values) > FEW_VALUES
        if measured if self.regression is None else self.regression:
            if self.label_noise or targets.dtype.kind not in "biuf":
                raise InputError("a regression needs numbers as its targets, and no label_noise")
            return (
                torch.from_numpy(targets.astype(np.float64)),
                REGRESSION,
                "The target is a value to regress on.",
            )
        if len(values) < 2:
            raise InputError(f"every row has the label {values[0]}, so there is nothing to learn")
        meaning = f"The classes are {listed(values.tolist())}"
        meaning += ", and the second is +1." if len(values) == 2 else "."
        return torch.from_numpy(classes), Task(len(values)), meaning

    def _labels(self, classes: Tensor) -> Tensor:
        return 2 * classes - 1 if self._task.classes == 2 else classes

    def _as_nodes(self, x: Tensor, y: Tensor) -> Nodes:
        count, noise = self._task.classes, self.label_noise
        shifts = torch.arange(count if noise else 1)[:, None]
        chances = torch.tensor(
            [1 - noise, *[noise / max(1, count - 1)] * (len(shifts) - 1)], dtype=torch.float64
        )
        outcomes = self._labels((y + shifts) % count) if count else y[None]
        outcomes = outcomes if count > 2 else outcomes.to(x.dtype)
        return Nodes(x, outcomes, chances[:, None].repeat(1, len(x)) / len(x), "sample")

    def __repr__(self) -> str:
        return f"Pool({self._description})"

    @property
    def task(self) -> Task:
        return self._task

    @property
    def notes(self) -> list[str]:
        return list(self._notes)

    @property
    def pool_size(self) -> int:
        return len(self._x)

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        if require_int("m", m) > self.pool_size:
            raise InputError(f"the pool has {counted(self.pool_size, 'training row')}, too few for m = {m:,}")
        orders = [torch.randperm(self.pool_size, generator=generator)[:m] for _ in range(math.prod(batch))]
        rows = torch.stack(orders).reshape(*batch, m)
        x, y = as_floats(self._x[rows.numpy()]), self._y[rows]
        if count := self._task.classes:
            flipped = torch.rand(y.shape, generator=generator, dtype=torch.float64) < self.label_noise
            y = self._labels((y + flipped * torch.randint(1, count, y.shape, generator=generator)) % count)
        return x, y if count > 2 else y.to(x.dtype)

    def nodes(self) -> Nodes:
        return self._test

    def bayes_risk(self, loss: str | Loss = "zero_one") -> None:
        # The least risk on the test rows says nothing of the world's.
        as_loss(loss)
