"""Train a learner on a part of the examples, and certify its predictor."""

import pickle
import warnings
from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd
import torch

from pacexp._core.errors import ConvergenceWarning, InputError, require_choice, require_int, require_number
from pacexp._core.resources import with_cpu_default
from pacexp._core.seeding import generator_for
from pacexp._core.wording import listed, quoted
from pacexp.bounds.declaration import Bounds
from pacexp.certificates.certifier import Certified, Certifier
from pacexp.certificates.preparation import Split
from pacexp.certificates.statement import as_result, with_remarks
from pacexp.certificates.terms import Terms
from pacexp.certificates.user_data import UserData
from pacexp.data.examples import Examples, Labels
from pacexp.data.given import npz_names, read_pair, unpack
from pacexp.data.predictor import describe_model
from pacexp.data.reading.options import ReadKeywords, ReadOptions
from pacexp.data.targets import choose_labels
from pacexp.engine.options import RunOptions
from pacexp.engine.sweep import Learners, labelled
from pacexp.learners.base import Learner
from pacexp.learners.logistic import Logistic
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
    tensors, a sparse matrix, an .npz file, or a torch Dataset or DataLoader. Without it, a synthetic table
    is used. `target` is a column's name or position, by default the last, or an array of labels. `positive`
    names the labels that count as one class against all others. Further keywords are those of
    `pacexp.data.read_table`, and the options of a run, such as `device`.

    A table is preprocessed, unless the learner brings its own pipeline; `scale=False` leaves its numbers
    unscaled. Other inputs reach your own module, estimator or feature map untouched. A matrix is preprocessed
    as a table for pacexp's own learners. It is preprocessed for the others too if it has gaps or holds the
    target, or if you give `scale=True` or a keyword of `read_table`.

    `holdout` is the share of rows, or their number, kept from training and preprocessing. With k errors on
    those n rows, the error rate is at most `clopper_pearson_upper(k, n, delta)` with probability 1 − delta.
    The training-set bounds that apply share a second `delta` (`bounds=[]` asks for none), and the certificate
    states the total. If the preprocessing is learnt on the training rows, the only training-set bounds that
    hold are VC bounds for halfspaces, polynomials and dense networks. `reserve` is a share of the training
    rows that is set aside to learn it on, so that the other bounds hold too. With `holdout=0` the certificate
    is the best training-set bound, and numbers are scaled only if rows are reserved.

    `groups` names each row's subject, as a column or an array. Whole subjects are then held out, and the
    certificate covers the mean loss of a new subject. Rows that repeat too often for chance are taken for
    copies, and raise every bound by their share. `copies="independent"` says that they recur by nature, and
    `copies="drop"` keeps one row of each input before the split.

    With `unlabelled` inputs, the learner is trained again on all the rows, and the certificate and the
    predictor are that second model's. Its bound is the first model's, plus a bound on how often the two
    differ on those inputs. The first model's certificate is reported too.

    `learner` is by default logistic regression. If you give J learners, each is certified at δ/J, and the one
    with the least bound is kept. `loss` may be any bounded `Loss`. If that loss suits regression, a target of
    many different numbers is a regression, unless `regression` says otherwise. `by_class` also bounds the
    risk within each class, which spends another δ. `test` is a further pair (x, y), a Dataset or an .npz
    file, on which the risk is measured for comparison. If that risk refutes the certificate, the certificate
    is withdrawn.

    The result holds `documents["certificate"]`, and the predictor for `pacexp.data.load_predictor`.

    >>> certificate = certify().documents["certificate"]
    >>> certificate["n"], certificate["errors"] / certificate["n"] < certificate["upper"] < 0.25
    (600, True)
    """
    reading, run = ReadOptions.split(options)
    seed, terms = require_int("seed", seed, 0), Terms.of(delta, loss, by_class, bounds)
    holdout, reserve = require_number("holdout", holdout, 0), require_number("reserve", reserve, 0, 1, "[)")
    require_choice("scale", scale, [None, True, False])
    learners = _learners(data, learner)
    _require_compatible(terms, holdout, groups, unlabelled)
    if unlabelled is not None and holdout:
        terms = replace(terms, bounds=())  # The reference model needs only its held-out bound.
    remarks = []
    if data is None:
        data = example_table()
        remarks.append("No data was given, so this is a synthetic example.")
    if test is None and npz_names(data, "test"):
        test = data

    data, target = unpack(data, target)
    user_data = UserData(data, target, reading, scale, groups, copies, list(learners.values()))
    examples, subjects = user_data.screened.examples, user_data.screened.subjects
    labels = _labels(examples, positive, regression, reading, terms, learners)
    if not user_data.is_preprocessed:
        reserve = 0.0
    split = Split.of(len(examples.target), holdout, reserve, seed, subjects)
    test = None if test is None else read_pair(test, "test")
    certifier = Certifier(user_data, labels, split, seed, test, cast(RunOptions, run))
    found = certifier.certify_each(learners, terms, unlabelled)

    name = _best(found)
    best = found[name]
    certificate = replace(best.certificate, delta=terms.budget.delta, learners=_ranking(found))
    files, saving = _files(best, examples.target.index)
    account = [*examples.notes, _split_note(labels, best, seed), *best.notes, saving]
    if not certificate.details["converged"]:
        account.append(
            f"{name} {learners[name].unconverged}. The certificate holds for the predictor as it is."
        )
        warnings.warn(account[-1], ConvergenceWarning, stacklevel=3)
    return with_remarks(as_result(certificate, terms.loss, name, account, files), remarks)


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


def _require_compatible(terms: Terms, holdout: float, groups: Any, unlabelled: Any) -> None:
    if groups is not None and not holdout:
        raise InputError(
            "groups needs held-out subjects, since every other bound counts rows; give holdout above 0"
        )
    if unlabelled is not None and (groups is not None or terms.by_class or terms.loss != ZERO_ONE):
        raise InputError(
            "unlabelled: the disagreement bound counts errors on rows, and takes no groups, by_class or loss"
        )


def _labels(
    examples: Examples,
    positive: Any,
    regression: bool | None,
    reading: ReadOptions,
    terms: Terms,
    learners: dict[str, Learner],
) -> Labels:
    """Decide the task, and refuse a learner or a loss that does not suit it."""
    if regression and terms.loss == ZERO_ONE:
        raise InputError("regression needs a bounded loss=")
    if regression is None and "regression" not in terms.loss.tasks:
        regression = False
    elif regression is None and set(terms.loss.tasks) == {"regression"}:
        regression = True
    labels = choose_labels(examples, positive, regression, reading.match_case)
    task = Task(len(labels.values))
    for learner in learners.values():
        if task.classes > 2 and "multiclass" not in learner.tasks:
            raise InputError(
                f"{learner.label} tells two classes apart, but column {quoted(examples.target.name)} "
                f"has the labels {listed(labels.values)}; name those that count as positive, as in "
                f"positive=[{','.join(map(str, labels.values[-2:]))}], or use a learner such as logistic or "
                "knn"
            )
        learner.require_task(task)
    terms.require_task(task)
    return labels


def _best(found: dict[str, Certified]) -> str:
    """Name the learner with the least bound, or one whose withdrawn certificate puts the data in doubt."""
    uppers = {name: each.certificate.upper for name, each in found.items()}
    withdrawn = [name for name, upper in uppers.items() if upper is None]
    return withdrawn[0] if withdrawn else min(uppers, key=lambda name: uppers[name] or 0.0)


def _ranking(found: dict[str, Certified]) -> list[dict[str, Any]] | None:
    """List the certificates of several learners, from the least bound up."""
    if len(found) == 1:
        return None
    rows = []
    for name, each in found.items():
        certificate = each.certificate
        row = {
            "learner": name,
            "part": certificate.part,
            "rows": certificate.n,
            "errors": certificate.errors,
            "delta": certificate.delta,
            "upper": certificate.upper,
        }
        if certificate.test_error is not None:
            row["test_error"] = certificate.test_error
        rows.append(row)
    return sorted(rows, key=lambda row: row["upper"] or np.inf)


def _files(certified: Certified, rows: pd.Index) -> tuple[dict[str, bytes], str]:
    """Return the files of the split and the predictor, and a sentence on how to load the predictor."""
    predictor, split = certified.predictor, certified.split
    names = np.full(len(rows), "training")
    names[split.held_out], names[split.reserved] = "held-out", "reserved"
    files = {"split.csv": pd.DataFrame({"row": rows, "part": names}).to_csv(index=False).encode()}
    try:
        files[FILE_NAME] = predictor.to_bytes()
        if certified.reference is not None:
            files[f"reference_{FILE_NAME}"] = certified.reference.to_bytes()
    except (pickle.PicklingError, AttributeError, TypeError, RuntimeError) as error:
        return files, f"The predictor is not saved, since its model cannot be pickled: {error}."
    pickled = "" if describe_model(predictor.model) else ", with allow_pickle=True,"
    return files, f"pacexp.data.load_predictor{pickled} loads the predictor from {FILE_NAME}."


def _split_note(labels: Labels, certified: Certified, seed: int) -> str:
    held_out, reserved, train = map(len, certified.split)
    shares = ", and the learner was given them all"
    if reserved or held_out:
        aside = f", {reserved:,} reserved" if reserved else ""
        shares = f" into {train:,} for training{aside} and {held_out:,} held out (split.csv)"
    task = (
        f"The labels are {listed(labels.values)}" if labels.values else "The target is a value to regress on"
    )
    seeded = "For the reference model, seed" if certified.certificate.reference else "Seed"
    return f"{task}. {seeded} {seed} shuffled the {held_out + reserved + train:,} rows{shares}."
