"""A trained model as the assessment sees it, and its losses on some examples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.inputs import as_array
from pacexp._core.resources import without_tf32
from pacexp._core.wording import listed
from pacexp.data.examples import Labels, plain
from pacexp.losses import ZERO_ONE, Loss
from pacexp.tasks import Task


class LabelledInputs(NamedTuple):
    """Some inputs in the form that a model takes, and their targets in the user's labels."""

    inputs: Any
    targets: Any


def predictions_of(outputs: Tensor | np.ndarray, task: Task) -> np.ndarray:
    """Return the class index or value of each row. A tensor holds scores, and an array class indices."""
    if isinstance(outputs, np.ndarray):
        return outputs
    decided = task.decide(outputs)
    return as_array(decided.clamp_min(0).long() if task.classes else decided)


class Scored(NamedTuple):
    """A model's predictions and losses (..., n) on some examples. Classes are indices, or −1 if unknown."""

    predicted: np.ndarray
    truth: np.ndarray
    losses: np.ndarray

    @classmethod
    def of(cls, outputs: Tensor | np.ndarray, truth: np.ndarray, task: Task, loss: Loss) -> "Scored":
        """Compare a tensor of scores, or an array of predicted classes, with the truth."""
        if isinstance(outputs, np.ndarray):
            return cls(outputs, truth, outputs != truth)
        if (scores := outputs.detach().cpu()).isnan().any():
            raise InputError("the model gives NaN on some rows, so it predicts nothing there")
        predicted = predictions_of(scores, task)
        if loss == ZERO_ONE:
            return cls(predicted, truth, predicted != truth)
        if task.classes and (truth < 0).any():
            raise InputError(
                f"the target has labels that the model lacks, where the {loss.title} is not defined"
            )
        y = torch.tensor(2.0 * truth - 1 if task.classes == 2 else truth)
        return cls(predicted, truth, loss(scores.double(), y, task).numpy())

    def among(self, rows: np.ndarray) -> "Scored":
        return Scored(*(each[..., rows] for each in self))

    @property
    def rows(self) -> int:
        return self.losses.shape[-1]


@dataclass(frozen=True)
class TrainedModel:
    """A user's model as the assessment sees it.

    `outputs` maps inputs, as they were given, to what `Scored.of` takes. `codings` lists the ways in which
    its classes may be labelled. `notes` says how its outputs were read, where that was not obvious.
    """

    name: str
    task: Task
    outputs: Callable[[Any], Tensor | np.ndarray]
    codings: Sequence[Labels]
    #: Whether a label that is in none of the codings counts as an error. Otherwise it is refused.
    open_labels: bool = False
    notes: Sequence[str] = ()

    def labels_for(self, targets: Any) -> Labels:
        """Return the first coding that has all of these targets."""
        if self.open_labels or not self.task.classes:
            return self.codings[0]
        found = [plain(each) for each in pd.unique(np.asarray(targets).ravel())]
        if fitting := [labels for labels in self.codings if (labels.encode(found) >= 0).all()]:
            return fitting[0]
        usual = "0/1 or ±1" if self.task.classes == 2 else f"class indices from 0 to {self.task.classes - 1}"
        raise InputError(
            f"the target holds {listed(found)}, and the model has {self.task.classes} classes. Labels must "
            f"be {usual}, unless labels=[...] gives the label of each class in order"
        )

    def encode(self, targets: Any) -> np.ndarray:
        """Return each target's class index, or its value in a regression."""
        if np.ndim(targets) == 1:
            return self.labels_for(targets).encode(targets)
        return self.labels_for(targets).encode(targets.ravel()).reshape(targets.shape)

    def classes(self, inputs: Any) -> np.ndarray:
        """Return the predicted class index, or value, of each row."""
        return predictions_of(self.outputs(inputs), self.task)

    def agrees(self, inputs: Any, labels: pd.Series) -> np.ndarray:
        """Mark the rows for which the model predicts these labels."""
        return self.score(LabelledInputs(inputs, labels), ZERO_ONE).losses == 0

    def score(self, examples: LabelledInputs, loss: Loss) -> Scored:
        with without_tf32():
            return Scored.of(self.outputs(examples.inputs), self.encode(examples.targets), self.task, loss)
