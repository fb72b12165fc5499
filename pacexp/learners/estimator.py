"""Any scikit-learn estimator as a learner. scikit-learn is imported only when one is used."""

import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from pacexp._core.errors import InputError
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.adapters import EstimatorModel, Recoded
from pacexp.models.foreign import isolated, require_rowwise_estimator
from pacexp.tasks import Task

_FEW_EXAMPLES = 10
#: How many examples are added to a refused sample, to learn whether its size was the cause.
_MORE_EXAMPLES = (64, 512, 4096)
_FAILURES = (ValueError, TypeError, RuntimeError, LookupError, ArithmeticError, AssertionError)


@dataclass(frozen=True, repr=False)
class EstimatorLearner(Learner):
    """Fits a clone of a scikit-learn classifier, regressor or pipeline in each trial, on the CPU.

    Every `random_state` left at None gets a seed from the trial's own; one that is set is kept.
    It sees float64 inputs and the labels 0, 1, ...; one that refuses them gets float32, or labels with no
    hole where a class is absent. A sample of one class gives the constant rule. So does a sample that
    the estimator refuses while it accepts a larger one like it, as k-NN does below k (the commonest
    label, the highest on a tie, or the mean target); that trial counts as not converged, as does one
    with scikit-learn's `ConvergenceWarning`. Any other failure is raised with the estimator's own message.
    Fits take turns within a process, because liblinear and libsvm share one generator; `workers` runs
    them side by side. No bound applies.

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> fit = EstimatorLearner(DecisionTreeClassifier()).fit([[0.0], [1.0]], [-1, 1])
    >>> fit.model.predict([[0.2], [0.7]]).tolist(), fit.model.estimator.get_depth()
    ([-1.0, 1.0], 1)
    """

    estimator: Any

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

    def __repr__(self) -> str:
        return f"{type(self).__name__}({' '.join(repr(self.estimator).split())})"

    @property
    def label(self) -> str:
        return type(self.estimator).__name__

    def require_task(self, task: Task) -> None:
        from sklearn.base import is_classifier, is_regressor

        needed, suits = ("classifier", is_classifier) if task.classes else ("regressor", is_regressor)
        if not suits(self.estimator):
            raise InputError(f"estimator: a {task.kind} task needs a {needed}, and {self.label} is not one")

    def trial_bytes(self, m: int, dim: int) -> int:
        # A fitted forest outweighs its sample, and small chunks cost nothing where fits are looped.
        return super().trial_bytes(m, dim) + 2**20

    def train(self, samples: Samples) -> Fit:
        task, device = samples.task, samples.x.device
        x, y = samples.x.cpu().double().numpy(), samples.y.cpu()
        labels = ((y > 0).long() if task.classes == 2 else y if task.classes else y.double()).numpy()
        of_size: set[str] = set()
        trials = zip(x, labels, samples.seeds, strict=True)
        estimators, converged = zip(*(self._fit_one(*trial, task, of_size) for trial in trials), strict=True)
        own = (each for each in estimators if isinstance(each, (type(self.estimator), Recoded)))
        with isolated(0), torch.enable_grad(), warnings.catch_warnings(action="ignore"):
            require_rowwise_estimator(next(own, estimators[0]), x[0], len(x[0]))
        model = EstimatorModel(estimators, x.shape[-1], task).to(device)
        return Fit(model, torch.tensor(converged).to(device))

    def _fit_one(
        self, x: np.ndarray, y: np.ndarray, seed: int, task: Task, of_size: set[str]
    ) -> tuple[Any, bool]:
        """`of_size` collects the messages, without their numbers, of failures that more examples cure."""
        from sklearn.exceptions import ConvergenceWarning

        if task.classes and (y == y[0]).all():
            return _constant_rule(x, y, task), True
        with isolated(seed), torch.enable_grad(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                estimator = self._fitted(x, y, seed, task)
            except _FAILURES as error:
                message = re.sub(r"[\d.]+", "", str(error))
                if message not in of_size and not self._accepts_more(x, y, seed, task):
                    raise InputError(f"estimator: {self.label} fails at m = {len(y)}: {error}") from error
                of_size.add(message)
                return _constant_rule(x, y, task), False
        others = [each for each in caught if not issubclass(each.category, ConvergenceWarning)]
        for each in others:
            warnings.warn(each.message, stacklevel=1)
        return estimator, len(others) == len(caught)

    def _fitted(self, x: np.ndarray, y: np.ndarray, seed: int, task: Task) -> Any:
        """A clone fitted on the sample, in the first coding that it accepts. Else its first error."""
        classes, ranks = np.unique(y, return_inverse=True)
        codings = [(None, y), (classes, ranks)] if task.classes and (ranks != y).any() else [(None, y)]
        errors: list[Exception] = []
        for dtype, (known, labels) in itertools.product((np.float64, np.float32), codings):
            estimator = self._seeded_clone(seed)
            # torch's complaint about a dtype is a RuntimeError, and nothing else is worth a second fit.
            if dtype is np.float32 and not any(isinstance(error, RuntimeError) for error in errors):
                break
            try:
                # Some estimators write to their inputs, and some refuse a small sample only in `predict`.
                estimator.fit(x.astype(dtype), labels.astype(y.dtype if task.classes else dtype))
                estimator.predict(x[:1].astype(dtype))
            except _FAILURES as error:
                errors.append(error)
            else:
                return Recoded(estimator, dtype, known) if errors else estimator
        raise errors[0]

    def _accepts_more(self, x: np.ndarray, y: np.ndarray, seed: int, task: Task) -> bool:
        for larger in _enlarged(x, y, task):
            with suppress(*_FAILURES):
                self._fitted(*larger, seed, task)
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


def _enlarged(x: np.ndarray, y: np.ndarray, task: Task) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The sample with ever more examples like its own, as many of each of the task's classes."""
    random = np.random.default_rng(0)
    present, counts = np.unique(y, return_counts=True) if task.classes else (np.array([]), np.array([len(y)]))
    for more in _MORE_EXAMPLES:
        rows = random.integers(len(y), size=more)
        labels = np.arange(more) % task.classes if task.classes else y[rows]
        for label in present:
            rows[labels == label] = random.choice(np.flatnonzero(y == label), (labels == label).sum())
        yield np.concatenate([x, x[rows]]), np.concatenate([y, labels])
        if counts.min() <= max(_FEW_EXAMPLES, x.shape[1]):
            # So few examples can be collinear, and their copies would be too.
            noise = random.uniform(size=x[rows].shape) * (x.std(0) + 0.1)
            yield np.concatenate([x, x[rows] + noise]), np.concatenate([y, labels])


def _constant_rule(x: np.ndarray, y: np.ndarray, task: Task) -> Any:
    from sklearn.dummy import DummyClassifier, DummyRegressor

    if not task.classes:
        return DummyRegressor().fit(x, y)
    counts = np.bincount(y)
    return DummyClassifier(strategy="constant", constant=int(np.flatnonzero(counts == counts.max())[-1])).fit(
        x, y
    )
