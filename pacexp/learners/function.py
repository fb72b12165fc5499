"""Any training function as a learner."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from pacexp._core.errors import InputError
from pacexp._core.inputs import as_array, as_batch, leaves, take_rows
from pacexp._core.seeding import isolated
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.factory import one_line, trainable
from pacexp.models.adapters import EstimatorModel, ModuleModel, Recoded
from pacexp.models.base import Model
from pacexp.models.calling import deep_copy, evaluating, require_cast
from pacexp.models.input_form import FLAT, InputForm
from pacexp.models.output_kinds import SCORES, output_kind
from pacexp.models.probes import probe_estimator, probe_module
from pacexp.tasks import Task


class _TensorRecoded(Recoded):
    """Gives `predict` a tensor if the training function was given one."""

    def given(self, inputs: Any) -> Any:
        return inputs.cpu().clone() if isinstance(inputs, torch.Tensor) else super().given(inputs)


@dataclass(frozen=True)
class FunctionLearner(Learner):
    """Runs your own `function(x, y, seed)` in each trial. It returns a module, or anything with `predict`.

    x holds the trial's inputs as you gave them: an array, a tensor, a dict of tensors, a list of sentences
    or a DataFrame. y holds your labels. It is a tensor if x holds tensors and the labels are numbers, and
    an array otherwise. A synthetic distribution gives tensors, with the classes 0, 1, and so on. Gradients
    are on, and the global generators of torch, NumPy and Python are seeded with `seed`.

    A module maps a batch of such inputs to one score, or to a score for each class in the labels' sorted
    order. `predict` gives the labels themselves. The function must build or copy its model on each call,
    since weights that carry over would let one sample reach another's model.

    No bound applies to it alone. `HeldOut`, `PickToLearn` and `Disagreement` each give it one.

    >>> from sklearn.svm import SVC
    >>> learner = FunctionLearner(lambda x, y, seed: SVC().fit(x, y))
    >>> learner.fit([[-1.0], [1.0]], ["no", "yes"]).model.predict([[2.0]]).tolist()
    ['yes']
    """

    function: Callable[[Any, Any, int], Any]
    form: InputForm = field(default=FLAT, repr=False, kw_only=True)

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")

    def __post_init__(self) -> None:
        if isinstance(self.function, nn.Module) or not callable(self.function):
            raise InputError(
                f"FunctionLearner takes a function train(x, y, seed), not {one_line(self.function)}"
            )

    @property
    def label(self) -> str:
        named = getattr(self.function, "func", self.function)
        return getattr(named, "__name__", type(named).__name__).replace("<lambda>", "Function")

    def takes_as_given(self, inputs: Any) -> bool:
        return True

    def for_inputs(self, form: InputForm) -> "FunctionLearner":
        return self if form is self.form else replace(self, form=form)

    def trial_bytes(self, m: int, dim: int) -> int:
        # The model's size is not known, and small chunks cost nothing where fits are looped.
        return super().trial_bytes(m, dim) + 2**24

    def train(self, samples: Samples) -> Fit:
        task, x = samples.task, samples.x.cpu()
        y = (samples.y.clamp_min(0).long() if task.classes else samples.y).cpu().numpy()
        labels = np.array(self.form.labels or range(task.classes))
        trained = [
            self._train_one(self.form.restore(flat), labels[own] if task.classes else own, seed)
            for flat, own, seed in zip(x, y, samples.seeds, strict=True)
        ]
        inputs, dim = self.form.restore(x[0]), x.shape[-1]
        model: Model
        if all(isinstance(each, nn.Module) for each in trained):
            model = self._module_model(trained, inputs, dim, task)
        else:
            classes = np.arange(task.classes) if task.classes else None
            kind = Recoded if self.form.numpy else _TensorRecoded
            members = [kind(each, None, classes, labels, flat=False) for each in trained]
            model = EstimatorModel(members, dim, task).to(samples.x.device)
            if self.form.dtype is None:
                model = model.to(x.dtype)
            model.shape = self.form.shape
            model.random = probe_estimator(members[0].predict, inputs)
        model.form = self.form
        return Fit(model)

    def _train_one(self, inputs: Any, targets: np.ndarray, seed: int) -> Any:
        # The function gets copies, since it may write to them.
        x = as_batch(take_rows(inputs, np.arange(len(targets))))
        x = as_array(x) if self.form.numpy else x
        beside_tensors = isinstance(leaves(x)[0], torch.Tensor) and targets.dtype.kind in "biuf"
        y = torch.tensor(targets) if beside_tensors else targets.copy()
        outer = _outer_objects(self.function)
        weights = [weight for each in outer if isinstance(each, nn.Module) for weight in trainable(each)]
        before = [weight.detach().clone() for weight in weights]
        with isolated(seed), torch.enable_grad():
            model = self.function(x, y, seed)
        if _carries_over(model, weights, before) or any(getattr(each, "warm_start", False) for each in outer):
            raise InputError(
                f"{self.label} trains a model that outlives the call, so it keeps what it learnt from "
                "another sample. Build the model inside the function, or train a copy.deepcopy of it"
            )
        return model if isinstance(model, nn.Module) else self._copy_of_estimator(model, outer)

    def _copy_of_estimator(self, model: Any, outer: list[Any]) -> Any:
        """Return a copy that keeps this fit, since the function may fit the same estimator again."""
        if not hasattr(model, "predict"):
            raise InputError(
                f"{self.label} must return an nn.Module or an object with predict, not {one_line(model)}"
            )
        read_by_predict = _outer_objects(model.predict) if inspect.isfunction(model.predict) else []
        if any(hasattr(each, "fit") and id(each) in map(id, outer) for each in read_by_predict):
            raise InputError(
                f"the predict of {self.label} reads an estimator that outlives the call; return the "
                "estimator itself"
            )
        return deep_copy(model) or model

    def _module_model(self, modules: list[nn.Module], inputs: Any, dim: int, task: Task) -> ModuleModel:
        model = ModuleModel(modules, dim, task, shape=self.form.shape)
        few = take_rows(inputs, np.zeros(2, int))
        with isolated(0), evaluating(modules[0]):
            model.cast = require_cast(modules[0], few, f"the module of {self.label}")
        model.random = probe_module(modules[0], inputs, model.cast)
        model.kind = output_kind(modules[0], inputs, model.cast) if task.classes else SCORES
        return model


def _carries_over(model: Any, weights: list[nn.Parameter], before: list[torch.Tensor]) -> bool:
    """Return whether weights from outside the function have changed, or are trainable parts of its model."""
    returned = set(map(id, trainable(model))) if isinstance(model, nn.Module) else set()
    return any(
        id(now) in returned or not torch.equal(now, old) for now, old in zip(weights, before, strict=True)
    )


def _outer_objects(function: Any) -> list[Any]:
    """Return the objects that a function names and did not make: its globals, closure and bound arguments."""
    found = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
    function = getattr(function, "func", function)
    if inspect.isfunction(function) or inspect.ismethod(function):
        names = inspect.getclosurevars(function)
        found += [*names.nonlocals.values(), *names.globals.values()]
    owner = getattr(function, "__self__", None if inspect.isfunction(function) else function)
    found += [owner, *getattr(owner, "__dict__", {}).values()]
    return [each for each in found if not (isinstance(each, type) or inspect.ismodule(each))]


class _NearestExample:
    def __init__(self, x: Any, y: Any) -> None:
        self.x, self.y = torch.as_tensor(x).flatten(1).double(), as_array(y)

    def predict(self, x: Any) -> np.ndarray:
        return self.y[torch.cdist(torch.as_tensor(x).flatten(1).double(), self.x).argmin(1).numpy()]


def nearest_example(x: Any, y: Any, seed: int) -> _NearestExample:
    """Fit the nearest-neighbour rule. `learner=function` runs this until the user names another function."""
    return _NearestExample(x, y)
