"""Train on examples or on a table, and certify the predictor."""

import pickle
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch

from pacexp._core.errors import ConvergenceWarning, InputError, require_choice, require_int, require_number
from pacexp._core.resources import with_cpu_default
from pacexp._core.wording import counted, listed, quoted
from pacexp.bounds.declaration import Bounds, select_bounds
from pacexp.certificates.certificate import IID, as_result, labelled_only
from pacexp.certificates.from_arrays import array_examples, prepare_arrays, unpacked
from pacexp.certificates.from_examples import SAME_ROWS, Certified, Certifier, Split
from pacexp.certificates.from_table import example_table, prepare_table
from pacexp.certificates.terms import Terms
from pacexp.data import predictor as saving
from pacexp.data.examples import FEW_VALUES, Examples, Labels, read_examples, read_labels
from pacexp.data.predictor import Predictor
from pacexp.data.reading.options import ReadOptions, as_tuple
from pacexp.data.reading.reader import is_text
from pacexp.engine.monitor import RunOptions, monitor_of
from pacexp.engine.sweep import Learners, labelled
from pacexp.learners.base import Learner
from pacexp.learners.logistic import Logistic
from pacexp.losses import ZERO_ONE, Loss
from pacexp.report.result import Result
from pacexp.tasks import Task

_SYNTHETIC = "No data was given, so this is a synthetic example."
_FIXED = "the learner, its settings, the seed and δ were fixed before the {} rows were seen"
_FORMAT = "the file's format (which columns are text, and which labels there are) is taken as given"


@with_cpu_default
def certify(
    data: Any = None,
    target: Any = None,
    learner: Learners | None = None,
    *,
    seed: int = 0,
    delta: float = 0.05,
    positive: Any = None,
    holdout: float = 0.3,
    reserve: float = 0.0,
    scale: bool = True,
    bounds: Bounds = "all",
    loss: str | Loss = "zero_one",
    regression: bool | None = None,
    by_class: bool = False,
    test: Any = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | int | None = None,
    sheet: str | int | None = None,
    skip: Sequence[int] = (),
    missing: Sequence[str] = (),
    text: Sequence[str | int] = (),
    ignore: Sequence[str | int] = (),
    match_case: bool = False,
    format: str | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """Train on a seeded, shuffled part of the examples, and bound the predictor's risk on new ones.

    `data` is a table (a path, a DataFrame or an array), which is preprocessed; or inputs with more axes,
    such as images (an array, an .npz file, a torch Dataset or DataLoader), which are used as they are.
    Without it a synthetic table serves. `target` is a column's name or position, by default the last, or
    an array of labels. `positive` names the labels that count as one class against all others. The
    keywords from `separator` on are those of `pacexp.data.read_table`.

    `holdout` is the share of rows, or their number, kept from training and preprocessing. With k
    errors on those n rows, the error rate is at most `clopper_pearson_upper(k, n, delta)` with
    probability 1 − delta. Training-set bounds share a second `delta` (`bounds=[]` for none), and
    the certificate states the total. While the preprocessing is learnt on the training rows, only
    VC bounds for halfspaces, polynomials and dense networks hold. `reserve` sets that share of the
    training part aside to learn it on, and margin, PAC-Bayes, compression and Occam bounds hold too.
    With `holdout=0` the certificate is the training-set bound, and numbers are not scaled without `reserve`.

    `learner` is by default logistic regression. Of J learners each is certified at δ/J, and the best is
    kept. `loss` may be any bounded `Loss`; with one, a target of more than 20 different numbers is a
    regression unless `regression` says otherwise. `by_class` bounds the risk within each class too, at
    another δ. `test` is a further pair (x, y), on which the risk is measured for comparison.

    The result holds `documents["certificate"]`, and the predictor for `pacexp.data.load_predictor`.
    Beside `upper`, the certificate has the warning signs `majority_errors`, `constant_predictions`,
    `duplicates_across_split` and `id_like_columns`. Its `training_bounds` give each bound's value, or the
    reason for its absence. Under a loss of your own, `errors` is the summed loss.

    >>> certificate = certify().documents["certificate"]
    >>> certificate["n"], certificate["errors"] / certificate["n"] < certificate["upper"] < 0.25
    (600, True)
    """
    reading = ReadOptions.among(locals())
    seed, terms = require_int("seed", seed, 0), Terms.of(delta, loss, by_class)
    holdout, reserve = require_number("holdout", holdout, 0), require_number("reserve", reserve, 0, 1, "[)")
    select_bounds(bounds)  # A misspelt name is refused before the training.
    learners, account = _learners(data, learner), [_SYNTHETIC] if data is None else []
    data, target, test = unpacked(example_table() if data is None else data, target, test, reading)
    shaped = getattr(data, "ndim", 0) > 2
    examples = array_examples(data, target, reading) if shaped else read_examples(data, target, reading)
    labels = _labels(examples, positive, match_case, terms.loss, regression)
    task = _task(examples, labels, terms, learners)

    parts = Split.of(len(examples.target), holdout, 0 if shaped else reserve, seed)
    ready = (
        prepare_arrays(data, examples, labels, parts)
        if shaped
        else prepare_table(examples, labels, parts, scale, reading)
    )
    y = labels.encode(examples.target)
    if test is not None:
        x_test = ready.predictor.inputs(test[0])
        test = x_test, labels.encode(read_labels(test[1], len(x_test), reading))
    train, held_out = ((ready.inputs(rows), y[rows]) for rows in (parts.train, parts.held_out))
    shared = terms._replace(budget=terms.budget.among(len(learners)))
    certifier = Certifier(
        task, labels.values, train, held_out, test, seed, shared, bounds, options, ready.enclosing
    )
    learners = {name: certifier.checked(each, ready.predictor.shape) for name, each in learners.items()}
    monitor_of(options).begin(len(learners))
    found = {name: certifier(each) for name, each in learners.items()}

    label = min(found, key=lambda name: found[name].certificate["upper"])
    learner, (model, scored, certificate) = learners[label], found[label]
    covered = certificate.pop("predictor") or repr(learner)
    fixed = _FIXED.format(certificate["part"])
    certificate |= (
        ready.fields
        | _ranking(found, shared)
        | {
            "rows": len(y),
            "source": examples.source,
            "target": ready.predictor.target,
            "labels": list(labels.values),
            "reserved_rows": len(parts.reserved),
            "duplicates_across_split": int(ready.copies.sum()),
            "assumptions": [
                IID,
                _FORMAT,
                fixed,
                *certificate["assumptions"],
                *labelled_only(examples.unlabelled),
            ],
            "predictor": f"{covered}{'' if shaped else ' with its preprocessing'}, as trained on "
            f"{counted(len(parts.train), 'row')} of {examples.source} with seed {seed}",
        }
    )
    files, kept = _files(replace(ready.predictor, model=model), examples.target.index, parts)
    account = [*examples.notes, *account, _split_note(certificate, parts), *ready.notes]
    if withheld := [row["bound"] for row in certificate["training_bounds"] if row["reason"] == SAME_ROWS]:
        account.append(f"Not given: {', '.join(withheld)}, since {SAME_ROWS}.")
    account += [*_duplicates_note(ready.copies, scored.predicted != scored.truth, task), kept]
    if not certificate["converged"]:
        account.append(f"{label} {learner.unconverged}. The certificate holds for the predictor as it is.")
        warnings.warn(account[-1], ConvergenceWarning, stacklevel=3)
    return as_result(certificate, terms, label, account, files)


def _learners(data: Any, learner: Learners | None) -> dict[str, Learner]:
    if any(isinstance(each, torch.nn.Module) or hasattr(each, "predict") for each in (data, learner)):
        raise InputError(
            "certify trains a pacexp learner: wrap an untrained model in ModuleLearner or EstimatorLearner, "
            "or give a trained one to certify_model(model, data, target)"
        )
    return labelled(Logistic() if learner is None else learner)


def _labels(
    examples: Examples, positive: Any, match_case: bool, loss: Loss, regression: bool | None
) -> Labels:
    """A regression has none."""
    require_choice("regression", regression, [None, True, False])
    numbers = not (is_text(examples.target) or as_tuple(positive))
    if regression is None and numbers and "regression" in loss.tasks:
        regression = examples.target.nunique() > FEW_VALUES or set(loss.tasks) == {"regression"}
    if regression:
        if not numbers or loss == ZERO_ONE:
            raise InputError("regression needs a target of numbers, no positive=, and a bounded loss=")
        return Labels(())
    if not as_tuple(positive):
        examples.require_labels()
    return Labels.of(examples.target, positive, match_case)


def _task(examples: Examples, labels: Labels, terms: Terms, learners: dict[str, Learner]) -> Task:
    task = Task(len(labels.values))
    for learner in learners.values():
        if task.classes > 2 and "multiclass" not in learner.tasks:
            raise InputError(
                f"{learner.label} tells two classes apart, but column {quoted(examples.target.name)} has the "
                f"labels {listed(labels.values)}; name those that count as positive, as in "
                f"positive=[{','.join(map(str, labels.values[-2:]))}], "
                "or use a learner such as logistic or knn"
            )
        learner.require_task(task)
    terms.require_task(task)
    return task


def _ranking(found: dict[str, Certified], terms: Terms) -> dict[str, Any]:
    rows = []
    for name, (_, _, certificate) in found.items():
        row = {"learner": name, "part": certificate["part"], "rows": certificate["n"]}
        row |= {"errors": certificate["errors"], "delta": terms.budget.delta, "upper": certificate["upper"]}
        rows.append(row | ({"test_error": certificate["test_error"]} if "test_error" in certificate else {}))
    return {"learners": sorted(rows, key=lambda row: row["upper"])} if len(rows) > 1 else {}


def _files(predictor: Predictor, rows: pd.Index, parts: Split) -> tuple[dict[str, bytes], str]:
    names = np.full(len(rows), "training")
    names[parts.held_out], names[parts.reserved] = "held-out", "reserved"
    files = {"split.csv": pd.DataFrame({"row": rows, "part": names}).to_csv(index=False).encode()}
    try:
        files[saving.FILE_NAME] = predictor.to_bytes()
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        return files, f"The predictor is not saved, since its model cannot be pickled: {error}."
    pickled = "" if saving.describe_model(predictor.model) else ", with allow_pickle=True,"
    return files, f"pacexp.data.load_predictor{pickled} loads the predictor from {saving.FILE_NAME}."


def _split_note(certificate: dict[str, Any], parts: Split) -> str:
    labels, reserved = certificate["labels"], len(parts.reserved)
    shares = (
        f" into {len(parts.train):,} for training{f', {reserved:,} reserved' if reserved else ''} "
        f"and {len(parts.held_out):,} held out (split.csv)"
        if reserved or len(parts.held_out)
        else ", and the learner was given them all"
    )
    return (
        f"{f'The labels are {listed(labels)}' if labels else 'The target is a value to regress on'}. "
        f"Seed {certificate['seed']} shuffled the {certificate['rows']:,} rows{shares}."
    )


def _duplicates_note(copies: np.ndarray, wrong: np.ndarray, task: Task) -> list[str]:
    if not copies.any():
        return ["No held-out row duplicates the features of a training row."] if len(copies) else []
    rest = f" The other {(~copies).sum():,} had {counted(int(wrong[~copies].sum()), 'error')}."
    return [
        f"Duplicates across the split: {copies.sum():,} of the held-out rows have the same features as a "
        "training row. That is harmless if such rows recur by nature, but if they are copies the rows are "
        f"not independent and the bound is too low.{rest if task.classes and not copies.all() else ''}"
    ]
