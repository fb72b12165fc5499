"""What a certificate is asked to say, and the bound that held-out examples give."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_choice, require_delta
from pacexp.bounds.budget import Budget
from pacexp.bounds.inversions import clopper_pearson_upper, kl_inverse
from pacexp.losses import ZERO_ONE, Loss, as_loss
from pacexp.tasks import Task


class Terms(NamedTuple):
    """`budget` is what each kind of claim may spend."""

    budget: Budget
    loss: Loss = ZERO_ONE
    by_class: bool = False

    @classmethod
    def of(cls, delta: float, loss: str | Loss, by_class: bool) -> "Terms":
        require_choice("by_class", by_class, [False, True])
        if not (loss := as_loss(loss)).bounded:
            raise InputError(
                f"loss: no sample bounds the mean of the {loss.name} loss, whose range is not finite. Clip "
                'it, as in Loss("clipped", lambda score, y: (score - y).abs().clamp(max=1), range=(0, 1))'
            )
        return cls(Budget(require_delta(delta)), loss, by_class)

    def require_task(self, task: Task) -> None:
        self.loss.require_task(task)
        if self.by_class and not task.classes:
            raise InputError("by_class needs classes, and this is a regression")


class Scored(NamedTuple):
    """A predictor on some examples. Classes are indices, and −1 is a label that the predictor lacks."""

    predicted: np.ndarray
    truth: np.ndarray
    losses: np.ndarray

    @classmethod
    def of_classes(cls, predicted: np.ndarray, truth: np.ndarray) -> "Scored":
        return cls(predicted, truth, predicted != truth)

    @classmethod
    def of(cls, scores: Tensor, truth: np.ndarray, task: Task, loss: Loss) -> "Scored":
        if (scores := scores.detach().cpu()).isnan().any():
            raise InputError("the model gives NaN on some rows, so it predicts nothing there")
        decided = task.decide(scores)
        predicted = (decided.clamp_min(0).long() if task.classes else decided).numpy()
        if loss == ZERO_ONE:
            return cls.of_classes(predicted, truth)
        if task.classes and (truth < 0).any():
            raise InputError(
                f"the target has labels that the model lacks, where the {loss.title} is not defined"
            )
        y = torch.tensor(2.0 * truth - 1 if task.classes == 2 else truth)
        return cls(predicted, truth, loss(scores.double(), y, task).numpy())

    def among(self, rows: np.ndarray) -> "Scored":
        return Scored(*(each[rows] for each in self))

    @property
    def total(self) -> float:
        """The summed loss: under the 0-1 loss, the number of errors."""
        return self.losses.sum().item()

    def upper(self, loss: Loss, budget: Budget) -> float:
        """A bound on the risk, if the predictor is independent of these examples."""
        (low, high), n = loss.range, len(self.truth)
        if not n:
            return high
        if loss == ZERO_ONE:
            return float(clopper_pearson_upper(self.total, n, budget.delta))
        unit = min(1.0, max(0.0, (self.total / n - low) / loss.width))
        return low + loss.width * float(kl_inverse(unit, -math.log(budget.delta) / n))

    def counts(self, loss: Loss) -> dict[str, Any]:
        """What was observed, as a certificate's fields."""
        n = len(self.truth)
        fields = {"errors": self.total, "n": n, "loss": loss.name, "loss_range": list(loss.range)}
        if loss != ZERO_ONE:
            return fields
        majority = n - int(np.bincount(self.truth[self.truth >= 0], minlength=1).max())
        constant = bool((self.predicted == self.predicted[0]).all())
        return fields | {"majority_errors": majority, "constant_predictions": constant}

    def held_out(self, terms: Terms) -> dict[str, Any]:
        """The fields of a certificate that rests on these examples."""
        method = "Clopper-Pearson" if terms.loss == ZERO_ONE else "Chernoff's kl bound"
        upper = self.upper(terms.loss, terms.budget)
        return {
            "upper": upper,
            "method": f"{method}, one-sided, on held-out rows",
            "part": "held-out",
        } | self.counts(terms.loss)

    def by_class(self, labels: tuple[Any, ...], terms: Terms) -> list[dict[str, Any]]:
        """Given its size, each class's examples are a sample of that class. The classes share the budget."""
        rows, budget = [], terms.budget.among(len(labels))
        for index, label in enumerate(labels):
            own = self.among(self.truth == index)
            counts = {"label": label, "rows": len(own.truth), "errors": own.total}
            rows.append(counts | {"delta": budget.delta, "upper": own.upper(terms.loss, budget)})
        return rows
