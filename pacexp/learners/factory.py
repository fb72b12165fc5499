"""Build a module from a user's factory, and find the shape in which it takes its inputs."""

import functools
import inspect
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.seeding import isolated
from pacexp.models.calling import (
    CALL_FAILURES,
    Cast,
    RoundingError,
    call_module,
    deep_copy,
    describe_inputs,
    find_cast,
)
from pacexp.models.input_form import InputForm

_NAMED = re.compile(
    r"<function ((?:[\w.]|<\w+>)+)>|<class '([\w.]+)'>|<built-in method (\w+) of type object>"
)


def one_line(value: Any) -> str:
    """Return a value's repr on one line, without addresses, and with functions and classes by their names."""
    # scikit-learn cuts the middle out of a long repr, which may be just where two pipelines differ.
    shortens = getattr(type(value).__repr__, "__module__", None) == "sklearn.base"
    text = value.__repr__(N_CHAR_MAX=math.inf) if shortens else repr(value)
    text = re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text.split()))
    return _NAMED.sub(lambda found: found[found.lastindex or 0], text).replace(
        "functools.partial(", "partial("
    )


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in module.parameters() if weight.requires_grad]


def required_arguments(factory: Callable[..., Any]) -> int:
    if isinstance(factory, nn.Module):
        return 0
    parameters = inspect.signature(factory).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


class Built(NamedTuple):
    """Holds a new module, the shape and the dtype cast of its inputs, and the names of its frozen layers."""

    module: nn.Module
    layout: tuple[int, ...]
    cast: Cast
    frozen: tuple[str, ...]


def build(
    factory: Callable[..., nn.Module], x: Tensor, seeds: Sequence[int], outputs: int, form: InputForm
) -> list[Built]:
    """Build each trial's module under its own seed, on the device of the flat inputs x (trials, m, d)."""
    new, built = functools.partial(_called, factory, x.shape[-1], outputs, form.shape), []
    with isolated(0):
        spare = new()
    for rows, seed in zip(x, seeds, strict=True):
        with isolated(seed):
            built.append(_prepared(new(), spare, rows, form))
    return built


def _prepared(module: nn.Module, spare: nn.Module, x: Tensor, form: InputForm) -> Built:
    """Check the module that the factory returned. `spare` is the module from another call of it."""
    if not isinstance(module, nn.Module) or not trainable(module):
        raise InputError(f"factory must return an nn.Module with weights to train, not {one_line(module)}")
    # Weights that two calls share are the user's own, which training must not change.
    if _addresses(module) & _addresses(spare) and (module := deep_copy(module)) is None:
        raise InputError(
            f"factory: each trial needs its own {type(spare).__name__}, and this one cannot be copied; "
            "give a factory that builds a new one on each call, as in lambda: MyModule(...)"
        )
    frozen = _frozen_layers(module)
    layout, cast = _accepted_form(module.cpu().eval(), x[:2].cpu(), form)
    for layer in module.modules():
        # As a buffer, a plain tensor is stacked with the weights, and moves and is saved with them.
        for name in [name for name, value in vars(layer).items() if type(value) is Tensor]:
            layer.register_buffer(name, vars(layer).pop(name))
    return Built(module.to(x.device), layout, cast, frozen)


def _addresses(module: nn.Module) -> set[int]:
    """Return where each tensor's numbers lie. A lazy, sparse or empty tensor stands for itself."""
    return {
        id(each)
        if nn.parameter.is_lazy(each) or each.layout != torch.strided
        else each.data_ptr() or id(each)
        for each in (*module.parameters(), *module.buffers())
    }


def _frozen_layers(module: nn.Module) -> tuple[str, ...]:
    """Name the layers that the user left in evaluation mode on purpose.

    Where the whole module is in that mode, as a loaded one often is, only layers with no weight to train
    count.
    """
    return tuple(
        name
        for name, layer in module.named_modules()
        if not any(part.training for part in layer.modules())
        and (module.training or (list(layer.parameters()) and not trainable(layer)))
    )


def _called(factory: Callable[..., nn.Module], dim: int, outputs: int, shape: tuple[int, ...]) -> nn.Module:
    if isinstance(factory, nn.Module):
        return factory
    required = required_arguments(factory)
    wants_shape = shape and "input_shape" in list(inspect.signature(factory).parameters)[required:]
    return factory(*(dim, outputs)[:required], **({"input_shape": shape} if wants_shape else {}))


@torch.no_grad()
def _accepted_form(module: nn.Module, x: Tensor, form: InputForm) -> tuple[tuple[int, ...], Cast]:
    """Try a grey image with a channel axis, then the inputs' own shape, and then flat rows."""
    inputs, shape = form.restore(x), form.shape
    if form.dtype is None and not form.numbered:
        inputs = inputs.to(next(module.parameters()).dtype)
    grey = len(shape) == 2 and any(isinstance(layer, nn.Conv2d) for layer in module.modules())
    layouts = [each for each in ((1, *shape) if grey else (), shape, (x.shape[-1],)) if each]
    candidates = [inputs if form.numbered else inputs.reshape(-1, *layout) for layout in layouts]
    errors: list[Exception] = []
    for layout, candidate in zip(layouts, candidates, strict=True):
        try:
            # This pass also gives lazy layers their weights, drawn on the CPU whatever the device.
            cast, output = find_cast(module, candidate)
        except RoundingError:
            raise
        except CALL_FAILURES as error:
            errors.append(error)
        else:
            if getattr(output, "ndim", 0) <= 2 or not shape:
                return layout, cast
            errors.append(ValueError(f"it gives shape {tuple(output.shape)}, and not a row of scores each"))
    raise InputError(
        f"factory: the module fails on {describe_inputs(candidates[0])}: {errors[0]}"
    ) from errors[0]


@torch.no_grad()
def activation_count(module: nn.Module, two_rows: Any, cast: Cast) -> int:
    """Estimate how many numbers the layers give out for one example, all of which a training step keeps."""
    counts = [0]

    def count(layer: nn.Module, inputs: Any, output: Any) -> None:
        counts.append(output.numel() // 2 if isinstance(output, Tensor) else 0)

    leaves = [
        layer for layer in module.modules() if not isinstance(layer, nn.Sequential | torch.jit.ScriptModule)
    ]
    hooks = [layer.register_forward_hook(count) for layer in leaves]
    try:
        call_module(module, two_rows, cast)
    finally:
        for hook in hooks:
            hook.remove()
    return sum(counts)
