"""Read a trained network as a graph of dense layers, convolutions and the steps between them.

A user's module is run on one example while torch reports each operation, so it may be written in any style.
That serves the complexity measures. It proves nothing about other inputs, so no bound may rest on it.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pacexp._core.errors import NotApplicable
from pacexp._core.seeding import isolated
from pacexp.models import LayeredNetwork, Linear, Model, ModuleModel, MulticlassLinear
from pacexp.models.adapters import TrialModels
from pacexp.models.calling import call_module

#: Operations that act on each unit alone, or that turn the outputs into probabilities.
_ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "mish", "softplus", "hardtanh"),
    *("tanh", "sigmoid", "log_sigmoid", "softmax", "log_softmax", "dropout", "dropout1d", "dropout2d"),
    *("dropout3d", "clone", "contiguous", "to", "float", "double"),
}
_RESHAPES = {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose"}
_RESHAPES |= {"movedim", "getitem", "pad", "cat"}
_POOLS = {
    f"{size}{kind}_pool{axes}d" for size in ("", "adaptive_") for kind in ("max", "avg") for axes in "123"
}
_POOLS |= {"mean", "amax"}
_CONVOLUTIONS = {"conv1d", "conv2d", "conv3d"}


@dataclass(frozen=True)
class Step:
    """One operation of a network. `sources` are the positions of the earlier steps whose outputs it reads.

    `kind` is "input", "dense", "convolution", "batch_norm", "reshape", "pool" or "sum". A step with a
    `weight` is called as `apply(input, weight, bias)`, and any other as `apply(*inputs)`. BatchNorm's weight
    and bias are the scale and the shift that it applies in evaluation mode.
    """

    kind: str
    sources: tuple[int, ...]
    apply: Callable[..., Tensor]
    weight: Tensor | None = None
    bias: Tensor | None = None
    #: The shape of the input of a traced step, for a batch of one example.
    shape: tuple[int, ...] = ()


def networks_in(model: Model) -> list[Model]:
    """Return the models that hold the trials' networks, in order. Refuse a model that is no network."""
    if isinstance(model, TrialModels):
        return [network for member in model.members for network in networks_in(member)]
    if not isinstance(model, LayeredNetwork | Linear | MulticlassLinear | ModuleModel):
        raise NotApplicable(f"needs a network, a linear rule or a torch module, not a {type(model).__name__}")
    return [model]


def _dense_layers(model: Model) -> list[tuple[Tensor, Tensor]]:
    """Return the weights (trials, units, inputs) and biases (trials, units) of one of pacexp's own models."""
    if isinstance(model, LayeredNetwork):
        layers = model.layers()
    elif isinstance(model, Linear):
        layers = [(model.weight.unsqueeze(-2), model.bias.unsqueeze(-1))]
    else:
        layers = [(model.get_parameter("weight"), model.get_parameter("bias"))]
    return [
        (
            weight.detach().double().reshape(-1, *weight.shape[-2:]),
            bias.detach().double().reshape(-1, bias.shape[-1]),
        )
        for weight, bias in layers
    ]


def graphs_of(network: Model, example: Tensor) -> list[list[Step]]:
    """Return a graph for each of a user's modules, or one with a leading trial axis for pacexp's own models.

    `example` is one flat input, (1, dim). Activations are left out, and weights are in float64.
    """
    if isinstance(network, ModuleModel):
        return [_traced(network, module, example) for module in network.members]
    layers = _dense_layers(network)
    start = Step("input", (), functools.partial(layers[0][0].new_ones, example.shape))
    return [[start, *(Step("dense", (index,), _dense, *layer) for index, layer in enumerate(layers))]]


def _dense(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.ndim == 2:
        return functional.linear(x, weight, bias)
    return x @ weight.mT + (0 if bias is None else bias.unsqueeze(-2))


def _per_channel(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return (x.movedim(1, -1) * scale + shift).movedim(-1, 1)


def _traced(model: ModuleModel, module: nn.Module, example: Tensor) -> list[Step]:
    if model.form.numbered:
        raise NotApplicable("needs a module whose inputs are one array of numbers")
    inputs = model.member_inputs(example)
    with isolated(0), torch.no_grad(), _Tracer(inputs, module) as tracer:
        output = call_module(module, inputs, model.cast)
    last = tracer.positions.get(id(output))
    if last is None or tracer.steps[last].kind == "input":
        raise NotApplicable("needs dense or convolutional layers, and the module shows none; is it scripted?")
    return _ancestors(tracer.steps, last)


def _ancestors(steps: Sequence[Step], last: int) -> list[Step]:
    """Keep the steps on which the one at `last` depends, and renumber their sources."""
    needed = {last}
    for position in range(last, -1, -1):
        needed.update(steps[position].sources if position in needed else ())
    new = {old: position for position, old in enumerate(sorted(needed))}
    return [replace(steps[old], sources=tuple(new[each] for each in steps[old].sources)) for old in new]


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in _tensors_in(each)]
    return [value] if isinstance(value, Tensor) else []


class _Tracer(TorchFunctionMode):
    """Records a step for each operation on a tensor that was computed from the input."""

    def __init__(self, inputs: Tensor, module: nn.Module) -> None:
        super().__init__()
        self.steps: list[Step] = []
        #: For each tensor that depends on the input, by its id, the position of the step that made it.
        self.positions: dict[int, int] = {}
        #: The ids of the parameters, and of tensors that were computed from them alone.
        self.learnt = {id(weight) for weight in module.parameters()}
        #: Holding the tensors keeps their ids from being reused.
        self.seen: list[Tensor] = []
        self._add_input(inputs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        output, name = func(*args, **kwargs), func.__name__.strip("_")
        given, made = _tensors_in([args, list(kwargs.values())]), _tensors_in(output)
        sources = tuple(self.positions[id(each)] for each in given if id(each) in self.positions)
        uses_weights = any(id(each) in self.learnt for each in given)
        self.seen += made
        if not sources:
            self.learnt.update(map(id, made if uses_weights else ()))
        elif not uses_weights and all(self.steps[each].kind == "input" for each in sources):
            # Whatever fixed preprocessing comes before the first layer, the paths start after it.
            for each in made:
                self._add_input(each)
        elif name in _ACTIVATIONS and len(sources) == 1 and not uses_weights:
            self.positions[id(output)] = sources[0]
        elif made or name == "setitem":
            self.steps.append(_step(func, args, kwargs, sources, given, output))
            self.positions[id(output)] = len(self.steps) - 1
        return output

    def _add_input(self, tensor: Tensor) -> None:
        ones = functools.partial(torch.ones, tensor.shape, dtype=torch.float64, device=tensor.device)
        self.positions[id(tensor)] = len(self.steps)
        self.steps.append(Step("input", (), ones))


def _step(
    func: Any, args: Any, kwargs: dict[str, Any], sources: tuple[int, ...], given: list[Tensor], output: Any
) -> Step:
    """Describe one call of a torch function. `given` lists the tensors among its arguments."""
    name = func.__name__.strip("_")
    if len(sources) == 1 and (name == "linear" or name in _CONVOLUTIONS):
        settings = dict(
            zip(("input", "weight", "bias", "stride", "padding", "dilation", "groups"), args, strict=False)
        )
        settings |= kwargs
        shape, weight, bias = settings.pop("input").shape, settings.pop("weight"), settings.pop("bias", None)
        kind, apply = (
            ("dense", _dense) if name == "linear" else ("convolution", functools.partial(func, **settings))
        )
        return Step(kind, sources, apply, weight.double(), None if bias is None else bias.double(), shape)
    if func is functional.batch_norm:
        return _batch_norm(sources, **inspect.signature(func).bind(*args, **kwargs).arguments)
    if args and len(sources) == len(given) and isinstance(output, Tensor):
        if name in ("add", "iadd") and len(sources) == 2 and not kwargs:
            return Step("sum", sources, torch.add)
        if name in _RESHAPES | _POOLS:
            # A tensor that takes the original's place may be laid out otherwise, which `view` would refuse.
            func = Tensor.reshape if name == "view" else func

            def apply_again(*inputs: Tensor) -> Tensor:
                return func(inputs if name == "cat" else inputs[0].clone(), *args[1:], **kwargs)

            return Step("pool" if name in _POOLS else "reshape", sources, apply_again)
    raise NotApplicable(
        f"is defined for dense layers, convolutions, BatchNorm, pooling and activations, and not for {name}"
    )


def _batch_norm(
    sources: tuple[int, ...],
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    **_: Any,
) -> Step:
    if running_mean is None or running_var is None:
        raise NotApplicable("is not defined for a BatchNorm that keeps no running statistics")
    scale = (1 if weight is None else weight) / (running_var.double() + eps).sqrt()
    shift = (0 if bias is None else bias) - scale * running_mean
    return Step("batch_norm", sources, _per_channel, scale, shift)
