"""The one adapter for anything that a user has trained: a module, an estimator, or a saved predictor."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, require_choice, require_number
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inheritance import is_ours
from pacexp._core.inputs import as_array, as_batch, count_rows, take_rows
from pacexp._core.seeding import isolated
from pacexp._core.wording import listed
from pacexp.certificates.trained_model import TrainedModel
from pacexp.data.examples import Labels, label_key, plain
from pacexp.data.predictor import Predictor
from pacexp.data.reading.reader import is_text
from pacexp.losses import ZERO_ONE, Loss
from pacexp.models.base import Model
from pacexp.models.calling import (
    CALL_FAILURES,
    Cast,
    batches,
    describe_inputs,
    evaluating,
    find_cast,
    output_matrix,
)
from pacexp.models.from_torch import ties_to_first
from pacexp.models.input_form import exact_floats
from pacexp.models.output_kinds import LOG_PROBABILITIES, PROBABILITIES, SCORES, as_logits, output_kind
from pacexp.models.probes import probe_estimator, probe_module, spread_rows
from pacexp.tasks import Task, as_tensor, require_finite

#: For each kind of single output: where it becomes class 1, and its range.
_SINGLE_OUTPUTS = {
    SCORES: (0.0, (-math.inf, math.inf)),
    PROBABILITIES: (0.5, (0, 1)),
    LOG_PROBABILITIES: (math.log(0.5), (-math.inf, 0)),
}
_RANDOM = "The model draws at random, and each row gets a draw of its own."
#: Finding a module's kind of output can take many passes, and training does not change it.
_KINDS: WeakKeyDictionary[nn.Module, str] = WeakKeyDictionary()


@dataclass(frozen=True)
class Outputs:
    """What the user says of a model's outputs, and the loss by which they are judged. See `certify_model`."""

    loss: Loss = ZERO_ONE
    labels: Sequence[Any] | None = None
    threshold: float | None = None
    regression: bool | None = None
    match_case: bool = False

    def __post_init__(self) -> None:
        require_choice("regression", self.regression, [None, True, False])
        if self.threshold is not None:
            require_number("threshold", self.threshold)

    def codings(self, classes: int, known: Sequence[Any] = ()) -> list[Labels]:
        """List the ways to label the classes: as the user says, as the model knows, or as is usual."""
        if not classes:
            return [Labels(())]
        if not (labels := tuple(map(plain, known if self.labels is None else self.labels))):
            usual: list[Sequence[Any]] = (
                [[0, 1], [-1, 1], [False, True]] if classes == 2 else [range(classes)]
            )
            return [Labels(tuple(each)) for each in usual]
        if not len({label_key(each, True) for each in labels}) == len(labels) == classes:
            raise InputError(f"labels must list {classes} different labels, one for each class of the model")
        return [Labels(labels, (), self.match_case or len(set(map(label_key, labels))) < classes)]

    def are_values(self, targets: pd.Series) -> bool:
        """Return whether a single output is a value, as opposed to the score of a class."""
        if self.regression is not None or self.threshold is not None:
            return bool(self.regression)
        if is_text(targets) or "regression" not in self.loss.tasks:
            return False
        if "binary" not in self.loss.tasks or targets.nunique() > 2:
            return True
        if not targets.isin([-1, 1]).all():
            raise InputError(
                f"the targets {listed(map(plain, targets.unique()))} could be values or classes: give "
                "regression=True for the loss to see them as they are, or regression=False for it to see ±1"
            )
        return False


def as_model(model: Any, inputs: Any, targets: pd.Series, said: Outputs) -> TrainedModel:
    """Adapt a trained model. The inputs and targets are examples on which to probe it and read its classes.

    The model is called on inputs as they are given, in evaluation mode, and is the same afterwards. One whose
    answer for a row depends on the other rows is refused. One that draws at random is called on each row
    alone, so that each row gets a draw of its own.
    """
    model = model.module() if isinstance(model, torch.export.ExportedProgram) else model
    if isinstance(model, Predictor):
        adapted = _predictor(model, targets, said)
    elif isinstance(model, Model):
        adapted = _own_model(model, inputs, said)
    elif isinstance(model, nn.Module):
        adapted = _module(model, inputs, targets, said)
    elif hasattr(model, "predict"):
        adapted = _estimator(model, inputs, targets, said)
    else:
        raise InputError(f"model must be an nn.Module or have a predict method, not {type(model).__name__}")
    if not adapted.task.classes and is_text(targets):
        raise InputError(f"a regression needs numbers as its targets, not {listed(targets.unique())}")
    return adapted


def _batch_outputs(call: Callable[[Any], Any], inputs: Any, random: bool) -> list[Any]:
    # With one seed for everybody's examples, an unlucky sequence of draws would fail everybody's bound.
    with isolated(int(fingerprints(inputs).sum()) % 2**32 if random else 0):
        return [call(batch) for batch in batches(inputs, by_row=random)]


def _as_scores(raw: Tensor, threshold: float) -> Tensor:
    """Turn outputs (n, k) into scores. One or two outputs become one score, whose sign is the class."""
    raw = raw.double()
    if raw.shape[1] > 2:
        return raw
    return ties_to_first(raw[:, 1] - raw[:, 0]) if raw.shape[1] == 2 else raw[:, 0] - threshold


def _predictor(predictor: Predictor, targets: pd.Series, said: Outputs) -> TrainedModel:
    if said.labels is not None or said.threshold is not None:
        raise InputError("labels and threshold are not for a saved predictor, which gives its own labels")
    labels = predictor.labels
    if labels.values:
        _require_shared_labels(labels.positive or labels.values, targets, one_sided=bool(labels.positive))
    return TrainedModel("Predictor", Task(len(labels.values)), predictor.scores, [labels], open_labels=True)


def _own_model(model: Model, inputs: Any, said: Outputs) -> TrainedModel:
    """Adapt one of `pacexp.models`, which knows its task, bounds its own memory, and may have trial axes."""

    def given(rows: Any) -> Any:
        if model.form.numbered:
            return rows
        require_finite("x", x := exact_floats(as_tensor("x", rows)))
        return x

    def outputs(rows: Any) -> Tensor:
        with isolated(0), evaluating(model):
            scores = model(given(rows)).cpu().double() - (said.threshold or 0.0)
        axes = len(model.batch_shape)
        return scores.reshape(-1, *scores.shape[axes:]) if axes else scores

    if said.threshold is not None and model.task.classes != 2:
        raise InputError(f"threshold is for a binary classifier, and this model's task is {model.task.kind}")
    if not (is_ours(type(model)) or model.batch_shape) and probe_module(model, given(inputs), Cast.NONE):
        raise InputError("this Model draws at random; as a plain nn.Module it would get a draw for each row")
    known = [] if model.class_labels is None else model.class_labels.tolist()
    codings = said.codings(model.task.classes, [] if set(known) <= {0, 1} else known)
    return TrainedModel(type(model).__name__, model.task, outputs, codings)


def _module(module: nn.Module, inputs: Any, targets: pd.Series, said: Outputs) -> TrainedModel:
    name, first = type(module).__name__, take_rows(inputs, spread_rows(count_rows(inputs), 4))
    with isolated(0), evaluating(module):
        try:
            cast, _ = find_cast(module, first)
        except InputError:
            raise
        except CALL_FAILURES as error:
            raise InputError(f"the module fails on {describe_inputs(first)}: {error}") from error
        width = output_matrix(module, first, cast).shape[1]
    if width > 1 and (said.threshold is not None or said.regression):
        what = "a regression needs" if said.regression else "threshold is for"
        raise InputError(f"{what} a single output, and this module has {width}")
    random, kind = probe_module(module, inputs, cast), SCORES
    task = Task(0 if width == 1 and said.are_values(targets) else max(2, width))
    if width == 1 and task.classes and said.threshold is None:
        kind = _KINDS[module] = _KINDS.get(module) or output_kind(module, inputs, cast)
        as_logits(torch.zeros(1), kind)  # This refuses a kind of output that has no threshold.
    threshold, (least, most) = _SINGLE_OUTPUTS[kind]

    def outputs(rows: Any) -> Tensor:
        with evaluating(module):
            raw = torch.cat(_batch_outputs(functools.partial(output_matrix, module, cast=cast), rows, random))
        if raw.isnan().any():
            raise InputError("the module gives NaN on some rows; fill their gaps as in training")
        if raw.min() < least or raw.max() > most:
            raise InputError(
                f"the module's outputs could be scores or {kind}; give certify_model a threshold="
            )
        return _as_scores(raw, said.threshold or threshold)

    reading = [f"The {name}'s outputs are {kind}, and the likelier class is predicted."] * (kind != SCORES)
    return TrainedModel(name, task, outputs, said.codings(task.classes), reading=reading + [_RANDOM] * random)


def _estimator(model: Any, inputs: Any, targets: pd.Series, said: Outputs) -> TrainedModel:
    """Adapt anything whose `predict` gives labels, values, or the classes' probabilities."""
    name, known = type(model).__name__, list(getattr(model, "classes_", ()))

    def predict(rows: Any) -> np.ndarray:
        if isinstance(rows, pd.DataFrame) and hasattr(model, "n_features_in_"):
            rows = rows if hasattr(model, "feature_names_in_") else rows.to_numpy()
        predicted = as_array(model.predict(as_array(rows) if isinstance(rows, Tensor) else as_batch(rows)))
        if predicted.ndim not in (1, 2) or len(predicted) != count_rows(rows):
            raise InputError(f"predict must give one label for each row, not shape {predicted.shape}")
        return predicted.reshape(len(predicted), -1)

    def predict_all(rows: Any) -> np.ndarray:
        with isolated(0):
            return np.concatenate(_batch_outputs(predict, rows, random)) if random else predict(rows)

    random = probe_estimator(predict, inputs)
    first, reading = predict_all(inputs), [_RANDOM] * random
    width = first.shape[1]

    def predictions(rows: Any) -> np.ndarray:
        return first if rows is inputs else predict_all(rows)

    def scores(threshold: float, rows: Any) -> Tensor:
        return _as_scores(torch.tensor(predictions(rows).astype(float)), threshold)

    if said.regression or (width == 1 and not known and said.are_values(targets)):
        return TrainedModel(name, Task(0), functools.partial(scores, 0.0), [Labels(())], reading=reading)
    fractions = first.dtype.kind == "f" and 0 <= first.min() <= first.max() <= 1 and (first % 1 != 0).any()
    if width > 1 or (not known and (said.threshold is not None or (fractions and targets.nunique() <= 2))):
        task, cut = Task(max(2, width)), 0.5 if said.threshold is None else said.threshold
        rule = "the largest wins" if width > 1 else f"class 1 is predicted from {cut:g} up"
        reading.append(f"The {name}'s predict gives probabilities or scores, and {rule}.")
        codings = said.codings(task.classes, known)
        return TrainedModel(name, task, functools.partial(scores, cut), codings, reading=reading)

    if said.labels is not None or said.threshold is not None:
        raise InputError("labels and threshold are for scores, and this model's predict gives labels")
    _require_shared_labels(known or list(pd.unique(first[:, 0])), targets)
    if said.loss != ZERO_ONE and not known:
        raise InputError(
            f"the {said.loss.title} needs the order of the classes, and the model has no classes_"
        )
    labels = Labels(tuple(targets.unique() if said.loss == ZERO_ONE else known), (), said.match_case)

    def classes(rows: Any) -> Tensor | np.ndarray:
        indices = labels.encode(predictions(rows)[:, 0])
        if said.loss == ZERO_ONE:
            return indices
        one_hot = nn.functional.one_hot(torch.from_numpy(indices), len(known)).double()
        return one_hot if len(known) > 2 else 2 * one_hot[:, 1] - 1

    return TrainedModel(name, Task(max(2, len(labels.values))), classes, [labels], True, reading)


def _require_shared_labels(known: Sequence[Any], targets: pd.Series, one_sided: bool = False) -> None:
    """A label that the model lacks is an error on that row, but two different codings are a mistake."""
    own, found = set(map(label_key, known)), set(map(label_key, targets.unique()))
    if own - found and found - own and not (one_sided and own & found):
        raise InputError(
            f"the model predicts {listed(map(plain, known))}, but the target holds "
            f"{listed(map(plain, targets.unique()))}; give the labels as in training, or a threshold= for "
            "scores"
        )
