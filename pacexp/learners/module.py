"""Any `nn.Module` as a learner."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Annotated, Any, ClassVar

import pandas as pd
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, require_choice
from pacexp._core.fields import Between, Count, Natural, NonNegative, Positive
from pacexp._core.inputs import is_sparse
from pacexp._core.monitor import progress_bar
from pacexp._core.resources import GPU_STEP_WORK, require_memory
from pacexp._core.seeding import isolated
from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.factory import Built, activation_count, build, one_line, required_arguments, trainable
from pacexp.learners.steps import SCHEDULES, Schedule, Steps, train_alone
from pacexp.learners.together.groups import train_together
from pacexp.learners.training_loss import TrainingLoss, checked_loss, training_loss
from pacexp.models.adapters import ModuleModel
from pacexp.models.base import Model
from pacexp.models.calling import call_module
from pacexp.models.input_form import FLAT, InputForm
from pacexp.models.output_kinds import SCORES, output_kind
from pacexp.models.probes import probe_module
from pacexp.tasks import REGRESSION, Task

_ASSUMED_UNITS = 64
#: A trial that needs more is a chunk by itself, and its batches are checked when it starts.
_LARGE_BYTES = 2**28


@dataclass(frozen=True)
class ModuleLearner(Learner):
    """Trains your own `nn.Module` in each trial, on λ|w|² + the mean logistic, cross-entropy or squared loss.

    `factory` returns the module. It may take no argument, `dim`, or `dim` and `outputs`. `outputs` is the
    number of classes if there are three or more, and 1 otherwise. If it has an optional argument
    `input_shape`, that gets the shape of an input with several axes. The module maps (n, ...) to scores (n,)
    or (n, outputs), or to two binary logits; lazy layers work. A classifier that ends in a sigmoid or a
    softmax is trained and judged on the logits behind it, and so is one that returns an object with `logits`.
    A module is refused if a row's answer depends on the rest of the batch, or if its one output is never
    negative and is no probability, as after ReLU.

    The module gets the inputs as they were given: token ids, bytes, a dict of tensors as keywords, or a list.
    They are cast to the weights' dtype only if it fails on their own. An array keeps its shape, except that
    grey images get a channel axis if the module has a `Conv2d`. If the module fails on that shape, the inputs
    are flattened.

    Each trial calls the factory under its own seed. A module may stand in for the factory: each trial then
    fine-tunes a copy of it, and the same holds for layers that a factory reuses. Frozen layers that are in
    evaluation mode stay in it, which keeps their BatchNorm statistics.

    It takes `steps` steps on the whole sample or on `batch_size` examples. λ is `lam`. The optimiser is Adam,
    or `optimizer(parameters, lr=lr)`.

    - `epochs`: a number of passes, in place of `steps`. `training_curve` then counts in epochs.
    - `schedule`: "constant", "linear", "cosine", "one_cycle", or a function from the share of the
      training that is done to a factor on `lr`.
    - `loss`: a name or a `Loss`, which gets scores and labels ±1; or a torch loss such as
      `nn.CrossEntropyLoss()`, which gets the module's own output and class indices, 0/1 or values.
    - `smoothing`: label smoothing of the default loss.
    - `augment`: a function of a batch, such as `pacexp.models.RandomAffine()`. The generators of torch,
      NumPy and Python are seeded for it.
    - `progress`: whether to show a progress bar.
    - `compile`: whether trials that run together do so under `torch.compile`. By default they do on a CPU,
      if the job would otherwise take about a minute or more. Without a compiler they run as they are.

    Three or more trials of a small module run together under `torch.vmap`, with any loss, and any optimiser
    of `torch.optim` that updates each number by itself. Their step is recorded once and then replayed. Other
    trials run one by one. So do those whose module or loss reads a Python value that changes, such as a count
    of steps, and those that draw at random, except by `nn.Dropout` on a CPU. The fits agree to rounding, and
    the observed fact `vmapped` says which way a trial went. By itself this learner gets no bound but
    `frobenius_margin`, which covers chains of dense ReLU layers. `HeldOut`, `PickToLearn`, `PACBayes` and
    `Disagreement` each give it one.

    >>> learner = ModuleLearner(lambda dim: nn.Sequential(nn.Linear(dim, 8), nn.Tanh(), nn.Linear(8, 1)))
    >>> learner.fit([[-1.0], [0.0], [1.0]], [1, -1, 1]).model.predict([[-1.0], [0.0], [1.0]]).tolist()
    [1.0, -1.0, 1.0]
    """

    factory: Callable[..., nn.Module]
    _: KW_ONLY
    steps: Natural = 300
    lr: Positive = 0.03
    lam: NonNegative = 0.0
    batch_size: Count | None = None
    optimizer: Callable[..., Any] | None = None
    epochs: Natural | None = None
    schedule: str | Schedule = "constant"
    loss: TrainingLoss = None
    smoothing: Annotated[float, Between(0, 1, "[)")] = 0.0
    augment: Callable[[Tensor], Tensor] | None = None
    progress: bool = False
    compile: bool | None = None
    form: InputForm = field(default=FLAT, repr=False)

    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")
    unconverged: ClassVar[str] = "diverged, and had their weights set to zero; lower lr or scale the inputs"

    def __post_init__(self) -> None:
        if not callable(self.factory) or required_arguments(self.factory) > 2:
            raise InputError(
                "factory must be an nn.Module, or build one from (), (dim) or (dim, outputs), "
                f"not {one_line(self.factory)}"
            )
        if self.optimizer is not None and not callable(self.optimizer):
            raise InputError(f"optimizer must be a class such as torch.optim.SGD, not {self.optimizer!r}")
        if self.augment is not None and not callable(self.augment):
            raise InputError(f"augment must be a function of a batch of inputs, not {self.augment!r}")
        if not isinstance(self.compile, bool | None):
            raise InputError(
                f"compile must be True, False, or None to let pacexp decide, not {self.compile!r}"
            )
        if not callable(self.schedule):
            require_choice("schedule, unless it is a function of the share done,", self.schedule, SCHEDULES)
        super().__post_init__()
        checked_loss(self.loss, self.smoothing)

    def _governing(self) -> dict[str, bool]:
        return {"steps": self.epochs is None, "lr": True, "progress": False}

    @property
    def label(self) -> str:
        source = self.factory.func if isinstance(self.factory, functools.partial) else self.factory
        return getattr(source, "__name__", type(source).__name__).replace("<lambda>", "Module")

    @property
    def surrogate(self) -> str:
        return "logistic"

    def takes_as_given(self, inputs: Any) -> bool:
        return not (isinstance(inputs, pd.DataFrame) or is_sparse(inputs))

    def for_inputs(self, form: InputForm) -> "ModuleLearner":
        return self if form is self.form else replace(self, form=form)

    @functools.cached_property
    def _sizes(self) -> dict[int, tuple[int, int]]:
        return {}

    def _size(self, dim: int) -> tuple[int, int]:
        """Count the module's weights, and the numbers that its layers give out for one example."""
        with isolated(0):
            model = self._model(
                build(self.factory, torch.zeros(1, 2, dim), [0], 1, self.form), dim, REGRESSION
            )
            weights = list(model.module.parameters())
            units = sum(len(weight) for weight in weights if weight.ndim > 1)
            units = _activations(model) if self.form.shape or self.form.numbered else units
        return self._sizes.setdefault(dim, (sum(weight.numel() for weight in weights), units))

    def _model(self, built: Sequence[Built], dim: int, task: Task) -> ModuleModel:
        modules, first = [each.module for each in built], built[0]
        model = ModuleModel(modules, dim, task, shape=self.form.shape, layout=first.layout)
        model.form, model.cast, model.frozen = self.form, first.cast, first.frozen
        return model

    def gains_from_gpu(self, m: int, dim: int, trials: int) -> bool:
        # Trials may have to run one by one, so only one is counted. A filter's weights serve every pixel.
        weights, units = self._size(dim)
        return min(m, self.batch_size or m) * max(weights, 64 * units) >= GPU_STEP_WORK

    def trial_bytes(self, m: int, dim: int) -> int:
        weights, units = self._size(dim)
        activations = min(m, self.batch_size or m) * max(units, _ASSUMED_UNITS)
        return super().trial_bytes(m, dim) + min(12 * activations, _LARGE_BYTES) + 32 * weights + 2**14

    @property
    def last_step(self) -> int:
        """Return the number of steps, or of epochs if `epochs` is set."""
        return self.steps if self.epochs is None else self.epochs

    def train(self, samples: Samples) -> Fit:
        return self._fits(samples, [self.last_step])[0]

    def train_from(self, start: Model | None, samples: Samples, length: int) -> Fit:
        """Train `start` further in place, or a new model if it is None, for `length` times the usual steps.

        :meta private:
        """
        return self._fits(samples, [length * self.last_step], start, length)[0]

    @torch.no_grad()
    def trajectory(self, samples: Samples, steps: Sequence[int]) -> list[Fit]:
        fits = self._fits(samples, steps)
        for fit in fits:
            assert isinstance(fit.model, ModuleModel)
            model, typed = fit.model, with_dtypes_of(fit.model, samples)
            with isolated(0):
                objectives = [
                    self._objective(
                        model, call_module(module, model.member_inputs(x), model.cast), y, trainable(module)
                    )
                    for x, y, module in zip(typed.x, typed.y, model.members, strict=True)
                ]
            fit.facts["objective"] = torch.stack(objectives)
        return fits

    def untrained(self, samples: Samples) -> ModuleModel:
        """Build and check each trial's module.

        :meta private:
        """
        task = samples.task
        built = build(
            self.factory, samples.x, samples.seeds, task.classes if task.classes > 2 else 1, self.form
        )
        model = self._model(built, samples.x.shape[-1], task)
        rows = _probe_inputs(with_dtypes_of(model, samples).x[0], model)
        model.random = probe_module(built[0].module, rows, model.cast)
        model.kind = output_kind(built[0].module, rows, model.cast) if task.classes else SCORES
        return model

    def steps_for(self, model: ModuleModel, m: int, length: int = 1) -> Steps:
        """Plan the training of one of the model's modules on m examples, and refuse a batch that cannot fit.

        :meta private:
        """
        batch = min(m, self.batch_size or m)
        with isolated(0):
            activations = batch * _activations(model)
        what = f"batch_size: a training step on {batch:,} examples at once"
        require_memory(what, 8 * activations, model.anchor.device)
        count = length * self.last_step * self._stride(m)
        schedule = self.schedule if callable(self.schedule) else SCHEDULES[self.schedule]
        return Steps(
            count,
            self.lr,
            schedule,
            self.batch_size,
            model.member_inputs,
            activations,
            self.optimizer,
            self.augment,
        )

    def _stride(self, m: int) -> int:
        """Return the number of steps in one unit of `last_step`."""
        return 1 if self.epochs is None else max(1, m // (self.batch_size or m))

    def _fits(
        self, samples: Samples, stops: Sequence[int], start: Model | None = None, length: int = 1
    ) -> list[Fit]:
        """Return the fit after each of the rising numbers of steps, or of epochs."""
        model, m = self.untrained(samples) if start is None else start, samples.x.shape[1]
        assert isinstance(model, ModuleModel)
        modules, samples = list(model.members), with_dtypes_of(model, samples)
        steps, stops = self.steps_for(model, m, length), [stop * self._stride(m) for stop in stops]
        for module in model.train().members:
            for name, layer in module.named_modules():
                # One example has no variance.
                lone = (
                    isinstance(layer, nn.modules.batchnorm._BatchNorm) and min(m, self.batch_size or 2) == 1
                )
                if lone or name in model.frozen:
                    layer.eval()
        training = model, samples, steps, functools.partial(self._objective, model), stops
        with progress_bar(self.progress):
            together = train_together(*training, self.loss, self.compile)
            paths = together or [train_alone(*training, trial, self) for trial in range(len(modules))]
        fits = []
        for members in zip(*paths, strict=True):
            converged = torch.stack([_zero_if_diverged(module) for module in members])
            vmapped = torch.full_like(converged, together is not None)
            fits.append(Fit(model.holding(members), converged, {"vmapped": vmapped}))
        # A layer that starts from zero hides what comes before it.
        probe_module(modules[0], _probe_inputs(samples.x[0], model), model.cast)
        return fits

    def _objective(self, model: ModuleModel, output: Any, y: Tensor, weights: Sequence[Tensor]) -> Tensor:
        loss = training_loss(self.loss, self.smoothing, output, y, model)
        return loss + self.lam * sum(weight.square().sum() for weight in weights) if self.lam else loss


def tanh_network(dim: int, outputs: int, width: int = 16) -> nn.Module:
    """Build the small network that `learner=module` trains unless the user names a factory."""
    return nn.Sequential(nn.Linear(dim, width), nn.Tanh(), nn.Linear(width, outputs))


def with_dtypes_of(model: ModuleModel, samples: Samples) -> Samples:
    """Cast the targets for the model. Inputs that pacexp drew, and only those, take its weights' dtype."""
    given, dtype = model.form.numbered or model.form.dtype is not None, model.anchor.dtype
    y = samples.y if samples.task.classes > 2 else samples.y.to(torch.promote_types(dtype, torch.float32))
    return replace(samples, x=samples.x if given else samples.x.to(dtype), y=y)


def _activations(model: ModuleModel) -> int:
    return activation_count(
        model.members[0], model.member_inputs(model.anchor.new_zeros(2, model.dim)), model.cast
    )


def _probe_inputs(x: Tensor, model: ModuleModel) -> Any:
    """Return inputs with which to probe a module. A few floats are repeated smaller, so that they differ."""
    scalable = not model.form.numbered and (model.form.dtype or x.dtype).is_floating_point
    rows = torch.cat([x * (1 - shrink / 16) for shrink in range(8)]) if scalable and len(x) < 8 else x
    return model.member_inputs(rows)


@torch.no_grad()
def _zero_if_diverged(module: nn.Module) -> Tensor:
    weights = list(module.parameters())
    finite = torch.cat([weight.flatten() for weight in weights]).isfinite().all()
    diverged = ~finite
    for weight in weights:
        weight.masked_fill_(diverged, 0)
    for buffer in module.buffers():
        if buffer.is_floating_point():
            buffer.masked_fill_(diverged & ~buffer.isfinite(), 0)
    return finite
