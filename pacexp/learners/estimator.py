"""Any scikit-learn estimator as a learner. scikit-learn is imported only when one is used."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from pacexp.errors import InputError
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.models.adapters import EstimatorModel, isolated
from pacexp.tasks import Task

__all__ = ["EstimatorLearner"]

_FEW_EXAMPLES = 10


@dataclass(frozen=True, repr=False)
class EstimatorLearner(Learner):
    """Fits a clone of a scikit-learn classifier, regressor or pipeline in each trial, on the CPU.

    Every `random_state` left at None gets a seed from the trial's own; one that is set is kept.
    Classifiers see the labels 0, 1, ... A sample of one class gives the constant rule. So does a
    sample that the estimator refuses and whose rarest class has at most max(10, dim) examples (the
    commonest label, the highest on a tie, or the mean target); that trial counts as not converged,
    as does one with scikit-learn's `ConvergenceWarning`. Fits take turns within a process, because
    liblinear and libsvm share one generator; `workers` runs them side by side. No bound applies.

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
        fitted = [self._fit_one(*trial, task) for trial in zip(x, labels, samples.seeds, strict=True)]
        estimators, converged = zip(*fitted, strict=True)
        return Fit(
            EstimatorModel(estimators, x.shape[-1], task).to(device), torch.tensor(converged).to(device)
        )

    def _fit_one(self, x: np.ndarray, y: np.ndarray, seed: int, task: Task) -> tuple[Any, bool]:
        from sklearn.exceptions import ConvergenceWarning

        counts = np.unique(y, return_counts=True)[1] if task.classes else np.array([len(y)])
        with isolated(seed), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if task.classes and len(counts) == 1:
                return _constant_rule(x, y, task), True
            estimator = self._seeded_clone(seed)
            try:
                # Some estimators write to their inputs, and some refuse a small sample only in `predict`.
                estimator.fit(x.copy(), y.copy())
                estimator.predict(x[:1].copy())
            except (ValueError, np.linalg.LinAlgError) as error:
                # scikit-learn's error for a bad parameter is a TypeError too.
                if isinstance(error, TypeError) or counts.min() > max(_FEW_EXAMPLES, x.shape[1]):
                    raise InputError(f"estimator: {self.label} fails at m = {len(y)}: {error}") from error
                return _constant_rule(x, y, task), False
        others = [each for each in caught if not issubclass(each.category, ConvergenceWarning)]
        for each in others:
            warnings.warn(each.message, stacklevel=1)
        return estimator, len(others) == len(caught)

    def _seeded_clone(self, seed: int) -> Any:
        from sklearn.base import clone

        estimator = clone(self.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        return estimator.set_params(**{name: (seed + i) % 2**32 for i, name in enumerate(unseeded)})


def _constant_rule(x: np.ndarray, y: np.ndarray, task: Task) -> Any:
    from sklearn.dummy import DummyClassifier, DummyRegressor

    if not task.classes:
        return DummyRegressor().fit(x, y)
    counts = np.bincount(y)
    return DummyClassifier(strategy="constant", constant=int(np.flatnonzero(counts == counts.max())[-1])).fit(
        x, y
    )
