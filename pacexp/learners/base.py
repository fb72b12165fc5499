"""This module holds the base class of learners, and a checked way to fit several on the same samples."""

import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import ConvergenceWarning, InputError, require_int
from pacexp._core.fields import CheckedFields
from pacexp._core.inheritance import author_of, by_type, is_ours, is_stale
from pacexp._core.inputs import as_array, as_rows, is_array
from pacexp._core.resources import require_float64, with_cpu_default
from pacexp._core.seeding import seeds
from pacexp.facts import Unavailable
from pacexp.learners.factory import one_line
from pacexp.learners.fit import Fit as Fit
from pacexp.learners.fit import Samples as Samples
from pacexp.learners.fit import copy_of
from pacexp.learners.users_code import set_grad_mode
from pacexp.models.base import Model
from pacexp.models.input_form import InputForm, exact_floats
from pacexp.tasks import BINARY, Task, as_examples, flattened, infer_task

#: A repr leaves out the name of a first field that holds what the learner wraps.
_WRAPPED = ("learner", "estimator", "function")


@dataclass(frozen=True)
class Learner(CheckedFields, ABC):
    """A learner fits one model to each trial's sample. A subclass is a frozen dataclass that defines `train`.

    Call `fit` to train it on your own data. Trials must not influence each other, so each needs its own step
    size, stopping rule and seed. The class attribute `tasks` lists the kinds of task that it solves, among
    "binary", "multiclass" and "regression"; by default it solves binary ones.

    A subclass that replaces another learner's `train` gets none of that learner's bounds, since they may no
    longer hold. If they all do, write `facts = Parent.facts` in the subclass.

    >>> from pacexp.models import Linear
    >>> class MeanDifference(Learner):
    ...     def train(self, samples):
    ...         weight = (samples.y[..., None] * samples.x).mean(-2)
    ...         return Fit(Linear.of(weight))
    >>> MeanDifference().fit([[1.0], [-2.0]], [1, 0]).model.weight.tolist()
    [1.5]
    """

    #: The kinds of task it solves: "binary", "multiclass", "regression".
    tasks: ClassVar[tuple[str, ...]] = ("binary",)
    #: What it means that a trial did not converge, completing "3 of 10 trials ...".
    unconverged: ClassVar[str] = "did not reach the solver's tolerance"

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__repr__ is Learner.__repr__:
            # `dataclass` writes a repr of its own unless it finds one on the class itself.
            cls.__repr__ = Learner.__repr__  # type: ignore[method-assign]
        for name in ("train", "train_many", "trajectory"):
            set_grad_mode(cls, name)
        if not is_stale(cls, "facts", ("train", "train_many")):
            return
        inherited, parent = cls.facts, author_of(cls, "facts").__name__
        reason = f"{cls.__name__} changes how {parent} trains, so it must define `facts` for bounds to apply"

        def facts(self: Any, m: int, dim: int, task: Task) -> dict[str, Any]:
            return dict.fromkeys(inherited(self, m, dim, task), Unavailable(reason)) | {"retrained": reason}

        cls.facts = facts  # type: ignore[method-assign]

    def __repr__(self) -> str:
        """Show the positional settings, the changed ones and those that `_governing` names."""
        cls, governs, shown = type(self), self._governing(), list[str]()
        arguments = inspect.signature(cls).parameters
        # A user's class may take arguments that are no dataclass fields.
        settings = dict.fromkeys(arguments, True) | {each.name: each.repr for each in fields(self)}
        for name in [name for name, listed in settings.items() if listed and hasattr(self, name)]:
            text, argument = one_line(getattr(self, name)), arguments.get(name)
            optional = argument is not None and argument.kind is argument.KEYWORD_ONLY
            changed = argument is None or text != one_line(argument.default)
            # A user's subclass may read a setting that its parent ignores.
            if governs.get(name, changed or not optional) or (changed and not is_ours(cls)):
                shown.append(text if name in _WRAPPED and not shown else f"{name}={text}")
        return f"{cls.__name__}({', '.join(shown)})"

    def _governing(self) -> dict[str, bool]:
        """Map a setting to True if the repr shows even its default, or to False if it now has no effect.

        A run's chunks are keyed by the repr, so no setting that changes the training may map to False.
        """
        return {}

    @abstractmethod
    def train(self, samples: Samples) -> Fit:
        """Fit a model to each trial's sample, on the samples' device, without changing the samples.

        A subclass's `train` runs with autograd on and with the global generators of torch, NumPy and Python
        seeded. If it draws from those, it is called on one trial at a time, so that each trial has its own
        seed. Draw from `samples.seeds` instead to train all the trials in one call.
        """

    @classmethod
    def train_many(cls, learners: Sequence[Self], samples: Samples) -> list[Fit]:
        """Fit several learners of this type on the same samples. Override it where they can share work."""
        return [learner.train(samples) for learner in learners]

    @property
    def last_step(self) -> int | None:
        """Return the most steps that it trains for, or None if it has no `trajectory`."""
        return None

    def trajectory(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        """Train once, and return the fit after each of `steps`, which are in increasing order.

        Each fit carries the fact `objective`. Whatever `facts` says of the hypothesis class and the features
        must hold at every step.
        """
        raise NotImplementedError

    @property
    def label(self) -> str:
        """Return the learner's name in tables and legends."""
        return type(self).__name__

    @property
    def surrogate(self) -> str | None:
        """Return the name of the loss that it minimises in place of the 0-1 loss, or None.

        A run then measures that loss too.
        """
        return None

    def takes_as_given(self, inputs: Any) -> bool:
        """Return whether it passes these inputs untouched to a user's code, instead of needing floats.

        :meta private:
        """
        return False

    def for_inputs(self, form: InputForm) -> "Learner":
        """Return a copy that turns the engine's flat rows back into inputs of this form, if it needs to.

        :meta private:
        """
        if form.numbered:
            raise InputError(
                f"{self.label} needs a table or an array of numbers. For other inputs, such as text, use "
                "ModuleLearner or EstimatorLearner, or give it features with Mapped(phi, learner)"
            )
        return self

    def facts(self, m: int, dim: int, task: Task) -> dict[str, Any]:
        """Return, by name, the facts that bounds may assume of this learner before it sees any data.

        The facts are for samples of m examples in `dim` dimensions. Raise `InputError` if it cannot handle
        those.
        """
        return {}

    def trial_bytes(self, m: int, dim: int) -> int:
        """Estimate one trial's working memory in bytes, which decides how many trials run together."""
        return 16 * m * (dim + 1)

    def gains_from_gpu(self, m: int, dim: int, trials: int) -> bool:
        """Return whether a GPU would fit that many samples faster. `device="auto"` relies on the answer."""
        return False

    def require_task(self, task: Task) -> None:
        """Raise `InputError` unless the learner solves this kind of task."""
        if task.kind not in self.tasks:
            found = f"has {task.classes} classes" if task.classes else "has real-valued targets (regression)"
            raise InputError(
                f"{self.label} solves {' and '.join(self.tasks)} tasks, but this data {found}. "
                "Binary labels are ±1 or 0/1, and other classes are integer indices from 0; "
                "in a table, positive= names the labels that count as +1"
            )

    @with_cpu_default
    def fit(self, x: Any, y: Any, *, task: Task | str | None = None, seed: int = 0) -> Fit:
        """Train on inputs x (..., m, d) and labels y (..., m), and return the `Fit`.

        x and y are tensors or arrays, and any leading axes are independent trials. One input may have several
        axes, as an image does, and a learner that runs your own code takes any inputs that the code does.
        `task` is "binary", "multiclass" or "regression", and is inferred from y unless it is given. `seed`
        fixes the learner's randomness. The model's `predict` returns labels like those in y. A
        `ConvergenceWarning` reports any trials that do not converge.
        """
        y, class_labels, task = self._numbered_labels(y, task)
        labels, inputs = () if class_labels is None else tuple(class_labels.tolist()), as_rows(x)
        if not is_array(inputs) and (self.takes_as_given(inputs) or _is_text(inputs)):
            form, x = InputForm.of(inputs, labels)
        else:
            x, shape = flattened(x, y)
            form = InputForm(
                shape if len(shape) > 1 else (), x.dtype, labels, numpy=not isinstance(inputs, Tensor)
            )
            x = x if x.is_floating_point() else exact_floats(x).double()
        require_float64("x", x.device)
        x, y, task = as_examples(x, y, task)
        self.require_task(task)
        learner = self.for_inputs(form)
        batch, (m, dim) = x.shape[:-2], x.shape[-2:]
        trial_seeds = seeds(0, batch.numel(), require_int("seed", seed, 0), "learner", m)
        with torch.no_grad():
            samples = Samples(x.detach().reshape(-1, m, dim), y.reshape(-1, m), task, trial_seeds)
            flat = _checked(learner, learner.train(guarded(learner, samples)), samples)
        if failed := int((~flat.converged).sum()):
            message = f"{self.label}: {failed} of {batch.numel()} trials {self.unconverged}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

        def unflatten(tensor: Tensor) -> Tensor:
            return tensor.reshape((*batch, *tensor.shape[1:]))

        facts = {name: unflatten(value) for name, value in flat.facts.items()}
        model = flat.model.map_trials(unflatten)
        model.class_labels = None if labels == (-1, 1) else class_labels
        return Fit(model, unflatten(flat.converged), facts)

    def _numbered_labels(self, y: Any, task: Task | str | None) -> tuple[Any, np.ndarray | None, Any]:
        """Return y as numbers, the user's label for each class where those are needed, and the task."""
        values = as_array(y)
        if (
            not values.size
            or task in ("regression", Task(0))
            or (values.dtype.kind == "f" and not np.isfinite(values).all())
        ):
            return y, None, task
        if values.dtype.kind in "biuf":
            inferred = infer_task(
                torch.from_numpy(values.astype(np.float64 if values.dtype.kind == "f" else np.int64))
            )
            if inferred == BINARY and task in (None, "binary", BINARY):
                return y, np.array([-1 if (values < 0).any() else 0, 1], values.dtype), BINARY
            if task not in ("binary", BINARY) and (task is not None or inferred.kind in self.tasks):
                return y, None, inferred if task is None else task
        labels, classes = np.unique(values, return_inverse=True)
        if len(labels) == 2 or (values.dtype.kind not in "biuf" and len(labels) > 2):
            return classes.reshape(values.shape), labels, Task(len(labels))
        return y, None, task


def _is_text(inputs: Any) -> bool:
    return isinstance(inputs, list) and bool(inputs) and isinstance(inputs[0], str)


def guarded(learner: Learner, samples: Samples) -> Samples:
    """Copy the samples for a user's learner, since it might write to what other learners read."""
    return samples if is_ours(type(learner)) else copy_of(samples)


def _checked(learner: Learner, fit: Any, samples: Samples) -> Fit:
    name, trials = type(learner).__name__, len(samples.x)
    if not (isinstance(fit, Fit) and isinstance(fit.model, Model)):
        found = (
            f"a Fit of a {type(fit.model).__name__}" if isinstance(fit, Fit) else f"a {type(fit).__name__}"
        )
        raise InputError(
            f"{name}.train must return Fit(model) with an nn.Module or a list of them, not {found}"
        )
    if fit.model.batch_shape != (trials,):
        raise InputError(
            f"{name}.train must return one model for each of the {trials} trials on the first axis of its "
            f"samples, but its model's batch_shape is {tuple(fit.model.batch_shape)}"
        )
    return fit


def fit_all(learners: Sequence[Learner], samples: Samples) -> list[Fit]:
    """Return each learner's checked fit. Learners of one type may share work."""
    fits: dict[int, Fit] = {}
    for kind, indices in by_type(learners).items():
        group = [learners[index] for index in indices]
        if is_stale(kind, "train_many", ["train"]) or author_of(kind, "train_many") is Learner:
            trained = [each.train(guarded(each, samples)) for each in group]
        else:
            trained = group[0].train_many(group, guarded(group[0], samples))
        fits.update(zip(indices, trained, strict=True))
    return [_checked(learner, fits[index], samples) for index, learner in enumerate(learners)]
