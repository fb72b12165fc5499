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
from pacexp.models.calling import Cast, batches, evaluating, output_matrix, require_cast
from pacexp.models.from_torch import ties_to_first
from pacexp.models.input_form import exact_floats
from pacexp.models.output_kinds import (
    LOG_PROBABILITIES,
    PROBABILITIES,
    SCORES,
    output_kind,
    require_threshold,
)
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
class OutputSpec:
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
        labels = tuple(map(plain, known if self.labels is None else self.labels))
        if not labels and classes == 2:
            return [Labels((0, 1)), Labels((-1, 1)), Labels((False, True))]
        if not labels:
            return [Labels(tuple(range(classes)))]
        if not len({label_key(each, match_case=True) for each in labels}) == len(labels) == classes:
            raise InputError(f"labels must list {classes} different labels, one for each class of the model")
        differ_by_case = len(set(map(label_key, labels))) < classes
        return [Labels(labels, match_case=self.match_case or differ_by_case)]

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


def as_model(model: Any, inputs: Any, targets: pd.Series, spec: OutputSpec) -> TrainedModel:
    """Adapt a trained model. The inputs and targets are examples on which to probe it and read its classes.

    The model is called on inputs as they are given, in evaluation mode, and is the same afterwards. One whose
    answer for a row depends on the other rows is refused. One that draws at random is called on each row
    alone, so that each row gets a draw of its own.
    """
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module()
    if isinstance(model, Predictor):
        adapted = _adapt_predictor(model, targets, spec)
    elif isinstance(model, Model):
        adapted = _adapt_pacexp_model(model, inputs, spec)
    elif isinstance(model, nn.Module):
        adapted = _adapt_module(model, inputs, targets, spec)
    elif hasattr(model, "predict"):
        adapted = _adapt_estimator(model, inputs, targets, spec)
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
    if raw.shape[1] == 2:
        return ties_to_first(raw[:, 1] - raw[:, 0])
    return raw[:, 0] - threshold


def _adapt_predictor(predictor: Predictor, targets: pd.Series, spec: OutputSpec) -> TrainedModel:
    if spec.labels is not None or spec.threshold is not None:
        raise InputError("labels and threshold are not for a saved predictor, which gives its own labels")
    labels = predictor.labels
    if labels.values:
        _require_shared_labels(labels.positive or labels.values, targets, one_sided=bool(labels.positive))
    return TrainedModel("Predictor", Task(len(labels.values)), predictor.scores, [labels], open_labels=True)


def _adapt_pacexp_model(model: Model, inputs: Any, spec: OutputSpec) -> TrainedModel:
    """Adapt one of `pacexp.models`, which knows its task, bounds its own memory, and may have trial axes."""

    def given(rows: Any) -> Any:
        if model.form.numbered:
            return rows
        require_finite("x", x := exact_floats(as_tensor("x", rows)))
        return x

    def outputs(rows: Any) -> Tensor:
        with isolated(0), evaluating(model):
            scores = model(given(rows)).cpu().double() - (spec.threshold or 0.0)
        axes = len(model.batch_shape)
        return scores.reshape(-1, *scores.shape[axes:]) if axes else scores

    if spec.threshold is not None and model.task.classes != 2:
        raise InputError(f"threshold is for a binary classifier, and this model's task is {model.task.kind}")
    if not (is_ours(type(model)) or model.batch_shape) and probe_module(model, given(inputs), Cast.NONE):
        raise InputError("this Model draws at random; as a plain nn.Module it would get a draw for each row")
    known = [] if model.class_labels is None else model.class_labels.tolist()
    if set(known) <= {0, 1}:
        known = []  # The usual codings include this one.
    return TrainedModel(type(model).__name__, model.task, outputs, spec.codings(model.task.classes, known))


def _adapt_module(module: nn.Module, inputs: Any, targets: pd.Series, spec: OutputSpec) -> TrainedModel:
    few = take_rows(inputs, spread_rows(count_rows(inputs), 4))
    with isolated(0), evaluating(module):
        cast = require_cast(module, few)
        width = output_matrix(module, few, cast).shape[1]
    if width > 1 and (spec.threshold is not None or spec.regression):
        what = "a regression needs" if spec.regression else "threshold is for"
        raise InputError(f"{what} a single output, and this module has {width}")
    random = probe_module(module, inputs, cast)
    task = Task(0 if width == 1 and spec.are_values(targets) else max(2, width))
    needs_threshold = width == 1 and task.classes and spec.threshold is None
    kind = _single_output_kind(module, inputs, cast) if needs_threshold else SCORES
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
        return _as_scores(raw, spec.threshold or threshold)

    name, notes = type(module).__name__, []
    if kind != SCORES:
        notes.append(f"The {name}'s outputs are {kind}, and the likelier class is predicted.")
    if random:
        notes.append(_RANDOM)
    return TrainedModel(name, task, outputs, spec.codings(task.classes), notes=notes)


def _single_output_kind(module: nn.Module, inputs: Any, cast: Cast) -> str:
    if module not in _KINDS:
        _KINDS[module] = output_kind(module, inputs, cast)
    require_threshold(_KINDS[module])
    return _KINDS[module]


class _Predictions:
    """Calls an estimator's `predict`, and remembers its answer for the inputs on which it was probed."""

    def __init__(self, estimator: Any, inputs: Any) -> None:
        self.estimator, self.inputs = estimator, inputs
        self.random = probe_estimator(self._of_batch, inputs)
        self.on_inputs = self._of_all(inputs)

    def __call__(self, rows: Any) -> np.ndarray:
        """Return the predictions (n, k)."""
        return self.on_inputs if rows is self.inputs else self._of_all(rows)

    def scores(self, rows: Any, threshold: float = 0.0) -> Tensor:
        return _as_scores(torch.tensor(self(rows).astype(float)), threshold)

    def _of_all(self, rows: Any) -> np.ndarray:
        with isolated(0):
            if self.random:
                return np.concatenate(_batch_outputs(self._of_batch, rows, random=True))
            return self._of_batch(rows)

    def _of_batch(self, rows: Any) -> np.ndarray:
        estimator = self.estimator
        is_table = isinstance(rows, pd.DataFrame)
        if is_table and hasattr(estimator, "n_features_in_") and not hasattr(estimator, "feature_names_in_"):
            rows = rows.to_numpy()  # It was fitted on an array.
        batch = as_array(rows) if isinstance(rows, Tensor) else as_batch(rows)
        predicted = as_array(estimator.predict(batch))
        if predicted.ndim not in (1, 2) or len(predicted) != count_rows(rows):
            raise InputError(f"predict must give one label for each row, not shape {predicted.shape}")
        return predicted.reshape(len(predicted), -1)


def _adapt_estimator(model: Any, inputs: Any, targets: pd.Series, spec: OutputSpec) -> TrainedModel:
    """Adapt anything whose `predict` gives values, the classes' probabilities or scores, or labels."""
    name, known = type(model).__name__, list(getattr(model, "classes_", ()))
    predict = _Predictions(model, inputs)
    width = predict.on_inputs.shape[1]
    notes = [_RANDOM] if predict.random else []

    if spec.regression or (width == 1 and not known and spec.are_values(targets)):
        return TrainedModel(name, Task(0), predict.scores, [Labels(())], notes=notes)

    binary_probabilities = _are_probabilities(predict.on_inputs) and targets.nunique() <= 2
    if width > 1 or (not known and (spec.threshold is not None or binary_probabilities)):
        task = Task(max(2, width))
        threshold = 0.5 if spec.threshold is None else spec.threshold
        rule = "the largest wins" if width > 1 else f"class 1 is predicted from {threshold:g} up"
        notes.append(f"The {name}'s predict gives probabilities or scores, and {rule}.")
        scores = functools.partial(predict.scores, threshold=threshold)
        return TrainedModel(name, task, scores, spec.codings(task.classes, known), notes=notes)

    labels = _predicted_labels(known, predict.on_inputs[:, 0], targets, spec)

    def outputs(rows: Any) -> Tensor | np.ndarray:
        classes = labels.encode(predict(rows)[:, 0])
        if spec.loss == ZERO_ONE:
            return classes
        one_hot = nn.functional.one_hot(torch.from_numpy(classes), len(known)).double()
        return one_hot if len(known) > 2 else 2 * one_hot[:, 1] - 1

    task = Task(max(2, len(labels.values)))
    return TrainedModel(name, task, outputs, [labels], open_labels=True, notes=notes)


def _are_probabilities(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and 0 <= values.min() <= values.max() <= 1 and (values % 1 != 0).any()


def _predicted_labels(
    known: list[Any], predicted: np.ndarray, targets: pd.Series, spec: OutputSpec
) -> Labels:
    """Number the classes of an estimator whose `predict` gives labels. `known` holds its `classes_`."""
    if spec.labels is not None or spec.threshold is not None:
        raise InputError("labels and threshold are for scores, and this model's predict gives labels")
    _require_shared_labels(known or list(pd.unique(predicted)), targets)
    if spec.loss == ZERO_ONE:
        return Labels(tuple(targets.unique()), match_case=spec.match_case)
    if not known:
        raise InputError(
            f"the {spec.loss.title} needs the order of the classes, and the model has no classes_"
        )
    return Labels(tuple(known), match_case=spec.match_case)


def _require_shared_labels(known: Sequence[Any], targets: pd.Series, one_sided: bool = False) -> None:
    """Refuse targets in another coding than the model's. A mere extra label counts as an error on its row."""
    own, found = set(map(label_key, known)), set(map(label_key, targets.unique()))
    if own - found and found - own and not (one_sided and own & found):
        raise InputError(
            f"the model predicts {listed(map(plain, known))}, but the target holds "
            f"{listed(map(plain, targets.unique()))}; give the labels as in training, or a threshold= for "
            "scores"
        )
