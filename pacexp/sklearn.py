"""These wrappers make any learner a scikit-learn estimator, for a `Pipeline` or `GridSearchCV`."""

import dataclasses
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pacexp._core.errors import InputError, require_choice, require_instance
from pacexp._core.inputs import is_array
from pacexp.learners import Learner, LeastSquares, Logistic
from pacexp.tasks import Task

__all__ = ["Classifier", "Regressor"]

_MATRIX: dict[str, Any] = {"dtype": (np.float64, np.float32), "accept_sparse": "csr"}


def _fields(owner: Any) -> dict[str, Any]:
    """Return the fields of a learner, or of another dataclass inside one."""
    if isinstance(owner, type) or not dataclasses.is_dataclass(owner):
        return {}
    return {
        each.name: getattr(owner, each.name) for each in dataclasses.fields(owner) if each.init and each.repr
    }


def _nested_params(owner: Any) -> dict[str, Any]:
    own = owner.get_params() if isinstance(owner, BaseEstimator) else _fields(owner)
    inner = {
        f"{name}__{key}": each for name in _fields(owner) for key, each in _nested_params(own[name]).items()
    }
    return own | inner


def _replaced(owner: Any, params: dict[str, Any]) -> Any:
    """Return a copy with the parameters changed together, since a learner may refuse one change alone."""
    if isinstance(owner, BaseEstimator):
        return clone(owner).set_params(**params)
    fields, changes = _fields(owner), {}
    for name in dict.fromkeys(key.partition("__")[0] for key in params):
        require_choice(f"a parameter of {type(owner).__name__}", name, fields)
        value, inner = params.get(name, fields[name]), _under(name, params)
        changes[name] = _replaced(value, inner) if inner else value
    return dataclasses.replace(owner, **changes)


def _under(name: str, params: dict[str, Any]) -> dict[str, Any]:
    prefix = f"{name}__"
    return {key.removeprefix(prefix): value for key, value in params.items() if key.startswith(prefix)}


class _Estimator(BaseEstimator):
    _default: Learner

    def __init__(self, learner: Learner | None = None, *, seed: int = 0) -> None:
        self.learner = learner
        self.seed = seed

    @property
    def _learner(self) -> Learner:
        return self._default if self.learner is None else self.learner

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. The deep ones include the learner's fields, as in `learner__lam`."""
        inner = _nested_params(self.learner) if deep else {}
        return super().get_params(deep=False) | {f"learner__{key}": value for key, value in inner.items()}

    def set_params(self, **params: Any) -> Self:
        """Set the parameters. A learner is frozen, so `learner__lam` replaces it by a changed copy."""
        super().set_params(**{key: value for key, value in params.items() if not key.startswith("learner__")})
        if inner := _under("learner", params):
            self.learner = _replaced(self._learner, inner)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _examples(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        require_instance("learner", self._learner, Learner)
        # Text, images and token ids reach a learner that runs the user's own code without becoming a matrix.
        self._as_given = self._learner.takes_as_given(X) and (
            not is_array(X) or X.ndim > 2 or X.dtype.kind in "iu"
        )
        if self._as_given:
            return X, validate_data(self, y=y)
        return validate_data(self, X, y, y_numeric=isinstance(self, Regressor), **_MATRIX)

    def _train(self, inputs: Any, y: np.ndarray, task: Task) -> Self:
        fit = self._learner.fit(inputs, y, task=task, seed=self.seed)
        self.model_, self.facts_ = fit.model, fit.facts
        return self

    @torch.no_grad()
    def _scores(self, X: Any) -> torch.Tensor:
        check_is_fitted(self, "model_")
        return self.model_(X if self._as_given else validate_data(self, X, reset=False, **_MATRIX)).cpu()


class Classifier(ClassifierMixin, _Estimator):
    """Wraps `learner`, which is `Logistic()` by default, as a scikit-learn classifier.

    `learner__lam` names the learner's field `lam` in a parameter grid, and `seed` fixes its randomness.
    After `fit`, `model_` is the trained `nn.Module`, `facts_` holds the fit's facts, and `classes_` holds
    the labels.

    >>> from pacexp.learners import SoftSVM
    >>> Classifier(SoftSVM(lam=0.1)).fit([[-1.0], [1.0]], ["no", "yes"]).predict([[3.0]]).tolist()
    ['yes']
    """

    _default = Logistic()

    def fit(self, X: Any, y: Any) -> Self:
        """Train the learner on the inputs X and the labels y, and return this estimator."""
        inputs, labels = self._examples(X, y)
        check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class, and a classifier needs two or more")
        if len(self.classes_) > 2 and "multiclass" not in self._learner.tasks:
            raise InputError(
                f"Only binary classification is supported by {self._learner.label}, and y has "
                f"{len(self.classes_)} classes; wrap this estimator in OneVsRestClassifier"
            )
        return self._train(inputs, indices, Task(len(self.classes_)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores (n, classes). With two classes they are (n,), and positive for the second."""
        scores = self._scores(X).numpy()
        # pacexp gives a score of 0 to the second class, and scikit-learn to the first.
        return np.where(scores == 0, np.finfo(scores.dtype).tiny, scores) if scores.ndim == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted label of each input, as one of `classes_`."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(-1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = "multiclass" in getattr(self._learner, "tasks", ())
        return tags


class Regressor(RegressorMixin, _Estimator):
    """Wraps `learner`, which is `LeastSquares()` by default, as a scikit-learn regressor.

    Its parameters and its attributes `model_` and `facts_` are as for `Classifier`.

    >>> Regressor().fit([[0.0], [1.0]], [1, 3]).predict([[2.0]]).round(6).tolist()
    [5.0]
    """

    _default = LeastSquares()

    def fit(self, X: Any, y: Any) -> Self:
        """Train the learner on the inputs X and the targets y, and return this estimator."""
        inputs, targets = self._examples(X, y)
        return self._train(inputs, targets.astype(np.float64), Task(0))

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted value of each input."""
        return self._scores(X).numpy()
