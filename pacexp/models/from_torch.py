"""Recognise a user's `torch.nn` modules as pacexp's own models, and join the modules of several trials.

A module is recognised only by its exact type, since a subclass or a hook may compute anything else.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp.models.adapters import ModuleModel, TrialModels
from pacexp.models.base import Model
from pacexp.models.linear import Linear
from pacexp.models.network import TORCH_UNITS, LayeredNetwork
from pacexp.tasks import Task

#: Layers that leave a row's numbers as they are, in evaluation mode.
_INERT = (nn.Identity, nn.Flatten, nn.Dropout)
#: Last layers that leave the prediction as it is, by the number of outputs.
_LINKS = {1: (nn.Sigmoid, nn.LogSigmoid), 2: (nn.Softmax, nn.LogSoftmax)}


def uncompiled(module: Any) -> Any:
    """Return the module inside the wrapper that `torch.compile` makes, and anything else unchanged."""
    # Importing the wrapper's class would take a second.
    is_wrapper = type(module).__module__ == "torch._dynamo.eval_frame" and hasattr(module, "_orig_mod")
    return module._orig_mod if is_wrapper and not _has_hooks(module) else module


def _has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def is_altered(module: nn.Module) -> bool:
    """Return whether a hook or a replaced `forward` could change what the module computes."""
    return any(_has_hooks(part) or "forward" in vars(part) for part in module.modules())


def ties_to_first(difference: Tensor) -> Tensor:
    """Lower the second logit's lead over the first, so that a tie goes to the first, as under `argmax`."""
    return difference.nextafter(torch.full_like(difference, -math.inf)) - torch.finfo(difference.dtype).tiny


def _dense_chain(module: nn.Module, dim: int, task: Task) -> tuple[list[nn.Linear], str] | None:
    """Return the module's layers and activation, if it only alternates `nn.Linear` with one activation."""
    parts = (part for _, part in module.named_modules(remove_duplicate=False))
    applied: list[Any] = [part for part in parts if type(part) not in (nn.Sequential, *_INERT)]
    layers, units = applied[::2], [type(unit) for unit in applied[1::2]]
    if not layers or any(type(layer) is not nn.Linear for layer in layers) or is_altered(module):
        return None
    outputs = layers[-1].out_features
    if len(units) == len(layers) and units.pop() not in (_LINKS[min(outputs, 2)] if task.classes else ()):
        return None
    if layers[0].in_features != dim or outputs not in {0: [1], 2: [1, 2]}.get(task.classes, [task.classes]):
        return None
    if any(layer.weight.dtype not in (torch.float32, torch.float64) for layer in layers):
        return None
    return next(((layers, name) for name, unit in TORCH_UNITS.items() if set(units) <= {unit}), None)


def _weights(layer: nn.Linear) -> tuple[Tensor, Tensor]:
    weight = layer.weight.detach()
    return weight, weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()


def _one_score(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Replace a last layer of two logits by their difference."""
    if len(weight) != 2:
        return weight, bias
    return weight[1:] - weight[:1], ties_to_first(bias[1:] - bias[:1])


def as_linear(module: nn.Module, dim: int, task: Task) -> Linear | None:
    """Return the same rule as a float64 `Linear` of one trial, if the module is just an `nn.Linear`."""
    if (chain := _dense_chain(module, dim, task)) is None or len(chain[0]) > 1 or task.classes > 2:
        return None
    (layer,) = chain[0]
    weight, bias = _one_score(*(each.cpu().double() for each in _weights(layer)))
    model = Linear.of(weight, None if layer.bias is None else bias)
    model.bias.data, model.task = bias, task
    return model


def as_network(module: nn.Module, dim: int, task: Task) -> LayeredNetwork | None:
    """Return the same rule as a `LayeredNetwork` of one trial, if the module is a chain of dense layers."""
    if (chain := _dense_chain(module, dim, task)) is None or len(chain[0]) < 2:
        return None
    *hidden, last = map(_weights, chain[0])
    layers = [(weight[None], bias[None]) for weight, bias in (*hidden, _one_score(*last))]
    return LayeredNetwork.of(layers, chain[1], task.classes)


def as_own_model(module: nn.Module, dim: int, task: Task) -> Model | None:
    """Return one trial's module as a `Model` with a trial axis of length 1, unless its form is unknown."""
    if isinstance(module, Model):
        return module if module.batch_shape else module.map_trials(lambda tensor: tensor[None])
    if (linear := as_linear(module, dim, task)) is None:
        return as_network(module, dim, task)
    # The difference of two logits stays in float64, which holds its tie-breaking bias.
    layer = next(part for part in module.modules() if isinstance(part, nn.Linear))
    return linear.to(layer.weight.dtype) if layer.out_features == 1 else linear


def join_trials(modules: Sequence[nn.Module], x: Tensor, task: Task) -> Model:
    """Return one model for all the trials of the inputs x (trials, m, dim), given a module for each."""
    if len(set(map(id, modules))) < len(modules):
        raise InputError("train gave the same module for several trials; build or deep-copy one for each")
    models: list[Any] = [as_own_model(module, x.shape[-1], task) for module in modules]
    if any(model is None for model in models):
        return ModuleModel(modules, x.shape[-1], task)
    kinds = {None if is_altered(model) else type(model) for model in models}
    if kinds == {Linear}:
        weights, biases = zip(*((model.weight, model.bias) for model in models), strict=True)
        linear = Linear.of(torch.cat(weights), torch.cat(biases))
        linear.task = task
        return linear.to(x.device)
    if kinds == {LayeredNetwork} and len({(model.widths, model.activation) for model in models}) == 1:
        return _joined_networks(models)
    return TrialModels([model[0] for model in models], x, task)


def _joined_networks(networks: Sequence[LayeredNetwork]) -> LayeredNetwork:
    first = networks[0]
    if all(torch.equal(network.mask, first.mask) for network in networks):
        return first.map_trials(lambda _: torch.cat([network.weight.detach() for network in networks]))
    # The dense graph holds every trial's own.
    by_layer = zip(*(network.layers() for network in networks), strict=True)
    layers = [(torch.cat([w for w, _ in own]), torch.cat([b for _, b in own])) for own in by_layer]
    return LayeredNetwork.of(layers, first.activation, first.task.classes)
