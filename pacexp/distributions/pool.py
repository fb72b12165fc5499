"""Real data as a distribution: samples from a training set, and the risk on a test set."""

import hashlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_int
from pacexp._core.fields import Probability, set_fields
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import as_array, is_array, is_sparse, take_rows
from pacexp._core.resources import with_cpu_default
from pacexp._core.seeding import generator_for
from pacexp._core.wording import counted, listed
from pacexp.data.dependence import (
    has_copies,
    identifier_columns,
    is_scaled_by_itself,
    left_out_note,
    repeated,
    share_rows,
    without_identifiers,
)
from pacexp.data.examples import Examples, label_key, read_examples, read_foreign_examples
from pacexp.data.given import given_examples, is_table, npz_names, read_pair, select_examples
from pacexp.data.preprocessing import Preprocessing
from pacexp.data.reading.options import ReadOptions, find_column
from pacexp.data.reading.reader import checked_options, is_text
from pacexp.data.targets import choose_labels, describe_labels
from pacexp.distributions.base import Nodes, register
from pacexp.distributions.user_rows import UserRows
from pacexp.losses import Loss, as_loss
from pacexp.models.input_form import InputForm, exact_floats
from pacexp.tasks import Task, as_tensor, require_finite

#: Copies in more than this share of either part are refused. Fewer move a risk by less than this.
_MOST_COPIES = 0.01
#: The share of the training rows that is set aside to learn how to encode text and fill gaps.
_RESERVE = 0.1


@register("pool")
@dataclass(frozen=True, eq=False, repr=False)
class Pool(UserRows):
    """Draws each sample without replacement from `train`, and measures the risk on `test`.

    Each of `train` and `test` is a pair (x, y) with inputs of any kind, a torch Dataset or DataLoader, an
    .npz file, or a table. One file with `x_train`, `y_train`, `x_test` and `y_test` serves as both. `target`,
    `positive` and `regression` are as for `Table`, and `reading` holds any options of
    `pacexp.data.read_table`.

    Inputs are used as they are. Where a table has text or gaps, their encoding is learnt on a tenth of the
    training rows, and those rows are left out of every sample. `label_noise` is the chance that a label is
    replaced by one of the others, afresh in each sample; the test risk is under the same noise.

    The bounds speak of the population that the rows came from, and assume that the rows are independent draws
    from it. A pool is therefore refused if over 1% of either part's rows are copies. `copies="drop"` keeps
    one row for each input, and `copies="independent"` declares that inputs recur by nature. Trials share
    rows, so their spread is too small and the audit tests nothing.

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
    #: For the training and the test part: the positions of the rows in use, their inputs and their targets.
    _rows: list[np.ndarray] = field(init=False)
    _x: list[Any] = field(init=False)
    _y: list[Tensor] = field(init=False)
    _is_table: bool = field(init=False)
    _scaled: bool = field(init=False)
    _task: Task = field(init=False)
    _description: str = field(init=False)
    _notes: list[str] = field(init=False)

    @with_cpu_default
    def __post_init__(self) -> None:
        super().__post_init__()
        (train, test), rows = self._one_row_a_subject(self._read(read_examples))
        both = replace(train, target=pd.concat([train.target, test.target]))
        if is_text(train.target) != is_text(test.target):
            raise InputError("the targets of one of train and test are text, and those of the other numbers")
        if is_text(train.target):
            both = replace(both, target=both.target.astype("category"))
        labels = choose_labels(both, self.positive, self.regression)
        if self.label_noise and not labels.values:
            raise InputError("a regression takes no label_noise")
        notes, table = [*train.notes, describe_labels(labels)], isinstance(train.features, pd.DataFrame)
        if table and (ids := identifier_columns(train.features)):
            train, test = (replace(each, features=each.features.drop(columns=ids)) for each in (train, test))
            notes.append(left_out_note(ids))
        prints = [fingerprints(each.features, rounded=False) for each in (train, test)]
        kept = self._rows_without_copies(
            [
                take_rows(each.features, own) if self.groups is not None else each.features
                for each, own in zip((train, test), rows, strict=True)
            ]
        )
        rows = [own[each] for own, each in zip(rows, kept, strict=True)]
        encode = _encoding(train.features, test.features, rows, notes) if table else None
        parts = [
            each if len(kept) == len(each.target) else select_examples(each, kept)
            for each, kept in zip((train, test), rows, strict=True)
        ]
        x = [encode(each.features) if encode else each.features for each in parts]
        y = [torch.tensor(labels.encode(each.target)) for each in parts]
        set_fields(self, _rows=rows, _x=x, _y=y, _is_table=table, _task=Task(len(labels.values)))
        set_fields(
            self,
            form=_form_of(x, labels.values),
            _scaled=is_scaled_by_itself(x[:1]) or is_scaled_by_itself(x),
        )

        content = b"".join(each.tobytes() for each in (*prints, *rows, *(targets.numpy() for targets in y)))
        sizes = f"train={len(y[0])}, test={len(y[1])}" + (
            f", shape={tuple(x[0].shape[1:])}" if is_array(x[0]) else ""
        )
        digest = hashlib.blake2b(content, digest_size=6).hexdigest()
        sampling = (
            f"Samples are drawn without replacement from {counted(len(y[0]), 'row')}, so trials share rows. "
            f"The test risk is that on {counted(len(y[1]), 'other row')}."
        )
        set_fields(self, _description=f"{sizes}, label_noise={self.label_noise:g}, content={digest}")
        set_fields(self, _notes=[sampling, *notes])

    def _read(self, read_table: Callable[[Any, Any, ReadOptions], Examples]) -> list[Examples]:
        if self.train is None:
            raise InputError(
                "distribution=pool needs data=FILE.npz, or distribution.train and distribution.test"
            )
        if self.test is None and not npz_names(self.train, "test"):
            raise InputError("Pool needs test: rows that are not in train, or x_test and y_test in its file")
        options, parts = checked_options(dict(self.reading or {})), list[Examples]()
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
        return _aligned(*parts)

    def _one_row_a_subject(self, parts: list[Examples]) -> tuple[list[Examples], list[np.ndarray]]:
        """Return the parts without their column of groups, and the positions of independent rows in each."""
        if self.groups is None:
            return parts, [np.arange(len(each.target)) for each in parts]
        if isinstance(self.groups, str) and isinstance(parts[0].features, pd.DataFrame):
            name = find_column("groups", self.groups, list(parts[0].features))
            groups = [each.features[name] for each in parts]
            parts = [replace(each, features=each.features.drop(columns=name)) for each in parts]
        elif list(map(np.shape, groups := list(self.groups))) != [each.target.shape for each in parts]:
            raise InputError(
                "groups must name a column of the tables, or be a pair with a subject for each row"
            )
        names = pd.Series([label_key(each) for part in groups for each in as_array(part)])
        order = torch.randperm(len(names), generator=generator_for("pool subjects")).numpy()
        in_train, cut = order[order < len(groups[0])], len(groups[0])
        # A subject in both parts stays in the training part alone.
        first = (
            names.iloc[np.append(in_train, order[order >= cut])]
            .drop_duplicates()
            .index.sort_values()
            .to_numpy()
        )
        if first[-1] < cut:
            raise InputError("groups: every subject of test is in train too, so none is new")
        return parts, [first[first < cut], first[first >= cut] - cut]

    def _rows_without_copies(self, inputs: list[Any]) -> list[np.ndarray]:
        prints = [fingerprints(each, rounded=self.copies != "drop") for each in inputs]
        if np.array_equal(prints[0], prints[1]):
            raise InputError("test is the training set itself; give rows that are not in it")
        both, cut = np.concatenate(prints), [len(prints[0])]
        if self.copies == "drop":
            first = np.split(~pd.Series(both).duplicated().to_numpy(), cut)
            if not first[1].any():
                raise InputError("copies=drop leaves no test row: each has the input of a training row")
            return list(map(np.flatnonzero, first))
        shares = [each.mean() for each in np.split(repeated(both), cut)]
        if (
            self.copies == "detect"
            and max(shares) > _MOST_COPIES
            and (share_rows(*prints) or has_copies(inputs, prints))
        ):
            raise InputError(
                f"{shares[0]:.0%} of the training rows and {shares[1]:.0%} of the test rows have an input "
                "that occurs more than once, which makes risks and bounds too low if they are copies. Give "
                "copies=drop to keep one row of each input, or copies=independent if such rows recur by "
                "nature"
            )
        return [np.arange(len(each)) for each in prints]

    def presented_for(self, takes_as_given: Callable[[Any], bool]) -> Self:
        x = self._x
        if is_sparse(x[0]) and not takes_as_given(x[0]):
            x = [as_tensor("x", each) for each in x]
        # The empty frame spares a second reading for a learner that takes no table at all.
        elif self._is_table and takes_as_given(pd.DataFrame()):
            parts, _ = self._one_row_a_subject(self._read(read_foreign_examples))
            ids = identifier_columns(parts[0].features)
            frames = [
                without_identifiers(take_rows(each.features, rows), ids)
                for each, rows in zip(parts, self._rows, strict=True)
            ]
            x = frames if takes_as_given(frames[0]) else x
        return self if x is self._x else self._with_fields(_x=x, form=_form_of(x, self.form.labels))

    def _flat(self, part: int, rows: np.ndarray) -> Tensor:
        """Return the inputs of some rows of the training or the test part, as the engine holds them."""
        if self.form.numbered:
            return torch.from_numpy(rows + part * len(self._y[0])).double()[..., None]
        inputs = as_tensor("x", take_rows(self._x[part], rows), borrowed=True)
        return exact_floats(inputs if inputs.ndim > rows.ndim else inputs[..., None])

    def _targets(self, classes: Tensor, like: Tensor) -> Tensor:
        count = self._task.classes
        return classes if count > 2 else (2 * classes - 1 if count else classes).to(like.dtype)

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
        return len(self._y[0])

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
        x, y = self._flat(0, rows.numpy()), self._y[0][rows]
        if count := self._task.classes:
            flipped = torch.rand(y.shape, generator=generator, dtype=torch.float64) < self.label_noise
            y = (y + flipped * torch.randint(1, count, y.shape, generator=generator)) % count
        return x, self._targets(y, x)

    def facts(self) -> dict[str, Any]:
        return {"scaled_by_sample": True} if self._scaled else {}

    def nodes(self) -> Nodes:
        count, noise, y = self._task.classes, self.label_noise, self._y[1]
        x, shifts = self._flat(1, np.arange(len(y))).flatten(1), torch.arange(count if noise else 1)[:, None]
        chances = [1 - noise, *[noise / max(1, count - 1)] * (len(shifts) - 1)]
        weights = torch.tensor(chances, dtype=torch.float64)[:, None].repeat(1, len(y)) / len(y)
        return Nodes(x, self._targets((y + shifts) % count if count else y[None], x), weights, "sample")

    def bayes_risk(self, loss: str | Loss = "zero_one") -> None:
        """Return None, since the least risk on the test rows says nothing of the population's."""
        # The least risk on the test rows says nothing of the world's.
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


def _encoding(
    train: pd.DataFrame, test: pd.DataFrame, rows: list[np.ndarray], notes: list[str]
) -> Callable[[pd.DataFrame], np.ndarray]:
    """Learn how a table becomes numbers. The rows that it is learnt on are taken out of `rows`."""
    basis = train
    if any(is_text(column) or column.hasnans for frame in (train, test) for _, column in frame.items()):
        order = torch.randperm(len(rows[0]), generator=generator_for("pool reserve")).numpy()
        reserved, kept = np.split(rows[0][order], [math.ceil(_RESERVE * len(order))])
        basis, rows[0] = train.iloc[reserved], np.sort(kept)
        notes.append(f"The encoding of text and gaps was learnt on {counted(len(reserved), 'further row')}.")
    return Preprocessing.learn(basis, scale=False)
