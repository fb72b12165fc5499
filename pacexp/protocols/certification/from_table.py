"""Train on part of a table, and certify the predictor's error rate on the rest."""

import pickle
import warnings
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch

from pacexp.bounds.declaration import Bounds, select_bounds
from pacexp.data import predictor as saving
from pacexp.data.examples import Examples, Labels, id_like, read_examples, repeated
from pacexp.data.options import ReadOptions, as_tuple, find_columns
from pacexp.data.predictor import Predictor, classes_of
from pacexp.data.preprocessing import OneHot, Preprocessing
from pacexp.data.wording import counted, listed, quoted
from pacexp.engine.monitor import RunOptions, device_of
from pacexp.engine.sweep import Learners, labelled
from pacexp.errors import (
    ConvergenceWarning,
    InputError,
    require_delta,
    require_int,
    require_number,
)
from pacexp.learners.base import Learner, Samples
from pacexp.learners.logistic import Logistic
from pacexp.protocols.certification.certificate import IID, as_result, held_out, id_note, labelled_only
from pacexp.protocols.certification.training_bounds import SAME_ROWS, training_bounds
from pacexp.report.result import Result
from pacexp.resources import require_memory
from pacexp.seeding import generator_for, seeds
from pacexp.tasks import Task, as_examples

__all__ = ["certify"]

_ASSUMPTIONS = [
    IID,
    "the file's format (which columns are text, and which labels there are) is taken as given",
    "the learner, its settings, the seed and δ were fixed before the held-out rows were seen",
]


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
    **options: Unpack[RunOptions],
) -> Result:
    """Train a classifier on a seeded, shuffled part of a table, and bound its error rate on new rows.

    `data` is a path, a DataFrame or an array (rows, columns); without it a synthetic table serves.
    `target` is a column's name or position, by default the last, or an array of labels. `positive`
    names the labels that count as one class against all others. `learner` is by default logistic
    regression. The keywords from `separator` on are those of `pacexp.data.read_table`.

    `holdout` is the share of rows, or their number, kept from training and preprocessing. With k
    errors on those n rows, the error rate is at most `clopper_pearson_upper(k, n, delta)` with
    probability 1 − delta. Training-set bounds share a second `delta` (`bounds=[]` for none), and
    the certificate states the total. While the preprocessing is learnt on the training rows, only
    VC bounds for halfspaces, polynomials and dense networks hold. `reserve` sets that share of the
    training part aside to learn it on, and margin, PAC-Bayes, compression and Occam bounds hold too.

    The result holds `documents["certificate"]`, and the predictor for `pacexp.data.load_predictor`.

    >>> certificate = certify().documents["certificate"]
    >>> certificate["n"], certificate["errors"] / certificate["n"] < certificate["upper"] < 0.25
    (600, True)
    """
    seed, delta = require_int("seed", seed, 0), require_delta(delta)
    holdout = require_number("holdout", holdout, 0, ends="()")
    reserve = require_number("reserve", reserve, 0, 1, "[)")
    device, selected = device_of(options), select_bounds(bounds)
    label, learner = _only_learner(data, learner)
    reading = ReadOptions(
        separator, decimal, encoding, header, sheet, skip, missing, text, ignore, match_case
    )
    examples = read_examples(example_table() if data is None else data, target, reading)
    account = examples.notes + ["No data was given, so this is a synthetic example."] * (data is None)
    labels = _labels(examples, positive, match_case, learner)
    classes, task = labels.encode(examples.target), Task(len(labels.values))

    test, reserved, train = split(len(classes), holdout, reserve, seed)
    features = examples.features.iloc[train]
    basis = examples.features.iloc[reserved] if reserve else features
    preprocessing = Preprocessing.learn(basis, scale, match_case)
    m, dim = len(train), preprocessing.dim
    learner.facts(m, dim, task)
    require_memory(f"{label} on {counted(m, 'row')}", learner.trial_bytes(m, dim), device)
    x, y, _ = as_examples(torch.from_numpy(preprocessing(features)), classes[train], task)
    samples = Samples(x[None].to(device), y[None].to(device), task, seeds(0, 1, seed, "learner", m))
    with torch.no_grad():
        fit = learner.train(samples)
        learnt_on_sample = None if reserve else (preprocessing, features)
        training = training_bounds(selected, learner, fit, samples, delta, learnt_on_sample)

    verbatim = find_columns("text", reading.text, examples.columns)
    meaning = {"missing": list(reading.missing), "text": verbatim, "match_case": match_case}
    name = str(examples.target.name)
    predictor = Predictor(fit.model[0].cpu(), preprocessing, labels, examples.columns, name, meaning)
    unseen = examples.features.iloc[test]
    wrong = classes_of(predictor.model, preprocessing(unseen)) != classes[test]
    copies = repeated(unseen, features) | (repeated(unseen, basis) if reserve else False)
    certificate: dict[str, Any] = held_out(int(wrong.sum()), len(test), delta) | {
        "rows": len(classes),
        "features": features.shape[1],
        "predictor": f"{learner!r} with its preprocessing, as trained on {counted(m, 'row')} of "
        f"{examples.source} with seed {seed}",
        "assumptions": _ASSUMPTIONS + labelled_only(examples.unlabelled),
        "source": examples.source,
        "target": name,
        "labels": list(labels.values),
        "feature_names": list(features),
        "encoded_features": dim,
        "seed": seed,
        "training_rows": m,
        "reserved_rows": len(reserved),
        "training_errors": int((classes_of(predictor.model, x) != classes[train]).sum()),
        "converged": bool(fit.converged.all()),
        "duplicates_across_split": int(copies.sum()),
        "id_like_columns": id_like(examples.features),
        "training_bounds": training,
    }
    files, kept = _files(predictor, examples.features.index, test, reserved)
    account += [*_pipeline_notes(certificate, preprocessing, scale), _duplicates_note(copies, wrong)]
    account += [*id_note(certificate["id_like_columns"]), kept]
    if not certificate["converged"]:
        account.append(f"{label} {learner.unconverged}. The certificate holds for the predictor as it is.")
        warnings.warn(account[-1], ConvergenceWarning, stacklevel=2)
    return as_result(certificate, label, account, files)


def example_table(rows: int = 2000) -> pd.DataFrame:
    """Two Gaussian classes in mixed units, with a column of text and a few gaps."""
    generator = generator_for("example table")
    first, second, third, fourth = torch.randn(4, rows, generator=generator, dtype=torch.float64).numpy()
    passed = torch.rand(rows, generator=generator).numpy() < 0.5
    mass = np.where(fourth > 2, np.nan, 900 + 80 * (second + 1.5 * passed))
    line = np.where(third + passed > 0.5, "north", "south")
    table = {"length": 12 + 0.3 * (first + 2 * passed), "mass": mass, "line": line}
    return pd.DataFrame(table | {"passed": np.where(passed, "yes", "no")})


def split(rows: int, holdout: float, reserve: float, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The held-out, reserved and training positions. They depend on no cell, so each part is i.i.d."""
    n = max(1, round(holdout * rows)) if holdout < 1 else require_int("holdout, from 1 up,", holdout)
    aside = max(1, round(reserve * (rows - n))) if reserve else 0
    if n + aside >= rows:
        raise InputError(f"holdout and reserve leave none of the {counted(rows, 'row')} to train on")
    order = torch.randperm(rows, generator=generator_for(seed, "split")).numpy()
    return order[:n], order[n : n + aside], order[n + aside :]


def _only_learner(data: Any, learner: Learners | None) -> tuple[str, Learner]:
    if any(isinstance(each, torch.nn.Module) or hasattr(each, "predict") for each in (data, learner)):
        raise InputError(
            "certify trains a pacexp learner: wrap an untrained model in ModuleLearner or EstimatorLearner, "
            "or give a trained one to certify_model(model, data, target)"
        )
    named = labelled(Logistic() if learner is None else learner)
    if len(named) > 1:
        raise InputError("learner: a certificate covers one learner, and choosing among several voids it")
    return next(iter(named.items()))


def _labels(examples: Examples, positive: Any, match_case: bool, learner: Learner) -> Labels:
    if not as_tuple(positive):
        examples.require_labels()
    labels = Labels.of(examples.target, positive, match_case)
    if len(labels.values) > 2 and "multiclass" not in learner.tasks:
        raise InputError(
            f"{learner.label} tells two classes apart, but column {quoted(examples.target.name)} has the "
            f"labels {listed(labels.values)}; name those that count as positive, as in "
            f"positive=[{','.join(map(str, labels.values[-2:]))}], or use a learner such as knn"
        )
    learner.require_task(Task(len(labels.values)))
    return labels


def _files(
    predictor: Predictor, rows: pd.Index, test: np.ndarray, reserved: np.ndarray
) -> tuple[dict[str, bytes], str]:
    parts = np.full(len(rows), "training")
    parts[test], parts[reserved] = "held-out", "reserved"
    files = {"split.csv": pd.DataFrame({"row": rows, "part": parts}).to_csv(index=False).encode()}
    try:
        files[saving.FILE_NAME] = predictor.to_bytes()
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        return files, f"The predictor is not saved, since its model cannot be pickled: {error}."
    pickled = "" if saving.describe_model(predictor.model) else ", with allow_pickle=True,"
    return files, f"pacexp.data.load_predictor{pickled} loads the predictor from {saving.FILE_NAME}."


def _pipeline_notes(certificate: dict[str, Any], preprocessing: Preprocessing, scale: bool) -> list[str]:
    reserved, labels = certificate["reserved_rows"], certificate["labels"]
    codes = [step for step in preprocessing.steps if isinstance(step, OneHot)]
    steps = ["medians for gaps", *["standardised numbers"] * scale, *["one-hot text"] * bool(codes)]
    notes = [
        f"The labels are {listed(labels)}. Seed {certificate['seed']} shuffled the "
        f"{certificate['rows']:,} rows into {certificate['training_rows']:,} for training"
        f"{f', {reserved:,} reserved' if reserved else ''} and {certificate['n']:,} held out (split.csv).",
        f"Learnt on the {'reserved' if reserved else 'training'} rows only: {', '.join(steps)}; "
        f"{counted(len(preprocessing.steps), 'column')} became {counted(preprocessing.dim, 'feature')}.",
    ]
    if unused := [code.name for code in codes if not code.width]:
        notes.append(f"Text in which no value occurs twice adds no feature: {listed(unused)}.")
    if withheld := [row["bound"] for row in certificate["training_bounds"] if row["reason"] == SAME_ROWS]:
        notes.append(f"Not given: {', '.join(withheld)}, since {SAME_ROWS}.")
    return notes


def _duplicates_note(copies: np.ndarray, wrong: np.ndarray) -> str:
    if not copies.any():
        return "No held-out row duplicates the features of a training row."
    rest = f" The other {(~copies).sum():,} had {counted(int(wrong[~copies].sum()), 'error')}."
    return (
        f"Duplicates across the split: {copies.sum():,} of the held-out rows have the same features as a "
        "training row. That is harmless if such rows recur by nature, but if they are copies the rows are "
        f"not independent and the bound is too low.{'' if copies.all() else rest}"
    )
