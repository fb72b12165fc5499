"""A table as a population: every row is equally likely, so every risk is an exact sum."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError, NotApplicable, require_int
from pacexp._core.fields import set_fields
from pacexp._core.fingerprints import fingerprints
from pacexp._core.wording import counted, listed
from pacexp.data.dependence import blank_identifiers, identifier_columns, left_out_note
from pacexp.data.examples import id_like, read_examples, read_foreign_examples
from pacexp.data.preprocessing import Preprocessing
from pacexp.data.reading.options import ReadOptions
from pacexp.data.targets import choose_labels, describe_labels
from pacexp.distributions.base import Distribution, Nodes
from pacexp.distributions.registry import register
from pacexp.distributions.user_rows import UserRows
from pacexp.facts import derived
from pacexp.losses import Loss
from pacexp.models.input_form import InputForm
from pacexp.tasks import Task

_TEST_RISK = (
    "The test risk is the mean loss over all of these rows, those drawn for training included, so it "
    "rewards memorising. The bounds speak of that risk. To judge a learner on new data, read the unseen "
    "risk (unseen_risk), the mean over the rows whose input the trial did not draw."
)


@dataclass(frozen=True, eq=False)
class _Population:
    x: Tensor
    y: Tensor
    task: Task
    nodes: Nodes
    description: str
    notes: list[str]


@register("table")
@dataclass(frozen=True, eq=False, repr=False)
class Table(UserRows):
    """Draws the rows of a file, DataFrame or array uniformly, with replacement.

    `target` is a column's name or position, by default the last, or an array of labels. `positive`
    names the labels that count as +1 against all others; without it, labels are numbered in sorted
    order. A target of many different numbers is a regression unless `regression` says
    otherwise. The other keywords are those of `pacexp.data.read_table`, and `notes` says what was read.

    Gaps are filled, text is encoded and, with `scale`, numbers are standardised, once and from all rows. That
    defines the population before any sample is drawn, so every bound keeps its premises. A `FunctionLearner`,
    or an `EstimatorLearner` with a pipeline, gets the table's own columns instead. Columns that identify the
    rows are not used as features.

    The risk is the mean loss on this table, and not on the population that the table came from. Rows recur in
    large samples, and the Bayes risk is 0 unless equal inputs have different targets. Since the risk counts
    the rows that a learner was trained on, runs also record `unseen_risk`, the mean loss on the rows whose
    input the trial did not draw. That value is missing if a trial drew every input, or if the risk comes from
    a test sample.

    >>> table = Table({"size": [1, 1, 1, 2], "kind": ["a", "a", "b", "b"]})
    >>> table.sample(5)[0].shape, table.bayes_risk()
    (torch.Size([5, 1]), 0.25)
    """

    data: Any = None
    target: Any = None
    _: KW_ONLY
    positive: Any = None
    regression: bool | None = None
    scale: bool = True
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | int | None = None
    sheet: str | int | None = None
    skip: Sequence[int] = ()
    missing: Sequence[str] = ()
    text: Sequence[str | int] = ()
    ignore: Sequence[str | int] = ()
    match_case: bool | None = None
    format: str | None = None
    form: InputForm = field(init=False)
    _population: _Population = field(init=False)
    recorded: ClassVar[tuple[str, ...]] = ("unseen_risk",)

    def __post_init__(self) -> None:
        if self.data is None:
            raise InputError("distribution=table needs data=FILE, and target=COLUMN unless it is the last")
        examples = read_examples(self.data, self.target, ReadOptions.among(vars(self)))
        if ids := identifier_columns(examples.features):
            features, notes = examples.features.drop(columns=ids), [*examples.notes, left_out_note(ids)]
            examples = replace(examples, features=features, notes=notes)
        labels = choose_labels(examples, self.positive, self.regression, self.match_case)
        task, y = Task(len(labels.values)), torch.tensor(labels.encode(examples.target))
        y = 2 * y.double() - 1 if task.classes == 2 else y
        preprocessing = Preprocessing.learn(examples.features, self.scale, self.match_case)
        x = torch.from_numpy(preprocessing(examples.features))
        digest = hashlib.blake2b(x.numpy().data, digest_size=6)
        digest.update(y.numpy().data)
        description = f"{examples.source!r}, rows={len(x)}, dim={x.shape[1]}, content={digest.hexdigest()}"
        nodes = _merged(x, y, task)
        population = (
            f"The population is these {counted(len(x), 'row')}, with {len(nodes.x):,} distinct inputs."
        )
        notes = [*examples.notes, f"{population} {describe_labels(labels)}", _TEST_RISK]
        if suspects := id_like(examples.features):
            notes.append(f"Used as features, though they look like ids: {listed(suspects)} (see ignore=).")
        set_fields(self, _population=_Population(x, y, task, nodes, description, notes))
        set_fields(self, form=InputForm(dtype=x.dtype, labels=labels.values))

    def presented_for(self, takes_as_given: Callable[[Any], bool]) -> Self:
        # The empty frame spares a second reading for a learner that takes no table at all.
        if self.form.numbered or not takes_as_given(pd.DataFrame()):
            return self
        frame = read_foreign_examples(self.data, self.target, ReadOptions.among(vars(self))).features
        frame = blank_identifiers(frame, identifier_columns(frame))
        if not takes_as_given(frame):
            return self
        # Equal inputs get one position, so that they are one node.
        _, first, inverse = np.unique(
            fingerprints(frame, rounded=False), return_index=True, return_inverse=True
        )
        x, own = torch.from_numpy(first[inverse]).double()[:, None], self._population
        population = replace(own, x=x, nodes=_merged(x, own.y, own.task))
        return self._with_fields(_population=population, form=InputForm.of(frame, self.form.labels)[0])

    def __repr__(self) -> str:
        return f"Table({self._population.description})"

    @property
    def notes(self) -> list[str]:
        return list(self._population.notes)

    @property
    def task(self) -> Task:
        return self._population.task

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        x, y = self._population.x, self._population.y
        rows = torch.randint(len(x), (*batch, require_int("m", m)), generator=generator)
        return x[rows], y[rows]

    def nodes(self) -> Nodes:
        return self._population.nodes

    def facts(self) -> dict[str, Any]:
        if self.form.numbered:
            return {}
        squares = torch.linalg.vector_norm(self._population.x, dim=-1).square()
        # The margin covers a norm that is summed in another order.
        return {"radius": float(squares.max().sqrt()) * (1 + 1e-12), "mean_sq_norm": float(squares.mean())}


def _row_keys(x: Tensor) -> np.ndarray:
    """Return each input as one value that can be sorted."""
    # Adding zero makes −0.0 and 0.0 the same bytes.
    return np.ascontiguousarray(x.cpu().numpy() + 0.0).view(f"V{8 * x.shape[-1]}")[..., 0]


def _merged(x: Tensor, y: Tensor, task: Task) -> Nodes:
    """Return one node for each distinct input, as the Bayes risk requires, in the order of their keys."""
    _, first, inverse = np.unique(_row_keys(x), return_index=True, return_inverse=True)
    points, count = x[first], len(first)
    if not task.classes:
        groups = pd.Series(y.numpy()).groupby(inverse)
        mean, deviation = torch.tensor(groups.mean().to_numpy()), torch.tensor(groups.std(ddof=0).to_numpy())
        half = torch.tensor(groups.size().to_numpy()).double() / (2 * len(x))
        return Nodes(points, torch.stack([mean - deviation, mean + deviation]), half.expand(2, count))
    cells = y.clamp_min(0).long() * count + torch.from_numpy(inverse)
    weights = torch.bincount(cells, minlength=task.classes * count).reshape(-1, count).double() / len(x)
    outcomes = torch.tensor([-1.0, 1.0], dtype=x.dtype) if task.classes == 2 else torch.arange(task.classes)
    return Nodes(points, outcomes[:, None].expand(-1, count), weights)


@derived(observed=True)
def unseen_risk(
    distribution: Distribution,
    x: Tensor,
    train_scores: Tensor,
    test_risks: dict[str, Any],
    measured_loss: Loss,
) -> Tensor:
    """The mean loss on a table's rows whose input is not in the sample.

    It is the risk less the share of the drawn inputs, and NaN in a trial that drew them all.
    """
    risk = test_risks.get(measured_loss.name)
    if not isinstance(distribution, Table) or risk is None or risk.method != "exact":
        raise NotApplicable("needs the exact risk on a table")
    nodes = distribution.nodes()
    drawn = torch.from_numpy(np.searchsorted(_row_keys(nodes.x), _row_keys(x)))
    ordered, order = drawn.sort(-1)
    is_new = ordered.diff(prepend=ordered[..., :1] - 1) > 0
    first = torch.empty_like(is_new).scatter(-1, order, is_new)
    seen_loss, seen_mass = torch.zeros_like(risk.value), torch.zeros_like(risk.value)
    for outcomes, weights in zip(nodes.y, nodes.weights, strict=True):
        mass = (weights[drawn] * first).to(x.device)
        losses = measured_loss(train_scores, outcomes[drawn].to(x.device), distribution.task)
        seen_loss += (losses * mass).sum(-1)
        seen_mass += mass.sum(-1)
    unseen = ((risk.value - seen_loss) / (1 - seen_mass)).clamp(*measured_loss.range)
    return unseen.masked_fill((first.sum(-1) == len(nodes.x)).to(x.device), torch.nan)
