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
from pacexp.learners.factory import trainable
from pacexp.solvers.adam import Adam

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
    """Takes `count` steps of an optimiser. `inputs_of` turns flat rows into what the module takes."""

    count: int
    lr: float
    schedule: Schedule
    batch_size: int | None
    inputs_of: Callable[[Tensor], Any]
    optimizer: Callable[..., Any] | None = None
    augment: Callable[[Tensor], Tensor] | None = None

    def factor(self, step: int) -> float:
        # At the middle of the step, so that no shipped schedule wastes one on a rate of 0.
        return require_number("the schedule's value", float(self.schedule((step + 0.5) / self.count)), 0)

    def batches(self, x: Tensor, y: Tensor, trial_seeds: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each step's examples for each trial. An epoch's last, short batch is left out."""
        m, size = x.shape[1], self.batch_size
        if size is None or size >= m:
            yield from itertools.repeat((x, y))
            return
        generators = [torch.Generator().manual_seed(seed ^ 0x9E3779B9) for seed in trial_seeds]
        while True:
            order = torch.stack([torch.randperm(m, generator=each) for each in generators]).to(x.device)
            for start in range(0, m - size + 1, size):
                rows = order[:, start : start + size]
                yield x.gather(1, rows[..., None].expand(-1, -1, x.shape[-1])), y.gather(1, rows)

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
        with isolated(seed ^ 0x7F4A7C15), torch.enable_grad():
            optimizer = self.optimizer(weights, lr=self.lr) if self.optimizer else Adam(weights, self.lr)
            groups = getattr(optimizer, "param_groups", [])
            rates, first = [group["lr"] for group in groups], 0

            def state(step: int) -> State:
                kept = {"module": module.state_dict(), "optimizer": optimizer.state_dict()}
                return kept | {"step": step, "generator": torch.get_rng_state()}

            if kept := monitor.begin_stage(stage[0], self.count, (stage[1], seed, x, y)):
                module.load_state_dict(kept["module"])
                optimizer.load_state_dict(kept["optimizer"])
                torch.set_rng_state(kept["generator"])
                first = kept["step"]
            batches = itertools.islice(self.batches(x[None], y[None], [seed]), first, self.count)
            for step, (points, labels) in enumerate(batches, first):
                before_step(step)
                if self.schedule is not SCHEDULES["constant"]:
                    for group, rate in zip(getattr(optimizer, "param_groups", []), rates, strict=True):
                        group["lr"] = rate * self.factor(step)
                inputs = self._augmented(self.inputs_of(points[0]), seed, step)
                batch_loss = functools.partial(objective, inputs, labels[0], step / self.count)
                loss = _step(module, weights, optimizer, batch_loss)
                monitor.advance_stage(step + 1, functools.partial(state, step + 1), objective=loss)
        module.zero_grad()

    def _augmented(self, inputs: Any, seed: int, step: int) -> Any:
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


def _step(module: nn.Module, weights: Sequence[Tensor], optimizer: Any, loss: Callable[[], Tensor]) -> Tensor:
    """Take one step, and return the loss before it."""
    losses = []

    def closure() -> Tensor:
        module.zero_grad()
        losses.append(loss())
        losses[-1].backward()
        return losses[-1].detach()

    try:
        if isinstance(optimizer, Adam):
            losses.append(loss())
            gradients = torch.autograd.grad(losses[0], weights, materialize_grads=True)
            optimizer.step([each.to_dense() if each.is_sparse else each for each in gradients])
        else:
            optimizer.step(closure)
    except torch.OutOfMemoryError as error:
        raise InputError("batch_size: a batch does not fit in the device's memory; lower it") from error
    return losses[0].detach() if losses else torch.tensor(math.nan)
