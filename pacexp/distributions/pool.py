"""Real data as a distribution: samples from a training set, and the risk on a test set."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_int
from pacexp._core.fields import Probability, set_fields
from pacexp._core.inputs import is_array, is_sparse, take_rows
from pacexp._core.resources import with_cpu_default
from pacexp._core.wording import counted
from pacexp.data.dependence import is_scaled_by_itself
from pacexp.data.reading.reader import checked_options
from pacexp.distributions.base import Nodes
from pacexp.distributions.pool_reader import PoolContents, PoolReader
from pacexp.distributions.registry import register
from pacexp.distributions.user_rows import UserRows
from pacexp.losses import Loss, as_loss
from pacexp.models.input_form import InputForm, exact_floats
from pacexp.tasks import Task, as_tensor, require_finite


@register("pool")
@dataclass(frozen=True, eq=False, repr=False)
class Pool(UserRows):
    """Draws each sample without replacement from `train`, and measures the risk on `test`.

    Each of `train` and `test` is a pair (x, y) with inputs of any kind, a torch Dataset or DataLoader, an
    .npz file, or a table. One file with `x_train`, `y_train`, `x_test` and `y_test` serves as both. `target`,
    `positive` and `regression` are as for `Table`, and `reading` holds any options of
    `pacexp.data.read_table`.

    Inputs are used as they are, except that a table loses any column that identifies its rows. Where a table
    has text or gaps, their encoding is learnt on a tenth of the training rows, and those rows are left out of
    every sample. `label_noise` is the chance that a label is replaced by one of the others, afresh in each
    sample. The test risk is measured under the same noise.

    The bounds speak of the population that the rows came from, and assume that the rows are independent draws
    from it. A pool is therefore refused if over 1% of either part's rows are copies. `copies="drop"` keeps
    one row for each input, and `copies="independent"` declares that inputs recur by nature. Trials share
    rows, so their spread understates that of independent samples, and the audit cannot test the bounds.

    If several rows come from one subject, `groups` names the column of subjects, or is a pair of arrays for
    the two parts. One random row of each subject is then kept.

    >>> x, y = torch.rand(30, 4, 4), torch.arange(30) % 3
    >>> Pool((x[:20], y[:20]), (x[20:], y[20:])).sample(8)[0].shape
    torch.Size([8, 4, 4])
    """

    train: Any = None
    test: Any = None
    label_noise: Probability = 0.0
    _: KW_ONLY
    regression: bool | None = None
    target: Any = None
    positive: Any = None
    copies: Literal["detect", "independent", "drop"] = "detect"
    groups: Any = None
    reading: Mapping[str, Any] | None = None
    form: InputForm = field(init=False)
    _reader: PoolReader = field(init=False)
    _contents: PoolContents = field(init=False)
    #: The inputs of the training and the test part, in the form that the learner at hand takes.
    _x: list[Any] = field(init=False)
    _scaled: bool = field(init=False)

    @with_cpu_default
    def __post_init__(self) -> None:
        super().__post_init__()
        options = checked_options(dict(self.reading or {}))
        reader = PoolReader(self.train, self.test, self.target, self.groups, options)
        contents = reader.read(self.positive, self.regression, self.copies)
        if self.label_noise and not contents.labels:
            raise InputError("a regression takes no label_noise")
        x = contents.inputs
        form = _form_of(x, contents.labels)
        scaled = is_scaled_by_itself(x[:1]) or is_scaled_by_itself(x)
        set_fields(self, form=form, _reader=reader, _contents=contents, _x=x, _scaled=scaled)

    def presented_for(self, takes_as_given: Callable[[Any], bool]) -> Self:
        if is_sparse(self._x[0]) and not takes_as_given(self._x[0]):
            return self._with_inputs([as_tensor("x", each) for each in self._x])
        # The empty frame spares a second reading for a learner that takes no table at all.
        if self._contents.is_table and takes_as_given(pd.DataFrame()):
            frames = self._reader.frames(self._contents.rows)
            if takes_as_given(frames[0]):
                return self._with_inputs(frames)
        return self

    def _with_inputs(self, x: list[Any]) -> Self:
        return self._with_fields(_x=x, form=_form_of(x, self.form.labels))

    def _flat(self, part: int, rows: np.ndarray) -> Tensor:
        """Return the inputs of some rows of the training or the test part, as the engine holds them."""
        if self.form.numbered:
            return torch.from_numpy(rows + part * self.pool_size).double()[..., None]
        inputs = as_tensor("x", take_rows(self._x[part], rows), borrowed=True)
        return exact_floats(inputs if inputs.ndim > rows.ndim else inputs[..., None])

    def _targets(self, classes: Tensor, like: Tensor) -> Tensor:
        if self.task.classes > 2:
            return classes
        return (2 * classes - 1 if self.task.classes else classes).to(like.dtype)

    def __repr__(self) -> str:
        contents = self._contents
        sizes = f"train={self.pool_size}, test={len(contents.targets[1])}"
        if is_array(contents.inputs[0]):
            sizes += f", shape={tuple(contents.inputs[0].shape[1:])}"
        return f"Pool({sizes}, label_noise={self.label_noise:g}, content={contents.digest})"

    @property
    def task(self) -> Task:
        return Task(len(self._contents.labels))

    @property
    def notes(self) -> list[str]:
        sampling = (
            f"Samples are drawn without replacement from {counted(self.pool_size, 'row')}, so trials share "
            f"rows. The test risk is that on {counted(len(self._contents.targets[1]), 'other row')}."
        )
        return [sampling, *self._contents.notes]

    @property
    def pool_size(self) -> int:
        return len(self._contents.targets[0])

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Draw m training rows without replacement.

        Inputs that are not an array, such as text, are returned as row numbers, which `form.restore` turns
        back into the inputs.
        """
        if require_int("m", m) > self.pool_size:
            raise InputError(f"the pool has {counted(self.pool_size, 'training row')}, too few for m = {m:,}")
        orders = [torch.randperm(self.pool_size, generator=generator)[:m] for _ in range(math.prod(batch))]
        rows = torch.stack(orders).reshape(*batch, m)
        x, y = self._flat(0, rows.numpy()), self._contents.targets[0][rows]
        if count := self.task.classes:
            flipped = torch.rand(y.shape, generator=generator, dtype=torch.float64) < self.label_noise
            y = (y + flipped * torch.randint(1, count, y.shape, generator=generator)) % count
        return x, self._targets(y, x)

    def facts(self) -> dict[str, Any]:
        return {"scaled_by_sample": True} if self._scaled else {}

    def nodes(self) -> Nodes:
        count, noise, y = self.task.classes, self.label_noise, self._contents.targets[1]
        x = self._flat(1, np.arange(len(y))).flatten(1)
        outcomes, chances = y[None], [1 - noise]
        if noise:
            # Each row also has every other label, with an equal part of the noise.
            outcomes = (y + torch.arange(count)[:, None]) % count
            chances += [noise / (count - 1)] * (count - 1)
        weights = torch.tensor(chances, dtype=torch.float64)[:, None].repeat(1, len(y)) / len(y)
        return Nodes(x, self._targets(outcomes, x), weights, "sample")

    def bayes_risk(self, loss: str | Loss = "zero_one") -> None:
        """Return None, since the least risk on the test rows says nothing of the population's."""
        as_loss(loss)


def _form_of(parts: list[Any], labels: tuple[Any, ...]) -> InputForm:
    if not all(map(is_array, parts)):
        return InputForm(labels=labels, sources=tuple(parts), numbered=True)
    if parts[0].shape[1:] != parts[1].shape[1:]:
        shapes = [tuple(each.shape[1:]) for each in parts]
        raise InputError(f"train's inputs have shape {shapes[0]}, and test's {shapes[1]}")
    for name, each in zip(("train", "test"), parts, strict=True):
        require_finite(f"{name}: x", as_tensor(name, each, borrowed=True))
    return InputForm.of(parts[0][:1], labels)[0]
