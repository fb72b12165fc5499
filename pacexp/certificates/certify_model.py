"""Certify a model that is already trained, on rows that it has never seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from torch import nn

from pacexp._core.errors import InputError, require_choice
from pacexp._core.resources import with_cpu_default
from pacexp._core.wording import listed
from pacexp.certificates.adapter import Outputs, as_model
from pacexp.certificates.assessment import Part, assess
from pacexp.certificates.certificate import Certificate, certificate_of, labelled_only
from pacexp.certificates.disagreement import Reference, cover
from pacexp.certificates.premises import HELD_OUT_SCALED, check_premises
from pacexp.certificates.rows import Rows
from pacexp.certificates.statement import as_result, id_note
from pacexp.certificates.terms import Terms
from pacexp.data.dependence import NO_ROWS
from pacexp.data.examples import Examples, id_like, label_key, plain, read_examples, read_foreign_examples
from pacexp.data.given import given_examples, npz_names, read_pair, read_unlabelled, unpack
from pacexp.data.predictor import Predictor, load_predictor, read_given_columns, with_meaning
from pacexp.data.reading.options import ReadKeywords, ReadOptions, find_column
from pacexp.data.reading.reader import checked_options, is_path
from pacexp.losses import ZERO_ONE, Loss
from pacexp.models.base import Model
from pacexp.report.result import Result
from pacexp.store.predictor import was_made_here

_ASSUMPTIONS = [
    "none of these rows, nor any other row of their subjects, played a part in training, tuning or "
    "choosing the model or its preprocessing",
    "the model scores each row on its own",
]


@with_cpu_default
def certify_model(
    model: Any,
    data: Any = None,
    target: Any = None,
    *,
    delta: float = 0.05,
    labels: Sequence[Any] | None = None,
    threshold: float | None = None,
    loss: str | Loss = "zero_one",
    regression: bool | None = None,
    by_class: bool = False,
    groups: Any = None,
    copies: str = "detect",
    unlabelled: Any = None,
    reference: Any = None,
    allow_pickle: bool = False,
    **reading: Unpack[ReadKeywords],
) -> Result:
    """Bound the error rate of a trained `nn.Module`, estimator or `Predictor`, from held-out data.

    With k errors on the n rows, the error rate is at most `clopper_pearson_upper(k, n, delta)` with
    probability 1 − delta. `data` holds inputs of any kind and `target` their labels; or `data` is a torch
    Dataset or DataLoader; or it is a DataFrame or a path, and `target` names a column. Inputs reach the model
    untouched, and a file as pandas reads it, so that up and UP differ. Only numbers that pandas would need an
    option for, such as 1,5, are converted. Other keywords are those of `pacexp.data.read_table`.

    An estimator's `predict` is compared with the labels, unless it gives probabilities. A module runs in
    evaluation mode, and is the same afterwards. Of several outputs the largest wins. A single output is class
    1 from `threshold` up, which by default is 0 for scores and ½ for probabilities. `labels` lists the label
    of each class, and must be given unless they are 0, 1, 2, ... or ±1. A model whose answer for a row
    depends on the other rows is refused, and so is a saved predictor on the rows that trained it.

    `loss` may be any bounded `Loss`. It gets a module's outputs as scores, and an estimator's predicted
    classes as ±1 or one-hot scores. Targets of more than two numbers for one output are a regression;
    `regression` says which is meant otherwise. `by_class`, `groups` and `copies` are as for `certify`.

    A model that was trained on all your labelled rows needs no `data`. Give `unlabelled` inputs, and as
    `reference` the result of `certify` on those rows: the model is then bounded by how often it differs from
    that result's predictor. A result that was loaded from a folder may need `allow_pickle`, as for
    `pacexp.data.load_predictor`.

    >>> model = nn.Linear(1, 1, bias=False)
    >>> _ = nn.init.ones_(model.weight)
    >>> x = [[-1.0], [2.0]] * 10
    >>> result = certify_model(model, x, ["no", "yes"] * 10, labels=["no", "yes"])
    >>> round(result.documents["certificate"]["upper"], 3)
    0.139
    """
    terms, options = (
        Terms.of(delta, loss, by_class),
        _telling_classes_apart(model, checked_options(dict(reading))),
    )
    if isinstance(model, Model) and model.batch_shape:
        raise InputError("model must be one trial; pick a trial as in model[0]")
    said = Outputs(terms.loss, labels, threshold, regression, bool(options.match_case))
    if data is None or unlabelled is not None or reference is not None:
        if data is not None or unlabelled is None or reference is None or groups is not None or by_class:
            raise InputError(
                "give held-out data, or else unlabelled= and reference= without groups or by_class"
            )
        return _by_disagreement(
            model, read_unlabelled(unlabelled), reference, allow_pickle, terms, said, copies
        )
    data, target = (
        read_pair(data, "test") if target is None and npz_names(data, "test") else unpack(data, target)
    )
    if isinstance(model, Predictor):
        examples, groups = _predictor_examples(model, data, target, groups, options)
    else:
        examples = _examples(data, target, options, list(getattr(model, "feature_names_in_", ())))
    rows = Rows.of(examples, groups, copies)
    inputs, targets = rows.examples.features, rows.examples.target

    adapted = as_model(model, inputs, targets, said)
    terms.require_task(adapted.task)
    seen = model.seen if isinstance(model, Predictor) else {}
    if not (isinstance(model, Predictor) and model.preprocessing.steps):
        rows.require_no_leak(adapted, inputs)
    if np.isin(rows.subject_prints, seen.get("trained_subjects", NO_ROWS)).any():
        raise InputError(
            "some of these subjects trained the predictor, so they are no new subjects; leave them out"
        )
    premises = check_premises(
        held_out=inputs if isinstance(model, Predictor) else rows.compared,
        copies=copies,
        subjects=None if rows.subjects is None else (None, rows.subjects),
        trained_on=seen.get("trained_rows", NO_ROWS),
    )
    if premises.held_out_refusal:
        raise InputError(
            "the predictor was trained on many of these rows, so they certify nothing; give rows that it "
            "has never seen"
        )
    if premises.held_out_scaled:
        raise InputError(f"there is no certificate, since {HELD_OUT_SCALED}")
    assessment = assess(adapted, terms, premises, held_out=Part(inputs, targets))

    covered = (
        f"this {adapted.name} as it is now{', in evaluation mode' if isinstance(model, nn.Module) else ''}"
    )
    certificate = certificate_of(
        assessment, adapted.name, covered, _ASSUMPTIONS + labelled_only(examples.unlabelled)
    )
    suspects = (
        [name for name in id_like(inputs) if name not in rows.identifiers]
        if isinstance(inputs, pd.DataFrame) and examples.notes
        else []
    )
    details = {
        "rows": len(targets),
        "features": int(np.prod(getattr(inputs, "shape", ())[1:])),
        "id_like_columns": suspects,
    }
    unknown = ["Its training rows are not known here, so duplicates of them cannot be looked for."] * (
        not seen
    )
    account = [*rows.examples.notes, *adapted.reading, *unknown, *premises.notes(), *id_note(suspects)]
    return as_result(replace(certificate, details=details), terms.loss, adapted.name, account)


def _by_disagreement(
    model: Any, unlabelled: Any, reference: Any, allow_pickle: bool, terms: Terms, said: Outputs, copies: str
) -> Result:
    if "certificate" not in getattr(reference, "documents", {}) or terms.loss != ZERO_ONE:
        raise InputError("reference must be a result of certify, and the loss must be the 0-1 loss")
    require_choice("copies", copies, ["detect", "independent"])
    predictor = load_predictor(reference, allow_pickle=allow_pickle or was_made_here(reference))
    compared = Reference(Certificate.from_document(reference.documents["certificate"]), predictor)
    if isinstance(model, Predictor):
        inputs = model.inputs(unlabelled)
    else:
        inputs = (
            read_given_columns(unlabelled, predictor.input_columns) if is_path(unlabelled) else unlabelled
        )
    adapted = as_model(model, inputs, pd.Series(predictor.labels.values), said)
    covered, delta = f"this {adapted.name} as it is now", terms.budget.delta
    certificate = cover(adapted, inputs, covered, compared.at(delta), unlabelled, delta, copies)
    return as_result(certificate, terms.loss, adapted.name, list(adapted.reading))


def _telling_classes_apart(model: Any, options: ReadOptions) -> ReadOptions:
    """Return options under which no two of the model's classes read as one, which would hide errors."""
    classes = list(getattr(model, "classes_", ()))
    for match_case in (options.match_case, True):
        if len({label_key(each, match_case) for each in classes}) == len(set(map(str, classes))):
            return replace(options, match_case=match_case)
    raise InputError(
        f"some of the model's classes {listed(map(plain, classes))} read as one label; rename them"
    )


def _examples(data: Any, target: Any, options: ReadOptions, model_names: list[str]) -> Examples:
    """Inputs in memory stay as the user gave them, since the model may need their very types."""
    if is_path(data) or options != ReadOptions(match_case=options.match_case):
        return read_foreign_examples(data, target, options, model_names)
    if isinstance(data, dict) and all(np.ndim(each) == 1 for each in data.values()):
        data = pd.DataFrame(data)
    if isinstance(data, pd.DataFrame) and (target is None or np.ndim(target) == 0):
        names = list(map(str, data.columns))
        position = -1 if target is None else names.index(find_column("target", target, names))
        data, target = data.drop(columns=data.columns[position]), data.iloc[:, position]
    return given_examples(data, target, options)


def _predictor_examples(
    predictor: Predictor, data: Any, target: Any, groups: Any, options: ReadOptions
) -> tuple[Examples, Any]:
    """Read the inputs exactly as `predict` does, so that the certificate covers what it will do."""
    if not predictor.takes_tables:
        return given_examples(predictor.inputs(data), target, options), groups
    if target is None and predictor.target in predictor.columns:
        target = predictor.target
    text = predictor.meaning.get("text", ()) if np.ndim(target) == 0 else ()
    examples = read_examples(
        data, target, replace(with_meaning(predictor, options), text=(*options.text, *text))
    )
    if groups is not None and np.ndim(groups) == 0:
        groups = examples.features[find_column("groups", groups, list(examples.features))]
    inputs = predictor.inputs(data, options, examples.target.index)
    return replace(examples, features=inputs, unlabelled=examples.unlabelled), groups
