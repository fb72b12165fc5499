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
from pacexp.certificates.adapter import OutputSpec, as_model
from pacexp.certificates.assessment import Assessment, assess
from pacexp.certificates.certificate import Certificate, certificate_of, labelled_only
from pacexp.certificates.disagreement import Reference, cover
from pacexp.certificates.premises import Premises, Sample, check_premises
from pacexp.certificates.screening import Screened, screen
from pacexp.certificates.statement import as_result, id_note
from pacexp.certificates.terms import Terms
from pacexp.certificates.trained_model import LabelledInputs, TrainedModel
from pacexp.data.dependence import NO_ROWS
from pacexp.data.examples import (
    Examples,
    id_like,
    label_key,
    plain,
    read_examples,
    read_foreign_examples,
    split_off_column,
)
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
    probability 1 − delta. Give the rows in one of three ways: as inputs of any kind in `data` with their
    labels in `target`; as a torch Dataset, a DataLoader or an .npz file; or as a DataFrame or the path of a
    table, whose column `target` (by default the last) holds the labels. Inputs reach the model untouched. A
    file reaches it as pandas would read it, so the cells "up" and "UP" differ. Only numbers that pandas would
    need an option for, such as 1,5, are converted. Other keywords are those of `pacexp.data.read_table`.

    An estimator's `predict` is compared with the labels, unless it gives probabilities. A module runs in
    evaluation mode, and is the same afterwards. If it has several outputs, the largest gives the class. A
    single output means class 1 from `threshold` up, which by default is 0 for scores and ½ for probabilities.
    `labels` lists the label of each class, and must be given unless they are 0, 1, 2, ... or ±1. A model
    whose answer for a row depends on the other rows is refused, and so is a saved predictor on the rows that
    trained it.

    `loss` may be any bounded `Loss`. It gets a module's outputs as scores, and an estimator's predicted
    classes as ±1 or one-hot scores. Under a loss that suits regression, one output for targets with more
    than two values is read as a regression. `regression=True` or `False` overrides that. `by_class`,
    `groups` and `copies` are as for `certify`.

    A model that was trained on all your labelled rows needs no `data`. Give `unlabelled` inputs, and as
    `reference` the result of `certify` on those rows. The model's error rate is then at most the bound of
    that result's predictor, plus a bound on how often the two differ. A result that was loaded from a folder
    may need `allow_pickle`, as for `pacexp.data.load_predictor`.

    >>> model = nn.Linear(1, 1, bias=False)
    >>> _ = nn.init.ones_(model.weight)
    >>> x = [[-1.0], [2.0]] * 10
    >>> result = certify_model(model, x, ["no", "yes"] * 10, labels=["no", "yes"])
    >>> round(result.documents["certificate"]["upper"], 3)
    0.139
    """
    terms = Terms.of(delta, loss, by_class)
    options = _telling_classes_apart(model, checked_options(dict(reading)))
    if isinstance(model, Model) and model.batch_shape:
        raise InputError("model must be one trial; pick a trial as in model[0]")
    spec = OutputSpec(terms.loss, labels, threshold, regression, bool(options.match_case))
    if data is None or unlabelled is not None or reference is not None:
        if data is not None or unlabelled is None or reference is None or groups is not None or by_class:
            raise InputError(
                "give held-out data, or else unlabelled= and reference= without groups or by_class"
            )
        unlabelled = read_unlabelled(unlabelled)
        return _by_disagreement(model, unlabelled, reference, allow_pickle, terms, spec, copies)

    screened = _read_held_out(model, data, target, groups, copies, options)
    held_out = LabelledInputs(screened.examples.features, screened.examples.target)
    adapted = as_model(model, held_out.inputs, held_out.targets, spec)
    terms.require_task(adapted.task)
    premises = _require_premises(model, adapted, screened, copies)
    assessment = assess(adapted, terms, premises, held_out=held_out)
    certificate, account = _describe(model, adapted, screened, assessment)
    return as_result(certificate, terms.loss, adapted.name, account)


def _read_held_out(
    model: Any, data: Any, target: Any, groups: Any, copies: str, options: ReadOptions
) -> Screened:
    if target is None and npz_names(data, "test"):
        data, target = read_pair(data, "test")
    else:
        data, target = unpack(data, target)
    if isinstance(model, Predictor):
        examples, groups = _predictor_examples(model, data, target, groups, options)
    else:
        examples = _examples(data, target, options, list(getattr(model, "feature_names_in_", ())))
    return screen(examples, groups, copies)


def _require_premises(model: Any, adapted: TrainedModel, screened: Screened, copies: str) -> Premises:
    """Check the premises of the held-out bound, and refuse rows that certify nothing."""
    saved, inputs = isinstance(model, Predictor), screened.examples.features
    if not (saved and model.preprocessing.steps):
        screened.require_no_leak(adapted, inputs)
    seen = model.seen if saved else {}
    if np.isin(screened.subject_prints, seen.get("trained_subjects", NO_ROWS)).any():
        raise InputError(
            "some of these subjects trained the predictor, so they are no new subjects; leave them out"
        )
    # A saved predictor keeps the fingerprints of its whole inputs.
    held_out = Sample.of(inputs if saved else screened.without_ids, screened.subjects)
    premises = check_premises(held_out=held_out, copies=copies, trained_on=seen.get("trained_rows", NO_ROWS))
    if premises.held_out_refusal:
        raise InputError(
            "the predictor was trained on many of these rows, so they certify nothing; give rows that it "
            "has never seen"
        )
    premises.require_unscaled_held_out()
    return premises


def _describe(
    model: Any, adapted: TrainedModel, screened: Screened, assessment: Assessment
) -> tuple[Certificate, list[str]]:
    """Return the certificate, and the account of how the rows and the model were read."""
    examples, inputs = screened.examples, screened.examples.features
    covered = f"this {adapted.name} as it is now"
    if isinstance(model, nn.Module):
        covered += ", in evaluation mode"
    assumptions = _ASSUMPTIONS + labelled_only(examples.unlabelled)
    certificate = certificate_of(assessment, adapted.name, covered, assumptions)

    suspects = []
    if isinstance(inputs, pd.DataFrame) and examples.notes:
        suspects = [name for name in id_like(inputs) if name not in screened.identifiers]
    features = int(np.prod(getattr(inputs, "shape", ())[1:]))
    details = {"rows": len(examples.target), "features": features, "id_like_columns": suspects}

    account = [*examples.notes, *adapted.notes]
    if not (isinstance(model, Predictor) and model.seen):
        account.append("Its training rows are not known here, so duplicates of them cannot be looked for.")
    account += assessment.premises.notes() + id_note(suspects)
    return replace(certificate, details=details), account


def _by_disagreement(
    model: Any,
    unlabelled: Any,
    reference: Any,
    allow_pickle: bool,
    terms: Terms,
    spec: OutputSpec,
    copies: str,
) -> Result:
    if "certificate" not in getattr(reference, "documents", {}) or terms.loss != ZERO_ONE:
        raise InputError("reference must be a result of certify, and the loss must be the 0-1 loss")
    require_choice("copies", copies, ["detect", "independent"])
    predictor = load_predictor(reference, allow_pickle=allow_pickle or was_made_here(reference))
    compared = Reference(Certificate.from_document(reference.documents["certificate"]), predictor)
    if isinstance(model, Predictor):
        inputs = model.inputs(unlabelled)
    elif is_path(unlabelled):
        inputs = read_given_columns(unlabelled, predictor.input_columns)
    else:
        inputs = unlabelled
    adapted = as_model(model, inputs, pd.Series(predictor.labels.values), spec)
    covered, delta = f"this {adapted.name} as it is now", terms.budget.delta
    certificate = cover(adapted, inputs, covered, compared.at(delta), unlabelled, delta, copies)
    return as_result(certificate, terms.loss, adapted.name, list(adapted.notes))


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
    """Read a file as pandas does. Inputs in memory stay as they are, since the model may need their types."""
    if is_path(data) or options != ReadOptions(match_case=options.match_case):
        return read_foreign_examples(data, target, options, model_names)
    if isinstance(data, dict) and all(np.ndim(each) == 1 for each in data.values()):
        data = pd.DataFrame(data)
    if isinstance(data, pd.DataFrame) and (target is None or np.ndim(target) == 0):
        if target is None:
            data, target = data.drop(columns=data.columns[-1]), data.iloc[:, -1]
        else:
            data, target = split_off_column(data, "target", target)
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
    return replace(examples, features=inputs), groups
