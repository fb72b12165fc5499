"""Train a learner on a part of the examples, and certify its predictor."""

import pickle
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd
import torch

from pacexp._core.errors import ConvergenceWarning, InputError, require_choice, require_int, require_number
from pacexp._core.inputs import as_array, is_array
from pacexp._core.resources import with_cpu_default
from pacexp._core.seeding import generator_for
from pacexp._core.wording import listed, quoted
from pacexp.bounds.budget import Budget
from pacexp.bounds.declaration import Bounds
from pacexp.bounds.held_out import REFERENCE_SHARE
from pacexp.certificates.certifier import Certified, Certifier, is_matrix
from pacexp.certificates.preparation import Split
from pacexp.certificates.rows import Rows
from pacexp.certificates.statement import as_result, with_remarks
from pacexp.certificates.terms import Terms
from pacexp.data.examples import Labels, read_examples
from pacexp.data.given import given_examples, is_table, npz_names, read_pair, read_unlabelled, unpack
from pacexp.data.predictor import Predictor, describe_model
from pacexp.data.reading.options import ReadKeywords, ReadOptions
from pacexp.data.targets import choose_labels
from pacexp.engine.options import RunOptions, monitor_of
from pacexp.engine.sweep import Learners, labelled
from pacexp.learners.base import Learner
from pacexp.learners.logistic import Logistic
from pacexp.learners.wrapper import CertifyingWrapper
from pacexp.losses import ZERO_ONE, Loss
from pacexp.report.result import Result
from pacexp.store.predictor import FILE_NAME
from pacexp.tasks import Task


class CertifyKeywords(ReadKeywords, RunOptions, total=False):
    """The options of `read_table`, and those of a run."""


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
    scale: bool | None = None,
    bounds: Bounds = "all",
    loss: str | Loss = "zero_one",
    regression: bool | None = None,
    by_class: bool = False,
    test: Any = None,
    groups: Any = None,
    copies: str = "detect",
    unlabelled: Any = None,
    **options: Unpack[CertifyKeywords],
) -> Result:
    """Train on a seeded, shuffled part of the examples, and bound the predictor's risk on new ones.

    `data` is a table (a path or a DataFrame), or inputs of any kind: an array, a list of texts, a dict of
    tensors, a sparse matrix, an .npz file, or a torch Dataset or DataLoader. Without it a synthetic table
    serves. `target` is a column's name or position, by default the last, or an array of labels. `positive`
    names the labels that count as one class against all others. Further keywords are those of
    `pacexp.data.read_table`.

    A table is preprocessed, unless the learner brings its own pipeline; `scale=False` leaves its numbers
    unscaled. Other inputs reach your own module, estimator or feature map untouched. pacexp's own learners
    take a matrix as a table, and with `scale=True` so does any learner.

    `holdout` is the share of rows, or their number, kept from training and preprocessing. With k errors on
    those n rows, the error rate is at most `clopper_pearson_upper(k, n, delta)` with probability 1 − delta.
    The training-set bounds that apply share a second `delta` (`bounds=[]` for none), and the certificate
    states the total. While the preprocessing is learnt on the training rows, only VC bounds for halfspaces,
    polynomials and dense networks hold. `reserve` sets that share of the training part aside to learn it on,
    and the other bounds then hold too. With `holdout=0` the certificate is the best training-set bound, and
    numbers are not scaled without `reserve`.

    `groups` names each row's subject, as a column or an array. Whole subjects are then held out, and the
    certificate covers the mean loss of a new subject. Rows that repeat too often for chance are taken for
    copies, and raise every bound by their share. `copies="independent"` says that they recur by nature, and
    `copies="drop"` keeps one row of each input before the split.

    With `unlabelled` inputs, the learner is trained again on all the rows, and the certificate and the
    predictor are that model's. It is bounded by how often it differs on those inputs from the model that had
    rows held out, whose own certificate stands beside it.

    `learner` is by default logistic regression. Of J learners each is certified at δ/J, and the best is kept.
    `loss` may be any bounded `Loss`; with one, a target of many different numbers is a regression unless
    `regression` says otherwise. `by_class` bounds the risk within each class too, at another δ. `test` is a
    further pair (x, y), whose risk is measured for comparison. A certificate that it refutes is withdrawn.

    The result holds `documents["certificate"]`, and the predictor for `pacexp.data.load_predictor`.

    >>> certificate = certify().documents["certificate"]
    >>> certificate["n"], certificate["errors"] / certificate["n"] < certificate["upper"] < 0.25
    (600, True)
    """
    reading, run = ReadOptions.split(options)
    seed, terms = require_int("seed", seed, 0), Terms.of(delta, loss, by_class, bounds)
    holdout, reserve = require_number("holdout", holdout, 0), require_number("reserve", reserve, 0, 1, "[)")
    require_choice("scale", scale, [None, True, False])
    if groups is not None and not holdout:
        raise InputError(
            "groups needs held-out subjects, since every other bound counts rows; give holdout above 0"
        )
    learners = _learners(data, learner)
    remarks = ["No data was given, so this is a synthetic example."] * (data is None)
    if unlabelled is not None:
        if groups is not None or by_class or terms.loss != ZERO_ONE:
            raise InputError(
                "unlabelled: the disagreement bound counts errors on rows, and takes no groups, by_class or "
                "loss"
            )
        terms = replace(terms, bounds=()) if holdout else terms
    if test is None and npz_names(data, "test"):
        test = data
    data, target = unpack(example_table() if data is None else data, target)

    def read(read_table: Callable[..., Any]) -> Rows:
        table = _is_read_as_table(data, target, reading, scale, learners)
        return Rows.of((read_table if table else given_examples)(data, target, reading), groups, copies)

    rows = read(read_examples)
    labels = _labels(rows, positive, regression, reading, terms, learners)
    preprocessed = isinstance(rows.examples.features, pd.DataFrame) or (
        is_matrix(data) and not all(each.takes_as_given(data) for each in learners.values())
    )
    split = Split.of(len(rows.examples.target), holdout, reserve if preprocessed else 0, seed, rows.subjects)
    each_delta = terms.budget.among(len(learners)).delta
    own = Budget(each_delta * (1 if unlabelled is None else REFERENCE_SHARE))
    certifier = Certifier(
        rows,
        read,
        labels,
        split,
        seed,
        terms=replace(terms, budget=own, held_out_budget=own),
        copies=copies,
        scale=scale is not False,
        reading=reading,
        test=None if test is None else read_pair(test, "test"),
        options=cast(RunOptions, run),
    )
    ready = {name: certifier.checked(each) for name, each in learners.items()}
    if unlabelled is not None:
        unlabelled = read_unlabelled(unlabelled)
        for _, prepared, _ in ready.values():
            prepared.predictor.inputs(unlabelled)  # Inputs of the wrong form are refused before any training.
    monitor_of(certifier.options).begin(len(learners) * (1 if unlabelled is None else 2))
    found = {name: certifier.certify(*each) for name, each in ready.items()}
    if unlabelled is not None:
        plain = {
            name: each.learner if isinstance(each, CertifyingWrapper) else each
            for name, each in learners.items()
        }
        found = {
            name: certifier.ship(plain[name], each, unlabelled, each_delta) for name, each in found.items()
        }

    # A withdrawn certificate puts the data in doubt for every learner, so it comes first.
    label = min(
        found, key=lambda name: -np.inf if (upper := found[name].certificate.upper) is None else upper
    )
    certificate, predictor, split, notes, reference = found[label]
    certificate = replace(certificate, delta=terms.budget.delta, learners=_ranking(found))
    files, saving = _files(predictor, rows.examples.target.index, split, reference)
    account = [*rows.examples.notes, _split_note(labels, split, seed), *notes, saving]
    if not certificate.details["converged"]:
        account.append(
            f"{label} {learners[label].unconverged}. The certificate holds for the predictor as it is."
        )
        warnings.warn(account[-1], ConvergenceWarning, stacklevel=3)
    return with_remarks(as_result(certificate, terms.loss, label, account, files), remarks)


def example_table(rows: int = 2000) -> pd.DataFrame:
    """Return two Gaussian classes in mixed units, with a column of text and a few gaps."""
    generator = generator_for("example table")
    first, second, third, fourth = torch.randn(4, rows, generator=generator, dtype=torch.float64).numpy()
    passed = torch.rand(rows, generator=generator).numpy() < 0.5
    mass = np.where(fourth > 2, np.nan, 900 + 80 * (second + 1.5 * passed))
    line = np.where(third + passed > 0.5, "north", "south")
    table = {"length": 12 + 0.3 * (first + 2 * passed), "mass": mass, "line": line}
    return pd.DataFrame(table | {"passed": np.where(passed, "yes", "no")})


def _learners(data: Any, learner: Learners | None) -> dict[str, Learner]:
    if any(isinstance(each, torch.nn.Module) or hasattr(each, "predict") for each in (data, learner)):
        raise InputError(
            "certify trains a pacexp learner: wrap an untrained model in ModuleLearner or EstimatorLearner, "
            "or give a trained one to certify_model(model, data, target)"
        )
    return labelled(Logistic() if learner is None else learner)


def _is_read_as_table(
    data: Any, target: Any, reading: ReadOptions, scale: bool | None, learners: dict[str, Learner]
) -> bool:
    """A matrix is a table if it holds the target or gaps, or if no learner would take it as it is."""
    if is_table(data) or not is_matrix(data):
        return is_table(data)
    if target is None or np.ndim(target) == 0 or scale or reading != ReadOptions():
        return True
    has_gaps = is_array(data) and np.isnan(as_array(data)).any()
    return bool(has_gaps) or not any(each.takes_as_given(data) for each in learners.values())


def _labels(
    rows: Rows,
    positive: Any,
    regression: bool | None,
    reading: ReadOptions,
    terms: Terms,
    learners: dict[str, Learner],
) -> Labels:
    """Decide the task, and refuse a learner or a loss that does not suit it."""
    if regression and terms.loss == ZERO_ONE:
        raise InputError("regression needs a bounded loss=")
    if regression is None and len(terms.loss.tasks) < 3:
        regression = set(terms.loss.tasks) == {"regression"} or (
            None if "regression" in terms.loss.tasks else False
        )
    labels = choose_labels(rows.examples, positive, regression, reading.match_case)
    task = Task(len(labels.values))
    for learner in learners.values():
        if task.classes > 2 and "multiclass" not in learner.tasks:
            raise InputError(
                f"{learner.label} tells two classes apart, but column {quoted(rows.examples.target.name)} "
                f"has the labels {listed(labels.values)}; name those that count as positive, as in "
                f"positive=[{','.join(map(str, labels.values[-2:]))}], or use a learner such as logistic or "
                "knn"
            )
        learner.require_task(task)
    terms.require_task(task)
    return labels


def _ranking(found: dict[str, Certified]) -> list[dict[str, Any]] | None:
    rows = []
    for name, (each, *_) in found.items():
        row = {
            "learner": name,
            "part": each.part,
            "rows": each.n,
            "errors": each.errors,
            "delta": each.delta,
            "upper": each.upper,
        }
        rows.append(row | ({} if each.test_error is None else {"test_error": each.test_error}))
    return sorted(rows, key=lambda row: row["upper"] or np.inf) if len(rows) > 1 else None


def _files(
    predictor: Predictor, rows: pd.Index, split: Split, reference: Predictor | None
) -> tuple[dict[str, bytes], str]:
    names = np.full(len(rows), "training")
    names[split.held_out], names[split.reserved] = "held-out", "reserved"
    files = {"split.csv": pd.DataFrame({"row": rows, "part": names}).to_csv(index=False).encode()}
    try:
        files[FILE_NAME] = predictor.to_bytes()
        files |= {} if reference is None else {f"reference_{FILE_NAME}": reference.to_bytes()}
    except (pickle.PicklingError, AttributeError, TypeError, RuntimeError) as error:
        return files, f"The predictor is not saved, since its model cannot be pickled: {error}."
    pickled = "" if describe_model(predictor.model) else ", with allow_pickle=True,"
    return files, f"pacexp.data.load_predictor{pickled} loads the predictor from {FILE_NAME}."


def _split_note(labels: Labels, split: Split, seed: int) -> str:
    held_out, reserved, train = map(len, split)
    shares = ", and the learner was given them all"
    if reserved or held_out:
        aside = f", {reserved:,} reserved" if reserved else ""
        shares = f" into {train:,} for training{aside} and {held_out:,} held out (split.csv)"
    task = (
        f"The labels are {listed(labels.values)}" if labels.values else "The target is a value to regress on"
    )
    return f"{task}. Seed {seed} shuffled the {held_out + reserved + train:,} rows{shares}."
