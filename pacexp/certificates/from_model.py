"""Certify a model that is already trained, on rows that it has never seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, require_choice, require_number
from pacexp._core.wording import counted, listed
from pacexp.certificates.certificate import IID, as_result, id_note, labelled_only
from pacexp.certificates.from_arrays import unpacked
from pacexp.certificates.model_facts import ties_to_first
from pacexp.certificates.terms import Scored, Terms
from pacexp.data.examples import (
    Labels,
    id_like,
    label_key,
    plain,
    read_examples,
    read_foreign_examples,
    read_labels,
)
from pacexp.data.predictor import Predictor, read_features, scores_of_rows, with_meaning
from pacexp.data.reading.options import ReadOptions, find_column
from pacexp.data.reading.reader import checked_options, is_path, is_text
from pacexp.losses import ZERO_ONE, Loss
from pacexp.models.base import Model
from pacexp.models.foreign import (
    LOG_PROBABILITIES,
    isolated,
    module_outputs,
    output_kind,
    require_rowwise_estimator,
    require_rowwise_module,
)
from pacexp.report.result import Result
from pacexp.tasks import REGRESSION, Task, as_tensor

_ASSUMPTIONS = [
    IID,
    "none of these rows played a part in training, tuning or choosing the model or its preprocessing",
    "the model scores each row on its own",
]


class _Rows(NamedTuple):
    inputs: Any
    truth: pd.Series
    notes: list[str]
    unlabelled: int


def certify_model(
    model: Any,
    data: Any,
    target: Any = None,
    *,
    delta: float = 0.05,
    labels: Sequence[Any] | None = None,
    threshold: float | None = None,
    loss: str | Loss = "zero_one",
    regression: bool | None = None,
    by_class: bool = False,
    **reading: Any,
) -> Result:
    """Bound the error rate of a trained `nn.Module`, estimator or `Predictor`, from held-out data.

    With k errors on the n rows, the error rate is at most `clopper_pearson_upper(k, n, delta)` with
    probability 1 − delta. `data` holds inputs (n, ...) and `target` their labels; or `data` is a
    DataFrame or a path, and `target` names a column. Inputs reach the model without preprocessing,
    and a file as pandas reads it, so that up and UP differ. Only numbers that pandas would need an
    option for, such as 1,5, are converted. Other keywords are those of `pacexp.data.read_table`.

    An estimator's `predict` is compared with the labels. A module runs in evaluation mode, and is
    then put back as it was. Of several outputs the largest wins; a single output is class 1 from
    `threshold` up. That is 0 by default, and must be given where the outputs could be probabilities.
    `labels` lists the label of each class, and must be given unless they are 0, 1, 2, ... or ±1.
    A model whose answer for a row is seen to depend on the other rows is refused.

    `loss` may be any bounded `Loss`. It gets a module's outputs as scores, and an estimator's predicted
    classes as ±1 or one-hot scores. Targets of more than two numbers for one output are a regression;
    `regression` says which is meant otherwise. `by_class` bounds the risk in each class too, at another δ.

    >>> model = nn.Linear(1, 1, bias=False)
    >>> _ = nn.init.ones_(model.weight)
    >>> x = [[-1.0], [2.0]] * 10
    >>> result = certify_model(model, x, ["no", "yes"] * 10, labels=["no", "yes"])
    >>> round(result.documents["certificate"]["upper"], 3)
    0.139
    """
    terms, options = Terms.of(delta, loss, by_class), checked_options(reading)
    require_choice("regression", regression, [None, True, False])
    if not is_path(data):
        data, target, _ = unpacked(data, target)
    threshold = None if threshold is None else require_number("threshold", threshold)
    is_module = isinstance(model, nn.Module)
    if not is_module and not hasattr(model, "predict"):
        raise InputError(f"model must be an nn.Module or have a predict method, not {type(model).__name__}")
    if not is_module and (labels is not None or threshold is not None):
        raise InputError("labels and threshold are for an nn.Module; this model's predict gives labels")
    if not is_module and not isinstance(model, Predictor):
        options = _telling_apart(list(getattr(model, "classes_", ())), options)
    inputs, truth, account, unlabelled = (
        _predictor_rows(model, data, target, options)
        if isinstance(model, Predictor) and not model.shape
        else _held_out_rows(data, target, options, list(getattr(model, "feature_names_in_", ())))
    )
    scores: Tensor | np.ndarray
    if isinstance(model, Predictor):
        x = model.inputs(inputs) if model.shape else model.preprocessing(inputs)
        classes, scores = model.labels, scores_of_rows(model.model, x)
        if classes.values:
            _require_shared_labels(
                classes.positive or classes.values, truth, one_sided=bool(classes.positive)
            )
    elif is_module:
        scores, count = _module_scores(model, inputs, truth, threshold, terms.loss, regression)
        classes = _class_labels(labels, count, truth, options.match_case) if count else Labels(())
    else:
        classes, scores = _estimator_scores(model, inputs, truth, terms.loss, regression, options.match_case)
    if not classes.values and is_text(truth):
        raise InputError(f"a regression needs numbers as its targets, not {listed(truth.unique())}")
    if isinstance(scores, Tensor):
        terms.require_task(task := Task(len(classes.values)))
        scored = Scored.of(scores, classes.encode(truth), task, terms.loss)
    else:
        scored = Scored.of_classes(scores, classes.encode(truth))

    name, shape = type(model).__name__, np.shape(inputs) if hasattr(inputs, "shape") else (len(truth),)
    certificate: dict[str, Any] = scored.held_out(terms) | {
        "rows": len(truth),
        "features": int(np.prod(shape[1:])),
        "predictor": f"this {name} as it is now{', in evaluation mode' if is_module else ''}",
        "assumptions": _ASSUMPTIONS + labelled_only(unlabelled),
        "id_like_columns": id_like(inputs) if account else [],
    }
    if by_class:
        certificate["classes"] = scored.by_class(tuple(map(plain, classes.values)), terms)
    account.append("Its training rows are not known here, so duplicates of them cannot be looked for.")
    return as_result(certificate, terms, name, account + id_note(certificate["id_like_columns"]))


def _telling_apart(classes: list[Any], options: ReadOptions) -> ReadOptions:
    """Options under which no two of the model's classes are read as one label, which would hide errors."""
    for match_case in (options.match_case, True):
        if len({label_key(each, match_case) for each in classes}) == len(set(map(str, classes))):
            return replace(options, match_case=match_case)
    raise InputError(
        f"some of the model's classes {listed(map(plain, classes))} read as one label; rename them"
    )


def _predictor_rows(predictor: Predictor, data: Any, target: Any, options: ReadOptions) -> _Rows:
    """The features exactly as `predict` reads them, so that the certificate covers what it will do."""
    if target is None and predictor.target in predictor.columns:
        target = predictor.target
    text = predictor.meaning["text"] if np.ndim(target) == 0 else ()
    reading = replace(with_meaning(predictor, options), text=(*options.text, *text))
    examples = read_examples(data, target, reading)
    features = read_features(predictor, data, options).loc[examples.target.index]
    return _Rows(features, examples.target, examples.notes, examples.unlabelled)


def _held_out_rows(data: Any, target: Any, options: ReadOptions, model_names: list[str]) -> _Rows:
    """Inputs in memory stay as the user gave them, since the model may need their very types."""
    named = target is None or np.ndim(target) == 0
    if is_path(data) or options != ReadOptions(match_case=options.match_case):
        examples = read_foreign_examples(data, target, options, model_names)
        return _Rows(examples.features, examples.target, examples.notes, examples.unlabelled)
    if named:
        if not isinstance(data, pd.DataFrame | dict):
            raise InputError("target must hold the labels, unless data is a DataFrame or a path")
        data = pd.DataFrame(data)
        names = list(map(str, data.columns))
        position = -1 if target is None else names.index(find_column("target", target, names))
        data, target = data.drop(columns=data.columns[position]), data.iloc[:, position]
    data = pd.DataFrame(data) if isinstance(data, dict) else data
    if isinstance(data, list | tuple) and data and not isinstance(data[0], str):
        data = np.asarray(data)
    if not (rows := data.shape[0] if hasattr(data, "shape") else len(data)):
        raise InputError("data has no rows")
    truth = read_labels(target, rows, options)
    if gaps := int(truth.isna().sum()):
        raise InputError(f"target: {counted(gaps, 'label')} missing; leave those rows out first")
    return _Rows(data, truth, [], 0)


def _is_regression(truth: pd.Series, loss: Loss) -> bool:
    """Whether one output is a value or a class's score. A loss that suits both sees other targets in each."""
    if is_text(truth) or "regression" not in loss.tasks:
        return False
    if "binary" not in loss.tasks or truth.nunique() > 2:
        return True
    if not truth.isin([-1, 1]).all():
        raise InputError(
            f"the targets {listed(map(plain, truth.unique()))} could be values or classes: give "
            "regression=True for the loss to see them as they are, or regression=False for it to see ±1"
        )
    return False


def _module_scores(
    module: nn.Module,
    inputs: Any,
    truth: pd.Series,
    threshold: float | None,
    loss: Loss,
    regression: bool | None,
) -> tuple[Tensor, int]:
    """Each row's scores, and the number of classes."""
    if isinstance(inputs, pd.DataFrame):
        if text := [name for name, column in inputs.items() if not pd.api.types.is_numeric_dtype(column)]:
            raise InputError(
                f"a module needs numbers, but {listed(text)} hold text; encode them as in training"
            )
        inputs = inputs.to_numpy(np.float64)
    x = as_tensor("data", inputs)
    if isinstance(module, Model) and threshold is None:
        if module.batch_shape or (not module.task.classes and loss == ZERO_ONE):
            raise InputError("model must be one trial of a classifier; pick a trial as in model[0]")
        regression = module.task == REGRESSION
        threshold = 0.0 if module.task.classes == 2 else None
    scores = module_outputs(module, x).double()
    if scores.isnan().any():
        raise InputError("the module gives NaN on some rows; fill their gaps as in training")
    require_rowwise_module(module, x)
    if scores.shape[1] > 1:
        if threshold is not None:
            raise InputError(f"threshold is for a single output, and this module has {scores.shape[1]}")
        if regression:
            raise InputError(f"a regression needs a single output, and this module has {scores.shape[1]}")
        return (scores if scores.shape[1] > 2 else ties_to_first(scores[:, 1] - scores[:, 0])), scores.shape[
            1
        ]
    if regression or (regression is None and threshold is None and _is_regression(truth, loss)):
        return scores[:, 0], 0
    if threshold is None and (
        (scores.min() >= 0 and scores.max() <= 1)
        or (scores.max() <= 0 and output_kind(module, x) == LOG_PROBABILITIES)
    ):
        raise InputError(
            "the module's outputs could be scores, probabilities or their logarithms; "
            "give threshold=0 for scores or threshold=0.5 for probabilities"
        )
    return scores[:, 0] - (threshold or 0.0), 2


def _class_labels(labels: Sequence[Any] | None, count: int, truth: pd.Series, match_case: bool) -> Labels:
    found = [plain(each) for each in truth.unique()]
    candidates: list[list[Any]] = [[0, 1], [-1, 1], [False, True]] if count == 2 else [list(range(count))]
    if labels is not None:
        candidates = [[plain(each) for each in labels]]
        if len({label_key(each, match_case) for each in candidates[0]}) != count or len(labels) != count:
            raise InputError(f"labels must list {count} different labels, one for each class of the module")
    for candidate in candidates:
        if ((classes := Labels(tuple(candidate), (), match_case)).encode(found) >= 0).all():
            return classes
    raise InputError(
        f"the target holds {listed(found)}, and the module has {count} classes; "
        "give the label of each class in order with labels=[...]"
    )


def _require_shared_labels(known: Sequence[Any], truth: pd.Series, one_sided: bool = False) -> None:
    """A label that the model lacks is an error on that row. Two different codings are a mistake."""
    own, found = set(map(label_key, known)), set(map(label_key, truth.unique()))
    if own - found and found - own and not (one_sided and own & found):
        raise InputError(
            f"the model predicts {listed(map(plain, known))}, but the target holds "
            f"{listed(map(plain, truth.unique()))}; give the labels as in training"
        )


def _estimator_scores(
    model: Any, inputs: Any, truth: pd.Series, loss: Loss, regression: bool | None, match_case: bool
) -> tuple[Labels, Tensor | np.ndarray]:
    """Its labels and scores. Under the 0-1 loss, the predicted classes serve."""
    predicted, known = _predictions(model, inputs, len(truth)), list(getattr(model, "classes_", ()))
    if regression or (regression is None and not known and _is_regression(truth, loss)):
        return Labels(()), torch.tensor(predicted.to_numpy(np.float64))
    _require_shared_labels(known or list(predicted.unique()), truth)
    if loss == ZERO_ONE:
        classes = Labels(tuple(truth.unique()), (), match_case)
        return classes, classes.encode(predicted)
    if not known:
        raise InputError(f"the {loss.title} needs the order of the classes, and the model has no classes_")
    classes = Labels(tuple(known), (), match_case)
    chosen = torch.from_numpy(classes.encode(predicted))
    return classes, (nn.functional.one_hot(chosen, len(known)) if len(known) > 2 else 2 * chosen - 1).double()


def _predictions(model: Any, inputs: Any, rows: int) -> pd.Series:
    if isinstance(inputs, Tensor):
        inputs = inputs.detach().cpu().numpy()
    elif isinstance(inputs, pd.DataFrame) and hasattr(model, "n_features_in_"):
        inputs = inputs if hasattr(model, "feature_names_in_") else inputs.to_numpy()
    with isolated(0):
        predicted = model.predict(inputs)
    if np.shape(predicted) not in ((rows,), (rows, 1)):
        raise InputError(f"predict must give one label for each row, not shape {np.shape(predicted)}")
    require_rowwise_estimator(model, inputs, rows)
    return pd.Series(np.asarray(predicted).ravel())
