"""Any scikit-learn estimator as a learner. scikit-learn is imported only when one is used."""

import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch

from pacexp._core.errors import InputError
from pacexp._core.inputs import as_array, is_array, take_rows
from pacexp._core.seeding import isolated
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.adapters import EstimatorModel, Recoded
from pacexp.models.input_form import FLAT, InputForm
from pacexp.models.probes import probe_estimator, spread_rows
from pacexp.tasks import Task

_FEW_EXAMPLES, _PROBE_ROWS = 10, 128
#: How many examples are added to a refused sample, to learn whether its size was the cause.
_MORE_EXAMPLES = (64, 512, 4096)
_FAILURES = (ValueError, TypeError, RuntimeError, LookupError, ArithmeticError, AssertionError)


@dataclass(frozen=True)
class EstimatorLearner(Learner):
    """Fits a clone of a scikit-learn classifier, regressor or pipeline in each trial, on the CPU.

    Every `random_state` left at None gets a seed from the trial's own; one that is set is kept. The estimator
    gets your own inputs and labels as you gave them. From a synthetic distribution it gets float64 inputs and
    the classes 0, 1, and so on. If it refuses those, pacexp tries flattened inputs, labels renumbered from 0,
    and float32. A pipeline gets a table's own columns, unless it cannot handle their text or gaps; any other
    estimator gets the table preprocessed.

    A sample with only one class gets a constant rule. So does a sample that is too small for the estimator,
    as one of fewer than k examples is for k-NN. That rule predicts the commonest label (the highest on a tie)
    or the mean target, and the trial counts as not converged, as does one with scikit-learn's
    `ConvergenceWarning`. Any other failure is raised with the estimator's own message. Fits take turns within
    a process, because liblinear and libsvm share one generator; `workers` runs them side by side. No bound
    applies to it alone. `HeldOut`, `PickToLearn` and `Disagreement` each give it one.

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> fit = EstimatorLearner(DecisionTreeClassifier()).fit([[0.0], [1.0]], [-1, 1])
    >>> fit.model.predict([[0.2], [0.7]]).tolist(), fit.model.estimator.get_depth()
    ([-1.0, 1.0], 1)
    """

    estimator: Any
    form: InputForm = field(default=FLAT, repr=False, kw_only=True)

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")
    unconverged: ClassVar[str] = (
        "did not converge in scikit-learn, or were too small for the estimator and got a constant rule"
    )

    def __post_init__(self) -> None:
        complete = all(hasattr(self.estimator, name) for name in ("fit", "predict", "__sklearn_tags__"))
        if isinstance(self.estimator, type) or not complete:
            raise InputError(
                "estimator must be an instance of a scikit-learn classifier or regressor, "
                f"such as DecisionTreeClassifier(), not {self.estimator!r}"
            )

    @property
    def label(self) -> str:
        return type(self.estimator).__name__

    def require_task(self, task: Task) -> None:
        from sklearn.base import is_classifier, is_regressor

        needed, suits = ("classifier", is_classifier) if task.classes else ("regressor", is_regressor)
        if not suits(self.estimator):
            raise InputError(f"estimator: a {task.kind} task needs a {needed}, and {self.label} is not one")

    def takes_as_given(self, inputs: Any) -> bool:
        if not isinstance(inputs, pd.DataFrame):
            return True
        parts = [self.estimator, *self.estimator.get_params().values()]
        if any(hasattr(part, "transformers") for part in parts):
            return True  # A ColumnTransformer picks its own columns, so any failure is the user's to see.
        if not any(hasattr(part, "steps") for part in parts):
            return False
        if all(pd.api.types.is_numeric_dtype(column) and not column.hasnans for _, column in inputs.items()):
            return True
        # The first gap of each column is among the rows, and the labels are made up.
        rows = np.append(spread_rows(len(inputs), _PROBE_ROWS), inputs.isna().to_numpy().argmax(0))
        with isolated(0), warnings.catch_warnings(action="ignore"), suppress(*_FAILURES):
            self._seeded_clone(0).fit(take_rows(inputs, rows), np.arange(len(rows)) % 2)
            return True
        return False

    def for_inputs(self, form: InputForm) -> "EstimatorLearner":
        return self if form is self.form else replace(self, form=form)

    def trial_bytes(self, m: int, dim: int) -> int:
        # A fitted forest outweighs its sample, and small chunks cost nothing where fits are looped.
        return super().trial_bytes(m, dim) + 2**20

    def train(self, samples: Samples) -> Fit:
        task, device = samples.task, samples.x.device
        x, y = samples.x.cpu().double().numpy(), samples.y.cpu()
        labels = (y.clamp_min(0).long() if task.classes else y.double()).numpy()
        size_errors: set[str] = set()
        fits = [
            self._fit_one(inputs, targets, seed, task, size_errors)
            for inputs, targets, seed in zip(x, labels, samples.seeds, strict=True)
        ]
        estimators, converged = zip(*fits, strict=True)
        model = EstimatorModel(estimators, x.shape[-1], task).to(device)
        model.form, model.shape = self.form, self.form.shape
        own = next((each for each in estimators if isinstance(each.estimator, type(self.estimator))), None)
        with torch.enable_grad(), warnings.catch_warnings(action="ignore"):
            model.random = own is not None and probe_estimator(own.predict, self._inputs(x[0]))
        return Fit(model, torch.tensor(converged).to(device))

    def _inputs(self, x: np.ndarray) -> Any:
        return self.form.restore(torch.from_numpy(x))

    def _fit_one(
        self, x: np.ndarray, y: np.ndarray, seed: int, task: Task, size_errors: set[str]
    ) -> tuple[Recoded, bool]:
        """Return the estimator and whether it converged.

        `size_errors` collects the error messages that have turned out to mean a sample that is too small.
        """
        from sklearn.exceptions import ConvergenceWarning

        if task.classes and (y == y[0]).all():
            return _constant_rule(x, y, task), True
        with isolated(seed), torch.enable_grad(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                estimator = self._fitted(x, y, seed, task)
            except _FAILURES as error:
                message = re.sub(r"[\d.]+", "", str(error))
                if message not in size_errors and not self._accepts_more(x, y, seed, task):
                    raise InputError(f"estimator: {self.label} fails at m = {len(y)}: {error}") from error
                size_errors.add(message)
                return _constant_rule(x, y, task), False
        others = [each for each in caught if not issubclass(each.category, ConvergenceWarning)]
        for each in others:
            warnings.warn(each.message, stacklevel=1)
        return estimator, len(others) == len(caught)

    def _fitted(self, x: np.ndarray, y: np.ndarray, seed: int, task: Task) -> Recoded:
        """Fit a clone in the first form of the sample that it accepts, or else raise its first error."""
        inputs, errors = self._inputs(x), list[Exception]()
        shapes = (False, True) if self.form.shape else (False,)
        for dtype, flat, (targets, classes, labels) in itertools.product(
            (None, np.float32) if is_array(inputs) else (None,), shapes, self._codings(y, task)
        ):
            # torch's complaint about a dtype is a RuntimeError, and nothing else is worth a second fit.
            if dtype is not None and not any(isinstance(error, RuntimeError) for error in errors):
                break
            fitted = Recoded(self._seeded_clone(seed), dtype, classes, labels, flat)
            try:
                fitted.estimator.fit(fitted.given(inputs), np.array(targets, None if task.classes else dtype))
                # Some estimators refuse a small sample only in `predict`, and some ignore the labels.
                fitted.predict(take_rows(inputs, np.arange(min(len(y), _FEW_EXAMPLES))))
            except _FAILURES as error:
                errors.append(error)
            else:
                return fitted
        raise errors[0]

    def _codings(self, y: np.ndarray, task: Task) -> list[tuple[np.ndarray, Any, Any]]:
        """List the targets to try, each with the classes and the labels that `Recoded` needs to read them."""
        if not task.classes:
            return [(y, None, None)]
        classes, ranks = np.unique(y, return_inverse=True)
        labels = as_array(pd.Series(self.form.labels or range(task.classes)))[classes]
        codings = [(labels[ranks], classes, labels)]
        # Under ranks, weights that name classes would fall on other classes.
        weighted = any(
            name.endswith("class_weight") and isinstance(value, dict)
            for name, value in self.estimator.get_params().items()
        )
        same = labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))
        return codings if same or weighted else [*codings, (ranks, classes, None)]

    def _accepts_more(self, x: np.ndarray, y: np.ndarray, seed: int, task: Task) -> bool:
        for more_x, more_y in _enlarged(x, y, task, jitter=not self.form.numbered):
            with suppress(*_FAILURES):
                self._fitted(more_x, more_y, seed, task)
                return True
        return False

    def _seeded_clone(self, seed: int) -> Any:
        from sklearn.base import clone

        estimator = clone(self.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        return estimator.set_params(**{name: (seed + i) % 2**32 for i, name in enumerate(unseeded)})


def _enlarged(
    x: np.ndarray, y: np.ndarray, task: Task, jitter: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the sample with ever more examples like its own, equally many of each of the task's classes."""
    random = np.random.default_rng(0)
    present, counts = np.unique(y, return_counts=True) if task.classes else (np.array([]), np.array([len(y)]))
    for more in _MORE_EXAMPLES:
        rows = random.integers(len(y), size=more)
        labels = np.arange(more) % task.classes if task.classes else y[rows]
        for label in present:
            rows[labels == label] = random.choice(np.flatnonzero(y == label), (labels == label).sum())
        yield np.concatenate([x, x[rows]]), np.concatenate([y, labels])
        if jitter and counts.min() <= max(_FEW_EXAMPLES, x.shape[1]):
            # So few examples can be collinear, and their copies would be too.
            noise = random.uniform(size=x[rows].shape) * (x.std(0) + 0.1)
            yield np.concatenate([x, x[rows] + noise]), np.concatenate([y, labels])


def _constant_rule(x: np.ndarray, y: np.ndarray, task: Task) -> Recoded:
    from sklearn.dummy import DummyClassifier, DummyRegressor

    if not task.classes:
        return Recoded(DummyRegressor().fit(x, y), None, None)
    counts = np.bincount(y)
    commonest = int(np.flatnonzero(counts == counts.max())[-1])
    return Recoded(DummyClassifier(strategy="constant", constant=commonest).fit(x, y), None, None)
