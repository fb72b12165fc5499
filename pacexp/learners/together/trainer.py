"""The training loop of a group of trials, and the probe that comes before it."""

import itertools
import warnings
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from pacexp._core.inputs import is_array, leaves, map_leaves
from pacexp._core.seeding import global_states, isolated
from pacexp.learners.base import Samples
from pacexp.learners.factory import trainable
from pacexp.learners.steps import SCHEDULES, Objective, Steps, apply_gradients, training_seed
from pacexp.learners.together.checks import Unsuited, agree
from pacexp.learners.together.dropout import Dropouts
from pacexp.learners.together.optimizer import stacked_optimizer
from pacexp.learners.together.python_state import python_state
from pacexp.learners.together.replay import Step, fastest
from pacexp.learners.training_loss import TrainingLoss
from pacexp.models.adapters import ModuleModel, call_ready
from pacexp.models.calling import cast_inputs, deep_copy

#: A module's weights and buffers by name.
State = dict[str, Tensor]
#: What one step needs besides the state: the module's inputs, the labels, and a mask for each dropout.
Batch = tuple[Any, Tensor, tuple[Tensor, ...]]


@torch.no_grad()
def loaded(module: nn.Module, state: State) -> nn.Module:
    for name, tensor in _state_of(module).items():
        tensor.copy_(state[name])
    return module


def _state_of(module: nn.Module) -> State:
    return dict(itertools.chain(module.named_parameters(), module.named_buffers()))


def _template_of(module: nn.Module) -> nn.Module:
    """Return a copy of one trial's module, into which any trial's weights and buffers can be put."""
    template = deep_copy(module)
    if template is None or any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise Unsuited("the module cannot be copied, or is scripted")
    return template


def _require_alike(modules: Sequence[nn.Module]) -> None:
    """Refuse modules that differ in more than their tensors, or have a hook on a weight, which vmap skips."""
    if any(each._backward_hooks or each._post_accumulate_grad_hooks for each in modules[0].parameters()):
        raise Unsuited("a weight has a hook")
    with isolated(0):
        first = python_state(modules[0], with_globals=False)
        if any(python_state(module, with_globals=False) != first for module in modules[1:]):
            raise Unsuited("the trials' modules differ in more than their weights and buffers")


class Trainer:
    """Trains one group of trials after another. Its tensors have the group's trials on their first axis."""

    def __init__(
        self, model: ModuleModel, steps: Steps, objective: Objective, loss: TrainingLoss, compile: bool
    ) -> None:
        _require_alike(list(model.members))
        first, self.loss = model.members[0], loss
        self.cast, self.steps, self.objective, self.compile = model.cast, steps, objective, compile
        self.template = _template_of(first)
        # Where the template holds each tensor. Tied weights have one name and several places.
        names = {id(tensor): name for name, tensor in _state_of(self.template).items()}
        self.places: list[tuple[dict[str, Any], str, str]] = [
            (table, key, names[id(tensor)])
            for layer in self.template.modules()
            for table in (layer._parameters, layer._buffers)
            for key, tensor in table.items()
            if tensor is not None
        ]
        self.trained = [name for name, weight in first.named_parameters() if weight.requires_grad]
        self.step: Step | None = None
        self.dropouts = Dropouts([])
        #: Whether any inputs have lain in memory in another order than their rows'.
        self.reordered = False

    def train(self, modules: Sequence[nn.Module], group: Samples, stops: Sequence[int]) -> list[list[State]]:
        own = [_state_of(module) for module in modules]
        state = {name: torch.stack([each[name].detach() for each in own]).contiguous() for name in own[0]}
        weights, states = [state[name] for name in self.trained], []
        with isolated(0):
            optimizer = stacked_optimizer(self.steps, modules, weights)
        batches = self.steps.scheduled_batches(optimizer, group.x, group.y, group.seeds)
        generators = [torch.Generator().manual_seed(training_seed(seed)) for seed in group.seeds]
        inputs = previous = first_state = None
        users_code_runs = self.steps.augment is not None or self.steps.schedule not in SCHEDULES.values()
        for start, stop in itertools.pairwise([0, *stops]):
            for step, points, labels in itertools.islice(batches, stop - start):
                if points is not previous or self.steps.augment:
                    inputs = map_leaves(Tensor.contiguous, self._inputs(points, group.seeds, step))
                    previous = points
                if step == 0:
                    self._prepare(modules, state, inputs, labels.contiguous())
                if users_code_runs:
                    with isolated(0):
                        now = python_state(modules[0], self.loss)
                    if now != (first_state := first_state or now):
                        raise Unsuited("the schedule or the augmentation changes what the step reads")
                if self.reordered and self.dropouts.found:
                    raise Unsuited("dropout would draw each trial's masks in the order of its inputs' memory")
                assert self.step is not None
                batch = inputs, labels.contiguous(), self.dropouts.draw(generators)
                apply_gradients(optimizer, weights, self.step(*state.values(), *leaves(batch)))
            states.append(_copied(state))
        return [[map_leaves(itemgetter(trial), each) for each in states] for trial in range(len(modules))]

    def _inputs(self, points: Tensor, seeds: Sequence[int], step: int) -> Any:
        """Turn flat rows (trials, n, d) into what the module takes, with the trial axis in front."""
        self.reordered |= not points[0].is_contiguous()
        if self.steps.augment is None:
            rows = self._cast(self.steps.inputs_of(points.flatten(0, 1)))
            return map_leaves(lambda leaf: leaf.unflatten(0, points.shape[:2]), rows)
        batches = [self._cast(self.steps.inputs_at(*own, step)) for own in zip(points, seeds, strict=True)]
        self.reordered |= not all(leaf.is_contiguous() for leaf in leaves(tuple(batches)))
        return _with_leaves(batches[0], map(torch.stack, zip(*map(leaves, batches), strict=True)))

    def _cast(self, inputs: Any) -> Any:
        # A loader's collate function may pad or draw at random, which each trial must do by itself.
        if not all(is_array(leaf) or isinstance(leaf, pd.DataFrame) for leaf in leaves(inputs)):
            raise Unsuited("the inputs are not arrays")
        return cast_inputs(self.template, inputs, self.cast)

    def _forward(self, state: State, batch: Batch) -> tuple[Tensor, Any]:
        """Return each trial's objective, and its module's output."""

        def one_trial(batch: Batch, *tensors: Tensor) -> tuple[Tensor, Any]:
            # `functional_call` would do this too, but it takes as long as the rest of the forward pass.
            own = dict(zip(state, tensors, strict=True))
            for table, key, name in self.places:
                table[key] = own[name]
            inputs, labels, masks = batch
            with self.dropouts.using(masks):
                output = call_ready(self.template, inputs)
            if any(table[key] is not own[name] for table, key, name in self.places):
                raise Unsuited("the module replaces a buffer, and vmap would lose the new one")
            return self.objective(output, labels, [own[name] for name in self.trained]), output

        return torch.vmap(one_trial)(batch, *state.values())

    def _gradients(self, state: State, batch: Batch) -> Sequence[Tensor | None]:
        """Return each trial's gradients, and update its buffers in place."""
        weights = {name: state[name].detach().requires_grad_() for name in self.trained}
        objectives, _ = self._forward(state | weights, batch)
        return torch.autograd.grad(objectives.sum(), list(weights.values()), allow_unused=True)

    def _prepare(self, modules: Sequence[nn.Module], state: State, inputs: Any, labels: Tensor) -> None:
        """Probe a group on its first batch. The first group also settles which function takes the steps."""
        with isolated(0), warnings.catch_warnings():
            # vmap loops over an operation that it has no rule for, which still beats a loop over modules.
            warnings.filterwarnings("ignore", "There is a performance drop")
            # A layer that starts from zero would hide all that comes before it.
            zeros = [name for name in self.trained if not state[name].any()]
            probed = state | {name: torch.randn_like(state[name]) / 8 for name in zeros}
            before = global_states(), python_state(self.template, self.loss)
            if self.step is None:
                spare = _template_of(modules[0])
                self.dropouts = Dropouts.of(lambda: call_ready(spare, map_leaves(itemgetter(0), inputs)))
            batch = inputs, labels, self.dropouts.draw([torch.Generator()] * len(modules))
            scratch, alone = _copied(probed), []
            _, outputs = self._forward(scratch, batch)
            if before != (global_states(), python_state(self.template, self.loss)):
                raise Unsuited("the module or the loss draws at random, or keeps a state outside the buffers")
            # A forward pass may change a module, as it does BatchNorm's statistics.
            changes = not agree(list(scratch.values()), list(state.values()), 0)
            try:
                for trial, module in enumerate(modules):
                    if zeros:
                        loaded(module, map_leaves(itemgetter(trial), probed))
                    own_inputs, _, masks = map_leaves(itemgetter(trial), batch)
                    with torch.set_grad_enabled(trial == 0), self.dropouts.using(masks):
                        alone.append(call_ready(module, own_inputs))
                # A GPU's convolutions round to TF32.
                if not agree([outputs], [torch.stack(alone)], 1e-5 if labels.is_cpu else 3e-3):
                    raise Unsuited("a trial's own module gives other outputs")
                if self.step is None:
                    self.step = self._checked_step(modules[0], alone[0], probed, batch)
            finally:
                for trial, module in enumerate(modules if changes or zeros else ()):
                    loaded(module, map_leaves(itemgetter(trial), state))

    def _checked_step(self, first: nn.Module, output: Tensor, state: State, batch: Batch) -> Step:
        weights, (_, labels, _) = trainable(first), batch
        alone = torch.autograd.grad(self.objective(output, labels[0], weights), weights, allow_unused=True)
        together = self._gradients(_copied(state), batch)
        if not agree([each if each is None else each[0] for each in together], alone):
            raise Unsuited("the module or the loss has other gradients under vmap")

        def step(*tensors: Tensor) -> Sequence[Tensor | None]:
            return self._gradients(*_with_leaves((state, batch), tensors))

        return fastest(step, leaves((state, batch)), self.compile)


def _copied(state: State) -> State:
    return {name: tensor.clone() for name, tensor in state.items()}


def _with_leaves(like: Any, tensors: Iterable[Tensor]) -> Any:
    """Return a dict or tuple of the same structure as `like`, whose leaves are these tensors in turn."""
    remaining = iter(tensors)
    return map_leaves(lambda _: next(remaining), like)
