"""Train many trials of a user's module at once, with their weights stacked under `torch.vmap`.

`vmap` shows the module and the loss one trial, so neither can mix trials. The optimiser sees the stacked
weights, so it must act on each number alone. All trials run the first trial's Python code, so a probe first
checks that each trial's own module computes the same. Whatever fails a check is trained one by one instead.
"""

import functools
import inspect
import itertools
import math
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from operator import itemgetter
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from pacexp._core.inputs import is_array, leaves, map_leaves
from pacexp._core.monitor import is_training_monitored
from pacexp._core.resources import slices
from pacexp._core.seeding import global_states, isolated
from pacexp.learners.base import Samples
from pacexp.learners.compiling import agree, compiled
from pacexp.learners.factory import trainable
from pacexp.learners.steps import Objective, Steps, apply_gradients, snapshot
from pacexp.models.adapters import ModuleModel, call_ready
from pacexp.models.calling import CALL_FAILURES, cast_inputs, deep_copy

#: A module's weights and buffers by name.
State = dict[str, Tensor]

_PLANNED_TRIALS: ContextVar[int] = ContextVar("planned_trials", default=0)

#: The optimisers of `torch.optim` that update each number by itself. LBFGS, Adafactor and Muon do not.
_ELEMENTWISE = (
    *("SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam"),
    *("RMSprop", "Rprop", "Adagrad", "Adadelta", "ASGD"),
)
#: A step under vmap has the fixed cost of about this many plain steps.
_LEAST_GROUP = 3
#: The activations and weights of one group on a CPU. Larger groups fall out of the cache.
_GROUP_NUMBERS = 3 * 2**20
#: Rough costs on a CPU: of a step, of each number in it, and of a job that repays compiling from cold.
_STEP_SECONDS, _NUMBER_SECONDS, _COMPILED_FROM_SECONDS = 6e-4, 2e-9, 20


class _Unsuited(RuntimeError):
    """These trials cannot be trained together."""


@contextmanager
def planned_trials(count: int) -> Iterator[None]:
    """Say that the trials which this thread fits in the block are one chunk of a job of `count` trials."""
    token = _PLANNED_TRIALS.set(count)
    try:
        yield
    finally:
        _PLANNED_TRIALS.reset(token)


def train_together(
    model: ModuleModel,
    samples: Samples,
    steps: Steps,
    objective: Objective,
    stops: Sequence[int],
    compile: bool | None,
) -> list[list[nn.Module]] | None:
    """Train the model's modules, and return each trial's module at each of the rising `stops`.

    Return None, and leave the modules as they were, if the trials must or had better run one by one.
    With `compile=None`, the step is compiled if the job is long enough to repay that.
    """
    modules, trials = list(model.members), len(samples.x)
    numbers = steps.activations + 4 * sum(weight.numel() for weight in modules[0].parameters())
    most = _GROUP_NUMBERS // numbers if samples.x.is_cpu else trials
    # A monitor follows, and may keep, the training of one module at a time.
    if min(most, trials) < _LEAST_GROUP or not stops[-1] or is_training_monitored():
        return None
    if not _differ_only_in_tensors(modules):
        return None
    size = math.ceil(trials / math.ceil(trials / most))
    if compile is None:
        work = max(trials, _PLANNED_TRIALS.get()) * stops[-1]
        seconds = work * (_STEP_SECONDS / size + _NUMBER_SECONDS * numbers)
        compile = samples.x.is_cpu and seconds >= _COMPILED_FROM_SECONDS
    # Once glibc has seen a block this large freed, it stops mapping fresh pages for each step's activations.
    torch.empty(30 * 2**20, dtype=torch.uint8)
    paths: list[list[State]] = []
    try:
        with warnings.catch_warnings(), torch.enable_grad():
            # vmap loops over an operation that it has no rule for, which still beats a loop over modules.
            warnings.filterwarnings("ignore", "There is a performance drop")
            trainer = _Trainer(model, steps, objective, compile)
            for part in slices(trials, size):
                # A compiled step has one shape, so the last group then trains a few trials again.
                own = slice(min(part.start, trials - size), part.stop) if compile else part
                group = Samples(samples.x[own], samples.y[own], samples.task, samples.seeds[own])
                paths[own.start :] = trainer.train(modules[own], group, stops)
    except (*CALL_FAILURES, AttributeError, UserWarning):
        # A fault that is not vmap's own recurs in the loop, with a plainer traceback.
        return None
    return [
        [*(_loaded(snapshot(module), state) for state in path[:-1]), _loaded(module, path[-1])]
        for module, path in zip(modules, paths, strict=True)
    ]


@torch.no_grad()
def _loaded(module: nn.Module, state: State) -> nn.Module:
    for name, tensor in _state_of(module).items():
        tensor.copy_(state[name])
    return module


def _state_of(module: nn.Module) -> State:
    return dict(itertools.chain(module.named_parameters(), module.named_buffers()))


def _template_of(module: nn.Module) -> nn.Module:
    """Return a copy of one trial's module, into which any trial's weights and buffers can be put."""
    template = deep_copy(module)
    if template is None or any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise _Unsuited("the module cannot be copied, or is scripted")
    for layer in template.modules():
        if type(layer) is nn.Linear and "forward" not in vars(layer):
            layer.forward = functools.partial(_linear, layer)  # type: ignore[method-assign]
    return template


def _linear(layer: nn.Linear, input: Tensor) -> Tensor:
    """Do what `nn.Linear` does. A batched matrix product with one column is slow, so a sum replaces it."""
    weight = layer.weight
    product = (input * weight[0]).sum(-1, keepdim=True) if len(weight) == 1 else input @ weight.mT
    return product if layer.bias is None else product.add_(layer.bias)


class _Trainer:
    """Trains one group of trials after another. Its tensors have the group's trials on their first axis."""

    def __init__(self, model: ModuleModel, steps: Steps, objective: Objective, compile: bool) -> None:
        first = model.members[0]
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
        self.step: Callable[..., Sequence[Tensor | None]] | None = None

    def train(self, modules: Sequence[nn.Module], group: Samples, stops: Sequence[int]) -> list[list[State]]:
        own = [_state_of(module) for module in modules]
        state = {name: torch.stack([each[name].detach() for each in own]).contiguous() for name in own[0]}
        weights, states = [state[name] for name in self.trained], []
        with isolated(0):
            optimizer = _stacked_optimizer(self.steps, modules, weights)
        batches = self.steps.scheduled_batches(optimizer, group.x, group.y, group.seeds)
        inputs = previous = None
        for start, stop in itertools.pairwise([0, *stops]):
            for step, points, labels in itertools.islice(batches, stop - start):
                if points is not previous or self.steps.augment:
                    inputs, previous = self._inputs(points, group.seeds, step), points
                if step == 0:
                    self._prepare(modules, state, inputs, labels)
                assert self.step is not None
                apply_gradients(optimizer, weights, self.step(state, inputs, labels))
            states.append(_copied(state))
        trials = range(len(modules))
        return [[{name: each[name][trial] for name in each} for each in states] for trial in trials]

    def _inputs(self, points: Tensor, seeds: Sequence[int], step: int) -> Any:
        """Turn flat rows (trials, n, d) into what the module takes, with the trial axis in front."""
        if self.steps.augment is None:
            rows = self._cast(self.steps.inputs_of(points.flatten(0, 1)))
            return map_leaves(lambda leaf: leaf.unflatten(0, points.shape[:2]), rows)
        batches = [self._cast(self.steps.inputs_at(*own, step)) for own in zip(points, seeds, strict=True)]
        stacked = map(torch.stack, zip(*map(leaves, batches), strict=True))
        return map_leaves(lambda _: next(stacked), batches[0])

    def _cast(self, inputs: Any) -> Any:
        # A loader's collate function may pad or draw at random, which each trial must do by itself.
        if not all(is_array(leaf) or isinstance(leaf, pd.DataFrame) for leaf in leaves(inputs)):
            raise _Unsuited("the inputs are not arrays")
        return cast_inputs(self.template, inputs, self.cast)

    def _forward(self, state: State, inputs: Any, labels: Tensor) -> tuple[Tensor, Any]:
        """Return each trial's objective, and its module's output."""

        def one_trial(inputs: Any, labels: Tensor, *tensors: Tensor) -> tuple[Tensor, Any]:
            # `functional_call` would do this too, but it takes as long as the rest of the forward pass.
            own = dict(zip(state, tensors, strict=True))
            for table, key, name in self.places:
                table[key] = own[name]
            output = call_ready(self.template, inputs)
            if any(table[key] is not own[name] for table, key, name in self.places):
                raise _Unsuited("the module replaces a buffer, and vmap would lose the new one")
            return self.objective(output, labels, [own[name] for name in self.trained]), output

        return torch.vmap(one_trial)(inputs, labels, *state.values())

    def _gradients(self, state: State, inputs: Any, labels: Tensor) -> Sequence[Tensor | None]:
        """Return each trial's gradients, and update its buffers in place."""
        weights = {name: state[name].detach().requires_grad_() for name in self.trained}
        objectives, _ = self._forward(state | weights, inputs, labels)
        return torch.autograd.grad(objectives.sum(), list(weights.values()), allow_unused=True)

    def _prepare(self, modules: Sequence[nn.Module], state: State, inputs: Any, labels: Tensor) -> None:
        """Probe a group on its first batch. The first group also settles which function takes the steps."""
        with isolated(0):
            before = global_states(), _settings(self.template)
            scratch, alone = _copied(state), []
            _, outputs = self._forward(scratch, inputs, labels)
            if before != (global_states(), _settings(self.template)):
                raise _Unsuited("the module draws at random, or keeps a state outside its buffers")
            # A forward pass may change a module, as it does BatchNorm's statistics.
            changes = not agree(list(scratch.values()), list(state.values()), 0)
            try:
                for trial, module in enumerate(modules):
                    with torch.set_grad_enabled(trial == 0):
                        alone.append(call_ready(module, map_leaves(itemgetter(trial), inputs)))
                # A GPU's convolutions round to TF32.
                if not agree([outputs], [torch.stack(alone)], 1e-5 if labels.is_cpu else 3e-3):
                    raise _Unsuited("a trial's own module gives other outputs")
                if self.step is None:
                    self.step = self._checked_step(modules[0], alone[0], state, inputs, labels)
            finally:
                for trial, module in enumerate(modules if changes else ()):
                    _loaded(module, {name: tensor[trial] for name, tensor in state.items()})

    def _checked_step(
        self, first: nn.Module, output: Tensor, state: State, inputs: Any, labels: Tensor
    ) -> Any:
        weights = trainable(first)
        alone = torch.autograd.grad(self.objective(output, labels[0], weights), weights, allow_unused=True)
        together = self._gradients(_copied(state), inputs, labels)
        if not agree([each if each is None else each[0] for each in together], alone):
            raise _Unsuited("the module or the loss has other gradients under vmap")
        return compiled(self._gradients, state, inputs, labels) if self.compile else self._gradients


def _copied(state: State) -> State:
    return {name: tensor.clone() for name, tensor in state.items()}


def _stacked_optimizer(steps: Steps, modules: Sequence[nn.Module], weights: Sequence[Tensor]) -> Any:
    """Return an optimiser of the stacked weights that does to each trial what its own optimiser would.

    The user's function gets each trial's own weights, since it may sort them into groups by their shapes.
    """
    if steps.optimizer is None:
        return steps.optimizer_of(weights)
    before, plans = global_states(), []
    for own in map(trainable, modules):
        optimizer, positions = steps.optimizer_of(own), {id(each): index for index, each in enumerate(own)}
        if not _is_elementwise(optimizer):
            raise _Unsuited("the optimiser may mix the weights of different trials")
        groups = [
            group | {"params": [positions.get(id(weight)) for weight in group["params"]]}
            for group in optimizer.param_groups
        ]
        plans.append((type(optimizer), optimizer.defaults, groups))
    kind, defaults, groups = plans[0]
    foreign = any(None in group["params"] for group in groups)
    if foreign or before != global_states() or any(plan != plans[0] for plan in plans):
        raise _Unsuited("the optimiser differs among trials, or trains weights outside the module")
    accepted = inspect.signature(kind).parameters
    return kind(
        [group | {"params": [weights[index] for index in group["params"]]} for group in groups],
        **{name: value for name, value in defaults.items() if name in accepted},
    )


def _is_elementwise(optimizer: Any) -> bool:
    """A subclass, a hook or a replaced method might do anything, such as clip by the norm of all weights."""
    if not any(type(optimizer) is getattr(torch.optim, name) for name in _ELEMENTWISE):
        return False
    # Hooks are kept in ordered dicts: on the optimiser, or for all optimisers in torch's own file.
    shared = vars(inspect.getmodule(torch.optim.Optimizer)).values()
    hooked = any(isinstance(each, OrderedDict) and each for each in (*vars(optimizer).values(), *shared))
    return not hooked and not any(map(callable, vars(optimizer).values()))


def _settings(module: nn.Module) -> list[Any]:
    """List the layers' types and plain attributes. An array is listed as an object that equals nothing."""
    found: list[Any] = []
    for layer in module.modules():
        found.append(type(layer).__name__)
        for name, value in vars(layer).items():
            if name in ("_parameters", "_buffers", "_modules") or (type(value) is OrderedDict and not value):
                continue
            items = value.values() if isinstance(value, dict) else value
            for item in items if isinstance(value, list | tuple | dict) else [value]:
                if isinstance(item, int | float | str):
                    found.append(item)
                elif hasattr(item, "__array__"):
                    found.append(object())
    return found


def _differ_only_in_tensors(modules: Sequence[nn.Module]) -> bool:
    """Under vmap, every trial sees the first trial's attributes, and no hook on a weight runs."""
    first = _settings(modules[0])
    hooked = any(each._backward_hooks or each._post_accumulate_grad_hooks for each in modules[0].parameters())
    return not hooked and all(_settings(module) == first for module in modules[1:])
