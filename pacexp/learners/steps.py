"""The training loop of one module: its batches, learning rates and augmentation."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, require_number
from pacexp._core.monitor import State, training_monitor
from pacexp._core.seeding import isolated, seeds
from pacexp.learners.base import Learner, Samples
from pacexp.learners.factory import trainable
from pacexp.models.adapters import ModuleModel, call_ready
from pacexp.models.calling import cast_inputs, deep_copy
from pacexp.solvers.adam import Adam

#: One trial's objective, given its module's output, its labels and the weights that are trained.
Objective = Callable[[Any, Tensor, Sequence[Tensor]], Tensor]
#: The factor on the learning rate, given the share of the training that is done.
Schedule = Callable[[float], float]
SCHEDULES: dict[str, Schedule] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "one_cycle": lambda done: min(done / 0.15, (1 - done) / 0.85),
}


@dataclass(frozen=True)
class Steps:
    """Takes `count` steps of an optimiser. `inputs_of` turns flat rows into what the module takes.

    `activations` estimates how many numbers the module's layers give out in one step.
    """

    count: int
    lr: float
    schedule: Schedule
    batch_size: int | None
    inputs_of: Callable[[Tensor], Any]
    activations: int
    optimizer: Callable[..., Any] | None = None
    augment: Callable[[Tensor], Tensor] | None = None

    def _factor(self, step: int) -> float:
        # At the middle of the step, so that no shipped schedule wastes one on a rate of 0.
        return require_number("the schedule's value", float(self.schedule((step + 0.5) / self.count)), 0)

    def _batches(self, x: Tensor, y: Tensor, trial_seeds: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each step's examples for each trial. An epoch's last, short batch is left out."""
        m, size = x.shape[1], self.batch_size
        if size is None or size >= m:
            yield from itertools.repeat((x, y))
            return
        generators = [torch.Generator().manual_seed(seed ^ 0x9E3779B9) for seed in trial_seeds]
        trials, points, labels = len(x), x.flatten(0, 1), y.flatten()
        while True:
            orders = [torch.randperm(m, generator=each) + m * trial for trial, each in enumerate(generators)]
            order = torch.stack(orders).to(x.device)
            for start in range(0, m - size + 1, size):
                rows = order[:, start : start + size].flatten()
                yield points.index_select(0, rows).view(trials, size, -1), labels[rows].view(trials, size)

    def optimizer_of(self, weights: Sequence[Tensor]) -> Any:
        if self.optimizer is None:
            return Adam(weights, self.lr)
        optimizer = self.optimizer(weights, lr=self.lr)
        if type(optimizer) in (torch.optim.Adam, torch.optim.AdamW):
            for group in filter(_may_fuse, optimizer.param_groups):
                group["fused"] = True
        return optimizer

    def scheduled_batches(
        self, optimizer: Any, x: Tensor, y: Tensor, trial_seeds: Sequence[int], kept: State | None = None
    ) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Yield each step's number and examples, and set the optimiser's learning rates for that step.

        With `kept`, the optimiser and the steps go on from that state of an interrupted training.
        """
        rates, first = [group["lr"] for group in getattr(optimizer, "param_groups", [])], 0
        if kept:
            optimizer.load_state_dict(kept["optimizer"])
            first = kept["step"]
        batches = itertools.islice(self._batches(x, y, trial_seeds), first, self.count)
        for step, (points, labels) in enumerate(batches, first):
            if self.schedule is not SCHEDULES["constant"]:
                for group, rate in zip(getattr(optimizer, "param_groups", []), rates, strict=True):
                    group["lr"] = rate * self._factor(step)
            yield step, points, labels

    def run(
        self,
        module: nn.Module,
        objective: Callable[[Any, Tensor, float], Tensor],
        examples: tuple[Tensor, Tensor],
        seed: int,
        stage: tuple[str, Any],
        before_step: Callable[[int], None] = lambda step: None,
    ) -> None:
        """Train on `objective(inputs, labels, share done)`. `stage` is a name, and what is being trained."""
        (x, y), weights, monitor = examples, trainable(module), training_monitor()
        with isolated(training_seed(seed)), torch.enable_grad():
            optimizer = self.optimizer_of(weights)

            def state(step: int) -> State:
                kept = {"module": module.state_dict(), "optimizer": optimizer.state_dict()}
                return kept | {"step": step, "generator": torch.get_rng_state()}

            if kept := monitor.begin_stage(stage[0], self.count, (stage[1], seed, x, y)):
                module.load_state_dict(kept["module"])
                torch.set_rng_state(kept["generator"])
            previous = None
            for step, points, labels in self.scheduled_batches(optimizer, x[None], y[None], [seed], kept):
                before_step(step)
                if points is not previous or self.augment:
                    batch = self.inputs_at(points[0], seed, step), labels[0]
                    # Other inputs are taken afresh, since a collate function may draw at random.
                    previous = points if isinstance(batch[0], Tensor) else None
                batch_loss = functools.partial(objective, *batch, step / self.count)
                loss = _step(weights, optimizer, batch_loss)
                monitor.advance_stage(step + 1, functools.partial(state, step + 1), objective=loss)
        module.zero_grad()

    def inputs_at(self, rows: Tensor, seed: int, step: int) -> Any:
        """Return what one trial's module takes at this step: its flat rows restored, and then augmented."""
        inputs = self.inputs_of(rows)
        if self.augment is None:
            return inputs
        with isolated(seeds(step, step + 1, seed, "augment")[0]), torch.no_grad():
            if not isinstance(inputs, Tensor):
                return self.augment(inputs)
            changed = self.augment(inputs.clone())
        if not isinstance(changed, Tensor) or changed.shape != inputs.shape:
            found = tuple(changed.shape) if isinstance(changed, Tensor) else type(changed).__name__
            raise InputError(f"augment must map a batch {tuple(inputs.shape)} to one like it, not {found}")
        return changed


def training_seed(seed: int) -> int:
    """Return the seed of the global generators while a trial trains, which dropout draws from."""
    return seed ^ 0x7F4A7C15


def train_alone(
    model: ModuleModel,
    samples: Samples,
    steps: Steps,
    objective: Objective,
    stops: Sequence[int],
    trial: int,
    learner: Learner,
) -> list[nn.Module]:
    """Train one trial, and return its module at each stop. A monitor knows the training by its `learner`."""
    module, path = model.members[trial], []
    weights, given, cast = trainable(module), None, None

    def batch_objective(inputs: Any, labels: Tensor, done: float) -> Tensor:
        nonlocal given, cast
        # Without minibatches, every step brings the same inputs.
        if inputs is not given:
            given, cast = inputs, cast_inputs(module, inputs, model.cast)
        return objective(call_ready(module, cast), labels, weights)

    def record(step: int) -> None:
        if step in stops:
            path.append(snapshot(module))

    examples = samples.x[trial], samples.y[trial]
    steps.run(module, batch_objective, examples, samples.seeds[trial], ("training", learner), record)
    return [*path, module][: len(stops)]


def snapshot(module: nn.Module) -> nn.Module:
    if (copied := deep_copy(module)) is None:
        raise InputError(
            f"factory: a training curve copies the module, and {type(module).__name__} cannot be copied"
        )
    return copied


def _may_fuse(group: dict[str, Any]) -> bool:
    """Return whether torch's fused Adam, three times as fast on a CPU, can do this group's update."""
    left_to_torch = group["fused"] is group["foreach"] is None
    plain = (each.is_cpu and each.dtype == torch.float32 and each.is_contiguous() for each in group["params"])
    return left_to_torch and not (group["capturable"] or group["differentiable"]) and all(plain)


def apply_gradients(optimizer: Any, weights: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> None:
    """Take one step of an optimiser that needs no closure. A weight that was not used has no gradient."""
    pairs = zip(weights, gradients, strict=True)
    if isinstance(optimizer, Adam):
        optimizer.step([torch.zeros_like(w) if each is None else each.to_dense() for w, each in pairs])
        return
    for weight, gradient in pairs:
        # The fused Adam reads a gradient's memory in the weight's order.
        weight.grad = gradient if gradient is None or gradient.is_sparse else gradient.contiguous()
    optimizer.step()


def _step(weights: Sequence[Tensor], optimizer: Any, loss: Callable[[], Tensor]) -> Tensor:
    """Take one step, and return the loss before it."""
    losses = []

    def closure() -> Tensor:
        for weight in weights:
            weight.grad = None
        losses.append(loss())
        losses[-1].backward()
        return losses[-1].detach()

    try:
        if isinstance(optimizer, Adam):
            losses.append(loss())
            apply_gradients(optimizer, weights, torch.autograd.grad(losses[0], weights, allow_unused=True))
        else:
            optimizer.step(closure)
    except torch.OutOfMemoryError as error:
        raise InputError("batch_size: a batch does not fit in the device's memory; lower it") from error
    return losses[0].detach() if losses else torch.tensor(math.nan)
